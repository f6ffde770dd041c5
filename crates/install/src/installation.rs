//! Where Windlass is in a cluster.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use serde_json::{Value, json};
use windlass_cluster::{Address, ApiError, Client, Cluster, Leadership, LeaseSettings, Object, Resource};

use crate::Progress;

/// Where Windlass goes unless it is told otherwise.
pub const DEFAULT_NAMESPACE: &str = "windlass-system";
/// The name of the chart's objects and of the operator's Lease, and the usual one of the release.
pub(crate) const NAME: &str = "windlass";
/// The Lease that keeps two installers apart.
pub(crate) const INSTALLER: &str = "windlass-install";
/// On every object that an uninstall removes. Its value is the namespace.
pub(crate) const LABEL: &str = "windlass.dev/installation";

/// The Helm release of Windlass itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Installation {
    /// The release's name.
    pub name: String,
    /// Its namespace.
    pub namespace: String,
}

impl Installation {
    /// The usual release in this namespace.
    pub fn in_namespace(namespace: &str) -> Self {
        Self { name: NAME.to_owned(), namespace: namespace.to_owned() }
    }

    /// The one that the cluster has, whichever tool made it.
    pub async fn find(actor: &Client) -> Result<Option<Self>, ApiError> {
        let binding = actor.get(&Resource::of::<ClusterRoleBinding>().at("", NAME)).await?;
        Ok(binding.and_then(|binding| {
            let name = binding.annotation("meta.helm.sh/release-name").unwrap_or(NAME).to_owned();
            Some(Self { name, namespace: binding.label(LABEL)?.to_owned() })
        }))
    }

    /// The one to upgrade if there is one, else a new one in the namespace that is asked for or the usual one.
    pub async fn choose(actor: &Client, namespace: Option<&str>) -> Result<Self, crate::Error> {
        match Self::find(actor).await? {
            Some(found) if namespace.is_none_or(|asked| asked == found.namespace) => Ok(found),
            Some(found) => Err(crate::Error::InstalledElsewhere(found.namespace)),
            None => Ok(Self::in_namespace(namespace.unwrap_or(DEFAULT_NAMESPACE))),
        }
    }

    /// Its namespace, as it is made where it is missing. That is no part of the chart, so that no uninstall takes
    /// along what others keep there.
    pub(crate) fn namespace_object(&self) -> Value {
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace, "labels": labels}})
    }

    /// The Lease that an install or an uninstall holds, so that no two are at work at once.
    pub(crate) fn turn(&self) -> LeaseSettings {
        LeaseSettings {
            name: INSTALLER.to_owned(),
            duration: Duration::from_secs(30),
            ..LeaseSettings::new(&self.namespace)
        }
    }

    pub(crate) async fn wait_for_turn(
        &self,
        cluster: &Cluster,
        turn: LeaseSettings,
        progress: Progress<'_>,
    ) -> Result<Leadership, ApiError> {
        let held = cluster.own().get(&self.lease(INSTALLER)).await?;
        if held.is_some_and(|lease| !lease.text("/spec/holderIdentity").is_empty()) {
            progress("waiting for another install to end, or for its Lease to run out");
        }
        Leadership::acquire(cluster, turn).await
    }

    pub(crate) fn lease(&self, name: &str) -> Address {
        Resource::of::<Lease>().at(&self.namespace, name)
    }

    /// The label selector for its Helm records.
    pub(crate) fn records(&self) -> String {
        format!("owner=helm,name={}", self.name)
    }
}
