//! `windlass approve`: shows a held plan, and releases it.

use anyhow::{bail, ensure};
use clap::Args;
use windlass_client::{Ask, Kind};

use super::flags::Reach;
use super::follow::Waiting;
use crate::terminal::{self, Styled, Tone};

#[derive(Args)]
pub(super) struct Approve {
    /// The release, as NAME or KIND/NAME
    name: String,
    /// Only show the plan
    #[arg(long, conflicts_with_all = ["yes", "digest"])]
    show: bool,
    /// Approve the plan only if it has this digest, and do not ask
    #[arg(long)]
    digest: Option<String>,
    /// Approve whichever plan is held, and do not ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    waiting: Waiting,
    #[command(flatten)]
    reach: Reach,
}

impl Approve {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let session = self.reach.enter().await?;
        let subject = session.find(&self.name, Kind::RELEASES).await?;
        let held = session.held_plan(&subject).await?;
        let address = &subject.address;
        let mut text = Styled::new();
        text.strong(Tone::Plain, address).plain(": held for approval");
        text.add(Tone::Faint, format_args!(" (digest {})", held.digest)).end();
        text.append(&terminal::changes(&held.changes, true))
            .strong(Tone::Plain, "Plan: ")
            .plain(&held.summary)
            .end();
        if self.show {
            self.waiting.output.print(&held, || text)?;
        } else if self.waiting.output.is_for_people() {
            terminal::print(&text)?;
        } else {
            terminal::tell(&text);
        }
        held.unseen.iter().for_each(terminal::warn);
        if self.show {
            return Ok(());
        }
        if !self.yes && self.digest.is_none() {
            if !terminal::is_attended() {
                let command = session.command("approve", address);
                bail!(
                    "there is no terminal to ask on\nhint: to approve this plan, run `{command} --digest {}`",
                    held.digest
                );
            }
            ensure!(
                terminal::confirm("Approve it?")?,
                "the plan was not approved\nhint: it stays held until its inputs change"
            );
        }
        // Someone may have taken their time over the question.
        let subject = session.read(address).await?;
        let errand = session.ask(&subject, &Ask::Approve(self.digest.unwrap_or(held.digest))).await?;
        self.waiting.follow(&session, vec![errand]).await
    }
}
