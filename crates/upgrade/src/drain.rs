//! Cordons nodes and drains them by eviction.
//!
//! A cordon and the annotation that says which upgrade set it are written in one patch, so a crash cannot separate
//! them.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{EvictParams, ListParams};
use serde_json::{Value, json};
use windlass_cluster::{ApiError, Client, Object};

use crate::{MANAGER, UpgradeContext, cluster_state};

const CORDONED_BY: &str = "windlass.dev/cordoned-by";

/// Whether an upgrade cordoned this node and never finished with it.
pub(crate) fn is_left_cordoned(node: &Value) -> bool {
    is_cordoned(node) && node.annotation(CORDONED_BY).is_some()
}

pub(crate) fn is_cordoned(node: &Value) -> bool {
    node["spec"]["unschedulable"] == true
}

/// Cordons a node, unless it is cordoned already.
pub(crate) async fn cordon(client: &Client, node: &Value, holder: &str) -> Result<(), ApiError> {
    if is_cordoned(node) { Ok(()) } else { set_cordon(client, node, Some(holder)).await }
}

/// Uncordons a node, but only if `holder` cordoned it.
pub(crate) async fn uncordon(client: &Client, node: &Value, holder: &str) -> Result<(), ApiError> {
    if node.annotation(CORDONED_BY) == Some(holder) { set_cordon(client, node, None).await } else { Ok(()) }
}

/// As [`uncordon`], but reads the Node first. A Node that no longer exists is not an error.
pub(crate) async fn uncordon_by_name(client: &Client, name: &str, holder: &str) -> Result<(), ApiError> {
    match client.get(&cluster_state::node(name)).await? {
        Some(node) => uncordon(client, &node, holder).await,
        None => Ok(()),
    }
}

async fn set_cordon(client: &Client, node: &Value, holder: Option<&str>) -> Result<(), ApiError> {
    let patch = json!({
        "metadata": {"resourceVersion": node.version(), "annotations": {CORDONED_BY: holder}},
        "spec": {"unschedulable": holder.map(|_| true)},
    });
    client.patch(&cluster_state::node(node.name()), &patch, MANAGER).await.map(drop)
}

/// Evicts the pods of a node whose drain began at `since`, and returns a description of each pod that remains.
pub(crate) async fn evict(
    context: &UpgradeContext,
    node: &str,
    since: Timestamp,
) -> Result<Vec<String>, ApiError> {
    let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
    let pods = cluster_state::with_timeout(Api::<Pod>::all(context.target.client()).list(&on_node)).await?;
    let mut remaining = Vec::new();
    for pod in pods.items.iter().map(|pod| json!(pod)) {
        let namespace = pod.namespace();
        let name = pod.name();
        if !is_evictable(context, &pod) || is_replacement(&pod, since) {
            continue;
        }
        let mut why = "is terminating".to_owned();
        if !pod.is_terminating() {
            let pods = Api::<Pod>::namespaced(context.target.client(), namespace);
            match cluster_state::with_timeout(pods.evict(name, &EvictParams::default())).await {
                Ok(_) => {}
                Err(error) if error.is_not_found() => continue,
                Err(error) => {
                    // The status cause names the PodDisruptionBudget that refused the eviction.
                    let cause = error.causes().next().map(|(_, cause)| cause.to_owned());
                    why = format!("cannot be evicted: {}", cause.unwrap_or_else(|| error.to_string()));
                }
            }
        }
        remaining.push(format!("the pod {namespace}/{name} {why}"));
    }
    Ok(remaining)
}

/// Whether draining its node evicts this pod.
pub(crate) fn is_evictable(context: &UpgradeContext, pod: &Value) -> bool {
    // If the operator were evicted, it might find no other node to run on, and so never uncordon this one.
    let is_own = context.own_pod.as_ref().is_some_and(|own| own.0 == pod.namespace() && own.1 == pod.name());
    let is_daemon = pod
        .items("/metadata/ownerReferences")
        .iter()
        .any(|owner| owner["kind"] == "DaemonSet" && owner["controller"] == true);
    let has_ended = matches!(pod.text("/status/phase"), "Succeeded" | "Failed");
    !is_own && !is_daemon && !has_ended && pod.annotation("kubernetes.io/config.mirror").is_none()
}

/// Whether this pod replaced an evicted one on the same node. That happens after every eviction if the pod
/// tolerates the cordon, or sets `nodeName` and so bypasses the scheduler.
fn is_replacement(pod: &Value, since: Timestamp) -> bool {
    let tolerates = |toleration: &Value| {
        matches!(toleration.text("/key"), "" | "node.kubernetes.io/unschedulable")
            && matches!(toleration.text("/effect"), "" | "NoSchedule")
    };
    let created = pod.text("/metadata/creationTimestamp").parse::<Timestamp>();
    let names_node = |writer: &Value| writer["fieldsV1"]["f:spec"].get("f:nodeName").is_some();
    (pod.items("/spec/tolerations").iter().any(tolerates)
        || pod.items("/metadata/managedFields").iter().any(names_node))
        && created.is_ok_and(|created| created.as_second() >= since.as_second())
}
