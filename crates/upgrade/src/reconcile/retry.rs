//! Resumes a halted upgrade when the retry annotation has a new value.

use jiff::Timestamp;
use tracing::debug;
use windlass_api::ReconcileError;
use windlass_api::cluster_upgrade::{NodePhase, NodeProgress, Role, Step, UpgradePhase};
use windlass_cluster::Client;

use super::{NodeGate, Status, UpgradeReport};
use crate::lock::Lock;
use crate::{cluster_state, drain, order};

pub(super) struct Retry<'a> {
    pub(super) client: &'a Client,
    pub(super) holder: &'a str,
    pub(super) lock: &'a Lock<'a>,
    pub(super) gate: &'a NodeGate<'a>,
}

impl Retry<'_> {
    /// Returns `None` if the retry must wait while other nodes are running, so that the reconcile can advance those.
    pub(super) async fn run(
        &self,
        request: &str,
        status: &mut Status,
    ) -> Result<Option<UpgradeReport>, ReconcileError> {
        // Retrying a node counts as starting it, unless it only remains to be verified and uncordoned.
        let restarts =
            |node: &NodeProgress| node.phase == NodePhase::Failed && node.step <= Some(Step::Kubelet);
        if status.nodes.iter().any(restarts)
            && let Some(blocked) = self.gate.check(status).await.transpose()
        {
            debug!("postponing the retry, because it would start a node");
            let is_idle = status.nodes.iter().all(|node| node.phase != NodePhase::Running);
            return is_idle.then(|| blocked.map(UpgradeReport::from)).transpose();
        }
        debug!("retrying, because the retry annotation has a new value");
        self.clear_halt(status).await?;
        status.last_retry = Some(request.to_owned());
        Ok(Some(UpgradeReport::advanced("trying again")))
    }

    async fn clear_halt(&self, status: &mut Status) -> Result<(), ReconcileError> {
        match status.phase {
            UpgradePhase::Restored => {
                if self.lock.acquire_from(self.holder).await? {
                    debug!("acquired the lock of the upgrade that this one was restored from");
                    status.holder = Some(self.holder.to_owned());
                    status.has_lost_record = true;
                }
                status.phase = UpgradePhase::Preflight;
            }
            UpgradePhase::Snapshot if status.halt.is_some() => status.phase = UpgradePhase::Preflight,
            UpgradePhase::Nodes if !self.lock.is_held().await? => {
                debug!(
                    "returning to preflight, because the cluster may have changed while it was not locked"
                );
                status.has_lost_record |= status.nodes.iter().any(|node| node.touched);
                status.phase = UpgradePhase::Preflight;
                status.halt = None;
                return Ok(());
            }
            _ => {}
        }
        for node in status.nodes.iter_mut().filter(|node| node.phase == NodePhase::Failed) {
            // Going through the queue keeps the number of workers in progress within `spec.concurrency`.
            if node.role == Role::Worker && node.step < Some(Step::Kubelet) {
                debug!(node = node.name, "queueing the failed worker, because it is still in service");
                *node = order::requeue(node);
                continue;
            }
            let live = self.client.get(&cluster_state::node(&node.name)).await?;
            if node.step == Some(Step::Kubelet) && live.is_some_and(|live| !drain::is_cordoned(&live)) {
                debug!(node = node.name, "draining again, because the node was uncordoned and may have pods");
                node.step = Some(Step::Drain);
            }
            *node = order::retry(node, Timestamp::now());
        }
        status.halt = None;
        Ok(())
    }
}
