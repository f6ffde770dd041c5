//! `windlass rollback`, `retry`, `suspend`, `resume`, `test` and `sync`: each asks the operator, and follows.

use anyhow::Context;
use clap::Args;
use windlass_api::Repository;
use windlass_client::{Ask, Kind, Session, Standing, Subject, Waiter};
use windlass_cluster::{Object, Resource};

use super::flags::{Place, Reach};
use super::follow::Waiting;
use crate::terminal;

#[derive(Args)]
pub(super) struct Request {
    /// The resources, each as NAME or KIND/NAME
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    waiting: Waiting,
    #[command(flatten)]
    reach: Reach,
}

impl Request {
    pub(super) async fn run(self, ask: Ask) -> anyhow::Result<()> {
        let session = self.reach.enter().await?;
        let subjects = find_all(&session, &self.names, Kind::OURS).await?;
        self.waiting.follow(&session, ask_all(&session, &subjects, &ask).await?).await
    }
}

#[derive(Args)]
pub(super) struct Rollback {
    /// The release, as NAME or KIND/NAME
    name: String,
    /// The revision to restore [default: the last to succeed that differs from what runs]
    revision: Option<u32>,
    #[command(flatten)]
    waiting: Waiting,
    #[command(flatten)]
    reach: Reach,
}

impl Rollback {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let session = self.reach.enter().await?;
        let subject = session.find(&self.name, Kind::RELEASES).await?;
        // To Helm, 0 is the one before.
        let errand = session.ask(&subject, &Ask::Rollback(self.revision.filter(|it| *it != 0))).await?;
        self.waiting.follow(&session, vec![errand]).await
    }
}

#[derive(Args)]
pub(super) struct Sync {
    /// Repositories, or Releases whose Repositories are meant [default: every Repository in the namespace]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    waiting: Waiting,
    #[command(flatten)]
    place: Place,
}

impl Sync {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let session = self.place.enter().await?;
        let named = find_all(&session, &self.names, &[Kind::Repository, Kind::Release]).await?;
        let (releases, mut repositories): (Vec<_>, _) =
            named.into_iter().partition(|it| it.kind() == Kind::Release);
        for release in &releases {
            let address = release.repository().with_context(|| {
                let command = session.command("retry", &release.address);
                format!(
                    "{} takes no chart from a Repository\nhint: `{command}` has it looked at now",
                    release.address
                )
            })?;
            if repositories.iter().all(|it| it.address != address) {
                repositories.push(session.read(&address).await?);
            }
        }
        if self.names.is_empty() {
            repositories = every_repository(&session).await?;
        }
        let syncs = ask_all(&session, &repositories, &Ask::Sync).await?;
        if releases.is_empty() || self.waiting.no_wait {
            return self.waiting.follow(&session, syncs).await;
        }
        self.waiting.follow_step(&session, syncs).await?;
        // They were read before the sync, so an upgrade that it has already led to is told as news.
        self.waiting.follow(&session, ask_all(&session, &releases, &Ask::Refresh).await?).await
    }
}

async fn every_repository(session: &Session) -> anyhow::Result<Vec<Subject>> {
    let resource = Resource::of::<Repository>();
    let namespace = session.namespace();
    let objects = session.objects(&resource, namespace).await?.into_iter();
    let mut all: Vec<_> =
        objects.map(|object| Subject { address: resource.at(namespace, object.name()), object }).collect();
    all.retain(|it| it.summary().standing != Standing::Suspended);
    if all.is_empty() {
        terminal::say(format_args!("There are no repositories to sync in namespace {namespace}."));
    }
    Ok(all)
}

/// All are found before anything is done, so that a slip in one name does nothing to the others.
async fn find_all(session: &Session, names: &[String], kinds: &[Kind]) -> anyhow::Result<Vec<Subject>> {
    let mut subjects: Vec<Subject> = Vec::new();
    for name in names {
        let subject = session.find(name, kinds).await?;
        if subjects.iter().all(|other| other.address != subject.address) {
            subjects.push(subject);
        }
    }
    Ok(subjects)
}

async fn ask_all(session: &Session, subjects: &[Subject], ask: &Ask) -> anyhow::Result<Vec<Waiter>> {
    subjects.iter().try_for_each(|subject| session.check(subject, ask))?;
    let mut errands = Vec::new();
    for subject in subjects {
        errands.push(session.ask(subject, ask).await?);
    }
    Ok(errands)
}
