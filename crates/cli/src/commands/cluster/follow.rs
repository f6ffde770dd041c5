//! Watching an upgrade: nodes by steps, redrawn in place on a terminal, and a line for each change elsewhere.

use std::time::Duration;

use anyhow::{Context, bail};
use kube::ResourceExt;
use windlass_api::ClusterUpgrade;
use windlass_api::annotations::RETRY;
use windlass_api::cluster_upgrade::{NodePhase, NodeProgress, Phase, Step};
use windlass_cluster::{Address, Client};

use crate::terminal::{Live, Styled, Tone, brief, print, say, table};

/// So that a large cluster fits a small terminal.
const MOST_LIVE_ROWS: usize = 12;

pub(super) async fn follow(actor: &Client, address: &Address) -> anyhow::Result<()> {
    let screen = Live::start();
    let mut board = Styled::new();
    let mut said = String::new();
    loop {
        let line = match actor.get(address).await {
            Ok(found) => {
                let upgrade: ClusterUpgrade =
                    serde_json::from_value(found.context("the upgrade was deleted")?)?;
                let Standing { nodes, line, outcome } = Standing::of(&upgrade);
                if let Some(has_succeeded) = outcome {
                    drop(screen);
                    print(&steps(nodes))?;
                    if upgrade.status.as_ref().is_some_and(|status| status.phase == Phase::Cancelled) {
                        bail!(
                            "{address} has stopped: {line}\nhint: to start anew, delete it or choose another --name"
                        );
                    } else if !has_succeeded {
                        bail!("{address} has stopped: {line}");
                    }
                    return print(Styled::new().lines("", Tone::Good, line));
                }
                board = excerpt(nodes);
                line.to_owned()
            }
            Err(error) if matches!(error.code(), None | Some(429 | 500..)) => "the API server is away".into(),
            // One that is starting refuses everybody for a moment.
            Err(error) => error.to_string(),
        };
        match &screen {
            Some(screen) => screen.show(board.clone().plain(brief(&line)).end()),
            None if line != said => say(&line),
            None => {}
        }
        said = line;
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

struct Standing<'a> {
    nodes: &'a [NodeProgress],
    line: &'a str,
    /// Whether it has succeeded, once there is nothing more to watch.
    outcome: Option<bool>,
}

impl<'a> Standing<'a> {
    fn of(upgrade: &'a ClusterUpgrade) -> Self {
        let unseen = Self { nodes: &[], line: "waiting for the operator", outcome: None };
        let Some(status) = &upgrade.status else { return unseen };
        let Some(ready) = status.conditions.get("Ready") else { return unseen };
        let asked = upgrade.annotations().get(RETRY);
        let will_retry = asked.is_some() && asked != status.last_retry.as_ref();
        let outcome = match status.phase {
            Phase::Succeeded => Some(true),
            Phase::Cancelled => Some(false),
            // A halt that someone has already answered is no end.
            _ if will_retry => None,
            _ => status.conditions.holds("Stalled", upgrade.metadata.generation).then_some(false),
        };
        Self { nodes: &status.nodes, line: &ready.message, outcome }
    }
}

/// The rows from just before the first node that is not finished, and how many are.
fn excerpt(nodes: &[NodeProgress]) -> Styled {
    if nodes.len() <= MOST_LIVE_ROWS {
        return steps(nodes);
    }
    let is_finished = |node: &&NodeProgress| matches!(node.phase, NodePhase::Done | NodePhase::Skipped);
    let first = nodes.iter().take_while(is_finished).count().saturating_sub(1);
    let mut text = steps(&nodes[first.min(nodes.len() - MOST_LIVE_ROWS)..][..MOST_LIVE_ROWS]);
    let finished = nodes.iter().filter(is_finished).count();
    text.add(Tone::Faint, format_args!("{finished} of {} nodes are done", nodes.len())).end();
    text
}

/// Nodes by steps.
fn steps(nodes: &[NodeProgress]) -> Styled {
    let row = |node: &NodeProgress| {
        let cells = Step::ALL.map(|step| match node.phase {
            NodePhase::Done => (Tone::Good, "done"),
            NodePhase::Skipped => (Tone::Faint, "skipped"),
            _ if Some(step) < node.step => (Tone::Good, "done"),
            NodePhase::Running if Some(step) == node.step => (Tone::Busy, "running"),
            NodePhase::Failed if Some(step) == node.step => (Tone::Bad, "FAILED"),
            NodePhase::Stopped if Some(step) == node.step => (Tone::Warning, "stopped"),
            _ => (Tone::Faint, "-"),
        });
        [(Tone::Plain, &*node.name)]
            .into_iter()
            .chain(cells)
            .map(|(tone, cell)| Styled::of(tone, cell))
            .collect()
    };
    // As wide as their widest cell, so that the columns stand still.
    let header = ["NODE", "STAGE  ", "KUBEADM", "DRAIN  ", "KUBELET", "VERIFY ", "UNCORDON"];
    if nodes.is_empty() { Styled::new() } else { table(&header, nodes.iter().map(row).collect()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_cluster_shows_the_nodes_that_are_under_way() {
        let node = |number: usize| NodeProgress {
            name: format!("n{number}"),
            phase: match number {
                ..50 => NodePhase::Done,
                50 => NodePhase::Running,
                _ => NodePhase::Pending,
            },
            step: (number == 50).then_some(Step::Drain),
            ..NodeProgress::default()
        };

        let shown = excerpt(&(0..200).map(node).collect::<Vec<_>>()).without_colour();

        let lines: Vec<_> = shown.lines().collect();
        assert_eq!(lines[2], "n50    done      done      running   -         -         -");
        assert_eq!(lines[MOST_LIVE_ROWS + 1..], ["50 of 200 nodes are done"]);
    }
}
