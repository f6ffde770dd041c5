//! `Chart`: one entry of the chart catalogue, written by the operator.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::is_default;

/// The label that selects a Repository's Charts. A name too long for a label is shortened with a hash.
pub const REPOSITORY_LABEL: &str = "windlass.dev/repository";
/// The label on Charts whose versions come from Packages.
pub const PACKAGES_LABEL: &str = "windlass.dev/packages";

/// Describes a chart, using the metadata of its newest version.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "windlass.dev",
    version = "v1alpha1",
    kind = "Chart",
    doc = "A chart that can be installed. The operator creates Charts from Repositories and Packages.",
    namespaced,
    category = "windlass",
    attr = "allow(missing_docs)",
    selectable = ".spec.name",
    printcolumn(name = "Repository", type_ = "string", json_path = ".spec.repository"),
    printcolumn(name = "Chart", type_ = "string", json_path = ".spec.name"),
    printcolumn(name = "Latest", type_ = "string", json_path = ".spec.latest.version"),
    printcolumn(name = "App version", type_ = "string", json_path = ".spec.latest.appVersion"),
    printcolumn(name = "Versions", type_ = "integer", json_path = ".spec.versionCount"),
    printcolumn(name = "Description", type_ = "string", json_path = ".spec.description", priority = "1")
)]
#[serde(default, rename_all = "camelCase")]
pub struct ChartSpec {
    /// The chart's name in its repository. Use it in a Release's `spec.chart.name`.
    pub name: String,
    /// The Repository that offers the chart. It is absent if the versions come from Packages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    /// The chart's description.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// The URL of the chart's icon.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub icon: String,
    /// The URL of the project's home page.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub home: String,
    /// The chart's search keywords.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keywords: Vec<String>,
    /// Whether the chart's authors have marked it as deprecated.
    #[serde(skip_serializing_if = "is_default")]
    pub deprecated: bool,
    /// The newest stable version, or the newest pre-release if there is no stable version.
    pub latest: ChartVersion,
    /// The total number of versions. A Release can use any of them, including those that `versions` does not list.
    pub version_count: usize,
    /// The ten newest versions, newest first.
    pub versions: Vec<ChartVersion>,
}

/// One version of a chart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ChartVersion {
    /// The chart's version.
    pub version: String,
    /// The version of the application that the chart installs.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub app_version: String,
    /// When this version was published, according to the repository.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub created: String,
    /// The digest of the chart archive, if the repository lists one.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub digest: String,
    /// The Package that holds this version. Use it in a Release's `spec.package`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub package: Option<String>,
}
