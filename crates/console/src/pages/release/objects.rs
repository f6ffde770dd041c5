//! Draws a release's objects and their pods as a tree.

use maud::{Markup, html};
use windlass_client::{ObjectReport, PodReport, Readiness};

use crate::widgets::{Badge, Icon, Tone, card, count};

/// How many pods of each workload are shown. Pods that are not ready come first.
const MAX_PODS: usize = 12;

pub(super) fn tree(objects: &[ObjectReport], namespace: &str) -> Markup {
    let healthy = objects.iter().filter(|object| object.readiness.is_healthy()).count();
    let mut objects: Vec<_> = objects.iter().collect();
    objects.sort_by_key(|object| (object.readiness.is_healthy(), object.pods.is_empty()));
    let list = html! {
        ul.tree {
            @for object in &objects {
                li id={ "object-" (object.kind) "/" (object.namespace) "/" (object.name) } {
                    div.object {
                        (badge(object.readiness, object.pods.iter().any(is_failing)).mark())
                        span.faint { (object.kind) } b { (object.name) }
                        @if !object.namespace.is_empty() && object.namespace != namespace {
                            span.tag { (object.namespace) }
                        }
                        (state_text(object.readiness, &object.message))
                    }
                    @if !object.pods.is_empty() {
                        ul {
                            @for report in object.pods.iter().take(MAX_PODS) { (pod(report)) }
                            @if object.pods.len() > MAX_PODS {
                                li.object.faint { "and " (object.pods.len() - MAX_PODS) " more" }
                            }
                        }
                    }
                }
            }
        }
    };
    card("Objects", html! { span.faint.end { (healthy) " of " (objects.len()) " ready" } }, list)
}

fn pod(pod: &PodReport) -> Markup {
    let badge = badge(pod.readiness, is_failing(pod));
    html! {
        li {
            div.object {
                (badge.mark()) span.faint { "Pod" } span { (pod.name) }
                @if pod.restarts > 0 { span.tag.warning { (count(pod.restarts, "restart")) } }
                (state_text(pod.readiness, &pod.message))
            }
            @if !pod.log.is_empty() { pre.cause.prose.(badge.tone) aria-label="Its log" { (pod.log.join("\n")) } }
        }
    }
}

/// Whether to show a pod as failing. Kubernetes restarts a crashing pod for ever, but a spinner would suggest progress.
fn is_failing(pod: &PodReport) -> bool {
    pod.readiness == Readiness::Failed || (pod.readiness == Readiness::Waiting && pod.restarts > 0)
}

fn state_text(readiness: Readiness, message: &str) -> Markup {
    html! {
        @if message.is_empty() {
            span.end.faint { (badge(readiness, false).word) }
        } @else {
            span.why.faint { (message) }
        }
    }
}

fn badge(readiness: Readiness, is_failing: bool) -> Badge<'static> {
    match readiness {
        Readiness::Failed => Tone::Bad.badge("Failed"),
        Readiness::Waiting if is_failing => Tone::Bad.badge("Failing"),
        Readiness::Waiting => Tone::Busy.badge("Not ready"),
        Readiness::Missing => Tone::Idle.badge("Missing").with(Icon::Minus),
        Readiness::Unknown => Tone::Idle.badge("Unknown").with(Icon::Lock),
        Readiness::Ready => Tone::Good.badge("Ready"),
        Readiness::Completed => Tone::Good.badge("Completed"),
    }
}
