//! The catalogue page, which lists every chart from a Repository or a Package.

use axum::extract::{Query, State};
use kube::ResourceExt;
use maud::{Markup, html};
use serde::Deserialize;
use windlass_api::Chart;
use windlass_client::catalogue::search;

use super::{Heading, path_of};
use crate::app::Shared;
use crate::reply::{Page, Result};
use crate::widgets::{Icon, Pager, count, empty_state, filter_select, search_box};

const PATH: &str = "/catalogue";
const PAGE_SIZE: usize = 60;
/// The number of `hue-*` classes in the style sheet.
const HUES: usize = 6;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct CatalogueFilter {
    q: String,
    namespace: String,
    repository: String,
    page: usize,
}

pub(super) async fn list(State(app): Shared, Query(filter): Query<CatalogueFilter>) -> Result<Page> {
    let all = app.charts.read().await?;
    let matching = all.iter().filter(|chart| {
        [(&filter.namespace, namespace(chart)), (&filter.repository, repository(chart))]
            .iter()
            .all(|(wanted, actual)| wanted.is_empty() || wanted == actual)
    });
    let found = search(matching, &filter.q);
    let pager = Pager::new(found.len(), PAGE_SIZE, filter.page);
    let filters = [("q", &*filter.q), ("namespace", &filter.namespace), ("repository", &filter.repository)];
    let body = html! {
        (Heading::new("Catalogue").beside(all.scope()))
        (all.staleness())
        @if all.iter().next().is_none() {
            @let add = html! { a.button.primary href="/repositories/new" { "Add a repository" } };
            (empty_state(Icon::Tiles, "No charts yet", "Charts come from repositories, or from `windlass push`.", add))
        } @else {
            form #filter.line role="search" {
                (search_box(&format!("Search {}", count(all.iter().count(), "chart")), &filter.q))
                (filter_select("namespace", "All namespaces", all.iter().map(namespace), &filter.namespace))
                (filter_select("repository", "All repositories", all.iter().map(repository), &filter.repository))
            }
            @if found.is_empty() {
                @let clear = html! { a.button href=(PATH) { "Clear the filters" } };
                @let advice = "Every word must be in a chart's name, keywords or description.";
                (empty_state(Icon::Search, "No chart matches", advice, clear))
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

/// Says where a chart comes from, such as `shop / public`.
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
                @if spec.deprecated { span.tag.warning.end { "Deprecated" } }
            }
        }
    }
}

/// Draws the chart's initials. The chart's own icon is on another host, from which the console loads nothing.
fn monogram(name: &str) -> Markup {
    let hue = name.bytes().map(usize::from).sum::<usize>() % HUES;
    html! { span.monogram.{ "hue-" (hue) } aria-hidden="true" { (name.chars().take(2).collect::<String>()) } }
}
