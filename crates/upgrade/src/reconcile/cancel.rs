//! Cancels an upgrade. The lock is released last, once no job of this upgrade runs on any host.

use tracing::debug;
use windlass_api::cluster_upgrade::{NodePhase, NodeProgress, Step, UpgradePhase};
use windlass_api::{Reason, ReconcileError};
use windlass_cluster::{ApiError, Client};

use super::{NodeSteps, POLL_INTERVAL, Status, UpgradeReport};
use crate::cluster_api::ClusterApiObjects;
use crate::host::HostConnector;
use crate::lock::{self, Lock};
use crate::{UpgradeContext, cluster_state, drain, join_some, order};

pub(super) struct Cancel<'a> {
    pub(super) context: &'a UpgradeContext,
    pub(super) holder: &'a str,
    pub(super) lock: &'a Lock<'a>,
    pub(super) hosts: &'a HostConnector<'a>,
    pub(super) steps: &'a NodeSteps<'a>,
}

impl Cancel<'_> {
    pub(super) async fn run(&self, status: &mut Status) -> Result<UpgradeReport, ReconcileError> {
        if status.holder.is_none() {
            return self.cancel_unstarted(status).await;
        }
        if !self.lock.is_held().await? {
            debug!("stopping the running nodes at once, because this upgrade does not hold the lock");
            stop_running_nodes(&self.context.target, self.holder, &mut status.nodes).await?;
        } else if status.nodes.iter().any(|node| node.phase == NodePhase::Running) {
            debug!("delaying the cancellation until the running nodes reach a safe step");
            return Ok(self.steps.advance_running(&mut status.nodes).await);
        } else if let Some(report) = self.wait_for_jobs(&mut status.nodes).await? {
            return Ok(report);
        }
        let mut lines = vec!["it was cancelled".to_owned()];
        if status.has_lost_record {
            debug!("undoing no pause, because the status does not show all that an earlier run changed");
            lines.push("whatever it paused or cordoned in an earlier run is left unchanged".into());
        } else if let Some(owner) = &status.cluster_api {
            if status.nodes.iter().any(|node| node.touched) {
                debug!("leaving Cluster API paused, because kubeadm may have run on a node");
                lines.push(format!("the Cluster {} stays paused, or it would replace machines", owner.name));
            } else {
                debug!("resuming Cluster API, because no node was changed");
                let objects = ClusterApiObjects::read(self.context, owner).await?;
                objects.unpause(self.context, self.holder, owner.paused).await?;
            }
        }
        let unfinished = status.nodes.iter().filter(|node| node.touched && !order::is_settled(node));
        lines.extend(unfinished.map(describe_unfinished));
        self.lock.release().await?;
        status.phase = UpgradePhase::Cancelled;
        Ok(UpgradeReport::stalled(Reason::Cancelled, join_some(&lines, "; ")))
    }

    async fn cancel_unstarted(&self, status: &mut Status) -> Result<UpgradeReport, ReconcileError> {
        debug!("cancelling at once, because the upgrade never started");
        let mut message = "it was cancelled before it changed anything".to_owned();
        // The upgrade that this one was restored from may still be running on another hub, so its lock stays.
        if status.phase == UpgradePhase::Restored
            && self.lock.holder().await?.is_some_and(|holder| holder.starts_with(self.holder))
        {
            message = format!(
                "{message}; its original holds {}: delete that if the original is gone",
                lock::address()
            );
        }
        status.phase = UpgradePhase::Cancelled;
        Ok(UpgradeReport::stalled(Reason::Cancelled, message))
    }

    /// The job of a step that timed out may still be running. Returns a report while that is possible on any host.
    async fn wait_for_jobs(
        &self,
        nodes: &mut [NodeProgress],
    ) -> Result<Option<UpgradeReport>, ReconcileError> {
        for progress in nodes.iter_mut().filter(|node| node.busy) {
            let name = &progress.name;
            if let Some(node) = self.context.target.get(&cluster_state::node(name)).await? {
                let message = match async { self.hosts.host(&node).await?.is_busy().await }.await {
                    Ok(false) => None,
                    Ok(true) => {
                        Some(format!("cancelling, once the unit windlass-upgrade has ended on {name}"))
                    }
                    Err(error) => Some(format!(
                        "cancelling, once it is known that nothing runs on {name}: {error}\n\
                         hint: if that host no longer exists, delete its Node"
                    )),
                };
                if let Some(message) = message {
                    debug!(node = name, "delaying the cancellation, because a job may still run on the host");
                    return Ok(Some(UpgradeReport::waiting(Reason::Upgrading, message, POLL_INTERVAL)));
                }
            }
            progress.busy = false;
        }
        Ok(None)
    }
}

/// Marks the running nodes as stopped, for an upgrade that has lost the lock and so may take no more steps. A node
/// that was only being drained is uncordoned.
pub(super) async fn stop_running_nodes(
    client: &Client,
    holder: &str,
    nodes: &mut [NodeProgress],
) -> Result<(), ApiError> {
    for node in nodes.iter_mut().filter(|node| node.phase == NodePhase::Running) {
        if node.step == Some(Step::Drain) {
            drain::uncordon_by_name(client, &node.name, holder).await?;
        }
        node.phase = NodePhase::Stopped;
    }
    Ok(())
}

fn describe_unfinished(node: &NodeProgress) -> String {
    if node.step < Some(Step::Kubelet) {
        format!("{} has had kubeadm run, and keeps its old kubelet", node.name)
    } else {
        format!("{} is half upgraded, and stays cordoned", node.name)
    }
}
