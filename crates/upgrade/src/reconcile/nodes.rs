//! The `Nodes` phase: starts nodes in order, and verifies the cluster when all are done.

use std::collections::HashSet;

use jiff::Timestamp;
use serde_json::Value;
use tracing::debug;
use windlass_api::ReconcileError;
use windlass_api::cluster_upgrade::{ClusterUpgradeSpec, NodePhase, NodeProgress, Role, Step, UpgradePhase};
use windlass_cluster::Object;

use super::report::describe_nodes;
use super::{Cancel, NodeGate, NodeSteps, Status, UpgradeReport, blocker, halt};
use crate::cluster_api::ClusterApiObjects;
use crate::{UpgradeContext, Version, cluster_state, order, preflight};

pub(super) struct UpgradeNodes<'a> {
    pub(super) context: &'a UpgradeContext,
    pub(super) spec: &'a ClusterUpgradeSpec,
    pub(super) version: Version,
    pub(super) gate: &'a NodeGate<'a>,
    pub(super) steps: &'a NodeSteps<'a>,
    pub(super) cancel: &'a Cancel<'a>,
}

impl UpgradeNodes<'_> {
    pub(super) async fn run(&self, status: &mut Status) -> Result<UpgradeReport, ReconcileError> {
        let is_lost =
            |node: &NodeProgress| node.role == Role::FirstControlPlane && node.phase == NodePhase::Skipped;
        if status.nodes.iter().any(is_lost) {
            debug!("halting, because the first control-plane node was deleted");
            let why = "the node that was to run `kubeadm upgrade apply` was deleted: cancel this upgrade and create another";
            return Ok(halt(status, why.into()));
        }
        let next = order::next_nodes(&status.nodes, self.spec.concurrency.unwrap_or(1).into());
        let blocked = if next.is_empty() { None } else { self.gate.check(status).await.transpose() };
        if !next.is_empty() && blocked.is_none() {
            for index in next {
                let node = &mut status.nodes[index];
                debug!(node = node.name, role = ?node.role, "starting the node, because it is next in order");
                *node = order::begin(node, Step::Stage, Timestamp::now());
            }
            return Ok(UpgradeReport::advanced(describe_nodes(&status.nodes, NodePhase::Running, "; ")));
        }
        let any = |phase| status.nodes.iter().any(|node| node.phase == phase);
        if any(NodePhase::Running) {
            Ok(self.steps.advance_running(&mut status.nodes).await)
        } else if any(NodePhase::Failed) {
            debug!("halting, because a node has failed");
            Ok(UpgradeReport::halted(&describe_nodes(&status.nodes, NodePhase::Failed, "\n")))
        } else if any(NodePhase::Stopped) {
            debug!("cancelling, because a node had stopped before the cancel annotation was removed");
            self.cancel.run(status).await
        } else if let Some(blocked) = blocked {
            blocked.map(UpgradeReport::from)
        } else {
            self.verify(status).await
        }
    }

    /// Checks the live Nodes instead of trusting the status: every selected one must be Ready at the target version.
    async fn verify(&self, status: &mut Status) -> Result<UpgradeReport, ReconcileError> {
        let live = cluster_state::nodes(&self.context.target, "").await?;
        let selected = preflight::select_nodes(&self.context.target, self.spec, &live).await?;
        let planned = status.nodes.iter().filter(|node| node.phase != NodePhase::Skipped);
        let planned: HashSet<_> = planned.map(|node| node.name.clone()).collect();
        if let Some(joined) = selected
            .iter()
            .find(|node| !planned.contains(node.name()) && !cluster_state::is_at(node, self.version))
        {
            return self.add_node(joined, status).await;
        }
        if let Some(blocker) = blocker::unhealthy_nodes(&status.nodes, &live, self.version) {
            debug!(?blocker, "not finishing yet");
            return Ok(blocker.into());
        }
        debug!("finishing, because every selected node is Ready at the target version");
        status.phase = UpgradePhase::Finishing;
        Ok(UpgradeReport::advanced("every node is upgraded"))
    }

    /// Queues a node that joined the cluster at another version during the upgrade.
    async fn add_node(&self, node: &Value, status: &mut Status) -> Result<UpgradeReport, ReconcileError> {
        let name = node.name();
        let from = Version::reported(cluster_state::kubelet_version(node));
        if from.is_none_or(|from| self.version.refuses_upgrade_from(from).is_some()) {
            debug!(node = name, ?from, "halting, because a new node has an unsupported version");
            return Ok(halt(status, format!("{name} has joined at a version that cannot be upgraded")));
        }
        debug!(node = name, "queueing the node, because it joined during the upgrade");
        let mut entry = preflight::initial_progress(node, self.version);
        if let Some(owner) = &status.cluster_api {
            entry.drain_limit = ClusterApiObjects::read(self.context, owner).await?.drain_limit(name);
        }
        match status.nodes.iter_mut().find(|old| old.name == name) {
            // The host may still have the results of earlier jobs, so the new jobs need a new attempt number.
            Some(old) => *old = NodeProgress { attempt: old.attempt + 1, touched: old.touched, ..entry },
            None => status.nodes.push(entry),
        }
        Ok(UpgradeReport::advanced(format!("{name} joined the cluster during the upgrade")))
    }
}
