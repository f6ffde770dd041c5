//! A release's objects and their pods, as a tree.

use maud::{Markup, html};
use windlass_client::{ObjectReport, PodReport, Readiness};

use crate::widgets::{Badge, Icon, Tone, card, count};

/// Of one workload. Those that are not ready come first.
const PODS_SHOWN: usize = 12;

pub(super) fn tree(objects: &[ObjectReport], namespace: &str) -> Markup {
    let well = objects.iter().filter(|object| object.readiness.is_well()).count();
    let mut objects: Vec<_> = objects.iter().collect();
    objects.sort_by_key(|object| (object.readiness.is_well(), object.pods.is_empty()));
    let list = html! {
        ul.tree {
            @for it in &objects {
                li id={ "object-" (it.kind) "/" (it.namespace) "/" (it.name) } {
                    div.object {
                        (badge(it.readiness, it.pods.iter().any(is_in_trouble)).mark())
                        span.faint { (it.kind) } b { (it.name) }
                        @if !it.namespace.is_empty() && it.namespace != namespace { span.tag { (it.namespace) } }
                        (verdict(it.readiness, &it.message))
                    }
                    @if !it.pods.is_empty() {
                        ul {
                            @for it in it.pods.iter().take(PODS_SHOWN) { (pod(it)) }
                            @if it.pods.len() > PODS_SHOWN {
                                li.object.faint { "and " (it.pods.len() - PODS_SHOWN) " more" }
                            }
                        }
                    }
                }
            }
        }
    };
    card("Objects", html! { span.faint.end { (well) " of " (objects.len()) " ready" } }, list)
}

fn pod(pod: &PodReport) -> Markup {
    let badge = badge(pod.readiness, is_in_trouble(pod));
    html! {
        li {
            div.object {
                (badge.mark()) span.faint { "Pod" } span { (pod.name) }
                @if pod.restarts > 0 { span.tag.held { (count(pod.restarts, "restart")) } }
                (verdict(pod.readiness, &pod.message))
            }
            @if !pod.log.is_empty() { pre.cause.prose.(badge.tone) aria-label="Its log" { (pod.log.join("\n")) } }
        }
    }
}

/// Kubernetes never gives up on a pod that crashes, but a spinner would promise too much.
fn is_in_trouble(pod: &PodReport) -> bool {
    pod.readiness == Readiness::Failed || (pod.readiness == Readiness::Waiting && pod.restarts > 0)
}

fn verdict(readiness: Readiness, message: &str) -> Markup {
    html! {
        @if message.is_empty() { span.end.faint { (badge(readiness, false).word) } } @else { span.why.faint { (message) } }
    }
}

fn badge(readiness: Readiness, is_in_trouble: bool) -> Badge<'static> {
    match readiness {
        Readiness::Failed => Tone::Bad.badge("Failed"),
        Readiness::Waiting if is_in_trouble => Tone::Bad.badge("Failing"),
        Readiness::Waiting => Tone::Busy.badge("Not ready"),
        Readiness::Missing => Tone::Idle.badge("Missing").with(Icon::Minus),
        Readiness::Unknown => Tone::Idle.badge("Unknown").with(Icon::Lock),
        Readiness::Ready => Tone::Good.badge("Ready"),
        Readiness::Completed => Tone::Good.badge("Completed"),
    }
}
