//! `windlass delete`: deletes resources, and waits until their releases are uninstalled.

use std::path::PathBuf;

use anyhow::ensure;
use clap::Args;
use windlass_client::{ErrorKind, Kind, ManagedResource, Session};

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
        let session = self.connection.session().await?;
        let subjects = self.subjects(&session).await?;
        // All resources are checked before the first is deleted, so that a refusal cannot leave the work half done.
        for resource in &subjects {
            session.check_deletion(&resource.address).await?;
        }
        if !self.yes && terminal::is_interactive() && !subjects.is_empty() {
            for resource in &subjects {
                terminal::say(self.consequence(resource));
            }
            ensure!(
                terminal::confirm("Delete?")?,
                "nothing was deleted\nhint: --orphan deletes a release and keeps its objects"
            );
        } else {
            for resource in subjects.iter().filter(|resource| self.data_warning(resource).is_some()) {
                terminal::warn(format_args!("deleting {}", self.consequence(resource)));
            }
        }
        let mut waiters = Vec::new();
        for resource in &subjects {
            waiters.push(session.delete(resource, self.orphan).await?);
        }
        self.wait.until_done(&session, waiters).await
    }

    async fn subjects(&self, session: &Session) -> anyhow::Result<Vec<ManagedResource>> {
        let mut found = Vec::new();
        for name in &self.names {
            found.push(session.find(name, Kind::RELEASES).await);
        }
        if !self.files.is_empty() {
            for document in
                read_documents(&self.files, self.recursion, self.connection.hub.namespace.as_deref())?
            {
                let address = session.locate(&document.object).await?;
                match session
                    .get(&address)
                    .await?
                    .map(|object| ManagedResource { address: address.clone(), object })
                {
                    Some(resource) if session.check_is_managed(&resource).await.is_ok() => {
                        found.push(Ok(resource));
                    }
                    Some(_) => {
                        terminal::warn(format_args!(
                            "{address} is not managed by Windlass, so it is not deleted"
                        ));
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
        subjects.sort_by_key(|resource| {
            !matches!(resource.kind(), Kind::Release | Kind::ServiceGroup | Kind::Other)
        });
        Ok(subjects)
    }

    fn data_warning(&self, resource: &ManagedResource) -> Option<String> {
        resource.data_warning().filter(|_| !self.orphan && !resource.keeps_objects())
    }

    fn consequence(&self, resource: &ManagedResource) -> String {
        let address = &resource.address;
        let objects = resource.state().inventory.len();
        let data = self.data_warning(resource).map(|warning| format!(". {warning}")).unwrap_or_default();
        match objects {
            0 => address.to_string(),
            _ if self.orphan || resource.keeps_objects() => format!("{address}, whose objects stay"),
            1 => format!("{address}, with its object{data}"),
            _ => format!("{address}, with its {objects} objects{data}"),
        }
    }
}
