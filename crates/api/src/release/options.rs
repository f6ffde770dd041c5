//! The types of the fields in a release's spec.
//!
//! Each enum's values are also described on the field that holds it, because `kubectl explain` shows only that.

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
    /// The Repository's namespace. The default is the Release's namespace. For any other namespace, the Release's
    /// identity must be allowed to get the Repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub namespace: Option<String>,
    /// The chart's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// An exact version, or a range such as `6.x`. The default is the newest stable version. Once the chart is
    /// installed, that default stays within the installed major version.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    pub version: Option<String>,
    /// The digest that the chart's archive must have, as `sha256:` and 64 hexadecimal digits.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 71), pattern(DIGEST))]
    pub digest: Option<String>,
}

/// A Secret or a ConfigMap that holds values.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ValuesSource {
    /// The kind of the object: `Secret` or `ConfigMap`.
    pub kind: ValuesKind,
    /// The object's name.
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub name: String,
    /// The key to read. The default is `values.yaml`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub key: Option<String>,
    /// A path in the values, such as `auth.password`. If it is set, the key's content is placed there as one string
    /// instead of being parsed as YAML.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub target_path: Option<String>,
    /// If true, a missing object or key is ignored. If the source is deleted while it is in use, the release waits
    /// until it exists again, the spec changes, or a retry is requested.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    /// The digest that the key's content must have, as `sha256:` and 64 hexadecimal digits. It prevents users who
    /// can write the object from changing the release.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 71), pattern(DIGEST))]
    pub digest: Option<String>,
}

impl ValuesSource {
    /// A required source that uses the default key, `values.yaml`.
    pub fn new(kind: ValuesKind, name: String) -> Self {
        Self { kind, name, key: None, target_path: None, optional: false, digest: None }
    }
}

/// The kinds that can hold values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ValuesKind {
    /// A Secret, whose data is masked wherever it would be shown.
    Secret,
    /// A ConfigMap, whose data may be shown.
    ConfigMap,
}

/// A post-render patch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Patch {
    /// Selects the objects to patch. The default is the objects with the `kind` and `metadata.name` that the patch
    /// contains.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<Selector>,
    /// The patch as YAML text. It is either a partial object to merge, or a list of JSON Patch operations.
    pub patch: String,
}

/// Selects objects of a release. A field that is not set matches every object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Selector {
    /// The API group to match. Use an empty string for the core group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// The kind to match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// The name to match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The namespace to match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Labels that an object must all have.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
}

/// A reference to a release or a service group that must be ready first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Dependency {
    /// The dependency's kind: `Release` or `ServiceGroup`. The default is this resource's kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<DependencyKind>,
    /// The dependency's name.
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub name: String,
    /// The dependency's namespace. The default is this resource's namespace. For any other namespace, this
    /// resource's identity must be allowed to read the dependency.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub namespace: Option<String>,
}

/// The kinds that can depend on each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum DependencyKind {
    /// A [`Release`](crate::Release).
    Release,
    /// A [`ServiceGroup`](crate::ServiceGroup).
    ServiceGroup,
}

/// Controls what happens when live objects differ from the deployed revision.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Drift {
    /// How drift is handled. `Repair`, the default, restores the deployed revision. `Report` only reports the
    /// drift, and `Ignore` turns drift detection off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<DriftMode>,
    /// Fields whose changes do not count as drift. Replicas that an autoscaler manages, and fields that the chart
    /// does not set, are ignored without being listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub ignore: Vec<IgnoreRule>,
}

/// Fields whose changes do not count as drift.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct IgnoreRule {
    /// Selects the objects that the rule applies to. The default is all objects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<Selector>,
    /// The fields to ignore, as JSON Pointers such as `/spec/replicas`. A `*` matches any single key or index.
    #[schemars(length(min = 1, max = 256), inner(pattern("^/")))]
    pub paths: Vec<String>,
}

/// A health rule for the objects of one kind, in CEL. The object's top-level fields, such as `status`, are the variables.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HealthRule {
    /// The API version of the kind. Only its group is compared.
    #[schemars(length(min = 1, max = 320))]
    pub api_version: String,
    /// The kind that the rule is for.
    #[schemars(length(min = 1, max = 63))]
    pub kind: String,
    /// An expression that is true while the object is on its way. It is evaluated first.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048))]
    pub in_progress: Option<String>,
    /// An expression that is true if the object has failed. It is evaluated second.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048))]
    pub failed: Option<String>,
    /// An expression that is true if the object is ready.
    #[schemars(length(min = 1, max = 2048))]
    pub current: String,
}

/// What to do about drift.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DriftMode {
    /// Restore the deployed revision.
    #[default]
    Repair,
    /// Report the drift, and change nothing.
    Report,
    /// Do not detect drift.
    Ignore,
}

/// Whether changes need approval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Approval {
    /// Changes are made at once.
    #[default]
    Automatic,
    /// Each change waits until its plan is approved.
    Manual,
}

/// What happens when an upgrade fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    /// Restore the revision that last succeeded.
    #[default]
    Rollback,
    /// Leave the failed revision in place.
    Keep,
}

/// What to do with a chart's `crds/` folder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum CrdPolicy {
    /// Create missing CRDs, and update existing ones.
    #[default]
    Upgrade,
    /// Only create missing CRDs.
    Create,
    /// Neither create nor update CRDs.
    Skip,
}

/// What happens to a release's objects when its resource is deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    /// Delete the objects and the release Secrets.
    #[default]
    Uninstall,
    /// Leave the objects and the release Secrets, so that Helm or a later Release can manage them.
    Orphan,
}
