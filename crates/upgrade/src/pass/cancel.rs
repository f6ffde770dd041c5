//! Stopping for good. The lock is the last thing to go, once nothing of this upgrade runs on any host.

use windlass_api::cluster_upgrade::{NodePhase, NodeProgress, Phase, Step};
use windlass_api::{Reason, ReconcileError};

use super::{Pass, Report, SOON, Status};
use crate::cluster_api::Family;
use crate::{api, lock, order, some_of};

impl Pass<'_> {
    pub(super) async fn cancel(&self, status: &mut Status) -> Result<Report, ReconcileError> {
        if status.holder.is_none() {
            let mut message = "it was cancelled before it changed anything".to_owned();
            // The original may be at work on another hub.
            if status.phase == Phase::Restored
                && lock::holder(&self.site.target).await?.is_some_and(|it| it.starts_with(&self.holder))
            {
                message = format!(
                    "{message}; its original holds {}: delete that if the original is gone",
                    lock::address()
                );
            }
            status.phase = Phase::Cancelled;
            return Ok(Report::stalled(Reason::Cancelled, message));
        }
        if !self.has_lock().await? {
            self.abandon_nodes(status).await?;
        } else if status.nodes.iter().any(|node| node.phase == NodePhase::Running) {
            return self.move_nodes(status).await;
        } else if let Some(report) = self.await_hosts(status).await? {
            return Ok(report);
        }
        let mut lines = vec!["it was cancelled".to_owned()];
        if status.has_lost_record {
            lines.push("whatever it paused or cordoned in an earlier run stays so".into());
        } else if let Some(owner) = &status.cluster_api {
            if status.nodes.iter().any(|node| node.touched) {
                lines.push(format!("the Cluster {} stays paused, or it would replace machines", owner.name));
            } else {
                Family::read(self.site, owner).await?.unpause(self.site, &self.holder, owner.paused).await?;
            }
        }
        lines
            .extend(status.nodes.iter().filter(|node| node.touched && !order::is_settled(node)).map(left_as));
        lock::release(&self.site.target, &self.claim).await?;
        status.phase = Phase::Cancelled;
        Ok(Report::stalled(Reason::Cancelled, some_of(&lines, "; ")))
    }

    /// Without the lock no step may be taken, but a node that was only being drained can go back to work.
    pub(super) async fn abandon_nodes(&self, status: &mut Status) -> Result<(), ReconcileError> {
        for node in status.nodes.iter_mut().filter(|node| node.phase == NodePhase::Running) {
            if node.step == Some(Step::Drain) {
                self.lift_cordon(&node.name).await?;
            }
            node.phase = NodePhase::Stopped;
        }
        Ok(())
    }

    /// A step whose time ran out may still be running.
    async fn await_hosts(&self, status: &mut Status) -> Result<Option<Report>, ReconcileError> {
        for progress in status.nodes.iter_mut().filter(|node| node.busy) {
            let name = &progress.name;
            if let Some(node) = self.site.target.get(&api::node(name)).await? {
                let message = match async { self.host(&node).await?.is_busy().await }.await {
                    Ok(false) => None,
                    Ok(true) => {
                        Some(format!("cancelling, once the unit windlass-upgrade has ended on {name}"))
                    }
                    Err(fault) => Some(format!(
                        "cancelling, once it is known that nothing runs on {name}: {fault}\n\
                         hint: if that host is gone for good, delete its Node"
                    )),
                };
                if let Some(message) = message {
                    return Ok(Some(Report::waiting(Reason::Upgrading, message, SOON)));
                }
            }
            progress.busy = false;
        }
        Ok(None)
    }
}

fn left_as(node: &NodeProgress) -> String {
    if node.step < Some(Step::Kubelet) {
        format!("{} has had kubeadm run, and keeps its old kubelet", node.name)
    } else {
        format!("{} is half upgraded, and stays cordoned", node.name)
    }
}
