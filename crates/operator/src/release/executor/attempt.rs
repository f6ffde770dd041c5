//! Giving a task to a Job, and to another after a pause if that one fails.

use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;
use windlass_api::release::{ExecutorJob, Revision, State};
use windlass_api::{Reason, ReconcileError, Release};
use windlass_cluster::{Object, Resource};
use windlass_release::{Outcome, Owner, RevisionPayload};

use super::order::Order;
use super::{Jobs, age, failure, held_up, job};
use crate::controller::MANAGER;
use crate::release::Place;
use crate::release::kinds::Installable;

/// Longer than a deleted Job's pod has to stop, so that no two run at once.
const FIRST_PAUSE: Duration = Duration::from_secs(job::GRACE_SECONDS + 2);
const LONGEST_PAUSE: Duration = Duration::from_mins(2);
/// After this many Jobs for one task, the revision fails, or the operator uninstalls by itself.
const MOST_ATTEMPTS: u32 = 4;

impl<R: Installable> Jobs<'_, R> {
    /// Has a Job roll out the pending revision, unless that is the operator's own work.
    pub(in crate::release) async fn roll_out(
        &self,
        state: &State,
    ) -> Result<Option<Outcome>, ReconcileError> {
        let Ok(Some(executor)) = self.executor() else { return Ok(None) };
        let revision = state.pending().map(|entry| entry.revision);
        if let Some(last) =
            self.status().job.filter(|job| job.revision == revision && job.attempt >= MOST_ATTEMPTS)
        {
            let why = last.failure.as_deref().unwrap_or("it did not deploy the revision");
            return Err(ReconcileError::transient(
                Reason::ExecutorFailed,
                format!("{MOST_ATTEMPTS} Jobs in a row failed: {why}"),
            ));
        }
        self.attempt(executor, state, revision).await.map(Some)
    }

    /// Has a Job uninstall. With `None` the operator takes over, as the same identity: to see that all is gone, or
    /// because no Job can run there any more.
    pub(in crate::release) async fn uninstall(&self) -> Option<Outcome> {
        match self.attempt_uninstall().await {
            Err(fault) if fault.reason != Reason::ApiUnavailable => None,
            other => other.unwrap_or_else(|fault| Some(held_up(fault))),
        }
    }

    async fn attempt_uninstall(&self) -> Result<Option<Outcome>, ReconcileError> {
        let (Ok(Some(executor)), status) = (self.executor(), self.status()) else { return Ok(None) };
        let is_last = |job: &ExecutorJob| {
            job.attempt >= MOST_ATTEMPTS || job.failure.as_deref().is_none_or(failure::is_hopeless)
        };
        if status.job.as_ref().is_some_and(|job| job.revision.is_none() && is_last(job)) {
            return Ok(None);
        }
        let namespace = Resource::of::<Namespace>().at("", &self.namespace());
        if self.own().get(&namespace).await?.is_none_or(|live| live.is_terminating()) {
            return Ok(None);
        }
        self.attempt(executor, &status.state, None).await.map(Some)
    }

    /// Starts a Job for a revision or, with none, for the uninstall, once the pause after the last is over.
    async fn attempt(
        &self,
        executor: (&Release, &str),
        state: &State,
        revision: Option<u32>,
    ) -> Result<Outcome, ReconcileError> {
        let last = self.status().job.filter(|job| job.revision == revision);
        if let Some(wait) = last.as_ref().and_then(|last| self.pause_after(last)) {
            return Ok(wait);
        }
        let (release, image) = executor;
        // Records that are kept in another namespace are kept from this one's readers, and so is what they hold.
        let is_kept_here = self.report.release().release_name().storage_namespace == self.namespace();
        let parcel = match revision.and_then(|revision| state.revision(revision)) {
            Some(entry) if is_kept_here => Some(self.pack(entry).await?),
            _ => None,
        };
        let order = Order::new(release, state, self.settings.stale_after, parcel).seal();
        let manifest = job::manifest(release, state, image, &self.settings.executor, &order.digest());
        let created = self.own().create(&self.address(""), &manifest, MANAGER).await;
        let created = created.map_err(|error| ReconcileError::from(error).within("cannot create its Job"))?;
        if let Err(fault) = order.write(&self.place.actor, &created).await {
            self.delete(&created).await?;
            return Err(fault);
        }
        let name = created.name().to_owned();
        let uid = created.uid().to_owned();
        let attempt = last.map_or(1, |last| last.attempt.saturating_add(1));
        let job = ExecutorJob { name, uid, revision, attempt, ended: None, failure: None };
        let outcome = self.at_work(&job, state, None);
        self.report.amend(|status| (status.state, status.job) = (state.clone(), Some(job))).await?;
        // The next pass resumes it, and follows it from then on.
        Ok(outcome.requeue_after(Duration::ZERO))
    }

    async fn pack(&self, entry: &Revision) -> Result<RevisionPayload, ReconcileError> {
        let release = self.report.release();
        let Place { link, actor, .. } = self.place;
        let owner = Owner { address: release.address(), uid: release.uid().unwrap_or_default() };
        link.engine.parcel(release.release_name(), owner, actor.clone(), entry).await
    }

    /// How the release stands while it is too early for another Job.
    fn pause_after(&self, last: &ExecutorJob) -> Option<Outcome> {
        let longest = LONGEST_PAUSE.min(self.settings.max_backoff).max(FIRST_PAUSE);
        let pause =
            FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(last.attempt.saturating_sub(1))).min(longest);
        let left = pause.checked_sub(age(last.ended.as_ref()?.0))?;
        let message = format!(
            "{} failed, and another will carry on: {}\nhint: `executor: Operator` does the same work without a Job",
            self.address(&last.name),
            last.failure.as_deref().unwrap_or("its revision is not deployed"),
        );
        Some(Outcome::from(ReconcileError::transient(Reason::ExecutorFailed, message)).requeue_after(left))
    }
}
