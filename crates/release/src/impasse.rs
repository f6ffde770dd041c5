//! Giving up on an uninstall, so that no finalizer stays for ever.

use std::time::{Duration, Instant};

use windlass_api::release::State;
use windlass_api::{Reason, ReconcileError};
use windlass_task::Clock;

use crate::objects::Key;
use crate::outcome::some_of;
use crate::{Outcome, ReleaseName};

/// The clock of an uninstall that cannot go on. A new one has not started.
#[derive(Default)]
pub struct AbandonTimer {
    clock: Clock,
    since: Option<Instant>,
}

impl AbandonTimer {
    pub(crate) fn new(clock: &Clock) -> Self {
        Self { clock: clock.clone(), since: None }
    }

    /// Fails with the fault until it has lasted for `patience`. Then the outcome is final, and lists what is left.
    pub fn face(
        &mut self,
        fault: &ReconcileError,
        patience: Duration,
        name: &ReleaseName,
        state: &State,
    ) -> Result<Outcome, ReconcileError> {
        if patience == Duration::MAX {
            return Err(fault.clone());
        }
        if self.clock.since(*self.since.get_or_insert(self.clock.instant())) < patience {
            let patience = windlass_api::Duration(patience);
            return Err(ReconcileError {
                message: format!("{fault}\nthe uninstall is abandoned if this lasts {patience}"),
                ..*fault
            });
        }
        let objects = state.inventory.iter().filter_map(|entry| Key::parse(entry)).map(|key| key.to_string());
        let leftovers: Vec<_> =
            objects.chain([format!("the records in {}", name.storage_namespace)]).collect();
        let message =
            format!("the uninstall is abandoned, leaving {}\n{fault}", some_of(&leftovers, 40, ", "));
        Ok(ReconcileError::terminal(Reason::Abandoned, message).into())
    }
}
