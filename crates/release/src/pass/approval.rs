//! Holding a change until someone has approved its plan.

use std::collections::BTreeSet;
use std::sync::Arc;

use windlass_api::annotations::APPROVE;
use windlass_api::release::{Approval, Operation, PendingPlan};
use windlass_api::{Progress, Reason, ReconcileError};
use windlass_cluster::Severity;

use super::Pass;
use super::standing::chart;
use crate::draft::Draft;
use crate::plan::{Entry, Held, Plan, Verb};
use crate::{Inputs, Outcome, Owner, digest};

/// How many of a plan's objects and hooks status names.
const NAMED_IN_STATUS: usize = 20;

/// Why a change must be approved.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    Policy,
    OldCopy,
    OtherChart,
    EmptyRender,
    TakesApproved,
}

impl Cause {
    pub(super) fn explanation(self) -> Option<&'static str> {
        match self {
            Self::Policy => None,
            Self::OldCopy => {
                Some("Windlass made the newest revision from other inputs, so this spec may be an old copy")
            }
            Self::OtherChart => Some("the release of this name that is installed is of another chart"),
            Self::EmptyRender => Some("it has no objects, and the release has some"),
            Self::TakesApproved => Some("it takes objects from a release that has manual approval"),
        }
    }
}

impl Pass<'_> {
    /// Why a change must be approved, as far as that is known before it is rendered.
    pub(super) async fn needs_approval(&mut self, inputs: &Inputs) -> Result<Option<Cause>, ReconcileError> {
        let unknown =
            self.memory.storage.newest().filter(|head| self.state.revision(head.revision).is_none()).cloned();
        if let Some(head) = unknown.filter(|_| !self.site.policy.inherits)
            && let Some(record) = self.memory.storage.read(&self.site, head.revision).await?
        {
            let is_own = head.owner() == Some(&Owner::token(&self.site.owner.address));
            let made_from = record.marks.as_ref().and_then(|marks| marks.inputs.as_ref());
            if is_own && made_from.is_some_and(|made_from| *made_from != inputs.digest(head.salt())) {
                return Ok(Some(Cause::OldCopy));
            }
            if self.state.history.is_empty()
                && self.has_been_deployed()
                && record.chart_name().0 != inputs.origin.chart
            {
                return Ok(Some(Cause::OtherChart));
            }
        }
        if self.site.policy.approval == Approval::Manual {
            return Ok(Some(Cause::Policy));
        }
        Ok(self.state.inherits_approval.then_some(Cause::TakesApproved))
    }

    /// Once the resource that has the release's name has gone, nothing says that it had manual approval.
    pub(super) fn note_approval_of_owner(&mut self) {
        self.state.inherits_approval |= self.host.has_manual_approval(&self.site.name.signature());
    }

    /// Why a change must be approved, if only its plan shows that.
    pub(super) fn cause_in(&self, plan: &Plan) -> Option<Cause> {
        let others: BTreeSet<_> =
            plan.entries.iter().filter_map(|entry| entry.taken_from.as_deref()).collect();
        if others.into_iter().any(|release| self.host.has_manual_approval(release)) {
            return Some(Cause::TakesApproved);
        }
        self.removes_everything(plan).then_some(Cause::EmptyRender)
    }

    /// Whether a change would leave a release that has objects with none, which is nearly always a mistake.
    fn removes_everything(&self, plan: &Plan) -> bool {
        let is_lost = |entry: &Entry| matches!(entry.verb, Verb::Delete | Verb::Retain);
        !self.site.policy.unattended && plan.manifest.keys.is_empty() && plan.entries.iter().any(is_lost)
    }

    /// The held draft, once its plan is approved and still true. Until then the change is on hold.
    pub(super) async fn approved(
        &mut self,
        inputs: &Arc<Inputs>,
        operation: Operation,
        cause: Cause,
    ) -> Result<Option<(Draft, Plan)>, ReconcileError> {
        if let Some(summary) = self.state.plan.clone() {
            let is_approved = self.asks.approve.as_deref().map(str::trim) == Some(&summary.digest);
            let held = self.site.held_plan(&summary.digest).await?.filter(|held| {
                held.inputs == inputs.digest(&held.salt) && held.draft.record.revision == self.next_revision()
            });
            if let Some(held) = held {
                if !is_approved {
                    self.hold = Some(awaiting(inputs, &summary, cause));
                    return Ok(None);
                }
                let plan = self.plan(&held.draft, operation, true).await?;
                if plan.fingerprint() == held.fingerprint && self.site.lookups_stand(&held.draft).await? {
                    return Ok(Some((held.draft, plan)));
                }
            }
            self.site.drop_plan().await?;
            self.state.plan = None;
            if is_approved {
                let message = format!(
                    "the plan {} no longer says what would happen, and is not applied",
                    summary.digest
                );
                self.record_event(Severity::Warning, Reason::PlanStale, &message).await;
            }
        }
        let summary = self.hold_new_plan(inputs, operation, cause).await?;
        self.hold = Some(awaiting(inputs, &summary, cause));
        self.state.plan = Some(summary);
        Ok(None)
    }

    async fn hold_new_plan(
        &mut self,
        inputs: &Arc<Inputs>,
        operation: Operation,
        cause: Cause,
    ) -> Result<PendingPlan, ReconcileError> {
        let (draft, plan) = self.prepare(inputs, operation, true).await?;
        let salt = digest::new_salt();
        let secrets = &self.memory.secrets;
        let held = Held { inputs: inputs.digest(&salt), salt, draft, fingerprint: plan.fingerprint() };
        Ok(PendingPlan {
            digest: self.site.hold_plan(held, &plan.text(secrets)).await?,
            secret: self.site.plan_address().name,
            summary: plan.summary(),
            changes: plan.headlines().take(NAMED_IN_STATUS).map(|line| secrets.message(&line)).collect(),
            suspect: cause != Cause::Policy || self.removes_everything(&plan),
        })
    }
}

fn awaiting(inputs: &Inputs, plan: &PendingPlan, cause: Cause) -> Outcome {
    let why = cause.explanation().map(|why| format!(" ({why})")).unwrap_or_default();
    let PendingPlan { digest, summary, .. } = plan;
    let message = format!(
        "{} is held{why}: {summary}; to go ahead, annotate with {APPROVE}={digest}",
        chart(&inputs.origin)
    );
    Outcome::new(Progress::Reconciling, Reason::AwaitingApproval, message)
}
