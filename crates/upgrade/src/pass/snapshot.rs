//! The phase in which etcd is saved.

use windlass_api::cluster_upgrade::{EtcdSnapshot, NodePhase, Phase, Role};
use windlass_api::{Reason, ReconcileError};

use super::{Pass, Report, SOON, Status, halt};
use crate::api;
use crate::host::Job;

impl Pass<'_> {
    pub(super) async fn snapshot(&self, status: &mut Status) -> Result<Report, ReconcileError> {
        let first =
            status.nodes.iter().find(|node| node.phase == NodePhase::Pending && node.role != Role::Worker);
        let Some(name) = first.map(|node| node.name.clone()) else {
            status.phase = Phase::Nodes;
            return Ok(Report::moved("the control plane is at the version already"));
        };
        let delay = match self.save_on(&name).await {
            Ok(Job::Succeeded(line)) => return Ok(record(status, &name, &line)),
            // The snapshot holds this very phase, so this is what a cluster that was restored from it finds.
            Ok(Job::Overtaken) => {
                status.has_lost_record = true;
                return Ok(halt(status, "etcd was restored to a time before kubeadm ran".into()));
            }
            Ok(Job::Running | Job::Unstarted) => "it is running on the host".into(),
            Err(fault) if fault.transient => fault.message,
            Ok(Job::Failed(why)) | Err(ReconcileError { message: why, .. }) => {
                return Ok(halt(status, format!("cannot save etcd on {name}: {why}")));
            }
        };
        let limit = windlass_api::Duration(self.step_timeout());
        Ok(if self.is_overdue(status.saving_since.as_ref(), limit.0) {
            halt(status, format!("cannot save etcd on {name}: not finished after {limit}: {delay}"))
        } else {
            Report::waiting(Reason::Upgrading, format!("saving etcd on {name}: {delay}"), SOON)
        })
    }

    async fn save_on(&self, name: &str) -> Result<Job, ReconcileError> {
        let node = self.site.target.fetch(&api::node(name)).await?;
        // The host keeps the time too, or one that hangs would hold up every later job there.
        let seconds = self.step_timeout().as_secs().max(1).to_string();
        self.host(&node).await?.job("snapshot", &["snapshot", &seconds]).await
    }
}

/// Takes in the last line that the host printed.
fn record(status: &mut Status, node: &str, line: &str) -> Report {
    let message = if line == "external" {
        "etcd is external, so no snapshot was taken".into()
    } else if let Some(snapshot) = described(node, line) {
        format!("etcd is saved in {} on {node}", status.snapshot.insert(snapshot).path)
    } else {
        return halt(status, format!("cannot save etcd on {node}: the snapshot is empty or missing"));
    };
    status.phase = Phase::Nodes;
    Report::moved(message)
}

fn described(node: &str, line: &str) -> Option<EtcdSnapshot> {
    let [size, sha256, path] = line.split(' ').collect::<Vec<_>>().try_into().ok()?;
    let size = size.parse().ok().filter(|size| *size > 0)?;
    let is_sound = sha256.len() == 64 && line.len() < 1024 && !line.contains(char::is_control);
    is_sound.then(|| EtcdSnapshot { node: node.into(), path: path.into(), size, sha256: sha256.into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_snapshot_with_content_lets_the_nodes_begin() {
        let outcome = |line: &str| {
            let mut status = Status::default();
            record(&mut status, "cp-1", line);
            (status.phase == Phase::Nodes, status.snapshot.map(|it| it.size))
        };
        let sum = "a".repeat(64);

        assert_eq!(outcome(&format!("4096 {sum} /etcd.db")), (true, Some(4096)));
        assert_eq!(outcome("external"), (true, None));
        for line in [&*format!("0 {sum} /etcd.db"), &format!(" {sum} /etcd.db"), "4096  /etcd.db", ""] {
            assert_eq!(outcome(line), (false, None), "{line}");
        }
    }
}
