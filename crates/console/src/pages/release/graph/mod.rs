//! Draws a ServiceGroup as a dependency graph coloured by health, and as a table with the same information.

mod layout;

use std::collections::HashMap;
use std::fmt::Write;

use maud::{Markup, html};
use windlass_api::ServiceGroup;
use windlass_api::release::StepHealth;
use windlass_api::service_group::{Service, ServiceStatus};

use self::layout::{Cell, lay_out};
use crate::widgets::{Badge, Icon, Tone, card};

const NODE: (usize, usize) = (184, 56);
const GAP: (usize, usize) = (64, 20);
const MARGIN: usize = 28;
const MAX_LABEL_LENGTH: usize = 17;

/// A service's spec and status. During a change, either of them may be missing.
struct Node<'a> {
    name: &'a str,
    spec: Option<&'a Service>,
    status: Option<&'a ServiceStatus>,
}

impl<'a> Node<'a> {
    fn badge(&self) -> Badge<'static> {
        match self.status.map(|status| status.health) {
            None => Tone::Idle.badge("Not deployed"),
            Some(StepHealth::Waiting) => Tone::Idle.badge("Waiting").with(Icon::Clock),
            Some(StepHealth::Progressing) => Tone::Busy.badge("Progressing"),
            Some(StepHealth::Healthy) => Tone::Good.badge("Healthy"),
            Some(StepHealth::Completed) => Tone::Good.badge("Completed"),
            Some(StepHealth::Failing) => Tone::Bad.badge("Failing"),
        }
    }

    fn pods(&self) -> Option<String> {
        Some(format!("{}/{}", self.status?.ready_replicas?, self.status?.replicas?))
    }

    fn dependencies(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.spec.into_iter().flat_map(|spec| &spec.depends_on).map(|dependency| &*dependency.name)
    }

    fn address(&self) -> Option<String> {
        let endpoint = &self.status?.endpoint;
        let port = endpoint.ports.first().map(|first| format!(":{}", first.port));
        Some(format!("{}{}", endpoint.address.as_ref()?, port.unwrap_or_default()))
    }
}

pub(super) fn services(group: &ServiceGroup) -> Markup {
    let specs = &group.spec.application.services;
    let running = group.status.iter().flat_map(|status| &status.services).map(|status| Node {
        name: &status.name,
        spec: specs.iter().find(|spec| spec.name() == status.name),
        status: Some(status),
    });
    let mut nodes: Vec<_> = running.collect();
    for spec in specs {
        if nodes.iter().all(|node| node.name != spec.name()) {
            nodes.push(Node { name: spec.name(), spec: Some(spec), status: None });
        }
    }
    let aside = html! { span.faint { "Services start from left to right." } };
    card("Services", aside, html! { div.canvas.scrolls tabindex="0" { (graph(&nodes)) } (table(&nodes)) })
}

fn graph(nodes: &[Node<'_>]) -> Markup {
    let index: HashMap<_, _> = nodes.iter().enumerate().map(|(index, node)| (node.name, index)).collect();
    let mut edges = Vec::new();
    for (to, node) in nodes.iter().enumerate() {
        edges.extend(node.dependencies().filter_map(|name| Some((*index.get(name)?, to))));
    }
    let layout = lay_out(nodes.len(), &edges);
    let width = (2 * MARGIN + layout.columns * (NODE.0 + GAP.0)).saturating_sub(GAP.0);
    let height = (2 * MARGIN + layout.rows * (NODE.1 + GAP.1)).saturating_sub(GAP.1);
    html! {
        svg.graph width=(width) height=(height) role="group" aria-label="Dependencies between the services" {
            marker #arrow viewBox="0 0 8 8" refX="8" refY="4" markerWidth="5" markerHeight="5" orient="auto" {
                path d="M0 0L8 4L0 8z" {}
            }
            @for ((from, _), route) in edges.iter().zip(&layout.routes) {
                path.edge.awaited[nodes[*from].badge().tone != Tone::Good] d=(path(route)) marker-end="url(#arrow)" {}
            }
            @for (node, cell) in nodes.iter().zip(&layout.nodes) { (tile(node, *cell)) }
        }
    }
}

fn corner(cell: Cell) -> (usize, usize) {
    (MARGIN + cell.column * (NODE.0 + GAP.0), MARGIN + cell.half_row * usize::midpoint(NODE.1, GAP.1))
}

/// Returns the SVG path of an edge, which curves between columns and runs straight through them.
fn path(route: &[Cell]) -> String {
    let mut path = String::new();
    for pair in route.windows(2) {
        let [(left, from), (right, to)] = [pair[0], pair[1]].map(corner).map(|(x, y)| (x, y + NODE.1 / 2));
        let command = if path.is_empty() { 'M' } else { 'L' };
        let left = left + NODE.0;
        let middle = usize::midpoint(left, right);
        let _ = write!(path, "{command}{left} {from}C{middle} {from} {middle} {to} {right} {to}");
    }
    path
}

fn tile(node: &Node<'_>, cell: Cell) -> Markup {
    let badge = node.badge();
    let (x, y) = corner(cell);
    let label = match node.name.char_indices().nth(MAX_LABEL_LENGTH) {
        Some((end, _)) => format!("{}…", &node.name[..end]),
        None => node.name.to_owned(),
    };
    html! {
        a href={ "#service-" (node.name) } {
            g.node.(badge.tone) transform={ "translate(" (x) " " (y) ")" } {
                title { (node.name) ": " (badge.word) }
                rect width=(NODE.0) height=(NODE.1) rx="9" {}
                g transform="translate(12 11)" { (badge.icon) }
                text.name x="36" y="24" { (label) }
                text.health x="36" y="43" { (badge.word) }
                text x=(NODE.0 - 12) y="43" text-anchor="end" { (node.pods().unwrap_or_default()) }
            }
        }
    }
}

fn table(nodes: &[Node<'_>]) -> Markup {
    html! {
        div.scrolls { table {
            thead { tr { th { "Service" } th { "Health" } th { "Pods" } th { "Starts after" } th { "Details" } } }
            tbody {
                @for node in nodes {
                    tr id={ "service-" (node.name) } tabindex="-1" {
                        th.tight scope="row" { b { (node.name) } }
                        td.tight { (node.badge()) }
                        td.tight { (node.pods().unwrap_or_default()) }
                        td.faint { (node.dependencies().collect::<Vec<_>>().join(", ")) }
                        @if let Some(message) = node.status.and_then(|status| status.message.as_ref()) {
                            td.prose { (message) }
                        } @else {
                            td.prose.faint { code { (node.address().unwrap_or_default()) } }
                        }
                    }
                }
            }
        } }
    }
}
