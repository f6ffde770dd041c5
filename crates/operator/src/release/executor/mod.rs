//! The Job executor: the operator prepares a revision, and a Job of the same binary rolls it out.
//!
//! ```text
//! operator: render, plan, pending record ─► Job, suspended ─► its Order, with the revision ─► status ─► resumed
//! Job:      Order ─► hooks, apply, prune, wait ─► the record ends       (Bulletins ─► status)
//! operator: the Job has ended ─► conclude, or another Job carries on
//! ```
//!
//! A Job starts only once status names it, so the operator may die at any `await`. While one runs, the engine
//! makes no pass here.

mod attempt;
mod failure;
mod job;
mod order;
mod run;
mod supervise;

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use serde_json::Value;
use windlass_api::release::{ExecutorJob, ReleaseStatus, State};
use windlass_api::{Progress, Reason, ReconcileError, Release};
use windlass_cluster::{Address, Client, Object, Propagation, Resource, Subscription};
use windlass_release::{Outcome, Owner};

pub use self::job::{ExecutorPod, ExecutorSettings};
pub use self::run::execute;
use super::kinds::Installable;
use super::{Place, RETRY, Report};
use crate::Settings;

/// In case a watch is down.
const RECHECK: Duration = Duration::from_secs(10);

/// The Jobs of one release, for one pass.
pub(super) struct Jobs<'a, R> {
    pub(super) settings: &'a Settings,
    pub(super) report: &'a Report<'a, R>,
    pub(super) place: &'a Place,
    pub(super) follower: &'a Subscription<()>,
}

impl<R: Installable> Jobs<'_, R> {
    /// The release and the image, if its work is for Jobs. Fails if it asks for them and cannot have them.
    pub(super) fn executor(&self) -> Result<Option<(&Release, &str)>, ReconcileError> {
        let Some(release) = self.report.release().delegating() else { return Ok(None) };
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
        self.status().job.filter(|job| job.ended.is_none())
    }

    /// Whether a Job took this revision through all its stages.
    pub(super) fn has_rolled_out(&self, revision: u32) -> bool {
        self.status().job.is_some_and(|job| job.revision == Some(revision) && job.has_succeeded())
    }

    /// Deletes the release's Jobs, and with them their Secrets.
    pub(super) async fn clear(&self) -> Result<(), ReconcileError> {
        if self.status().job.is_none() {
            return Ok(());
        }
        for job in self.list().await? {
            match self.delete(&job).await {
                // Its TTL sees to it.
                Err(fault) if fault.reason == Reason::Forbidden => {}
                other => other?,
            }
        }
        Ok(())
    }

    fn at_work(&self, job: &ExecutorJob, state: &State, news: Option<&str>) -> Outcome {
        let entry = job.revision.and_then(|revision| state.revision(revision));
        let reason = entry.map_or(Reason::Uninstalling, |entry| entry.operation.under_way());
        let message = format!("{}: {}", self.address(&job.name), news.unwrap_or("its pod has yet to start"));
        Outcome::new(Progress::Reconciling, reason, message).requeue_after(RECHECK)
    }

    fn status(&self) -> ReleaseStatus {
        self.report.with_latest(|latest| latest.common().status.cloned().unwrap_or_default())
    }

    fn namespace(&self) -> String {
        self.report.release().release_name().namespace
    }

    fn own(&self) -> Client {
        self.place.link.cluster.own()
    }

    fn address(&self, name: &str) -> Address {
        Resource::of::<Job>().at(&self.namespace(), name)
    }

    async fn list(&self) -> Result<Vec<Value>, ReconcileError> {
        let selector = format!("{}={}", job::LABEL, Owner::token(&self.report.release().address()));
        let jobs = self.own().list(&Resource::of::<Job>(), &self.namespace(), &selector).await?;
        Ok(jobs.items("/items").to_vec())
    }

    async fn delete(&self, job: &Value) -> Result<(), ReconcileError> {
        delete_job(&self.own(), &self.address(job.name()), job.uid()).await
    }
}

/// Deletes the unfinished Job of a release that is let go as it is.
pub(super) async fn stop_job(own: &Client, namespace: &str, job: &ExecutorJob) -> Result<(), ReconcileError> {
    delete_job(own, &Resource::of::<Job>().at(namespace, &job.name), &job.uid).await
}

/// Reads the Job afresh: its controller may have changed it since it was seen, which is no reason to keep it.
async fn delete_job(own: &Client, address: &Address, uid: &str) -> Result<(), ReconcileError> {
    let Some(live) = own.get(address).await?.filter(|live| live.uid() == uid) else { return Ok(()) };
    Ok(own.delete(address, &live, Propagation::Background).await?)
}

fn held_up(fault: ReconcileError) -> Outcome {
    let pause = if fault.reason == Reason::ApiUnavailable { RETRY } else { RECHECK };
    Outcome::from(fault).requeue_after(pause)
}

fn age(time: Timestamp) -> Duration {
    Duration::try_from(Timestamp::now().duration_since(time)).unwrap_or_default()
}
