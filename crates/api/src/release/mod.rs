//! `Release`: keep this chart or YAML installed.

mod executor;
mod options;
mod retained;
mod state;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use executor::*;
pub use options::*;
pub use retained::*;
pub use state::*;

use crate::member_cluster::ClusterRef;
use crate::schema::{DNS_LABEL, DNS_SUBDOMAIN, anything, is_default};
use crate::{Conditions, Duration, Identity};

/// What to install, where, and how to look after it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "windlass.dev",
    version = "v1alpha1",
    kind = "Release",
    doc = "Keeps a chart, or plain YAML, installed as a Helm release.",
    namespaced,
    category = "windlass",
    status = "ReleaseStatus",
    attr = "allow(missing_docs)",
    validation = Rule::new("!self.spec.?releaseName.orValue(self.metadata.name).startsWith('servicegroup.')")
        .message("release names that start with servicegroup. are those of service groups' records"),
    printcolumn(name = "Chart", type_ = "string", json_path = ".status.deployed.chart"),
    printcolumn(name = "Version", type_ = "string", json_path = ".status.deployed.version"),
    printcolumn(name = "Revision", type_ = "integer", json_path = ".status.deployed.revision"),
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
    {
        "rule": "[has(self.chart), has(self.__package__), has(self.manifests)].exists_one(given, given)",
        "message": "give exactly one of chart, package and manifests"
    },
    {
        "rule": "has(self.releaseName) ? has(oldSelf.releaseName) && self.releaseName == oldSelf.releaseName : !has(oldSelf.releaseName)",
        "message": "releaseName is immutable: changing it would strand the install"
    },
    {
        "rule": "has(self.targetNamespace) ? has(oldSelf.targetNamespace) && self.targetNamespace == oldSelf.targetNamespace : !has(oldSelf.targetNamespace)",
        "message": "targetNamespace is immutable: changing it would strand the install"
    },
    {
        "rule": "has(self.storageNamespace) ? has(oldSelf.storageNamespace) && self.storageNamespace == oldSelf.storageNamespace : !has(oldSelf.storageNamespace)",
        "message": "storageNamespace is immutable: changing it would strand the install"
    },
    {
        "rule": "!has(self.executor) || self.executor != 'Job' || has(self.serviceAccountName)",
        "message": "executor: Job needs serviceAccountName, which its Jobs run as"
    },
    {
        "rule": "has(self.cluster) ? has(oldSelf.cluster) && self.cluster == oldSelf.cluster : !has(oldSelf.cluster)",
        "message": "cluster is immutable: changing it would strand the install"
    }
]))]
#[serde(rename_all = "camelCase")]
pub struct ReleaseSpec {
    /// A chart from a Repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chart: Option<ChartRef>,
    /// The name of a Package in this namespace, in place of a chart.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub package: Option<String>,
    /// Kubernetes objects as YAML text, in place of a chart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manifests: Option<String>,

    /// The chart's values, as an object or as YAML text. They win over `valuesFrom`. Use text to remove a
    /// default with null, since client-side `kubectl apply` drops nulls from an object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "anything")]
    pub values: Option<serde_json::Value>,
    /// Secrets and ConfigMaps in this namespace that hold values. Later ones win.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub values_from: Vec<ValuesSource>,
    /// Changes to make to the rendered objects, hooks included, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub patches: Vec<Patch>,
    /// The major version of Helm to render as: 3, or 4 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 3, max = 4))]
    pub helm: Option<u8>,
    /// Print whole numbers in the values as digits: 21600000, where Helm prints 2.16e+07.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub integers: bool,

    /// The MemberCluster to install on: by default this cluster. The identity needs the verb `use` on it. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterRef>,
    /// The service account, in this namespace, to act as. By default the release acts as the user who
    /// last changed its spec.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub service_account_name: Option<String>,
    /// What runs hooks, applies objects and waits: the `Operator` by default, or a `Job` for each change, under
    /// `serviceAccountName`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub executor: Option<Executor>,
    /// The Helm release's name: by default this resource's. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 53), pattern(DNS_SUBDOMAIN))]
    pub release_name: Option<String>,
    /// The namespace to install into: by default this resource's. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub target_namespace: Option<String>,
    /// Create the target namespace if it is missing. It is never deleted, even if the chart has it too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub create_namespace: bool,
    /// The namespace of Helm's release records: by default the target namespace. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub storage_namespace: Option<String>,

    /// Releases and service groups that must be ready, at their current spec, before this one changes. They are
    /// removed after it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub depends_on: Vec<Dependency>,
    /// `Automatic` by default. With `Manual`, each change is held until its plan is approved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
    /// Whether a revision succeeds only once its objects are ready, as by default, or once they are applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait: Option<bool>,
    /// How long each hook, and the wait for readiness, may take: 5m by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
    /// Run none of the chart's hooks, its tests aside.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skip_hooks: bool,
    /// What a failed upgrade leads to: `Rollback` by default, or `Keep`, which leaves it for inspection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_failure: Option<OnFailure>,
    /// What to do with the chart's `crds/` folder: `Upgrade` by default, `Create` or `Skip`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub crds: Option<CrdPolicy>,
    /// Kinds that may be deleted and created again when an immutable field changes. `*` stands for all but
    /// those that hold data: volume claims, volumes, namespaces and CRDs must be named.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub recreate: Vec<String>,
    /// Adopt objects that exist already, even those of another release.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub take_ownership: bool,
    /// Write nothing until there is an installed release that matches this spec, and take that over.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adopt_only: bool,
    /// What to do when live objects differ from the deployed revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drift: Option<Drift>,
    /// How many revisions to keep: 10 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100))]
    pub history_limit: Option<u8>,
    /// What deleting this resource does to its objects: `Uninstall` by default, or `Orphan`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_policy: Option<DeletionPolicy>,
    /// How long an uninstall may stay forbidden before it is given up, with a list of what is left: 10m by
    /// default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub abandon_after: Option<Duration>,
}

/// What the operator has done and found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReleaseStatus {
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// `Ready`, and while they apply `Reconciling`, `Stalled`, `Suspended`, `Held`, `Drifted` and `Tested`. A
    /// service group also has `Healthy`.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    /// The revision that last succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deployed: Option<Deployed>,
    /// On a member cluster, the UID of that cluster's `kube-system`.
    #[serde(rename = "clusterID", skip_serializing_if = "Option::is_none")]
    pub cluster_id: Option<String>,
    /// With `executor: Job`, the newest Job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<ExecutorJob>,
    /// What the operator remembers of `spec.valuesFrom`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values_from: ValuesStatus,
    /// What the release engine must remember.
    #[serde(flatten)]
    pub state: State,
}

/// What the operator remembers of a Release's sources of values.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ValuesStatus {
    /// The optional sources that are in use, as `Kind/name/key`. If one vanishes, the release is not changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub optional: Vec<String>,
    /// How many times in a row a revision has led to a change in a source.
    #[serde(default, skip_serializing_if = "is_default")]
    pub feedback: u32,
}

impl AsRef<Self> for ReleaseStatus {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl AsMut<Self> for ReleaseStatus {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}

/// The revision that last succeeded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Deployed {
    /// Its number.
    pub revision: u32,
    /// What it was made from.
    #[serde(flatten)]
    pub origin: Origin,
}

impl Release {
    /// Who this release acts as.
    pub fn identity(&self) -> Option<Identity> {
        Identity::of(&self.metadata, self.spec.service_account_name.as_deref())
    }

    /// Whether it is ready at its current spec.
    pub fn is_ready(&self) -> bool {
        self.metadata.deletion_timestamp.is_none()
            && self
                .status
                .as_ref()
                .is_some_and(|status| status.conditions.holds("Ready", self.metadata.generation))
    }
}
