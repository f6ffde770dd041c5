//! What a move says of itself.

use std::time::Duration;

use windlass_api::annotations::RETRY;
use windlass_api::{Progress, Reason, ReconcileError};

use super::Status;

pub(super) const SOON: Duration = Duration::from_secs(2);

/// Where an upgrade stands after a move.
#[derive(Debug)]
pub struct Report {
    /// Whether it is done, on its way, or waiting for someone.
    pub progress: Progress,
    /// Why, in a word.
    pub reason: Reason,
    /// Why, in full.
    pub message: String,
    /// When to make the next move, if nothing is changed before.
    pub again: Option<Duration>,
}

impl Report {
    pub(super) fn waiting(reason: Reason, message: impl Into<String>, pause: Duration) -> Self {
        Self { progress: Progress::Reconciling, reason, message: message.into(), again: Some(pause) }
    }

    pub(super) fn moved(message: impl Into<String>) -> Self {
        Self::waiting(Reason::Upgrading, message, Duration::ZERO)
    }

    /// It will get no further until someone acts.
    pub fn stalled(reason: Reason, message: impl Into<String>) -> Self {
        Self { progress: Progress::Stalled, reason, message: message.into(), again: None }
    }

    pub(super) fn restored() -> Self {
        let message =
            format!("this is a copy from a backup: to go ahead, give the annotation {RETRY} a new value");
        Self::stalled(Reason::Restored, message)
    }

    pub(super) fn halted(why: &str) -> Self {
        Self::stalled(
            Reason::Halted,
            format!("{why}\nhint: put that right, then give the annotation {RETRY} a new value"),
        )
    }
}

impl From<ReconcileError> for Report {
    fn from(ReconcileError { reason, message, transient }: ReconcileError) -> Self {
        if transient { Self::waiting(reason, message, SOON) } else { Self::stalled(reason, message) }
    }
}

/// Stops the upgrade until it is retried.
pub(super) fn halt(status: &mut Status, why: String) -> Report {
    Report::halted(status.halt.insert(why))
}
