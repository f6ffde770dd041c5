//! `windlass prune`: lists what a release has retained, asks, and deletes it.

use anyhow::{bail, ensure};
use clap::Args;
use windlass_api::release::Retained;
use windlass_client::{Ask, Kind};

use super::flags::Reach;
use super::follow::Waiting;
use crate::terminal::{self, Styled, Tone};

#[derive(Args)]
pub(super) struct Prune {
    /// The release, as NAME or KIND/NAME
    name: String,
    /// Only list what is retained
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
    /// Delete all that is retained, and do not ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    waiting: Waiting,
    #[command(flatten)]
    reach: Reach,
}

impl Prune {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let session = self.reach.enter().await?;
        let subject = session.find(&self.name, Kind::RELEASES).await?;
        let retained = subject.state().retained;
        let mut text = Styled::new();
        text.strong(Tone::Plain, &subject.address);
        text.plain(if retained.is_empty() { " has retained nothing." } else { " has retained:" }).end();
        for object in &retained {
            text.strong(Tone::Bad, format_args!("- {object}")).add(Tone::Faint, consequence(object)).end();
        }
        if self.dry_run || retained.is_empty() {
            return self.waiting.output.print(&retained, || text);
        }
        session.check(&subject, &Ask::Prune)?;
        if self.waiting.output.is_for_people() {
            terminal::print(&text)?;
        } else {
            terminal::tell(&text);
        }
        if !self.yes {
            if !terminal::is_attended() {
                let command = session.command("prune", &subject.address);
                bail!(
                    "there is no terminal to ask on\nhint: to delete these for good, run `{command} --yes`"
                );
            }
            ensure!(terminal::confirm("Delete these for good?")?, "nothing was deleted");
        }
        let errand = session.ask(&subject, &Ask::Prune).await?;
        self.waiting.follow(&session, vec![errand]).await
    }
}

/// What else goes with an object.
fn consequence(object: &Retained) -> &'static str {
    match object.kind() {
        "Secret" => "",
        "PersistentVolumeClaim" | "PersistentVolume" => ", with its data",
        "Namespace" => ", with everything in it",
        "CustomResourceDefinition" => ", with every object of its kind",
        _ => ", with the data that it owns",
    }
}
