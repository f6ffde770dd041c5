//! A release's Events.

use axum::extract::State;
use maud::html;

use super::RequestedRelease;
use crate::app::Shared;
use crate::reply::{Page, Problem};
use crate::widgets::{Icon, Tone, ago, empty_state};

pub(crate) async fn page(State(app): Shared, release: RequestedRelease) -> Page {
    let events = app.session.events(&release.resource).await;
    let body = html! {
        (release.header("Events"))
        @match events {
            Err(error) => { (Problem::from(error).titled("The Events cannot be shown")) }
            Ok(events) if events.is_empty() => {
                (empty_state(Icon::Clock, "No recent Events", "A cluster keeps Events for an hour by default.", ""))
            }
            Ok(events) => {
                div #events.card.scrolls { table {
                    thead { tr { th { "Event" } th { "Details" } th.right { "When" } } }
                    tbody {
                        @for event in events.iter().rev() {
                            tr {
                                td.tight {
                                    @if event.warning { (Tone::Warning.badge(&event.reason).with(Icon::Alert)) }
                                    @else { (Tone::Idle.badge(&event.reason)) }
                                }
                                td.prose { (event.message) }
                                td.tight.right.faint { @if let Some(time) = event.time { (ago(time)) } }
                            }
                        }
                    }
                } }
            }
        }
    };
    Page::live(release.summary.name, body)
}
