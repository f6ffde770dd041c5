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

mod job;
mod order;
mod run;

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Namespace, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde_json::{Value, json};
use windlass_api::release::{ExecutorJob, ReleaseStatus, Revision, State};
use windlass_api::{Fault, Progress, Reason, Release};
use windlass_cluster::{Actor, Address, Follower, Object, Propagation, Resource, Scope};
use windlass_release::{Outcome, Owner, Parcel, Policy};

pub use self::job::{ExecutorPod, ExecutorSettings};
use self::order::{Bulletin, Order};
pub use self::run::execute;
use super::kinds::Installable;
use super::{Place, RETRY, Report};
use crate::Settings;
use crate::controller::MANAGER;

/// Longer than a deleted Job's pod has to stop, so that no two run at once.
const FIRST_PAUSE: Duration = Duration::from_secs(job::GRACE_SECONDS + 2);
const LONGEST_PAUSE: Duration = Duration::from_mins(2);
/// After this many Jobs for one task, the revision fails, or the operator uninstalls by itself.
const MOST_ATTEMPTS: u32 = 4;
/// In case a watch is down.
const RECHECK: Duration = Duration::from_secs(10);

/// The Jobs of one release, for one pass.
pub(super) struct Jobs<'a, R> {
    pub(super) settings: &'a Settings,
    pub(super) report: &'a Report<'a, R>,
    pub(super) place: &'a Place,
    pub(super) follower: &'a Follower<()>,
}

impl<R: Installable> Jobs<'_, R> {
    /// The release and the image, if its work is for Jobs. Fails if it asks for them and cannot have them.
    pub(super) fn executor(&self) -> Result<Option<(&Release, &str)>, Fault> {
        let Some(release) = self.report.release().delegating() else { return Ok(None) };
        let refuse = |why: &str| Fault::lasting(Reason::InvalidSpec, format!("executor: Job {why}"));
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

    /// Says how the release stands if a Job is at work on it, and takes the result of one that has ended.
    pub(super) async fn supervise(&self) -> Option<Outcome> {
        self.look_after_jobs().await.unwrap_or_else(|fault| Some(held_up(fault)))
    }

    async fn look_after_jobs(&self) -> Result<Option<Outcome>, Fault> {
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
        for stray in jobs.iter().filter(|job| job::ending(job).is_none()) {
            if stray["spec"]["suspend"] != true {
                let message = format!("{} is at work on it", self.address(stray.name()));
                return Ok(Some(
                    Outcome::new(Progress::Reconciling, Reason::AnotherWriter, message).again_in(RECHECK),
                ));
            }
            self.delete(stray).await?;
        }
        Ok(None)
    }

    async fn follow(&self, mut job: ExecutorJob, live: Option<&Value>) -> Result<Option<Outcome>, Fault> {
        let bulletin = Bulletin::read(&self.place.actor, &self.namespace(), &job.name).await?;
        let mut state = self.status().state;
        bulletin.add_progress_to(&mut state);
        let ending = live.map_or_else(|| Some(Err("it was deleted".to_owned())), job::ending);
        if ending.is_some()
            && let Some(pod) = self.running_pod(&job).await?
        {
            let outcome = self.at_work(&job, &state, Some(&format!("its pod {pod} has yet to stop")));
            self.report.amend(|status| status.state = state).await?;
            return Ok(Some(outcome.again_in(RETRY)));
        }
        let waiting = match (ending, live) {
            (Some(ending), _) => {
                job.failure = ending.err().map(|of_job| bulletin.failure().unwrap_or(of_job));
                job.ended = Some(Time(Timestamp::now()));
                None
            }
            (None, live) => {
                self.nudge(live.unwrap_or(&Value::Null), &bulletin).await?;
                Some(self.at_work(&job, &state, bulletin.news()))
            }
        };
        let ended = live.filter(|_| job.ended.is_some());
        self.report.amend(|status| (status.state, status.job) = (state, Some(job))).await?;
        if let Some(ended) = ended {
            // Only now, or the Job could be gone before its result was known.
            self.patch(
                ended.name(),
                json!({"ttlSecondsAfterFinished": job::seconds(self.settings.executor.ttl)}),
            )
            .await?;
        }
        Ok(waiting)
    }

    /// A pod outlives its deleted Job for a while, or for good if it was orphaned, and it has no fence.
    async fn running_pod(&self, job: &ExecutorJob) -> Result<Option<String>, Fault> {
        let selector = format!("batch.kubernetes.io/controller-uid={}", job.uid);
        let pods = self.own().list(&Resource::of::<Pod>(), &self.namespace(), &selector).await?;
        let may_run = |pod: &&Value| !matches!(pod.text("/status/phase"), "Succeeded" | "Failed");
        Ok(pods.items("/items").iter().find(may_run).map(|pod| pod.name().to_owned()))
    }

    /// Resumes a Job that status names, and ends one whose pod does not start.
    async fn nudge(&self, live: &Value, bulletin: &Bulletin) -> Result<(), Fault> {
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

    /// Has a Job roll out the pending revision, unless that is the operator's own work.
    pub(super) async fn roll_out(&self, state: &State) -> Result<Option<Outcome>, Fault> {
        let Ok(Some(executor)) = self.executor() else { return Ok(None) };
        let revision = state.pending().map(|entry| entry.revision);
        if let Some(last) =
            self.status().job.filter(|job| job.revision == revision && job.attempt >= MOST_ATTEMPTS)
        {
            let why = last.failure.as_deref().unwrap_or("it did not deploy the revision");
            return Err(Fault::passing(
                Reason::ExecutorFailed,
                format!("{MOST_ATTEMPTS} Jobs in a row failed: {why}"),
            ));
        }
        self.attempt(executor, state, revision).await.map(Some)
    }

    /// Has a Job uninstall. With `None` the operator takes over, as the same identity: to see that all is gone, or
    /// because no Job can run there any more.
    pub(super) async fn uninstall(&self) -> Option<Outcome> {
        match self.attempt_uninstall().await {
            Err(fault) if fault.reason != Reason::ApiUnavailable => None,
            other => other.unwrap_or_else(|fault| Some(held_up(fault))),
        }
    }

    async fn attempt_uninstall(&self) -> Result<Option<Outcome>, Fault> {
        let (Ok(Some(executor)), status) = (self.executor(), self.status()) else { return Ok(None) };
        let is_hopeless = |failure: &str| {
            failure == job::NEVER_STARTED || failure.starts_with(&Reason::Forbidden.to_string())
        };
        let is_last = |job: &ExecutorJob| {
            job.attempt >= MOST_ATTEMPTS || job.failure.as_deref().is_none_or(is_hopeless)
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

    /// Whether a Job took this revision through all its stages.
    pub(super) fn has_rolled_out(&self, revision: u32) -> bool {
        self.status().job.is_some_and(|job| job.revision == Some(revision) && job.has_succeeded())
    }

    /// Deletes the release's Jobs, and with them their Secrets.
    pub(super) async fn clear(&self) -> Result<(), Fault> {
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

    async fn attempt(
        &self,
        executor: (&Release, &str),
        state: &State,
        revision: Option<u32>,
    ) -> Result<Outcome, Fault> {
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
        let created = created.map_err(|error| Fault::from(error).within("cannot create its Job"))?;
        if let Err(fault) = order.write(&self.place.actor, &created).await {
            self.delete(&created).await?;
            return Err(fault);
        }
        let (name, uid) = (created.name().to_owned(), created.uid().to_owned());
        let attempt = last.map_or(1, |last| last.attempt.saturating_add(1));
        let job = ExecutorJob { name, uid, revision, attempt, ended: None, failure: None };
        let outcome = self.at_work(&job, state, None);
        self.report.amend(|status| (status.state, status.job) = (state.clone(), Some(job))).await?;
        // The next pass resumes it, and follows it from then on.
        Ok(outcome.again_in(Duration::ZERO))
    }

    async fn pack(&self, entry: &Revision) -> Result<Parcel, Fault> {
        let (release, Place { link, actor, .. }) = (self.report.release(), self.place);
        let owner = Owner { address: release.address(), uid: release.uid().unwrap_or_default() };
        link.engine.parcel(release.release_name(), owner, actor.clone(), entry).await
    }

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
        Some(Outcome::from(Fault::passing(Reason::ExecutorFailed, message)).again_in(left))
    }

    fn at_work(&self, job: &ExecutorJob, state: &State, news: Option<&str>) -> Outcome {
        let reason =
            match job.revision.and_then(|revision| state.revision(revision)).map(|entry| entry.operation) {
                None => Reason::Uninstalling,
                Some(operation) => operation.under_way(),
            };
        let message = format!("{}: {}", self.address(&job.name), news.unwrap_or("its pod has yet to start"));
        Outcome::new(Progress::Reconciling, reason, message).again_in(RECHECK)
    }

    fn status(&self) -> ReleaseStatus {
        self.report.with_latest(|latest| latest.common().status.cloned().unwrap_or_default())
    }

    fn namespace(&self) -> String {
        self.report.release().release_name().namespace
    }

    fn own(&self) -> Actor {
        self.place.link.cluster.own()
    }

    fn address(&self, name: &str) -> Address {
        Resource::of::<Job>().at(&self.namespace(), name)
    }

    async fn list(&self) -> Result<Vec<Value>, Fault> {
        let selector = format!("{}={}", job::LABEL, Owner::token(&self.report.release().address()));
        Ok(self
            .own()
            .list(&Resource::of::<Job>(), &self.namespace(), &selector)
            .await?
            .items("/items")
            .to_vec())
    }

    async fn patch(&self, name: &str, spec: Value) -> Result<(), Fault> {
        match self.own().patch(&self.address(name), &json!({"spec": spec}), MANAGER).await {
            Err(error) if !error.is_not_found() => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// Its controller may have changed it since it was seen, which is no reason to keep it.
    async fn delete(&self, job: &Value) -> Result<(), Fault> {
        let address = self.address(job.name());
        let Some(live) = self.own().get(&address).await?.filter(|live| live.uid() == job.uid()) else {
            return Ok(());
        };
        Ok(self.own().delete(&address, &live, Propagation::Background).await?)
    }
}

/// Deletes the unfinished Job of a release that is let go as it is.
pub(super) async fn stop_job(own: &Actor, namespace: &str, job: &ExecutorJob) -> Result<(), Fault> {
    let address = Resource::of::<Job>().at(namespace, &job.name);
    let Some(live) = own.get(&address).await?.filter(|live| live.uid() == job.uid) else { return Ok(()) };
    Ok(own.delete(&address, &live, Propagation::Background).await?)
}

fn held_up(fault: Fault) -> Outcome {
    let pause = if fault.reason == Reason::ApiUnavailable { RETRY } else { RECHECK };
    Outcome::from(fault).again_in(pause)
}

fn age(time: Timestamp) -> Duration {
    Duration::try_from(Timestamp::now().duration_since(time)).unwrap_or_default()
}
