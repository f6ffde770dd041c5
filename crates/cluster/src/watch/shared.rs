//! Shared watches: one for each kind, however many releases subscribe to objects of that kind.
//!
//! The watches run with the operator's own rights, so they are label-selected or metadata-only. Only a summary `S` of
//! an object is cached, and only while someone subscribes to the object. Correctness does not depend on the cache:
//! where it has no entry, the subscriber reads the object itself.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::task::AbortHandle;

use crate::{Address, Cluster, Object, Resource, WatchEvent};

/// Enqueues a reconcile, because something that it depends on has changed. It must not block.
pub type Enqueue = Arc<dyn Fn() + Send + Sync>;

/// How much of a kind a watch sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    /// Whole objects that match this label selector. Subscribers are enqueued when the summary changes.
    Labelled(&'static str),
    /// The metadata of all objects. Subscribers are enqueued on every change.
    Metadata,
}

/// The newest state that is known of an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CachedObject<S> {
    /// Its resource version.
    pub version: u64,
    /// Whether it has since been deleted, or no longer matches the selector.
    pub gone: bool,
    /// Its summary.
    pub summary: S,
}

/// The shared watches on one cluster.
pub struct Watches<S> {
    cluster: Cluster,
    summarise: fn(&Value) -> S,
    by_namespace: bool,
    informers: Mutex<HashMap<InformerKey, Informer<S>>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct InformerKey {
    resource: Arc<Resource>,
    scope: Scope,
    /// Empty for a watch on the whole cluster.
    namespace: String,
}

/// An object's namespace and name.
type ObjectName = (String, String);

/// One watch, with its cache.
struct Informer<S> {
    task: AbortHandle,
    /// While the watch is down the cache may be stale, so it answers nothing.
    is_down: bool,
    entries: HashMap<ObjectName, Entry<S>>,
}

struct Entry<S> {
    cached: Option<CachedObject<S>>,
    subscribers: Vec<Enqueue>,
}

impl<S: PartialEq> Entry<S> {
    /// Caches the object unless a newer version is known. Returns whether subscribers need to hear of it.
    fn update(&mut self, new: CachedObject<S>, scope: Scope) -> bool {
        let has_changed = match &self.cached {
            Some(old) if (old.version, old.gone) >= (new.version, new.gone) => return false,
            Some(old) => scope == Scope::Metadata || old.gone != new.gone || old.summary != new.summary,
            None => true,
        };
        self.cached = Some(new);
        has_changed
    }

    fn notify(&self) {
        self.subscribers.iter().for_each(|enqueue| enqueue());
    }
}

impl<S: PartialEq> Informer<S> {
    fn apply(&mut self, event: WatchEvent<(ObjectName, CachedObject<S>)>, scope: Scope) {
        match event {
            WatchEvent::Listed(objects) => {
                let was_down = std::mem::take(&mut self.is_down);
                let mut listed: HashMap<_, _> = objects.into_iter().collect();
                for (name, entry) in &mut self.entries {
                    // After a restore of etcd, the list has lower versions than the cache.
                    let before = entry.cached.take_if(|_| was_down);
                    let has_changed = match listed.remove(name) {
                        Some(object) if before.as_ref() == Some(&object) => {
                            entry.cached = before;
                            false
                        }
                        Some(object) => entry.update(object, scope),
                        // The object may have been deleted while nobody was watching.
                        None => entry.cached.take().is_some() || was_down,
                    };
                    if has_changed {
                        entry.notify();
                    }
                }
            }
            WatchEvent::Applied((name, object)) => self.update(&name, object, scope),
            WatchEvent::Deleted((name, object)) => {
                self.update(&name, CachedObject { gone: true, ..object }, scope);
            }
            WatchEvent::Failed(_) => self.is_down = true,
            WatchEvent::Resumed => self.is_down = false,
        }
    }

    fn update(&mut self, name: &ObjectName, object: CachedObject<S>, scope: Scope) {
        if let Some(entry) = self.entries.get_mut(name)
            && entry.update(object, scope)
        {
            entry.notify();
        }
    }
}

impl<S: Clone + PartialEq + Send + 'static> Watches<S> {
    /// Watches that cache what `summarise` makes of an object.
    pub fn new(cluster: &Cluster, summarise: fn(&Value) -> S) -> Arc<Self> {
        Self::split(cluster, summarise, false)
    }

    /// As [`new`](Self::new). With `by_namespace`, each namespace has its own watches, which need no right outside it.
    pub fn split(cluster: &Cluster, summarise: fn(&Value) -> S, by_namespace: bool) -> Arc<Self> {
        Arc::new(Self { cluster: cluster.clone(), summarise, by_namespace, informers: Mutex::default() })
    }

    /// A subscription that covers no object yet.
    pub fn subscribe(self: &Arc<Self>, enqueue: Enqueue) -> Subscription<S> {
        // The new allocation tells this subscriber from others that share the caller's function.
        let enqueue = Arc::new(move || enqueue());
        Subscription { watches: Arc::clone(self), enqueue, objects: Mutex::default() }
    }

    fn summarise(&self, object: &Value) -> CachedObject<S> {
        let version = object.version().parse().unwrap_or_default();
        CachedObject { version, gone: false, summary: (self.summarise)(object) }
    }

    fn with_informer<T>(
        &self,
        key: &InformerKey,
        act: impl FnOnce(&mut Informer<S>) -> Option<T>,
    ) -> Option<T> {
        self.informers.lock().get_mut(key).and_then(act)
    }

    async fn run(self: Arc<Self>, key: InformerKey) {
        let watch = self.cluster.watch(&key.resource).namespace(&key.namespace);
        let watch = match key.scope {
            Scope::Labelled(selector) => watch.labels(selector),
            Scope::Metadata => watch.metadata_only(),
        };
        let mut events = watch.stream({
            let watches = Arc::clone(&self);
            let key = key.clone();
            move |object| {
                let name = (object.namespace().to_owned(), object.name().to_owned());
                watches.with_informer(&key, |informer| informer.entries.contains_key(&name).then_some(()))?;
                Some((name, watches.summarise(&object)))
            }
        });
        while let Some(event) = events.next().await {
            if let Some(informer) = self.informers.lock().get_mut(&key) {
                informer.apply(event, key.scope);
            }
        }
    }
}

impl<S> Watches<S> {
    fn locate(&self, address: &Address, scope: Scope) -> (InformerKey, ObjectName) {
        let Address { resource, namespace, name } = address.clone();
        let watched = if self.by_namespace { namespace.clone() } else { String::new() };
        (InformerKey { resource, scope, namespace: watched }, (namespace, name))
    }
}

/// A subscription to a set of objects. Dropping it ends the watches that nobody else needs.
pub struct Subscription<S> {
    watches: Arc<Watches<S>>,
    enqueue: Enqueue,
    objects: Mutex<HashSet<(Address, Scope)>>,
}

impl<S: Clone + PartialEq + Send + 'static> Subscription<S> {
    /// Asks to be enqueued when an object is created, changed or deleted.
    ///
    /// Call this *before* reading the object, so that no change can fall between the two.
    pub fn add(&self, address: &Address, scope: Scope) {
        if !self.objects.lock().insert((address.clone(), scope)) {
            return;
        }
        let (key, name) = self.watches.locate(address, scope);
        let mut informers = self.watches.informers.lock();
        let informer = informers.entry(key.clone()).or_insert_with(|| Informer {
            task: tokio::spawn(Arc::clone(&self.watches).run(key)).abort_handle(),
            is_down: false,
            entries: HashMap::new(),
        });
        let entry = informer.entries.entry(name).or_insert(Entry { cached: None, subscribers: Vec::new() });
        entry.subscribers.push(Arc::clone(&self.enqueue));
    }

    /// Caches an object that the subscriber has read or written itself, and returns its summary.
    ///
    /// The cache then cannot answer with an older version, and the watch's event for this one enqueues nobody again.
    pub fn observe(&self, address: &Address, scope: Scope, object: &Value) -> S {
        let (key, name) = self.watches.locate(address, scope);
        let cached = self.watches.summarise(object);
        let summary = cached.summary.clone();
        self.watches.with_informer(&key, |informer| {
            let entry = informer.entries.get_mut(&name)?;
            let subscribers = entry.update(cached, scope).then_some(&entry.subscribers)?;
            subscribers
                .iter()
                .filter(|other| !Arc::ptr_eq(other, &self.enqueue))
                .for_each(|enqueue| enqueue());
            Some(())
        });
        summary
    }

    /// The newest state that is known of one of the subscription's objects.
    pub fn cached(&self, address: &Address, scope: Scope) -> Option<CachedObject<S>> {
        let (key, name) = self.watches.locate(address, scope);
        self.watches.with_informer(&key, |informer| {
            informer.entries.get(&name).filter(|_| !informer.is_down)?.cached.clone()
        })
    }
}

impl<S> Subscription<S> {
    /// Unsubscribes from the objects that `keep` refuses.
    pub fn retain(&self, keep: impl Fn(&Address, Scope) -> bool) {
        let dropped: Vec<_> =
            self.objects.lock().extract_if(|(address, scope)| !keep(address, *scope)).collect();
        let mut informers = self.watches.informers.lock();
        for (address, scope) in dropped {
            let (key, name) = self.watches.locate(&address, scope);
            let Some(informer) = informers.get_mut(&key) else { continue };
            if let Some(entry) = informer.entries.get_mut(&name) {
                entry.subscribers.retain(|other| !Arc::ptr_eq(other, &self.enqueue));
                if entry.subscribers.is_empty() {
                    informer.entries.remove(&name);
                }
            }
            if informer.entries.is_empty() {
                informer.task.abort();
                informers.remove(&key);
            }
        }
    }
}

impl<S> Drop for Subscription<S> {
    fn drop(&mut self) {
        self.retain(|_, _| false);
    }
}
