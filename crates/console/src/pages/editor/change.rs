//! The form that changes a Release's values and chart version. It leaves all other fields as they are.

use axum::Form;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::{Value, json};
use windlass_api::decode::readable_part;
use windlass_api::release::ReleaseSpec;
use windlass_api::{Package, Release};
use windlass_chart::Dialect;
use windlass_client::secrets::{Separated, ValuesEdit};
use windlass_client::{Error, ErrorKind, FieldChange, ManagedResource, PendingObjects, Secrets, Session};
use windlass_cluster::Object;
use windlass_source::SourceRef;
use windlass_source::index::VersionConstraint;

use super::{ProposedRelease, form, secrets, values, version_field};
use crate::app::Shared;
use crate::pages::form::{MANAGER, non_empty, with_secret};
use crate::pages::read;
use crate::pages::release::RequestedRelease;
use crate::pages::release::actions::SeenState;
use crate::reply::{ActionDone, FormProblem, Page, Problem, Result};
use crate::widgets::{Tone, callout, field_changes, link};

/// How often to try the update, which conflicts if the operator writes the status between the read and the write.
const MAX_ATTEMPTS: usize = 5;
const BECOMES_TEXT: &str = "the values are stored as YAML text from now on, since an object cannot hold comments, \
                            anchors or nulls. A merge patch of spec.values then replaces all of them";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ChangeForm {
    /// The [`spec_version`] that the editor was opened with.
    basis: String,
    /// A later [`spec_version`], which the user has seen and chosen to overwrite.
    over: Option<String>,
    version: String,
    values: String,
    /// The values that are kept in a Secret. If the form does not have this field, they stay unchanged.
    secrets: Option<String>,
}

/// Where a Release's chart comes from.
struct CatalogueReference {
    namespace: String,
    /// The chart's reference in the catalogue.
    reference: String,
    /// The version or range in the spec. It is empty for the newest version.
    version: String,
}

impl CatalogueReference {
    async fn of(session: &Session, requested: &RequestedRelease) -> Result<Self> {
        Ok(match requested.source.clone().ok_or_else(|| has_no_chart(requested))? {
            SourceRef::Chart(chart) => Self {
                namespace: chart.namespace,
                reference: format!("{}/{}", chart.repository, chart.name),
                version: chart.version.unwrap_or_default(),
            },
            SourceRef::Package(source) => {
                let package = read::<Package>(session, &source.namespace, &source.name).await?.spec;
                Self { namespace: source.namespace, reference: package.name, version: package.version }
            }
        })
    }
}

fn has_no_chart(requested: &RequestedRelease) -> Problem {
    Problem::missing(format_args!("chart in {}, and so there are no values", requested.resource.address))
}

fn release_spec(requested: &RequestedRelease) -> Result<&ReleaseSpec> {
    requested.spec.as_ref().ok_or_else(|| has_no_chart(requested))
}

fn is_pinned(spec: &ReleaseSpec) -> bool {
    spec.chart.as_ref().is_some_and(|chart| chart.digest.is_some())
}

/// Identifies one version of a spec. The UID distinguishes it from a Release of the same name that was created later.
fn spec_version(object: &Value) -> String {
    format!("{}.{}", object.uid(), object["metadata"]["generation"])
}

pub(crate) async fn page(State(app): Shared, requested: RequestedRelease) -> Result<Page> {
    let object = &requested.resource.object;
    let source = CatalogueReference::of(&app.session, &requested).await?;
    let running = requested.summary.version.as_ref().unwrap_or(&source.version);
    let defaults = app.chart_details.get(&source.namespace, &source.reference, running).await;
    let spec = release_spec(&requested)?;
    let sources = spec.values_from.iter().map(|source| format!("{:?} {}", source.kind, source.name));
    let sources = sources.collect::<Vec<_>>().join(", ");
    let fields = html! {
        input type="hidden" name="basis" value=(spec_version(object));
        div.field { "Chart" span.given {
            (source.reference) @if is_pinned(spec) { ", pinned by its digest" }
        } }
        (version_field(&source.version, defaults.as_ref().map_or(&[], |details| &details.versions)))
        div.field { "Also takes values from" span.given { @if sources.is_empty() { "Nothing" } @else { (sources) } } }
    };
    let text = values::to_text(&object["spec"]["values"]);
    let secrets = secrets::editor(&app.session.stored_secrets(object).await?);
    let state = requested.resource.state();
    let rollback = state.deployed().filter(|entry| entry.request.is_some());
    let body = html! {
        (requested.fixed_header("Values"))
        @if let Some(restored) = rollback.and_then(|entry| entry.restores) {
            @let effect = html! {
                p { "These values are from the spec, and are not deployed. Changing them ends the rollback." }
            };
            (callout(Tone::Warning, &format!("The release is rolled back to revision {restored}"), effect))
        }
        (form(&format!("{}/values", requested.path), &fields, &text, &secrets, &defaults, running))
    };
    Ok(Page::fixed(requested.summary.name, body))
}

pub(crate) async fn plan(
    State(app): Shared,
    requested: Result<RequestedRelease>,
    Form(fields): Form<ChangeForm>,
) -> Result<Response, FormProblem> {
    let requested = requested?;
    let live = &requested.resource.object;
    let source = CatalogueReference::of(&app.session, &requested).await?;
    if !fields.has_seen(live) {
        return Ok(fields.conflict(live, &source));
    }
    let (changed, separated) = fields.applied_to(&requested, &source).await?;
    let metadata = json!({"name": live.name(), "namespace": live.namespace()});
    let release = json!({
        "apiVersion": live["apiVersion"],
        "kind": live["kind"],
        "metadata": metadata,
        "spec": changed["spec"],
    });
    let old = release_spec(&requested)?;
    let new = readable_part::<Release>(&release).map(|release| release.spec).unwrap_or_default();
    let becomes_text = matches!((&old.values, &new.values), (Some(Value::Object(_)), Some(Value::String(_))));
    let notes = [
        (becomes_text, BECOMES_TEXT),
        (is_pinned(old) && !is_pinned(&new), "the chart is no longer pinned by its digest"),
    ];
    let notes = notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect();
    let path = link(&format!("{}/values", requested.path), &[("seen", &requested.revision_state())]);
    let plan = ProposedRelease { release: &release, separated: &separated, verb: "Apply", path, notes }
        .plan(&app)
        .await?;
    // The hidden field is outside the plan's element, so it survives when further typing removes the plan.
    Ok(Html(html! { input type="hidden" name="over" value=(spec_version(live)); (plan) }.into_string())
        .into_response())
}

pub(crate) async fn apply(
    State(app): Shared,
    Query(seen): Query<SeenState>,
    requested: Result<RequestedRelease>,
    Form(fields): Form<ChangeForm>,
) -> Result<Response, FormProblem> {
    let session = &app.session;
    let mut requested = requested?;
    let mut attempts = 1..MAX_ATTEMPTS;
    loop {
        let ManagedResource { address, object: live } = &requested.resource;
        let source = CatalogueReference::of(session, &requested).await?;
        if !fields.has_seen(live) {
            return Ok(fields.conflict(live, &source));
        }
        seen.check(&requested.revision_state()).map_err(|problem| problem.hint("Show the plan again."))?;
        // The object has the resource version that was read, so the update replaces only the state that was checked.
        let write = |object: Value| async move {
            session.client().replace(address, &object, MANAGER).await.map_err(Error::from)
        };
        let (changed, separated) = fields.applied_to(&requested, &source).await?;
        let write = session.with_requester(changed, write);
        match with_secret(session, address, live, separated.secret.as_ref(), write).await? {
            Err(error) if error.kind == ErrorKind::Conflict && attempts.next().is_some() => {}
            written => {
                written?;
                let notice = format!("Applied the change to {}.", requested.summary.name);
                return Ok(ActionDone { notice, next: requested.path }.into_response());
            }
        }
        requested = RequestedRelease::read(&app, address).await?;
    }
}

impl ChangeForm {
    fn has_seen(&self, live: &Value) -> bool {
        *self.over.as_ref().unwrap_or(&self.basis) == spec_version(live)
    }

    /// Returns the Release with the form's changes, and the Secret that it needs. It edits the stored JSON, so that
    /// fields which this version does not know are kept.
    async fn applied_to(
        &self,
        requested: &RequestedRelease,
        source: &CatalogueReference,
    ) -> Result<(Value, Separated)> {
        let session = &requested.session;
        let live = &requested.resource.object;
        let dialect = if release_spec(requested)?.helm == Some(3) { Dialect::Helm3 } else { Dialect::Helm4 };
        let mut object = live.clone();
        let version = non_empty(&self.version);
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
                set(
                    spec,
                    "package",
                    json!(offer.package(&VersionConstraint::new(version.as_deref(), None))?),
                );
            }
        }
        let stored = session.stored_secrets(live).await?;
        let kept = match &self.secrets {
            Some(text) => secrets::from_text(text, &stored.values(), dialect)?,
            None => stored.values(),
        };
        let edit = ValuesEdit { stored: live, secrets: &stored, kept: Some(kept) };
        let separated = session.separate_secrets(&mut object, edit, PendingObjects::default()).await?;
        Ok((object, separated))
    }

    /// Shows what the edit would undo of someone else's change, with a button to continue anyway.
    fn conflict(&self, live: &Value, source: &CatalogueReference) -> Response {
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
                header { (Tone::Warning.badge("Someone has changed this release since you opened it")) }
                p.padded {
                    "Nothing was stored. "
                    @if fields.is_empty() { "Its values and version are the same as yours." }
                    @else { "Lines with − are stored now, and lines with + are yours. Copy what you want to keep." }
                }
                @if !fields.is_empty() { (field_changes(&fields)) }
                footer.line {
                    input type="hidden" name="over" value=(spec_version(live));
                    button.end { "Plan with my values" }
                }
            }
        };
        (StatusCode::CONFLICT, Html(panel.into_string())).into_response()
    }
}

/// Sets a field, or removes it if `value` is null.
fn set(object: &mut Value, key: &str, value: Value) {
    match object.as_object_mut() {
        Some(fields) if value.is_null() => drop(fields.remove(key)),
        Some(fields) => drop(fields.insert(key.to_owned(), value)),
        None => {}
    }
}
