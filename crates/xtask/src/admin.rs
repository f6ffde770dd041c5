//! An administrator's client for a sandbox, which reads and writes untyped JSON.

use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use futures::{StreamExt, TryStreamExt};
use kube::api::{DeleteParams, DynamicObject};
use serde_json::{Value, json};
use windlass_cluster::{Address, Apply, Client, Cluster, Object, Served};

/// How many requests a client has under way at once.
pub(crate) const AT_ONCE: usize = 16;

pub(crate) struct Admin {
    cluster: Cluster,
    pub(crate) client: Client,
}

impl Admin {
    pub(crate) fn connect(config: kube::Config) -> anyhow::Result<Self> {
        let cluster = Cluster::connect(config)?;
        Ok(Self { client: cluster.own(), cluster })
    }

    /// Where an object belongs. `namespace` serves if it names none.
    pub(crate) async fn address(&self, object: &Value, namespace: &str) -> anyhow::Result<Address> {
        let discovery = self.cluster.discovery();
        let apis = discovery.no_older_than(Duration::from_hours(24)).await?;
        let Served::Yes(resource) = apis.exact(object.text("/apiVersion"), object.kind()) else {
            discovery.forget();
            bail!("the kind {} is not served", object.kind());
        };
        let namespace = Some(object.namespace()).filter(|own| !own.is_empty()).unwrap_or(namespace);
        Ok(resource.at(namespace, object.name()))
    }

    pub(crate) async fn apply(&self, object: &Value) -> anyhow::Result<Value> {
        let address = self.address(object, "default").await?;
        let how = Apply { manager: "xtask", dry_run: false };
        Ok(self.client.apply(&address, object, how).await.with_context(|| address.to_string())?.object)
    }

    /// Applies an object whose kind may be new: admission learns of that some seconds after it is served.
    pub(crate) async fn apply_soon(&self, object: &Value) -> anyhow::Result<Value> {
        eventually(Duration::from_mins(2), async || self.apply(object).await).await
    }

    /// Deletes whatever is there, if anything is.
    pub(crate) async fn delete(&self, address: &Address) -> anyhow::Result<()> {
        let api = address.resource.api::<DynamicObject>(self.client.client(), &address.namespace);
        match api.delete(&address.name, &DeleteParams::background()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            other => other.map(drop).with_context(|| address.to_string()),
        }
    }
}

/// An object of this API version and kind, with the fields of `rest`.
pub(crate) fn object(api_version: &str, kind: &str, namespace: &str, name: &str, mut rest: Value) -> Value {
    (rest["apiVersion"], rest["kind"]) = (json!(api_version), json!(kind));
    rest["metadata"]["name"] = json!(name);
    if !namespace.is_empty() {
        rest["metadata"]["namespace"] = json!(namespace);
    }
    rest
}

/// One of our resources.
pub(crate) fn resource(kind: &str, namespace: &str, name: &str, spec: &Value) -> Value {
    object("windlass.dev/v1alpha1", kind, namespace, name, json!({"spec": spec}))
}

/// The binding that lets a namespace's service account `default` install there.
pub(crate) fn default_account_as_admin(namespace: &str) -> Value {
    let binding = json!({
        "roleRef": {"kind": "ClusterRole", "name": "admin"},
        "subjects": [{"kind": "ServiceAccount", "name": "default", "namespace": namespace}],
    });
    object("rbac.authorization.k8s.io/v1", "RoleBinding", namespace, "default", binding)
}

/// Whether a resource is ready with its newest spec.
pub(crate) fn is_ready(resource: &Value) -> bool {
    let is_true = |condition: &Value| condition["type"] == "Ready" && condition["status"] == "True";
    resource["status"]["observedGeneration"] == resource["metadata"]["generation"]
        && resource.items("/status/conditions").iter().any(is_true)
}

/// Does some work for each item, [`AT_ONCE`] at a time.
pub(crate) async fn for_each<T>(
    items: impl IntoIterator<Item = T>,
    work: impl AsyncFn(T) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    futures::stream::iter(items).map(Ok).try_for_each_concurrent(AT_ONCE, |item| work(item)).await
}

/// Tries until it succeeds. After `timeout`, the last error is the result.
pub(crate) async fn eventually<T>(
    timeout: Duration,
    mut attempt: impl AsyncFnMut() -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let started = Instant::now();
    loop {
        match attempt().await {
            Err(_) if started.elapsed() < timeout => tokio::time::sleep(Duration::from_millis(250)).await,
            result => return result,
        }
    }
}
