//! `ChartOperator`: serve this kind, whose every instance is a release of this chart.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::release::{ChartRef, DeletionPolicy, Origin};
use crate::schema::{DNS_LABEL, DNS_SUBDOMAIN, anything, is_default};
use crate::{Conditions, Duration, Identity};

const NAME: &str = "^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$";

/// The kind to serve, its chart, and what its instances may do.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "windlass.dev",
    version = "v1alpha1",
    kind = "ChartOperator",
    doc = "Turns a chart into a kind. Each instance is one release, with its spec as the values.",
    category = "windlass",
    status = "ChartOperatorStatus",
    attr = "allow(missing_docs)",
    printcolumn(name = "Kind", type_ = "string", json_path = ".spec.api.kind"),
    printcolumn(name = "Chart", type_ = "string", json_path = ".status.editions[0].chart"),
    printcolumn(name = "Version", type_ = "string", json_path = ".status.editions[0].version"),
    printcolumn(name = "Instances", type_ = "integer", json_path = ".status.instances.total"),
    printcolumn(name = "Failed", type_ = "integer", json_path = ".status.instances.failed"),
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
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].message",
        priority = "1"
    )
)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.chart) != has(self.__package__)", "message": "give exactly one of chart and package"},
    {"rule": "!has(self.chart) || has(self.chart.__namespace__)", "message": "chart.namespace must name the Repository's namespace"},
    {
        "rule": "(has(self.releaseNames) ? self.releaseNames : 'Derived') == (has(oldSelf.releaseNames) ? oldSelf.releaseNames : 'Derived')",
        "message": "releaseNames is immutable: changing it would strand the installs"
    }
]))]
#[serde(rename_all = "camelCase")]
pub struct ChartOperatorSpec {
    /// The kind to serve. Immutable, but for its short names.
    pub api: Api,
    /// A chart from a Repository, whose namespace must be given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chart: Option<ChartRef>,
    /// A Package, in place of a chart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub package: Option<PackageRef>,
    /// Values that every instance gets and no `spec` may contradict, as an object or as YAML text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "anything")]
    pub values: Option<serde_json::Value>,
    /// The values that an instance may set, as paths such as `image.tag`, each with all that is below it. `*`
    /// stands for all.
    #[schemars(length(max = 512), inner(length(min = 1, max = 512)))]
    pub allowed_values: Vec<String>,
    /// The kinds that an instance's release may write and look up, in its own namespace: `Service`,
    /// `Deployment.apps`. `*` stands for every namespaced kind.
    #[schemars(length(min = 1, max = 256), inner(length(min = 1, max = 317)))]
    pub allowed_kinds: Vec<String>,
    /// The service account that releases are made as.
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub service_account_name: String,
    /// Its namespace. By default each instance uses the account of that name in its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub service_account_namespace: Option<String>,
    /// How a new chart, or new pinned values, reach the instances.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollout: Rollout,
    /// `Derived` by default: a release's name is its instance's, with a suffix for the kind. With `Instance` it is
    /// the instance's alone, and a release of that name and chart is taken over. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release_names: Option<ReleaseNames>,
    /// The major version of Helm to render as: 3, or 4 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 3, max = 4))]
    pub helm: Option<u8>,
    /// Whether a revision succeeds only once its objects are ready, as by default, or once they are applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait: Option<bool>,
    /// How long each hook, and the wait for readiness, may take: 5m by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
    /// What deleting this resource does. `Uninstall`, the default, waits until the instances have been deleted and
    /// then removes the CRD that it made. `Orphan` leaves the CRD, the instances and their workloads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_policy: Option<DeletionPolicy>,
}

/// A namespaced kind.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self.group != 'windlass.dev'", "message": "the group windlass.dev is Windlass's own"},
    {
        "rule": "self.group == oldSelf.group && self.version == oldSelf.version && self.kind == oldSelf.kind && (has(self.plural) ? self.plural : '') == (has(oldSelf.plural) ? oldSelf.plural : '') && (has(self.existing) && self.existing) == (has(oldSelf.existing) && oldSelf.existing)",
        "message": "only shortNames can be changed: anything else would strand the instances"
    }
]))]
#[serde(rename_all = "camelCase")]
pub struct Api {
    /// Its API group, such as `apps.example.com`.
    #[schemars(
        length(max = 189),
        pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)+$")
    )]
    pub group: String,
    /// Its version, such as `v1`.
    #[schemars(length(max = 63), pattern(NAME))]
    pub version: String,
    /// The kind, such as `Cache`.
    #[schemars(length(max = 59), pattern("^[A-Z][A-Za-z0-9]*$"))]
    pub kind: String,
    /// Its name in URLs and in RBAC rules: by default the kind's English plural, in lower case.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(NAME))]
    pub plural: Option<String>,
    /// Abbreviations for `kubectl`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), inner(length(max = 63), pattern(NAME)))]
    pub short_names: Vec<String>,
    /// Use the CRD that defines this kind already, and never change or delete it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub existing: bool,
}

/// A Package in any namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PackageRef {
    /// Its namespace.
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub namespace: String,
    /// Its name.
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub name: String,
}

/// How a new edition reaches the instances.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    /// How many instances are upgraded at once: 3 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1000))]
    pub max_at_once: Option<u16>,
    /// How many may fail before no more are started: none by default. One that was failing before is not counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 10_000))]
    pub max_failures: Option<u16>,
}

/// How releases are named.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ReleaseNames {
    /// After the instance and its kind.
    #[default]
    Derived,
    /// After the instance alone, as operator-sdk does.
    Instance,
}

/// What the operator has done and found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChartOperatorStatus {
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// `Ready`, and while they apply `Reconciling`, `Stalled` and `Held`.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    /// How many instances there are, by state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instances: Option<Counts>,
    /// The current edition, and after it those that instances still have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub editions: Vec<OperatorRevision>,
}

/// Instances by state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Counts {
    /// All of them.
    pub total: usize,
    /// Those that are ready.
    pub ready: usize,
    /// Those that are being installed or upgraded.
    pub progressing: usize,
    /// Those whose last attempt failed, or whose values are refused.
    pub failed: usize,
    /// Those that are suspended or paused.
    pub suspended: usize,
    /// Those that are being uninstalled.
    pub deleting: usize,
    /// Of them all, those that wait for their turn to get the current edition.
    pub outdated: usize,
}

/// What the author gives to instances: a chart, with pinned values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OperatorRevision {
    /// How an instance's status names it.
    pub id: String,
    /// The chart.
    #[serde(flatten)]
    pub origin: Origin,
    /// The namespace of its Repository or Package.
    pub namespace: String,
    /// The Repository that it came from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    /// The Package that it came from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub package: Option<String>,
    /// The pinned values.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "anything")]
    pub values: Option<serde_json::Value>,
    /// The major version of Helm to render as.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub helm: Option<u8>,
}

impl ChartOperatorSpec {
    /// Who the release of an instance in this namespace acts as.
    pub fn identity(&self, namespace: &str) -> Identity {
        let namespace = self.service_account_namespace.as_deref().unwrap_or(namespace);
        Identity::service_account(namespace, &self.service_account_name)
    }

    /// The namespace of its Repository or Package.
    pub fn source_namespace(&self) -> &str {
        let of_chart = self.chart.as_ref().and_then(|chart| chart.namespace.as_deref());
        of_chart.or(self.package.as_ref().map(|package| &*package.namespace)).unwrap_or_default()
    }
}
