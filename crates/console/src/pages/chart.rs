//! The page of one chart in the catalogue, with its README, default values and versions.

use axum::extract::{Path, Query, State};
use maud::{Markup, html};
use serde::Deserialize;
use windlass_api::Chart;
use windlass_api::chart::ChartVersion;
use windlass_client::catalogue::reference;

use super::catalogue::origin;
use super::{Heading, path_of, read};
use crate::app::Shared;
use crate::reply::{Page, Result};
use crate::widgets::{Icon, Pager, ago, empty_state, fact, is_http_url, link, markdown, tabs, yaml};

const PAGE_SIZE: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ChartQuery {
    version: Option<String>,
    view: View,
    page: usize,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum View {
    #[default]
    Readme,
    Values,
    Versions,
}

impl View {
    const ALL: [Self; 3] = [Self::Readme, Self::Values, Self::Versions];

    /// Returns the label of the view's tab, and its name in a URL.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Readme => ("README", "readme"),
            Self::Values => ("Default values", "values"),
            Self::Versions => ("Versions", "versions"),
        }
    }
}

impl ChartQuery {
    pub(super) fn version<'a>(&'a self, chart: &'a Chart) -> &'a str {
        self.version.as_deref().unwrap_or(&chart.spec.latest.version)
    }
}

pub(super) async fn detail(
    State(app): Shared,
    Path((namespace, name)): Path<(String, String)>,
    Query(query): Query<ChartQuery>,
) -> Result<Page> {
    let chart = read::<Chart>(&app.session, &namespace, &name).await?;
    let spec = &chart.spec;
    let path = path_of("catalogue", &chart);
    let version = query.version(&chart);
    let details = app.chart_details.get(&namespace, &reference(spec), version).await;
    let versions = details.as_ref().map_or(&spec.versions, |details| &details.versions);
    let missing_file = |file| {
        empty_state(Icon::Box, &format!("No {file}"), "This version of the chart does not have one.", "")
    };
    let content = match (query.view, &details) {
        (View::Versions, _) => version_table(versions, &path, version, query.page),
        (_, Err(problem)) => html! { (problem.clone().titled("The chart cannot be read from here")) },
        (View::Readme, Ok(details)) => match &details.files.readme {
            Some(text) => html! { article.card.markdown { (markdown(text)) } },
            None => missing_file("README"),
        },
        (View::Values, Ok(details)) => match &details.files.values {
            Some(text) => html! { div.card { (yaml(text)) } },
            None => missing_file("values.yaml"),
        },
    };
    let actions = html! {
        form data-reloads {
            input type="hidden" name="view" value=(query.view.names().1);
            select #version name="version" aria-label="Version" {
                @for entry in &spec.versions { option selected[entry.version == version] { (entry.version) } }
                @if spec.versions.iter().all(|entry| entry.version != version) { option selected { (version) } }
            }
        }
        a.button.primary href=(link(&format!("{path}/install"), &[("version", version)])) { "Install" }
    };
    let views = View::ALL
        .map(View::names)
        .map(|(tab, view)| (tab, link(&path, &[("version", version), ("view", view)])));
    let body = html! {
        (Heading::new(&spec.name)
            .under("Catalogue", "/catalogue", &origin(&chart))
            .beside(html! { @if spec.deprecated { span.tag.warning { "Deprecated" } } })
            .actions(actions)
            .summary(&spec.description))
        (tabs(views, query.view.names().0))
        div.columns { (content) (facts(&chart, versions.iter().find(|entry| entry.version == version))) }
    };
    Ok(Page::fixed(&spec.name, body))
}

fn facts(chart: &Chart, version: Option<&ChartVersion>) -> Markup {
    let spec = &chart.spec;
    html! {
        dl.card.padded.facts {
            @if let Some(entry) = version {
                (fact("Version", &entry.version))
                @if !entry.app_version.is_empty() { (fact("App version", &entry.app_version)) }
                @if let Ok(created) = entry.created.parse() { (fact("Published", ago(created))) }
            }
            @if let Some((namespace, name)) = chart.metadata.namespace.as_ref().zip(spec.repository.as_ref()) {
                (fact("Repository", html! { a href={ "/repositories/" (namespace) "/" (name) } { (name) } }))
            }
            @if is_http_url(&spec.home) { (fact("Home", html! { a href=(spec.home) { (spec.home) } })) }
            @if !spec.keywords.is_empty() {
                (fact("Keywords", html! {
                    span.line {
                        @for word in &spec.keywords { a.tag.short href=(link("/catalogue", &[("q", word)])) { (word) } }
                    }
                }))
            }
        }
    }
}

fn version_table(versions: &[ChartVersion], path: &str, chosen: &str, page: usize) -> Markup {
    let pager = Pager::new(versions.len(), PAGE_SIZE, page);
    html! {
        div.stack {
            div.card.scrolls { table {
                thead { tr { th { "Version" } th { "App version" } th.right { "Published" } } }
                tbody {
                    @for entry in &versions[pager.shown.clone()] {
                        tr {
                            td { a.row href=(link(path, &[("version", &entry.version)])) { (entry.version) } }
                            td { (entry.app_version) }
                            td.right.faint { @if let Ok(created) = entry.created.parse() { (ago(created)) } }
                        }
                    }
                }
            } }
            (pager.links(path, &[("version", chosen), ("view", "versions")]))
        }
    }
}
