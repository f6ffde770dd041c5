//! The reconciler of one ChartOperator's instances.

mod release;
mod status;

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use windlass_api::annotations::INSTANCE;
use windlass_api::chart_operator::OperatorRevision;
use windlass_api::{ChartOperator, Progress, Reason, ReconcileError, orphan};
use windlass_cluster::{Enqueue, Object, Resource, Severity};
use windlass_release::{Outcome, ReleaseCache};
use windlass_task::{Priority, Workers};

use self::release::AssignedInstance;
use self::status::InstanceStatus;
use super::crd;
use super::rollout::{Health, RolloutState, Summary};
use crate::Context;
use crate::instance::{Instance, InstanceContext, SDK_FINALIZERS};
pub(super) use crate::release::FINALIZER as UNINSTALL;
use crate::runtime::{Action, Cache, Controller, Kind, Reconciler, Request};

/// What a ChartOperator asks of its instances.
pub(super) struct RolloutSpec {
    pub(super) operator: Arc<ChartOperator>,
    /// Never empty. The current revision comes first.
    pub(super) revisions: Vec<OperatorRevision>,
    /// Whether the first revision is known to be what the spec names. If not, no instance is upgraded to it.
    pub(super) is_current: bool,
    /// Why nothing is done for any instance.
    pub(super) suspended: Option<Outcome>,
}

pub(super) struct InstanceReconciler {
    context: Arc<Context>,
    cache: Cache<Instance>,
    enqueue_operator: Enqueue,
    rollout: Mutex<Rollout>,
}

struct Rollout {
    spec: Arc<RolloutSpec>,
    state: RolloutState,
    /// Whether the instances have been listed, so that `state` has them all.
    is_listed: bool,
}

#[derive(Default)]
pub(super) struct InstanceState {
    cache: Option<Box<ReleaseCache>>,
    /// The ChartOperator's generation at the last reconcile.
    operator_generation: Option<i64>,
}

impl Reconciler for InstanceReconciler {
    type Kind = Instance;
    type State = InstanceState;

    async fn reconcile(
        &self,
        request: &Request<'_, Instance>,
        state: &mut InstanceState,
    ) -> Result<Action, ReconcileError> {
        let key = request.object().key();
        let (spec, assignment) = {
            let rollout = self.rollout.lock();
            let Some(entry) = rollout.state.0.get(&key) else { return Ok(Action::AwaitChange) };
            (Arc::clone(&rollout.spec), entry.assignment.clone())
        };
        let result = self
            .deploy(&AssignedInstance { reconciler: self, request, spec: &spec, assignment }, state)
            .await;
        let latest = request.patcher.latest();
        let now = InstanceStatus::of(&latest).rollout_entry(&latest);
        let is_same_object =
            self.cache.get(&key).is_some_and(|cached| cached.metadata().uid == latest.metadata().uid);
        self.update(|rollout| {
            let Some(old) = rollout.state.0.get_mut(&key).filter(|_| is_same_object) else { return false };
            // The instance may have been given a slot meanwhile, which its status does not show yet.
            let is_up_to_date = old.assignment.revision == now.assignment.revision;
            let has_changed = *old != now && (is_up_to_date || now.health == Health::Deleting);
            if has_changed {
                *old = now;
            }
            has_changed
        });
        result
    }

    fn workers(&self, instance: &Instance) -> Option<(Workers, Priority)> {
        let is_pending = InstanceStatus::of(instance).persisted.state.pending().is_some();
        Some((
            self.context.hub.workers.clone(),
            if is_pending { Priority::InProgress } else { Priority::New },
        ))
    }

    fn changed(&self, old: Option<&Instance>, new: Option<&Instance>) {
        if old.map(|old| &old.metadata().uid) == new.map(|new| &new.metadata().uid) {
            return;
        }
        self.update(|Rollout { spec, state, .. }| {
            old.inspect(|old| drop(state.0.remove(&old.key())));
            if let Some(new) = new {
                let mut entry = InstanceStatus::of(new).rollout_entry(new);
                // An instance that operator-sdk has installed runs workloads, and so waits for a slot like any other.
                if !new.has_finalizer(&SDK_FINALIZERS) {
                    entry.assignment.revision.get_or_insert_with(|| spec.revisions[0].id.clone());
                }
                state.0.insert(new.key(), entry);
            }
            true
        });
    }

    fn listed(&self) {
        self.update(|rollout| !std::mem::replace(&mut rollout.is_listed, true));
    }
}

impl InstanceReconciler {
    pub(super) fn new(context: &Arc<Context>, spec: RolloutSpec, enqueue_operator: &Enqueue) -> Arc<Self> {
        let rollout = Rollout { spec: Arc::new(spec), state: RolloutState::default(), is_listed: false };
        Arc::new(Self {
            context: Arc::clone(context),
            cache: Cache::default(),
            enqueue_operator: Arc::clone(enqueue_operator),
            rollout: Mutex::new(rollout),
        })
    }

    /// Runs the controller of the instances, until dropped.
    pub(super) async fn run(self: Arc<Self>, resource: Arc<Resource>) {
        let context = &self.context;
        let controller = Controller {
            runtime: Arc::clone(&context.runtime),
            metrics_label: Some(format!("{}.{}", resource.kind, resource.group)),
            resource,
            selection: context.selection(),
            cache: self.cache.clone(),
            reconciler: Arc::clone(&self),
        };
        context.pauses.synced().await;
        tokio::join!(biased; context.pauses.on_change(|| self.cache.enqueue_all()), controller.run());
    }

    pub(super) fn set_spec(&self, spec: RolloutSpec) {
        let affects_instances = |spec: &RolloutSpec| {
            (spec.operator.metadata.generation, spec.revisions[0].id.clone(), spec.suspended.clone())
        };
        let mut rollout = self.rollout.lock();
        let has_changed = affects_instances(&spec) != affects_instances(&rollout.spec);
        rollout.spec = Arc::new(spec);
        self.grant_slots(&mut rollout);
        if has_changed {
            self.cache.enqueue_all();
            // The revision that was current may now be unused.
            (self.enqueue_operator)();
        }
    }

    /// `None` until the instances have been listed.
    pub(super) fn summary(&self) -> Option<Summary> {
        let rollout = self.rollout.lock();
        rollout.is_listed.then(|| rollout.state.summary(&rollout.spec.revisions[0].id))
    }

    /// `None` until the instances have been listed. It includes the revision that a new instance would get.
    pub(super) fn revisions_in_use(&self) -> Option<BTreeSet<String>> {
        let rollout = self.rollout.lock();
        let current = rollout.spec.revisions[0].id.clone();
        rollout.is_listed.then(|| rollout.state.revisions().into_iter().chain([current]).collect())
    }

    /// `change` returns whether it has changed anything.
    fn update(&self, change: impl FnOnce(&mut Rollout) -> bool) {
        let mut rollout = self.rollout.lock();
        if change(&mut rollout) {
            self.grant_slots(&mut rollout);
            (self.enqueue_operator)();
        }
    }

    fn grant_slots(&self, Rollout { spec, state, is_listed }: &mut Rollout) {
        if *is_listed && spec.is_current {
            state
                .grant_slots(&spec.revisions[0].id, spec.operator.spec.rollout)
                .iter()
                .for_each(|key| self.cache.enqueue(key));
        }
    }

    async fn deploy(
        &self,
        assigned: &AssignedInstance<'_>,
        state: &mut InstanceState,
    ) -> Result<Action, ReconcileError> {
        let patcher = assigned.request.patcher;
        let instance = patcher.object();
        if instance.is_deleted() && self.finalize_without_uninstall(assigned).await? {
            return Ok(Action::AwaitChange);
        }
        let before = InstanceStatus::of(instance);
        let paused = self.context.pauses.reason(&[instance.key().namespace]);
        let paused = paused.map(|why| Outcome::new(Progress::Reconciling, Reason::Paused, why));
        if let Some(why) = assigned.reason_to_suspend().or(paused) {
            state.cache = None;
            return assigned.save(&before.persisted.state, &why).await.map(|()| Action::AwaitChange);
        }
        if !instance.is_deleted() {
            patcher.add_label(INSTANCE, "true").await?;
            patcher.add_finalizer(UNINSTALL).await?;
        }
        let generation = assigned.spec.operator.metadata.generation.unwrap_or_default();
        let has_operator_changed =
            state.operator_generation.replace(generation).is_some_and(|old| old != generation);
        let release = assigned
            .release(has_operator_changed || before.observed_generation != instance.metadata().generation);
        let engine = &self.context.hub.engine;
        let cache = state.cache.get_or_insert_with(|| Box::new(engine.new_cache(assigned.request.enqueue)));
        let reconciled =
            release.reconcile(engine, cache, before.persisted.state, assigned.inputs().await, assigned).await;
        let outcome = &reconciled.outcome;
        let new_revision =
            reconciled.state.deployed().filter(|entry| entry.record_digest != before.persisted.notes_digest);
        if outcome.is_final() {
            patcher.record_event(outcome.severity, outcome.reason, &outcome.message).await;
            patcher.remove_finalizers(&assigned.finalizers()).await?;
        } else if let Some(entry) = new_revision.filter(|_| !instance.is_deleted())
            && let Some(snapshot) =
                engine.snapshot(release.name, patcher.owner(), release.client, cache).await?
            && snapshot.revision == entry.revision
        {
            let set_notes = |status: &mut InstanceStatus| status.set_notes(&snapshot, &entry.record_digest);
            patcher
                .patch_status_fields(Severity::Normal, |stored| InstanceStatus::edit(stored, set_notes))
                .await?;
        }
        Ok(outcome.requeue_after.into())
    }

    /// Removes a deleted instance's finalizer if its release is not to be uninstalled. Returns whether it is gone.
    async fn finalize_without_uninstall(
        &self,
        assigned: &AssignedInstance<'_>,
    ) -> Result<bool, ReconcileError> {
        let patcher = assigned.request.patcher;
        let instance = patcher.object();
        let resource = &patcher.address().resource;
        if !instance.has_finalizer(&assigned.finalizers()) {
            return Ok(true);
        }
        let crd = self.context.cluster.own().get(&crd::address(&resource.plural, &resource.group)).await?;
        let why = match crd {
            _ if assigned.is_suspended() => "it is suspended",
            _ if instance.has_finalizer(&[orphan::FINALIZER]) => "it was deleted with --cascade=orphan",
            _ if windlass_api::decode::check(&instance.json).is_err() => "it cannot be read",
            Some(crd) if !crd.is_terminating() => return Ok(false),
            _ => "its CRD is being deleted",
        };
        let message = if assigned.is_operator_sdks()
            && InstanceStatus::of(instance).persisted.state.history.is_empty()
        {
            format!(
                "nothing is uninstalled, since {why}; what operator-sdk made it the owner of goes with it"
            )
        } else {
            Outcome::orphaned(why).message
        };
        patcher.record_event(Severity::Normal, Reason::Orphaned, &message).await;
        patcher.remove_finalizers(&assigned.finalizers()).await.map(|()| true)
    }
}
