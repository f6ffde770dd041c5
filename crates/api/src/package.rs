//! `Package`: one uploaded, immutable version of a chart or of plain YAML; and the `Chunk`s that carry bytes.

use k8s_openapi::ByteString;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Conditions;
use crate::schema::{DIGEST, is_default};

/// Any new value tells the operator that an upload's Chunks are all there.
pub const UPLOADED: &str = "windlass.dev/uploaded";

/// What was uploaded. Only `withdrawn` can change.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "windlass.dev",
    version = "v1alpha1",
    kind = "Package",
    doc = "One uploaded, immutable version of a chart or of plain YAML. `windlass push` makes it.",
    namespaced,
    category = "windlass",
    status = "PackageStatus",
    attr = "allow(missing_docs)",
    printcolumn(name = "Chart", type_ = "string", json_path = ".spec.name"),
    printcolumn(name = "Version", type_ = "string", json_path = ".spec.version"),
    printcolumn(name = "Format", type_ = "string", json_path = ".spec.format"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.name == oldSelf.name && self.version == oldSelf.version && self.format == oldSelf.format && self.digest == oldSelf.digest",
    "message": "a Package is immutable: push a new version instead"
}]))]
pub struct PackageSpec {
    /// The chart's name, or the name given to the YAML.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// Its version.
    #[schemars(length(min = 1, max = 256))]
    pub version: String,
    /// `Chart` or `Manifests`.
    pub format: PackageFormat,
    /// The digest of its bytes.
    #[schemars(length(max = 71), pattern(DIGEST))]
    pub digest: String,
    /// Takes it out of the catalogue. Releases that run it go on, and no other may start to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub withdrawn: bool,
}

/// What a Package's bytes are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PackageFormat {
    /// A chart archive.
    #[default]
    Chart,
    /// Kubernetes objects as YAML text.
    Manifests,
}

/// Whether the upload has arrived, and what it holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PackageStatus {
    /// The generation of the spec that this status is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// `Ready` is true while a new Release can use it.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    /// Present once the bytes are checked and in the store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stored: Option<Stored>,
}

/// A Package whose bytes are in the store.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Stored {
    /// Its size in bytes.
    pub size: usize,
    /// From `Chart.yaml`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub app_version: String,
    /// From `Chart.yaml`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// From `Chart.yaml`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub icon: String,
    /// From `Chart.yaml`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub home: String,
    /// From `Chart.yaml`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keywords: Vec<String>,
}

impl Package {
    /// Whether it is in the catalogue.
    pub fn is_offered(&self) -> bool {
        self.metadata.deletion_timestamp.is_none()
            && !self.spec.withdrawn
            && self.status.as_ref().is_some_and(|status| status.stored.is_some())
    }
}

/// A piece of something too large for one object.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "windlass.dev",
    version = "v1alpha1",
    kind = "Chunk",
    doc = "A piece of an upload, or of something in the operator's store. Only Windlass reads and writes it.",
    namespaced,
    attr = "allow(missing_docs)",
    printcolumn(name = "Key", type_ = "string", json_path = ".metadata.annotations.windlass\\.dev/key"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
pub struct ChunkSpec {
    /// How many pieces there are. With 0, this only records that the bytes were sent to object storage.
    #[schemars(range(max = 1000))]
    pub count: u16,
    /// This piece.
    #[schemars(with = "String")]
    pub data: ByteString,
}
