//! Finds pods whose `emptyDir` data a drain would delete.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::Pod;
use serde_json::Value;
use windlass_api::cluster_upgrade::{NodePhase, NodeProgress};
use windlass_cluster::{ApiError, Object, Resource};

use super::{Check, Findings};
use crate::{UpgradeContext, drain, join_some};

pub(super) async fn check(
    context: &UpgradeContext,
    planned: &[NodeProgress],
    findings: &mut Findings<'_>,
) -> Result<(), ApiError> {
    let message = match pods_losing_data(context, planned).await {
        Ok(pods) if pods.is_empty() => return Ok(()),
        Ok(pods) => format!(
            "a drain would delete the emptyDir data of these pods: {}; \
             if they can do without it, add EmptyDirData to spec.ignore",
            join_some(&pods, ", ")
        ),
        Err(error) if error.is_forbidden() => format!("cannot list pods: {error}"),
        Err(error) => return Err(error),
    };
    findings.block(Check::EmptyDirData, message);
    Ok(())
}

async fn pods_losing_data(
    context: &UpgradeContext,
    planned: &[NodeProgress],
) -> Result<Vec<String>, ApiError> {
    let pending = planned.iter().filter(|node| node.phase != NodePhase::Done);
    let drained: HashSet<_> = pending.map(|node| node.name.as_str()).collect();
    let loses_data = |pod: &Value| {
        drained.contains(pod.text("/spec/nodeName"))
            && drain::is_evictable(context, pod)
            && !pod.is_terminating()
            && pod.items("/spec/volumes").iter().any(is_empty_dir_on_disk)
    };
    let mut names = Vec::new();
    let note_loss = |pod: Value| {
        if loses_data(&pod) {
            names.push(format!("{}/{}", pod.namespace(), pod.name()));
        }
    };
    context.target.for_each(&Resource::of::<Pod>(), note_loss).await?;
    Ok(names)
}

/// Every other medium is backed by memory, so its data would not survive a reboot of the node either.
fn is_empty_dir_on_disk(volume: &Value) -> bool {
    volume["emptyDir"].is_object() && volume.text("/emptyDir/medium").is_empty()
}
