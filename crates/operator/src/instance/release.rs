//! Running the engine for one instance.

use async_trait::async_trait;
use parking_lot::Mutex;
use windlass_api::release::{DriftMode, Origin, State};
use windlass_api::{Progress, Reason, ReconcileError, orphan};
use windlass_cluster::{Client, Object, Severity};
use windlass_release::{
    Content, Engine, ErrorClass, Goal, Inputs, Outcome, OutcomeKind, Owner, Policy, ReconcileContext,
    ReleaseCache, ReleaseName, Request, Requests, UnmanagedRelease, without_release_advice,
};

use super::Instance;
use crate::runtime::{Kind, Patcher};

/// What the two ways of serving a kind do differently during a reconcile.
#[async_trait]
pub(crate) trait InstanceContext: Sync {
    async fn save(&self, state: &State, outcome: &Outcome) -> Result<(), ReconcileError>;

    async fn load(&self, origin: &Origin) -> Result<Content, ReconcileError>;

    /// Completes when the inputs have changed, so that a render in progress is cancelled.
    async fn superseded(&self);

    /// Called when an install or an upgrade is about to be tried.
    async fn before_change(&self) {}
}

/// One instance's release, as it should be now.
pub(crate) struct InstanceRelease<'a> {
    pub(crate) patcher: &'a Patcher<Instance>,
    pub(crate) name: ReleaseName,
    /// The name of the chart. A release of another chart is not adopted.
    pub(crate) chart: &'a str,
    pub(crate) client: Client,
    pub(crate) policy: Policy,
    pub(crate) requests: Requests,
}

/// The result of running the engine.
pub(crate) struct Reconciled {
    pub(crate) outcome: Outcome,
    pub(crate) state: State,
    /// Whether the outcome is a brief error that the engine has chosen not to report yet.
    pub(crate) is_unreported: bool,
    /// Whether the release of its name is someone else's.
    pub(crate) has_other_owner: bool,
}

impl InstanceRelease<'_> {
    /// Installs or, if the instance is deleted, uninstalls.
    pub(crate) async fn reconcile(
        &self,
        engine: &Engine,
        cache: &mut ReleaseCache,
        state: State,
        inputs: Result<Inputs, Outcome>,
        context: &dyn InstanceContext,
    ) -> Reconciled {
        let is_unadopted = self.policy.owns_unmanaged_release && state.history.is_empty();
        let engine_context = EngineContext {
            release: self,
            context,
            saved: Mutex::new((state, None)),
            other_owner: Mutex::default(),
        };
        let installed = self.request(Goal::Installed(inputs));
        if !self.patcher.object().is_deleted() {
            return engine_context.run(engine, installed, cache).await;
        }
        if self.patcher.object().has_finalizer(&[orphan::FINALIZER]) {
            let outcome = Outcome::orphaned("it was deleted with --cascade=orphan");
            let (state, _) = engine_context.saved.into_inner();
            return Reconciled { outcome, state, is_unreported: false, has_other_owner: false };
        }
        // Delete hooks run only from a revision that has been adopted.
        if is_unadopted {
            let policy = Policy { drift: DriftMode::Ignore, ..self.policy.clone() };
            let adopted = engine_context.run(engine, Request { policy, ..installed }, cache).await;
            let is_outage = matches!(
                adopted.outcome.error(),
                Some(ErrorClass::Unavailable | ErrorClass::StoreUnavailable)
            );
            if adopted.is_unreported || is_outage || adopted.outcome.kind == OutcomeKind::Superseded {
                return adopted;
            }
        }
        engine_context.run(engine, self.request(Goal::Uninstalled), cache).await
    }

    fn request(&self, goal: Goal) -> Request {
        Request {
            name: self.name.clone(),
            owner: self.patcher.owner(),
            client: self.client.clone(),
            policy: self.policy.clone(),
            goal,
            requests: self.requests.clone(),
        }
    }
}

/// The engine's context for one instance.
struct EngineContext<'a> {
    release: &'a InstanceRelease<'a>,
    context: &'a dyn InstanceContext,
    saved: Mutex<(State, Option<Outcome>)>,
    /// Whose the release of this name was last found to be, if not the instance's.
    other_owner: Mutex<Option<String>>,
}

impl EngineContext<'_> {
    async fn run(&self, engine: &Engine, request: Request, cache: &mut ReleaseCache) -> Reconciled {
        let state = self.saved.lock().0.clone();
        let outcome = self.reworded(engine.reconcile(request, state, cache, self).await);
        let (state, saved) = self.saved.lock().clone();
        let is_unreported = !outcome.is_final() && saved.as_ref() != Some(&outcome);
        Reconciled { outcome, state, is_unreported, has_other_owner: self.other_owner.lock().is_some() }
    }

    fn reworded(&self, mut outcome: Outcome) -> Outcome {
        if let Some(other_owner) =
            self.other_owner.lock().as_ref().filter(|_| outcome.error() == Some(ErrorClass::NameConflict))
        {
            let name = &self.release.name.name;
            outcome.message = format!(
                "duplicate release name: found existing release with name {name:?} for {other_owner}"
            );
        }
        for text in [&mut outcome.message].into_iter().chain(&mut outcome.drift) {
            *text = without_release_advice(text);
        }
        outcome
    }

    fn record_other_owner(&self, other_owner: Option<String>) -> Option<String> {
        self.other_owner.lock().clone_from(&other_owner);
        other_owner
    }
}

#[async_trait]
impl ReconcileContext for EngineContext<'_> {
    async fn save(&self, state: &State, outcome: &Outcome) -> Result<(), ReconcileError> {
        let outcome = self.reworded(outcome.clone());
        self.context.save(state, &outcome).await?;
        *self.saved.lock() = (state.clone(), Some(outcome));
        Ok(())
    }

    async fn record_event(&self, severity: Severity, reason: Reason, message: &str) {
        self.release.patcher.record_event(severity, reason, message).await;
    }

    async fn load(&self, origin: &Origin) -> Result<Content, ReconcileError> {
        self.context.load(origin).await
    }

    async fn superseded(&self) {
        self.context.superseded().await;
    }

    async fn blocked(&self, _is_upgrade: bool) -> Option<Outcome> {
        if self.release.patcher.object().is_deleted() {
            return Some(Outcome::new(Progress::Reconciling, Reason::Uninstalling, "uninstalling"));
        }
        self.context.before_change().await;
        None
    }

    /// Its owner may be of a kind that another process serves, so it is assumed to exist.
    fn find_owner(&self, _token: &str) -> Option<String> {
        self.record_other_owner(Some("another resource".to_owned()))
    }

    fn find_other_owner(&self, unmanaged: &UnmanagedRelease<'_>) -> Option<String> {
        let own = self.release.patcher.address();
        let mut controllers =
            unmanaged.owner_references.iter().filter(|reference| reference["controller"] == true);
        let other = controllers.find(|reference| {
            (reference.group(), reference.kind(), reference.text("/name"))
                != (&own.resource.group, &own.resource.kind, &own.name)
        });
        let has_no_owner = unmanaged.owner_references.is_empty() && unmanaged.labels[Owner::LABEL].is_null();
        let chart = unmanaged.chart.filter(|chart| *chart != self.release.chart);
        self.record_other_owner(match (chart, other) {
            (Some(chart), _) => Some(format!("chart {chart:?}")),
            (None, None) if unmanaged.chart.is_none() && has_no_owner => {
                Some("a chart that cannot be read".into())
            }
            (None, other) => {
                other.map(|reference| format!("{} {:?}", reference.kind(), reference.text("/name")))
            }
        })
    }
}
