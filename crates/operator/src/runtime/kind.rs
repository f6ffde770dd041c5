//! What the runtime needs to know about a kind.

use std::borrow::Cow;

use kube::api::ObjectMeta;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use windlass_api::Conditions;
use windlass_cluster::{Address, Resource};

use super::{Decoded, Transition};

/// An object's namespace and name. The namespace of a cluster-scoped object is empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ObjectKey {
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl ObjectKey {
    pub(crate) fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub(crate) fn of(metadata: &ObjectMeta) -> Self {
        Self::new(
            metadata.namespace.as_deref().unwrap_or_default(),
            metadata.name.as_deref().unwrap_or_default(),
        )
    }
}

/// The type of the objects that a controller reconciles.
pub(crate) trait Kind: Serialize + DeserializeOwned + Send + Sync + 'static {
    type Status: Clone + Default + Serialize + DeserializeOwned + Send + Sync;

    /// Whether other controllers write to the status, the labels and the finalizers too. A status write then fails
    /// with a conflict rather than overwrite theirs, and a change to the labels or finalizers enqueues a reconcile.
    const IS_SHARED: bool = false;

    fn metadata(&self) -> &ObjectMeta;

    fn status(&self) -> Option<&Self::Status>;

    fn conditions(status: &Self::Status) -> Cow<'_, Conditions>;

    /// Whether a status write deserves an Event for the `Ready` condition.
    fn is_ready_event(transition: &Transition<'_, Self>) -> bool {
        transition.has_new_reason("Ready")
    }

    fn decode(object: Value) -> Option<Decoded<Self>> {
        Decoded::from_json(&object)
    }

    fn key(&self) -> ObjectKey {
        ObjectKey::of(self.metadata())
    }

    fn is_deleted(&self) -> bool {
        self.metadata().deletion_timestamp.is_some()
    }

    fn has_finalizer(&self, names: &[&str]) -> bool {
        self.metadata().finalizers.iter().flatten().any(|finalizer| names.contains(&finalizer.as_str()))
    }
}

/// A kind that has a Rust type of its own.
pub(crate) trait StaticKind: Kind + kube::Resource<DynamicType = (), Scope: 'static> {
    fn address(&self) -> Address {
        let ObjectKey { namespace, name } = self.key();
        Resource::of::<Self>().at(&namespace, &name)
    }
}

impl<K: Kind + kube::Resource<DynamicType = (), Scope: 'static>> StaticKind for K {}
