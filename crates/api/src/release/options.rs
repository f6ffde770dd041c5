//! The parts of a release's spec.
//!
//! The enums' variants are described on the fields that hold them, which is where `kubectl explain` looks.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::{DIGEST, DNS_LABEL, DNS_SUBDOMAIN};

/// A chart in a Repository.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChartRef {
    /// The Repository's name.
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub repository: String,
    /// The Repository's namespace, if it is not the Release's. The Release's identity must then be allowed to
    /// get that Repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub namespace: Option<String>,
    /// The chart's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// A version, or a range such as `6.x`: by default the newest that is not a pre-release, within the
    /// major version that is installed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    pub version: Option<String>,
    /// The digest that the chart's archive must have, as `sha256:` and 64 hexadecimal digits.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 71), pattern(DIGEST))]
    pub digest: Option<String>,
}

/// Values held in a Secret or a ConfigMap.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ValuesSource {
    /// `Secret` or `ConfigMap`.
    pub kind: ValuesKind,
    /// The object's name.
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub name: String,
    /// The key to read: `values.yaml` by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub key: Option<String>,
    /// Put the key's text, as one string, at this path (`auth.password`) rather than read it as YAML.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub target_path: Option<String>,
    /// Go on without it if the object or the key is missing. If it vanishes while in use, the release waits until it
    /// is back, the spec changes or a retry is asked for.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    /// The digest that the key's content must have, as `sha256:` and 64 hexadecimal digits. Whoever may write the
    /// object can then no longer change the release.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 71), pattern(DIGEST))]
    pub digest: Option<String>,
}

impl ValuesSource {
    /// The key `values.yaml` of an object that must exist.
    pub fn new(kind: ValuesKind, name: String) -> Self {
        Self { kind, name, key: None, target_path: None, optional: false, digest: None }
    }
}

/// The kinds that can hold values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ValuesKind {
    /// Its data is masked wherever it would be shown.
    Secret,
    /// Its data may be shown.
    ConfigMap,
}

/// A change to rendered objects.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Patch {
    /// The objects to change: by default those with the `kind` and `metadata.name` that the patch has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<Selector>,
    /// YAML text: a partial object to merge in, or a list of JSON Patch operations.
    pub patch: String,
}

/// Picks objects of a release. What is left out matches anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Selector {
    /// The API group; empty for the core group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// The kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// The name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Labels that must all be present.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
}

/// A release or a service group that another waits for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Dependency {
    /// `Release` or `ServiceGroup`: by default the dependant's own kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<DependencyKind>,
    /// Its name.
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub name: String,
    /// Its namespace: by default this one. In another, the dependant's identity must be allowed to read it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub namespace: Option<String>,
}

/// The kinds that can wait for each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum DependencyKind {
    /// A [`Release`](crate::Release).
    Release,
    /// A [`ServiceGroup`](crate::ServiceGroup).
    ServiceGroup,
}

/// How drift is handled.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Drift {
    /// `Repair` by default, `Report` or `Ignore`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<DriftMode>,
    /// Fields that others may change. Replicas under an autoscaler, and fields that the chart left empty,
    /// need no entry.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub ignore: Vec<IgnoreRule>,
}

/// Fields that others may change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct IgnoreRule {
    /// The objects that this applies to: by default all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<Selector>,
    /// JSON Pointers such as `/spec/replicas`. A `*` stands for any one key or index.
    #[schemars(length(min = 1, max = 256), inner(pattern("^/")))]
    pub paths: Vec<String>,
}

/// What to do about drift.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DriftMode {
    /// Restore the deployed revision.
    #[default]
    Repair,
    /// Say so, and change nothing.
    Report,
    /// Do not look.
    Ignore,
}

/// Whether changes need approval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Approval {
    /// Changes are made at once.
    #[default]
    Automatic,
    /// Each change is held until its plan is approved.
    Manual,
}

/// What a failed upgrade leads to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    /// Restore the revision that last succeeded.
    #[default]
    Rollback,
    /// Leave things as they are.
    Keep,
}

/// What to do with a chart's `crds/` folder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum CrdPolicy {
    /// Create those that are missing and update the rest.
    #[default]
    Upgrade,
    /// Only create those that are missing.
    Create,
    /// Leave them to someone else.
    Skip,
}

/// What deleting a resource does to its objects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    /// Remove them, and the release's records.
    #[default]
    Uninstall,
    /// Leave them, and the records, for Helm or a later Release.
    Orphan,
}
