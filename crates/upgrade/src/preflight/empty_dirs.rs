//! Finds pods whose `emptyDir` data a drain would delete.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::ListParams;
use serde_json::{Value, json};
use windlass_api::cluster_upgrade::{NodePhase, NodeProgress};
use windlass_cluster::{ApiError, Object};

use super::{Check, Findings};
use crate::{UpgradeContext, cluster_state, drain, join_some};

/// Pods are listed in pages, because all the pods of a large cluster would not fit in the operator's memory.
const PAGE_SIZE: u32 = 500;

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
    let pods = Api::<Pod>::all(context.target.client());
    let mut params = ListParams::default().limit(PAGE_SIZE);
    let mut names = Vec::new();
    loop {
        let page = cluster_state::with_timeout(pods.list(&params)).await?;
        let losing = page.items.iter().map(|pod| json!(pod)).filter(loses_data);
        names.extend(losing.map(|pod| format!("{}/{}", pod.namespace(), pod.name())));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(names);
        }
    }
}

/// Every other medium is backed by memory, so its data would not survive a reboot of the node either.
fn is_empty_dir_on_disk(volume: &Value) -> bool {
    volume["emptyDir"].is_object() && volume.text("/emptyDir/medium").is_empty()
}
