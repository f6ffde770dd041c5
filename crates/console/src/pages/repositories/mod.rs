//! Repositories, with how their syncs have gone.

pub(super) mod new;

use axum::extract::{Path, State};
use kube::ResourceExt;
use maud::{Markup, html};
use windlass_api::annotations::{SUSPEND, is_on};
use windlass_api::repository::SyncResult;
use windlass_api::{Reason, Repository};
use windlass_client::Ask;
use windlass_source::Location;

use super::form::address_of;
use super::{Heading, name_cell, path_of, read};
use crate::app::Shared;
use crate::reply::{Done, Page, Refusal, Result};
use crate::widgets::{
    Badge, Icon, Tone, action, ago, blank, callout, card, count, fact, link, ready_message,
};

const TITLE: &str = "Repositories";
const PATH: &str = "/repositories";
/// As many as a status keeps.
const SYNCS: usize = 10;

pub(super) async fn list(State(app): Shared) -> Result<Page> {
    let all = app.repositories.read().await?;
    let add = html! { a.button.primary href={ (PATH) "/new" } { "Add a repository" } };
    let heading = Heading::new(TITLE).beside(all.scope());
    let advice = "A repository fills the catalogue with charts from an HTTP, OCI or S3 address.";
    let body = html! {
        @if all.iter().next().is_none() {
            (heading) (all.staleness()) (blank(Icon::Store, "No repositories yet", advice, add))
        } @else {
            (heading.actions(add))
            (all.staleness())
            div #list.card.scrolls { table {
                thead { tr {
                    th { "Name" } th { "State" } th { "Address" } th.right { "Charts" } th { "Recent syncs" }
                    th.right { "Last sync" }
                } }
                tbody { @for repository in all.iter() { (row(repository)) } }
            } }
        }
    };
    Ok(Page::live(TITLE, body))
}

fn row(repository: &Repository) -> Markup {
    let path = path_of("repositories", repository);
    let history = history(repository);
    let catalogue = repository.status.as_ref().and_then(|status| status.catalogue.as_ref());
    let failed = history.iter().filter(|sync| tone(sync) == Tone::Bad).count();
    html! {
        tr id=(path) {
            (name_cell(repository, &path))
            td.tight { (badge(repository)) }
            td.clipped.faint { code { (address(repository)) } }
            td.tight.right { @if let Some(catalogue) = catalogue { (catalogue.charts) } }
            td.tight {
                span.syncs role="img" aria-label={ (failed) " of the last " (history.len()) " failed" } {
                    @for at in (0..SYNCS).rev() { i.(history.get(at).map_or(Tone::Idle, tone)) {} }
                }
            }
            td.tight.right.faint { @if let Some(last) = history.first() { (ago(last.time.0)) } }
        }
    }
}

pub(super) async fn one(State(app): Shared, Path((namespace, name)): Path<(String, String)>) -> Result<Page> {
    app.repositories.start();
    let repository = &read::<Repository>(&app.session, &namespace, &name).await?;
    let status = repository.status.clone().unwrap_or_default();
    let badge = badge(repository);
    let actions = html! {
        a.button href=(link("/catalogue", &[("namespace", &namespace), ("repository", &name)])) { "Browse its charts" }
        (action("Sync now", "primary", &format!("{}/sync", path_of("repositories", repository)), None))
    };
    let interval = repository.spec.interval.filter(|interval| !interval.0.is_zero());
    let body = html! {
        (Heading::new(&name).under(TITLE, PATH, &namespace).beside(badge).actions(actions))
        @if badge.tone == Tone::Bad {
            @let message = html! { p.prose { (ready_message(Some(&status.conditions))) } };
            div #failure { (callout(Tone::Bad, "It cannot be synced", message)) }
        }
        dl #facts.card.padded.facts.across {
            (fact("Address", html! { code { (address(repository)) } }))
            (fact("Synced", interval.map_or("On request".to_owned(), |interval| format!("Every {interval}"))))
            @if let Some(it) = &status.catalogue {
                (fact("Catalogue", format!("{} in {}", count(it.charts, "chart"), count(it.versions, "version"))))
                @if it.skipped > 0 { (fact("Entries left out as invalid", it.skipped)) }
            }
            @if let Some(secret) = &repository.spec.secret_ref { (fact("Credentials", format!("Secret {}", secret.name))) }
        }
        (card("Sync history", "", history_table(&status.history)))
    };
    Ok(Page::live(name, body))
}

fn history_table(history: &[SyncResult]) -> Markup {
    html! {
        @if history.is_empty() {
            p.padded.faint { "It has not been synced yet." }
        } @else {
            table {
                thead { tr { th { "Result" } th { "Details" } th.right { "When" } } }
                tbody {
                    @for sync in history {
                        tr {
                            td.tight { (tone(sync).badge(&sync.reason.to_string())) }
                            td.prose { (sync.message) }
                            td.tight.right.faint { (ago(sync.time.0)) }
                        }
                    }
                }
            }
        }
    }
}

pub(super) async fn sync(
    State(app): Shared,
    Path((namespace, name)): Path<(String, String)>,
) -> Result<Done, Refusal> {
    let repository = app.session.read(&address_of::<Repository>(&namespace, &name)?).await?;
    app.session.ask(&repository, &Ask::Sync).await?;
    Ok(Done { notice: format!("Asked for a sync of {name}."), next: format!("{PATH}/{namespace}/{name}") })
}

fn history(repository: &Repository) -> &[SyncResult] {
    repository.status.as_ref().map_or(&[], |status| &status.history)
}

fn tone(sync: &SyncResult) -> Tone {
    if sync.reason == Reason::Synced { Tone::Good } else { Tone::Bad }
}

/// Without the credentials that the spec's may hold.
fn address(repository: &Repository) -> String {
    Location::repository(&repository.spec.url)
        .map_or_else(|_| "not a valid address".to_owned(), |it| it.to_string())
}

fn badge(repository: &Repository) -> Badge<'static> {
    let ready = repository.status.as_ref().and_then(|status| status.conditions.get("Ready"));
    let is_syncing = |it: &&windlass_api::Condition| {
        it.observed_generation != repository.metadata.generation || it.reason == Reason::Syncing.to_string()
    };
    match ready.filter(|it| !is_syncing(it)) {
        _ if is_on(repository.annotations(), SUSPEND) => Tone::Idle.badge("Suspended").with(Icon::Pause),
        None => Tone::Busy.badge("Syncing"),
        Some(ready) if ready.status == "True" => Tone::Good.badge("Synced"),
        Some(_) => Tone::Bad.badge("Failing"),
    }
}
