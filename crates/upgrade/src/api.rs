//! What the cluster says of its nodes and its control plane.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Node, Pod};
use serde_json::Value;
use windlass_cluster::{Address, ApiError, Client, Object, Resource};

use crate::Version;

pub(crate) const SYSTEM: &str = "kube-system";

pub(crate) fn node(name: &str) -> Address {
    Resource::of::<Node>().at("", name)
}

/// The nodes that match a label selector, but for those being deleted.
pub(crate) async fn nodes(actor: &Client, selector: &str) -> Result<Vec<Value>, ApiError> {
    let list = actor.list(&Resource::of::<Node>(), "", selector).await?;
    Ok(list.items("/items").iter().filter(|node| !node.is_terminating()).cloned().collect())
}

pub(crate) fn is_control_plane(node: &Value) -> bool {
    ["control-plane", "master"]
        .iter()
        .any(|role| node.label(&format!("node-role.kubernetes.io/{role}")).is_some())
}

pub(crate) fn kubelet_version(node: &Value) -> &str {
    node.text("/status/nodeInfo/kubeletVersion")
}

pub(crate) fn is_at(node: &Value, version: Version) -> bool {
    Version::reported(kubelet_version(node)) == Some(version)
}

/// Whether a Node or a Pod is Ready.
pub(crate) fn is_ready(object: &Value) -> bool {
    object.items("/status/conditions").iter().any(|it| it["type"] == "Ready" && it["status"] == "True")
}

/// What keeps a node from counting as upgraded.
pub(crate) fn shortfall(node: &Value, version: Version) -> Option<String> {
    if is_at(node, version) {
        (!is_ready(node)).then(|| "it is not Ready".into())
    } else {
        Some(format!("its kubelet reports {:?}", kubelet_version(node)))
    }
}

/// What is wrong with the API servers, etcd, or the other static pods of the control plane.
pub(crate) async fn control_plane_trouble(actor: &Client) -> Result<Option<String>, ApiError> {
    let pods = actor.list(&Resource::of::<Pod>(), SYSTEM, "tier=control-plane").await?;
    if let Some(pod) = pods.items("/items").iter().find(|pod| !is_ready(pod)) {
        return Ok(Some(format!("the pod {SYSTEM}/{} is not Ready", pod.name())));
    }
    // This covers the API server's own connection to etcd, be that stacked or external.
    match page(actor, "/readyz").await {
        Ok(_) => Ok(None),
        Err(error) if error.code() == Some(500) => {
            Ok(Some("the API server or its etcd fails /readyz".into()))
        }
        Err(error) => Err(error),
    }
}

/// The names of the nodes whose API server has an image of this version.
pub(crate) async fn nodes_with_api_server_at(
    actor: &Client,
    version: Version,
) -> Result<Vec<String>, ApiError> {
    let pods = actor.list(&Resource::of::<Pod>(), SYSTEM, "component=kube-apiserver").await?;
    let version_of = |pod: &Value| {
        let named = pod.text("/spec/containers/0/image").split('@').next()?;
        // A tag has `_` where a version has `+`.
        Version::reported(&named.rsplit_once(':')?.1.replace('_', "+"))
    };
    let current = pods.items("/items").iter().filter(|pod| version_of(pod) == Some(version));
    Ok(current.map(|pod| pod.text("/spec/nodeName").to_owned()).collect())
}

pub(crate) async fn server_version(actor: &Client) -> Result<String, ApiError> {
    let answer = serde_json::from_str::<Value>(&page(actor, "/version").await?).unwrap_or_default();
    Ok(answer.text("/gitVersion").to_owned())
}

pub(crate) async fn has_stacked_etcd(actor: &Client) -> Result<bool, ApiError> {
    Ok(!actor.list(&Resource::of::<Pod>(), SYSTEM, "component=etcd").await?.items("/items").is_empty())
}

/// One of the API server's pages that is no resource.
pub(crate) async fn page(actor: &Client, path: &str) -> Result<String, ApiError> {
    let request =
        http::Request::get(path).body(Vec::new()).map_err(|error| ApiError::NoAnswer(error.to_string()))?;
    in_time(actor.client().request_text(request)).await
}

/// Bounds a request that is made with `kube`'s own client.
pub(crate) async fn in_time<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    let answer = tokio::time::timeout(Duration::from_mins(1), request).await;
    Ok(answer.map_err(|error| ApiError::NoAnswer(error.to_string()))??)
}
