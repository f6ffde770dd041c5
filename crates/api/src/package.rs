//! `Package`, an uploaded and immutable version of a chart or of plain YAML, and the `Chunk`s that carry its
//! content.

use k8s_openapi::ByteString;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Conditions;
use crate::schema::{DIGEST, is_default};

/// Set to any new value to tell the operator that all Chunks of an upload have been created.
pub const UPLOADED: &str = "windlass.dev/uploaded";

/// Describes the uploaded content. Only `withdrawn` can be changed.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "windlass.dev",
    version = "v1alpha1",
    kind = "Package",
    doc = "One uploaded, immutable version of a chart or of plain YAML. `windlass push` creates it.",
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
    /// The chart's name, or the name that was given to the plain YAML.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The version of the chart or of the plain YAML.
    #[schemars(length(min = 1, max = 256))]
    pub version: String,
    /// The format of the content: `Chart` for a chart archive, or `Manifests` for plain YAML.
    pub format: PackageFormat,
    /// The SHA-256 digest of the content.
    #[schemars(length(max = 71), pattern(DIGEST))]
    pub digest: String,
    /// If true, the Package is removed from the catalogue. Releases that already use it keep working, but no other
    /// release can start to use it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub withdrawn: bool,
}

/// The format of a Package's content.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PackageFormat {
    /// A chart archive.
    #[default]
    Chart,
    /// Kubernetes objects as YAML text.
    Manifests,
}

/// The state of the upload, and the metadata of its content.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PackageStatus {
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// `Ready` is true while a new Release can use the Package.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    /// The metadata of the content. It is present once the content has been verified and stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stored: Option<Stored>,
}

/// The metadata of a Package whose content has been verified and stored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Stored {
    /// The size of the content in bytes.
    pub size: usize,
    /// The `appVersion` from `Chart.yaml`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub app_version: String,
    /// The `description` from `Chart.yaml`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// The `icon` URL from `Chart.yaml`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub icon: String,
    /// The `home` URL from `Chart.yaml`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub home: String,
    /// The `keywords` from `Chart.yaml`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keywords: Vec<String>,
}

impl Package {
    /// Whether the Package is listed in the catalogue.
    pub fn is_offered(&self) -> bool {
        self.metadata.deletion_timestamp.is_none()
            && !self.spec.withdrawn
            && self.status.as_ref().is_some_and(|status| status.stored.is_some())
    }
}

/// One piece of content that is too large for a single object.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "windlass.dev",
    version = "v1alpha1",
    kind = "Chunk",
    doc = "One piece of an upload or of the operator's stored content. Only Windlass reads and writes Chunks.",
    namespaced,
    attr = "allow(missing_docs)",
    printcolumn(name = "Key", type_ = "string", json_path = ".metadata.annotations.windlass\\.dev/key"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
pub struct ChunkSpec {
    /// The total number of pieces. A count of 0 means that the content is in object storage, and that this Chunk
    /// only marks it as stored.
    #[schemars(range(max = 1000))]
    pub count: u16,
    /// The content of this piece, in base64.
    #[schemars(with = "String")]
    pub data: ByteString,
}
