//! What one pass writes to its ChartOperator.

use serde::Deserialize;
use serde_json::{Value, json};
use windlass_api::chart_operator::{ChartOperatorStatus, OperatorRevision};
use windlass_api::{ChartOperator, Progress, Reason, ReconcileError};
use windlass_release::{Outcome, Secrets};

use super::census::Tally;
use crate::instances::Instance;

pub(super) struct Report<'a> {
    pub(super) instance: &'a Instance,
    pub(super) operator: &'a ChartOperator,
}

impl Report<'_> {
    pub(super) fn editions(&self) -> &[OperatorRevision] {
        self.operator.status.as_ref().map_or(&[], |status| &status.editions)
    }

    /// Says whether they have changed.
    pub(super) async fn keep_editions(&self, editions: &[OperatorRevision]) -> Result<bool, ReconcileError> {
        if editions == self.editions() {
            return Ok(false);
        }
        let is_new = editions.first().map(|it| &it.id) != self.editions().first().map(|it| &it.id);
        let keep = |status: &mut ChartOperatorStatus| {
            status.editions = editions.to_vec();
            if is_new {
                let message = "there is a new edition";
                let generation = self.operator.metadata.generation;
                status.conditions.report(Progress::Reconciling, Reason::RollingOut, message, generation);
            }
        };
        self.edit(keep).await.map(|()| true)
    }

    pub(super) async fn show(
        &self,
        outcome: &Outcome,
        tally: Option<&Tally>,
        caution: Option<&ReconcileError>,
    ) -> Result<(), ReconcileError> {
        let generation = self.operator.metadata.generation;
        let message = Secrets::default().message(&outcome.message);
        let show = |status: &mut ChartOperatorStatus| {
            status.observed_generation = generation;
            status.instances = tally.map(|tally| tally.counts).or(status.instances);
            status.conditions.report(outcome.progress, outcome.reason, &message, generation);
            match caution {
                Some(caution) => {
                    status.conditions.set("Held", true, caution.reason, &caution.message, generation);
                }
                None => status.conditions.remove("Held"),
            }
        };
        self.edit(show).await?;
        let before = self.operator.status.as_ref().and_then(|status| status.conditions.get("Ready"));
        if before.is_none_or(|before| before.reason != outcome.reason.to_string()) {
            self.instance.record_event(outcome.severity, outcome.reason, &message).await;
        }
        Ok(())
    }

    async fn edit(&self, edit: impl Fn(&mut ChartOperatorStatus)) -> Result<(), ReconcileError> {
        let typed = |stored: &mut Value| {
            let mut status = ChartOperatorStatus::deserialize(&*stored).unwrap_or_default();
            edit(&mut status);
            *stored = json!(status);
        };
        self.instance.edit_status(typed).await
    }
}

/// Some faults only mean that it is too early.
pub(super) fn waiting_or_failed(fault: &ReconcileError) -> Outcome {
    match fault.reason {
        Reason::Syncing | Reason::Uploading | Reason::KindNotServed => {
            Outcome::new(Progress::Reconciling, fault.reason, fault.message.clone())
        }
        _ => fault.clone().into(),
    }
}
