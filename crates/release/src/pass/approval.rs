//! Holding a change until someone has approved its plan.

use std::sync::Arc;

use windlass_api::annotations::APPROVE;
use windlass_api::release::{Approval, HeldPlan, Operation};
use windlass_api::{Fault, Progress, Reason};
use windlass_cluster::Severity;

use super::Pass;
use super::standing::chart;
use crate::draft::Draft;
use crate::plan::{Held, Plan};
use crate::{Inputs, Outcome, digest};

/// How many of a plan's objects and hooks status names.
const NAMED_IN_STATUS: usize = 20;

impl Pass<'_> {
    /// What to add to the message, if a change must be approved.
    pub(super) async fn needs_approval(&mut self, inputs: &Inputs) -> Result<Option<&'static str>, Fault> {
        let unknown =
            self.memory.ledger.newest().filter(|head| self.state.revision(head.revision).is_none()).cloned();
        if let Some(head) = unknown.filter(|_| !self.site.policy.inherits)
            && let Some(record) = self.memory.ledger.read(&self.site, head.revision).await?
            && let Some(made_from) = record.marks.as_ref().and_then(|marks| marks.inputs.as_ref())
            && *made_from != inputs.digest(head.salt())
        {
            return Ok(Some(
                " (Windlass made the newest revision from other inputs, so this spec may be an old copy)",
            ));
        }
        Ok((self.site.policy.approval == Approval::Manual).then_some(""))
    }

    /// The held draft, once its plan is approved and still true. Until then the change is on hold.
    pub(super) async fn approved(
        &mut self,
        inputs: &Arc<Inputs>,
        operation: Operation,
        why: &str,
    ) -> Result<Option<(Draft, Plan)>, Fault> {
        if let Some(summary) = self.state.plan.clone() {
            let is_approved = self.asks.approve.as_deref().map(str::trim) == Some(&summary.digest);
            let held = self.site.held_plan(&summary.digest).await?.filter(|held| {
                held.inputs == inputs.digest(&held.salt)
                    && held.draft.record.revision == self.memory.ledger.next_revision()
            });
            if let Some(held) = held {
                if !is_approved {
                    self.hold = Some(awaiting(inputs, &summary, why));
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
                self.announce(Severity::Warning, Reason::PlanStale, &message).await;
            }
        }
        let summary = self.hold_new_plan(inputs, operation).await?;
        self.hold = Some(awaiting(inputs, &summary, why));
        self.state.plan = Some(summary);
        Ok(None)
    }

    async fn hold_new_plan(&mut self, inputs: &Arc<Inputs>, operation: Operation) -> Result<HeldPlan, Fault> {
        let (draft, plan) = self.prepare(inputs, operation, true).await?;
        let (salt, secrets) = (digest::new_salt(), &self.memory.secrets);
        let held = Held { inputs: inputs.digest(&salt), salt, draft, fingerprint: plan.fingerprint() };
        Ok(HeldPlan {
            digest: self.site.hold_plan(held, &plan.text(secrets)).await?,
            secret: self.site.plan_address().name,
            summary: plan.summary(),
            changes: plan.headlines().take(NAMED_IN_STATUS).map(|line| secrets.message(&line)).collect(),
        })
    }
}

fn awaiting(inputs: &Inputs, plan: &HeldPlan, why: &str) -> Outcome {
    let HeldPlan { digest, summary, .. } = plan;
    let message = format!(
        "{} is held{why}: {summary}; to go ahead, annotate with {APPROVE}={digest}",
        chart(&inputs.origin)
    );
    Outcome::new(Progress::Reconciling, Reason::AwaitingApproval, message)
}
