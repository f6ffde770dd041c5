//! Removing what the failed install of a release that has steps has created.

use std::collections::HashSet;

use windlass_api::release::State;
use windlass_api::{Progress, Reason, ReconcileError};

use super::{ActionReconciler, Next};
use crate::Outcome;
use crate::error::ActionError;
use crate::managed_release::{ManagedRelease, inventory_of};
use crate::objects::readiness::Health;
use crate::objects::{Key, ReadinessWait, Waiting};
use crate::operations::removal::{RemovalState, Remover};
use crate::operations::{jobs, retained};
use crate::status::{StatusWriter, failure};

/// Removes the last step first. Data, the objects that existed before, and the release Secrets stay.
pub(crate) struct UndoInstall<'a> {
    pub(crate) status: StatusWriter<'a>,
    pub(crate) removal: &'a mut RemovalState,
    pub(crate) readiness_wait: &'a mut ReadinessWait,
    /// Is set to the install's revision if the removal fails, so that it is not tried again.
    pub(crate) undo_failed: &'a mut Option<u32>,
}

impl ActionReconciler for UndoInstall<'_> {
    async fn reconcile(mut self, release: &mut ManagedRelease<'_>) -> Result<Next, ActionError> {
        match self.remove_objects(release).await {
            Ok(Some(waiting)) => {
                let message = format!("{}\nwhat it made is being removed", self.status.idle(release).message);
                let outcome = Outcome::new(Progress::Reconciling, Reason::RollingBack, message);
                return Ok(Next::Stop(outcome.requeue_after(waiting.requeue_after)));
            }
            Ok(None) => self.status.steps.set_removed(),
            Err(error) if release.should_retry(&error) => return Err(error.into()),
            Err(error) => {
                *self.undo_failed = release.state.history.last().map(|entry| entry.revision);
                failure::record_failed_cleanup(release, &error);
            }
        }
        Ok(Next::Observe)
    }
}

impl UndoInstall<'_> {
    async fn remove_objects(
        &mut self,
        release: &mut ManagedRelease<'_>,
    ) -> Result<Option<Waiting>, ReconcileError> {
        spare_completed_jobs(release).await?;
        let created = created_objects(&release.state);
        retained::add_claims_of(release, &created, release.newest_revision()).await?;
        let mut remover = Remover { state: self.removal, readiness_wait: self.readiness_wait };
        remover.remove_in_order(release, |key| created.binary_search(key).is_ok()).await
    }
}

/// The objects that undoing the install would remove, sorted.
pub(crate) fn created_objects(state: &State) -> Vec<Key> {
    let spared: HashSet<_> = state.spared.iter().filter_map(|entry| Key::parse(entry)).collect();
    inventory_of(state).into_iter().filter(|key| !key.holds_data() && !spared.contains(key)).collect()
}

/// Keeps objects from being removed when an install is undone.
pub(super) fn spare(state: &mut State, keys: impl Iterator<Item = Key>) {
    state.spared.extend(keys.map(|key| key.entry()));
    state.spared.sort_unstable();
    state.spared.dedup();
}

/// Claims stay, so the Jobs that have filled them must stay too. Otherwise each attempt would fill them again.
async fn spare_completed_jobs(release: &mut ManagedRelease<'_>) -> Result<(), ReconcileError> {
    let inventory = release.inventory();
    let mut has_claim = false;
    for claim in inventory.iter().filter(|key| key.is_claim()) {
        has_claim = has_claim || release.context.owns(claim).await?;
    }
    let jobs = jobs::live(release.context, &inventory).await?;
    let completed = jobs.iter().filter(|(_, job)| has_claim && Health::of(job) == Health::Completed);
    spare(&mut release.state, completed.map(|(address, _)| Key::of(address)));
    Ok(())
}
