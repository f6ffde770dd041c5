//! A release's revisions, the differences between them, and going back to one.

use axum::extract::{Path, Query, State};
use maud::{Markup, Render, html};
use serde::Deserialize;
use windlass_api::release::Phase;
use windlass_client::{Comparison, Kind, Revision};

use super::Named;
use super::actions::Target;
use crate::app::{App, Shared};
use crate::reply::{Page, Problem, Result};
use crate::widgets::{Badge, Icon, Tone, action, ago, blank, callout, card, changes, link, values_change};

/// The revisions to compare: by default the newest and the one before it.
#[derive(Deserialize)]
pub(crate) struct Pair {
    from: Option<u32>,
    to: Option<u32>,
}

pub(crate) async fn page(State(app): Shared, Query(Pair { from, to }): Query<Pair>, named: Named) -> Page {
    let history = named.session.history(&named.subject).await;
    let comparison = if history.len() > 1 { Some(compare(&app, &named, from, to).await) } else { None };
    let body = html! {
        (named.top("History"))
        @if history.is_empty() {
            (blank(Icon::Clock, "No revisions yet", "The first is made when it is installed.", ""))
        } @else {
            (table(&history, &named))
        }
        @if let Some(comparison) = comparison {
            @let choice = comparison.as_ref().ok().map(|it| chooser(&history, it));
            (difference(comparison, choice.unwrap_or_default()))
        }
    };
    Page::live(named.summary.name, body)
}

pub(crate) async fn rollback(
    State(app): Shared,
    Path(Target { revision }): Path<Target>,
    named: Named,
) -> Result<Page> {
    let state = named.subject.state();
    state.revision(revision).ok_or_else(|| Problem::missing(format_args!("revision {revision}")))?;
    let newest = state.history.last().map_or(revision, |newest| newest.revision);
    let comparison = compare(&app, &named, Some(newest), Some(revision)).await;
    let label = format!("Roll back to revision {revision}");
    let path = link(&format!("{}/rollback/{revision}", named.path), &[("seen", &named.before_change())]);
    let explanation = html! {
        p { "This makes a new revision with what " (revision) " had. The spec stays as it is, and the rollback holds until \
             the chart or the values next change." }
        div.line.spaced {
            (action(&label, "primary", &path, None))
            a.button href={ (named.path) "/history" } { "Cancel" }
        }
    };
    let body = html! {
        (named.still_top("History"))
        (callout(Tone::Held, &format!("{label}?"), explanation))
        (difference(comparison, html! { span.faint { "from revision " (newest) " to " (revision) } }))
    };
    // The diff that is agreed to must not change under its reader.
    Ok(Page::still(named.summary.name, body))
}

async fn compare(app: &App, named: &Named, from: Option<u32>, to: Option<u32>) -> Result<Comparison> {
    let session = named.session.clone();
    let subject = named.subject.clone();
    let key = format!("{} {from:?} {to:?}", named.before_change());
    app.comparisons.get(key, async move { Ok(session.compare(&subject, from, to).await?) }).await
}

fn table(history: &[Revision], named: &Named) -> Markup {
    let has_chart = named.subject.kind() == Kind::Release;
    html! {
        div #revisions.card.scrolls { table {
            thead { tr {
                th { "Revision" } th { "State" } @if has_chart { th { "Chart" } } th { "Details" } th.right { "Started" }
                th { span.unseen { "Actions" } }
            } }
            tbody {
                @for (at, it) in history.iter().enumerate().rev() {
                    tr id={ "revision-" (it.revision) } {
                        th.tight scope="row" { b { (it.revision) } }
                        td.tight { (badge(it.phase)) }
                        @if has_chart { td.tight { (it.chart) " " span.faint.short { (it.version) } } }
                        td.prose { (it.description) }
                        td.tight.right.faint { (ago(it.time)) }
                        td.tight.right.buttons {
                            @if at > 0 { a.button.small href={ (named.path) "/history?to=" (it.revision) } { "Changes" } }
                            @if it.phase == Phase::Superseded || (it.phase == Phase::Deployed && at + 1 < history.len()) {
                                a.button.small href={ (named.path) "/rollback/" (it.revision) } { "Roll back" }
                            }
                        }
                    }
                }
            }
        } }
    }
}

fn chooser(history: &[Revision], comparison: &Comparison) -> Markup {
    html! {
        form.line {
            @for (name, label, chosen) in [("from", "from revision", comparison.from), ("to", "to", comparison.to)] {
                label.line.faint {
                    (label)
                    select.small name=(name) {
                        @for it in history {
                            option id={ (name) "-" (it.revision) } selected[it.revision == chosen] { (it.revision) }
                        }
                    }
                }
            }
        }
    }
}

fn difference(comparison: Result<Comparison>, between: Markup) -> Markup {
    let Comparison { charts: [old, new], values, changes: objects, .. } = match comparison {
        Ok(comparison) => comparison,
        Err(problem) => return problem.titled("The revisions cannot be compared").render(),
    };
    let body = html! {
        @if old != new { div.change { div { span.verb.busy { "change" } b { "Chart" } (old) " → " (new) } } }
        (values_change(&values))
        (changes(&objects))
        @if objects.is_empty() { div.change { p.faint { "Their objects are the same." } } }
    };
    card("Changes", between, body)
}

fn badge(phase: Phase) -> Badge<'static> {
    match phase {
        Phase::Pending => Tone::Busy.badge("Under way"),
        Phase::Deployed => Tone::Good.badge("Deployed"),
        Phase::Failed => Tone::Bad.badge("Failed"),
        Phase::Superseded => Tone::Idle.badge("Superseded"),
    }
}
