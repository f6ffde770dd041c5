//! Getting an archive into the store: once, however many releases want it, and on a task of its own, so that a
//! slow server holds no worker.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::Instant;
use windlass_api::release::Origin;
use windlass_api::{Reason, ReconcileError, Repository};
use windlass_cluster::{Cluster, Resource};
use windlass_source::index::Wanted;
use windlass_source::{Credentials, Digest, Index, Remote};

use super::{Catalogue, Source};

/// How long after its start a download is waited for. After that, its end wakes the releases.
const PATIENCE: Duration = Duration::from_secs(5);

type Outcome = (Instant, Result<Digest, ReconcileError>);

#[derive(Clone)]
pub(super) struct Download {
    started: Instant,
    outcome: watch::Receiver<Option<Outcome>>,
}

impl Download {
    /// When it ended and how, if it has.
    pub(super) fn outcome(&self) -> Option<Outcome> {
        let abandoned = || {
            (self.started, Err(ReconcileError::transient(Reason::Unreachable, "the download was abandoned")))
        };
        let is_over = self.outcome.has_changed().is_err();
        self.outcome.borrow().clone().or_else(|| is_over.then(abandoned))
    }
}

/// One version in an index.
#[derive(Clone)]
pub(super) struct Offer {
    pub(super) repository: Arc<Repository>,
    pub(super) index: Arc<Index>,
    pub(super) chart: String,
    pub(super) version: String,
}

impl Catalogue {
    /// The digest that an earlier download of this version turned out to have.
    pub(super) fn learned(&self, offer: &Offer) -> Option<Digest> {
        let name = (offer.chart.clone(), offer.version.clone());
        self.mirror(&offer.repository).downloads.lock().get(&name)?.outcome()?.1.ok()
    }

    /// Joins the download that is under way, or repeats a recent failure, or else starts a download. One that
    /// has succeeded since the caller `looked` in the store is not repeated either.
    pub(super) async fn download(
        self: &Arc<Self>,
        offer: Offer,
        looked: Instant,
    ) -> Result<Digest, ReconcileError> {
        let mirror = self.mirror(&offer.repository);
        let name = (offer.chart.clone(), offer.version.clone());
        let waiting =
            ReconcileError::transient(Reason::Syncing, format!("{} {} is being downloaded", name.0, name.1));
        let still_counts = |download: &&Download| match download.outcome() {
            None => true,
            Some((ended, Ok(_))) => ended >= looked || ended.elapsed() < self.pace.shortest(),
            Some((ended, Err(fault))) => !fault.transient || ended.elapsed() < self.pace.shortest(),
        };
        let mut download = {
            let mut downloads = mirror.downloads.lock();
            let download = downloads.get(&name).filter(still_counts).cloned();
            let download = download.unwrap_or_else(|| self.start_download(offer));
            downloads.insert(name, download.clone());
            download
        };
        let _ =
            tokio::time::timeout_at(download.started + PATIENCE, download.outcome.wait_for(Option::is_some))
                .await;
        download.outcome().map_or(Err(waiting), |(_, outcome)| outcome)
    }

    /// For an archive that the store has lost, or cannot give now.
    pub(super) async fn download_again(
        self: &Arc<Self>,
        source: &Source,
        origin: &Origin,
        looked: Instant,
    ) -> Result<(), ReconcileError> {
        let gone =
            || ReconcileError::transient(Reason::VersionNotFound, "the repository no longer has those bytes");
        let repository = self.find(&self.repositories, source).await?.ok_or_else(gone)?;
        let index = self.index(&repository).await?.ok_or_else(gone)?;
        let offer = Offer { repository, index, chart: origin.chart.clone(), version: origin.version.clone() };
        if self.download(offer, looked).await?.to_string() == origin.digest { Ok(()) } else { Err(gone()) }
    }

    fn start_download(self: &Arc<Self>, offer: Offer) -> Download {
        let catalogue = Arc::clone(self);
        let started = Instant::now();
        let (report, outcome) = watch::channel(None);
        tokio::spawn(async move {
            let result = catalogue.fetch_and_store(&offer).await;
            report.send_replace(Some((Instant::now(), result)));
            if started.elapsed() >= PATIENCE {
                catalogue.interests.wake(&Source::repository(&offer.repository));
            }
        });
        Download { started, outcome }
    }

    async fn fetch_and_store(&self, offer: &Offer) -> Result<Digest, ReconcileError> {
        let Offer { repository, index, chart, version } = offer;
        let mirror = self.mirror(repository);
        let _turn = mirror.turns.acquire().await;
        let entry = index.select(chart, &Wanted::new(Some(version), None))?;
        let secret = read_secret(&self.cluster, repository).await?;
        let archive = open(repository, secret.as_ref())?.download(entry).await?;
        let key = Source::repository(repository).key(Digest::of(&archive));
        let loaded = self.recent.load(&key, std::future::ready(Ok(archive.clone()))).await;
        loaded.map_err(|fault| fault.within(format_args!("{chart} {version}")))?;
        self.store.put(&key, archive).await?;
        Ok(key.digest)
    }
}

/// A Repository's Secret, if it names one, read with the rights of its identity.
pub(crate) async fn read_secret(
    cluster: &Cluster,
    repository: &Repository,
) -> Result<Option<Value>, ReconcileError> {
    let Some(secret) = &repository.spec.secret_ref else { return Ok(None) };
    let nobody = "nobody is named to read its Secret as: set spec.serviceAccountName";
    let identity =
        repository.identity().ok_or_else(|| ReconcileError::terminal(Reason::NoIdentity, nobody))?;
    let address = Resource::of::<Secret>().at(&Source::repository(repository).namespace, &secret.name);
    let missing = || ReconcileError::transient(Reason::InvalidCredentials, format!("there is no {address}"));
    cluster.acting_as(&identity).get(&address).await?.ok_or_else(missing).map(Some)
}

/// A Repository's server, with the credentials in its Secret and no others.
pub(crate) fn open(repository: &Repository, secret: Option<&Value>) -> Result<Remote, ReconcileError> {
    let credentials =
        secret.map(|secret| Credentials::from_secret(&Secret::deserialize(secret).unwrap_or_default()));
    let remote = credentials.transpose().and_then(|it| Remote::new(&repository.spec, it.unwrap_or_default()));
    remote.map_err(|fault| match &repository.spec.secret_ref {
        Some(secret) if fault.reason == Reason::InvalidCredentials => {
            fault.within(format_args!("Secret {}", secret.name))
        }
        _ => fault,
    })
}
