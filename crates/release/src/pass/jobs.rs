//! The Jobs of a manifest. In a release that is in steps, each is named for its spec, and runs until it has succeeded once.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;
use windlass_api::release::{Operation, Revision};
use windlass_api::{Progress, Reason, ReconcileError};
use windlass_cluster::Address;

use super::Pass;
use crate::Outcome;
use crate::objects::health::Health;
use crate::objects::ownership::Ownership;
use crate::objects::{Key, Manifest};

impl Pass<'_> {
    /// Those of a revision's Jobs that must not run, even if they have been deleted since they did.
    pub(super) async fn finished_jobs(
        &mut self,
        entry: &Revision,
        manifest: &Manifest,
    ) -> Result<BTreeSet<Key>, ReconcileError> {
        let mut jobs: BTreeSet<_> = manifest.keys.iter().filter(|key| key.is_job()).cloned().collect();
        if entry.operation != Operation::Rollback && !jobs.is_empty() {
            let deployed = self.previous().await?.objects;
            jobs.retain(|key| deployed.contains_key(key));
        }
        Ok(jobs)
    }

    /// A migration must neither be killed half-way, nor run beside its successor. The timeout of the revision
    /// that started it bounds this wait.
    pub(super) async fn wait_for_running_work(&mut self) -> Result<Option<Outcome>, ReconcileError> {
        if !self.site.policy.in_steps || self.state.pending().is_none() {
            return self.wait_for_running_hook().await;
        }
        for (address, live) in self.live_jobs().await? {
            // A Job's status follows its pods by a second or so, and not every identity may list those.
            if is_running(&live)
                || (!Health::of(&live).has_ended() && self.site.has_running_container(&live).await)
            {
                let message = format!("{address} is allowed to finish first");
                let outcome = Outcome::new(Progress::Reconciling, Reason::Upgrading, message);
                return Ok(Some(outcome.requeue_after(Duration::from_secs(2))));
            }
        }
        Ok(None)
    }

    /// Before a revision starts, deletes the Jobs that have failed, so that it runs them again. Outside steps, only
    /// a retry does so, and only with the Jobs that an earlier attempt made.
    pub(super) async fn clear_failed_jobs(&mut self) -> Result<(), ReconcileError> {
        let mut keys = self.inventory();
        keys.retain(|key| key.is_job() && (self.site.policy.in_steps || self.state.failure.is_some()));
        if !keys.is_empty() && !self.site.policy.in_steps {
            let deployed = self.previous().await?.objects;
            keys.retain(|key| !deployed.contains_key(key));
        }
        for (address, live) in self.live_jobs_among(&keys).await? {
            if let Health::Failed(_) = Health::of(&live) {
                self.site.delete(&address, &live).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn live_jobs(&self) -> Result<Vec<(Address, Value)>, ReconcileError> {
        if self.site.policy.in_steps { self.live_jobs_among(&self.inventory()).await } else { Ok(Vec::new()) }
    }

    async fn live_jobs_among(&self, keys: &BTreeSet<Key>) -> Result<Vec<(Address, Value)>, ReconcileError> {
        let mut jobs = Vec::new();
        for key in keys.iter().filter(|key| key.is_job()) {
            let Some(address) = self.site.locate(key).await? else { continue };
            let live = self.site.get(&address).await?;
            jobs.extend(
                live.filter(|it| self.site.name.ownership(it) == Ownership::Ours).map(|it| (address, it)),
            );
        }
        Ok(jobs)
    }
}

pub(super) fn is_running(job: &Value) -> bool {
    job["status"]["ready"].as_u64() > Some(0) && !Health::of(job).has_ended()
}
