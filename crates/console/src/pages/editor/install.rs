//! The form that creates a Release for a chart in the catalogue.

use axum::Form;
use axum::extract::{Path, Query, State};
use axum::response::Html;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::ResourceExt;
use maud::html;
use serde::Deserialize;
use serde_json::{Value, json};
use windlass_api::member_cluster::ClusterRef;
use windlass_api::release::{Approval, ChartRef, ReleaseSpec};
use windlass_api::{Chart, MemberCluster, Release};
use windlass_chart::Dialect;
use windlass_client::PendingObjects;
use windlass_client::catalogue::reference;
use windlass_client::secrets::{Separated, StoredSecrets, ValuesEdit};
use windlass_cluster::Address;
use windlass_source::index::VersionConstraint;

use super::{ProposedRelease, form, values, version_field};
use crate::app::{App, Shared};
use crate::pages::chart::ChartQuery;
use crate::pages::form::{
    address_of, already_exists, create, names, namespace_field, non_empty, with_secret,
};
use crate::pages::{Heading, path_of, read};
use crate::reply::{ActionDone, FormProblem, Page, Problem, Result};
use crate::widgets::Field;

type ChartPath = Path<(String, String)>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct InstallForm {
    name: String,
    namespace: String,
    version: String,
    account: String,
    cluster: String,
    approval: Option<Approval>,
    values: String,
}

pub(crate) async fn page(
    State(app): Shared,
    Path((chart_namespace, name)): ChartPath,
    Query(query): Query<ChartQuery>,
) -> Result<Page> {
    let chart: Chart = read(&app.session, &chart_namespace, &name).await?;
    let spec = &chart.spec;
    let version = query.version(&chart);
    let reference = reference(&chart.spec);
    // The form suggests the user's namespace, since the catalogue may be shared from another. It suggests the chart's
    // if the user's is `default`, which is seldom deliberate, or if the chart is a Package, which only its own
    // namespace can use.
    let own = app.session.namespace();
    let target = if own == "default" || spec.repository.is_none() { &*chart_namespace } else { own };
    let (defaults, namespace, accounts, members) = tokio::join!(
        app.chart_details.get(&chart_namespace, &reference, version),
        namespace_field(&app.session, target),
        names::<ServiceAccount>(&app.session, target),
        names::<MemberCluster>(&app.session, target),
    );
    let optional = |label, name, default, suggestions| Field {
        label,
        name,
        default: Some(default),
        suggestions,
        ..Field::default()
    };
    let fields = html! {
        (Field { label: "Name", name: "name", value: &spec.name, ..Field::default() })
        (namespace)
        (version_field(version, &spec.versions))
        (optional("Service account", "account", "None: act as me", accounts))
        (optional("Member cluster", "cluster", "None: this cluster", members))
        label.field {
            "Changes"
            select name="approval" {
                option value="Automatic" { "Apply automatically" }
                option value="Manual" { "Wait for approval" }
            }
        }
    };
    let title = format!("Install {}", spec.name);
    let path = path_of("catalogue", &chart);
    let body = html! {
        (Heading::new(&title).under(&spec.name, &path, "Install"))
        (form(&format!("{path}/install"), &fields, "", &html! {}, &defaults, version))
    };
    Ok(Page::fixed(title, body))
}

pub(crate) async fn plan(
    State(app): Shared,
    Path((chart_namespace, name)): ChartPath,
    Form(fields): Form<InstallForm>,
) -> Result<Html<String>, FormProblem> {
    let chart = read(&app.session, &chart_namespace, &name).await?;
    let (address, release, separated) = fields.release(&app, &chart).await?;
    if app.session.client().get(&address).await?.is_some() {
        return Err(already_exists(&address).into());
    }
    let path = format!("{}/install", path_of("catalogue", &chart));
    Ok(Html(
        ProposedRelease {
            release: &release,
            separated: &separated,
            verb: "Install",
            path,
            notes: Vec::new(),
        }
        .plan(&app)
        .await?
        .into_string(),
    ))
}

pub(crate) async fn apply(
    State(app): Shared,
    Path((chart_namespace, name)): ChartPath,
    Form(fields): Form<InstallForm>,
) -> Result<ActionDone, FormProblem> {
    let (address, release, separated) =
        fields.release(&app, &read(&app.session, &chart_namespace, &name).await?).await?;
    let write = create(&app.session, &address, release);
    with_secret(&app.session, &address, &Value::Null, separated.secret.as_ref(), write).await??;
    let Address { namespace, name, .. } = address;
    Ok(ActionDone { notice: format!("Installing {name}."), next: format!("/releases/{namespace}/{name}") })
}

impl InstallForm {
    async fn release(&self, app: &App, chart: &Chart) -> Result<(Address, Value, Separated)> {
        let address = address_of::<Release>(self.namespace.trim(), self.name.trim())?;
        let chart_namespace = chart.namespace().unwrap_or_default();
        let version = non_empty(&self.version);
        let mut spec = ReleaseSpec {
            values: Some(values::from_text(&self.values, &Value::Null, Dialect::default())?)
                .filter(|values| !values.is_null()),
            service_account_name: non_empty(&self.account),
            cluster: non_empty(&self.cluster).map(|name| ClusterRef { name, namespace: None }),
            approval: self.approval.filter(|approval| *approval == Approval::Manual),
            ..ReleaseSpec::default()
        };
        let name = chart.spec.name.clone();
        let other_namespace =
            Some(chart_namespace.clone()).filter(|chart_namespace| *chart_namespace != address.namespace);
        match chart.spec.repository.clone() {
            Some(repository) => {
                spec.chart =
                    Some(ChartRef { repository, namespace: other_namespace, name, version, digest: None });
            }
            None if other_namespace.is_some() => {
                return Err(Problem::invalid(format!(
                    "An uploaded chart can be used only in its own namespace, {chart_namespace}"
                )));
            }
            None => {
                spec.package = app
                    .session
                    .offer(&chart_namespace, &name)
                    .await?
                    .package(&VersionConstraint::new(version.as_deref(), None))?;
            }
        }
        let session = app.session_for(spec.cluster.as_ref().map(|member| &*member.name));
        let mut release = Release::new(&address.name, spec);
        release.metadata.namespace = Some(address.namespace.clone());
        let mut release = json!(release);
        let edit = ValuesEdit { stored: &Value::Null, secrets: &StoredSecrets::None, kept: None };
        let separated = session.separate_secrets(&mut release, edit, PendingObjects::default()).await?;
        Ok((address, release, separated))
    }
}
