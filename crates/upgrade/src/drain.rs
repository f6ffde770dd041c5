//! Cordons, and draining by eviction. A cordon and the mark of who set it are one write.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{EvictParams, ListParams};
use serde_json::{Value, json};
use windlass_cluster::{ApiError, Client, Object};

use crate::{MANAGER, Site, api};

const CORDONED_BY: &str = "windlass.dev/cordoned-by";

/// Whether some upgrade has cordoned a node, and not seen it through.
pub(crate) fn is_left_cordoned(node: &Value) -> bool {
    is_cordoned(node) && node.annotation(CORDONED_BY).is_some()
}

pub(crate) fn is_cordoned(node: &Value) -> bool {
    node["spec"]["unschedulable"] == true
}

/// Cordons a node, unless somebody has.
pub(crate) async fn cordon(actor: &Client, node: &Value, holder: &str) -> Result<(), ApiError> {
    if is_cordoned(node) { Ok(()) } else { set_cordon(actor, node, Some(holder)).await }
}

/// Lifts a cordon, if `holder` set it.
pub(crate) async fn uncordon(actor: &Client, node: &Value, holder: &str) -> Result<(), ApiError> {
    if node.annotation(CORDONED_BY) == Some(holder) { set_cordon(actor, node, None).await } else { Ok(()) }
}

async fn set_cordon(actor: &Client, node: &Value, holder: Option<&str>) -> Result<(), ApiError> {
    let patch = json!({
        "metadata": {"resourceVersion": node.version(), "annotations": {CORDONED_BY: holder}},
        "spec": {"unschedulable": holder.map(|_| true)},
    });
    actor.patch(&api::node(node.name()), &patch, MANAGER).await.map(drop)
}

/// Asks each pod to leave a node that has been draining `since`, and says of each that remains why it does.
pub(crate) async fn evict(site: &Site, node: &str, since: Timestamp) -> Result<Vec<String>, ApiError> {
    let here = ListParams::default().fields(&format!("spec.nodeName={node}"));
    let pods = api::in_time(Api::<Pod>::all(site.target.client()).list(&here)).await?;
    let mut remaining = Vec::new();
    for pod in pods.items.iter().map(|pod| json!(pod)) {
        let namespace = pod.namespace();
        let name = pod.name();
        if !must_leave(site, &pod) || has_come_back(&pod, since) {
            continue;
        }
        let mut why = "is terminating".to_owned();
        if !pod.is_terminating() {
            let pods = Api::<Pod>::namespaced(site.target.client(), namespace);
            match api::in_time(pods.evict(name, &EvictParams::default())).await {
                Ok(_) => {}
                Err(error) if error.is_not_found() => continue,
                Err(error) => {
                    // The cause names the budget.
                    let cause = error.causes().next().map(|(_, cause)| cause.to_owned());
                    why = format!("cannot be evicted: {}", cause.unwrap_or_else(|| error.to_string()));
                }
            }
        }
        remaining.push(format!("the pod {namespace}/{name} {why}"));
    }
    Ok(remaining)
}

/// Whether a drain of its node evicts a pod.
pub(crate) fn must_leave(site: &Site, pod: &Value) -> bool {
    // Evicted, the operator might find no other node, and so never lift this cordon.
    let is_own = site.own_pod.as_ref().is_some_and(|own| own.0 == pod.namespace() && own.1 == pod.name());
    let is_daemon = pod
        .items("/metadata/ownerReferences")
        .iter()
        .any(|it| it["kind"] == "DaemonSet" && it["controller"] == true);
    let has_ended = matches!(pod.text("/status/phase"), "Succeeded" | "Failed");
    !is_own && !is_daemon && !has_ended && pod.annotation("kubernetes.io/config.mirror").is_none()
}

/// A pod that tolerates the cordon, or that names its node and so needs no scheduler, may
/// be replaced on the same node, as often as it is evicted.
fn has_come_back(pod: &Value, since: Timestamp) -> bool {
    let tolerates = |it: &Value| {
        matches!(it.text("/key"), "" | "node.kubernetes.io/unschedulable")
            && matches!(it.text("/effect"), "" | "NoSchedule")
    };
    let created = pod.text("/metadata/creationTimestamp").parse::<Timestamp>();
    let names_node = |writer: &Value| writer["fieldsV1"]["f:spec"].get("f:nodeName").is_some();
    (pod.items("/spec/tolerations").iter().any(tolerates)
        || pod.items("/metadata/managedFields").iter().any(names_node))
        && created.is_ok_and(|it| it.as_second() >= since.as_second())
}
