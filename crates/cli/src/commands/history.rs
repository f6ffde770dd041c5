//! `windlass history` and `windlass diff`: a release's revisions, and what sets two of them apart.

use std::process::ExitCode;

use clap::Args;
use windlass_api::release::Phase;
use windlass_client::{Comparison, Kind, Revision};

use super::flags::{ChangeFlags, Reach};
use super::output::Output;
use crate::terminal::{self, Styled, Tone};

#[derive(Args)]
pub(super) struct History {
    /// The release, as NAME or KIND/NAME
    name: String,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    reach: Reach,
}

impl History {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let session = self.reach.enter().await?;
        let subject = session.find(&self.name, Kind::RELEASES).await?;
        let history = session.history(&subject).await;
        if history.is_empty() && self.output.is_for_people() {
            let command = session.command("status", &subject.address);
            terminal::say(format_args!(
                "{} has no revisions: `{command}` shows how it stands.",
                subject.address
            ));
            return Ok(());
        }
        let header = ["REVISION", "STARTED", "STATE", "CHART", "DESCRIPTION"];
        self.output.print(&history, || terminal::table(&header, history.iter().map(cells).collect()).fitted())
    }
}

fn cells(Revision { revision, time, phase, chart, version, description, .. }: &Revision) -> Vec<Styled> {
    let tone = match phase {
        Phase::Deployed => Tone::Good,
        Phase::Pending => Tone::Busy,
        Phase::Failed => Tone::Bad,
        Phase::Superseded => Tone::Faint,
    };
    vec![
        Styled::of(Tone::Plain, revision),
        Styled::of(Tone::Plain, terminal::when(*time)),
        Styled::of(tone, format_args!("{phase:?}")),
        Styled::of(Tone::Plain, format_args!("{chart} {version}")),
        Styled::of(Tone::Plain, terminal::brief(description)),
    ]
}

#[derive(Args)]
#[command(mut_arg("exit_code", |it| it.help("Exit with status 3 if they differ")))]
pub(super) struct Diff {
    /// The release, as NAME or KIND/NAME
    name: String,
    /// The first revision [default: the one before the newest]
    from: Option<u32>,
    /// The second [default: the newest]
    to: Option<u32>,
    #[command(flatten)]
    changes: ChangeFlags,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    reach: Reach,
}

impl Diff {
    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        let session = self.reach.enter().await?;
        let subject = session.find(&self.name, Kind::RELEASES).await?;
        let comparison = session.compare(&subject, self.from, self.to).await?;
        let Comparison { from, to, charts: [old, new], values, changes } = &comparison;
        let differ = old != new || !values.is_empty() || !changes.is_empty();
        let with_fields = self.changes.with_fields();
        self.output.print(&comparison, || {
            let mut text = Styled::new();
            text.strong(Tone::Plain, &subject.address).plain(format_args!(": from revision {from} to {to}"));
            text.add(Tone::Faint, if old == new { format!(" ({old})") } else { format!(" ({old} → {new})") })
                .end();
            if !values.is_empty() {
                text.strong(Tone::Warning, "~ change ").strong(Tone::Plain, "values").end();
                text.append(&terminal::fields(values.iter().filter(|_| with_fields)));
            }
            text.append(&terminal::changes(changes, with_fields));
            if changes.is_empty() {
                text.plain("Their objects are the same.").end();
            }
            text
        })?;
        Ok(self.changes.exit_status(differ))
    }
}
