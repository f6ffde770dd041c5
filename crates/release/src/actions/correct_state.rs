//! The actions that correct the parts of a release's state that are no longer true.

use super::{ActionReconciler, Next, RolloutCache};
use crate::decide::NewestRevision;
use crate::error::ActionError;
use crate::managed_release::ManagedRelease;
use crate::status::failure;

/// Takes a pending revision that was never stored out of the history.
pub(crate) struct ForgetPendingRevision<'a> {
    pub(crate) rollout: &'a mut RolloutCache,
}

impl ActionReconciler for ForgetPendingRevision<'_> {
    async fn reconcile(self, release: &mut ManagedRelease<'_>) -> Result<Next, ActionError> {
        let entry = release.state.history.pop();
        // A requested rollback that never started is still to be done.
        if entry.is_some_and(|entry| entry.request.is_some()) {
            release.state.handled.rollback = None;
        }
        self.rollout.clear();
        Ok(Next::Observe)
    }
}

/// Takes the revisions whose release Secrets have been deleted out of the history.
pub(crate) struct ForgetRevisions {
    pub(crate) revisions: Vec<u32>,
}

impl ActionReconciler for ForgetRevisions {
    async fn reconcile(self, release: &mut ManagedRelease<'_>) -> Result<Next, ActionError> {
        release.state.history.retain(|entry| !self.revisions.contains(&entry.revision));
        Ok(Next::Observe)
    }
}

/// Remembers whether another writer made the newest revision. Each such revision ends the back-off once, since inputs
/// that failed before may succeed on top of it.
pub(crate) struct TrackWriter<'a> {
    pub(crate) newest: &'a NewestRevision,
    pub(crate) unmanaged_revision: &'a mut Option<u32>,
}

impl ActionReconciler for TrackWriter<'_> {
    async fn reconcile(self, release: &mut ManagedRelease<'_>) -> Result<Next, ActionError> {
        *self.unmanaged_revision = None;
        if matches!(self.newest, NewestRevision::Unmanaged { .. } | NewestRevision::Rewritten) {
            *self.unmanaged_revision = release.storage.newest().map(|secret| secret.revision);
            failure::retry_now(release);
        }
        Ok(Next::Observe)
    }
}

/// Clears a failure that no longer applies to the inputs.
pub(crate) struct ClearFailure<'a> {
    pub(crate) failed_inputs: &'a mut Option<String>,
}

impl ActionReconciler for ClearFailure<'_> {
    async fn reconcile(self, release: &mut ManagedRelease<'_>) -> Result<Next, ActionError> {
        release.state.failure = None;
        *self.failed_inputs = None;
        Ok(Next::Observe)
    }
}

/// Deletes the plan that awaits approval, and its Secret.
pub(crate) struct DeletePlan;

impl ActionReconciler for DeletePlan {
    async fn reconcile(self, release: &mut ManagedRelease<'_>) -> Result<Next, ActionError> {
        release.context.delete_stored_plan().await?;
        release.state.plan = None;
        Ok(Next::Observe)
    }
}
