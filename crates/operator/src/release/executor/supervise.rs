//! Following the Job that status names until it has ended, and keeping any other from working beside it.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};
use windlass_api::release::ExecutorJob;
use windlass_api::{Progress, Reason, ReconcileError};
use windlass_cluster::{Object, Resource, Scope};
use windlass_release::{Outcome, Policy};

use super::failure::Failure;
use super::order::{Bulletin, Order};
use super::{Jobs, RECHECK, age, held_up, job};
use crate::controller::MANAGER;
use crate::release::RETRY;
use crate::release::kinds::Installable;

impl<R: Installable> Jobs<'_, R> {
    /// Says how the release stands if a Job is at work on it, and takes the result of one that has ended.
    pub(in crate::release) async fn supervise(&self) -> Option<Outcome> {
        self.look_after_jobs().await.unwrap_or_else(|fault| Some(held_up(fault)))
    }

    async fn look_after_jobs(&self) -> Result<Option<Outcome>, ReconcileError> {
        let current = self.current();
        let watched = current
            .iter()
            .flat_map(|job| [self.address(&job.name), Order::address(&self.namespace(), &job.name)]);
        let watched: Vec<_> = watched.collect();
        for address in &watched {
            self.follower.follow(address, Scope::Metadata);
        }
        self.follower.retain(|address, _| watched.contains(address));
        if current.is_none() && self.report.release().delegating().is_none() {
            return Ok(None);
        }
        let jobs = self.list().await?;
        if let Some(current) = current {
            let live = jobs.iter().find(|live| live.uid() == current.uid);
            if let Some(waiting) = self.follow(current, live).await? {
                return Ok(Some(waiting));
            }
        }
        // Status names none of these. One that is still suspended has done nothing, and never will.
        for stray in jobs.iter().filter(|job| job::ending(job).is_none()) {
            if stray["spec"]["suspend"] != true {
                let message = format!("{} is at work on it", self.address(stray.name()));
                return Ok(Some(
                    Outcome::new(Progress::Reconciling, Reason::AnotherWriter, message)
                        .requeue_after(RECHECK),
                ));
            }
            self.delete(stray).await?;
        }
        Ok(None)
    }

    /// Brings status up to date with a Job. Says how the release stands, unless the Job has ended.
    async fn follow(
        &self,
        mut job: ExecutorJob,
        live: Option<&Value>,
    ) -> Result<Option<Outcome>, ReconcileError> {
        let bulletin = Bulletin::read(&self.place.actor, &self.namespace(), &job.name).await?;
        let mut state = self.status().state;
        bulletin.add_progress_to(&mut state);
        let ending = match live.map(|live| (live, job::ending(live))) {
            None => Err(Failure::Deleted),
            Some((_, Some(ending))) => ending,
            Some((live, None)) => {
                self.nudge(live, &bulletin).await?;
                let outcome = self.at_work(&job, &state, bulletin.news());
                self.report.amend(|status| (status.state, status.job) = (state, Some(job))).await?;
                return Ok(Some(outcome));
            }
        };
        if let Some(pod) = self.running_pod(&job).await? {
            let outcome = self.at_work(&job, &state, Some(&format!("its pod {pod} has yet to stop")));
            self.report.amend(|status| status.state = state).await?;
            return Ok(Some(outcome.requeue_after(RETRY)));
        }
        // The Job's own account says more than its condition does.
        job.failure = ending.err().map(|observed| bulletin.failure().unwrap_or(observed).to_string());
        job.ended = Some(Time(Timestamp::now()));
        self.report.amend(|status| (status.state, status.job) = (state, Some(job))).await?;
        if let Some(live) = live {
            // Only now, or the Job could be gone before its result was known.
            let ttl = job::seconds(self.settings.executor.ttl);
            self.patch(live.name(), json!({"ttlSecondsAfterFinished": ttl})).await?;
        }
        Ok(None)
    }

    /// A pod outlives its deleted Job for a while, or for good if it was orphaned, and it has no fence.
    async fn running_pod(&self, job: &ExecutorJob) -> Result<Option<String>, ReconcileError> {
        let selector = format!("batch.kubernetes.io/controller-uid={}", job.uid);
        let pods = self.own().list(&Resource::of::<Pod>(), &self.namespace(), &selector).await?;
        let may_run = |pod: &&Value| !matches!(pod.text("/status/phase"), "Succeeded" | "Failed");
        Ok(pods.items("/items").iter().find(may_run).map(|pod| pod.name().to_owned()))
    }

    /// Resumes a Job that status names, and ends one whose pod does not start.
    async fn nudge(&self, live: &Value, bulletin: &Bulletin) -> Result<(), ReconcileError> {
        let timeout = self.report.release().policy(Policy::default()).timeout;
        let created = live.text("/metadata/creationTimestamp").parse().unwrap_or_else(|_| Timestamp::now());
        if live["spec"]["suspend"] == true {
            self.patch(live.name(), json!({"suspend": false})).await
        } else if bulletin.news().is_none()
            && age(created) > timeout
            && live["spec"]["activeDeadlineSeconds"].is_null()
        {
            self.patch(live.name(), json!({"activeDeadlineSeconds": 1})).await
        } else {
            Ok(())
        }
    }

    async fn patch(&self, name: &str, spec: Value) -> Result<(), ReconcileError> {
        match self.own().patch(&self.address(name), &json!({"spec": spec}), MANAGER).await {
            Err(error) if !error.is_not_found() => Err(error.into()),
            _ => Ok(()),
        }
    }
}
