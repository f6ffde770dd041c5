//! Changing a Release's values and version, and nothing else of it.

use axum::Form;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::{Value, json};
use windlass_api::Package;
use windlass_chart::Dialect;
use windlass_client::secrets::{Separated, ValuesEdit};
use windlass_client::{Beside, Error, ErrorKind, FieldChange, Secrets, Session, Subject};
use windlass_cluster::Object;
use windlass_source::index::Wanted;

use super::{Proposal, form, secrets, values, version_field};
use crate::app::{App, Shared};
use crate::pages::form::{MANAGER, given, with_secret};
use crate::pages::read;
use crate::pages::release::Named;
use crate::pages::release::actions::Sight;
use crate::reply::{Done, Page, Problem, Refusal, Result};
use crate::widgets::{Tone, callout, field_changes, link};

/// The operator's writes to the status may get in between a read and a write.
const ATTEMPTS: usize = 5;
const BECOMES_TEXT: &str = "the values are stored as YAML text from now on, since an object cannot hold comments, anchors \
                            or nulls. A merge patch of spec.values then replaces all of them";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Fields {
    /// The spec that the editor was opened with.
    basis: String,
    /// A later spec, which the user has seen and chosen to write over.
    over: Option<String>,
    version: String,
    values: String,
    /// The values that are kept in a Secret. Without the field, they stay as they are.
    secrets: Option<String>,
}

/// Where a Release's chart comes from.
struct Source {
    namespace: String,
    /// As the catalogue takes it.
    reference: String,
    /// What the spec asks for; empty for the newest.
    version: String,
}

impl Source {
    async fn of(session: &Session, named: &Named) -> Result<Self> {
        let Subject { address, object } = &named.subject;
        if !named.has_values() {
            return Err(Problem::missing(format_args!("chart in {address}, and so there are no values")));
        }
        if let Some(repository) = named.subject.repository() {
            let reference = format!("{}/{}", repository.name, object.text("/spec/chart/name"));
            return Ok(Self {
                namespace: repository.namespace,
                reference,
                version: object.text("/spec/chart/version").into(),
            });
        }
        let package = read::<Package>(session, &address.namespace, object.text("/spec/package")).await?.spec;
        Ok(Self { namespace: address.namespace.clone(), reference: package.name, version: package.version })
    }
}

/// Tells one spec from every other, even from that of a namesake which was made since.
fn edition(object: &Value) -> String {
    format!("{}.{}", object.uid(), object["metadata"]["generation"])
}

pub(crate) async fn page(State(app): Shared, named: Named) -> Result<Page> {
    let object = &named.subject.object;
    let source = Source::of(&app.session, &named).await?;
    let running = named.summary.version.as_ref().unwrap_or(&source.version);
    let defaults = app.leaflets.open(&source.namespace, &source.reference, running).await;
    let sources = object
        .items("/spec/valuesFrom")
        .iter()
        .map(|it| format!("{} {}", it.text("/kind"), it.text("/name")));
    let sources = sources.collect::<Vec<_>>().join(", ");
    let fields = html! {
        input type="hidden" name="basis" value=(edition(object));
        div.field { "Chart" span.given {
            (source.reference) @if object["spec"]["chart"]["digest"].is_string() { ", pinned by its digest" }
        } }
        (version_field(&source.version, defaults.as_ref().map_or(&[], |it| &it.versions)))
        div.field { "Also takes values from" span.given { @if sources.is_empty() { "Nothing" } @else { (sources) } } }
    };
    let text = values::to_text(&object["spec"]["values"]);
    let secrets = secrets::editor(&app.session.stored_secrets(object).await?);
    let body = html! {
        (named.still_top("Values"))
        @if let Some(restored) = named.subject.state().deployed().filter(|it| it.request.is_some()).and_then(|it| it.restores) {
            @let effect = html! { p { "The values below are the spec's, which are not running. Changing them ends the rollback." } };
            (callout(Tone::Held, &format!("It is rolled back to revision {restored}"), effect))
        }
        (form(&format!("{}/values", named.path), &fields, &text, &secrets, &defaults, running))
    };
    Ok(Page::still(named.summary.name, body))
}

pub(crate) async fn plan(
    State(app): Shared,
    named: Result<Named>,
    Form(fields): Form<Fields>,
) -> Result<Response, Refusal> {
    let named = named?;
    let live = &named.subject.object;
    let source = Source::of(&app.session, &named).await?;
    if !fields.has_seen(live) {
        return Ok(fields.conflict(live, &source));
    }
    let (changed, separated) = fields.applied_to(live, &source, &app).await?;
    let metadata = json!({"name": live.name(), "namespace": live.namespace()});
    let release = json!({"apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": metadata, "spec": changed["spec"]});
    let old = &live["spec"];
    let new = &changed["spec"];
    let notes = [
        (old["values"].is_object() && new["values"].is_string(), BECOMES_TEXT),
        (old["chart"]["digest"] != new["chart"]["digest"], "the chart is no longer pinned by its digest"),
    ];
    let notes = notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect();
    let path = link(&format!("{}/values", named.path), &[("seen", &named.before_change())]);
    let plan =
        Proposal { release: &release, separated: &separated, verb: "Apply", path, notes }.plan(&app).await?;
    // Beside the plan, this outlasts further typing.
    Ok(Html(html! { input type="hidden" name="over" value=(edition(live)); (plan) }.into_string())
        .into_response())
}

pub(crate) async fn apply(
    State(app): Shared,
    Query(sight): Query<Sight>,
    named: Result<Named>,
    Form(fields): Form<Fields>,
) -> Result<Response, Refusal> {
    let session = &app.session;
    let mut named = named?;
    let mut attempts = 1..ATTEMPTS;
    loop {
        let Subject { address, object: live } = &named.subject;
        let source = Source::of(session, &named).await?;
        if !fields.has_seen(live) {
            return Ok(fields.conflict(live, &source));
        }
        sight.check(&named.before_change()).map_err(|problem| problem.hint("Show the plan again."))?;
        // It has the resource version that was read, so it replaces only what was checked.
        let write = |object: Value| async move {
            session.actor().replace(address, &object, MANAGER).await.map_err(Error::from)
        };
        let (changed, separated) = fields.applied_to(live, &source, &app).await?;
        let write = session.with_requester(changed, write);
        match with_secret(session, address, live, separated.secret.as_ref(), write).await? {
            Err(error) if error.kind == ErrorKind::Conflict && attempts.next().is_some() => {}
            written => {
                written?;
                let notice = format!("Applied the change to {}.", named.summary.name);
                return Ok(Done { notice, next: named.path }.into_response());
            }
        }
        named.subject = session.read(address).await?;
    }
}

impl Fields {
    fn has_seen(&self, live: &Value) -> bool {
        *self.over.as_ref().unwrap_or(&self.basis) == edition(live)
    }

    async fn applied_to(&self, live: &Value, source: &Source, app: &App) -> Result<(Value, Separated)> {
        let session = app.session_for(live);
        let dialect = if live["spec"]["helm"] == 3 { Dialect::Helm3 } else { Dialect::Helm4 };
        let mut object = live.clone();
        let version = given(&self.version);
        let spec = &mut object["spec"];
        set(spec, "values", values::from_text(&self.values, &live["spec"]["values"], dialect)?);
        secrets::check_has_no_placeholder(&values::read(&self.values, dialect)?)?;
        match spec.get_mut("chart") {
            _ if self.version.trim() == source.version => {}
            Some(chart) => {
                set(chart, "version", json!(version));
                set(chart, "digest", Value::Null);
            }
            None => {
                let offer = session.offer(&source.namespace, &source.reference).await?;
                set(spec, "package", json!(offer.package(&Wanted::new(version.as_deref(), None))?));
            }
        }
        let stored = session.stored_secrets(live).await?;
        let kept = match &self.secrets {
            Some(text) => secrets::from_text(text, &stored.values(), dialect)?,
            None => stored.values(),
        };
        let edit = ValuesEdit { stored: live, secrets: &stored, kept: Some(kept) };
        let separated = session.separate_secrets(&mut object, edit, Beside::default()).await?;
        Ok((object, separated))
    }

    /// What the edit would undo of someone else's change, with the way on.
    fn conflict(&self, live: &Value, source: &Source) -> Response {
        let pairs = [
            ("version", source.version.clone(), self.version.trim()),
            ("values", values::to_text(&live["spec"]["values"]), &self.values),
        ];
        let differing = pairs.into_iter().filter(|(_, theirs, mine)| theirs.lines().ne(mine.lines()));
        let fields: Vec<_> = differing
            .map(|(path, theirs, mine)| FieldChange {
                path: path.into(),
                before: json!(Secrets::mask_credentials(&theirs)),
                after: json!(Secrets::mask_credentials(mine)),
            })
            .collect();
        let panel: Markup = html! {
            section.card.attention role="alert" {
                header { (Tone::Held.badge("Someone has changed this release since you opened it")) }
                p.padded {
                    "Nothing was stored. "
                    @if fields.is_empty() { "Its values and version are as yours." }
                    @else { "Below, − is what it has now and + is yours. Take over what should stay, then go on." }
                }
                @if !fields.is_empty() { (field_changes(&fields)) }
                footer.line {
                    input type="hidden" name="over" value=(edition(live));
                    button.end { "Plan mine over it" }
                }
            }
        };
        (StatusCode::CONFLICT, Html(panel.into_string())).into_response()
    }
}

/// Null removes the field.
fn set(object: &mut Value, key: &str, value: Value) {
    match object.as_object_mut() {
        Some(fields) if value.is_null() => drop(fields.remove(key)),
        Some(fields) => drop(fields.insert(key.to_owned(), value)),
        None => {}
    }
}
