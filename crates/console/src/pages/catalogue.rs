//! The catalogue: every chart that a Repository or a Package offers.

use axum::extract::{Query, State};
use kube::ResourceExt;
use maud::{Markup, html};
use serde::Deserialize;
use windlass_api::Chart;
use windlass_client::catalogue::search;

use super::{Heading, path_of};
use crate::app::Shared;
use crate::reply::{Page, Result};
use crate::widgets::{Icon, Pager, blank, choice, count, search_box};

const PATH: &str = "/catalogue";
const PAGE: usize = 60;
/// As many as the style has.
const HUES: usize = 6;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Filter {
    q: String,
    namespace: String,
    repository: String,
    page: usize,
}

pub(super) async fn list(State(app): Shared, Query(filter): Query<Filter>) -> Result<Page> {
    let all = app.charts.read().await?;
    let admitted = all.iter().filter(|chart| {
        [(&filter.namespace, namespace(chart)), (&filter.repository, repository(chart))]
            .iter()
            .all(|(wanted, its)| wanted.is_empty() || wanted == its)
    });
    let found = search(admitted, &filter.q);
    let pager = Pager::new(found.len(), PAGE, filter.page);
    let filters = [("q", &*filter.q), ("namespace", &filter.namespace), ("repository", &filter.repository)];
    let body = html! {
        (Heading::new("Catalogue").beside(all.scope()))
        (all.staleness())
        @if all.iter().next().is_none() {
            @let add = html! { a.button.primary href="/repositories/new" { "Add a repository" } };
            (blank(Icon::Tiles, "No charts yet", "Charts come from repositories, or from `windlass push`.", add))
        } @else {
            form #filter.line role="search" {
                (search_box(&format!("Search {}", count(all.iter().count(), "chart")), &filter.q))
                (choice("namespace", "All namespaces", all.iter().map(namespace), &filter.namespace))
                (choice("repository", "All repositories", all.iter().map(repository), &filter.repository))
            }
            @if found.is_empty() {
                @let clear = html! { a.button href=(PATH) { "Clear the filters" } };
                (blank(Icon::Search, "No chart matches", "Every word must be in its name, keywords or description.", clear))
            } @else {
                div #charts.charts { @for chart in &found[pager.shown.clone()] { (tile(chart)) } }
                (pager.links(PATH, &filters))
            }
        }
    };
    Ok(Page::live("Catalogue", body))
}

fn namespace(chart: &Chart) -> &str {
    chart.metadata.namespace.as_deref().unwrap_or_default()
}

fn repository(chart: &Chart) -> &str {
    chart.spec.repository.as_deref().unwrap_or_default()
}

/// Such as `shop / public`.
pub(super) fn origin(chart: &Chart) -> String {
    let namespace = chart.namespace().unwrap_or_default();
    format!("{namespace} / {}", chart.spec.repository.as_deref().unwrap_or("uploaded"))
}

fn tile(chart: &Chart) -> Markup {
    let spec = &chart.spec;
    let path = path_of("catalogue", chart);
    html! {
        a.card.chart.row id=(path) href=(path) {
            div { (monogram(&spec.name)) div { h2 { (spec.name) } small.faint { (origin(chart)) } } }
            p.faint { (spec.description) }
            div.line {
                span.tag.short { (spec.latest.version) }
                @if !spec.latest.app_version.is_empty() { small.faint.short { "App " (spec.latest.app_version) } }
                @if spec.deprecated { span.tag.held.end { "Deprecated" } }
            }
        }
    }
}

/// Stands in for the chart's icon, which is on another host.
fn monogram(name: &str) -> Markup {
    let hue = name.bytes().map(usize::from).sum::<usize>() % HUES;
    html! { span.monogram.{ "hue-" (hue) } aria-hidden="true" { (name.chars().take(2).collect::<String>()) } }
}
