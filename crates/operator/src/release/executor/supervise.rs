//! Tracking the Job that status names until it has ended, and making sure that no other runs beside it.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};
use windlass_api::release::ExecutorJob;
use windlass_api::{Progress, Reason, ReconcileError};
use windlass_cluster::{Object, Resource, Scope};
use windlass_release::{Outcome, Policy};

use super::failure::Failure;
use super::task::{JobProgress, JobTask};
use super::{Jobs, RECHECK, RETRY, age, manifest, retry_after};
use crate::release::kinds::Installable;
use crate::runtime::MANAGER;

impl<R: Installable> Jobs<'_, R> {
    /// Returns the outcome while a Job is running, and records the result of one that has ended.
    pub(in crate::release) async fn supervise(&self) -> Option<Outcome> {
        self.reconcile_jobs().await.unwrap_or_else(|error| Some(retry_after(error)))
    }

    async fn reconcile_jobs(&self) -> Result<Option<Outcome>, ReconcileError> {
        let current = self.current();
        let watched = current
            .iter()
            .flat_map(|job| [self.address(&job.name), JobTask::address(&self.namespace(), &job.name)]);
        let watched: Vec<_> = watched.collect();
        for address in &watched {
            self.subscription.add(address, Scope::Metadata);
        }
        self.subscription.retain(|address, _| watched.contains(address));
        if current.is_none() && self.status.release().with_job_executor().is_none() {
            return Ok(None);
        }
        let jobs = self.list().await?;
        if let Some(current) = current {
            let live = jobs.iter().find(|live| live.uid() == current.uid);
            if let Some(waiting) = self.track(current, live).await? {
                return Ok(Some(waiting));
            }
        }
        // Status names none of these. One that is still suspended has done nothing, and never will.
        for unknown in jobs.iter().filter(|job| manifest::result(job).is_none()) {
            if unknown["spec"]["suspend"] != true {
                let message = format!("{} is at work on it", self.address(unknown.name()));
                return Ok(Some(
                    Outcome::new(Progress::Reconciling, Reason::AnotherWriter, message)
                        .requeue_after(RECHECK),
                ));
            }
            self.delete(unknown).await?;
        }
        Ok(None)
    }

    /// Brings status up to date with a Job. Returns the outcome, unless the Job has ended.
    async fn track(
        &self,
        mut job: ExecutorJob,
        live: Option<&Value>,
    ) -> Result<Option<Outcome>, ReconcileError> {
        let progress = JobProgress::read(&self.target.client, &self.namespace(), &job.name).await?;
        let mut state = self.status.latest().state;
        progress.add_progress_to(&mut state);
        let result = match live.map(|live| (live, manifest::result(live))) {
            None => Err(Failure::Deleted),
            Some((_, Some(result))) => result,
            Some((live, None)) => {
                self.start_or_expire(live, &progress).await?;
                let outcome = self.in_progress(&job, &state, progress.message());
                self.status
                    .edit(|status| (status.state, status.job) = (state.clone(), Some(job.clone())))
                    .await?;
                return Ok(Some(outcome));
            }
        };
        if let Some(pod) = self.running_pod(&job).await? {
            let outcome = self.in_progress(&job, &state, Some(&format!("its pod {pod} has yet to stop")));
            self.status.edit(|status| status.state.clone_from(&state)).await?;
            return Ok(Some(outcome.requeue_after(RETRY)));
        }
        // The Job's own report says more than its condition does.
        job.failure = result.err().map(|observed| progress.failure().unwrap_or(observed).to_string());
        job.ended = Some(Time(Timestamp::now()));
        self.status.edit(|status| (status.state, status.job) = (state.clone(), Some(job.clone()))).await?;
        if let Some(live) = live {
            // The TTL is shortened only now, or the Job could be gone before its result was known.
            let ttl = manifest::seconds(self.settings.executor.ttl);
            self.patch(live.name(), json!({"ttlSecondsAfterFinished": ttl})).await?;
        }
        Ok(None)
    }

    /// A pod outlives its deleted Job for a while, or for good if it was orphaned, and it has no fence.
    async fn running_pod(&self, job: &ExecutorJob) -> Result<Option<String>, ReconcileError> {
        let selector = format!("batch.kubernetes.io/controller-uid={}", job.uid);
        let pods = self.own_client().list(&Resource::of::<Pod>(), &self.namespace(), &selector).await?;
        let may_run = |pod: &&Value| !matches!(pod.text("/status/phase"), "Succeeded" | "Failed");
        Ok(pods.items("/items").iter().find(may_run).map(|pod| pod.name().to_owned()))
    }

    /// Resumes a Job that status names, and ends one whose pod does not start.
    async fn start_or_expire(&self, live: &Value, progress: &JobProgress) -> Result<(), ReconcileError> {
        let timeout = self.status.release().policy(Policy::default()).timeout;
        let created = live.text("/metadata/creationTimestamp").parse().unwrap_or_else(|_| Timestamp::now());
        if live["spec"]["suspend"] == true {
            self.patch(live.name(), json!({"suspend": false})).await
        } else if progress.message().is_none()
            && age(created) > timeout
            && live["spec"]["activeDeadlineSeconds"].is_null()
        {
            self.patch(live.name(), json!({"activeDeadlineSeconds": 1})).await
        } else {
            Ok(())
        }
    }

    async fn patch(&self, name: &str, spec: Value) -> Result<(), ReconcileError> {
        match self.own_client().patch(&self.address(name), &json!({"spec": spec}), MANAGER).await {
            Err(error) if !error.is_not_found() => Err(error.into()),
            _ => Ok(()),
        }
    }
}
