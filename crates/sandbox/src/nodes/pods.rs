//! Writes pods' status and completes their deletion.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, PostParams, Preconditions};
use kube::runtime::controller::Action;
use kube::{Api, Client, ResourceExt};

use super::{NODES, pod_status};

pub(super) async fn reconcile(pod: Arc<Pod>, client: Arc<Client>) -> kube::Result<Action> {
    let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref());
    if !node.is_some_and(|node| NODES.contains(&node)) {
        return Ok(Action::await_change());
    }
    let pods = Api::<Pod>::namespaced(Client::clone(&client), &pod.namespace().unwrap_or_default());
    let (status, next_change) = pod_status::at(&pod, jiff::Timestamp::now());
    if pod.status.as_ref() != Some(&status) {
        let updated = Pod { metadata: pod.metadata.clone(), spec: None, status: Some(status) };
        pods.replace_status(&pod.name_any(), &PostParams::default(), &updated).await?;
    } else if pod.metadata.deletion_grace_period_seconds.is_some_and(|seconds| seconds > 0) {
        let this_pod = Preconditions { uid: pod.uid(), resource_version: None };
        pods.delete(&pod.name_any(), &DeleteParams::default().grace_period(0).preconditions(this_pod))
            .await?;
    }
    Ok(next_change.map_or_else(Action::await_change, Action::requeue))
}
