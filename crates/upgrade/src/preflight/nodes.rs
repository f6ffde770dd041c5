//! Which nodes are to go, in which order, and whether they may.

use std::collections::HashSet;

use serde_json::Value;
use windlass_api::ReconcileError;
use windlass_api::cluster_upgrade::{ClusterUpgradeSpec, NodePhase, NodeProgress, Role};
use windlass_cluster::Object;

use super::{Check, Checks};
use crate::{Site, Version, api, drain};

/// A status has room for this many.
const MOST_NODES: usize = 2000;

/// The workers that a spec selects, and the whole control plane.
pub(crate) async fn selected<'a>(
    site: &Site,
    spec: &ClusterUpgradeSpec,
    all: &'a [Value],
) -> Result<Vec<&'a Value>, ReconcileError> {
    let Some(selector) = &spec.node_selector else { return Ok(all.iter().collect()) };
    let matching = api::nodes(&site.target, selector)
        .await
        .map_err(|error| ReconcileError::from(error).within("the node selector"))?;
    let names: HashSet<_> = matching.iter().map(Object::name).collect();
    if names.is_empty() {
        return Ok(Vec::new());
    }
    Ok(all.iter().filter(|node| api::is_control_plane(node) || names.contains(node.name())).collect())
}

/// A node that has not started. One at the version has nothing to do, unless an upgrade left it half done.
pub(crate) fn entry(node: &Value, version: Version) -> NodeProgress {
    let is_done = api::is_at(node, version) && !drain::is_left_cordoned(node);
    NodeProgress {
        name: node.name().to_owned(),
        role: if api::is_control_plane(node) { Role::ControlPlane } else { Role::Worker },
        from: api::kubelet_version(node).chars().take(64).collect(),
        phase: if is_done { NodePhase::Done } else { NodePhase::Pending },
        ..NodeProgress::default()
    }
}

impl Checks<'_> {
    /// Puts the nodes in the plan. `configured` is the version that kubeadm has the cluster at.
    pub(super) async fn order(
        &mut self,
        chosen: &[&Value],
        configured: Option<&str>,
    ) -> Result<(), ReconcileError> {
        let mut nodes: Vec<_> = chosen.iter().map(|node| entry(node, self.version)).collect();
        nodes.sort_by(|a, b| (a.role, &a.name).cmp(&(b.role, &b.name)));
        // Someone may have replaced a kubelet without running kubeadm.
        let current = api::nodes_with_api_server_at(&self.site.target, self.version).await?;
        for node in nodes.iter_mut().filter(|node| node.role != Role::Worker && !current.contains(&node.name))
        {
            node.phase = NodePhase::Pending;
        }
        let is_applied = configured.and_then(Version::reported) == Some(self.version)
            && nodes.iter().any(|node| node.role == Role::ControlPlane && node.phase == NodePhase::Done);
        match nodes.first_mut() {
            None => self.block(Check::Nodes, "no node is selected".into()),
            Some(_) if configured.is_none() => {}
            Some(first) if first.role == Role::Worker => {
                self.block(Check::Nodes, "no node is of the control plane".into());
            }
            Some(first) if !is_applied => {
                (first.role, first.phase) = (Role::FirstControlPlane, NodePhase::Pending);
            }
            Some(_) => {}
        }
        self.plan.nodes = nodes;
        Ok(())
    }

    pub(super) fn nodes(&mut self, all: &[Value], chosen: &[&Value]) {
        if chosen.len() > MOST_NODES {
            self.decline(
                Check::Nodes,
                format!("more than {MOST_NODES} nodes are selected: upgrade them in parts"),
            );
        }
        for node in chosen {
            let name = node.name();
            if !api::is_ready(node) {
                self.block(Check::Nodes, format!("the node {name} is not Ready"));
            }
            if node.text("/status/nodeInfo/operatingSystem") == "windows" {
                self.decline(
                    Check::Nodes,
                    format!("the node {name} runs Windows: leave it out with a selector"),
                );
            }
            if drain::is_cordoned(node) {
                self.warn(
                    Check::Nodes,
                    format!("the node {name} is cordoned, and an upgrade lifts only its own cordons"),
                );
            }
        }
        if all.len() == 1 && !self.spec.drain.disabled {
            self.warn(Check::Nodes, "evicted pods have no other node: consider drain.disabled".into());
        }
    }

    pub(super) fn versions(&mut self, all: &[Value], server: &str, configured: Option<&str>) {
        let chosen: HashSet<_> = self.plan.nodes.iter().map(|node| node.name.clone()).collect();
        let control = [("the API server", Some(server)), ("kubeadm's configuration", configured)];
        let control =
            control.into_iter().filter_map(|(what, version)| Some((what.to_owned(), version?, true)));
        let kubelets = all.iter().map(|it| {
            (format!("the node {}", it.name()), api::kubelet_version(it), chosen.contains(it.name()))
        });
        for (what, text, moves) in control.chain(kubelets) {
            let refusal = match Version::reported(text) {
                None => Some(format!("reports no version that can be read: {text:?}")),
                Some(current) if moves => self.version.refuses_upgrade_from(current),
                Some(current) => self.version.refuses_kubelet_at(current),
            };
            if let Some(refusal) = refusal {
                self.block(Check::Versions, format!("{what} {refusal}"));
            }
        }
    }
}
