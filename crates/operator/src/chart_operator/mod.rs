//! The ChartOperator controller: a chart and a kind in, a CRD and a controller for its instances out.
//!
//! ```text
//! ChartOperator ─► Edition ─► CRD
//!       ▲             └─────► Terms ─► Census ─ turns ─► each instance ─► the release engine
//!       └─────────── counts ─────────────┘ ◄─ how it stands ──┘
//! ```
//!
//! An edition is in the ChartOperator's status before any instance gets it, and in the instance's before its
//! revision starts. So a rollout carries on after a restart.

mod census;
mod crd;
mod definition;
mod deletion;
mod edition;
mod instances;
mod report;
mod values;

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use serde::Deserialize;
use tokio_util::task::AbortOnDropHandle;
use windlass_api::annotations::{SUSPEND, is_on};
use windlass_api::chart_operator::{ChartOperatorStatus, OperatorRevision};
use windlass_api::decode::{self, readable_part};
use windlass_api::{ChartOperator, Progress, Reason, ReconcileError};
use windlass_cluster::{Object, Resource, Wake};
use windlass_release::Outcome;

use self::definition::Definition;
use self::edition::Subscription;
use self::instances::{Instances, Terms};
use self::report::Report;
use crate::Context;
use crate::controller::report_undecodable;
use crate::instances::{Backoff, Fleet, Instance, Tender, Visit};
use crate::release::ReleaseReconciler;

const FINALIZER: &str = "windlass.dev/instances";
const WORKERS: usize = 4;
const FIRST_BACKOFF: Duration = Duration::from_millis(250);

pub(crate) struct ChartOperators {
    context: Arc<Context>,
    installs: Arc<ReleaseReconciler>,
    fleet: Arc<Fleet>,
}

#[derive(Default)]
pub(crate) struct Notes {
    subscription: Option<Subscription>,
    definition: Option<Definition>,
    service: Option<Service>,
    backoff: Backoff,
}

/// The controller of one kind's instances, which runs while this lives.
struct Service {
    instances: Arc<Instances>,
    task: AbortOnDropHandle<()>,
}

impl ChartOperators {
    pub(crate) fn new(context: &Arc<Context>, installs: &Arc<ReleaseReconciler>) -> Arc<Self> {
        let fleet = Fleet::new(Resource::of::<ChartOperator>(), context.cluster.own(), WORKERS);
        let served = context.settings.watch_namespace.clone();
        fleet.report_to(&context.settings.monitor, "ChartOperator", move |object| {
            readable_part(object).is_some_and(|operator| is_served(served.as_deref(), &operator))
        });
        Arc::new(Self { context: Arc::clone(context), installs: Arc::clone(installs), fleet })
    }

    /// Runs until dropped.
    pub(crate) async fn run(self: Arc<Self>) {
        self.context.guard.checked().await;
        let guard = self.context.guard.on_change(|| self.fleet.wake_all());
        tokio::join!(guard, Arc::clone(&self.fleet).run(&[], "", Arc::clone(&self)));
    }

    fn serves(&self, operator: &ChartOperator) -> bool {
        is_served(self.context.settings.watch_namespace.as_deref(), operator)
    }

    async fn reconcile(
        &self,
        report: &Report<'_>,
        notes: &mut Notes,
        wake: &Wake,
    ) -> Result<(), ReconcileError> {
        let operator = report.operator;
        let is_deleted = operator.metadata.deletion_timestamp.is_some();
        if is_deleted && self.let_go(report, notes).await? {
            return Ok(());
        }
        if !is_deleted {
            report.instance.add_finalizer(FINALIZER).await?;
        }
        let undecodable = decode::check(report.instance.object()).err().map(|error| {
            Outcome::from(
                ReconcileError::from(error).within(format_args!("ChartOperator {}", operator.name_any())),
            )
        });
        let resting = undecodable.or_else(|| self.reason_to_rest(operator));
        let edition = match &resting {
            Some(why) => Err(ReconcileError::terminal(why.reason, why.message.clone())),
            None => self.offer(operator, notes, wake).await,
        };
        // Whatever is wrong with the new edition, instances keep those that they have.
        let in_use = notes.service.as_ref().and_then(|service| service.instances.editions_in_use());
        let editions = edition::updated(report.editions(), edition.as_ref().ok(), in_use.as_ref());
        if report.keep_editions(&editions).await? {
            self.context.catalogue.sweep_soon();
        }
        let is_current = edition.is_ok();
        let terms = Terms { operator: operator.clone(), editions, is_current, resting: resting.clone() };
        let served = self.serve(terms, notes, wake).await;
        if let Some(why) = resting {
            return report.show(&why, None, None).await;
        }
        let tally = notes.service.as_ref().and_then(|service| service.instances.tally());
        let caution = notes.subscription.as_ref().and_then(Subscription::caution);
        match (edition.and_then(|edition| served.map(|()| edition)), tally) {
            (_, Some(tally)) if is_deleted => {
                report.show(&tally.awaiting_deletion(), Some(&tally), None).await
            }
            (Ok(edition), Some(tally)) => {
                report.show(&tally.outcome(operator, &edition), Some(&tally), caution.as_ref()).await
            }
            // The listing wakes it.
            (Ok(_), None) => Ok(()),
            (Err(fault), tally) => {
                report.show(&report::waiting_or_failed(&fault), tally.as_ref(), None).await?;
                if fault.transient { Err(fault) } else { Ok(()) }
            }
        }
    }

    fn reason_to_rest(&self, operator: &ChartOperator) -> Option<Outcome> {
        if is_on(operator.annotations(), SUSPEND) {
            let message = format!("ChartOperator {} has the annotation {SUSPEND}", operator.name_any());
            return Some(Outcome::new(Progress::Reconciling, Reason::Suspended, message));
        }
        self.context.guard.in_force().err().map(Outcome::from)
    }

    /// The edition that the spec names now, once the kind is defined for it.
    async fn offer(
        &self,
        operator: &ChartOperator,
        notes: &mut Notes,
        wake: &Wake,
    ) -> Result<OperatorRevision, ReconcileError> {
        self.check_for_elder(operator)?;
        let edition = Subscription::resolve(&mut notes.subscription, &self.context, operator, wake).await?;
        let definition =
            notes.definition.get_or_insert_with(|| Definition::new(self.installs.engine().follower(wake)));
        definition.establish(&self.context, operator, &edition).await?;
        Ok(edition)
    }

    /// Of several ChartOperators for one kind, the first serves it.
    fn check_for_elder(&self, operator: &ChartOperator) -> Result<(), ReconcileError> {
        // Times are in whole seconds, and one that has been at work must not give way to a twin.
        let rank = |it: &ChartOperator| {
            (
                it.status.as_ref().is_none_or(|it| it.editions.is_empty()),
                it.creation_timestamp(),
                it.name_any(),
            )
        };
        let api = &operator.spec.api;
        let others = self.fleet.objects().into_iter().filter(|other| other.name() != operator.name_any());
        let elder = others.filter_map(|other| readable_part::<ChartOperator>(&other)).find(|other| {
            (&other.spec.api.group, &other.spec.api.kind) == (&api.group, &api.kind)
                && self.serves(other)
                && rank(other) < rank(operator)
        });
        let taken =
            |elder: ChartOperator| format!("ChartOperator {} serves {} already", elder.name_any(), api.kind);
        elder.map_or(Ok(()), |elder| Err(ReconcileError::terminal(Reason::CrdConflict, taken(elder))))
    }

    /// Hands the terms to the controller of the instances, which is started if it can be.
    async fn serve(&self, terms: Terms, notes: &mut Notes, wake: &Wake) -> Result<(), ReconcileError> {
        if terms.editions.is_empty() || self.check_for_elder(&terms.operator).is_err() {
            notes.service = None;
            return Ok(());
        }
        if let Some(service) = &notes.service {
            service.instances.set_terms(terms);
            return Ok(());
        }
        let unserved = || ReconcileError::transient(Reason::KindNotServed, "its CRD is not established yet");
        let resource = self.resource_of(&terms.operator).await?.ok_or_else(unserved)?;
        self.check_rights(&resource).await?;
        let settings = &self.context.settings;
        let kind = format!("{}.{}", resource.kind, resource.group);
        let fleet = Fleet::new(resource, self.context.cluster.own(), settings.workers.into());
        fleet.report_to(&settings.monitor, &kind, |_| true);
        let instances = Instances::new(&self.context, &self.installs, fleet, terms, wake);
        let task = AbortOnDropHandle::new(tokio::spawn(Arc::clone(&instances).run()));
        notes.service = Some(Service { instances, task });
        Ok(())
    }
}

/// An operator that watches one namespace serves the ChartOperators whose charts come from there.
fn is_served(watched: Option<&str>, operator: &ChartOperator) -> bool {
    watched.is_none_or(|namespace| namespace == operator.spec.source_namespace())
}

impl Tender for ChartOperators {
    type Notes = Notes;

    async fn tend(&self, Visit { instance, wake, .. }: Visit<'_>, notes: &mut Notes) -> Option<Duration> {
        // The readable part of a spec is enough to tell the instances why they wait. It is never offered to them.
        let operator = readable_part::<ChartOperator>(instance.object());
        if operator.as_ref().is_some_and(|operator| !self.serves(operator)) {
            *notes = Notes::default();
            return None;
        }
        let has_readable_status =
            Option::<ChartOperatorStatus>::deserialize(&instance.object()["status"]).is_ok();
        let Some(operator) = operator.filter(|_| has_readable_status) else {
            *notes = Notes::default();
            return report_undecodable(&self.context.cluster.own(), &instance.address, |_| true).await;
        };
        let Err(fault) = self.reconcile(&Report { instance, operator: &operator }, notes, wake).await else {
            notes.backoff.reset();
            return None;
        };
        tracing::debug!(object = %instance.address, reason = %fault.reason, "a pass was cut short");
        Some(notes.backoff.after_failure(FIRST_BACKOFF, self.context.settings.max_backoff))
    }

    /// Another may have waited for its kind.
    async fn left(&self, _operator: &Instance) {
        self.fleet.wake_all();
    }
}
