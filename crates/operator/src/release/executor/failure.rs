//! Why a Job failed. Status keeps that as text, which only this file writes and parses.

use windlass_api::Reason;

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("it was deleted")]
    Deleted,
    #[error("its pod did not start within the timeout; `kubectl describe job` says why")]
    NeverStarted,
    #[error("its pod stopped before the work was done")]
    Stopped,
    /// What the Job itself said.
    #[error("{reason}: {message}")]
    Reported { reason: Reason, message: String },
}

/// Whether a failure, as status has it, shows that no further Job would get anywhere.
pub(super) fn is_terminal(stored: &str) -> bool {
    let is_forbidden =
        stored.split_once(": ").is_some_and(|(reason, _)| reason == Reason::Forbidden.to_string());
    is_forbidden || stored == Failure::NeverStarted.to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_job_that_cannot_start_or_lacks_rights_is_not_retried() {
        let reported = |reason| Failure::Reported { reason, message: "Forbidden: to delete it".to_owned() };

        for failure in [Failure::NeverStarted, reported(Reason::Forbidden)] {
            assert!(is_terminal(&failure.to_string()), "{failure}");
        }
        for failure in [Failure::Deleted, Failure::Stopped, reported(Reason::HookFailed)] {
            assert!(!is_terminal(&failure.to_string()), "{failure}");
        }
    }
}
