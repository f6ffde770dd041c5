//! `windlass delete`: deletes resources, and follows their uninstall.

use std::path::PathBuf;

use anyhow::ensure;
use clap::Args;
use windlass_client::{ErrorKind, Kind, Session, Subject};

use super::flags::{Depth, Reach, documents};
use super::follow::Waiting;
use crate::terminal;

#[derive(Args)]
pub(super) struct Delete {
    /// Releases and service groups by NAME, or any of Windlass's resources as KIND/NAME
    #[arg(value_name = "NAME", required_unless_present = "files", conflicts_with = "files")]
    names: Vec<String>,
    /// Delete Windlass's resources in a file, a folder, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    depth: Depth,
    /// Leave a release's objects and records in place
    #[arg(long)]
    orphan: bool,
    /// It is no error if there is no such resource
    #[arg(long)]
    ignore_not_found: bool,
    /// Do not ask, even on a terminal
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    waiting: Waiting,
    #[command(flatten)]
    reach: Reach,
}

impl Delete {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let session = self.reach.enter().await?;
        let subjects = self.subjects(&session).await?;
        // Every refusal comes before the first change, so that none leaves the work half done.
        for subject in &subjects {
            session.check_deletion(&subject.address).await?;
        }
        if !self.yes && terminal::is_attended() && !subjects.is_empty() {
            for subject in &subjects {
                terminal::say(self.consequence(subject));
            }
            ensure!(
                terminal::confirm("Delete?")?,
                "nothing was deleted\nhint: --orphan deletes a release and keeps its objects"
            );
        } else {
            for subject in subjects.iter().filter(|subject| self.data_warning(subject).is_some()) {
                terminal::warn(format_args!("deleting {}", self.consequence(subject)));
            }
        }
        let mut errands = Vec::new();
        for subject in &subjects {
            errands.push(session.delete(subject, self.orphan).await?);
        }
        self.waiting.follow(&session, errands).await
    }

    async fn subjects(&self, session: &Session) -> anyhow::Result<Vec<Subject>> {
        let mut found = Vec::new();
        for name in &self.names {
            found.push(session.find(name, Kind::RELEASES).await);
        }
        if !self.files.is_empty() {
            for document in documents(&self.files, self.depth, self.reach.place.namespace.as_deref())? {
                let address = session.locate(&document.object).await?;
                match session.get(&address).await?.map(|object| Subject { address: address.clone(), object })
                {
                    Some(subject) if session.check_is_ours(&subject).await.is_ok() => found.push(Ok(subject)),
                    Some(_) => {
                        terminal::warn(format_args!("{address} is not looked after by Windlass, and stays"));
                    }
                    None if Kind::of(&address.resource) == Kind::Other => {}
                    None => found.push(session.read(&address).await),
                }
            }
        }
        found.retain(|it| {
            !(self.ignore_not_found && it.as_ref().is_err_and(|error| error.kind == ErrorKind::NotFound))
        });
        let mut subjects = found.into_iter().collect::<Result<Vec<_>, _>>()?;
        // An uninstall needs its MemberCluster or its ChartOperator.
        subjects.sort_by_key(|it| !matches!(it.kind(), Kind::Release | Kind::ServiceGroup | Kind::Other));
        Ok(subjects)
    }

    fn data_warning(&self, subject: &Subject) -> Option<String> {
        subject.data_warning().filter(|_| !self.orphan && !subject.keeps_objects())
    }

    fn consequence(&self, subject: &Subject) -> String {
        let address = &subject.address;
        let objects = subject.state().inventory.len();
        let data = self.data_warning(subject).map(|warning| format!(". {warning}")).unwrap_or_default();
        match objects {
            0 => address.to_string(),
            _ if self.orphan || subject.keeps_objects() => format!("{address}, whose objects stay"),
            1 => format!("{address}, with its object{data}"),
            _ => format!("{address}, with its {objects} objects{data}"),
        }
    }
}
