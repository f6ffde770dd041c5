//! The one way in which this crate gets the content that a [`SourceRef`] names.
//!
//! ```text
//! SourceRef ─► Provider ─► selector::select ─► download ─► Fetched ─► Artifact
//! ```
//!
//! Plans, offline plans, adoption and the catalogue differ only in where they find the [`Provider`]. The version is
//! always chosen by the selector that the operator uses.

mod provider;
mod rebuild;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use bytes::Bytes;
use windlass_api::Package;
use windlass_api::chart::ChartSpec;
use windlass_api::release::Origin;
use windlass_api::repository::RepositorySpec;
use windlass_cluster::Client;
use windlass_release::Content;
use windlass_source::selector::{Choice, CurrentVersions, SelectError, Selection, SourceState, select};
use windlass_source::store::Blob;
use windlass_source::{Artifact, Digest, FetchError, Index, SourceRef};

pub(crate) use self::provider::{OpenRepository, Provider};
pub(crate) use self::rebuild::rebuild_chart;
use crate::{Error, Session};

/// Downloads content. Each index and archive is downloaded only once, and each archive is parsed only once.
#[derive(Default)]
pub(crate) struct Fetcher {
    /// By repository and, since a registry has an index for each chart, by chart.
    indexes: HashMap<(String, Option<String>), Result<Arc<Index>, FetchError>>,
    /// By repository, chart and version.
    archives: HashMap<[String; 3], Bytes>,
    artifacts: HashMap<Digest, Artifact>,
}

/// The version that the selector chose, and its bytes.
pub(crate) struct Fetched {
    pub(crate) origin: Origin,
    pub(crate) bytes: Bytes,
    /// The digest of `bytes`. It is not that of `origin` if the source no longer has the deployed version's bytes.
    digest: Digest,
    pub(crate) warnings: Vec<String>,
}

/// Why content could not be fetched.
pub(crate) enum ContentError {
    /// The repository could not be read.
    Fetch(FetchError),
    /// The source has no acceptable version.
    Select(SelectError),
    /// The cluster could not provide a Package's bytes.
    Cluster(Error),
}

impl Session {
    /// The version that a new release would get from a source. A Repository's index is read from its server.
    pub async fn resolve_version(&self, source: &SourceRef) -> Result<String, Error> {
        resolve_version(source, &Provider::stored(self, source).await?).await
    }
}

/// As [`Session::resolve_version`], for a Repository that is not stored yet. Any credentials must be in its URL.
pub async fn resolve_version_at(repository: &RepositorySpec, source: &SourceRef) -> Result<String, Error> {
    resolve_version(source, &Provider::Repository(OpenRepository::new(repository, None)?)).await
}

async fn resolve_version(source: &SourceRef, provider: &Provider<'_>) -> Result<String, Error> {
    let selection = Fetcher::default().select(source, provider, CurrentVersions::default()).await?;
    Ok(selection.choice.version().to_owned())
}

impl Fetcher {
    /// Chooses a version and gets its bytes.
    pub(crate) async fn fetch(
        &mut self,
        source: &SourceRef,
        provider: &Provider<'_>,
        current: CurrentVersions<'_>,
    ) -> Result<Fetched, ContentError> {
        let Selection { choice, warning } = self.select(source, provider, current).await?;
        let bytes = match provider {
            Provider::Repository(repository) => {
                let chart = chart_name(source);
                let index = self.index(repository, chart).await?;
                let mut version = choice.version().to_owned();
                // The operator has the deployed version in its store. Here the best on offer must stand in for it.
                if index.entry(chart, &version).is_none() {
                    let offered =
                        self.select(source, provider, CurrentVersions { deployed: None, ..current });
                    offered.await?.choice.version().clone_into(&mut version);
                }
                self.archive(repository, &index, chart, &version).await?
            }
            Provider::Upload(upload) => Bytes::copy_from_slice(&upload.bytes),
            Provider::Package(client, package) => read_copy(client, source, package).await?,
        };
        let digest = Digest::of_large(&bytes).await;
        let origin = match choice {
            Choice::Keep(origin) => origin,
            Choice::Take(candidate) => candidate.origin(digest)?,
        };
        let mut warnings = Vec::from_iter(warning.map(|warning| warning.message));
        if Digest::parse(&origin.digest) != Some(digest) {
            warnings.push(format!(
                "{source} no longer has the deployed content of {} {}, so this plan renders what it has now",
                origin.chart, origin.version
            ));
        }
        Ok(Fetched { origin, bytes, digest, warnings })
    }

    /// Parses fetched bytes as the operator would.
    pub(crate) async fn parse(&mut self, source: &SourceRef, fetched: &Fetched) -> Result<Content, Error> {
        let artifact = match self.artifacts.entry(fetched.digest) {
            Entry::Occupied(parsed) => parsed.into_mut(),
            Entry::Vacant(slot) => {
                let loaded = Artifact::load(source.artifact_kind(), fetched.bytes.clone()).await;
                slot.insert(
                    loaded.map_err(|error| Error::from(error).hint("choose another version of the chart"))?,
                )
            }
        };
        Ok(match artifact.clone() {
            Artifact::Chart(chart) => Content::Chart(chart),
            Artifact::Yaml(text) => Content::Yaml(text),
        })
    }

    /// A repository's index, which lists at least `chart`.
    pub(crate) async fn index(
        &mut self,
        repository: &OpenRepository,
        chart: &str,
    ) -> Result<Arc<Index>, FetchError> {
        let key = index_key(repository, chart);
        if !self.indexes.contains_key(&key) {
            self.indexes.insert(key.clone(), repository.remote.index_for(chart).await.map(Arc::new));
        }
        self.indexes[&key].clone()
    }

    /// Forgets the versions that the operator has not synced, unless it has none that fits and so would sync again.
    pub(crate) async fn limit_to(
        &mut self,
        repository: &OpenRepository,
        source: &SourceRef,
        synced: &ChartSpec,
    ) -> Result<(), ContentError> {
        let limited = self.index(repository, &synced.name).await?.as_of(synced);
        if select(source, CurrentVersions::default(), &SourceState::of_index(&limited)).is_ok() {
            self.indexes.insert(index_key(repository, &synced.name), Ok(Arc::new(limited)));
        }
        Ok(())
    }

    /// The deployed version, if the operator would keep it although the repository no longer has its content.
    pub(crate) async fn kept_but_withdrawn(
        &mut self,
        source: &SourceRef,
        provider: &Provider<'_>,
        current: CurrentVersions<'_>,
    ) -> Result<Option<Origin>, ContentError> {
        let (Choice::Keep(kept), Provider::Repository(repository)) =
            (self.select(source, provider, current).await?.choice, provider)
        else {
            return Ok(None);
        };
        let index = self.index(repository, &kept.chart).await?;
        let entry = index.entry(&kept.chart, &kept.version);
        let is_offered = entry.is_some_and(|entry| {
            entry.digest.is_none_or(|digest| Digest::parse(&kept.digest) == Some(digest))
        });
        Ok((!is_offered).then_some(kept))
    }

    /// A fetcher that shares the indexes that this one has read, and keeps its own archives.
    pub(crate) fn fork(&self) -> Self {
        Self { indexes: self.indexes.clone(), ..Self::default() }
    }

    async fn select(
        &mut self,
        source: &SourceRef,
        provider: &Provider<'_>,
        current: CurrentVersions<'_>,
    ) -> Result<Selection, ContentError> {
        let index;
        let state = match provider {
            Provider::Repository(repository) => {
                index = self.index(repository, chart_name(source)).await?;
                SourceState::of_index(&index)
            }
            Provider::Upload(upload) => SourceState::of_upload(&upload.spec),
            Provider::Package(_, package) => SourceState::of_package(Some(package)),
        };
        Ok(select(source, current, &state)?)
    }

    async fn archive(
        &mut self,
        repository: &OpenRepository,
        index: &Index,
        chart: &str,
        version: &str,
    ) -> Result<Bytes, FetchError> {
        let key = [&repository.id, chart, version].map(String::from);
        if !self.archives.contains_key(&key) {
            self.archives
                .insert(key.clone(), repository.remote.download_version(index, chart, version).await?);
        }
        Ok(self.archives[&key].clone())
    }
}

fn index_key(repository: &OpenRepository, chart: &str) -> (String, Option<String>) {
    (repository.id.clone(), repository.remote.location().is_registry().then(|| chart.to_owned()))
}

fn chart_name(source: &SourceRef) -> &str {
    match source {
        SourceRef::Chart(chart) => &chart.name,
        SourceRef::Package(package) => &package.name,
    }
}

/// Reads the copy of a Package's bytes that the operator leaves in the Package's namespace.
async fn read_copy(client: &Client, source: &SourceRef, package: &Package) -> Result<Bytes, ContentError> {
    let copy =
        Blob::copy(client, package).read().await.map_err(|error| ContentError::Cluster(error.into()))?;
    match copy {
        Some(bytes) if Some(Digest::of_large(&bytes).await) == Digest::parse(&package.spec.digest) => {
            Ok(bytes)
        }
        _ => {
            let hint = format!(
                "push it again; if it is over {} MiB, plan it from its files with `windlass deploy --dry-run`",
                Blob::LARGEST_COPY >> 20
            );
            let error = Error::not_found(format!("only the operator can read the bytes of {source}"));
            Err(ContentError::Cluster(error.hint(hint)))
        }
    }
}

impl From<FetchError> for ContentError {
    fn from(error: FetchError) -> Self {
        Self::Fetch(error)
    }
}

impl From<SelectError> for ContentError {
    fn from(error: SelectError) -> Self {
        Self::Select(error)
    }
}

impl From<ContentError> for Error {
    fn from(error: ContentError) -> Self {
        match error {
            ContentError::Fetch(error) => error.into(),
            // The command's arguments or the resource's spec name the source, so the message need not.
            ContentError::Select(error) => error.into_cause().into(),
            ContentError::Cluster(error) => error,
        }
    }
}
