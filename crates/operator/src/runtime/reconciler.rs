//! The trait that every controller's logic implements.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::watch;
use windlass_api::ReconcileError;
use windlass_cluster::Enqueue;
use windlass_task::{Priority, Workers};

use super::{Cache, Kind, Patcher};

/// The logic of one controller.
pub(crate) trait Reconciler: Send + Sync + 'static {
    type Kind: Kind;

    /// What the reconciles of one object keep between them. It is dropped when the object is deleted or cannot be
    /// decoded, and after a panic.
    type State: Default + Send;

    /// The delay after the first of a run of failed reconciles.
    const INITIAL_BACKOFF: Duration = Duration::from_millis(250);

    /// The longest such delay, unless the operator's settings give a shorter one.
    const MAX_BACKOFF: Duration = Duration::MAX;

    /// Whether an object whose spec cannot be decoded is reconciled all the same, from its readable part.
    const RECONCILES_READABLE_PART: bool = false;

    /// Reconciles one object. An error is logged, and the object is requeued with back-off.
    fn reconcile(
        &self,
        request: &Request<'_, Self::Kind>,
        state: &mut Self::State,
    ) -> impl Future<Output = Result<Action, ReconcileError>> + Send;

    /// The workers of which a reconcile of this object needs one. With `None`, it starts at once.
    fn workers(&self, _object: &Self::Kind) -> Option<(Workers, Priority)> {
        None
    }

    /// Whether this process is responsible for an object. Others are not reconciled, and have no metrics.
    fn is_responsible_for(&self, _object: &Self::Kind) -> bool {
        true
    }

    /// Called for every change to the cache, before the reconcile that it causes. It must not block.
    ///
    /// `None` stands for an object that does not exist. An object that cannot be decoded is given as its readable part.
    fn changed(&self, _old: Option<&Self::Kind>, _new: Option<&Self::Kind>) {}

    /// Called when the cache has been filled from a list, after [`changed`](Self::changed) for each of its objects.
    fn listed(&self) {}

    /// Called after an object's last reconcile, when it has been deleted or no longer matches the selector.
    fn removed(&self, _last_seen: &Patcher<Self::Kind>) -> impl Future<Output = ()> + Send {
        std::future::ready(())
    }

    /// Called in place of a reconcile for an object that cannot be decoded, to free what is held for it.
    fn became_undecodable(&self, _readable_part: &Self::Kind) {}

    /// Whether a deleted object that cannot be decoded may lose its finalizers without their clean-up.
    fn may_orphan(_object: &Value) -> bool {
        true
    }
}

/// When to reconcile an object again, if nothing enqueues it sooner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    AwaitChange,
    RequeueAfter(Duration),
}

impl From<Option<Duration>> for Action {
    fn from(delay: Option<Duration>) -> Self {
        delay.map_or(Self::AwaitChange, Self::RequeueAfter)
    }
}

/// What one reconcile is given.
pub(crate) struct Request<'a, K> {
    /// Holds the object, and writes to it.
    pub(crate) patcher: &'a Patcher<K>,
    /// Enqueues another reconcile of the object.
    pub(crate) enqueue: &'a Enqueue,
    /// How long the reconcile has waited for a worker.
    pub(crate) queued_for: Duration,
    pub(super) cache: &'a Cache<K>,
    /// Has seen the enqueues from before this reconcile, and no others.
    pub(super) enqueues: watch::Receiver<()>,
}

impl<K: Kind> Request<'_, K> {
    /// The object as the reconcile found it.
    pub(crate) fn object(&self) -> &Arc<K> {
        self.patcher.object()
    }

    /// Completes when the object's spec has changed, when it is deleted, or when `is_outdated` says so.
    ///
    /// That function gets the newest object after each enqueue, but only once the caller has waited for a second. Short work is
    /// cheaper to finish than to check.
    pub(crate) async fn superseded<F: Future<Output = bool>>(&self, is_outdated: impl Fn(Arc<K>) -> F) {
        let mut enqueues = self.enqueues.clone();
        let found = self.object().metadata();
        tokio::time::sleep(Duration::from_secs(1)).await;
        while enqueues.changed().await.is_ok() {
            let same_spec = self.cache.get_readable(&self.object().key()).filter(|cached| {
                let cached = cached.metadata();
                cached.uid == found.uid
                    && cached.generation <= found.generation
                    && cached.deletion_timestamp.is_some() <= found.deletion_timestamp.is_some()
            });
            let Some(cached) = same_spec else { return };
            if is_outdated(cached).await {
                return;
            }
        }
    }
}
