//! How long each step may take.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use windlass_api::cluster_upgrade::{ClusterUpgradeSpec, NodeProgress, Step};

const STEP_TIMEOUT: Duration = Duration::from_mins(10);
const DRAIN_TIMEOUT: Duration = Duration::from_mins(30);
/// A Node stays Ready for up to 50 seconds after its kubelet has died.
const SETTLE_TIME: Duration = Duration::from_mins(1);
/// The time that a step gets after the operator restarts, even if it timed out while the operator was down.
const RESTART_GRACE: Duration = Duration::from_mins(2);

pub(super) struct Timeouts<'a> {
    pub(super) spec: &'a ClusterUpgradeSpec,
    /// When this process began to reconcile the upgrade.
    pub(super) process_start: Instant,
}

impl Timeouts<'_> {
    /// The timeout of the snapshot, and of each step that has none of its own.
    pub(super) fn step(&self) -> Duration {
        self.spec.step_timeout.map_or(STEP_TIMEOUT, |timeout| timeout.0)
    }

    /// How long an upgraded node must stay healthy.
    pub(super) fn settle_time(&self) -> Duration {
        self.spec.settle_time.map_or(SETTLE_TIME, |time| time.0)
    }

    /// The timeout of a node's step, if the node has exceeded it.
    pub(super) fn exceeded(&self, step: Step, node: &NodeProgress) -> Option<Duration> {
        let timeout = match step {
            Step::Drain => match self.spec.drain.timeout {
                Some(timeout) => timeout.0,
                None => DRAIN_TIMEOUT + node.drain_limit.unwrap_or_default().0,
            },
            Step::Verify => self.step() + self.settle_time(),
            _ => self.step(),
        };
        self.is_overdue(node.since.as_ref(), timeout).then_some(timeout)
    }

    pub(super) fn is_overdue(&self, since: Option<&MicroTime>, timeout: Duration) -> bool {
        age(since) > timeout && self.process_start.elapsed() > timeout.min(RESTART_GRACE)
    }
}

/// The time since `since`, or zero if that is absent or in the future.
pub(super) fn age(since: Option<&MicroTime>) -> Duration {
    since.and_then(|since| Timestamp::now().duration_since(since.0).try_into().ok()).unwrap_or_default()
}
