//! Handing the cluster back, once every node is upgraded.

use windlass_api::cluster_upgrade::{NodePhase, Phase};
use windlass_api::{Progress, Reason, ReconcileError};

use super::{Pass, Report, SOON, Status};
use crate::cluster_api::Family;
use crate::lock;

impl Pass<'_> {
    pub(super) async fn finish(&self, status: &mut Status) -> Result<Report, ReconcileError> {
        if let Some(owner) = &status.cluster_api {
            let family = Family::read(self.site, owner).await?;
            if !family.is_aligned(self.version) {
                if let Some(report) = self.keep_paused(status).await? {
                    return Ok(report);
                }
                family.align(self.site, self.version).await?;
                return Ok(Report::waiting(Reason::Upgrading, "reading back Cluster API's versions", SOON));
            }
            family.unpause(self.site, &self.holder, owner.paused).await?;
        }
        lock::release(&self.site.target, &self.claim).await?;
        status.phase = Phase::Succeeded;
        let count = status.nodes.iter().filter(|node| node.phase == NodePhase::Done).count();
        let message = format!("every selected node is Ready at {} ({count} in all)", self.version);
        Ok(Report { progress: Progress::Ready, reason: Reason::Upgraded, message, again: None })
    }
}
