//! Which chart or package a Release names, and its bytes.
//!
//! ```text
//! Repository controller ─► Mirror (index, downloads) ─┐
//! Package controller ─────► Store ◄───────────────────┴─ resolve, load ◄─ Release controller
//!                             ▲                               │
//!                           sweep ◄──────── Interests ◄───────┘
//! ```
//!
//! Nothing is rolled out that is not in the store, under a key that names its source. So the store also says
//! whether the chart that a release runs came from the source that its spec names now.

mod charts;
mod download;
pub(crate) mod entries;
mod interest;
mod loaded;
mod mirror;
mod packages;
mod sweep;

use std::collections::HashMap;
use std::sync::Arc;

use kube::ResourceExt;
use kube::runtime::reflector::ObjectRef;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use windlass_api::release::Origin;
use windlass_api::{Package, Reason, ReconcileError, Release, Repository};
use windlass_cluster::{Client, Cluster, Resource, Wake};
use windlass_source::Digest;
use windlass_source::schedule::SyncIntervals;
use windlass_source::store::{ArtifactKind, Key, Store};
use windlass_terms::version::implied_range;

pub(crate) use self::download::{open, read_secret};
pub(crate) use self::interest::Subscribers;
pub(crate) use self::loaded::Loaded;
use self::loaded::Recent;
pub(crate) use self::mirror::RepositoryCache;
use crate::Settings;
use crate::controller::{Handle, Kind, typed};

/// All that the operator knows of where charts come from.
pub(crate) struct Catalogue {
    pub(crate) store: Store,
    pub(crate) interests: Subscribers,
    pub(crate) repositories: Handle<Repository>,
    pub(crate) packages: Handle<Package>,
    cluster: Cluster,
    pace: SyncIntervals,
    watch_namespace: Option<String>,
    mirrors: Mutex<HashMap<Source, Arc<RepositoryCache>>>,
    recent: Recent,
    untidy: Notify,
}

/// A Repository or a Package, whether or not it exists.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Source {
    pub(crate) namespace: String,
    pub(crate) name: String,
    /// Where the store keeps what releases get from it.
    shelf: ArtifactKind,
}

impl Source {
    pub(crate) fn repository(repository: &Repository) -> Self {
        Self::resource(repository, ArtifactKind::Chart)
    }

    pub(crate) fn package(package: &Package) -> Self {
        Self::resource(package, ArtifactKind::Package)
    }

    fn resource(resource: &impl Kind, shelf: ArtifactKind) -> Self {
        Self { namespace: resource.namespace().unwrap_or_default(), name: resource.name_any(), shelf }
    }

    fn named_by(release: &Release) -> Result<Self, ReconcileError> {
        let own = release.namespace().unwrap_or_default();
        match (&release.spec.chart, &release.spec.package) {
            (Some(chart), _) => {
                let namespace = chart.namespace.clone().unwrap_or(own);
                Ok(Self { namespace, name: chart.repository.clone(), shelf: ArtifactKind::Chart })
            }
            (None, Some(name)) => {
                Ok(Self { namespace: own, name: name.clone(), shelf: ArtifactKind::Package })
            }
            (None, None) => {
                Err(ReconcileError::terminal(Reason::ChartNotFound, "it names no chart and no package"))
            }
        }
    }

    pub(crate) fn key(&self, digest: Digest) -> Key {
        Key { namespace: self.namespace.clone(), shelf: self.shelf, source: self.name.clone(), digest }
    }

    fn index_key(&self, digest: Digest) -> Key {
        Key { shelf: ArtifactKind::Index, ..self.key(digest) }
    }

    fn to_ref<K: Kind>(&self) -> ObjectRef<K> {
        ObjectRef::new(&self.name).within(&self.namespace)
    }
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let kind = if self.shelf == ArtifactKind::Package { "Package" } else { "Repository" };
        write!(f, "{kind} {}/{}", self.namespace, self.name)
    }
}

/// What a Release should run.
struct Choice {
    origin: Origin,
    /// Why that is not what its source offers now, if its owner should know.
    caution: Option<ReconcileError>,
}

impl Choice {
    fn of(origin: Origin) -> Self {
        Self { origin, caution: None }
    }

    fn republished(running: Origin, source: &Source, offered: Digest, way_out: &str) -> Self {
        let Origin { chart, version, digest } = &running;
        let message = format!(
            "{source} now has {chart} {version} with the digest {offered}, and {digest} is kept; {way_out}"
        );
        Self { origin: running, caution: Some(ReconcileError::terminal(Reason::Republished, message)) }
    }
}

impl Catalogue {
    pub(crate) fn new(
        cluster: &Cluster,
        settings: &Settings,
        repositories: Handle<Repository>,
        packages: Handle<Package>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: Store::new(cluster.own(), &settings.lease.namespace, settings.bucket.clone()),
            interests: Subscribers::default(),
            repositories,
            packages,
            cluster: cluster.clone(),
            pace: settings.pace,
            watch_namespace: settings.watch_namespace.clone(),
            mirrors: Mutex::default(),
            recent: Recent::default(),
            untidy: Notify::new(),
        })
    }

    /// The chart or package that the spec names now. `wake` is called when the answer may have changed.
    ///
    /// What is deployed stays the answer while it satisfies the spec and its source has nothing newer to give. A spec
    /// with no version keeps to the major version that is `installed`.
    /// The reasons `Syncing` and `Uploading` mean that there is no answer yet, and that nothing has failed.
    /// Call this only while the guard is in force: a download impersonates the Repository's identity.
    pub(crate) async fn resolve(
        self: &Arc<Self>,
        release: &Release,
        installed: Option<&Origin>,
        actor: &Client,
        wake: &Wake,
    ) -> Result<Origin, ReconcileError> {
        let source = Source::named_by(release)?;
        if self.interests.follow(release, &source, wake) {
            self.sweep_soon();
        }
        let choice = match &release.spec.chart {
            Some(chart) => match implied_range(chart, installed) {
                Some(range) => self.choose_within_major(release, actor, &source, chart, range).await,
                None => self.choose_chart(release, actor, &source, chart).await,
            },
            None => self.choose_package(release, &source).await,
        };
        let caution = choice.as_ref().ok().and_then(|choice| choice.caution.clone());
        self.interests.with(release, |interest| interest.caution = caution);
        choice.map(|choice| choice.origin)
    }

    /// Why the last answer of [`resolve`](Self::resolve) is not what the source offers, if someone should know.
    pub(crate) fn caution(&self, release: &Release) -> Option<ReconcileError> {
        self.interests.with(release, |interest| interest.caution.clone()).flatten()
    }

    /// The content of an origin that [`resolve`](Self::resolve) gave.
    pub(crate) async fn load(
        self: &Arc<Self>,
        release: &Release,
        actor: &Client,
        origin: &Origin,
    ) -> Result<Loaded, ReconcileError> {
        let source = Source::named_by(release)?;
        may_use(release, actor, &source).await?;
        let lost = || {
            let Origin { chart, version, .. } = origin;
            ReconcileError::transient(
                Reason::StoreUnavailable,
                format!("{chart} {version} is no longer in the store"),
            )
        };
        let key = source.key(Digest::parse(&origin.digest).ok_or_else(lost)?);
        let from_store = || self.recent.load(&key, async { self.store.get(&key).await?.ok_or_else(lost) });
        let looked = Instant::now();
        match from_store().await {
            Err(fault) if source.shelf == ArtifactKind::Chart && fault.transient => {
                let again = self.download_again(&source, origin, looked).await;
                again.map_err(|other| other.within(&fault).within(&source))?;
                from_store().await
            }
            loaded => loaded.map_err(|fault| fault.within(&source)),
        }
    }

    /// Stops waking a Release, and lets go of what only it needed.
    pub(crate) fn forget(&self, release: &Release) {
        if self.interests.forget(release) || release.metadata.deletion_timestamp.is_some() {
            self.sweep_soon();
        }
    }

    /// Lets go of what a Release's status no longer names. Its next pass may be far off.
    pub(crate) fn moved_on(&self, before: &Release, now: &Release) {
        let pinned = pins(now);
        if pins(before).iter().any(|pin| !pinned.contains(pin)) {
            self.interests.with(now, |interest| interest.pins = pinned);
            self.sweep_soon();
        }
    }

    /// The cache may not have filled yet, so only the API server's word counts for absence.
    async fn find<K: Kind>(
        &self,
        handle: &Handle<K>,
        source: &Source,
    ) -> Result<Option<Arc<K>>, ReconcileError> {
        let found = match handle.cache.get(&source.to_ref()) {
            Some(cached) => Some(cached),
            None if self.interests.is_missing(source) => None,
            None => {
                let address = Resource::of::<K>().at(&source.namespace, &source.name);
                let live = self.cluster.own().get(&address).await?.map(typed).transpose()?;
                self.interests.note_missing(source, live.is_none());
                live.map(Arc::new)
            }
        };
        Ok(found.filter(|resource| resource.meta().deletion_timestamp.is_none()))
    }

    /// The deployed origin, if its bytes came from this source.
    async fn running(
        &self,
        release: &Release,
        source: &Source,
    ) -> Result<Option<(Origin, Digest)>, ReconcileError> {
        let deployed = release.status.as_ref().and_then(|status| status.deployed.as_ref());
        let pinned = deployed.and_then(|it| Some((it.origin.clone(), Digest::parse(&it.origin.digest)?)));
        let Some((origin, digest)) = pinned else { return Ok(None) };
        Ok(self.store.contains(&source.key(digest)).await?.then_some((origin, digest)))
    }
}

/// Fails unless the source is in the Release's namespace, or the Release's identity may get it. RBAC answers
/// before the lookup does, so this also holds for a Repository that is gone.
async fn may_use(release: &Release, actor: &Client, source: &Source) -> Result<(), ReconcileError> {
    if release.metadata.namespace.as_ref() != Some(&source.namespace) {
        let address = Resource::of::<Repository>().at(&source.namespace, &source.name);
        actor.get(&address).await.map_err(|error| ReconcileError::from(error).within(source))?;
    }
    Ok(())
}

/// The digests that a Release's status says it runs, or last tried to.
fn pins(release: &Release) -> Vec<Digest> {
    let origins = release.status.iter().flat_map(|status| {
        let deployed = status.deployed.iter().map(|deployed| &deployed.origin);
        deployed.chain(status.state.history.last().map(|last| &last.origin))
    });
    let mut digests: Vec<_> = origins.filter_map(|origin| Digest::parse(&origin.digest)).collect();
    digests.dedup();
    digests
}
