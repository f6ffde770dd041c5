//! The result of a reconcile.

use std::time::Duration;

use windlass_api::release::StepHealth;
use windlass_api::{Progress, Reason, ReconcileError};
use windlass_cluster::Severity;

use crate::Replicas;
use crate::error::{Classify, ErrorClass};

/// The status of a release after a reconcile.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// What a caller branches on. The `reason` is for people.
    pub kind: OutcomeKind,
    /// Whether the release is ready, reconciling or stalled.
    pub progress: Progress,
    /// The reason that conditions and Events show.
    pub reason: Reason,
    /// The message that conditions and Events show.
    pub message: String,
    /// Whether this calls for attention.
    pub severity: Severity,
    /// When to reconcile again, if nothing enqueues the release sooner.
    pub requeue_after: Option<Duration>,
    /// The drift that was found and left as it is.
    pub drift: Option<String>,
    /// What the running tests are waiting for.
    pub testing: Option<String>,
    /// Whether the objects are healthy. It is `None` while that is not known anew, and the last report then stands.
    pub health: Option<HealthReport>,
    /// The status of each step, if the release has steps and they have been read.
    pub steps: Option<Vec<StepReport>>,
}

/// The outcomes that a caller may have to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutcomeKind {
    /// The release is ready, or is on its way.
    Normal,
    /// A change waits until its plan is approved.
    AwaitingApproval,
    /// A render was cancelled because the caller has newer inputs.
    Superseded,
    /// The reconcile, or the last attempt at the inputs, has failed.
    Error(ErrorClass),
    /// The uninstall has finished.
    Uninstalled,
    /// The resource may go, and everything that it installed stays.
    Orphaned,
    /// The uninstall was given up, and some objects may be left.
    Abandoned,
}

/// Whether a release's objects are healthy now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HealthReport {
    /// Whether every object is.
    pub is_healthy: bool,
    /// Why an object is not.
    pub reason: Reason,
    /// That object, and the cause.
    pub message: String,
}

/// The status of one step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StepReport {
    /// The step's name.
    pub name: String,
    /// How far the step is from serving.
    pub health: StepHealth,
    /// The reason for that health, if one fits.
    pub reason: Option<Reason>,
    /// One line that explains the health. It is empty for a healthy step.
    pub message: String,
    /// How many pods the step's workload has.
    pub replicas: Option<Replicas>,
    /// The workload's [`FACTS`](windlass_bundle::step::FACTS) annotation.
    pub facts: String,
}

impl Outcome {
    /// An outcome that needs no attention.
    pub fn new(progress: Progress, reason: Reason, message: impl Into<String>) -> Self {
        let message = message.into();
        Self {
            kind: OutcomeKind::Normal,
            progress,
            reason,
            message,
            severity: Severity::Normal,
            requeue_after: None,
            drift: None,
            testing: None,
            health: None,
            steps: None,
        }
    }

    /// The end of a deletion that removes nothing.
    pub fn orphaned(why: &str) -> Self {
        let message = format!("its objects and release Secrets are left in place, since {why}");
        Self { kind: OutcomeKind::Orphaned, ..Self::new(Progress::Ready, Reason::Orphaned, message) }
    }

    pub(crate) fn uninstalled(message: impl Into<String>) -> Self {
        Self { kind: OutcomeKind::Uninstalled, ..Self::new(Progress::Ready, Reason::Uninstalled, message) }
    }

    /// Asks for another reconcile after a delay, unless one is due sooner.
    #[must_use]
    pub fn requeue_after(self, delay: Duration) -> Self {
        Self { requeue_after: Some(self.requeue_after.map_or(delay, |sooner| sooner.min(delay))), ..self }
    }

    /// Whether an uninstall is over, so that the release's resource may go.
    pub fn is_final(&self) -> bool {
        matches!(self.kind, OutcomeKind::Uninstalled | OutcomeKind::Orphaned | OutcomeKind::Abandoned)
    }

    /// The class of the error, if this outcome reports one.
    pub fn error(&self) -> Option<ErrorClass> {
        if let OutcomeKind::Error(class) = self.kind { Some(class) } else { None }
    }
}

impl From<ReconcileError> for Outcome {
    fn from(error: ReconcileError) -> Self {
        let progress = if error.transient { Progress::Reconciling } else { Progress::Stalled };
        let kind = OutcomeKind::Error(error.class());
        Self { kind, severity: Severity::Warning, ..Self::new(progress, error.reason, error.message) }
    }
}

/// The first few of `items`, and how many more there are.
pub(crate) fn some_of(items: &[impl ToString], shown: usize, separator: &str) -> String {
    let mut named: Vec<_> = items.iter().take(shown).map(ToString::to_string).collect();
    if items.len() > shown {
        named.push(format!("and {} more", items.len() - shown));
    }
    named.join(separator)
}
