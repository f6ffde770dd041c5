//! Selects and orders the nodes, and checks their health and versions.

use std::collections::HashSet;

use serde_json::Value;
use windlass_api::ReconcileError;
use windlass_api::cluster_upgrade::{ClusterUpgradeSpec, NodePhase, NodeProgress, Role};
use windlass_cluster::{Client, Object};

use super::{Check, Findings};
use crate::{Version, cluster_state, drain};

/// The status lists every node, and must stay within the size limit of one object.
const MAX_NODES: usize = 2000;

/// The workers that the spec selects, and all control-plane nodes. It is empty if the selector matches no node.
pub(crate) async fn select_nodes<'a>(
    client: &Client,
    spec: &ClusterUpgradeSpec,
    all: &'a [Value],
) -> Result<Vec<&'a Value>, ReconcileError> {
    let Some(selector) = &spec.node_selector else { return Ok(all.iter().collect()) };
    let matching = cluster_state::nodes(client, selector)
        .await
        .map_err(|error| ReconcileError::from(error).within("the node selector"))?;
    let names: HashSet<_> = matching.iter().map(Object::name).collect();
    if names.is_empty() {
        return Ok(Vec::new());
    }
    Ok(all
        .iter()
        .filter(|node| cluster_state::is_control_plane(node) || names.contains(node.name()))
        .collect())
}

/// The progress of a node that has not started. A node at the target version is already done, unless an earlier
/// upgrade left it cordoned.
pub(crate) fn initial_progress(node: &Value, version: Version) -> NodeProgress {
    let is_done = cluster_state::is_at(node, version) && !drain::is_left_cordoned(node);
    NodeProgress {
        name: node.name().to_owned(),
        role: if cluster_state::is_control_plane(node) { Role::ControlPlane } else { Role::Worker },
        from: cluster_state::kubelet_version(node).chars().take(64).collect(),
        phase: if is_done { NodePhase::Done } else { NodePhase::Pending },
        ..NodeProgress::default()
    }
}

/// Returns the nodes in upgrade order. `configured` is the version in kubeadm's ClusterConfiguration.
pub(super) async fn order(
    client: &Client,
    selected: &[&Value],
    version: Version,
    configured: Option<&str>,
    findings: &mut Findings<'_>,
) -> Result<Vec<NodeProgress>, ReconcileError> {
    let mut nodes: Vec<_> = selected.iter().map(|node| initial_progress(node, version)).collect();
    nodes.sort_by(|a, b| (a.role, &a.name).cmp(&(b.role, &b.name)));
    // Someone may have replaced a kubelet without running kubeadm.
    let current = cluster_state::nodes_with_api_server_at(client, version).await?;
    for node in nodes.iter_mut().filter(|node| node.role != Role::Worker && !current.contains(&node.name)) {
        node.phase = NodePhase::Pending;
    }
    let is_applied = configured.and_then(Version::reported) == Some(version)
        && nodes.iter().any(|node| node.role == Role::ControlPlane && node.phase == NodePhase::Done);
    match nodes.first_mut() {
        None => findings.block(Check::Nodes, "no node is selected".into()),
        Some(_) if configured.is_none() => {}
        Some(first) if first.role == Role::Worker => {
            findings.block(Check::Nodes, "no control-plane node is selected".into());
        }
        Some(first) if !is_applied => {
            first.role = Role::FirstControlPlane;
            first.phase = NodePhase::Pending;
        }
        Some(_) => {}
    }
    Ok(nodes)
}

pub(super) fn check_nodes(selected: &[&Value], findings: &mut Findings<'_>) {
    if selected.len() > MAX_NODES {
        findings.unsupported(
            Check::Nodes,
            format!("more than {MAX_NODES} nodes are selected: upgrade them in parts"),
        );
    }
    for node in selected {
        let name = node.name();
        if !cluster_state::is_ready(node) {
            findings.block(Check::Nodes, format!("the node {name} is not Ready"));
        }
        if node.text("/status/nodeInfo/operatingSystem") == "windows" {
            findings.unsupported(
                Check::Nodes,
                format!("the node {name} runs Windows: leave it out with a selector"),
            );
        }
        if drain::is_cordoned(node) {
            findings.warn(
                Check::Nodes,
                format!(
                    "the node {name} is cordoned, and an upgrade uncordons only the nodes that it cordoned"
                ),
            );
        }
    }
}

/// Checks the upgrade path of each component that is upgraded, and the skew of each kubelet that is not.
pub(super) fn check_versions(
    all: &[Value],
    planned: &[NodeProgress],
    version: Version,
    server: &str,
    configured: Option<&str>,
    findings: &mut Findings<'_>,
) {
    let selected: HashSet<_> = planned.iter().map(|node| node.name.clone()).collect();
    let control = [("the API server", Some(server)), ("kubeadm's configuration", configured)];
    let control = control.into_iter().filter_map(|(what, version)| Some((what.to_owned(), version?, true)));
    let kubelets = all.iter().map(|node| {
        (
            format!("the node {}", node.name()),
            cluster_state::kubelet_version(node),
            selected.contains(node.name()),
        )
    });
    for (what, text, is_upgraded) in control.chain(kubelets) {
        let refusal = match Version::reported(text) {
            None => Some(format!("reports no version that can be read: {text:?}")),
            Some(current) if is_upgraded => version.refuses_upgrade_from(current),
            Some(current) => version.refuses_kubelet_at(current),
        };
        if let Some(refusal) = refusal {
            findings.block(Check::Versions, format!("{what} {refusal}"));
        }
    }
}
