//! A release's Events.

use axum::extract::State;
use maud::html;

use super::Named;
use crate::app::Shared;
use crate::reply::{Page, Problem};
use crate::widgets::{Icon, Tone, ago, blank};

pub(crate) async fn page(State(app): Shared, named: Named) -> Page {
    let events = app.session.events(&named.subject).await;
    let body = html! {
        (named.top("Events"))
        @match events {
            Err(error) => { (Problem::from(error).titled("Its Events cannot be shown")) }
            Ok(events) if events.is_empty() => {
                (blank(Icon::Clock, "Nothing has happened lately", "A cluster keeps Events for an hour by default.", ""))
            }
            Ok(events) => {
                div #events.card.scrolls { table {
                    thead { tr { th { "Event" } th { "Details" } th.right { "When" } } }
                    tbody {
                        @for event in events.iter().rev() {
                            tr {
                                td.tight {
                                    @if event.warning { (Tone::Held.badge(&event.reason).with(Icon::Alert)) }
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
    Page::live(named.summary.name, body)
}
