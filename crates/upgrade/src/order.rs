//! Which node goes next, and which step. Nothing here does I/O or reads a clock.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use windlass_api::cluster_upgrade::{NodePhase, NodeProgress, Role, Step};

/// How often a command that failed on a host is run again before the upgrade halts.
const RETRIES: u32 = 2;

/// What came of one look at a step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Finished,
    /// It may yet finish, if there is time.
    Waiting(String),
    /// Its command failed, and might not another time.
    Failed(String),
    /// It cannot finish until someone acts.
    Refused(String),
    /// It was never begun, and is no longer wanted.
    Withdrawn,
    /// The Node has been deleted.
    Gone,
}

pub(crate) fn is_settled(node: &NodeProgress) -> bool {
    matches!(node.phase, NodePhase::Done | NodePhase::Skipped)
}

/// The positions of the nodes that may start: the control plane one at a time, then the workers.
pub(crate) fn next_nodes(nodes: &[NodeProgress], concurrency: usize) -> Vec<usize> {
    let count = |phase| nodes.iter().filter(|node| node.phase == phase).count();
    if count(NodePhase::Failed) + count(NodePhase::Stopped) > 0 {
        return Vec::new();
    }
    let Some(turn) = nodes.iter().filter(|node| !is_settled(node)).map(|node| node.role).min() else {
        return Vec::new();
    };
    let room = if turn == Role::Worker { concurrency } else { 1 };
    let waiting =
        (0..nodes.len()).filter(|&at| nodes[at].phase == NodePhase::Pending && nodes[at].role == turn);
    waiting.take(room.saturating_sub(count(NodePhase::Running))).collect()
}

/// A node at the beginning of a step.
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

/// A node that is in service with its old kubelet, waiting for another turn.
pub(crate) fn requeue(node: &NodeProgress) -> NodeProgress {
    let attempt = node.attempt + u32::from(node.step == Some(Step::Kubeadm));
    let message = String::new();
    NodeProgress { phase: NodePhase::Pending, step: None, since: None, attempt, message, ..node.clone() }
}

/// A failed node, about to try its step again.
pub(crate) fn retry(node: &NodeProgress, now: Timestamp) -> NodeProgress {
    NodeProgress { attempt: node.attempt + 1, ..begin(node, node.step.unwrap_or(Step::Stage), now) }
}

/// Where a node stands after an outcome. `lapsed` is its step's time limit, if that has passed.
pub(crate) fn after(
    node: &NodeProgress,
    outcome: Outcome,
    lapsed: Option<Duration>,
    now: Timestamp,
) -> NodeProgress {
    let at = |phase, message| NodeProgress { phase, message, ..node.clone() };
    let ended = |phase| NodeProgress {
        step: None,
        since: None,
        healthy_since: None,
        busy: false,
        ..at(phase, String::new())
    };
    match (outcome, lapsed) {
        (Outcome::Finished, _) => match Step::ALL.into_iter().find(|step| Some(*step) > node.step) {
            Some(step) => begin(node, step, now),
            None => ended(NodePhase::Done),
        },
        (Outcome::Withdrawn, _) => at(NodePhase::Stopped, "the upgrade was cancelled".into()),
        (Outcome::Gone, _) => ended(NodePhase::Skipped),
        (Outcome::Waiting(why), None) => at(NodePhase::Running, why),
        (Outcome::Waiting(why), Some(limit)) => {
            at(NodePhase::Failed, format!("not finished after {}: {why}", windlass_api::Duration(limit)))
        }
        (Outcome::Failed(message), _) if node.failures < RETRIES => {
            NodeProgress { failures: node.failures + 1, message, ..retry(node, now) }
        }
        (Outcome::Failed(why) | Outcome::Refused(why), _) => at(NodePhase::Failed, why),
    }
}

/// Whether an upgrade may leave a node at this step: nothing runs on it, and its kubelet is the old one.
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
            node = after(&node, Outcome::Finished, Some(Duration::ZERO), NOW);
        }
        assert_eq!(node.phase, Done);
    }

    #[test]
    fn a_node_is_touched_from_kubeadm_on_even_if_it_is_deleted() {
        let staging = begin(&NodeProgress::default(), Step::Stage, NOW);
        let running = after(&staging, Outcome::Finished, None, NOW);

        assert_eq!(
            [staging, running].map(|node| after(&node, Outcome::Gone, None, NOW).touched),
            [false, true]
        );
    }

    #[test]
    fn a_command_is_run_three_times_and_never_under_one_name() {
        let mut node = begin(&NodeProgress::default(), Step::Kubeadm, NOW);
        for expected in [(Running, 1), (Running, 2), (Failed, 2)] {
            node = after(&node, Outcome::Failed("no".into()), None, NOW);
            assert_eq!((node.phase, node.attempt), expected);
        }
        let again = retry(&node, NOW);
        assert_eq!((again.step, again.attempt, again.failures), (Some(Step::Kubeadm), 3, 0));
    }
}
