//! Deleting old records. Failed attempts and their rollbacks go first, and never cost a good revision its place.

use windlass_api::ReconcileError;

use super::Pass;
use crate::record::Status;

impl Pass<'_> {
    pub(super) async fn trim_history(&mut self) -> Result<(), ReconcileError> {
        for revision in self.surplus_revisions() {
            self.memory.storage.delete(&self.site, revision).await?;
        }
        self.memory.storage.sweep(&self.site).await
    }

    /// Never what a rollback or the failure still refers to.
    fn surplus_revisions(&self) -> Vec<u32> {
        let storage = &self.memory.storage;
        let limit = self.site.policy.history_limit;
        let is_needed = |revision: u32| {
            storage.head(revision).is_some_and(|head| head.status == Status::Deployed)
                || self.state.deployed().is_some_and(|entry| entry.revision == revision)
                || self.state.failure.as_ref().is_some_and(|failure| failure.revision == Some(revision))
                || storage.newest().is_some_and(|head| head.revision == revision)
        };
        let mut good = storage.revisions(|status| matches!(status, Status::Deployed | Status::Superseded));
        // With room for one revision there is nothing to go back to, so a rollback stands in for its original.
        good.retain(|revision| {
            limit == 1 || self.state.revision(*revision).is_none_or(|entry| !entry.is_automatic_rollback())
        });
        let excess_of_good = good.len().saturating_sub(limit);
        let old = good.iter().copied().filter(|revision| !is_needed(*revision)).take(excess_of_good);
        let all = storage.revisions(|_| true);
        let attempts =
            all.iter().copied().filter(|revision| !good.contains(revision) && !is_needed(*revision));
        old.chain(attempts).take(all.len().saturating_sub(limit)).collect()
    }
}
