//! What all controllers share: a cache, a queue, and the writing of status and finalizers.

mod cache;
mod queue;
mod undecodable;
mod workers;

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::StreamExt;
use futures::channel::mpsc;
use k8s_openapi::NamespaceResourceScope;
use kube::ResourceExt;
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use parking_lot::RwLock;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use windlass_api::Conditions;
use windlass_api::decode::{decode, readable_part};
use windlass_cluster::{Address, ApiError, Client, Resource, Wake};

use self::cache::Reflector;
use self::undecodable::Undecodable;
pub(crate) use self::undecodable::{Decoded, report_undecodable};
pub(crate) use self::workers::{Urgency, Worker, Workers};
use crate::Context;
use crate::monitor::Standing;

/// The field manager of the operator's writes to its own resources.
pub(crate) const MANAGER: &str = "windlass";

/// As a number of workers: in effect as many as there are resources.
pub(crate) const UNLIMITED: u16 = u16::MAX;

/// One of our namespaced resource types.
pub(crate) trait Kind:
    kube::Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
    fn address(&self) -> Address {
        Resource::of::<Self>().at(&self.namespace().unwrap_or_default(), &self.name_any())
    }
}

impl<K> Kind for K where
    K: kube::Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + DeserializeOwned
        + Send
        + Sync
        + 'static
{
}

/// The logic of one controller.
pub(crate) trait Reconciler: Send + Sync + 'static {
    type Kind: Kind;

    /// One pass over a resource. Returns when to look again if nothing wakes it sooner.
    fn reconcile(&self, resource: Arc<Self::Kind>) -> impl Future<Output = Option<Duration>> + Send;

    /// Waits for a worker, where resources do not all share the controller's. It is held for one pass.
    fn worker(&self, _resource: &Self::Kind) -> impl Future<Output = Option<Worker>> + Send {
        std::future::ready(None)
    }

    /// Hears of every change to the cache, status included, with `None` for a resource that is not there.
    /// For a resource that cannot be decoded, it is given the readable part.
    fn changed(&self, _old: Option<&Self::Kind>, _new: Option<&Self::Kind>) {}

    /// Takes the place of a pass over a resource that cannot be decoded, to free what earlier passes hold for it.
    fn stop_work(&self, _readable_part: &Self::Kind) {}

    /// Whether a deleted resource that cannot be decoded may go without the clean-up that its finalizer stands for.
    fn may_orphan(_object: &Value) -> bool {
        true
    }

    /// A resource's conditions, for the metrics.
    fn conditions(_resource: &Self::Kind) -> Option<&Conditions> {
        None
    }
}

/// A controller's cache, and the way to queue a pass.
pub(crate) struct Handle<K: Kind> {
    /// The resources that can be decoded. To ask whether one exists, use [`get_existing`](Self::get_existing).
    pub(crate) cache: Store<K>,
    undecodable: Arc<RwLock<HashMap<ObjectRef<K>, Undecodable<K>>>>,
    is_filled: Arc<AtomicBool>,
    queue: mpsc::UnboundedSender<ObjectRef<K>>,
}

impl<K: Kind> Clone for Handle<K> {
    fn clone(&self) -> Self {
        Self {
            cache: self.cache.clone(),
            undecodable: Arc::clone(&self.undecodable),
            is_filled: Arc::clone(&self.is_filled),
            queue: self.queue.clone(),
        }
    }
}

impl<K: Kind> Handle<K> {
    /// Whether the cache has had its first list, and its reconciler has heard of all in it.
    pub(crate) fn is_filled(&self) -> bool {
        self.is_filled.load(Ordering::Acquire)
    }

    /// A resource or, if it cannot be decoded, its readable part. That must never be deployed or written back.
    pub(crate) fn get_existing(&self, key: &ObjectRef<K>) -> Option<Arc<K>> {
        let undecodable = self.undecodable.read();
        self.cache.get(key).or_else(|| undecodable.get(key)?.readable_part.clone())
    }

    /// As [`get_existing`](Self::get_existing), for all that are wanted.
    pub(crate) fn filter_existing(&self, is_wanted: impl Fn(&K) -> bool) -> Vec<Arc<K>> {
        let undecodable = self.undecodable.read();
        let parts = undecodable.values().filter_map(|resource| resource.readable_part.clone());
        let mut wanted = self.cache.state_filter(&is_wanted);
        wanted.extend(parts.filter(|part| is_wanted(part)));
        wanted
    }

    fn is_undecodable(&self, key: &ObjectRef<K>) -> bool {
        self.undecodable.read().contains_key(key)
    }

    /// Queues a pass. Passes that are queued for one resource merge into one.
    pub(crate) fn wake(&self, resource: ObjectRef<K>) {
        // This fails only once the controller has stopped.
        let _ = self.queue.unbounded_send(resource);
    }

    pub(crate) fn wake_where(&self, concerned: impl Fn(&K) -> bool) {
        for resource in self.cache.state_filter(concerned) {
            self.wake(ObjectRef::from_obj(&*resource));
        }
    }

    pub(crate) fn waker(&self, resource: ObjectRef<K>) -> Wake {
        let handle = self.clone();
        Arc::new(move || handle.wake(resource.clone()))
    }
}

/// A controller that has not started yet.
pub(crate) struct Controller<K: Kind> {
    handle: Handle<K>,
    writer: Writer<K>,
    queue: mpsc::UnboundedReceiver<ObjectRef<K>>,
}

impl<K: Kind> Controller<K> {
    pub(crate) fn new() -> Self {
        let writer = Writer::default();
        let (sender, queue) = mpsc::unbounded();
        Self {
            handle: Handle {
                cache: writer.as_reader(),
                undecodable: Arc::default(),
                is_filled: Arc::default(),
                queue: sender,
            },
            writer,
            queue,
        }
    }

    pub(crate) fn handle(&self) -> Handle<K> {
        self.handle.clone()
    }

    /// Runs until dropped. A pass is queued when a resource's spec, annotations or deletion change, but not
    /// its status alone, and for every resource when the guard comes or goes.
    pub(crate) async fn run<R: Reconciler<Kind = K>>(
        self,
        context: &Context,
        workers: u16,
        reconciler: Arc<R>,
    ) {
        let Self { handle, writer, queue } = self;
        let metered = handle.clone();
        let meter = context.settings.monitor.meter(&K::kind(&()), move || {
            let resources = metered.filter_existing(|_| true);
            resources.iter().map(|resource| Standing::of(resource.meta(), R::conditions(resource))).collect()
        });
        let queue = queue.inspect(|woken| {
            if handle.cache.get(woken).is_some() {
                meter.queued(woken);
            }
        });
        let workers = Arc::new(Workers::new(workers));
        let own = context.cluster.own();
        let pass = |key: ObjectRef<K>| {
            let handle = handle.clone();
            let meter = meter.clone();
            let own = own.clone();
            let workers = Arc::clone(&workers);
            let reconciler = Arc::clone(&reconciler);
            async move {
                if handle.is_undecodable(&key) {
                    meter.dequeued(&key);
                    if let Some(readable_part) = handle.get_existing(&key) {
                        reconciler.stop_work(&readable_part);
                    }
                    let address = Resource::of::<K>().at(key.namespace.as_deref()?, &key.name);
                    return Box::pin(meter.pass(report_undecodable(&own, &address, R::may_orphan))).await;
                }
                let cache = &handle.cache;
                let _own = reconciler.worker(&*cache.get(&key)?).await;
                let _shared = workers.take(Urgency::Fresh).await;
                meter.dequeued(&key);
                // It may have changed during the wait. The box keeps a pass small while it only waits.
                Box::pin(meter.pass(reconciler.reconcile(cache.get(&key)?))).await
            }
        };
        let passes = async {
            context.guard.checked().await;
            queue::run(queue, pass).await;
        };
        let guard = context.guard.on_change(|| handle.wake_where(|_| true));
        let reflector = Reflector { writer, handle: &handle, meter: &meter, reconciler: &*reconciler };
        tokio::join!(passes, guard, reflector.run(context));
    }
}

/// Replaces a resource's status, unless it has been deleted and made again meanwhile.
pub(crate) async fn write_status<K: Kind>(
    own: &Client,
    resource: &K,
    status: &impl Serialize,
) -> Result<K, ApiError> {
    let patch = json!([
        {"op": "test", "path": "/metadata/uid", "value": resource.uid()},
        {"op": "add", "path": "/status", "value": status},
    ]);
    typed(own.patch_status(&resource.address(), &patch, MANAGER).await?)
}

/// Adds or removes one finalizer, leaving the others. Fails with a conflict if `resource` is out of date.
pub(crate) async fn set_finalizer<K: Kind>(
    own: &Client,
    resource: &K,
    name: &str,
    present: bool,
) -> Result<K, ApiError> {
    let others = resource.finalizers().iter().map(String::as_str).filter(|other| *other != name);
    let finalizers: Vec<_> = others.chain(present.then_some(name)).collect();
    let patch =
        json!({"metadata": {"resourceVersion": resource.resource_version(), "finalizers": finalizers}});
    typed(own.patch(&resource.address(), &patch, MANAGER).await?)
}

/// Reads an answer as one of our resources.
pub(crate) fn typed<K: Kind>(mut object: Value) -> Result<K, ApiError> {
    drop_managed_fields(&mut object);
    decode(&object).map_err(|error| ApiError::NoAnswer(format!("in the {}, {error}", K::kind(&()))))
}

/// As [`typed`], for a resource that is only looked at: one that cannot be decoded gives its readable part.
pub(crate) fn typed_part<K: Kind>(object: Value) -> Result<K, ApiError> {
    readable_part(&object).map_or_else(|| typed(object), Ok)
}

/// Nothing here reads them, and they are often the larger part of a resource.
fn drop_managed_fields(object: &mut Value) {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
    }
}
