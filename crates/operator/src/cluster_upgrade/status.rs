//! Saving a step of an upgrade: the NodeUpgrades, the status, and an Event for each node that has made progress.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{Resource as _, ResourceExt};
use serde_json::{Value, json};
use windlass_api::cluster_upgrade::{
    ClusterUpgradeStatus, NodePhase, NodeProgress, NodeUpgrade, NodeUpgradeStatus,
};
use windlass_api::{ClusterUpgrade, Conditions, Progress, Reason, ReconcileError};
use windlass_cluster::{ApiError, Apply, Client, Resource, Severity};
use windlass_upgrade::UpgradeReport;

use crate::runtime::{MANAGER, Patcher, StaticKind};

const MAX_NAME_LENGTH: usize = 253;

pub(super) async fn save(
    client: &Client,
    patcher: &Patcher<ClusterUpgrade>,
    upgrade: &ClusterUpgrade,
    mut status: ClusterUpgradeStatus,
    report: &UpgradeReport,
) -> Result<(), ReconcileError> {
    let before = upgrade.status.clone().unwrap_or_default();
    status.observed_generation = upgrade.metadata.generation;
    status.conditions.report(report.progress, report.reason, &report.message, upgrade.metadata.generation);
    if status == before {
        return Ok(());
    }
    let has_changed = |(old, new): &(&NodeProgress, &NodeProgress)| {
        old != new && old.name == new.name && (old.step.is_some() || new.step.is_some())
    };
    let changes: Vec<_> = before.nodes.iter().zip(&status.nodes).filter(has_changed).collect();
    // These are written first. If the status then cannot be, the step is repeated and so are these writes.
    let writes = changes.iter().map(|(old, new)| update_node_upgrade(client, upgrade, old, new));
    for result in futures::future::join_all(writes.collect::<Vec<_>>()).await {
        match result {
            Err(error) if error.code().is_none() => return Err(error.into()),
            // A refusal, as by a quota or a namespace that is being deleted, must not leave a node half upgraded.
            Err(error) => tracing::warn!(object = %upgrade.address(), %error, "cannot write a NodeUpgrade"),
            Ok(()) => {}
        }
    }
    patcher.patch_status(severity(report.progress), |stored| stored.clone_from(&status)).await?;
    for (_, node) in changes.iter().filter(|(old, new)| is_node_event(old, new)) {
        let (progress, reason, message) = node_condition(node);
        patcher.record_event(severity(progress), reason, &format!("{}: {message}", node.name)).await;
    }
    Ok(())
}

/// A node has started or ended, or says for the first time in this step what it waits for.
fn is_node_event(old: &NodeProgress, new: &NodeProgress) -> bool {
    old.phase != new.phase || (old.message.is_empty() && !new.message.is_empty())
}

fn severity(progress: Progress) -> Severity {
    if progress == Progress::Stalled { Severity::Warning } else { Severity::Normal }
}

fn node_condition(node: &NodeProgress) -> (Progress, Reason, String) {
    let step = node.step.map(|step| format!("{step:?}")).unwrap_or_default();
    let at =
        if node.message.is_empty() { format!("at {step}") } else { format!("at {step}: {}", node.message) };
    match node.phase {
        NodePhase::Pending => {
            (Progress::Reconciling, Reason::Upgrading, "it is waiting to be retried".into())
        }
        NodePhase::Running => (Progress::Reconciling, Reason::Upgrading, at),
        NodePhase::Done => (Progress::Ready, Reason::Upgraded, "it is Ready at the new version".into()),
        NodePhase::Skipped => (Progress::Stalled, Reason::Cancelled, "the Node was deleted".into()),
        NodePhase::Stopped => (Progress::Stalled, Reason::Cancelled, format!("stopped {at}")),
        NodePhase::Failed => (Progress::Stalled, Reason::Halted, format!("failed {at}")),
    }
}

/// Cut from the front if it is too long, since the end is what tells nodes apart.
fn node_upgrade_name(upgrade: &str, node: &str) -> String {
    let name = format!("{upgrade}.{node}");
    let start = name.ceil_char_boundary(name.len().saturating_sub(MAX_NAME_LENGTH));
    name[start..].trim_start_matches(['-', '.']).to_owned()
}

async fn update_node_upgrade(
    client: &Client,
    upgrade: &ClusterUpgrade,
    old: &NodeProgress,
    node: &NodeProgress,
) -> Result<(), ApiError> {
    let name = node_upgrade_name(&upgrade.name_any(), &node.name);
    let address = Resource::of::<NodeUpgrade>().at(&upgrade.namespace().unwrap_or_default(), &name);
    // Nearly always the NodeUpgrade exists unchanged, and one write will do.
    if old.phase == NodePhase::Running {
        match client.patch_status(&address, &step_taken(old, node, Some(1)), MANAGER).await {
            Ok(live) if live["metadata"]["generation"] == 1 => return Ok(()),
            Err(error) if !error.is_not_found() => return Err(error),
            _ => {}
        }
    }
    let object = json!({
        "apiVersion": address.resource.api_version(),
        "kind": address.resource.kind,
        "metadata": {"name": name, "ownerReferences": [upgrade.owner_ref(&())]},
        "spec": {"node": node.name, "version": upgrade.spec.version},
    });
    let live = client.apply(&address, &object, Apply { manager: MANAGER, dry_run: false }).await?.object;
    let patch = step_taken(old, node, live["metadata"]["generation"].as_i64());
    client.patch_status(&address, &patch, MANAGER).await.map(drop)
}

/// A merge patch, so that the steps add up.
fn step_taken(old: &NodeProgress, node: &NodeProgress, generation: Option<i64>) -> Value {
    let mut conditions = Conditions::default();
    let (progress, reason, message) = node_condition(node);
    conditions.report(progress, reason, &message, generation);
    let finished = old.step.filter(|_| old.step < node.step || node.phase == NodePhase::Done);
    let status = NodeUpgradeStatus {
        observed_generation: generation,
        conditions,
        phase: Some(node.phase),
        step: node.step,
        finished: finished.map(|step| (format!("{step:?}"), Time(Timestamp::now()))).into_iter().collect(),
    };
    json!({"status": status})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_keeps_the_nodes_part_whatever_status_calls_the_node() {
        let node = "n".repeat(MAX_NAME_LENGTH - 1);

        assert_eq!(node_upgrade_name("next", "worker-1"), "next.worker-1");
        assert_eq!(node_upgrade_name("next", &node), node);
        assert_eq!(node_upgrade_name("next", &"é".repeat(200)), "é".repeat(126));
    }
}
