//! `windlass plan`: shows what applying resources would do, and stores nothing.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use windlass_client::files::Document;
use windlass_client::{Beside, Changes, PlannedAction, ReleasePlan, Session, Upload, Verb};

use super::flags::{ChangeFlags, Depth, Reach, documents};
use super::output::Output;
use super::plan_offline::Offline;
use crate::terminal::{self, Styled, Tone};

#[derive(Args)]
pub(super) struct Plan {
    /// A file, a folder, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    depth: Depth,
    #[command(flatten)]
    changes: ChangeFlags,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    offline: Offline,
}

impl Plan {
    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        let namespace = self.reach.place.namespace.as_deref();
        let with_fields = self.changes.with_fields();
        let has_changes = if self.offline.is_wanted {
            self.offline.show(&self.files, namespace.unwrap_or("default"), self.output, with_fields).await?
        } else {
            let documents = documents(&self.files, self.depth, namespace)?;
            show(&self.reach.enter().await?, &documents, None, self.output, with_fields).await?
        };
        Ok(self.changes.exit_status(has_changes))
    }
}

/// Prints the plan of each resource, and says whether any has changes. One that cannot be planned stops no other.
pub(super) async fn show(
    session: &Session,
    documents: &[Document],
    upload: Option<&Upload>,
    output: Output,
    with_fields: bool,
) -> anyhow::Result<bool> {
    let objects: Vec<_> = documents.iter().map(|it| it.object.clone()).collect();
    let mut plans = Vec::new();
    let mut failures = Vec::new();
    for (document, plan) in documents.iter().zip(session.plan_all(Beside { objects: &objects, upload }).await)
    {
        match plan {
            Ok(plan) => plans.push(plan),
            Err(error) => failures.push(document.blame(error)),
        }
    }
    output.print(&plans, || {
        let mut text = Styled::new();
        for plan in plans.iter().filter(|plan| plan.has_changes() || plan.release.is_some()) {
            if !text.is_empty() {
                text.end();
            }
            text.append(&describe(plan, with_fields));
        }
        if text.is_empty() && failures.is_empty() {
            text.plain("Nothing would change.").end();
        }
        text
    })?;
    failures.dedup();
    terminal::fail_with(failures)?;
    Ok(plans.iter().any(windlass_client::Plan::has_changes))
}

fn describe(plan: &windlass_client::Plan, with_fields: bool) -> Styled {
    let own = Changes { objects: plan.resource.iter().cloned().collect(), hooks: Vec::new() };
    let Some(ReleasePlan { chart, cluster, planned_as, preview }) = &plan.release else {
        return terminal::changes(&own, with_fields);
    };
    let revision = preview.revision;
    let named = |word| chart.as_ref().map(|it| format!("{word} {it}")).unwrap_or_default();
    let prospect = match preview.prospect {
        PlannedAction::Stay => format!("stays at revision {revision}"),
        PlannedAction::TakeOver => format!("take over revision {revision} as it is"),
        PlannedAction::Install => format!("install{} as revision {revision}", named("")),
        PlannedAction::Upgrade => format!("upgrade{} as revision {revision}", named(" to")),
    };
    let place = cluster.as_ref().map(|cluster| format!(" on {cluster}")).unwrap_or_default();
    let mut text = Styled::new();
    text.strong(Tone::Plain, format_args!("{} {}/{}", plan.kind, plan.namespace, plan.name));
    text.plain(format_args!(": {prospect}"))
        .add(Tone::Faint, format_args!(" (planned as {planned_as}{place})"))
        .end();
    // That a new release needs a new resource goes without saying.
    if plan.resource.as_ref().is_some_and(|it| it.verb != Verb::Create) {
        text.append(&terminal::changes(&own, with_fields));
    }
    text.append(&terminal::changes(&preview.changes, with_fields));
    if matches!(preview.prospect, PlannedAction::Install | PlannedAction::Upgrade) {
        text.strong(Tone::Plain, "Plan: ").plain(preview.changes.summary()).end();
    }
    for warning in &preview.warnings {
        text.append(&terminal::labelled(Tone::Warning, "note", warning));
    }
    text
}
