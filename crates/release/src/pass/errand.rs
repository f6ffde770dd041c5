//! Rolling out a revision for another process, which prepared it and will conclude it.

use windlass_api::{Progress, Reason, ReconcileError};

use super::{Pass, Step};
use crate::Outcome;
use crate::decide::{Action, decide};
use crate::record::Status;

impl Pass<'_> {
    /// The outcome is ready once the record says that the revision is deployed, and stalled if it never will.
    pub(super) async fn run_errand(&mut self) -> Result<Outcome, ReconcileError> {
        let mut action = decide(self.observe().await?);
        if action == Action::RollOut {
            if let Step::Stop(waiting) = self.roll_out().await? {
                return Ok(waiting);
            }
            action = decide(self.observe().await?);
        }
        let Some(entry) = self.state.pending().cloned().filter(|_| action == Action::Conclude) else {
            return Ok(ReconcileError::terminal(
                Reason::Interrupted,
                "the revision's record has been changed by another",
            )
            .into());
        };
        if self.memory.storage.head(entry.revision).is_some_and(|head| head.status == Status::Deployed) {
            let message = format!("revision {} is deployed", entry.revision);
            return Ok(Outcome::new(Progress::Ready, entry.operation.under_way(), message));
        }
        Ok(ReconcileError { transient: false, ..self.recorded_fault(&entry).await? }.into())
    }
}
