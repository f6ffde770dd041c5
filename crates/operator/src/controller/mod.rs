//! What all controllers share: a cache, a queue, and the writing of status and finalizers.

mod queue;
mod workers;

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::StreamExt;
use futures::channel::mpsc;
use k8s_openapi::NamespaceResourceScope;
use kube::runtime::WatchStreamExt;
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use windlass_api::Conditions;
use windlass_cluster::{Actor, Address, ApiError, LIST_PAGE, Resource, Wake};

pub(crate) use self::workers::{Urgency, Worker, Workers};
use crate::Context;
use crate::monitor::{Meter, Standing};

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
    fn changed(&self, _old: Option<&Self::Kind>, _new: Option<&Self::Kind>) {}

    /// A resource's conditions, for the metrics.
    fn conditions(_resource: &Self::Kind) -> Option<&Conditions> {
        None
    }
}

/// A controller's cache, and the way to queue a pass.
pub(crate) struct Handle<K: Kind> {
    pub(crate) cache: Store<K>,
    is_filled: Arc<AtomicBool>,
    queue: mpsc::UnboundedSender<ObjectRef<K>>,
}

impl<K: Kind> Clone for Handle<K> {
    fn clone(&self) -> Self {
        Self { cache: self.cache.clone(), is_filled: Arc::clone(&self.is_filled), queue: self.queue.clone() }
    }
}

impl<K: Kind> Handle<K> {
    /// Whether the cache has had its first list, and its reconciler has heard of all in it.
    pub(crate) fn is_filled(&self) -> bool {
        self.is_filled.load(Ordering::Acquire)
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
            handle: Handle { cache: writer.as_reader(), is_filled: Arc::default(), queue: sender },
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
        let cache = handle.cache.clone();
        let meter = context.settings.monitor.meter(&K::kind(&()), move || {
            cache.state().iter().map(|it| Standing::of(it.meta(), R::conditions(it))).collect()
        });
        let queue = queue.inspect(|woken| {
            if handle.cache.get(woken).is_some() {
                meter.queued(woken);
            }
        });
        let workers = Arc::new(Workers::new(workers));
        let pass = |key: ObjectRef<K>| {
            let (cache, meter) = (handle.cache.clone(), meter.clone());
            let (workers, reconciler) = (Arc::clone(&workers), Arc::clone(&reconciler));
            async move {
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
        tokio::join!(passes, guard, fill_cache(context, writer, &handle, &meter, &*reconciler));
    }
}

async fn fill_cache<R: Reconciler>(
    context: &Context,
    mut writer: Writer<R::Kind>,
    handle: &Handle<R::Kind>,
    meter: &Meter,
    reconciler: &R,
) {
    let client = context.cluster.own().client();
    let api = match &context.settings.watch_namespace {
        Some(namespace) => Api::namespaced(client, namespace),
        None => Api::all(client),
    };
    let report = |old: Option<&R::Kind>, new: Option<&R::Kind>| {
        reconciler.changed(old, new);
        if let (Some(gone), None) = (old, new) {
            meter.dequeued(&ObjectRef::from_obj(gone));
        }
        if let Some(new) = new.filter(|new| old.is_none_or(|old| asks_for_more(old, *new))) {
            handle.wake(ObjectRef::from_obj(new));
        }
    };
    let mut events = watcher::watcher(api, watcher::Config::default().page_size(LIST_PAGE))
        .default_backoff()
        .modify(|resource: &mut R::Kind| kube::Resource::meta_mut(resource).managed_fields = None)
        .boxed();
    while let Some(event) = events.next().await {
        let Ok(event) = event else {
            tracing::warn!(
                kind = Resource::of::<R::Kind>().kind,
                "a watch broke off and will be started again"
            );
            continue;
        };
        let cached = |resource| handle.cache.get(&ObjectRef::from_obj(resource));
        let before = match &event {
            Event::Apply(resource) | Event::Delete(resource) => cached(resource).into_iter().collect(),
            Event::InitDone => handle.cache.state(),
            Event::Init | Event::InitApply(_) => Vec::new(),
        };
        writer.apply_watcher_event(&event);
        match &event {
            Event::Apply(new) => report(before.first().map(Arc::as_ref), Some(new)),
            Event::Delete(old) => report(Some(old), None),
            Event::InitDone => {
                let mut before: std::collections::HashMap<_, _> =
                    before.into_iter().map(|old| (ObjectRef::from_obj(&*old), old)).collect();
                for new in handle.cache.state() {
                    report(before.remove(&ObjectRef::from_obj(&*new)).as_deref(), Some(&new));
                }
                for old in before.values() {
                    report(Some(old), None);
                }
                handle.is_filled.store(true, Ordering::Release);
            }
            Event::Init | Event::InitApply(_) => {}
        }
    }
}

fn asks_for_more<K: Kind>(old: &K, new: &K) -> bool {
    let (old, new) = (old.meta(), new.meta());
    (&old.uid, old.generation, &old.annotations, &old.deletion_timestamp)
        != (&new.uid, new.generation, &new.annotations, &new.deletion_timestamp)
}

/// Replaces a resource's status, unless it has been deleted and made again meanwhile.
pub(crate) async fn write_status<K: Kind>(
    own: &Actor,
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
    own: &Actor,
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
pub(crate) fn typed<K: Kind>(object: Value) -> Result<K, ApiError> {
    let mut resource: K = serde_json::from_value(object)
        .map_err(|_| ApiError::NoAnswer(format!("the answer is not a {}", K::kind(&()))))?;
    resource.meta_mut().managed_fields = None;
    Ok(resource)
}
