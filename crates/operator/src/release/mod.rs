//! The Release controller: a spec in, a request to the engine, a status out.

mod deletion;
mod inputs;
mod order;
mod pause;
mod report;
mod request;
mod turns;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::runtime::reflector::ObjectRef;
use parking_lot::Mutex;
use windlass_api::annotations::{SUSPEND, is_on};
use windlass_api::{Fault, Reason, Release};
use windlass_cluster::{Actor, Follower, Wake};
use windlass_release::{Engine, Goal, Memory, Outcome, Writer};

use self::order::Settling;
use self::pause::Pauses;
use self::report::Report;
use self::turns::Turns;
use crate::Context;
use crate::controller::{Handle, Kind, Reconciler, typed};

const FINALIZER: &str = "windlass.dev/uninstall";
/// After a failed write to the Release itself.
const RETRY: Duration = Duration::from_secs(1);

pub(crate) struct Releases {
    context: Arc<Context>,
    handle: Handle<Release>,
    engine: Engine,
    pauses: Pauses,
    turns: Turns,
    /// A release's entry is taken out for the length of its pass.
    tended: Mutex<HashMap<ObjectRef<Release>, Tended>>,
}

/// What is kept of a release between passes.
struct Tended {
    uid: Option<String>,
    known: Known,
    /// Absent while the release is left alone, so that it holds no watch and its clocks start afresh.
    work: Option<Work>,
}

/// What the last pass knew of the Release, which the cache may not know yet.
enum Known {
    AsCached,
    Written(Arc<Release>),
    /// A write failed, and may have landed.
    Unsure,
}

struct Work {
    wake: Wake,
    memory: Memory,
    /// Follows the Secrets and ConfigMaps that hold values.
    sources: Follower<()>,
    /// How many passes in a row could not get the inputs.
    failures: u32,
    settling: Settling,
}

impl Releases {
    pub(crate) fn new(context: &Arc<Context>, handle: Handle<Release>) -> Arc<Self> {
        let lease = &context.settings.lease;
        let writer =
            Writer { lease: format!("{}/{}", lease.namespace, lease.name), holder: lease.holder.clone() };
        Arc::new(Self {
            context: Arc::clone(context),
            handle,
            engine: Engine::new(&context.cluster, writer),
            pauses: Pauses::default(),
            turns: Turns::new(context.settings.max_upgrades),
            tended: Mutex::default(),
        })
    }

    /// Follows the annotations that pause releases, until dropped.
    pub(crate) async fn watch_pauses(&self) {
        self.pauses.watch(&self.context, || self.handle.wake_where(|_| true)).await;
    }

    async fn newest(&self, cached: Arc<Release>, known: &Known) -> Result<Option<Arc<Release>>, Fault> {
        let version = |release: &Release| release.resource_version().and_then(|it| it.parse::<u64>().ok());
        // The write that lets a Release go gives it no new version.
        match known {
            Known::Written(written) if version(written) >= version(&cached) => Ok(Some(Arc::clone(written))),
            Known::Written(_) | Known::AsCached => Ok(Some(cached)),
            Known::Unsure => {
                let live = self
                    .context
                    .cluster
                    .own()
                    .get(&cached.address())
                    .await?
                    .map(typed::<Release>)
                    .transpose()?;
                Ok(live.filter(|live| live.uid() == cached.uid()).map(Arc::new))
            }
        }
    }

    async fn tend(&self, report: &Report<'_>, work: &mut Option<Work>) -> Result<Option<Duration>, Fault> {
        let release = report.release();
        let is_deleted = release.metadata.deletion_timestamp.is_some();
        if is_deleted && self.let_go_untouched(report).await? {
            return Ok(None);
        }
        let actor = match self.actor(release) {
            Ok(actor) => actor,
            Err(why) => {
                *work = None;
                return report.left_alone(&why).await.map(|()| None);
            }
        };
        let work = work.get_or_insert_with(|| self.new_work(release));
        let goal = if is_deleted {
            if let Some(waiting) = self.wait_for_dependants(release).await? {
                return report.show(None, &waiting).await.map(|()| waiting.again);
            }
            Goal::Uninstalled
        } else {
            if !has_finalizer(release) {
                report.set_finalizer(true).await?;
            }
            Goal::Installed(self.inputs(release, &actor, work).await)
        };
        let host = request::Stage { releases: self, report, actor: &actor, settling: &work.settling };
        let request = request::of(release, actor.clone(), goal, &self.context.settings);
        let state = release.status.as_ref().map(|status| status.state.clone()).unwrap_or_default();
        let outcome = self.engine.pass(request, state, &mut work.memory, &host).await;
        if outcome.is_final() {
            report.finish(&outcome).await?;
        }
        Ok(outcome.again)
    }

    /// Who acts for a release, or why nobody does.
    fn actor(&self, release: &Release) -> Result<Actor, Outcome> {
        if is_on(release.annotations(), SUSPEND) {
            return Err(report::resting(Reason::Suspended, format!("the annotation {SUSPEND} is set")));
        }
        if let Some(why) = self.pauses.of(release) {
            return Err(report::resting(Reason::Paused, why));
        }
        self.context.guard.in_force().map_err(|why| Fault::passing(Reason::GuardMissing, why))?;
        let nobody = || {
            Fault::lasting(Reason::NoIdentity, "it has no requester to act as: set spec.serviceAccountName")
        };
        Ok(self.context.cluster.acting_as(&release.identity().ok_or_else(nobody)?))
    }

    fn new_work(&self, release: &Release) -> Work {
        let wake = self.handle.waker(ObjectRef::from_obj(release));
        let (memory, sources) = (self.engine.memory(&wake), self.engine.follower(&wake));
        Work { wake, memory, sources, failures: 0, settling: Settling::default() }
    }

    fn end_turn(&self, key: &ObjectRef<Release>) {
        self.turns.end(key).into_iter().for_each(|next| self.handle.wake(next));
    }
}

impl Reconciler for Releases {
    type Kind = Release;

    async fn reconcile(&self, cached: Arc<Release>) -> Option<Duration> {
        self.pauses.are_known().await;
        let (key, uid) = (ObjectRef::from_obj(&*cached), cached.uid());
        let tended = self.tended.lock().remove(&key).filter(|tended| tended.uid == uid);
        let mut tended = tended.unwrap_or(Tended { uid, known: Known::AsCached, work: None });
        let again = match self.newest(cached, &tended.known).await {
            Ok(Some(release)) => {
                let report = Report::new(&self.context, release);
                let again = Box::pin(self.tend(&report, &mut tended.work)).await;
                if tended.work.is_none() || !report.with_latest(turns::is_upgrading) {
                    self.end_turn(&key);
                }
                tended.known = report.into_known();
                again
            }
            Ok(None) => Ok(None),
            Err(fault) => Err(fault),
        };
        let mut all = self.tended.lock();
        if self.handle.cache.get(&key).is_some() {
            all.insert(key, tended);
        }
        again.unwrap_or_else(|fault| {
            tracing::debug!(reason = %fault.reason, "a pass over a release was cut short");
            Some(RETRY)
        })
    }

    fn changed(&self, old: Option<&Release>, new: Option<&Release>) {
        match (old, new) {
            (Some(old), None) => {
                let key = ObjectRef::from_obj(old);
                self.tended.lock().remove(&key);
                self.end_turn(&key);
                self.context.catalogue.forget(old);
            }
            (None, Some(new)) if turns::is_upgrading(new) => self.turns.resume(ObjectRef::from_obj(new)),
            (Some(old), Some(new)) => self.context.catalogue.moved_on(old, new),
            _ => {}
        }
        self.wake_related(old, new);
    }
}

fn has_finalizer(release: &Release) -> bool {
    release.finalizers().iter().any(|finalizer| finalizer == FINALIZER)
}
