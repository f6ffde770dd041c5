//! Installing a chart and changing a release: values beside the chart's defaults, then a plan, then the change.
//!
//! The form is drawn once. What is sent from it is answered below it, so nothing that was typed can be lost.

pub(super) mod change;
pub(super) mod install;
mod secrets;
mod values;

use std::sync::Arc;

use maud::{Markup, html};
use serde_json::Value;
use windlass_api::chart::ChartVersion;
use windlass_client::secrets::Separated;
use windlass_client::{Beside, Error, ErrorKind, PlannedAction, ReleasePlan, Session};
use windlass_cluster::Object;

use crate::app::App;
use crate::leaflet::ChartDetails;
use crate::reply::{Problem, Result};
use crate::widgets::{Field, Tone, callout, card, changes, sentence, yaml};

const MOVED: &str = "secret values are stored in a Secret, and not in the Release";

fn version_field<'a>(value: &'a str, versions: &[ChartVersion]) -> Field<'a> {
    let default = Some("The newest");
    let suggestions = versions.iter().map(|it| it.version.clone()).collect();
    Field { label: "Version or range", name: "version", value, default, suggestions, ..Field::default() }
}

/// Sending it shows the plan, at `path/plan`. The plan has the button that sends it to `path`.
fn form(
    path: &str,
    fields: &Markup,
    values: &str,
    secrets: &Markup,
    defaults: &Result<Arc<ChartDetails>>,
    version: &str,
) -> Markup {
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
            (secrets)
            div.line {
                button.primary { "Show the plan" }
                span.faint { "Nothing is stored until you have seen it." }
                span.working { (Tone::Busy.badge("Working")) }
            }
            div.outcome aria-live="polite" {}
        }
    }
}

/// A Release that could be stored.
struct Proposal<'a> {
    release: &'a Value,
    /// What it needs, now that its secrets are out of it.
    separated: &'a Separated,
    /// On the button that stores it.
    verb: &'a str,
    /// Where that button sends the form.
    path: String,
    /// What the objects do not show.
    notes: Vec<&'a str>,
}

impl Proposal<'_> {
    /// What storing it would do, over the button that does it.
    async fn plan(self, app: &App) -> Result<Markup> {
        let session = app.session_for(self.release);
        let beside = Beside { objects: self.separated.secret.as_slice(), upload: None };
        let moved = self.separated.secret.as_ref().map(|_| self.separated.note.unwrap_or(MOVED));
        match session.plan(self.release, beside).await.map(|plan| plan.release) {
            Ok(Some(mut plan)) => {
                plan.preview.warnings.extend(self.notes.into_iter().chain(moved).map(String::from));
                Ok(panel(&plan, &html! { button.primary.end formaction=(self.path) { (self.verb) } }))
            }
            Ok(None) => Err(Problem::invalid("It is no release")),
            Err(error) if self.may_be_local(&session, &error).await => {
                let way_on = html! {
                    (Problem::from(error).details())
                    p { "It can work only if the operator has the access that was lacking here." }
                    div.line { button.end formaction=(self.path) { (self.verb) " without a plan" } }
                };
                Ok(html! { div.plan { (callout(Tone::Held, "No plan can be made from here", way_on)) } })
            }
            Err(error) => Err(Problem::from(error).titled("This would fail")),
        }
    }

    /// Whether the operator could fare better: it has another network, and at times other rights than the user's.
    async fn may_be_local(&self, session: &Session, error: &Error) -> bool {
        let spec = &self.release["spec"];
        match (error.kind, spec["chart"]["repository"].as_str()) {
            (ErrorKind::Unavailable, _) => true,
            (ErrorKind::Forbidden, _)
                if spec["serviceAccountName"].is_string() || spec["cluster"].is_object() =>
            {
                true
            }
            (ErrorKind::Forbidden, Some(repository)) => {
                let namespace = spec["chart"]["namespace"].as_str().unwrap_or(self.release.namespace());
                session.remote(namespace, repository).await.is_err()
            }
            _ => false,
        }
    }
}

fn panel(ReleasePlan { chart, cluster, planned_as, preview }: &ReleasePlan, button: &Markup) -> Markup {
    let revision = preview.revision;
    let chart = chart.as_deref().unwrap_or("plain YAML");
    let summary = match preview.prospect {
        PlannedAction::Install | PlannedAction::Upgrade => {
            format!("Revision {revision}, of {chart}: {}", preview.changes.summary())
        }
        PlannedAction::TakeOver => format!("Takes over revision {revision}, which Helm made, as it is"),
        PlannedAction::Stay => format!("Revision {revision} stays as it is"),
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
