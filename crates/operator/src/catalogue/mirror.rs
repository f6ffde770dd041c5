//! What the operator holds in memory of one Repository.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use windlass_api::{ReconcileError, Repository};
use windlass_source::{Digest, Index, Location};
use windlass_task::blocking;

use super::download::Download;
use super::{Catalogue, Source};

/// For each Repository, so that a slow one holds up no other.
const DOWNLOADS_AT_ONCE: usize = 4;

pub(crate) struct RepositoryCache {
    pub(crate) source: Source,
    uid: Option<String>,
    /// Locked while it is read from the store, so that it is read once.
    copy: tokio::sync::Mutex<Option<IndexCopy>>,
    /// The digests of the index in hand and of the one on its way in, which status may not show yet.
    pub(super) digests: Mutex<Vec<Digest>>,
    /// By chart and version.
    pub(super) downloads: Mutex<HashMap<(String, String), Download>>,
    /// Turns to download, since each holds an archive and its files in memory.
    pub(super) turns: Semaphore,
    /// The charts that the last sync was told to look for.
    pub(crate) looked_for: Mutex<BTreeSet<String>>,
    /// Whether a Release has asked for a sync since the last one began.
    pub(crate) lacking: AtomicBool,
}

struct IndexCopy {
    /// The repository that it describes, which the spec may no longer name.
    url: String,
    /// Under which it is known to be in the store.
    digest: Digest,
    index: Arc<Index>,
}

impl Catalogue {
    pub(crate) fn mirror(&self, repository: &Repository) -> Arc<RepositoryCache> {
        let source = Source::repository(repository);
        let mut mirrors = self.mirrors.lock();
        if let Some(mirror) = mirrors.get(&source).filter(|mirror| mirror.uid == repository.uid()) {
            return Arc::clone(mirror);
        }
        let mirror = Arc::new(RepositoryCache {
            source: source.clone(),
            uid: repository.uid(),
            copy: tokio::sync::Mutex::default(),
            digests: Mutex::default(),
            downloads: Mutex::default(),
            turns: Semaphore::new(DOWNLOADS_AT_ONCE),
            looked_for: Mutex::default(),
            lacking: AtomicBool::default(),
        });
        mirrors.insert(source, Arc::clone(&mirror));
        mirror
    }

    pub(crate) fn drop_mirror(&self, repository: &Repository) {
        self.mirrors.lock().remove(&Source::repository(repository));
        self.sweep_soon();
    }

    /// The last good index of the URL that the spec names, from memory or else from the store.
    pub(crate) async fn index(&self, repository: &Repository) -> Result<Option<Arc<Index>>, ReconcileError> {
        let mirror = self.mirror(repository);
        let mut copy = mirror.copy.lock().await;
        let summary = repository.status.as_ref().and_then(|status| status.catalogue.as_ref());
        if copy.is_none()
            && let Some((url, digest)) = summary.and_then(|it| Some((&it.url, Digest::parse(&it.digest)?)))
            && let Some(bytes) = self.store.get(&mirror.source.index_key(digest)).await?
            && let Some(index) = blocking(move || Index::decode(&bytes)).await
        {
            *copy = Some(IndexCopy { url: url.clone(), digest, index: Arc::new(index) });
            mirror.digests.lock().push(digest);
        }
        let url = Location::repository(&repository.spec.url)?.to_string();
        Ok(copy.as_ref().filter(|copy| copy.url == url).map(|copy| Arc::clone(&copy.index)))
    }

    /// Stores a new index and then puts it in place of the old. If it cannot be stored, the old one stays.
    pub(crate) async fn replace_index(
        &self,
        mirror: &RepositoryCache,
        location: &Location,
        index: Arc<Index>,
    ) -> Result<Digest, ReconcileError> {
        let encoding = Arc::clone(&index);
        let bytes = blocking(move || encoding.encode()).await;
        let digest = Digest::of(&bytes);
        let is_stored = mirror.copy.lock().await.as_ref().is_some_and(|copy| copy.digest == digest);
        if !is_stored {
            mirror.digests.lock().push(digest);
            self.store.put(&mirror.source.index_key(digest), bytes.into()).await?;
        }
        *mirror.copy.lock().await = Some(IndexCopy { url: location.to_string(), digest, index });
        *mirror.digests.lock() = vec![digest];
        Ok(digest)
    }

    pub(super) fn ask_for_sync(&self, mirror: &RepositoryCache) {
        mirror.lacking.store(true, Ordering::Relaxed);
        self.repositories.wake(mirror.source.to_ref());
    }
}

impl RepositoryCache {
    /// Forgets how finished downloads went, since after a sync they may go otherwise.
    pub(crate) fn forget_downloads(&self) {
        self.downloads.lock().retain(|_, download| download.outcome().is_none());
    }
}
