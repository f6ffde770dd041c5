//! The controllers of Releases and ServiceGroups: a spec in, a request to the engine, a status out.

mod deletion;
mod dependants;
mod executor;
mod kinds;
mod order;
mod pause;
mod peers;
mod place;
mod report;
mod request;
mod turns;
mod values_sources;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::runtime::reflector::ObjectRef;
use parking_lot::Mutex;
use windlass_api::{Conditions, Reason, ReconcileError};
use windlass_cluster::{Subscription, Wake};
use windlass_release::{AbandonTimer, Engine, Goal, Outcome, ReleaseCache};
use windlass_terms::DroppedNulls;

use self::dependants::Dependants;
use self::executor::Jobs;
pub use self::executor::{ExecutorPod, ExecutorSettings, execute};
use self::kinds::Installable;
use self::order::Settling;
use self::pause::Pauses;
use self::peers::Key;
pub(crate) use self::peers::Peers;
use self::place::{Blocked, Place};
use self::report::Report;
use self::turns::Turns;
use self::values_sources::ValuesSources;
use crate::Context;
use crate::controller::{Handle, Kind, Reconciler, Urgency, Worker, Workers, typed};
use crate::member::{ClusterConnection, MEMBER_WORKERS};

pub(crate) const FINALIZER: &str = "windlass.dev/uninstall";
/// After a failed write to the resource itself.
const RETRY: Duration = Duration::from_secs(1);

/// What the two controllers share.
pub(crate) struct ReleaseReconciler {
    context: Arc<Context>,
    peers: Peers,
    dependants: Dependants,
    hub: Arc<ClusterConnection>,
    /// Workers for releases whose member has no link. It may have one by their turn, and then hang.
    unlinked: Workers,
    pauses: Pauses,
    turns: Turns,
}

/// The controller of one kind.
pub(crate) struct Installer<R: Installable> {
    installs: Arc<ReleaseReconciler>,
    handle: Handle<R>,
    /// A release's entry is taken out for the length of its pass.
    tended: Mutex<HashMap<Key, Box<Tended<R>>>>,
}

/// What is kept of a release between passes.
struct Tended<R> {
    uid: Option<String>,
    known: Known<R>,
    /// Absent while the release is left alone, so that it holds no watch and its clocks start afresh.
    work: Option<Work>,
    /// Runs while it is deleted and its member cluster cannot be used.
    impasse: AbandonTimer,
}

/// What the last pass knew of the resource, which the cache may not know yet.
enum Known<R> {
    AsCached,
    Written(Arc<R>),
    /// A write failed, and may have landed.
    Unsure,
}

impl<R: Installable> Known<R> {
    /// Frees its own copy once the cache has as new a one.
    fn defer_to(&mut self, cached: &R) {
        if matches!(self, Self::Written(written) if is_caught_up(cached, written)) {
            *self = Self::AsCached;
        }
    }
}

pub(crate) struct Work {
    wake: Wake,
    /// The cluster whose engine has this memory.
    link: Arc<ClusterConnection>,
    memory: ReleaseCache,
    /// The Secrets and ConfigMaps that hold values.
    sources: ValuesSources,
    /// Follows an executor's Job.
    job: Arc<Subscription<()>>,
    /// How many passes in a row could not get the inputs.
    failures: u32,
    settling: Settling,
    /// Dropped nulls that make no difference to the inputs with this digest.
    harmless_nulls: Option<(DroppedNulls, String)>,
}

impl ReleaseReconciler {
    pub(crate) fn new(context: &Arc<Context>, peers: Peers) -> Arc<Self> {
        Arc::new(Self {
            context: Arc::clone(context),
            peers,
            dependants: Dependants::default(),
            hub: Arc::new(ClusterConnection::to_hub(context)),
            unlinked: Workers::new(MEMBER_WORKERS),
            pauses: Pauses::default(),
            turns: Turns::new(context.settings.max_upgrades),
        })
    }

    pub(crate) fn installer<R: Installable>(self: &Arc<Self>, handle: Handle<R>) -> Arc<Installer<R>> {
        Arc::new(Installer { installs: Arc::clone(self), handle, tended: Mutex::default() })
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.hub.engine
    }

    pub(crate) fn pauses(&self) -> &Pauses {
        &self.pauses
    }

    /// Follows the annotations that pause releases, until dropped.
    pub(crate) async fn watch_pauses(&self) {
        self.pauses.watch(&self.context, || self.peers.wake_where(|_| true)).await;
    }

    /// Wakes the releases on each member cluster that comes or goes, until dropped.
    pub(crate) async fn watch_members(&self) {
        let wake = |changed: Option<&_>| {
            self.peers.wake_where(|it| it.member().is_some_and(|own| changed.is_none_or(|key| own == *key)));
        };
        self.context.links.on_change(wake).await;
    }

    fn end_turn(&self, key: &Key) {
        let mut heir = self.turns.end(key);
        // One that was deleted while it waited has no pass in which to hand the turn on.
        while let Some(gone) = heir.take_if(|it| self.peers.get(it).is_none()) {
            heir = self.turns.end(&gone);
        }
        heir.inspect(|next| self.peers.wake(next));
    }
}

impl<R: Installable> Installer<R> {
    async fn newest(&self, cached: Arc<R>, known: &Known<R>) -> Result<Option<Arc<R>>, ReconcileError> {
        match known {
            Known::Written(written) if !is_caught_up(&*cached, written) => Ok(Some(Arc::clone(written))),
            Known::Written(_) | Known::AsCached => Ok(Some(cached)),
            Known::Unsure => {
                let live = self.installs.context.cluster.own().get(&cached.address()).await?;
                Ok(live.map(typed::<R>).transpose()?.filter(|live| live.uid() == cached.uid()).map(Arc::new))
            }
        }
    }

    async fn tend(
        &self,
        report: &Report<'_, R>,
        tended: &mut Tended<R>,
    ) -> Result<Option<Duration>, ReconcileError> {
        let installs = &*self.installs;
        let release = report.release();
        let is_deleted = release.meta().deletion_timestamp.is_some();
        if is_deleted && installs.let_go_untouched(report).await? {
            return Ok(None);
        }
        let Tended { impasse, work, .. } = tended;
        let place = match installs.place(release).await {
            Ok(place) => place,
            Err(Blocked::Away(fault)) if fault.reason == Reason::ApiUnavailable => return Err(fault),
            Err(obstacle) => {
                *work = None;
                return match obstacle {
                    Blocked::AtHome(why) => report.left_alone(&why).await.map(|()| None),
                    Blocked::Away(fault) => installs.wait_for_member(report, fault, impasse).await,
                    Blocked::Unchecked => Ok(None),
                };
            }
        };
        work.take_if(|work| !Arc::ptr_eq(&work.link, &place.link));
        let work = work.get_or_insert_with(|| self.new_work(release, &place.link));
        let pass = self.pass(report, &place, work, impasse);
        place.link.unless_cut(pass).await.unwrap_or_else(|| {
            report.doubt();
            Ok(Some(RETRY))
        })
    }

    async fn pass(
        &self,
        report: &Report<'_, R>,
        place: &Place,
        work: &mut Work,
        impasse: &mut AbandonTimer,
    ) -> Result<Option<Duration>, ReconcileError> {
        let installs = &*self.installs;
        let release = report.release();
        let settings = &installs.context.settings;
        let follower = Arc::clone(&work.job);
        let jobs = &Jobs { settings, report, place, follower: &follower };
        let is_deleted = release.meta().deletion_timestamp.is_some();
        if jobs.current().is_some() {
            work.memory.invalidate_storage();
        }
        let mut waiting = jobs.supervise().await;
        if is_deleted && waiting.is_none() {
            waiting = installs.wait_for_dependants(&release.common()).await?;
        }
        if is_deleted && waiting.is_none() {
            waiting = jobs.uninstall().await;
        }
        // A member can pass its checks and serve nothing else.
        let is_stranded = |outcome: &Outcome| {
            is_deleted && place.link.id().is_some() && outcome.reason == Reason::ApiUnavailable
        };
        if let Some(waiting) = waiting {
            if is_stranded(&waiting) {
                return installs
                    .wait_for_member(
                        report,
                        ReconcileError::transient(waiting.reason, waiting.message),
                        impasse,
                    )
                    .await;
            }
            return report.show(None, &waiting).await.map(|()| waiting.again);
        }
        let goal = if is_deleted {
            Goal::Uninstalled
        } else {
            if !has_finalizer(release) {
                report.set_finalizer(true).await?;
            }
            if let Some(id) = place.link.id() {
                report.amend(|status| status.cluster_id = Some(id.to_owned())).await?;
            }
            let inputs = installs.inputs(release, place, work).await;
            if let Some(values_from) = work.sources.take_status() {
                report.amend(|status| status.values_from = values_from).await?;
            }
            Goal::Installed(jobs.executor().map_err(Outcome::from).and(inputs))
        };
        let host = request::Stage {
            installs,
            report,
            place,
            settling: &work.settling,
            sources: &work.sources,
            jobs,
        };
        let request = installs.request(release, place.actor.clone(), goal);
        let state = report
            .with_latest(|it| it.common().status.map(|status| status.state.clone()))
            .unwrap_or_default();
        let outcome = place.link.engine.pass(request, state, &mut work.memory, &host).await;
        if is_stranded(&outcome) {
            let fault = ReconcileError::transient(outcome.reason, outcome.message);
            return installs.wait_for_member(report, fault, impasse).await;
        }
        *impasse = AbandonTimer::default();
        if outcome.is_final() {
            jobs.clear().await?;
            if outcome.reason == Reason::Uninstalled {
                installs.delete_values_secrets(release).await;
            }
            report.finish(&outcome).await?;
        }
        Ok(outcome.again)
    }

    fn new_work(&self, release: &R, link: &Arc<ClusterConnection>) -> Work {
        let wake = self.handle.waker(ObjectRef::from_obj(release));
        let memory = link.engine.memory(&wake);
        let sources = ValuesSources::new(self.installs.hub.engine.follower(&wake));
        let job = Arc::new(link.engine.follower(&wake));
        Work {
            wake,
            job,
            link: Arc::clone(link),
            memory,
            sources,
            failures: 0,
            settling: Settling::default(),
            harmless_nulls: None,
        }
    }
}

impl<R: Installable> Reconciler for Installer<R> {
    type Kind = R;

    fn conditions(release: &R) -> Option<&Conditions> {
        Some(&release.common().status?.conditions)
    }

    async fn worker(&self, release: &R) -> Option<Worker> {
        let installs = &self.installs;
        let common = release.common();
        let is_pending = common.status.is_some_and(|status| status.state.pending().is_some());
        let urgency = if is_pending { Urgency::UnderWay } else { Urgency::Fresh };
        Some(match common.member().map(|key| installs.context.links.peek(&key)) {
            None => installs.hub.workers.take(urgency).await,
            Some(Some(link)) => link.workers.take(urgency).await,
            Some(None) => installs.unlinked.take(urgency).await,
        })
    }

    async fn reconcile(&self, cached: Arc<R>) -> Option<Duration> {
        let installs = &self.installs;
        installs.pauses.are_known().await;
        let key = cached.common().key();
        let tended = self.tended.lock().remove(&key);
        // Read again, since until now the entry may have deferred to a newer copy.
        let cached = self.handle.cache.get(&key.to_ref())?;
        let uid = cached.uid();
        let mut tended = tended.filter(|tended| tended.uid == uid).unwrap_or_else(|| {
            Box::new(Tended { uid, known: Known::AsCached, work: None, impasse: AbandonTimer::default() })
        });
        let again = match self.newest(cached, &tended.known).await {
            Ok(Some(release)) => {
                let report = Report::new(&installs.context, release);
                let again = Box::pin(self.tend(&report, &mut tended)).await;
                if tended.work.is_none() || !report.with_latest(|it| turns::is_upgrading(&it.common())) {
                    installs.end_turn(&key);
                }
                tended.known = report.into_known();
                again
            }
            Ok(None) => Ok(None),
            Err(fault) => Err(fault),
        };
        let mut all = self.tended.lock();
        if let Some(cached) = self.handle.cache.get(&key.to_ref()) {
            tended.known.defer_to(&cached);
            all.insert(key, tended);
        }
        again.unwrap_or_else(|fault| {
            tracing::debug!(reason = %fault.reason, "a pass over a release was cut short");
            Some(RETRY)
        })
    }

    fn stop_work(&self, release: &R) {
        let key = release.common().key();
        self.tended.lock().remove(&key);
        self.installs.end_turn(&key);
    }

    fn changed(&self, old: Option<&R>, new: Option<&R>) {
        let installs = &self.installs;
        let before = old.map(R::common);
        let now = new.map(R::common);
        match (&before, &now) {
            (Some(gone), None) => {
                self.tended.lock().remove(&gone.key());
                installs.end_turn(&gone.key());
            }
            (None, Some(found)) if turns::is_upgrading(found) => installs.turns.resume(found.key()),
            _ => {}
        }
        if let Some((now, cached)) = now.as_ref().zip(new)
            && let Some(tended) = self.tended.lock().get_mut(&now.key())
        {
            tended.known.defer_to(cached);
        }
        if let Some(old) = old.filter(|old| has_finalizer(*old) && !new.is_some_and(has_finalizer)) {
            installs.successors(old).iter().for_each(|successor| installs.peers.wake(successor));
        }
        if let Some(old) = old {
            old.has_become(&installs.context, new);
        }
        installs.wake_related(before.as_ref(), now.as_ref());
    }
}

/// Whether the cache has seen a write. The one that lets a resource go gives it no new version.
fn is_caught_up<R: Kind>(cached: &R, written: &R) -> bool {
    let version = |release: &R| release.resource_version().and_then(|it| it.parse::<u64>().ok());
    version(cached) > version(written)
        || (version(cached) == version(written) && cached.finalizers() == written.finalizers())
}

fn has_finalizer(release: &impl Kind) -> bool {
    release.finalizers().iter().any(|finalizer| finalizer == FINALIZER)
}
