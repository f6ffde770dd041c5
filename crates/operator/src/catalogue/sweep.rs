//! Deleting from the store what nothing needs any more. No finalizer waits for it: what a sweep fails to
//! delete, or misses while the operator is down, the next one finds.

use std::collections::HashSet;
use std::time::Duration;

use kube::api::{Api, ListParams};
use tokio::time::Instant;
use windlass_api::{ChartOperator, Package, ReconcileError, Release, Repository};
use windlass_cluster::{ApiError, Object, Resource};
use windlass_source::Digest;
use windlass_source::store::{ArtifactKind, Key};

use super::{Catalogue, Source, pins};
use crate::controller::{Decoded, Kind};

const ROUTINE: Duration = Duration::from_hours(1);

impl Catalogue {
    pub(crate) fn sweep_soon(&self) {
        self.untidy.notify_one();
    }

    /// Runs until dropped.
    pub(crate) async fn keep_tidy(&self) {
        let mut pause = self.pace.hold();
        loop {
            let _ = tokio::time::timeout(pause, self.untidy.notified()).await;
            let started = Instant::now();
            pause = match self.sweep().await {
                Ok(()) => ROUTINE,
                Err(fault) => {
                    tracing::warn!("cannot clean up the store, and will try again: {fault}");
                    self.pace.hold()
                }
            };
            // However many releases change at once, sweeping stays a small part of the work.
            tokio::time::sleep((started.elapsed() * 10).clamp(self.pace.shortest(), self.pace.hold())).await;
        }
    }

    async fn sweep(&self) -> Result<(), ReconcileError> {
        let mut unused = self.store.settled_keys().await?;
        let is_served =
            |key: &Key| self.watch_namespace.as_ref().is_none_or(|served| *served == key.namespace);
        unused.retain(|key| is_served(key) && !self.is_in_hand(key));
        if unused.is_empty() {
            return Ok(());
        }
        // Memory knows nothing of suspended releases, nor of any just after a start.
        let mut unused: HashSet<_> = unused.into_iter().collect();
        self.list_each(|repository: Repository| unused.retain(|key| !is_index_of(&repository, key))).await?;
        self.list_each(|package: Package| unused.retain(|key| !is_content_of(&package, key))).await?;
        self.list_each(|release: Release| {
            // Its spec may name another source by now, while it still runs what the last one gave.
            let pins = pins(&release);
            let namespace = release.metadata.namespace.unwrap_or_default();
            unused.retain(|key| {
                !(pins.contains(&key.digest)
                    && (key.shelf == ArtifactKind::Chart || key.namespace == namespace))
            });
        })
        .await?;
        let operators = self.cluster.own().list(&Resource::of::<ChartOperator>(), "", "").await?;
        let editions = operators.items("/items").iter().flat_map(|it| it.items("/status/editions"));
        let pins: Vec<_> = editions.filter_map(|edition| Digest::parse(edition.text("/digest"))).collect();
        unused.retain(|key| !pins.contains(&key.digest));
        let mut result = Ok(());
        for key in unused {
            result = result.and(self.store.delete_unless(&key, || self.is_in_hand(&key)).await);
        }
        result
    }

    /// Whether this process knows of a use, which may be too new for any status to show.
    fn is_in_hand(&self, key: &Key) -> bool {
        let home =
            if key.shelf == ArtifactKind::Package { ArtifactKind::Package } else { ArtifactKind::Chart };
        let source = Source { namespace: key.namespace.clone(), name: key.source.clone(), shelf: home };
        match key.shelf {
            ArtifactKind::Index => {
                self.mirrors.lock().get(&source).is_some_and(|it| it.digests.lock().contains(&key.digest))
            }
            ArtifactKind::Chart => self.interests.is_in_use(&source, key.digest),
            ArtifactKind::Package => {
                self.packages.cache.get(&source.to_ref()).is_some_and(|package| is_content_of(&package, key))
                    || self.interests.is_in_use(&source, key.digest)
            }
        }
    }

    /// Asks the API server a page at a time, since a cache may not have filled yet.
    async fn list_each<K: Kind>(&self, mut act: impl FnMut(K)) -> Result<(), ApiError> {
        let client = self.cluster.own().client();
        let api = match &self.watch_namespace {
            Some(namespace) => Api::namespaced(client, namespace),
            None => Api::<Decoded<K>>::all(client),
        };
        let mut params = ListParams::default().limit(100);
        loop {
            let page = api.list(&params).await?;
            // A resource that cannot be decoded still needs what its readable part names.
            page.items.into_iter().filter_map(Decoded::into_readable_part).for_each(&mut act);
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(());
            }
        }
    }
}

fn is_index_of(repository: &Repository, key: &Key) -> bool {
    let summary = repository.status.as_ref().and_then(|status| status.catalogue.as_ref());
    let digest = summary.and_then(|summary| Digest::parse(&summary.digest));
    digest.is_some_and(|digest| Source::repository(repository).index_key(digest) == *key)
}

fn is_content_of(package: &Package, key: &Key) -> bool {
    Digest::parse(&package.spec.digest).is_some_and(|digest| Source::package(package).key(digest) == *key)
}
