//! Installing a chart and changing a release: values beside the chart's defaults, then a plan, then the change.
//!
//! The form is drawn once. What is sent from it is answered below it, so nothing that was typed can be lost.

pub(super) mod change;
pub(super) mod install;
mod values;

use std::sync::Arc;
use std::time::Duration;

use axum::response::Html;
use maud::{Markup, html};
use serde_json::Value;
use windlass_api::chart::ChartVersion;
use windlass_client::{Beside, Prospect, ReleasePlan, Session};

use super::form::Field;
use crate::reply::{Problem, Refusal, Result};
use crate::shelf::Leaflet;
use crate::widgets::{Tone, callout, card, changes, sentence, yaml};

/// Defaults only help, so the editor does not wait long for them.
const PATIENCE: Duration = Duration::from_secs(8);

async fn soon<T>(leaflet: impl Future<Output = Result<T>>) -> Result<T> {
    let late = || Problem::invalid("Its repository has not answered yet.");
    tokio::time::timeout(PATIENCE, leaflet).await.unwrap_or_else(|_| Err(late()))
}

fn version_field<'a>(value: &'a str, versions: &[ChartVersion]) -> Field<'a> {
    let (default, suggestions) = (Some("The newest"), versions.iter().map(|it| it.version.clone()).collect());
    Field { label: "Version or range", name: "version", value, default, suggestions, ..Field::default() }
}

/// Sending it shows the plan, at `path/plan`. The plan has the button that sends it to `path`.
fn form(path: &str, fields: &Markup, values: &str, defaults: &Result<Arc<Leaflet>>, version: &str) -> Markup {
    let editor = html! {
        // A parser drops the first line break.
        textarea name="values" aria-label="Values, as YAML" spellcheck="false" autocapitalize="off"
            placeholder="# Only what differs from the defaults" { "\n" (values) }
    };
    let defaults = match defaults.as_ref().map(|leaflet| &leaflet.files.values) {
        Ok(Some(text)) => yaml(text),
        Ok(None) => html! { p.padded.faint { "It has none." } },
        Err(problem) => html! { div.padded { (problem.clone().titled("They cannot be read from here")) } },
    };
    html! {
        form.stack method="post" action={ (path) "/plan" } {
            div.card.padded.fields { (fields) }
            div.halves {
                (card("Your values", html! { span.faint { "YAML" } }, editor))
                (card("Defaults", html! { span.faint { (version) } }, defaults))
            }
            div.line {
                button.primary { "Show the plan" }
                span.faint { "Nothing is stored until you have seen it." }
                span.working { (Tone::Busy.badge("Working")) }
            }
            div.outcome aria-live="polite" {}
        }
    }
}

/// What storing `release` would do, over the button that does it. `hidden` is sent with that.
async fn plan(
    session: &Session,
    release: &Value,
    verb: &str,
    path: &str,
    hidden: Markup,
) -> Result<Html<String>, Refusal> {
    let button = |label: &str| html! { (hidden) button.primary.end formaction=(path) { (label) } };
    let planned = session.plan(release, Beside::default()).await.map_err(Problem::from);
    let panel = match planned.map(|plan| plan.release) {
        Ok(Some(plan)) => panel(&plan, &button(verb)),
        Ok(None) => return Err(Problem::invalid("It is no release").into()),
        Err(problem) if problem.is_local() => {
            let way_on = html! {
                (problem.details())
                p { "The operator may be able to read what you cannot." }
                div.line { (button(&format!("{verb} without a plan"))) }
            };
            html! { div.plan { (callout(Tone::Held, "No plan can be made from here", way_on)) } }
        }
        Err(problem) => return Err(problem.titled("This would fail").into()),
    };
    Ok(Html(panel.into_string()))
}

fn panel(ReleasePlan { chart, cluster, planned_as, preview }: &ReleasePlan, button: &Markup) -> Markup {
    let (revision, chart) = (preview.revision, chart.as_deref().unwrap_or("plain YAML"));
    let summary = match preview.prospect {
        Prospect::Install | Prospect::Upgrade => {
            format!("Revision {revision}, of {chart}: {}", preview.changes.summary())
        }
        Prospect::TakeOver => format!("Takes over revision {revision}, which Helm made, as it is"),
        Prospect::Stay => format!("Revision {revision} stays as it is"),
    };
    html! {
        section.card.plan {
            header { h2 { "Plan" } span.faint { (summary) } }
            (changes(&preview.changes))
            @for warning in &preview.warnings { div.change { div { span.verb.held { "note" } (sentence(warning)) } } }
            footer.line {
                span.faint { "Tried as " b { (planned_as) } @if let Some(cluster) = cluster { " on " b { (cluster) } } }
                (button)
            }
        }
    }
}
