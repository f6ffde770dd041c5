//! How far an upgrade has come. A ClusterUpgrade's status is all that the operator believes; a NodeUpgrade
//! is written from it, and never read.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::is_default;
use crate::{Conditions, Duration};

/// How far an upgrade has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterUpgradeStatus {
    /// The generation of the spec that this status is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// `Ready` is true once every selected node is Ready at the version. `Stalled` means that it has halted.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    /// The UID of the resource that this status was written for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// The part of the work that it is in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub phase: Phase,
    /// When the snapshot of etcd was begun.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saving_since: Option<MicroTime>,
    /// Nodes done, out of all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<String>,
    /// Why it has halted, if that is not a node's failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub halt: Option<String>,
    /// What preflight found that did not stop it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Its name on the lock, and on the cordons and the pause that it sets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<String>,
    /// Whether work was done under that name which `nodes` does not show, as after a restore.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_lost_record: bool,
    /// Its folder under `/var/lib/windlass/upgrades` on each host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// The last value of the retry annotation that was acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_retry: Option<String>,
    /// The Cluster API Cluster that owns the nodes.
    #[serde(rename = "clusterAPI", skip_serializing_if = "Option::is_none")]
    pub cluster_api: Option<MachineOwner>,
    /// The snapshot that was taken before kubeadm first ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<EtcdSnapshot>,
    /// The selected nodes, in their order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<NodeProgress>,
}

/// The parts of an upgrade.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    /// Checking, or waiting to begin.
    #[default]
    Preflight,
    /// A copy from a backup, which waits to be asked.
    Restored,
    /// Taking the lock, and pausing Cluster API.
    Preparing,
    /// Saving etcd.
    Snapshot,
    /// Upgrading nodes.
    Nodes,
    /// Checking the result, and handing the cluster back.
    Finishing,
    /// Done.
    Succeeded,
    /// Stopped for good.
    Cancelled,
}

/// A Cluster of Cluster API.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct MachineOwner {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Its `spec.paused` before the upgrade.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused: Option<bool>,
}

/// A snapshot of etcd, on a host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct EtcdSnapshot {
    /// The node that has it.
    pub node: String,
    /// The file.
    pub path: String,
    /// Its size in bytes.
    pub size: u64,
    /// Its SHA-256.
    pub sha256: String,
}

/// Where one node stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeProgress {
    /// The Node's name.
    pub name: String,
    /// Its part in the upgrade.
    pub role: Role,
    /// Its kubelet's version at the start.
    pub from: String,
    /// Whether it has started or ended.
    pub phase: NodePhase,
    /// The step that it is at, or stopped at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<Step>,
    /// When that step began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<MicroTime>,
    /// Since when it has been healthy at the new version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub healthy_since: Option<MicroTime>,
    /// Whether this upgrade may have run kubeadm on it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub touched: bool,
    /// Whether its host may be running a job whose end has not been seen.
    #[serde(default, skip_serializing_if = "is_default")]
    pub busy: bool,
    /// Counts every repetition of a step, so that each has files of its own on the host.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempt: u32,
    /// How often this step has failed in a row.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failures: u32,
    /// What it waits for, or why it failed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// How long its Machine lets a drain take before the upgrade goes on regardless. Zero means no drain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain_limit: Option<Duration>,
}

/// A node's part in an upgrade.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Role {
    /// The control-plane node that runs `kubeadm upgrade apply`.
    FirstControlPlane,
    /// Another control-plane node.
    ControlPlane,
    /// Any other node.
    #[default]
    Worker,
}

/// Whether a node has started or ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum NodePhase {
    /// It waits for its turn.
    #[default]
    Pending,
    /// It is under way.
    Running,
    /// It is at the version.
    Done,
    /// It was deleted.
    Skipped,
    /// A step failed, which halts the upgrade.
    Failed,
    /// The upgrade was cancelled before its kubelet was touched.
    Stopped,
}

/// The steps of a node, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Step {
    /// The programs are copied to the host, beside those in use.
    Stage,
    /// kubeadm is replaced, and run.
    Kubeadm,
    /// The node is cordoned, and its pods are evicted.
    Drain,
    /// The kubelet is replaced, and restarted.
    Kubelet,
    /// The node must be Ready at the new version.
    Verify,
    /// The cordon is lifted, if this upgrade set it.
    Uncordon,
}

impl Step {
    /// Every step, in order.
    pub const ALL: [Self; 6] =
        [Self::Stage, Self::Kubeadm, Self::Drain, Self::Kubelet, Self::Verify, Self::Uncordon];
}

/// Which node, and which version.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "windlass.dev",
    version = "v1alpha1",
    kind = "NodeUpgrade",
    doc = "The record of one node's steps in a ClusterUpgrade. Creating or changing one does nothing.",
    namespaced,
    status = "NodeUpgradeStatus",
    attr = "allow(missing_docs)",
    printcolumn(name = "Node", type_ = "string", json_path = ".spec.node"),
    printcolumn(name = "Version", type_ = "string", json_path = ".spec.version"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Step", type_ = "string", json_path = ".status.step"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
pub struct NodeUpgradeSpec {
    /// The Node's name.
    pub node: String,
    /// The version that it is to reach.
    pub version: String,
}

/// A node's steps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeUpgradeStatus {
    /// The generation of the spec that this status is about.
    pub observed_generation: Option<i64>,
    /// `Ready` is true once the node is at the version.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    /// Whether it has started or ended.
    pub phase: Option<NodePhase>,
    /// The step that it is at, or stopped at.
    pub step: Option<Step>,
    /// When each step was finished.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub finished: BTreeMap<String, Time>,
}
