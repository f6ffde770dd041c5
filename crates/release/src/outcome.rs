//! How a release stands after a pass.

use std::time::Duration;

use windlass_api::release::StepHealth;
use windlass_api::{Progress, Reason, ReconcileError};
use windlass_cluster::Severity;

use crate::Replicas;

/// How a release stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// Whether it is there, on its way, or stuck.
    pub progress: Progress,
    /// Why, in a word.
    pub reason: Reason,
    /// Why, in full.
    pub message: String,
    /// Whether this calls for attention.
    pub severity: Severity,
    /// When to make another pass, if nothing wakes the release sooner.
    pub again: Option<Duration>,
    /// The drift that was found and left as it is.
    pub drift: Option<String>,
    /// What the tests under way are waiting for.
    pub testing: Option<String>,
    /// How each step stands, if the release is in steps and they have been looked at.
    pub steps: Option<Vec<StepReport>>,
}

/// How one step stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StepReport {
    /// Its name.
    pub name: String,
    /// How far it is from serving.
    pub health: StepHealth,
    /// Why, in a word, if there is one for it.
    pub reason: Option<Reason>,
    /// Why, in one line. Empty for a step that is in order.
    pub message: String,
    /// Its workload's pods.
    pub replicas: Option<Replicas>,
    /// What its workload was annotated with as [`FACTS`](windlass_bundle::step::FACTS).
    pub facts: String,
}

impl Outcome {
    /// Things go as asked.
    pub fn new(progress: Progress, reason: Reason, message: impl Into<String>) -> Self {
        let message = message.into();
        Self {
            progress,
            reason,
            message,
            severity: Severity::Normal,
            again: None,
            drift: None,
            testing: None,
            steps: None,
        }
    }

    /// The end of a deletion that removes nothing.
    pub fn orphaned(why: &str) -> Self {
        Self::new(
            Progress::Ready,
            Reason::Orphaned,
            format!("its objects and records are left in place, since {why}"),
        )
    }

    /// Asks for another pass, unless one is due sooner.
    #[must_use]
    pub fn requeue_after(self, pause: Duration) -> Self {
        Self { again: Some(self.again.map_or(pause, |sooner| sooner.min(pause))), ..self }
    }

    /// Whether an uninstall is over, so that the release's resource may go.
    pub fn is_final(&self) -> bool {
        matches!(self.reason, Reason::Uninstalled | Reason::Orphaned | Reason::Abandoned)
    }
}

impl From<ReconcileError> for Outcome {
    fn from(fault: ReconcileError) -> Self {
        let progress = if fault.transient { Progress::Reconciling } else { Progress::Stalled };
        Self { severity: Severity::Warning, ..Self::new(progress, fault.reason, fault.message) }
    }
}

/// A pause that starts at `first` and doubles with each further failure.
pub(crate) fn backoff(first: Duration, failures: u32, ceiling: Duration) -> Duration {
    first.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1))).min(ceiling)
}

/// The first few of `items`, and how many more there are.
pub(crate) fn some_of(items: &[impl ToString], shown: usize, separator: &str) -> String {
    let mut named: Vec<_> = items.iter().take(shown).map(ToString::to_string).collect();
    if items.len() > shown {
        named.push(format!("and {} more", items.len() - shown));
    }
    named.join(separator)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn back_off_doubles_up_to_its_ceiling() {
        let seconds = |failures| backoff(Duration::from_secs(15), failures, Duration::from_mins(1)).as_secs();
        assert_eq!([1, 2, 3, 4, u32::MAX].map(seconds), [15, 30, 60, 60, 60]);
    }
}
