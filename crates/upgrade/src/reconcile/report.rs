//! The result of a reconcile, for the ClusterUpgrade's conditions.

use std::time::Duration;

use windlass_api::annotations::RETRY;
use windlass_api::cluster_upgrade::{NodePhase, NodeProgress, Step};
use windlass_api::{Progress, Reason, ReconcileError};

use super::Status;
use crate::cache::ERROR_BACKOFF;
use crate::join_some;

/// How often an upgrade checks on a host's job, a drain or a node. Nothing watches those.
pub(super) const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// The state of an upgrade after a reconcile.
#[derive(Debug)]
pub struct UpgradeReport {
    /// Whether the upgrade is done, in progress, or waiting for a person.
    pub progress: Progress,
    /// The reason of the `Ready` condition.
    pub reason: Reason,
    /// The message of the `Ready` condition.
    pub message: String,
    /// When to reconcile next. With `None`, only a change to the resource leads to another reconcile.
    pub requeue_after: Option<Duration>,
}

impl UpgradeReport {
    pub(super) fn waiting(reason: Reason, message: impl Into<String>, delay: Duration) -> Self {
        Self { progress: Progress::Reconciling, reason, message: message.into(), requeue_after: Some(delay) }
    }

    /// The status has changed, and the next step follows as soon as it is saved.
    pub(super) fn advanced(message: impl Into<String>) -> Self {
        Self::waiting(Reason::Upgrading, message, Duration::ZERO)
    }

    /// The upgrade makes no more progress until a person intervenes.
    pub fn stalled(reason: Reason, message: impl Into<String>) -> Self {
        Self { progress: Progress::Stalled, reason, message: message.into(), requeue_after: None }
    }

    /// A transient error is retried after `delay`, and a terminal one stalls the upgrade.
    pub(super) fn failed(error: ReconcileError, delay: Duration) -> Self {
        let ReconcileError { reason, message, transient } = error;
        if transient { Self::waiting(reason, message, delay) } else { Self::stalled(reason, message) }
    }

    pub(super) fn restored() -> Self {
        let message = format!(
            "this upgrade was restored from a backup: to continue, give the annotation {RETRY} a new value"
        );
        Self::stalled(Reason::Restored, message)
    }

    pub(super) fn halted(why: &str) -> Self {
        Self::stalled(
            Reason::Halted,
            format!("{why}\nhint: fix the cause, then give the annotation {RETRY} a new value"),
        )
    }
}

impl From<ReconcileError> for UpgradeReport {
    fn from(error: ReconcileError) -> Self {
        Self::failed(error, ERROR_BACKOFF.delay_after(1))
    }
}

/// Stops the upgrade until a retry is requested.
pub(super) fn halt(status: &mut Status, why: String) -> UpgradeReport {
    UpgradeReport::halted(status.halt.insert(why))
}

/// Says which step each node in `phase` is at.
pub(super) fn describe_nodes(nodes: &[NodeProgress], phase: NodePhase, separator: &str) -> String {
    let line = |node: &NodeProgress| {
        let verb = if phase == NodePhase::Failed { "failed" } else { "is" };
        let colon = if node.message.is_empty() { "" } else { ": " };
        format!("{} {verb} at {:?}{colon}{}", node.name, node.step.unwrap_or(Step::Stage), node.message)
    };
    join_some(&nodes.iter().filter(|node| node.phase == phase).map(line).collect::<Vec<_>>(), separator)
}
