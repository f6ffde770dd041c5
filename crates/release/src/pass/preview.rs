//! What a pass would do with some inputs, found out without doing it.

use std::sync::Arc;

use windlass_api::ReconcileError;
use windlass_api::release::{Operation, Phase};

use super::Pass;
use super::approval::Cause;
use crate::record::Status;
use crate::{Changes, Inputs, PlannedAction, Preview};

impl Pass<'_> {
    pub(crate) async fn preview(mut self, inputs: Inputs) -> Result<Preview, ReconcileError> {
        self.memory.secrets.merge(&inputs.secrets);
        self.memory.secrets.make_public(&inputs.origin.chart);
        let preview = self.foresee(&Arc::new(inputs)).await;
        preview
            .map_err(|fault| ReconcileError { message: self.memory.secrets.message(&fault.message), ..fault })
    }

    async fn foresee(&mut self, inputs: &Arc<Inputs>) -> Result<Preview, ReconcileError> {
        let unchanged = |prospect, revision| Preview {
            prospect,
            revision,
            changes: Changes::default(),
            warnings: Vec::new(),
        };
        self.memory.storage.refresh(&self.site).await?;
        self.forget_lost_revisions().await?;
        let mut mismatch = None;
        if let Some(head) = self.memory.storage.newest().cloned() {
            match self.state.revision(head.revision) {
                Some(entry) if entry.phase != Phase::Failed && self.answers(entry, inputs) => {
                    // For its secrets, which what is planned beside it may show.
                    self.previous().await?;
                    return Ok(unchanged(PlannedAction::Stay, head.revision));
                }
                None if head.status == Status::Deployed => {
                    mismatch = self.mismatch_of(&head, inputs).await?;
                    if mismatch.is_none() {
                        return Ok(unchanged(PlannedAction::TakeOver, head.revision));
                    }
                }
                _ => {}
            }
        }
        if self.site.policy.adopt_only && self.state.deployed().is_none() {
            return Err(self.nothing_to_adopt(mismatch.as_deref()));
        }
        let (operation, prospect) = if self.has_been_deployed() {
            (Operation::Upgrade, PlannedAction::Upgrade)
        } else {
            (Operation::Install, PlannedAction::Install)
        };
        let (draft, plan) = self.prepare(inputs, operation, true).await?;
        let cause = self.cause_in(&plan).or(self.needs_approval(inputs).await?);
        let held = cause.and_then(Cause::explanation).map(|why| format!("the change needs approval: {why}"));
        let secrets = &self.memory.secrets;
        let superseded = mismatch
            .map(|why| format!("another tool's revision is superseded rather than taken over: {why}"));
        Ok(Preview {
            prospect,
            revision: draft.record.revision,
            changes: plan.changes(secrets),
            warnings: superseded
                .iter()
                .chain(&held)
                .chain(&plan.warnings)
                .map(|it| secrets.message(it))
                .collect(),
        })
    }
}
