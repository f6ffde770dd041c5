//! What preflight gives back.

use serde::Serialize;
use windlass_api::cluster_upgrade::{MachineOwner, NodeProgress};

/// What an upgrade would do, and what stands in its way.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// The selected nodes, in their order.
    pub nodes: Vec<NodeProgress>,
    /// The Cluster API Cluster that owns them.
    #[serde(rename = "clusterAPI", skip_serializing_if = "Option::is_none")]
    pub cluster_api: Option<MachineOwner>,
    /// What the checks found.
    pub findings: Vec<Finding>,
}

/// Something that a check found.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// The check.
    pub check: Check,
    /// Whether it keeps the upgrade from starting.
    pub blocks: bool,
    /// The object and the cause.
    pub message: String,
}

/// The checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Check {
    /// The version and skew rules.
    Versions,
    /// kubeadm built the cluster.
    Kubeadm,
    /// Nodes are selected, and Ready.
    Nodes,
    /// The API server, etcd and the other static pods are healthy.
    ControlPlane,
    /// The identity may do what an upgrade does.
    Rights,
    /// Cluster API can be paused and aligned.
    ClusterApi,
    /// Each host can be reached and upgraded, and its programs can be had.
    Hosts,
    /// No disruption budget would hold a drain for ever.
    DisruptionBudgets,
    /// No drain would delete the data in a pod's `emptyDir`.
    EmptyDirData,
    /// Nothing uses an API that the target does not serve.
    RemovedApis,
    /// No chart excludes the target.
    KubeVersion,
}

impl Finding {
    pub(super) fn blocker(check: Check, message: String) -> Self {
        Self { check, blocks: true, message }
    }

    pub(super) fn warning(check: Check, message: String) -> Self {
        Self { check, blocks: false, message }
    }
}

impl Plan {
    /// The messages of the findings that block, or of those that do not.
    pub fn messages(&self, blocking: bool) -> Vec<String> {
        let chosen = self.findings.iter().filter(|finding| finding.blocks == blocking);
        chosen.map(|finding| format!("{:?}: {}", finding.check, finding.message)).collect()
    }
}
