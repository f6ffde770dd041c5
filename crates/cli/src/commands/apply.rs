//! `windlass apply`: stores resources, and follows what comes of them.

use std::path::PathBuf;

use clap::Args;
use windlass_client::files::Document;
use windlass_client::{Applied, Effect, Session};

use super::flags::{Depth, Reach, documents};
use super::follow::Waiting;
use crate::terminal::{self, Styled, Tone};

#[derive(Args)]
pub(super) struct Apply {
    /// A file, a folder, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    depth: Depth,
    #[command(flatten)]
    waiting: Waiting,
    #[command(flatten)]
    reach: Reach,
}

impl Apply {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let documents = documents(&self.files, self.depth, self.reach.place.namespace.as_deref())?;
        let session = self.reach.enter().await?;
        let applied = store(&session, &documents).await?;
        self.waiting.follow(&session, session.errands_after(&applied).await?).await
    }
}

/// Stores resources, with a line for each.
pub(super) async fn store(session: &Session, documents: &[Document]) -> anyhow::Result<Vec<Applied>> {
    let tell = |Applied { subject, effect, .. }: &Applied| {
        let (tone, word) = match effect {
            Effect::Created => (Tone::Good, "created"),
            Effect::Configured => (Tone::Warning, "configured"),
            Effect::Unchanged => (Tone::Faint, "unchanged"),
        };
        terminal::tell(Styled::new().plain(format_args!("{} ", subject.address)).add(tone, word).end());
    };
    Ok(session.apply_all(documents, tell).await?)
}
