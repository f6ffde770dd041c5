//! `Chart`: one catalogue entry, written by the operator.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::is_default;

/// The label that selects a Repository's Charts. A name too long for a label is shortened with a hash.
pub const REPOSITORY_LABEL: &str = "windlass.dev/repository";
/// The label on the Charts that are made of Packages.
pub const PACKAGES_LABEL: &str = "windlass.dev/packages";

/// A chart, as its newest version describes it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "windlass.dev",
    version = "v1alpha1",
    kind = "Chart",
    doc = "One entry of the catalogue. The operator writes it, from a Repository or from Packages.",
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
    /// The chart's true name, for a Release's `spec.chart.name`.
    pub name: String,
    /// The Repository that offers it; absent for a chart made of Packages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    /// What it is.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// The URL of its icon.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub icon: String,
    /// The URL of its project.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub home: String,
    /// Words to find it by.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keywords: Vec<String>,
    /// Whether its authors have given it up.
    #[serde(skip_serializing_if = "is_default")]
    pub deprecated: bool,
    /// The newest version that is not a pre-release, or else the newest.
    pub latest: ChartVersion,
    /// How many versions there are. A Release can use any of them.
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
    /// The version of the application in it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub app_version: String,
    /// When it was published, as its source says.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub created: String,
    /// The digest of its archive, if its source lists one.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub digest: String,
    /// The Package that holds it, for a Release's `spec.package`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub package: Option<String>,
}
