//! Releases and service groups as one population, since each can wait for the other.

use std::fmt;
use std::sync::Arc;

use kube::runtime::reflector::ObjectRef;
use windlass_api::release::DependencyKind;
use windlass_api::{ReconcileError, Release, ServiceGroup};
use windlass_cluster::{Address, Client, Resource};

use super::kinds::{Common, Peer};
use crate::controller::{Handle, typed_part};

/// Names a resource of either kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub(super) kind: DependencyKind,
    pub(super) namespace: String,
    pub(super) name: String,
}

impl Key {
    #[cfg(test)]
    pub(super) fn named(name: &str) -> Self {
        Self { kind: DependencyKind::Release, namespace: "shop".into(), name: name.into() }
    }

    pub(super) fn address(&self) -> Address {
        let resource = match self.kind {
            DependencyKind::Release => Resource::of::<Release>(),
            DependencyKind::ServiceGroup => Resource::of::<ServiceGroup>(),
        };
        resource.at(&self.namespace, &self.name)
    }

    pub(super) fn to_ref<K: kube::Resource<DynamicType = ()>>(&self) -> ObjectRef<K> {
        ObjectRef::new(&self.name).within(&self.namespace)
    }

    /// The resource as someone may read it, rather than as the operator has cached it.
    pub(super) async fn read_as(&self, actor: &Client) -> Result<Option<Arc<dyn Peer>>, ReconcileError> {
        let Some(live) = actor.get(&self.address()).await? else { return Ok(None) };
        Ok(Some(match self.kind {
            DependencyKind::Release => Arc::new(typed_part::<Release>(live)?),
            DependencyKind::ServiceGroup => Arc::new(typed_part::<ServiceGroup>(live)?),
        }))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address().fmt(f)
    }
}

impl Common<'_> {
    pub(super) fn key(&self) -> Key {
        let [namespace, name] =
            [&self.metadata.namespace, &self.metadata.name].map(|it| it.clone().unwrap_or_default());
        Key { kind: self.kind, namespace, name }
    }

    pub(super) fn dependencies(&self) -> impl Iterator<Item = Key> {
        self.depends_on.iter().map(|it| Key {
            kind: it.kind.unwrap_or(self.kind),
            namespace: it
                .namespace
                .as_ref()
                .or(self.metadata.namespace.as_ref())
                .cloned()
                .unwrap_or_default(),
            name: it.name.clone(),
        })
    }
}

/// The caches and queues of both controllers.
pub(crate) struct Peers {
    pub(crate) releases: Handle<Release>,
    pub(crate) groups: Handle<ServiceGroup>,
}

impl Peers {
    /// Whether a resource that is not in the caches does not exist.
    pub(super) fn are_known(&self) -> bool {
        self.releases.is_filled() && self.groups.is_filled()
    }

    pub(super) fn get(&self, key: &Key) -> Option<Arc<dyn Peer>> {
        Some(match key.kind {
            DependencyKind::Release => self.releases.get_existing(&key.to_ref())?,
            DependencyKind::ServiceGroup => self.groups.get_existing(&key.to_ref())?,
        })
    }

    pub(super) fn filter(&self, is_wanted: impl Fn(&dyn Peer) -> bool) -> Vec<Arc<dyn Peer>> {
        let releases =
            self.releases.filter_existing(|it| is_wanted(it)).into_iter().map(|it| it as Arc<dyn Peer>);
        let groups =
            self.groups.filter_existing(|it| is_wanted(it)).into_iter().map(|it| it as Arc<dyn Peer>);
        releases.chain(groups).collect()
    }

    pub(super) fn wake(&self, key: &Key) {
        match key.kind {
            DependencyKind::Release => self.releases.wake(key.to_ref()),
            DependencyKind::ServiceGroup => self.groups.wake(key.to_ref()),
        }
    }

    pub(super) fn wake_where(&self, is_concerned: impl Fn(&Common) -> bool) {
        self.releases.wake_where(|it| is_concerned(&it.common()));
        self.groups.wake_where(|it| is_concerned(&it.common()));
    }
}
