//! `windlass sync`: asks the operator to refresh repositories, and waits for them and for the Releases that were named.

use anyhow::Context;
use clap::Args;
use windlass_api::Repository;
use windlass_client::{Kind, ManagedResource, ResourcePhase, Session, UserRequest};
use windlass_cluster::{Object, Resource};

use super::request::{ask_all, find_all};
use crate::flags::NamespaceFlags;
use crate::terminal;
use crate::wait::WaitFlags;

#[derive(Args)]
pub(super) struct Sync {
    /// The Repositories to sync, or Releases whose Repositories to sync [default: all in the namespace]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    wait: WaitFlags,
    #[command(flatten)]
    connection: NamespaceFlags,
}

impl Sync {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let session = self.connection.session().await?;
        let named = find_all(&session, &self.names, &[Kind::Repository, Kind::Release]).await?;
        let (releases, mut repositories): (Vec<_>, _) =
            named.into_iter().partition(|resource| resource.kind() == Kind::Release);
        for release in &releases {
            let address = release.repository().with_context(|| {
                let command = session.command("retry", &release.address);
                format!(
                    "{} takes no chart from a Repository\nhint: `{command}` reconciles it now",
                    release.address
                )
            })?;
            if repositories.iter().all(|repository| repository.address != address) {
                repositories.push(session.read(&address).await?);
            }
        }
        if self.names.is_empty() {
            repositories = every_repository(&session).await?;
        }
        let syncs = ask_all(&session, &repositories, &UserRequest::Sync).await?;
        if releases.is_empty() || self.wait.no_wait {
            return self.wait.until_done(&session, syncs).await;
        }
        self.wait.until_step_done(&session, syncs).await?;
        // The Releases were read before the sync, so an upgrade that the sync has already caused is reported as new.
        self.wait.until_done(&session, ask_all(&session, &releases, &UserRequest::Refresh).await?).await
    }
}

async fn every_repository(session: &Session) -> anyhow::Result<Vec<ManagedResource>> {
    let resource = Resource::of::<Repository>();
    let namespace = session.namespace();
    let objects = session.objects(&resource, namespace).await?.into_iter();
    let mut all: Vec<_> = objects
        .map(|object| ManagedResource { address: resource.at(namespace, object.name()), object })
        .collect();
    all.retain(|repository| repository.summary().phase != ResourcePhase::Suspended);
    if all.is_empty() {
        terminal::say(format_args!("There are no repositories to sync in namespace {namespace}."));
    }
    Ok(all)
}
