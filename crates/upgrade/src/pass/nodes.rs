//! The phase in which nodes are upgraded.

use std::collections::HashSet;

use futures::future::join_all;
use jiff::Timestamp;
use windlass_api::cluster_upgrade::{NodePhase, NodeProgress, Phase, Role, Step};
use windlass_api::{Reason, ReconcileError};
use windlass_cluster::Object;

use super::{Pass, Report, SOON, Status, halt};
use crate::cluster_api::Family;
use crate::{api, order, preflight, some_of};

impl Pass<'_> {
    pub(super) async fn upgrade_nodes(&self, status: &mut Status) -> Result<Report, ReconcileError> {
        if status
            .nodes
            .iter()
            .any(|node| node.role == Role::FirstControlPlane && node.phase == NodePhase::Skipped)
        {
            let why =
                "the node that was to run `kubeadm upgrade apply` was deleted: cancel, and upgrade anew";
            return Ok(halt(status, why.into()));
        }
        let next = order::next_nodes(&status.nodes, self.upgrade.spec.concurrency.unwrap_or(1).into());
        let hindrance = if next.is_empty() { None } else { self.hindrance(status).await };
        if !next.is_empty() && hindrance.is_none() {
            for at in next {
                status.nodes[at] = order::begin(&status.nodes[at], Step::Stage, Timestamp::now());
            }
            return Ok(Report::moved(describe(&status.nodes, NodePhase::Running, "; ")));
        }
        let any = |phase| status.nodes.iter().any(|node| node.phase == phase);
        if any(NodePhase::Running) {
            self.move_nodes(status).await
        } else if any(NodePhase::Failed) {
            Ok(Report::halted(&describe(&status.nodes, NodePhase::Failed, "\n")))
        } else if any(NodePhase::Stopped) {
            // The annotation was taken back, too late.
            self.cancel(status).await
        } else if let Some(report) = hindrance {
            Ok(report)
        } else {
            self.check(status).await
        }
    }

    /// Gives each node that is under way one look at its step.
    pub(super) async fn move_nodes(&self, status: &mut Status) -> Result<Report, ReconcileError> {
        let has_failed = status.nodes.iter().any(|node| node.phase == NodePhase::Failed);
        let mut moves = Vec::new();
        for node in status.nodes.iter_mut().filter(|node| node.phase == NodePhase::Running) {
            moves.push(async move {
                let before = (node.phase, node.step);
                *node = self.move_node(node, has_failed).await;
                before != (node.phase, node.step)
            });
        }
        let has_moved = join_all(moves).await.contains(&true);
        let mut message = describe(&status.nodes, NodePhase::Running, "; ");
        if message.is_empty() {
            message = "no node is under way".into();
        }
        Ok(if has_moved { Report::moved(message) } else { Report::waiting(Reason::Upgrading, message, SOON) })
    }

    /// Believes no record: every selected node must say for itself that it is Ready at the version.
    async fn check(&self, status: &mut Status) -> Result<Report, ReconcileError> {
        let all = api::nodes(&self.site.target, "").await?;
        let chosen = preflight::selected(self.site, &self.upgrade.spec, &all).await?;
        let planned: HashSet<_> = status
            .nodes
            .iter()
            .filter(|it| it.phase != NodePhase::Skipped)
            .map(|it| it.name.clone())
            .collect();
        if let Some(joined) =
            chosen.iter().find(|it| !planned.contains(it.name()) && !api::is_at(it, self.version))
        {
            let from = crate::Version::reported(api::kubelet_version(joined));
            if from.is_none_or(|from| self.version.refuses_upgrade_from(from).is_some()) {
                return Ok(halt(
                    status,
                    format!("{} has joined at a version that cannot be upgraded", joined.name()),
                ));
            }
            let mut entry = preflight::entry(joined, self.version);
            if let Some(owner) = &status.cluster_api {
                entry.drain_limit = Family::read(self.site, owner).await?.drain_limit(&entry.name);
            }
            match status.nodes.iter_mut().find(|node| node.name == entry.name) {
                // Its host may still have the results of its earlier jobs.
                Some(old) => *old = NodeProgress { attempt: old.attempt + 1, touched: old.touched, ..entry },
                None => status.nodes.push(entry),
            }
            return Ok(Report::moved(format!("{} has joined meanwhile", joined.name())));
        }
        if let Some(report) = self.awaited(status, &all) {
            return Ok(report);
        }
        status.phase = Phase::Finishing;
        Ok(Report::moved("every node is upgraded"))
    }
}

fn describe(nodes: &[NodeProgress], phase: NodePhase, separator: &str) -> String {
    let line = |node: &NodeProgress| {
        let verb = if phase == NodePhase::Failed { "failed" } else { "is" };
        let colon = if node.message.is_empty() { "" } else { ": " };
        format!("{} {verb} at {:?}{colon}{}", node.name, node.step.unwrap_or(Step::Stage), node.message)
    };
    some_of(&nodes.iter().filter(|node| node.phase == phase).map(line).collect::<Vec<_>>(), separator)
}
