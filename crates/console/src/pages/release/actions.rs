//! What the buttons do. Each only asks the operator; the live page then shows what comes of it.

use axum::Form;
use axum::extract::{Path, Query, State};
use serde::Deserialize;
use windlass_client::Ask;

use super::Named;
use crate::app::Shared;
use crate::reply::{Done, Problem, Refusal, Result};

#[derive(Deserialize)]
pub(crate) struct Action {
    verb: Verb,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verb {
    Retry,
    Test,
    Suspend,
    Resume,
    Delete,
}

#[derive(Deserialize)]
pub(crate) struct Target {
    pub(super) revision: u32,
}

/// How the release stood on the page that the user went by.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Sight {
    seen: String,
}

impl Sight {
    pub(crate) fn check(&self, now: &str) -> Result<()> {
        if self.seen == now {
            Ok(())
        } else {
            Err(Problem::overtaken().hint("Look at it again before you decide."))
        }
    }
}

/// The plan that was on the page.
#[derive(Deserialize)]
pub(crate) struct Approval {
    digest: String,
}

pub(crate) async fn take(
    State(app): Shared,
    Path(action): Path<Action>,
    Query(sight): Query<Sight>,
    named: Result<Named>,
) -> Result<Done, Refusal> {
    let named = named?;
    let Named { subject, summary, .. } = &named;
    let (ask, notice) = match action.verb {
        Verb::Retry => (Ask::Retry, "Retrying"),
        Verb::Test => (Ask::Test, "Testing"),
        Verb::Suspend => (Ask::Suspend, "Suspended"),
        Verb::Resume => (Ask::Resume, "Resumed"),
        Verb::Delete => {
            sight.check(&named.before_deletion())?;
            app.session.delete(subject, false).await?;
            return Ok(Done { notice: format!("Deleting {}.", summary.name), next: "/releases".into() });
        }
    };
    app.session.ask(subject, &ask).await?;
    Ok(Done { notice: format!("{notice} {}.", summary.name), next: named.path })
}

pub(crate) async fn approve(
    State(app): Shared,
    named: Result<Named>,
    Form(plan): Form<Approval>,
) -> Result<Done, Refusal> {
    let named = named?;
    app.session.ask(&named.subject, &Ask::Approve(plan.digest)).await?;
    Ok(Done { notice: format!("Approved the plan of {}.", named.summary.name), next: named.path })
}

pub(crate) async fn roll_back(
    State(app): Shared,
    Path(Target { revision }): Path<Target>,
    Query(sight): Query<Sight>,
    named: Result<Named>,
) -> Result<Done, Refusal> {
    let named = named?;
    sight.check(&named.before_change())?;
    app.session.ask(&named.subject, &Ask::Rollback(Some(revision))).await?;
    Ok(Done {
        notice: format!("Rolling back to revision {revision}."),
        next: format!("{}/history", named.path),
    })
}
