//! Clearing a halt, when someone asks.

use jiff::Timestamp;
use kube::ResourceExt;
use windlass_api::ReconcileError;
use windlass_api::annotations::RETRY;
use windlass_api::cluster_upgrade::{NodePhase, NodeProgress, Phase, Role, Step};

use super::{Pass, Report, Status};
use crate::{api, drain, lock, order};

impl Pass<'_> {
    /// `None` if this move is free for other work.
    pub(super) async fn retry_if_asked(&self, status: &mut Status) -> Result<Option<Report>, ReconcileError> {
        let asked = self.upgrade.annotations().get(RETRY);
        if asked.is_none() || asked == status.last_retry.as_ref() {
            return Ok(None);
        }
        // Trying again starts a node, unless all that is left of it is to be handed back.
        let restarts = |it: &NodeProgress| it.phase == NodePhase::Failed && it.step <= Some(Step::Kubelet);
        if status.nodes.iter().any(restarts)
            && let Some(hindrance) = self.hindrance(status).await
        {
            let is_idle = status.nodes.iter().all(|node| node.phase != NodePhase::Running);
            return Ok(is_idle.then_some(hindrance));
        }
        self.retry(status).await?;
        status.last_retry = asked.cloned();
        Ok(Some(Report::moved("trying again")))
    }

    async fn retry(&self, status: &mut Status) -> Result<(), ReconcileError> {
        match status.phase {
            Phase::Restored => {
                if lock::take_over(&self.site.target, &self.holder, &self.claim).await? {
                    (status.holder, status.has_lost_record) = (Some(self.holder.clone()), true);
                }
                status.phase = Phase::Preflight;
            }
            Phase::Snapshot if status.halt.is_some() => status.phase = Phase::Preflight,
            // Anything may have happened to the cluster while it was not locked.
            Phase::Nodes if !self.has_lock().await? => {
                status.has_lost_record |= status.nodes.iter().any(|node| node.touched);
                (status.phase, status.halt) = (Phase::Preflight, None);
                return Ok(());
            }
            _ => {}
        }
        for node in status.nodes.iter_mut().filter(|node| node.phase == NodePhase::Failed) {
            // Workers that are in service take turns as ever.
            if node.role == Role::Worker && node.step < Some(Step::Kubelet) {
                *node = order::requeue(node);
                continue;
            }
            // If someone has uncordoned it meanwhile, it has pods again.
            let live = self.site.target.get(&api::node(&node.name)).await?;
            if node.step == Some(Step::Kubelet) && live.is_some_and(|it| !drain::is_cordoned(&it)) {
                node.step = Some(Step::Drain);
            }
            *node = order::retry(node, Timestamp::now());
        }
        status.halt = None;
        Ok(())
    }
}
