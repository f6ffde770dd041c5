//! Giving a task to a Job, and to another after a back-off if that one fails.

use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use windlass_api::release::{ExecutorJob, Revision, State};
use windlass_api::{Reason, ReconcileError, Release};
use windlass_cluster::{Object, Resource};
use windlass_release::{Classify, ErrorClass, Outcome, RevisionPayload};
use windlass_task::{Backoff, blocking};

use super::task::JobTask;
use super::{Jobs, age, failure, manifest, retry_after};
use crate::release::kinds::Installable;
use crate::release::target::Target;
use crate::runtime::MANAGER;

/// A deleted Job's pod has stopped by then, so that no two run at once.
const MIN_DELAY: Duration = Duration::from_secs(manifest::GRACE_SECONDS + 2);
const MAX_DELAY: Duration = Duration::from_mins(2);
/// After this many Jobs for one task, the revision fails, or the operator uninstalls by itself.
const MAX_ATTEMPTS: u32 = 4;

impl<R: Installable> Jobs<'_, R> {
    /// Has a Job roll out the pending revision, unless that is the operator's own work.
    pub(in crate::release) async fn roll_out(
        &self,
        state: &State,
    ) -> Result<Option<Outcome>, ReconcileError> {
        let Ok(Some(executor)) = self.executor() else { return Ok(None) };
        let revision = state.pending().map(|entry| entry.revision);
        if let Some(last) =
            self.status.latest().job.filter(|job| job.revision == revision && job.attempt >= MAX_ATTEMPTS)
        {
            let why = last.failure.as_deref().unwrap_or("it did not deploy the revision");
            return Err(ReconcileError::transient(
                Reason::ExecutorFailed,
                format!("{MAX_ATTEMPTS} Jobs in a row failed: {why}"),
            ));
        }
        self.attempt(executor, state, revision).await.map(Some)
    }

    /// Has a Job uninstall. With `None` the operator does it, as the same identity: to check that all is gone, or
    /// because no Job can run there any more.
    pub(in crate::release) async fn uninstall(&self) -> Option<Outcome> {
        match self.attempt_uninstall().await {
            Err(error) if error.class() != ErrorClass::Unavailable => None,
            other => other.unwrap_or_else(|error| Some(retry_after(error))),
        }
    }

    async fn attempt_uninstall(&self) -> Result<Option<Outcome>, ReconcileError> {
        let (Ok(Some(executor)), status) = (self.executor(), self.status.latest()) else { return Ok(None) };
        let is_last = |job: &ExecutorJob| {
            job.attempt >= MAX_ATTEMPTS || job.failure.as_deref().is_none_or(failure::is_terminal)
        };
        if status.job.as_ref().is_some_and(|job| job.revision.is_none() && is_last(job)) {
            return Ok(None);
        }
        let namespace = Resource::of::<Namespace>().at("", &self.namespace());
        if self.own_client().get(&namespace).await?.is_none_or(|live| live.is_terminating()) {
            return Ok(None);
        }
        self.attempt(executor, &status.state, None).await.map(Some)
    }

    /// Starts a Job for a revision or, with none, for the uninstall, once the back-off after the last is over.
    async fn attempt(
        &self,
        executor: (&Release, &str),
        state: &State,
        revision: Option<u32>,
    ) -> Result<Outcome, ReconcileError> {
        let last = self.status.latest().job.filter(|job| job.revision == revision);
        if let Some(wait) = last.as_ref().and_then(|last| self.backoff_after(last)) {
            return Ok(wait);
        }
        let (release, image) = executor;
        // A revision that is stored in another namespace must not be shown to those who can read Secrets in this one.
        let is_kept_here = self.status.release().release_name().storage_namespace == self.namespace();
        let payload = match revision.and_then(|revision| state.revision(revision)) {
            Some(entry) if is_kept_here => Some(self.pack(entry).await?),
            _ => None,
        };
        let task = JobTask::new(release, state, self.settings.stale_after, payload);
        let task = blocking(move || task.encode()).await;
        let manifest = manifest::job(release, state, image, &self.settings.executor, &task.digest());
        let created = self.own_client().create(&self.address(""), &manifest, MANAGER).await;
        let created = created.map_err(|error| ReconcileError::from(error).within("cannot create its Job"))?;
        if let Err(error) = task.write(&self.target.client, &created).await {
            self.delete(&created).await?;
            return Err(error);
        }
        let name = created.name().to_owned();
        let uid = created.uid().to_owned();
        let attempt = last.map_or(1, |last| last.attempt.saturating_add(1));
        let job = ExecutorJob { name, uid, revision, attempt, ended: None, failure: None };
        let outcome = self.in_progress(&job, state, None);
        self.status.edit(|status| (status.state, status.job) = (state.clone(), Some(job.clone()))).await?;
        // The next reconcile resumes the Job, and subscribes to it.
        Ok(outcome.requeue_after(Duration::ZERO))
    }

    async fn pack(&self, entry: &Revision) -> Result<RevisionPayload, ReconcileError> {
        let release = self.status.release();
        let Target { connection, client, .. } = self.target;
        connection
            .engine
            .payload(release.release_name(), self.status.patcher.owner(), client.clone(), entry)
            .await
    }

    /// The outcome while it is too early for another Job.
    fn backoff_after(&self, last: &ExecutorJob) -> Option<Outcome> {
        let backoff = Backoff::new(MIN_DELAY, MAX_DELAY.min(self.settings.max_backoff));
        let seed = last.ended.as_ref()?.0.as_second().unsigned_abs();
        let delay = backoff.seeded_delay_after(last.attempt, seed).max(MIN_DELAY);
        let left = delay.checked_sub(age(last.ended.as_ref()?.0))?;
        let message = format!(
            "{} failed, and another will carry on: {}\nhint: `executor: Operator` does the same work without a Job",
            self.address(&last.name),
            last.failure.as_deref().unwrap_or("its revision is not deployed"),
        );
        Some(Outcome::from(ReconcileError::transient(Reason::ExecutorFailed, message)).requeue_after(left))
    }
}
