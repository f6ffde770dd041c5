//! Restoring an earlier revision, after a failure or because a person asks. Only trusted records are restored.

use std::sync::Arc;

use windlass_api::release::{Operation, Phase, Revision};
use windlass_api::{Reason, ReconcileError};
use windlass_cluster::Severity;

use super::begin::new_entry;
use super::{Pass, Step};
use crate::draft::Draft;

impl Pass<'_> {
    pub(super) async fn recover(&mut self) -> Result<Step, ReconcileError> {
        let Some(base) = self.state.deployed().cloned() else { return self.undo_creation().await };
        let Some(record) = self.trusted(&base).await? else {
            self.state.history.retain(|entry| entry.revision != base.revision);
            self.record_event(Severity::Warning, Reason::RollbackRefused, &rewritten(&base).message).await;
            return Ok(Step::Again);
        };
        let manifest = self.site.manifest(&record, &[], &mut self.memory.secrets).await?;
        let entry =
            Revision { inputs_digest: base.inputs_digest.clone(), ..restoring(&base, self.site.clock.now()) };
        self.begin(entry, Arc::unwrap_or_clone(record), &self.salt_of(&base), manifest, &[]).await?;
        Ok(Step::Again)
    }

    pub(super) async fn roll_back_as_asked(&mut self) -> Result<Step, ReconcileError> {
        if let Some(hold) = self.wait_for_running_work().await? {
            (self.hold, self.asks.rollback) = (Some(hold), None);
            return Ok(Step::Again);
        }
        let request = self.asks.rollback.clone().unwrap_or_default();
        match self.restore(&request).await {
            Err(fault) if self.may_pass(&fault) => return Err(fault),
            Err(fault) => {
                self.state.history.pop_if(|entry| {
                    entry.phase == Phase::Pending && entry.request.as_ref() == Some(&request)
                });
                self.state.handled.rollback = Some(request);
                self.record_event(
                    Severity::Warning,
                    Reason::RollbackRefused,
                    &format!("cannot roll back: {fault}"),
                )
                .await;
            }
            Ok(()) => {}
        }
        Ok(Step::Again)
    }

    async fn restore(&mut self, request: &str) -> Result<(), ReconcileError> {
        let wanted = self.named_by(request)?;
        let record = self.trusted(&wanted).await?.ok_or_else(|| rewritten(&wanted))?;
        let draft = Draft::copy_of(record);
        let plan = self.plan(&draft, Operation::Rollback, false).await?;
        // It stands in for the inputs as they are, and so holds until they change.
        let salt = self.salt_of(&wanted);
        let last_known = || {
            self.state
                .history
                .iter()
                .rfind(|it| it.restores.is_none() || it.request.is_some())?
                .inputs_digest
                .clone()
        };
        let inputs_digest = self.inputs.as_ref().map(|inputs| inputs.digest(&salt)).or_else(last_known);
        let entry = Revision {
            inputs_digest,
            request: Some(request.to_owned()),
            ..restoring(&wanted, self.site.clock.now())
        };
        self.state.handled.rollback = Some(request.to_owned());
        let failure = self.state.failure.take();
        let begun = self.begin(entry, Arc::unwrap_or_clone(draft.record), &salt, plan.manifest, &[]).await;
        begun.inspect_err(|_| (self.state.failure, self.state.handled.rollback) = (failure, None))
    }

    fn named_by(&self, request: &str) -> Result<Revision, ReconcileError> {
        let refuse = |why: String| ReconcileError::terminal(Reason::RollbackRefused, why);
        let wanted = request.split('@').next().unwrap_or_default().trim();
        if wanted.eq_ignore_ascii_case("previous") {
            let previous = self.state.previous().cloned();
            return previous
                .ok_or_else(|| refuse("no earlier, different revision in the history has succeeded".into()));
        }
        let number =
            wanted.parse().map_err(|_| refuse(format!("{wanted:?} is neither a revision nor `previous`")))?;
        let found = self
            .state
            .revision(number)
            .ok_or_else(|| refuse(format!("revision {number} is not in status.history")))?;
        Some(found)
            .filter(|entry| entry.has_succeeded())
            .cloned()
            .ok_or_else(|| refuse(format!("revision {number} never succeeded")))
    }

    fn salt_of(&self, entry: &Revision) -> String {
        self.memory.storage.head(entry.revision).map(|head| head.salt().to_owned()).unwrap_or_default()
    }
}

fn restoring(earlier: &Revision, now: jiff::Timestamp) -> Revision {
    Revision { restores: Some(earlier.revision), ..new_entry(Operation::Rollback, &earlier.origin, now) }
}

fn rewritten(entry: &Revision) -> ReconcileError {
    let message =
        format!("the record of revision {} has been rewritten, so it is not restored", entry.revision);
    ReconcileError::terminal(Reason::RollbackRefused, message)
}
