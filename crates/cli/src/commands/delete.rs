//! `windlass delete`: deletes resources, and waits until their releases are uninstalled.

use std::path::PathBuf;

use anyhow::ensure;
use clap::Args;
use windlass_client::{ErrorKind, Kind, Session, Subject};

use crate::flags::{MemberFlags, RecursiveFlag, read_documents};
use crate::terminal;
use crate::wait::WaitFlags;

#[derive(Args)]
pub(super) struct Delete {
    /// The Releases and ServiceGroups to delete, each as NAME, or any Windlass resources as KIND/NAME
    #[arg(value_name = "NAME", required_unless_present = "files", conflicts_with = "files")]
    names: Vec<String>,
    /// Delete the Windlass resources in this file or directory, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    recursion: RecursiveFlag,
    /// Leave each release's objects and Helm release Secrets in the cluster
    #[arg(long)]
    orphan: bool,
    /// Succeed even if a resource does not exist
    #[arg(long)]
    ignore_not_found: bool,
    /// Do not ask for confirmation, even on a terminal
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    wait: WaitFlags,
    #[command(flatten)]
    connection: MemberFlags,
}

impl Delete {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let session = self.connection.enter().await?;
        let subjects = self.subjects(&session).await?;
        // All resources are checked before the first is deleted, so that a refusal cannot leave the work half done.
        for subject in &subjects {
            session.check_deletion(&subject.address).await?;
        }
        if !self.yes && terminal::is_interactive() && !subjects.is_empty() {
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
        let mut waiters = Vec::new();
        for subject in &subjects {
            waiters.push(session.delete(subject, self.orphan).await?);
        }
        self.wait.until_done(&session, waiters).await
    }

    async fn subjects(&self, session: &Session) -> anyhow::Result<Vec<Subject>> {
        let mut found = Vec::new();
        for name in &self.names {
            found.push(session.find(name, Kind::RELEASES).await);
        }
        if !self.files.is_empty() {
            for document in
                read_documents(&self.files, self.recursion, self.connection.hub.namespace.as_deref())?
            {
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
        found.retain(|result| {
            !(self.ignore_not_found && result.as_ref().is_err_and(|error| error.kind == ErrorKind::NotFound))
        });
        let mut subjects = found.into_iter().collect::<Result<Vec<_>, _>>()?;
        // Releases are deleted first, because an uninstall needs its MemberCluster or its ChartOperator.
        subjects.sort_by_key(|subject| {
            !matches!(subject.kind(), Kind::Release | Kind::ServiceGroup | Kind::Other)
        });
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
