//! The actions that write nothing, and only report why.

use std::time::Duration;

use windlass_api::{Progress, Reason, ReconcileError};

use super::{ActionReconciler, DriftCache, Next};
use crate::error::ActionError;
use crate::managed_release::ManagedRelease;
use crate::status::StatusWriter;
use crate::status::health::HealthMonitor;
use crate::{Outcome, ReconcileContext, ReleaseName};

/// Nothing enqueues a release when the other owner is deleted and leaves its release Secrets in place.
const OWNER_POLL_INTERVAL: Duration = Duration::from_secs(15);

/// Leaves the release to the other resource that has its name.
pub(crate) struct NameConflict<'a> {
    pub(crate) owner: String,
    pub(crate) caller: &'a dyn ReconcileContext,
}

impl ActionReconciler for NameConflict<'_> {
    async fn reconcile(self, release: &mut ManagedRelease<'_>) -> Result<Next, ActionError> {
        let name = &release.context.name;
        // Once the other resource has gone, nothing would say that it had manual approval.
        release.state.inherits_approval |= self.caller.has_manual_approval(&name.signature());
        if release.state.history.is_empty() {
            release.state.inventory.clear();
        }
        Ok(Next::Stop(Outcome::from(name_conflict(name, &self.owner)).requeue_after(OWNER_POLL_INTERVAL)))
    }
}

pub(crate) fn name_conflict(name: &ReleaseName, owner: &str) -> ReconcileError {
    ReconcileError::terminal(
        Reason::NameConflict,
        format!("the release name {} is taken by {owner}", name.name),
    )
}

/// Waits for another writer to finish its revision.
pub(crate) struct WaitForLock {
    pub(crate) time_left: Duration,
}

impl WaitForLock {
    pub(crate) fn outcome(&self, release: &ManagedRelease<'_>) -> Outcome {
        let revision = release.storage.next_revision() - 1;
        let stale_after = windlass_api::Duration(release.context.policy.stale_after);
        let message =
            format!("another writer is at work on revision {revision}, and has up to {stale_after} for it");
        Outcome::new(Progress::Reconciling, Reason::AnotherWriter, message).requeue_after(self.time_left)
    }
}

impl ActionReconciler for WaitForLock {
    async fn reconcile(self, release: &mut ManagedRelease<'_>) -> Result<Next, ActionError> {
        Ok(Next::Stop(self.outcome(release)))
    }
}

/// Reports on a release that has no deployed revision of ours to look after.
pub(crate) struct Idle<'a> {
    pub(crate) status: StatusWriter<'a>,
    pub(crate) drift: &'a DriftCache,
    pub(crate) health: &'a mut HealthMonitor,
}

impl ActionReconciler for Idle<'_> {
    async fn reconcile(self, release: &mut ManagedRelease<'_>) -> Result<Next, ActionError> {
        let outcome = self.status.idle(release);
        let outcome = self.status.steps.refresh(release.context, release.secrets, outcome).await?;
        Ok(Next::Stop(self.health.report(release, self.drift, outcome).await))
    }
}
