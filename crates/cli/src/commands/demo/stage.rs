//! What the demo adds to a cluster, and takes away again.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use kube::api::DeleteParams;
use serde_json::{Value, json};
use tokio::time::Instant;
use windlass_api::{Release, Repository, ServiceGroup};
use windlass_cluster::{Address, Apply, Client, Cluster, Object, Propagation, Resource, Served};

use crate::commands::manifests::api_objects;

pub(super) const NAMESPACE: &str = "windlass-demo";
/// The service account that the demo's resources act as.
pub(super) const ACCOUNT: &str = "deployer";
/// Marks the namespace as ours, so that what a killed demo left can be told from someone's work.
const MARK: &str = "windlass.dev/demo";
pub(super) const MANAGER: &str = "windlass-demo";
/// A real cluster may have to pull an image.
const PATIENCE: Duration = Duration::from_mins(6);

pub(super) struct Stage {
    pub(super) actor: Client,
    cluster: Cluster,
    /// The cluster-wide objects that are the demo's to delete.
    added: Vec<Address>,
}

impl Stage {
    pub(super) fn new(cluster: &Cluster) -> Self {
        Self { actor: cluster.own(), cluster: cluster.clone(), added: Vec::new() }
    }

    /// Adds the API where it is missing, the namespace, and an account with rights in that alone.
    pub(super) async fn set_up(&mut self) -> anyhow::Result<()> {
        let api = api_objects(&self.cluster).await?;
        self.check_vacant().await?;
        for object in api {
            let address = self.address(&object).await?;
            if self.actor.get(&address).await?.is_none() {
                self.added.push(address);
                self.apply(&object).await?;
            }
        }
        self.added.push(namespace());
        let rbac = "rbac.authorization.k8s.io";
        let name = json!({"name": ACCOUNT});
        for object in [
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE, "labels": {MARK: "true"}}}),
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": name}),
            json!({
                "apiVersion": format!("{rbac}/v1"),
                "kind": "RoleBinding",
                "metadata": name,
                "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "admin"},
                "subjects": [{"kind": "ServiceAccount", "name": ACCOUNT, "namespace": NAMESPACE}],
            }),
        ] {
            self.apply(&object).await?;
        }
        Ok(())
    }

    async fn check_vacant(&self) -> anyhow::Result<()> {
        let leases = self.actor.list(&Resource::of::<Lease>(), "", "").await?;
        let is_held = |lease: &&Value| {
            let term = SignedDuration::from_secs(lease["spec"]["leaseDurationSeconds"].as_i64().unwrap_or(0));
            let renewed = lease.text("/spec/renewTime").parse::<Timestamp>();
            lease.name() == "windlass"
                && !lease.text("/spec/holderIdentity").is_empty()
                && renewed.is_ok_and(|renewed| Timestamp::now().duration_since(renewed) < term)
        };
        if let Some(lease) = leases.items("/items").iter().find(is_held) {
            bail!(
                "an operator already serves this cluster, from namespace {}\n\
                 hint: without --context, the demo has a cluster of its own",
                lease.namespace()
            );
        }
        wait("the last demo's namespace to go", async || match self.actor.get(&namespace()).await? {
            Some(found) if found.label(MARK).is_none() => {
                bail!("the namespace {NAMESPACE} is not the demo's")
            }
            Some(found) if found.is_terminating() => Ok(Err("it is terminating".into())),
            _ => Ok(Ok(())),
        })
        .await
    }

    /// Deletes the namespace's resources of ours. Only a running operator lets them go.
    pub(super) async fn clear(&self) -> anyhow::Result<()> {
        self.withdraw_offer(false).await?;
        for resource in finalized() {
            wait("the demo's resources to go", async || {
                let left = match self.actor.list_metadata(&resource, NAMESPACE, "").await {
                    Err(error) if error.is_not_found() => return Ok(Err(error.to_string())),
                    left => left?,
                };
                for object in left.items("/items").iter().filter(|object| !object.is_terminating()) {
                    // A conflict with the operator's writes is cured by the next round.
                    let address = resource.at(NAMESPACE, object.name());
                    let _ = self.actor.delete(&address, object, Propagation::Background).await;
                }
                Ok(left
                    .items("/items")
                    .first()
                    .map_or(Ok(()), |first| Err(format!("{} remains", first.name()))))
            })
            .await?;
        }
        Ok(())
    }

    /// Deletes what [`Self::set_up`] added, however far that got.
    pub(super) async fn take_down(self) -> anyhow::Result<()> {
        // The operator has stopped. What it did not get to clear would hold up the namespace for ever.
        for resource in finalized().iter().filter(|_| self.added.contains(&namespace())) {
            let left = self.actor.list_metadata(resource, NAMESPACE, "").await.unwrap_or_default();
            for object in left.items("/items") {
                let patch = json!({"metadata": {"finalizers": null}});
                self.actor.patch(&resource.at(NAMESPACE, object.name()), &patch, MANAGER).await?;
            }
        }
        if self.added.contains(&namespace()) {
            self.withdraw_offer(true).await?;
        }
        for Address { resource, name, .. } in self.added.iter().rev() {
            let kind = kube::core::GroupVersionKind::gvk(&resource.group, &resource.version, &resource.kind);
            let kind = kube::api::ApiResource::from_gvk_with_plural(&kind, &resource.plural);
            let api = Api::<kube::api::DynamicObject>::all_with(self.actor.client(), &kind);
            match api.delete(name, &DeleteParams::background()).await {
                Err(kube::Error::Api(status)) if status.code == 404 => {}
                deleted => drop(deleted.with_context(|| format!("cannot delete {} {name}", resource.kind))?),
            }
        }
        Ok(())
    }

    pub(super) async fn apply(&self, object: &Value) -> anyhow::Result<Address> {
        let address = self.address(object).await?;
        wait(&format!("{address} to be accepted"), async || {
            match self.actor.apply(&address, object, Apply { manager: MANAGER, dry_run: false }).await {
                // Admission learns of a new kind some seconds after it is served.
                Err(error) if error.code() == Some(503) => Ok(Err(error.to_string())),
                applied => applied.map(Ok).with_context(|| format!("cannot apply {address}")),
            }
        })
        .await?;
        Ok(address)
    }

    /// A kind is served a moment after its CRD is applied.
    async fn address(&self, object: &Value) -> anyhow::Result<Address> {
        let mut age = Duration::from_hours(1);
        wait("a kind to be served", async || {
            let apis = self.cluster.discovery().no_older_than(std::mem::take(&mut age)).await?;
            Ok(match apis.preferred(object.group(), object.kind()) {
                Served::Yes(resource) => Ok(resource.at(NAMESPACE, object.name())),
                _ => Err(format!("there is no {}", object.kind())),
            })
        })
        .await
    }
}

/// The kinds that the operator puts a finalizer on, in the order in which to delete them.
fn finalized() -> [Arc<Resource>; 3] {
    [Resource::of::<ServiceGroup>(), Resource::of::<Release>(), Resource::of::<Repository>()]
}

fn namespace() -> Address {
    Resource::of::<Namespace>().at("", NAMESPACE)
}

/// Repeats `look` until it finds what is awaited. Its inner error says how things stand meanwhile.
pub(super) async fn wait<T>(
    what: &str,
    mut look: impl AsyncFnMut() -> anyhow::Result<Result<T, String>>,
) -> anyhow::Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match look().await? {
            Ok(found) => return Ok(found),
            Err(state) if Instant::now() > deadline => {
                return Err(anyhow!("gave up waiting for {what}: {state}"));
            }
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}
