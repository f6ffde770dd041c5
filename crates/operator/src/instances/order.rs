//! An instance in the engine's terms.

use async_trait::async_trait;
use parking_lot::Mutex;
use windlass_api::release::{DriftMode, Origin, State};
use windlass_api::{Progress, Reason, ReconcileError, orphan};
use windlass_cluster::{Client, Object, Severity};
use windlass_release::{
    Content, Engine, Goal, Inputs, Outcome, Owner, Policy, ReconcileContext, ReleaseCache, ReleaseName,
    Request, Requests, UnmanagedRelease, without_release_advice,
};

use super::Instance;

/// What the two ways of serving a kind do differently during a pass.
#[async_trait]
pub(crate) trait Mode: Sync {
    async fn save(&self, state: &State, outcome: &Outcome) -> Result<(), ReconcileError>;

    async fn load(&self, origin: &Origin) -> Result<Content, ReconcileError>;

    /// Hears that an install or an upgrade is about to be tried.
    async fn before_change(&self) {}
}

/// One instance's release, as it should be now.
pub(crate) struct Order<'a> {
    pub(crate) instance: &'a Instance,
    pub(crate) name: ReleaseName,
    /// The name of the chart. Another chart's release is a stranger's.
    pub(crate) chart: &'a str,
    pub(crate) actor: Client,
    pub(crate) policy: Policy,
    pub(crate) asks: Requests,
}

/// How a pass ended.
pub(crate) struct Passed {
    pub(crate) outcome: Outcome,
    pub(crate) state: State,
    /// Whether the outcome is a hiccup that is not worth showing yet.
    pub(crate) is_hiccup: bool,
    /// Whether the release of its name is someone else's.
    pub(crate) is_contested: bool,
}

impl Order<'_> {
    /// Installs or, if the instance is deleted, uninstalls.
    pub(crate) async fn carry_out(
        &self,
        engine: &Engine,
        memory: &mut ReleaseCache,
        state: State,
        inputs: Result<Inputs, Outcome>,
        mode: &dyn Mode,
    ) -> Passed {
        let is_untaken = self.policy.inherits && state.history.is_empty();
        let host = Stage { order: self, mode, saved: Mutex::new((state, None)), rival: Mutex::default() };
        let installed = self.request(Goal::Installed(inputs));
        if !self.instance.object().is_terminating() {
            return host.pass(engine, installed, memory).await;
        }
        if self.instance.has_finalizer(&[orphan::FINALIZER]) {
            let outcome = Outcome::orphaned("it was deleted with --cascade=orphan");
            let (state, _) = host.saved.into_inner();
            return Passed { outcome, state, is_hiccup: false, is_contested: false };
        }
        // Delete hooks run only from a revision that has been taken over.
        if is_untaken {
            let policy = Policy { drift: DriftMode::Ignore, ..self.policy.clone() };
            let taken = host.pass(engine, Request { policy, ..installed }, memory).await;
            let is_outage = matches!(taken.outcome.reason, Reason::ApiUnavailable | Reason::StoreUnavailable);
            if taken.is_hiccup || is_outage {
                return taken;
            }
        }
        host.pass(engine, self.request(Goal::Uninstalled), memory).await
    }

    fn request(&self, goal: Goal) -> Request {
        let Self { instance, name, actor, policy, asks, .. } = self;
        let name = name.clone();
        let actor = actor.clone();
        let policy = policy.clone();
        let asks = asks.clone();
        Request { name, owner: instance.owner(), actor, policy, goal, asks }
    }
}

/// The engine's host for one instance.
struct Stage<'a> {
    order: &'a Order<'a>,
    mode: &'a dyn Mode,
    saved: Mutex<(State, Option<Outcome>)>,
    /// Whose the release of this name was last found to be, if not the instance's.
    rival: Mutex<Option<String>>,
}

impl Stage<'_> {
    async fn pass(&self, engine: &Engine, request: Request, memory: &mut ReleaseCache) -> Passed {
        let state = self.saved.lock().0.clone();
        let outcome = self.reworded(engine.pass(request, state, memory, self).await);
        let (state, saved) = self.saved.lock().clone();
        let is_hiccup = !outcome.is_final() && saved.as_ref() != Some(&outcome);
        Passed { outcome, state, is_hiccup, is_contested: self.rival.lock().is_some() }
    }

    fn reworded(&self, mut outcome: Outcome) -> Outcome {
        if let Some(rival) = self.rival.lock().as_ref().filter(|_| outcome.reason == Reason::NameConflict) {
            let name = &self.order.name.name;
            outcome.message =
                format!("duplicate release name: found existing release with name {name:?} for {rival}");
        }
        for text in [&mut outcome.message].into_iter().chain(&mut outcome.drift) {
            *text = without_release_advice(text);
        }
        outcome
    }

    fn note_rival(&self, rival: Option<String>) -> Option<String> {
        self.rival.lock().clone_from(&rival);
        rival
    }
}

#[async_trait]
impl ReconcileContext for Stage<'_> {
    async fn save(&self, state: &State, outcome: &Outcome) -> Result<(), ReconcileError> {
        let outcome = self.reworded(outcome.clone());
        self.mode.save(state, &outcome).await?;
        *self.saved.lock() = (state.clone(), Some(outcome));
        Ok(())
    }

    async fn record_event(&self, severity: Severity, reason: Reason, message: &str) {
        self.order.instance.record_event(severity, reason, message).await;
    }

    async fn load(&self, origin: &Origin) -> Result<Content, ReconcileError> {
        self.mode.load(origin).await
    }

    async fn hold(&self, _is_upgrade: bool) -> Option<Outcome> {
        if self.order.instance.object().is_terminating() {
            return Some(Outcome::new(Progress::Reconciling, Reason::Uninstalling, "uninstalling"));
        }
        self.mode.before_change().await;
        None
    }

    /// Its owner may be of a kind that another process serves, so it counts as living.
    fn find_owner(&self, _token: &str) -> Option<String> {
        self.note_rival(Some("another resource".to_owned()))
    }

    fn find_other_owner(&self, stranger: &UnmanagedRelease<'_>) -> Option<String> {
        let own = &self.order.instance.address;
        let mut controllers = stranger.owner_references.iter().filter(|it| it["controller"] == true);
        let other = controllers.find(|it| {
            (it.group(), it.kind(), it.text("/name")) != (&own.resource.group, &own.resource.kind, &own.name)
        });
        let is_unmarked = stranger.owner_references.is_empty() && stranger.labels[Owner::LABEL].is_null();
        let chart = stranger.chart.filter(|chart| *chart != self.order.chart);
        self.note_rival(match (chart, other) {
            (Some(chart), _) => Some(format!("chart {chart:?}")),
            (None, None) if stranger.chart.is_none() && is_unmarked => {
                Some("a chart that cannot be read".into())
            }
            (None, other) => other.map(|it| format!("{} {:?}", it.kind(), it.text("/name"))),
        })
    }
}
