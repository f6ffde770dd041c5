//! Storage: the group's claims, a service's volumes, and where containers mount them.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::is_default;

/// Persistent storage. Each member of a StatefulSet that mounts it gets its own; other services share one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    /// The name that volumes know it by.
    pub name: String,
    /// Its size: 1Gi by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<Quantity>,
    /// Its StorageClass: by default the cluster's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_class_name: Option<String>,
    /// `ReadWriteOnce` by default, for one node at a time, or `ReadWriteMany`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub access_mode: AccessMode,
    /// What becomes of it when the group is deleted: `Keep` by default, or `Delete`. Nothing else deletes it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retention: Retention,
}

/// How many nodes can mount a claim.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum AccessMode {
    /// One.
    #[default]
    ReadWriteOnce,
    /// Any number.
    ReadWriteMany,
}

/// What becomes of a claim when its group is deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Retention {
    /// It stays, and a later group of the same name finds it.
    #[default]
    Keep,
    /// It is deleted.
    Delete,
}

/// A volume of a service. Give at most one of `claim`, `existingClaim`, `hostPath`, `configMap`, `secret` and
/// `memory`. With none, it is an empty directory that lasts as long as the pod.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Volume {
    /// The name that sidecars and init containers mount it by: by default its claim's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Where the main container mounts it, if it does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mount_path: Option<String>,
    /// Mount only this path within it there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sub_path: Option<String>,
    /// Mount it read-only there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub read_only: bool,

    /// One of the group's `claims`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<String>,
    /// A PersistentVolumeClaim that the group does not manage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub existing_claim: Option<String>,
    /// A path on the node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_path: Option<String>,
    /// A ConfigMap, with a file for each key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map: Option<String>,
    /// A Secret, with a file for each key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
    /// An empty directory in memory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub memory: bool,
    /// The most that an empty directory may hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_limit: Option<Quantity>,
}

impl Volume {
    /// Whether a sidecar or an init container means this one by `name`.
    pub fn is_named(&self, name: &str) -> bool {
        self.name.as_ref().or(self.claim.as_ref()).is_some_and(|own| own == name)
    }
}

/// Where a sidecar or an init container mounts a volume of its service.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Mount {
    /// The volume's name.
    pub name: String,
    /// Where to mount it.
    pub mount_path: String,
    /// Mount only this path within it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sub_path: Option<String>,
    /// Mount it read-only.
    #[serde(default, skip_serializing_if = "is_default")]
    pub read_only: bool,
}
