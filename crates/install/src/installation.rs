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
/// The name of the Lease that prevents concurrent installs.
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

    /// The cluster's installation, whichever tool made it.
    pub async fn find(client: &Client) -> Result<Option<Self>, ApiError> {
        let binding = client.get(&Resource::of::<ClusterRoleBinding>().at("", NAME)).await?;
        Ok(binding.and_then(|binding| {
            let name = binding.annotation("meta.helm.sh/release-name").unwrap_or(NAME).to_owned();
            Some(Self { name, namespace: binding.label(LABEL)?.to_owned() })
        }))
    }

    /// The existing installation, or else a new one in the given namespace or the default namespace.
    pub async fn choose(client: &Client, namespace: Option<&str>) -> Result<Self, crate::Error> {
        match Self::find(client).await? {
            Some(found) if namespace.is_none_or(|asked| asked == found.namespace) => Ok(found),
            Some(found) => Err(crate::Error::InstalledElsewhere(found.namespace)),
            None => Ok(Self::in_namespace(namespace.unwrap_or(DEFAULT_NAMESPACE))),
        }
    }

    /// The Namespace to create if it is missing. It is not part of the chart, so that an uninstall does not delete
    /// other objects in it.
    pub(crate) fn namespace_object(&self) -> Value {
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace, "labels": labels}})
    }

    /// The Lease that an install or an uninstall holds, so that only one of them runs at a time.
    pub(crate) fn lock(&self) -> LeaseSettings {
        LeaseSettings {
            name: INSTALLER.to_owned(),
            duration: Duration::from_secs(30),
            ..LeaseSettings::new(&self.namespace)
        }
    }

    pub(crate) async fn acquire_lock(
        &self,
        cluster: &Cluster,
        lock: LeaseSettings,
        progress: Progress<'_>,
    ) -> Result<Leadership, ApiError> {
        let lease = cluster.own().get(&self.lease(INSTALLER)).await?;
        if lease.is_some_and(|lease| !lease.text("/spec/holderIdentity").is_empty()) {
            progress("waiting for another install to end, or for its Lease to run out");
        }
        Leadership::acquire(cluster, lock).await
    }

    pub(crate) fn lease(&self, name: &str) -> Address {
        Resource::of::<Lease>().at(&self.namespace, name)
    }

    /// The label selector for its release Secrets.
    pub(crate) fn storage_selector(&self) -> String {
        format!("owner=helm,name={}", self.name)
    }
}
