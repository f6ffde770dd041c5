//! The Repository controller: decides when to sync, and reports how it went.

mod metrics;
mod sync;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::runtime::reflector::ObjectRef;
use kube::{Resource as _, ResourceExt};
use parking_lot::Mutex;
use windlass_api::chart::REPOSITORY_LABEL;
use windlass_api::repository::{RepositoryStatus, SyncInputs};
use windlass_api::{Chart, Conditions, Progress, Reason, ReconcileError, Repository, annotations};
use windlass_cluster::{ApiError, Client, Object, Resource, Scope, Severity, Subscription, Watches};
use windlass_source::schedule::{self, Demand, Next, Situation};
use windlass_source::{Digest, Index, Remote, names};

use crate::Context;
use crate::catalogue::{self, RepositoryCache, Source, entries};
use crate::controller::{Kind, Reconciler, set_finalizer, typed, write_status};
use crate::monitor::Sampler;

const FINALIZER: &str = "windlass.dev/catalogue";
/// Also the number of indexes that may be on their way in at once.
pub(crate) const WORKERS: u16 = 8;

pub(crate) struct Repositories {
    context: Arc<Context>,
    own: Client,
    started: Timestamp,
    secrets: Arc<Watches<()>>,
    followers: Mutex<HashMap<Source, Subscription<()>>>,
    _metrics: [Sampler; 2],
}

/// One pass over a Repository.
struct Pass<'a> {
    controller: &'a Repositories,
    repository: Repository,
    status: RepositoryStatus,
    mirror: Arc<RepositoryCache>,
}

impl Reconciler for Repositories {
    type Kind = Repository;

    fn conditions(repository: &Repository) -> Option<&Conditions> {
        Some(&repository.status.as_ref()?.conditions)
    }

    async fn reconcile(&self, repository: Arc<Repository>) -> Option<Duration> {
        self.look_after(&repository).await.unwrap_or_else(|error| {
            let pace = self.context.settings.pace;
            if error.is_conflict() {
                return Some(Duration::from_millis(100));
            }
            let object = repository.address();
            tracing::warn!(%object, code = error.code(), "cannot write, and will try again");
            Some(pace.hold())
        })
    }

    fn changed(&self, old: Option<&Repository>, new: Option<&Repository>) {
        let Some(repository) = new.or(old) else { return };
        let catalogue = &self.context.catalogue;
        let source = Source::repository(repository);
        if new.is_none() {
            self.followers.lock().remove(&source);
            catalogue.drop_mirror(repository);
        }
        let outlook = |repository: &Repository| {
            let status = repository.status.clone().unwrap_or_default();
            (
                status.conditions,
                status.catalogue.map(|it| it.digest),
                repository.meta().deletion_timestamp.clone(),
            )
        };
        if old.map(outlook) != new.map(outlook) {
            catalogue.interests.wake(&source);
        }
    }
}

impl Repositories {
    pub(crate) fn new(context: &Arc<Context>) -> Arc<Self> {
        Arc::new(Self {
            context: Arc::clone(context),
            own: context.cluster.own(),
            started: Timestamp::now(),
            secrets: Watches::new(&context.cluster, |_| ()),
            followers: Mutex::default(),
            _metrics: metrics::register(&context.settings, &context.catalogue.repositories.cache),
        })
    }

    async fn look_after(&self, cached: &Repository) -> Result<Option<Duration>, ApiError> {
        // The schedule reads the history, and the cache may not have the last pass's yet.
        let Some(live) = self.own.get(&cached.address()).await? else { return Ok(None) };
        let mut repository: Repository = typed(live)?;
        let has_finalizer = repository.finalizers().iter().any(|name| name == FINALIZER);
        if repository.metadata.deletion_timestamp.is_some() {
            if has_finalizer {
                self.publish(&repository, &Index::default()).await?;
                set_finalizer(&self.own, &repository, FINALIZER, false).await?;
            }
            return Ok(None);
        }
        if !has_finalizer {
            repository = set_finalizer(&self.own, &repository, FINALIZER, true).await?;
        }
        let status = repository.status.clone();
        let mirror = self.context.catalogue.mirror(&repository);
        Pass { controller: self, repository, status: status.unwrap_or_default(), mirror }.run().await
    }

    async fn publish(&self, repository: &Repository, index: &Index) -> Result<(), ApiError> {
        let Source { namespace, name: own_name, .. } = Source::repository(repository);
        let charts = index.charts().map(|(name, listing)| {
            let mut chart =
                Chart::new(&names::chart(Some(&own_name), name), listing.to_spec(name, Some(&own_name)));
            chart.metadata.owner_references = repository.controller_owner_ref(&()).map(|owner| vec![owner]);
            chart
        });
        entries::publish(&self.own, &namespace, (REPOSITORY_LABEL, &names::label(&own_name)), charts).await
    }

    /// The server, and the resource version of the Secret, which is followed from now on.
    async fn open(&self, repository: &Repository) -> Result<(Remote, String), ReconcileError> {
        let Context { cluster, catalogue, guard, .. } = &*self.context;
        let source = Source::repository(repository);
        let Some(secret) = &repository.spec.secret_ref else {
            self.followers.lock().remove(&source);
            return Ok((catalogue::open(repository, None)?, String::new()));
        };
        guard.in_force()?;
        let address = Resource::of::<Secret>().at(&source.namespace, &secret.name);
        {
            let mut followers = self.followers.lock();
            let wake = || catalogue.repositories.waker(ObjectRef::from_obj(repository));
            let follower = followers.entry(source).or_insert_with(|| self.secrets.follower(wake()));
            follower.follow(&address, Scope::Metadata);
            follower.retain(|followed, _| *followed == address);
        }
        let secret = catalogue::read_secret(cluster, repository).await?;
        let version = secret.as_ref().map(|secret| secret.version().to_owned()).unwrap_or_default();
        Ok((catalogue::open(repository, secret.as_ref())?, version))
    }
}

impl Pass<'_> {
    async fn run(mut self) -> Result<Option<Duration>, ApiError> {
        let Context { catalogue, settings, .. } = &*self.controller.context;
        if annotations::is_on(self.repository.annotations(), annotations::SUSPEND) {
            self.report(Progress::Stalled, Reason::Suspended, "it is suspended").await?;
            return Ok(None);
        }
        let request =
            schedule::cut(self.repository.annotations().get(annotations::SYNC).map_or("", String::as_str));
        let (remote, secret_version) = match self.controller.open(&self.repository).await {
            Ok(opened) => opened,
            // The server was not asked, so this is no sync, and its cure need not wait for the schedule.
            Err(fault) => {
                if matches!(fault.reason, Reason::InvalidCredentials | Reason::InvalidUrl) {
                    note_refused(&mut self.status.last_attempt, request);
                }
                let progress = if fault.transient { Progress::Reconciling } else { Progress::Stalled };
                if self.report(progress, fault.reason, &fault.message).await? {
                    self.record_event(fault.reason, &fault.message).await;
                }
                return Ok(fault.transient.then(|| settings.pace.hold()));
            }
        };
        let inputs = SyncInputs {
            generation: self.repository.metadata.generation.unwrap_or_default(),
            request,
            secret_version,
        };
        let mut index = catalogue.index(&self.repository).await.ok().flatten();
        self.report_last_sync().await?;
        let is_due = self.next(&remote, &inputs, index.as_deref()) == Next::Now;
        if is_due {
            index = self.sync(&remote, inputs.clone(), index).await?;
        }
        if let (Some(index), Some(summary)) = (&index, &mut self.status.catalogue)
            && (is_due || !summary.listed)
        {
            self.controller.publish(&self.repository, index).await?;
            summary.listed = true;
            self.save().await?;
        }
        Ok(match self.next(&remote, &inputs, index.as_deref()) {
            Next::Now => Some(settings.pace.shortest()),
            Next::After(wait) => Some(wait),
            Next::Never => None,
        })
    }

    fn next(&self, remote: &Remote, inputs: &SyncInputs, index: Option<&Index>) -> Next {
        let Context { catalogue, settings, .. } = &*self.controller.context;
        let RepositoryStatus { history, last_attempt, .. } = &self.status;
        let is_lost = index.is_none() && history.first().is_some_and(|last| last.reason == Reason::Synced);
        let is_new = |name: &String| {
            !self.mirror.looked_for.lock().contains(name)
                && index.is_none_or(|index| index.chart(name).is_err())
        };
        let demand = if remote.location().is_registry()
            && catalogue.interests.wanted(&self.mirror.source).keys().any(is_new)
        {
            Demand::NewChart
        } else if last_attempt.as_ref() != Some(inputs)
            || is_lost
            || self.mirror.lacking.load(Ordering::Relaxed)
        {
            Demand::Forced
        } else {
            Demand::None
        };
        let situation = Situation {
            interval: self.repository.spec.interval.map(|interval| interval.0),
            history,
            demand,
            started: self.controller.started,
            turn: Digest::of(self.repository.uid().unwrap_or_default()).fraction(),
        };
        settings.pace.next(situation, Timestamp::now())
    }

    async fn report_last_sync(&mut self) -> Result<(), ApiError> {
        let attempted = self.status.last_attempt.as_ref().map(|attempt| attempt.generation);
        let last = self.status.history.first().filter(|_| attempted == self.repository.metadata.generation);
        let (reason, message) = last.map_or_else(
            || (Reason::Syncing, "this spec has not been synced yet".to_owned()),
            |last| (last.reason, last.message.clone()),
        );
        let progress = match reason {
            Reason::Synced => Progress::Ready,
            Reason::InvalidUrl | Reason::InvalidCredentials | Reason::LimitExceeded => Progress::Stalled,
            _ => Progress::Reconciling,
        };
        self.report(progress, reason, &message).await.map(drop)
    }

    /// Says whether that was news.
    async fn report(&mut self, progress: Progress, reason: Reason, message: &str) -> Result<bool, ApiError> {
        let generation = self.repository.metadata.generation;
        self.status.observed_generation = generation;
        self.status.conditions.report(progress, reason, &schedule::cut(message), generation);
        self.save().await
    }

    async fn save(&mut self) -> Result<bool, ApiError> {
        let differs = self.repository.status.as_ref() != Some(&self.status);
        if differs {
            write_status(&self.controller.own, &self.repository, &self.status).await?;
            self.repository.status = Some(self.status.clone());
        }
        Ok(differs)
    }

    async fn record_event(&self, reason: Reason, message: &str) {
        let severity = if reason == Reason::Synced { Severity::Normal } else { Severity::Warning };
        let address = self.repository.address();
        let uid = self.repository.uid().unwrap_or_default();
        self.controller.own.record_event(&address, &uid, severity, reason, &schedule::cut(message)).await;
    }
}

/// Answers a request for a sync that cannot start, so that whoever waits for it hears why.
///
/// The generation stays, since clients take it as proof that this spec may use its Secret. The Secret's version goes,
/// so that the sync is still made once it can be.
fn note_refused(last_attempt: &mut Option<SyncInputs>, request: String) {
    let last = last_attempt.clone().unwrap_or_default();
    if last.request != request {
        *last_attempt = Some(SyncInputs { request, secret_version: String::new(), ..last });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_request_is_answered_and_passes_for_no_sync() {
        let attempt = |generation, request: &str, version: &str| {
            Some(SyncInputs { generation, request: request.into(), secret_version: version.into() })
        };
        let after = |mut last_attempt, request: &str| {
            note_refused(&mut last_attempt, request.into());
            last_attempt
        };

        assert_eq!(after(None, ""), None);
        assert_eq!(after(None, "new"), attempt(0, "new", ""));
        assert_eq!(after(attempt(3, "old", "70"), "old"), attempt(3, "old", "70"));
        assert_eq!(after(attempt(3, "old", "70"), "new"), attempt(3, "new", ""));
    }
}
