//! `ClusterUpgrade`: a kubeadm cluster, taken to a new version on the hosts that it has.

mod status;

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::status::{
    ClusterUpgradeStatus, EtcdSnapshot, MachineOwner, NodePhase, NodeProgress, NodeUpgrade, NodeUpgradeSpec,
    NodeUpgradeStatus, Phase, Role, Step,
};
use crate::member_cluster::ClusterRef;
use crate::schema::{DIGEST, DNS_SUBDOMAIN, is_default};
use crate::{Duration, Identity};

/// `"true"` on a ClusterUpgrade: stop for good, as soon as that is safe.
pub const CANCEL: &str = "windlass.dev/cancel";
/// The UID of the ClusterUpgrade that the operator first saw. A copy from a backup has another.
pub const FIRST_UID: &str = "windlass.dev/first-uid";

const TIME_OF_DAY: &str = "^([01][0-9]|2[0-3]):[0-5][0-9]$";
/// Field by field, since the API server takes a comparison of optionals to be of unbounded cost.
const SAME_TARGET: &str = "self.version == oldSelf.version \
    && has(self.cluster) == has(oldSelf.cluster) && (!has(self.cluster) || (self.cluster.name == oldSelf.cluster.name \
    && has(self.cluster.__namespace__) == has(oldSelf.cluster.__namespace__) \
    && (!has(self.cluster.__namespace__) || self.cluster.__namespace__ == oldSelf.cluster.__namespace__))) \
    && has(self.nodeSelector) == has(oldSelf.nodeSelector) \
    && (!has(self.nodeSelector) || self.nodeSelector == oldSelf.nodeSelector)";

/// Which cluster, which version, and how to reach its hosts.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "windlass.dev",
    version = "v1alpha1",
    kind = "ClusterUpgrade",
    doc = "Takes a kubeadm cluster to a new Kubernetes version, on the hosts that it has.",
    namespaced,
    category = "windlass",
    status = "ClusterUpgradeStatus",
    attr = "allow(missing_docs)",
    printcolumn(name = "Version", type_ = "string", json_path = ".spec.version"),
    printcolumn(name = "Nodes", type_ = "string", json_path = ".status.progress"),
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
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": SAME_TARGET,
    "message": "version, cluster and nodeSelector cannot change: cancel this upgrade and create another",
}]))]
pub struct ClusterUpgradeSpec {
    /// The Kubernetes version to reach, such as `v1.34.3`.
    #[schemars(length(max = 32), pattern(r"^v?[0-9]+\.[0-9]+\.[0-9]+$"))]
    pub version: String,
    /// The MemberCluster to upgrade: by default the cluster that this resource is in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterRef>,
    /// The service account to act as. By default the requester is.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub service_account_name: Option<String>,
    /// How to log in to the hosts.
    pub ssh: Ssh,
    /// Where kubeadm, the kubelet and kubectl come from, on hosts that do not have them as packages.
    #[serde(default, skip_serializing_if = "is_default")]
    pub binaries: Binaries,
    /// A label selector for the workers to upgrade. The control plane is always upgraded.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub node_selector: Option<String>,
    /// How many workers may be under way at once: 1 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100))]
    pub concurrency: Option<u16>,
    /// When nodes may start. One that has started always carries on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
    /// How pods leave a node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub drain: Drain,
    /// Options of `kubeadm upgrade`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kubeadm: Kubeadm,
    /// How long the snapshot, or any step but a drain, may take: 10m by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step_timeout: Option<Duration>,
    /// How long an upgraded node must stay healthy before it counts as done: 1m by default, which is longer
    /// than Kubernetes takes to notice a dead kubelet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settle_time: Option<Duration>,
    /// Preflight checks whose findings are only warnings.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignore: Vec<Waiver>,
}

/// The login that all hosts share, and the exceptions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ssh {
    /// A Secret in this namespace, with `known_hosts`, and `ssh-privatekey` or `password` or both.
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub secret_name: String,
    /// The user: `root` by default. Any other must be allowed sudo.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub user: Option<String>,
    /// The port: 22 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    /// What differs for single hosts, by the name of their Node.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub hosts: BTreeMap<String, SshHost>,
}

/// What differs for one host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SshHost {
    /// Its name or address: by default the Node's internal address, or else its external one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub address: Option<String>,
    /// Its port.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    /// Its user.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub user: Option<String>,
}

/// Where programs are downloaded from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Binaries {
    /// What stands before `/<version>/bin/linux/<arch>/<name>`: `https://dl.k8s.io/release` by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024), pattern(r"^https?://[^@?#\s]+$"))]
    pub mirror: Option<String>,
    /// SHA-256 sums by `<arch>/<name>`, such as `amd64/kubelet`. Others are read from `<address>.sha256`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("additionalProperties" = {"type": "string", "pattern": DIGEST}))]
    pub checksums: BTreeMap<String, String>,
}

/// A maintenance window. One that ends no later than it starts runs into the next day.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    /// The days on which it opens: by default all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub days: Vec<Day>,
    /// When it opens, such as `22:00`.
    #[schemars(pattern(TIME_OF_DAY))]
    pub start: String,
    /// When it closes.
    #[schemars(pattern(TIME_OF_DAY))]
    pub end: String,
    /// A zone such as `Europe/Berlin`: UTC by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub time_zone: Option<String>,
}

/// A day of the week.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Day {
    Monday,
    Tuesday,
    Wednesday,
    Thursday,
    Friday,
    Saturday,
    Sunday,
}

/// How pods leave a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Drain {
    /// How long it may take before the upgrade halts: 30m by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
    /// Only cordon the node, and leave its pods running. For clusters where they have nowhere to go.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disabled: bool,
}

/// Options of `kubeadm upgrade`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Kubeadm {
    /// The names of kubeadm's own checks whose errors are only warnings.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(inner(length(max = 253), pattern(r"^[-A-Za-z0-9_.]+$")))]
    pub ignore_preflight_errors: Vec<String>,
    /// Leave etcd as it is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip_etcd_upgrade: bool,
    /// The folder, on every host, of the patches that the cluster was built with.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024), pattern(r"^/[-A-Za-z0-9_./]+$"))]
    pub patches: Option<String>,
}

/// A preflight check that can be overruled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Waiver {
    /// Releases and clients that use an API which the target does not serve.
    RemovedApis,
    /// Charts whose `kubeVersion` excludes the target.
    KubeVersion,
    /// Disruption budgets that allow no eviction.
    DisruptionBudgets,
    /// Pods whose `emptyDir` data a drain would delete.
    EmptyDirData,
}

impl ClusterUpgrade {
    /// Who reads the Secret and calls the API.
    pub fn identity(&self) -> Option<Identity> {
        Identity::of(&self.metadata, self.spec.service_account_name.as_deref())
    }
}
