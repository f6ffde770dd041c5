//! One chart of the catalogue: its README, default values and versions.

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
use crate::widgets::{Icon, Pager, ago, blank, fact, is_web_address, link, markdown, tabs, yaml};

const VERSIONS_TO_A_PAGE: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Choice {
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

    /// On its tab, and in an address.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Readme => ("README", "readme"),
            Self::Values => ("Default values", "values"),
            Self::Versions => ("Versions", "versions"),
        }
    }
}

impl Choice {
    pub(super) fn version<'a>(&'a self, chart: &'a Chart) -> &'a str {
        self.version.as_deref().unwrap_or(&chart.spec.latest.version)
    }
}

pub(super) async fn one(
    State(app): Shared,
    Path((namespace, name)): Path<(String, String)>,
    Query(choice): Query<Choice>,
) -> Result<Page> {
    let chart = read::<Chart>(&app.session, &namespace, &name).await?;
    let spec = &chart.spec;
    let path = path_of("catalogue", &chart);
    let version = choice.version(&chart);
    let leaflet = app.leaflets.open(&namespace, &reference(spec), version).await;
    let versions = leaflet.as_ref().map_or(&spec.versions, |leaflet| &leaflet.versions);
    let lacks =
        |file| blank(Icon::Box, &format!("No {file}"), "This version of the chart does not have one.", "");
    let content = match (choice.view, &leaflet) {
        (View::Versions, _) => version_table(versions, &path, version, choice.page),
        (_, Err(problem)) => html! { (problem.clone().titled("The chart cannot be read from here")) },
        (View::Readme, Ok(leaflet)) => match &leaflet.files.readme {
            Some(text) => html! { article.card.markdown { (markdown(text)) } },
            None => lacks("README"),
        },
        (View::Values, Ok(leaflet)) => match &leaflet.files.values {
            Some(text) => html! { div.card { (yaml(text)) } },
            None => lacks("values.yaml"),
        },
    };
    let actions = html! {
        form data-reloads {
            input type="hidden" name="view" value=(choice.view.names().1);
            select #version name="version" aria-label="Version" {
                @for it in &spec.versions { option selected[it.version == version] { (it.version) } }
                @if spec.versions.iter().all(|it| it.version != version) { option selected { (version) } }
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
            .beside(html! { @if spec.deprecated { span.tag.held { "Deprecated" } } })
            .actions(actions)
            .says(&spec.description))
        (tabs(views, choice.view.names().0))
        div.columns { (content) (facts(&chart, versions.iter().find(|it| it.version == version))) }
    };
    Ok(Page::still(&spec.name, body))
}

fn facts(chart: &Chart, version: Option<&ChartVersion>) -> Markup {
    let spec = &chart.spec;
    html! {
        dl.card.padded.facts {
            @if let Some(it) = version {
                (fact("Version", &it.version))
                @if !it.app_version.is_empty() { (fact("App version", &it.app_version)) }
                @if let Ok(created) = it.created.parse() { (fact("Published", ago(created))) }
            }
            @if let Some((namespace, name)) = chart.metadata.namespace.as_ref().zip(spec.repository.as_ref()) {
                (fact("Repository", html! { a href={ "/repositories/" (namespace) "/" (name) } { (name) } }))
            }
            @if is_web_address(&spec.home) { (fact("Home", html! { a href=(spec.home) { (spec.home) } })) }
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
    let pager = Pager::new(versions.len(), VERSIONS_TO_A_PAGE, page);
    html! {
        div.stack {
            div.card.scrolls { table {
                thead { tr { th { "Version" } th { "App version" } th.right { "Published" } } }
                tbody {
                    @for it in &versions[pager.shown.clone()] {
                        tr {
                            td { a.row href=(link(path, &[("version", &it.version)])) { (it.version) } }
                            td { (it.app_version) }
                            td.right.faint { @if let Ok(created) = it.created.parse() { (ago(created)) } }
                        }
                    }
                }
            } }
            (pager.links(path, &[("version", chosen), ("view", "versions")]))
        }
    }
}
