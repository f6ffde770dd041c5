//! Chooses the next node and the next step. Nothing here does I/O or reads a clock.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use windlass_api::cluster_upgrade::{NodePhase, NodeProgress, Role, Step};

/// How many times a command that failed on a host is retried before the upgrade halts.
const RETRIES: u32 = 2;

/// The result of one attempt to advance a node's step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum StepOutcome {
    Finished,
    /// The step may still finish before its timeout.
    Waiting(String),
    /// The step's command failed, and a retry may succeed.
    Failed(String),
    /// The step cannot finish until a person intervenes.
    Refused(String),
    /// The upgrade was cancelled before the step changed anything.
    Cancelled,
    /// The Node has been deleted.
    NodeDeleted,
}

impl StepOutcome {
    /// The variant's name for the log. It leaves out the message, which may quote a host's output.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Finished => "finished",
            Self::Waiting(_) => "waiting",
            Self::Failed(_) => "failed",
            Self::Refused(_) => "refused",
            Self::Cancelled => "cancelled",
            Self::NodeDeleted => "node deleted",
        }
    }
}

/// Whether the upgrade has nothing more to do for this node.
pub(crate) fn is_settled(node: &NodeProgress) -> bool {
    matches!(node.phase, NodePhase::Done | NodePhase::Skipped)
}

/// The indices of the nodes that may start now. Control-plane nodes go first, one at a time, and then the workers.
pub(crate) fn next_nodes(nodes: &[NodeProgress], concurrency: usize) -> Vec<usize> {
    let count = |phase| nodes.iter().filter(|node| node.phase == phase).count();
    if count(NodePhase::Failed) + count(NodePhase::Stopped) > 0 {
        return Vec::new();
    }
    let Some(role) = nodes.iter().filter(|node| !is_settled(node)).map(|node| node.role).min() else {
        return Vec::new();
    };
    let limit = if role == Role::Worker { concurrency } else { 1 };
    let waiting = (0..nodes.len())
        .filter(|&index| nodes[index].phase == NodePhase::Pending && nodes[index].role == role);
    waiting.take(limit.saturating_sub(count(NodePhase::Running))).collect()
}

/// Returns the node at the beginning of `step`.
pub(crate) fn begin(node: &NodeProgress, step: Step, now: Timestamp) -> NodeProgress {
    NodeProgress {
        phase: NodePhase::Running,
        step: Some(step),
        since: Some(MicroTime(now)),
        healthy_since: None,
        touched: node.touched || step == Step::Kubeadm,
        busy: node.busy || matches!(step, Step::Kubeadm | Step::Kubelet),
        failures: 0,
        message: String::new(),
        ..node.clone()
    }
}

/// Puts a node back in the queue. The node must be in service with its old kubelet.
pub(crate) fn requeue(node: &NodeProgress) -> NodeProgress {
    let attempt = node.attempt + u32::from(node.step == Some(Step::Kubeadm));
    let message = String::new();
    NodeProgress { phase: NodePhase::Pending, step: None, since: None, attempt, message, ..node.clone() }
}

/// Returns a failed node at the beginning of another attempt at the same step.
pub(crate) fn retry(node: &NodeProgress, now: Timestamp) -> NodeProgress {
    NodeProgress { attempt: node.attempt + 1, ..begin(node, node.step.unwrap_or(Step::Stage), now) }
}

/// Returns the node's progress after `outcome`. `exceeded` is the step's timeout, if that has passed.
pub(crate) fn after(
    node: &NodeProgress,
    outcome: StepOutcome,
    exceeded: Option<Duration>,
    now: Timestamp,
) -> NodeProgress {
    let with_phase = |phase, message| NodeProgress { phase, message, ..node.clone() };
    let ended = |phase| NodeProgress {
        step: None,
        since: None,
        healthy_since: None,
        busy: false,
        ..with_phase(phase, String::new())
    };
    match (outcome, exceeded) {
        (StepOutcome::Finished, _) => match Step::ALL.into_iter().find(|step| Some(*step) > node.step) {
            Some(step) => begin(node, step, now),
            None => ended(NodePhase::Done),
        },
        (StepOutcome::Cancelled, _) => with_phase(NodePhase::Stopped, "the upgrade was cancelled".into()),
        (StepOutcome::NodeDeleted, _) => ended(NodePhase::Skipped),
        (StepOutcome::Waiting(why), None) => with_phase(NodePhase::Running, why),
        (StepOutcome::Waiting(why), Some(limit)) => with_phase(
            NodePhase::Failed,
            format!("not finished after {}: {why}", windlass_api::Duration(limit)),
        ),
        (StepOutcome::Failed(message), _) if node.failures < RETRIES => {
            NodeProgress { failures: node.failures + 1, message, ..retry(node, now) }
        }
        (StepOutcome::Failed(why) | StepOutcome::Refused(why), _) => with_phase(NodePhase::Failed, why),
    }
}

/// Whether an upgrade may stop at this step, because no job runs on the host and the kubelet is still the old one.
pub(crate) fn may_stop_at(step: Step) -> bool {
    matches!(step, Step::Stage | Step::Drain)
}

#[cfg(test)]
mod tests {
    use NodePhase::{Done, Failed, Pending, Running, Skipped, Stopped};

    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    fn next(phases: [NodePhase; 6]) -> Vec<usize> {
        let roles = [Role::FirstControlPlane, Role::ControlPlane, Role::ControlPlane].into_iter();
        let nodes = roles.chain([Role::Worker; 3]).zip(phases);
        let nodes: Vec<_> =
            nodes.map(|(role, phase)| NodeProgress { role, phase, ..NodeProgress::default() }).collect();
        next_nodes(&nodes, 2)
    }

    #[test]
    fn the_control_plane_goes_first_and_one_at_a_time() {
        assert_eq!(next([Pending; 6]), [0]);
        assert_eq!(next([Done, Pending, Pending, Pending, Pending, Pending]), [1]);
        assert!(next([Done, Running, Pending, Pending, Pending, Pending]).is_empty());
        assert!(next([Done, Done, Running, Pending, Pending, Pending]).is_empty());
    }

    #[test]
    fn workers_fill_the_concurrency_until_one_fails() {
        assert_eq!(next([Done, Skipped, Done, Pending, Pending, Pending]), [3, 4]);
        assert_eq!(next([Done, Done, Done, Done, Running, Pending]), [5]);
        assert!(next([Done, Done, Done, Running, Running, Pending]).is_empty());
        assert!(next([Done, Done, Done, Failed, Done, Pending]).is_empty());
        assert!(next([Done, Done, Done, Stopped, Done, Pending]).is_empty());
    }

    #[test]
    fn a_node_takes_every_step_in_order() {
        let mut node = begin(&NodeProgress::default(), Step::Stage, NOW);
        for step in Step::ALL {
            assert_eq!((node.phase, node.step), (Running, Some(step)));
            node = after(&node, StepOutcome::Finished, Some(Duration::ZERO), NOW);
        }
        assert_eq!(node.phase, Done);
    }

    #[test]
    fn a_node_is_touched_from_kubeadm_on_even_if_it_is_deleted() {
        let staging = begin(&NodeProgress::default(), Step::Stage, NOW);
        let running = after(&staging, StepOutcome::Finished, None, NOW);

        assert_eq!(
            [staging, running].map(|node| after(&node, StepOutcome::NodeDeleted, None, NOW).touched),
            [false, true]
        );
    }

    #[test]
    fn a_failing_command_runs_three_times_with_distinct_attempt_numbers() {
        let mut node = begin(&NodeProgress::default(), Step::Kubeadm, NOW);
        for expected in [(Running, 1), (Running, 2), (Failed, 2)] {
            node = after(&node, StepOutcome::Failed("no".into()), None, NOW);
            assert_eq!((node.phase, node.attempt), expected);
        }
        let retried = retry(&node, NOW);
        assert_eq!((retried.step, retried.attempt, retried.failures), (Some(Step::Kubeadm), 3, 0));
    }
}
