//! The controller of one ChartOperator's instances.

mod pass;
mod status;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use windlass_api::annotations::INSTANCE;
use windlass_api::chart_operator::OperatorRevision;
use windlass_api::{ChartOperator, Progress, Reason, ReconcileError, orphan};
use windlass_cluster::{Address, Object, Severity, Wake};
use windlass_release::{Outcome, ReleaseCache};

use self::pass::Pass;
use self::status::Status;
use super::census::{Census, Health, Place, Tally};
use super::crd;
use crate::Context;
use crate::instances::{Backoff, Fleet, Instance, Mode, SDK_FINALIZERS, Tender, Visit};
pub(super) use crate::release::FINALIZER as UNINSTALL;
use crate::release::ReleaseReconciler;

/// After a failed write to the instance itself.
const FIRST_BACKOFF: Duration = Duration::from_millis(500);

/// What a ChartOperator asks of its instances.
pub(super) struct Terms {
    pub(super) operator: ChartOperator,
    /// The current one first. There is always that one.
    pub(super) editions: Vec<OperatorRevision>,
    /// Whether the first edition is known to be what the spec names. If not, no instance is moved to it.
    pub(super) is_current: bool,
    /// Why nothing is done for any instance.
    pub(super) resting: Option<Outcome>,
}

pub(super) struct Instances {
    context: Arc<Context>,
    installs: Arc<ReleaseReconciler>,
    fleet: Arc<Fleet>,
    wake_operator: Wake,
    board: Mutex<Board>,
}

struct Board {
    terms: Arc<Terms>,
    census: Census,
    /// Whether the census is whole.
    is_listed: bool,
}

#[derive(Default)]
pub(super) struct Notes {
    memory: Option<ReleaseCache>,
    /// The ChartOperator's generation at the last pass.
    generation: Option<i64>,
    backoff: Backoff,
}

impl Instances {
    pub(super) fn new(
        context: &Arc<Context>,
        installs: &Arc<ReleaseReconciler>,
        fleet: Arc<Fleet>,
        terms: Terms,
        wake: &Wake,
    ) -> Arc<Self> {
        let board = Mutex::new(Board { terms: Arc::new(terms), census: Census::default(), is_listed: false });
        let context = Arc::clone(context);
        let installs = Arc::clone(installs);
        let wake_operator = Arc::clone(wake);
        Arc::new(Self { context, installs, fleet, wake_operator, board })
    }

    /// Runs until dropped.
    pub(super) async fn run(self: Arc<Self>) {
        let namespaces = Vec::from_iter(self.context.settings.watch_namespace.clone());
        let pauses = self.installs.pauses();
        pauses.are_known().await;
        let tending = Arc::clone(&self.fleet).run(&namespaces, "", Arc::clone(&self));
        tokio::join!(tending, pauses.on_change(|| self.fleet.wake_all()));
    }

    pub(super) fn set_terms(&self, terms: Terms) {
        let essence =
            |it: &Terms| (it.operator.metadata.generation, it.editions[0].id.clone(), it.resting.clone());
        let mut board = self.board.lock();
        let is_new = essence(&terms) != essence(&board.terms);
        board.terms = Arc::new(terms);
        self.grant_turns(&mut board);
        if is_new {
            self.fleet.wake_all();
            // The edition that was current may now be unused.
            (self.wake_operator)();
        }
    }

    /// `None` until the instances have been listed.
    pub(super) fn tally(&self) -> Option<Tally> {
        let board = self.board.lock();
        board.is_listed.then(|| board.census.tally(&board.terms.editions[0].id))
    }

    /// `None` until the instances have been listed. It includes the edition that a new instance would get.
    pub(super) fn editions_in_use(&self) -> Option<BTreeSet<String>> {
        let board = self.board.lock();
        let offered = board.terms.editions[0].id.clone();
        board.is_listed.then(|| board.census.editions().into_iter().chain([offered]).collect())
    }

    /// `change` says whether it has changed anything.
    fn update(&self, change: impl FnOnce(&mut Board) -> bool) {
        let mut board = self.board.lock();
        if change(&mut board) {
            self.grant_turns(&mut board);
            (self.wake_operator)();
        }
    }

    fn grant_turns(&self, Board { terms, census, is_listed }: &mut Board) {
        if *is_listed && terms.is_current {
            for (namespace, name) in census.grant_turns(&terms.editions[0].id, terms.operator.spec.rollout) {
                self.fleet.wake(&self.fleet.resource().at(&namespace, &name));
            }
        }
    }

    async fn reconcile(
        &self,
        pass: &Pass<'_>,
        notes: &mut Notes,
        wake: &Wake,
    ) -> Result<Option<Duration>, ReconcileError> {
        let instance = pass.instance;
        let is_deleted = pass.instance.object().is_terminating();
        if is_deleted && self.let_go_untouched(pass).await? {
            return Ok(None);
        }
        let before = Status::of(instance.object());
        let paused = self.installs.pauses().within(std::slice::from_ref(&instance.address.namespace));
        let paused = paused.map(|why| Outcome::new(Progress::Reconciling, Reason::Paused, why));
        if let Some(why) = pass.reason_to_rest().or(paused) {
            notes.memory = None;
            return pass.save(&before.memo.state, &why).await.map(|()| None);
        }
        if !is_deleted {
            instance.add_label(INSTANCE).await?;
            instance.add_finalizer(UNINSTALL).await?;
        }
        let generation = pass.terms.operator.metadata.generation.unwrap_or_default();
        let has_new_terms = notes.generation.replace(generation).is_some_and(|old| old != generation);
        let has_new_spec = before.observed_generation != instance.object()["metadata"]["generation"].as_i64();
        let order = pass.order(has_new_terms || has_new_spec);
        let memory = notes.memory.get_or_insert_with(|| self.installs.engine().memory(wake));
        let ended =
            order.carry_out(self.installs.engine(), memory, before.memo.state, pass.inputs(), pass).await;
        if ended.outcome.is_final() {
            instance.record_event(ended.outcome.severity, ended.outcome.reason, &ended.outcome.message).await;
            instance.remove_finalizers(&pass.finalizers()).await?;
        } else if let Some(entry) =
            ended.state.deployed().filter(|it| !is_deleted && it.record_digest != before.memo.noted)
        {
            let release =
                self.installs.engine().snapshot(order.name, instance.owner(), order.actor, memory).await?;
            if let Some(release) = release.filter(|it| it.revision == entry.revision) {
                instance
                    .edit_status(|stored| Status::edit(stored, |it| it.note(&release, &entry.record_digest)))
                    .await?;
            }
        }
        Ok(ended.outcome.again)
    }

    /// Lets a deleted instance go if its release is not to be uninstalled. Says whether it did.
    async fn let_go_untouched(&self, pass: &Pass<'_>) -> Result<bool, ReconcileError> {
        let instance = pass.instance;
        let resource = self.fleet.resource();
        if !instance.has_finalizer(&pass.finalizers()) {
            return Ok(true);
        }
        let crd = self.context.cluster.own().get(&crd::address(&resource.plural, &resource.group)).await?;
        let why = match crd {
            _ if pass.is_suspended() => "it is suspended",
            _ if instance.has_finalizer(&[orphan::FINALIZER]) => "it was deleted with --cascade=orphan",
            _ if windlass_api::decode::check(instance.object()).is_err() => "it cannot be read",
            Some(crd) if !crd.is_terminating() => return Ok(false),
            _ => "its CRD is being deleted",
        };
        let message =
            if pass.is_operator_sdks() && Status::of(instance.object()).memo.state.history.is_empty() {
                format!(
                    "nothing is uninstalled, since {why}; what operator-sdk made it the owner of goes with it"
                )
            } else {
                format!("its objects and records are left in place, since {why}")
            };
        instance.record_event(Severity::Normal, Reason::Orphaned, &message).await;
        instance.remove_finalizers(&pass.finalizers()).await.map(|()| true)
    }
}

impl Tender for Instances {
    type Notes = Notes;

    async fn tend(&self, Visit { instance, wake, .. }: Visit<'_>, notes: &mut Notes) -> Option<Duration> {
        let place = place_of(&instance.address);
        let (terms, assignment) = {
            let board = self.board.lock();
            (Arc::clone(&board.terms), board.census.0.get(&place)?.assignment.clone())
        };
        let pass = Pass { context: &self.context, instance, terms: &terms, assignment };
        let again = match self.reconcile(&pass, notes, wake).await {
            Ok(again) => {
                notes.backoff.reset();
                again
            }
            Err(fault) => {
                tracing::warn!(object = %instance.address, reason = %fault.reason, "a pass was cut short");
                Some(notes.backoff.after_failure(FIRST_BACKOFF, self.context.settings.max_backoff))
            }
        };
        if let Ok(latest) = instance.latest().await {
            let now = Status::of(&latest).standing(&latest);
            self.update(|board| {
                let Some(old) = board.census.0.get_mut(&place) else { return false };
                // A turn may have been granted meanwhile, or not be in status yet.
                let is_up_to_date = old.assignment.edition == now.assignment.edition;
                let is_news = *old != now && (is_up_to_date || now.health == Health::Deleting);
                if is_news {
                    *old = now;
                }
                is_news
            });
        }
        again
    }

    fn arrived(&self, object: &Value) {
        let mut standing = Status::of(object).standing(object);
        // One that operator-sdk has installed runs workloads, and so waits for a turn like any other.
        let is_new = !object
            .items("/metadata/finalizers")
            .iter()
            .any(|it| SDK_FINALIZERS.iter().any(|name| it == name));
        self.update(|Board { terms, census, .. }| {
            if is_new {
                standing.assignment.edition.get_or_insert_with(|| terms.editions[0].id.clone());
            }
            census.0.insert((object.namespace().to_owned(), object.name().to_owned()), standing);
            true
        });
    }

    fn listed(&self) {
        self.update(|board| !std::mem::replace(&mut board.is_listed, true));
    }

    async fn left(&self, instance: &Instance) {
        self.update(|board| board.census.0.remove(&place_of(&instance.address)).is_some());
    }
}

fn place_of(address: &Address) -> Place {
    (address.namespace.clone(), address.name.clone())
}
