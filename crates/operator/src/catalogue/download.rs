//! Downloading an archive into the store. It is downloaded once however many releases want it, and on its own task.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use serde::Deserialize;
use tokio::sync::watch;
use tokio::time::Instant;
use windlass_api::release::Origin;
use windlass_api::{Reason, ReconcileError, Repository};
use windlass_cluster::{Cluster, Resource};
use windlass_source::selector::SelectError;
use windlass_source::{Digest, FetchError, Index, Remote, SourceRef};
use windlass_task::{Priority, without_worker};

use super::{Catalogue, SourceKey};
use crate::runtime::Kind;

/// A reconcile waits for a download until it is this old. After that, the download's end enqueues the subscribers.
const INLINE_WAIT: Duration = Duration::from_secs(5);

/// When a download ended, and how.
type Ended = (Instant, Result<Digest, DownloadError>);

#[derive(Clone)]
pub(super) struct Download {
    started: Instant,
    ended: watch::Receiver<Option<Ended>>,
}

impl Download {
    /// `None` while it is in progress.
    pub(super) fn ended(&self) -> Option<Ended> {
        let panicked = || {
            (
                self.started,
                Err(ReconcileError::transient(Reason::Unreachable, "the download was abandoned").into()),
            )
        };
        let is_task_gone = self.ended.has_changed().is_err();
        self.ended.borrow().clone().or_else(|| is_task_gone.then(panicked))
    }
}

/// Why a chart is not in the store.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum DownloadError {
    #[error(transparent)]
    InProgress(ReconcileError),
    #[error(transparent)]
    Fetch(#[from] FetchError),
    /// The archive does not have the digest that the spec asks for.
    #[error(transparent)]
    Rejected(#[from] SelectError),
    #[error(transparent)]
    Other(#[from] ReconcileError),
}

impl DownloadError {
    /// The error, with the name of its source.
    pub(super) fn within(self, source: &SourceRef) -> ReconcileError {
        match self {
            // The selector's messages name the source already.
            Self::Rejected(error) => error.into(),
            other => ReconcileError::from(other).within(source),
        }
    }

    pub(super) fn sync_may_help(&self) -> bool {
        match self {
            Self::Fetch(error) => error.sync_may_help(),
            Self::Rejected(error) => error.sync_may_help(),
            Self::InProgress(_) | Self::Other(_) => false,
        }
    }
}

impl From<DownloadError> for ReconcileError {
    fn from(error: DownloadError) -> Self {
        match error {
            DownloadError::Fetch(error) => error.into(),
            DownloadError::Rejected(error) => error.into(),
            DownloadError::InProgress(error) | DownloadError::Other(error) => error,
        }
    }
}

/// One version in a Repository's index.
#[derive(Clone)]
pub(super) struct ChartVersion {
    pub(super) repository: Arc<Repository>,
    pub(super) index: Arc<Index>,
    pub(super) chart: String,
    pub(super) version: String,
}

impl Catalogue {
    /// The digest that an earlier download of this version turned out to have.
    pub(super) fn downloaded_digest(&self, wanted: &ChartVersion) -> Option<Digest> {
        let name = (wanted.chart.clone(), wanted.version.clone());
        self.repository_cache(&wanted.repository).downloads.lock().get(&name)?.ended()?.1.ok()
    }

    /// Joins the download that is in progress, or repeats a recent result, or else starts a download.
    ///
    /// A download that has succeeded since the caller checked the store, at `checked_at`, is not repeated either.
    pub(super) async fn download(
        self: &Arc<Self>,
        wanted: ChartVersion,
        checked_at: Instant,
    ) -> Result<Digest, DownloadError> {
        let cache = self.repository_cache(&wanted.repository);
        let name = (wanted.chart.clone(), wanted.version.clone());
        let message = format!("{} {} is being downloaded", wanted.chart, wanted.version);
        let is_recent = |ended: Instant| ended.elapsed() < self.intervals.shortest();
        let is_reusable = |download: &&Download| match download.ended() {
            None => true,
            Some((ended, Ok(_))) => ended >= checked_at || is_recent(ended),
            Some((ended, Err(error))) => !ReconcileError::from(error).transient || is_recent(ended),
        };
        let mut download = {
            let mut downloads = cache.downloads.lock();
            let download = downloads.get(&name).filter(is_reusable).cloned();
            let download = download.unwrap_or_else(|| self.start_download(wanted));
            downloads.insert(name, download.clone());
            download
        };
        let deadline = download.started + INLINE_WAIT;
        let ended = async { drop(download.ended.wait_for(Option::is_some).await) };
        let _ = without_worker(tokio::time::timeout_at(deadline, ended)).await;
        let in_progress =
            || Err(DownloadError::InProgress(ReconcileError::transient(Reason::Syncing, message)));
        download.ended().map_or_else(in_progress, |(_, result)| result)
    }

    /// Downloads an archive that the store has lost, or cannot give now.
    pub(super) async fn download_again(
        self: &Arc<Self>,
        source: &SourceKey,
        origin: &Origin,
        checked_at: Instant,
    ) -> Result<(), ReconcileError> {
        let repository = self.find(&self.repositories, source).await?.ok_or_else(no_longer_offered)?;
        let index = self.index(&repository).await?.ok_or_else(no_longer_offered)?;
        let wanted =
            ChartVersion { repository, index, chart: origin.chart.clone(), version: origin.version.clone() };
        if self.download(wanted, checked_at).await?.to_string() == origin.digest {
            Ok(())
        } else {
            Err(no_longer_offered())
        }
    }

    fn start_download(self: &Arc<Self>, wanted: ChartVersion) -> Download {
        let catalogue = Arc::clone(self);
        let started = Instant::now();
        let (report, ended) = watch::channel(None);
        tokio::spawn(async move {
            let result = catalogue.fetch_and_store(&wanted).await;
            report.send_replace(Some((Instant::now(), result)));
            if started.elapsed() >= INLINE_WAIT {
                catalogue.subscribers.enqueue(&SourceKey::repository(&wanted.repository));
            }
        });
        Download { started, ended }
    }

    async fn fetch_and_store(&self, wanted: &ChartVersion) -> Result<Digest, DownloadError> {
        let ChartVersion { repository, index, chart, version } = wanted;
        let cache = self.repository_cache(repository);
        let _repository_slot = cache.download_slots.acquire().await;
        let _shared_slot = self.download_slots.acquire(&repository.key().namespace, Priority::New).await;
        let entry = index.entry(chart, version).ok_or_else(no_longer_offered)?;
        let secret = read_secret(&self.cluster, repository).await?;
        let archive = Remote::open(&repository.spec, secret.as_ref())?.download(entry).await?;
        let key = SourceKey::repository(repository).store_key(Digest::of_large(&archive).await);
        let loaded = self.artifacts.get_or_load(&key, std::future::ready(Ok(archive.clone()))).await;
        loaded.map_err(|error| error.within(format_args!("{chart} {version}")))?;
        self.store.put(&key, archive).await?;
        Ok(key.digest)
    }
}

fn no_longer_offered() -> ReconcileError {
    ReconcileError::transient(Reason::VersionNotFound, "the repository no longer has those bytes")
}

/// Why a Repository's Secret cannot be used.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SecretError {
    #[error(transparent)]
    Missing(ReconcileError),
    #[error(transparent)]
    Unreadable(ReconcileError),
}

impl From<SecretError> for DownloadError {
    fn from((SecretError::Missing(error) | SecretError::Unreadable(error)): SecretError) -> Self {
        Self::Other(error)
    }
}

/// A Repository's Secret, if it names one, read with the rights of its identity.
pub(crate) async fn read_secret(
    cluster: &Cluster,
    repository: &Repository,
) -> Result<Option<Secret>, SecretError> {
    let Some(secret) = &repository.spec.secret_ref else { return Ok(None) };
    let Some(identity) = repository.identity() else {
        let message = "it has no identity to read its Secret with: set spec.serviceAccountName";
        return Err(SecretError::Unreadable(ReconcileError::terminal(Reason::NoIdentity, message)));
    };
    let address = Resource::of::<Secret>().at(&repository.key().namespace, &secret.name);
    match cluster.acting_as(&identity).get(&address).await {
        Ok(Some(secret)) => Ok(Some(Secret::deserialize(secret).unwrap_or_default())),
        Ok(None) => Err(SecretError::Missing(ReconcileError::transient(
            Reason::InvalidCredentials,
            format!("there is no {address}"),
        ))),
        Err(error) => Err(SecretError::Unreadable(error.into())),
    }
}
