//! The pages that list ClusterUpgrades and show one as a table of nodes and steps.

use std::cmp::{Ordering, Reverse};

use axum::extract::{Path, State};
use kube::ResourceExt;
use maud::{Markup, html};
use windlass_api::ClusterUpgrade;
use windlass_api::annotations::{SUSPEND, is_on};
use windlass_api::cluster_upgrade::{
    ClusterUpgradeStatus, NodePhase, NodeProgress, Role, Step, UpgradePhase,
};

use super::{Heading, name_cell, path_of, read};
use crate::app::Shared;
use crate::reply::{Page, Result};
use crate::widgets::{Badge, Icon, Tone, ago, callout, card, empty_state, fact, ready_message};

const TITLE: &str = "Cluster upgrades";

pub(super) async fn list(State(app): Shared) -> Result<Page> {
    let all = app.upgrades.read().await?;
    let mut upgrades: Vec<_> = all.iter().collect();
    upgrades.sort_by_key(|upgrade| Reverse(upgrade.creation_timestamp()));
    let advice = "`windlass cluster plan` checks a cluster against a Kubernetes version, and \
                  `windlass cluster upgrade` upgrades it. The progress of each node then appears here.";
    let body = html! {
        (Heading::new(TITLE).beside(all.scope()))
        (all.staleness())
        @if upgrades.is_empty() {
            (empty_state(Icon::Rise, "No cluster upgrades", advice, ""))
        } @else {
            div #list.card.scrolls { table {
                thead { tr {
                    th { "Name" } th { "Cluster" } th { "To" } th { "State" } th { "Nodes" } th { "Details" }
                    th.right { "Created" }
                } }
                tbody { @for upgrade in upgrades { (row(upgrade, &app.cluster)) } }
            } }
        }
    };
    Ok(Page::live(TITLE, body))
}

fn row(upgrade: &ClusterUpgrade, own_cluster: &str) -> Markup {
    let path = path_of("upgrades", upgrade);
    let status = upgrade.status.as_ref();
    let message = ready_message(status.map(|status| &status.conditions));
    html! {
        tr id=(path) {
            (name_cell(upgrade, &path))
            td.tight { (cluster(upgrade, own_cluster)) }
            td.tight { (upgrade.spec.version) }
            td.tight { (badge(upgrade)) }
            td.tight { (status.and_then(|status| status.progress.as_deref()).unwrap_or_default()) }
            td.clipped.faint { (message) }
            td.tight.right.faint { @if let Some(created) = upgrade.creation_timestamp() { (ago(created.0)) } }
        }
    }
}

pub(super) async fn detail(
    State(app): Shared,
    Path((namespace, name)): Path<(String, String)>,
) -> Result<Page> {
    app.upgrades.start();
    let upgrade = &read::<ClusterUpgrade>(&app.session, &namespace, &name).await?;
    let status = upgrade.status.clone().unwrap_or_default();
    let badge = badge(upgrade);
    let message = ready_message(Some(&status.conditions));
    let heading = Heading::new(&name).under(TITLE, "/upgrades", &namespace).beside(badge);
    let body = html! {
        @if badge.tone == Tone::Bad {
            (heading)
            div #halt { (callout(Tone::Bad, "The upgrade has halted", html! { p.prose { (message) } })) }
        } @else {
            (heading.summary(message))
        }
        dl #facts.card.padded.facts.across {
            (fact("Cluster", cluster(upgrade, &app.cluster)))
            (fact("To version", &upgrade.spec.version))
            (fact("Phase", format!("{:?}", status.phase)))
            (fact("Workers at once", upgrade.spec.concurrency.unwrap_or(1)))
            @if let Some(snapshot) = &status.snapshot {
                (fact("etcd snapshot", html! { span title=(snapshot.path) { "On " (snapshot.node) } }))
            }
        }
        @if status.nodes.is_empty() {
            (empty_state(Icon::Server, "No nodes yet", "Nodes are chosen after the preflight checks.", ""))
        } @else {
            (grid(&status, badge.tone))
        }
        @if !status.warnings.is_empty() {
            @let warnings = html! { @for warning in &status.warnings { p.prose { (warning) } } };
            (callout(Tone::Warning, "Preflight warnings", warnings))
        }
    };
    Ok(Page::live(name, body))
}

fn cluster<'a>(upgrade: &'a ClusterUpgrade, own: &'a str) -> &'a str {
    upgrade.spec.cluster.as_ref().map_or(own, |member| &member.name)
}

fn badge(upgrade: &ClusterUpgrade) -> Badge<'static> {
    let Some(status) = &upgrade.status else { return Tone::Idle.badge("New") };
    let holds = |kind| status.conditions.get(kind).is_some_and(|condition| condition.status == "True");
    match status.phase {
        UpgradePhase::Succeeded => Tone::Good.badge("Succeeded"),
        UpgradePhase::Cancelled => Tone::Idle.badge("Cancelled").with(Icon::Minus),
        _ if is_on(upgrade.annotations(), SUSPEND) => Tone::Idle.badge("Suspended").with(Icon::Pause),
        _ if holds("Stalled") => Tone::Bad.badge("Halted"),
        _ => Tone::Busy.badge("In progress"),
    }
}

fn grid(status: &ClusterUpgradeStatus, tone: Tone) -> Markup {
    let done =
        status.nodes.iter().filter(|node| matches!(node.phase, NodePhase::Done | NodePhase::Skipped)).count();
    let progress = html! {
        span.faint.end { (done) " of " (status.nodes.len()) " done" }
        span.(tone) { progress value=(done) max=(status.nodes.len()) aria-label="Nodes done" {} }
    };
    let table = html! {
        div.scrolls { table.steps {
            thead { tr {
                th { "Node" } th { "Role" } th { "From" }
                @for step in Step::ALL { th.step { (format!("{step:?}")) } }
            } }
            tbody { @for node in &status.nodes { (node_rows(node)) } }
        } }
    };
    card("Nodes", progress, table)
}

fn node_rows(node: &NodeProgress) -> Markup {
    let shows_message = matches!(node.phase, NodePhase::Running | NodePhase::Failed | NodePhase::Stopped);
    html! {
        tr id={ "node-" (node.name) } {
            th scope="row" { b { (node.name) } }
            td.faint { @if node.role == Role::Worker { "Worker" } @else { "Control plane" } }
            td.faint { (node.from) }
            @for badge in Step::ALL.map(|step| cell(node, step)) { td.step.(badge.tone) { (badge.mark()) } }
        }
        @if let Some(step) = node.step.filter(|_| shows_message && !node.message.is_empty()) {
            tr.remark id={ "remark-" (node.name) } {
                td colspan=(3 + Step::ALL.len()) {
                    p.prose.(cell(node, step).tone) {
                        b { (format!("{step:?}")) }
                        @if let Some(since) = &node.since { span.faint { ", begun " (ago(since.0)) } }
                        ": " (node.message)
                    }
                }
            }
        }
    }
}

fn cell(node: &NodeProgress, step: Step) -> Badge<'static> {
    match (node.phase, Some(step).cmp(&node.step)) {
        (NodePhase::Done, _) | (_, Ordering::Less) => Tone::Good.badge("Done"),
        (NodePhase::Running, Ordering::Equal) => Tone::Busy.badge("In progress"),
        (NodePhase::Failed, Ordering::Equal) => Tone::Bad.badge("Failed"),
        (NodePhase::Skipped | NodePhase::Stopped, _) => Tone::Idle.badge("Skipped").with(Icon::Minus),
        _ => Tone::Idle.badge("To do"),
    }
}
