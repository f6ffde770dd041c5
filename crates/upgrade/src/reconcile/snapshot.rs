//! The `Snapshot` phase: saves etcd on the first control-plane node that is still to be upgraded.

use tracing::debug;
use windlass_api::cluster_upgrade::{EtcdSnapshot, NodePhase, Role, UpgradePhase};
use windlass_api::{Reason, ReconcileError};
use windlass_cluster::Client;

use super::{POLL_INTERVAL, Status, Timeouts, UpgradeReport, halt};
use crate::cluster_state;
use crate::host::{HostConnector, JobState};

pub(super) struct SaveEtcd<'a> {
    pub(super) client: &'a Client,
    pub(super) hosts: &'a HostConnector<'a>,
    pub(super) timeouts: &'a Timeouts<'a>,
}

impl SaveEtcd<'_> {
    pub(super) async fn run(&self, status: &mut Status) -> UpgradeReport {
        let first =
            status.nodes.iter().find(|node| node.phase == NodePhase::Pending && node.role != Role::Worker);
        let Some(name) = first.map(|node| node.name.clone()) else {
            debug!("skipping the snapshot, because no control-plane node needs an upgrade");
            status.phase = UpgradePhase::Nodes;
            return UpgradeReport::advanced("the control plane is at the version already");
        };
        let state = match self.save_on(&name).await {
            Ok(JobState::Succeeded(line)) => return save_result(status, &name, &line),
            // The snapshot contains this ClusterUpgrade in this phase, so a cluster that is restored from it gets here.
            Ok(JobState::KubeadmAlreadyRan) => {
                debug!(node = name, "halting, because kubeadm has already run on the host");
                status.has_lost_record = true;
                return halt(status, "etcd was restored to a time before kubeadm ran".into());
            }
            Ok(JobState::Running | JobState::Unstarted) => "it is running on the host".into(),
            Err(error) if error.transient => error.message,
            Ok(JobState::Failed(why)) | Err(ReconcileError { message: why, .. }) => {
                debug!(node = name, "halting, because the snapshot failed");
                return halt(status, format!("cannot save etcd on {name}: {why}"));
            }
        };
        let timeout = windlass_api::Duration(self.timeouts.step());
        if self.timeouts.is_overdue(status.saving_since.as_ref(), timeout.0) {
            debug!(node = name, %timeout, "halting, because the snapshot timed out");
            halt(status, format!("cannot save etcd on {name}: not finished after {timeout}: {state}"))
        } else {
            debug!(node = name, "waiting for the snapshot");
            UpgradeReport::waiting(
                Reason::Upgrading,
                format!("saving etcd on {name}: {state}"),
                POLL_INTERVAL,
            )
        }
    }

    async fn save_on(&self, name: &str) -> Result<JobState, ReconcileError> {
        let node = self.client.fetch(&cluster_state::node(name)).await?;
        // The host enforces the timeout too, because a snapshot that hangs would block every later job there.
        let seconds = self.timeouts.step().as_secs().max(1).to_string();
        self.hosts.host(&node).await?.job("snapshot", &["snapshot", &seconds]).await
    }
}

/// Saves the snapshot's details in the status. `line` is the last line that the job printed.
fn save_result(status: &mut Status, node: &str, line: &str) -> UpgradeReport {
    let message = if line == "external" {
        "etcd is external, so no snapshot was taken".into()
    } else if let Some(snapshot) = parse_snapshot(node, line) {
        format!("etcd is saved in {} on {node}", status.snapshot.insert(snapshot).path)
    } else {
        debug!(node, "halting, because the host reported no valid snapshot");
        return halt(status, format!("cannot save etcd on {node}: the snapshot is empty or missing"));
    };
    debug!(
        node,
        saved = status.snapshot.is_some(),
        "going on to the nodes, because the snapshot job succeeded"
    );
    status.phase = UpgradePhase::Nodes;
    UpgradeReport::advanced(message)
}

fn parse_snapshot(node: &str, line: &str) -> Option<EtcdSnapshot> {
    let [size, sha256, path] = line.split(' ').collect::<Vec<_>>().try_into().ok()?;
    let size = size.parse().ok().filter(|size| *size > 0)?;
    let is_valid = sha256.len() == 64 && line.len() < 1024 && !line.contains(char::is_control);
    is_valid.then(|| EtcdSnapshot { node: node.into(), path: path.into(), size, sha256: sha256.into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_snapshot_with_content_lets_the_nodes_begin() {
        let outcome = |line: &str| {
            let mut status = Status::default();
            save_result(&mut status, "cp-1", line);
            (status.phase == UpgradePhase::Nodes, status.snapshot.map(|snapshot| snapshot.size))
        };
        let sum = "a".repeat(64);

        assert_eq!(outcome(&format!("4096 {sum} /etcd.db")), (true, Some(4096)));
        assert_eq!(outcome("external"), (true, None));
        for line in [&*format!("0 {sum} /etcd.db"), &format!(" {sum} /etcd.db"), "4096  /etcd.db", ""] {
            assert_eq!(outcome(line), (false, None), "{line}");
        }
    }
}
