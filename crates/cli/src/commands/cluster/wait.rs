//! Waits for a cluster upgrade and shows its progress. A terminal gets a table of nodes and steps that is redrawn in
//! place. Other output gets a line for each change.

use std::time::Duration;

use anyhow::{Context, bail};
use kube::ResourceExt;
use windlass_api::ClusterUpgrade;
use windlass_api::annotations::RETRY;
use windlass_api::cluster_upgrade::{NodePhase, NodeProgress, Step, UpgradePhase};
use windlass_cluster::{Address, Client};

use crate::terminal::{LiveRegion, Styled, Tone, first_line, print, say, table};

/// The live table is limited to this many rows, so that a large cluster fits a small terminal.
const MAX_LIVE_ROWS: usize = 12;

pub(super) async fn wait_for_upgrade(client: &Client, address: &Address) -> anyhow::Result<()> {
    let screen = LiveRegion::start();
    let mut node_table = Styled::new();
    let mut last_line = String::new();
    loop {
        let line = match client.get(address).await {
            Ok(found) => {
                let upgrade: ClusterUpgrade =
                    serde_json::from_value(found.context("the upgrade was deleted")?)?;
                let UpgradeProgress { nodes, line, outcome } = UpgradeProgress::of(&upgrade);
                if let Some(has_succeeded) = outcome {
                    drop(screen);
                    print(&step_table(nodes))?;
                    if upgrade.status.as_ref().is_some_and(|status| status.phase == UpgradePhase::Cancelled) {
                        bail!(
                            "{address} has stopped: {line}\nhint: to start again, delete it or choose another --name"
                        );
                    } else if !has_succeeded {
                        bail!("{address} has stopped: {line}");
                    }
                    return print(Styled::new().lines("", Tone::Good, line));
                }
                node_table = live_table(nodes);
                line.to_owned()
            }
            Err(error) if matches!(error.code(), None | Some(429 | 500..)) => {
                "the API server is not responding".into()
            }
            // An API server that is starting refuses every request for a moment, so no error ends the wait.
            Err(error) => error.to_string(),
        };
        match &screen {
            Some(screen) => screen.show(node_table.clone().plain(first_line(&line)).end()),
            None if line != last_line => say(&line),
            None => {}
        }
        last_line = line;
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

struct UpgradeProgress<'a> {
    nodes: &'a [NodeProgress],
    line: &'a str,
    /// Whether the upgrade succeeded, or `None` while it is still running.
    outcome: Option<bool>,
}

impl<'a> UpgradeProgress<'a> {
    fn of(upgrade: &'a ClusterUpgrade) -> Self {
        let unobserved = Self { nodes: &[], line: "waiting for the operator", outcome: None };
        let Some(status) = &upgrade.status else { return unobserved };
        let Some(ready) = status.conditions.get("Ready") else { return unobserved };
        let retry_request = upgrade.annotations().get(RETRY);
        let will_retry = retry_request.is_some() && retry_request != status.last_retry.as_ref();
        let outcome = match status.phase {
            UpgradePhase::Succeeded => Some(true),
            UpgradePhase::Cancelled => Some(false),
            // A stalled upgrade will continue if someone has requested a retry.
            _ if will_retry => None,
            _ => status.conditions.holds("Stalled", upgrade.metadata.generation).then_some(false),
        };
        Self { nodes: &status.nodes, line: &ready.message, outcome }
    }
}

/// Draws the rows around the first unfinished node, followed by the number of finished nodes.
fn live_table(nodes: &[NodeProgress]) -> Styled {
    if nodes.len() <= MAX_LIVE_ROWS {
        return step_table(nodes);
    }
    let is_finished = |node: &&NodeProgress| matches!(node.phase, NodePhase::Done | NodePhase::Skipped);
    let first = nodes.iter().take_while(is_finished).count().saturating_sub(1);
    let mut text = step_table(&nodes[first.min(nodes.len() - MAX_LIVE_ROWS)..][..MAX_LIVE_ROWS]);
    let finished = nodes.iter().filter(is_finished).count();
    text.add(Tone::Faint, format_args!("{finished} of {} nodes are done", nodes.len())).end();
    text
}

/// Draws a table with a row for each node and a column for each step.
fn step_table(nodes: &[NodeProgress]) -> Styled {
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
    // Each header is padded to its widest possible cell, so that the columns do not move between redraws.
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

        let shown = live_table(&(0..200).map(node).collect::<Vec<_>>()).without_colour();

        let lines: Vec<_> = shown.lines().collect();
        assert_eq!(lines[2], "n50    done      done      running   -         -         -");
        assert_eq!(lines[MAX_LIVE_ROWS + 1..], ["50 of 200 nodes are done"]);
    }
}
