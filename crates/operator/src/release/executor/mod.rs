//! The Job executor: the operator prepares a revision, and a Job of the same binary rolls it out.
//!
//! ```text
//! operator: render, plan, pending release Secret ─► Job, suspended ─► its JobTask ─► status ─► Job, resumed
//! Job:      JobTask ─► hooks, apply, prune, wait ─► final release Secret      (JobProgress ─► status)
//! operator: the Job has ended ─► finish the revision, or start another Job
//! ```
//!
//! A Job starts only once status names it, so the operator may die at any `await`. While a Job runs, the operator does
//! not run the engine for that release.

mod attempt;
mod failure;
mod manifest;
mod run;
mod supervise;
mod task;

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use serde_json::Value;
use windlass_api::release::{ExecutorJob, State};
use windlass_api::{Progress, Reason, ReconcileError, Release};
use windlass_cluster::{Address, ApiError, Client, Object, Propagation, Resource, Subscription};
use windlass_release::{Classify, ErrorClass, Outcome, Owner};

pub use self::manifest::{ExecutorPod, ExecutorSettings};
pub use self::run::execute;
use super::kinds::Installable;
use super::status::StatusWriter;
use super::target::Target;
use crate::Settings;

/// How often a Job is checked in case a watch is down.
const RECHECK: Duration = Duration::from_secs(10);
/// The delay after an outage, or while a pod stops.
const RETRY: Duration = Duration::from_secs(1);

/// The Jobs of one release, for one reconcile.
pub(super) struct Jobs<'a, R> {
    pub(super) settings: &'a Settings,
    pub(super) status: &'a StatusWriter<'a, R>,
    pub(super) target: &'a Target,
    pub(super) subscription: &'a Subscription<()>,
}

impl<R: Installable> Jobs<'_, R> {
    /// The release and the image, if it has `executor: Job`. Fails if no Job can be run for it.
    pub(super) fn executor(&self) -> Result<Option<(&Release, &str)>, ReconcileError> {
        let Some(release) = self.status.release().with_job_executor() else { return Ok(None) };
        let refuse =
            |why: &str| ReconcileError::terminal(Reason::InvalidSpec, format!("executor: Job {why}"));
        if release.namespace() != Some(self.namespace()) {
            return Err(refuse(
                "needs the release's own namespace as its target, since its service account is there",
            ));
        }
        let image = self.settings.executor.image.as_deref();
        Ok(Some((release, image.ok_or_else(|| refuse("needs an operator with --executor-image"))?)))
    }

    /// The Job that has not been seen to end.
    pub(super) fn current(&self) -> Option<ExecutorJob> {
        self.status.latest().job.filter(|job| job.ended.is_none())
    }

    /// Whether a Job took this revision through all its stages.
    pub(super) fn has_rolled_out(&self, revision: u32) -> bool {
        self.status.latest().job.is_some_and(|job| job.revision == Some(revision) && job.has_succeeded())
    }

    /// Deletes the release's Jobs, and with them their Secrets.
    pub(super) async fn delete_all(&self) -> Result<(), ReconcileError> {
        if self.status.latest().job.is_none() {
            return Ok(());
        }
        for job in self.list().await? {
            match self.delete(&job).await {
                // Its TTL will delete it.
                Err(error) if error.is_forbidden() => {}
                other => other?,
            }
        }
        Ok(())
    }

    fn in_progress(&self, job: &ExecutorJob, state: &State, message: Option<&str>) -> Outcome {
        let entry = job.revision.and_then(|revision| state.revision(revision));
        let reason = entry.map_or(Reason::Uninstalling, |entry| entry.operation.in_progress_reason());
        let message =
            format!("{}: {}", self.address(&job.name), message.unwrap_or("its pod has yet to start"));
        Outcome::new(Progress::Reconciling, reason, message).requeue_after(RECHECK)
    }

    fn namespace(&self) -> String {
        self.status.release().release_name().namespace
    }

    fn own_client(&self) -> Client {
        self.target.connection.cluster.own()
    }

    fn address(&self, name: &str) -> Address {
        Resource::of::<Job>().at(&self.namespace(), name)
    }

    async fn list(&self) -> Result<Vec<Value>, ReconcileError> {
        let selector = format!("{}={}", manifest::LABEL, Owner::token(&self.status.release().address()));
        let jobs = self.own_client().list(&Resource::of::<Job>(), &self.namespace(), &selector).await?;
        Ok(jobs.items("/items").to_vec())
    }

    async fn delete(&self, job: &Value) -> Result<(), ApiError> {
        delete_job(&self.own_client(), &self.address(job.name()), job.uid()).await
    }
}

/// Deletes the unfinished Job of a release that is being orphaned.
pub(super) async fn stop_job(own: &Client, namespace: &str, job: &ExecutorJob) -> Result<(), ReconcileError> {
    Ok(delete_job(own, &Resource::of::<Job>().at(namespace, &job.name), &job.uid).await?)
}

/// Reads the Job afresh: its controller may have changed it since it was seen, which is no reason to keep it.
async fn delete_job(own: &Client, address: &Address, uid: &str) -> Result<(), ApiError> {
    let Some(live) = own.get(address).await?.filter(|live| live.uid() == uid) else { return Ok(()) };
    own.delete(address, &live, Propagation::Background).await
}

fn retry_after(error: ReconcileError) -> Outcome {
    let delay = if error.class() == ErrorClass::Unavailable { RETRY } else { RECHECK };
    Outcome::from(error).requeue_after(delay)
}

fn age(time: Timestamp) -> Duration {
    Duration::try_from(Timestamp::now().duration_since(time)).unwrap_or_default()
}
