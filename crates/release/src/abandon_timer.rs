//! Giving up on an uninstall, so that no finalizer stays for ever.

use std::time::{Duration, Instant};

use windlass_api::release::State;
use windlass_api::{Reason, ReconcileError};
use windlass_task::Clock;

use crate::objects::Key;
use crate::outcome::some_of;
use crate::{Classify, ErrorClass, Outcome, OutcomeKind, ReleaseName};

const LOST_RIGHTS: &str = "\nhint: if its service account or binding was deleted first, as by `kubectl delete -f` of a \
    folder, apply those again; to leave the objects in place instead, set the annotation windlass.dev/suspend to true";

/// Measures how long an uninstall has been unable to go on. A new timer has not started.
#[derive(Default)]
pub struct AbandonTimer {
    clock: Clock,
    since: Option<Instant>,
}

impl AbandonTimer {
    pub(crate) fn new(clock: &Clock) -> Self {
        Self { clock: clock.clone(), since: None }
    }

    /// Returns the error until it has lasted for `timeout`. After that the outcome is final, and lists what is left.
    pub fn check(
        &mut self,
        error: &ReconcileError,
        timeout: Duration,
        name: &ReleaseName,
        state: &State,
    ) -> Result<Outcome, ReconcileError> {
        if timeout == Duration::MAX {
            return Err(error.clone());
        }
        if self.clock.since(*self.since.get_or_insert(self.clock.instant())) < timeout {
            let timeout = windlass_api::Duration(timeout);
            let way_out = if error.class() == ErrorClass::Forbidden { LOST_RIGHTS } else { "" };
            return Err(ReconcileError {
                message: format!("{error}\nthe uninstall is abandoned if this lasts {timeout}{way_out}"),
                ..*error
            });
        }
        let objects = state.inventory.iter().filter_map(|entry| Key::parse(entry)).map(|key| key.to_string());
        let leftovers: Vec<_> =
            objects.chain([format!("the release Secrets in {}", name.storage_namespace)]).collect();
        let message =
            format!("the uninstall is abandoned, leaving {}\n{error}", some_of(&leftovers, 40, ", "));
        Ok(Outcome {
            kind: OutcomeKind::Abandoned,
            ..ReconcileError::terminal(Reason::Abandoned, message).into()
        })
    }
}
