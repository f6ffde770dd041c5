//! How a release stands, and what waits for its owner.

use axum::extract::State;
use jiff::Timestamp;
use maud::{Markup, html};
use windlass_api::ServiceGroup;
use windlass_client::{Error, Held, Kind, Remark, Standing, Status, Summary};
use windlass_cluster::Object;

use super::{Named, badge, graph, objects};
use crate::app::{App, Shared};
use crate::reply::{Page, Problem, Result};
use crate::widgets::{Icon, Tone, ago, blank, callout, card, changes, count, fact, sentence, with_code};

pub(crate) async fn page(State(app): Shared, named: Named) -> Result<Page> {
    let session = &named.session;
    let subject = &named.subject;
    let held =
        async { if subject.state().plan.is_some() { Some(session.held_plan(subject).await) } else { None } };
    let (status, notes, held) = tokio::join!(session.status(subject), notes(&app, &named), held);
    // The summary says why a group cannot be decoded, and the page then has no graph.
    let group =
        (subject.kind() == Kind::ServiceGroup).then(|| subject.typed::<ServiceGroup>().ok()).flatten();
    let home = subject.object["spec"]["targetNamespace"].as_str().unwrap_or(&subject.address.namespace);
    let body = html! {
        (named.top("Overview"))
        (news(&status))
        @if let Some(held) = held { (approval(held, &named)) }
        @if let Some(group) = &group { (graph::services(group)) }
        div #columns.columns {
            div.stack {
                @if let Some(error) = &status.unseen {
                    (Problem::from(error.clone()).titled("Its objects cannot be shown"))
                } @else if status.objects.is_empty() {
                    (blank(Icon::Box, "No objects", "Nothing of it is in the cluster yet.", ""))
                } @else {
                    (objects::tree(&status.objects, home))
                }
                // Notes are in a Secret, and whoever may not read that loses little.
                @if let Some(notes) = notes.ok().filter(|notes| !notes.trim().is_empty()) {
                    (card("Notes", "", html! { pre.padded.prose { (notes.trim_end()) } }))
                }
            }
            (facts(&app, &named, &status))
        }
    };
    Ok(Page::live(named.summary.name, body))
}

async fn notes(app: &App, named: &Named) -> Result<String> {
    let session = named.session.clone();
    let subject = named.subject.clone();
    let key = format!("{} {:?}", subject.object.uid(), named.summary.revision);
    app.notes.get(key, async move { Ok(session.notes(&subject).await?) }).await
}

fn news(status: &Status) -> Markup {
    let Summary { standing, reason, message, .. } = &status.summary;
    let title = if reason.is_empty() { badge(*standing).word.to_owned() } else { in_words(reason) };
    let retry = status.failure.as_ref().and_then(|it| it.next_attempt.as_ref());
    let details = html! {
        @if *standing == Standing::Failed {
            pre { (message) }
            p.faint {
                @if let Some(hint) = &status.hint { (with_code(&sentence(hint))) " " }
                @if let Some(next) = retry { (next_attempt(next.0)) }
            }
        } @else {
            p.prose { (message) }
        }
    };
    // A group's graph says how its services stand.
    let is_news = |it: &&Remark| !it.reason.starts_with("Services");
    html! {
        @if !matches!(standing, Standing::Ready | Standing::Held) {
            div #news { (callout(badge(*standing).tone, &title, details)) }
        }
        @for it in status.remarks.iter().filter(is_news) {
            @let tone = if it.warning { Tone::Held } else if it.reason == "Testing" { Tone::Busy } else { Tone::Good };
            div id={ "remark-" (it.reason) } { (callout(tone, &in_words(&it.reason), html! { p.prose { (it.message) } })) }
        }
    }
}

/// `WorkloadFailed` as `Workload failed`.
fn in_words(reason: &str) -> String {
    let mut words = String::new();
    for letter in reason.chars() {
        if letter.is_ascii_uppercase() && !words.is_empty() {
            words.extend([' ', letter.to_ascii_lowercase()]);
        } else {
            words.push(letter);
        }
    }
    words
}

fn next_attempt(time: Timestamp) -> String {
    match time.duration_since(Timestamp::now()).as_mins() {
        minutes @ 1.. => format!("It is tried again in {}.", count(minutes, "minute")),
        _ => "It is tried again within a minute.".to_owned(),
    }
}

/// The button carries the digest of the plan above it, so no other can be approved.
fn approval(held: Result<Held, Error>, named: &Named) -> Markup {
    let held = match held {
        Ok(held) => held,
        Err(error) => return html! { (Problem::from(error).titled("Its held plan cannot be shown")) },
    };
    let question = format!("Carry out this plan for {}: {}?", named.subject.address, held.summary);
    html! {
        // The script shows this in place of a plan that has come while another was being read.
        div #replaced hidden {
            (callout(Tone::Held, "The plan has changed", html! { p { a href=(named.path) { "Show the new plan" } } }))
        }
        section #held.card.attention data-digest=(held.digest) {
            header { (Tone::Held.badge("Held for approval")) span.faint { (held.summary) } }
            @if let Some(error) = held.unseen { p.padded.faint { (sentence(&error.message)) } }
            (changes(&held.changes))
            footer {
                form.line id=(held.digest) method="post" action={ (named.path) "/approve" } data-confirm=(question) {
                    input type="hidden" name="digest" value=(held.digest);
                    span.faint { "Plan " code { (held.digest) } }
                    button.primary.end { "Approve" }
                }
            }
        }
    }
}

fn facts(app: &App, named: &Named, status: &Status) -> Markup {
    let summary = &status.summary;
    let object = &named.subject.object;
    let wanted = object.text("/spec/chart/version");
    let package = object.text("/spec/package");
    html! {
        dl.card.padded.facts {
            @if let Some(chart) = &summary.chart {
                (fact("Chart", html! { (chart) " " (summary.version.as_deref().unwrap_or_default()) }))
            }
            @if let Some(repository) = named.subject.repository() {
                (fact("Asks for", html! {
                    (object.text("/spec/chart/name")) " " (wanted) " from "
                    a href={ "/repositories/" (repository.namespace) "/" (repository.name) } { (repository.name) }
                }))
            }
            @if !package.is_empty() { (fact("Package", package)) }
            @if let Some(revision) = summary.revision {
                (fact("Revision", html! { a href={ (named.path) "/history" } { (revision) } }))
            }
            @if let Some(updated) = summary.updated { (fact("Changed", ago(updated))) }
            (fact("Cluster", summary.cluster.as_ref().unwrap_or(&app.cluster)))
            @if let Some(identity) = &status.identity { (fact("Acts as", identity)) }
            @if object["spec"]["approval"] == "Manual" { (fact("Changes", "Held for approval")) }
        }
    }
}
