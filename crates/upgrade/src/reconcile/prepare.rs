//! The `Preparing` phase: acquires the lock and pauses Cluster API.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use tracing::debug;
use windlass_api::ReconcileError;
use windlass_api::cluster_upgrade::UpgradePhase;

use super::{Status, UpgradeReport, blocker};
use crate::UpgradeContext;
use crate::lock::Lock;

pub(super) struct Prepare<'a> {
    pub(super) context: &'a UpgradeContext,
    pub(super) holder: &'a str,
    pub(super) lock: &'a Lock<'a>,
}

impl Prepare<'_> {
    pub(super) async fn run(&self, status: &mut Status) -> Result<UpgradeReport, ReconcileError> {
        if !self.lock.acquire().await? {
            debug!("returning to preflight, because another upgrade acquired the lock first");
            status.phase = UpgradePhase::Preflight;
            return Ok(UpgradeReport::advanced("another upgrade took the lock first"));
        }
        let owner = status.cluster_api.as_ref();
        if let Some(blocker) = blocker::ensure_paused(self.context, owner, self.holder).await? {
            debug!(?blocker, "waiting for Cluster API to pause");
            return Ok(blocker.into());
        }
        debug!("going on to the etcd snapshot, because this upgrade holds the lock");
        status.phase = UpgradePhase::Snapshot;
        status.saving_since = Some(MicroTime(Timestamp::now()));
        Ok(UpgradeReport::advanced("the cluster is locked"))
    }
}
