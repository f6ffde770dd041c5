//! The pages that list Repositories and show the sync history of one.

pub(super) mod new;

use axum::extract::{Path, State};
use kube::ResourceExt;
use maud::{Markup, html};
use windlass_api::annotations::{SUSPEND, is_on};
use windlass_api::repository::SyncResult;
use windlass_api::{Reason, Repository};
use windlass_client::UserRequest;
use windlass_source::Location;

use super::form::address_of;
use super::{Heading, name_cell, path_of, read};
use crate::app::Shared;
use crate::reply::{ActionDone, FormProblem, Page, Result};
use crate::widgets::{
    Badge, Icon, Tone, action, ago, callout, card, count, empty_state, fact, link, ready_message,
};

const TITLE: &str = "Repositories";
const PATH: &str = "/repositories";
/// The number of syncs that a Repository's status keeps.
const SYNCS: usize = 10;

pub(super) async fn list(State(app): Shared) -> Result<Page> {
    let all = app.repositories.read().await?;
    let add = html! { a.button.primary href={ (PATH) "/new" } { "Add a repository" } };
    let heading = Heading::new(TITLE).beside(all.scope());
    let advice = "A repository fills the catalogue with charts from an HTTP, OCI or S3 address.";
    let body = html! {
        @if all.iter().next().is_none() {
            (heading) (all.staleness()) (empty_state(Icon::Store, "No repositories yet", advice, add))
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
                    @for index in (0..SYNCS).rev() { i.(history.get(index).map_or(Tone::Idle, tone)) {} }
                }
            }
            td.tight.right.faint { @if let Some(last) = history.first() { (ago(last.time.0)) } }
        }
    }
}

pub(super) async fn detail(
    State(app): Shared,
    Path((namespace, name)): Path<(String, String)>,
) -> Result<Page> {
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
            div #failure { (callout(Tone::Bad, "The repository cannot be synced", message)) }
        }
        dl #facts.card.padded.facts.across {
            (fact("Address", html! { code { (address(repository)) } }))
            (fact("Synced", interval.map_or("On request".to_owned(), |interval| format!("Every {interval}"))))
            @if let Some(catalogue) = &status.catalogue {
                @let charts = count(catalogue.charts, "chart");
                (fact("Catalogue", format!("{charts} in {}", count(catalogue.versions, "version"))))
                @if catalogue.skipped > 0 { (fact("Entries left out as invalid", catalogue.skipped)) }
            }
            @if let Some(secret) = &repository.spec.secret_ref {
                (fact("Credentials", format!("Secret {}", secret.name)))
            }
        }
        (card("Sync history", "", history_table(&status.history)))
    };
    Ok(Page::live(name, body))
}

fn history_table(history: &[SyncResult]) -> Markup {
    html! {
        @if history.is_empty() {
            p.padded.faint { "The repository has not been synced yet." }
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
) -> Result<ActionDone, FormProblem> {
    let repository = app.session.read(&address_of::<Repository>(&namespace, &name)?).await?;
    app.session.request(&repository, &UserRequest::Sync).await?;
    Ok(ActionDone {
        notice: format!("Asked for a sync of {name}."),
        next: format!("{PATH}/{namespace}/{name}"),
    })
}

fn history(repository: &Repository) -> &[SyncResult] {
    repository.status.as_ref().map_or(&[], |status| &status.history)
}

fn tone(sync: &SyncResult) -> Tone {
    if sync.reason == Reason::Synced { Tone::Good } else { Tone::Bad }
}

/// Returns the repository's URL without the credentials that it may contain.
fn address(repository: &Repository) -> String {
    Location::repository(&repository.spec.url)
        .map_or_else(|_| "not a valid address".to_owned(), |location| location.to_string())
}

fn badge(repository: &Repository) -> Badge<'static> {
    let ready = repository.status.as_ref().and_then(|status| status.conditions.get("Ready"));
    let is_syncing = |condition: &&windlass_api::Condition| {
        condition.observed_generation != repository.metadata.generation
            || condition.reason.parse() == Ok(Reason::Syncing)
    };
    match ready.filter(|condition| !is_syncing(condition)) {
        _ if is_on(repository.annotations(), SUSPEND) => Tone::Idle.badge("Suspended").with(Icon::Pause),
        None => Tone::Busy.badge("Syncing"),
        Some(ready) if ready.status == "True" => Tone::Good.badge("Synced"),
        Some(_) => Tone::Bad.badge("Failing"),
    }
}
