//! Keeping a controller's cache current from a watch.
//!
//! A resource that cannot be decoded is kept apart from the others, so that no reconciler can act on a part of it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::StreamExt;
use kube::Api;
use kube::runtime::WatchStreamExt;
use kube::runtime::reflector::ObjectRef;
use kube::runtime::reflector::store::Writer;
use kube::runtime::watcher::{self, Event};
use windlass_cluster::{LIST_PAGE, Resource};

use super::undecodable::{Decoded, Undecodable};
use super::{Handle, Kind, Reconciler};
use crate::Context;
use crate::monitor::Meter;

/// Applies a watch's events to a cache, and tells the reconciler and the queue of them.
pub(super) struct Reflector<'a, R: Reconciler> {
    pub(super) writer: Writer<R::Kind>,
    pub(super) handle: &'a Handle<R::Kind>,
    pub(super) meter: &'a Meter,
    pub(super) reconciler: &'a R,
}

/// A resource as the cache had it before an event.
struct Previous<K> {
    resource: Option<Arc<K>>,
    was_whole: bool,
}

impl<R: Reconciler> Reflector<'_, R> {
    /// Runs until dropped.
    pub(super) async fn run(mut self, context: &Context) {
        let client = context.cluster.own().client();
        let api = match &context.settings.watch_namespace {
            Some(namespace) => Api::<Decoded<R::Kind>>::namespaced(client, namespace),
            None => Api::all(client),
        };
        let config = watcher::Config::default().page_size(LIST_PAGE);
        let mut events = watcher::watcher(api, config).default_backoff().boxed();
        let mut listed_undecodable = HashMap::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => {
                    listed_undecodable.clear();
                    self.writer.apply_watcher_event(&Event::Init);
                }
                Ok(Event::InitApply(item)) => match (key_of(&item), item) {
                    (_, Decoded::Whole(resource)) => {
                        self.writer.apply_watcher_event(&Event::InitApply(resource));
                    }
                    (key, Decoded::Undecodable(undecodable)) => {
                        listed_undecodable.insert(key, *undecodable);
                    }
                },
                Ok(Event::InitDone) => self.replace_all(std::mem::take(&mut listed_undecodable)),
                Ok(Event::Apply(item)) => self.replace(&key_of(&item), Some(item)),
                Ok(Event::Delete(item)) => self.replace(&key_of(&item), None),
                Err(_) => {
                    let kind = &Resource::of::<R::Kind>().kind;
                    tracing::warn!(kind, "a watch broke off and will be started again");
                }
            }
        }
    }

    fn replace(&mut self, key: &ObjectRef<R::Kind>, item: Option<Decoded<R::Kind>>) {
        let previous = self.previous(key);
        // Under this lock, a resource that changes sides is never missing from both.
        let mut undecodable = self.handle.undecodable.write();
        undecodable.remove(key);
        if let Some(Decoded::Whole(resource)) = item {
            self.writer.apply_watcher_event(&Event::Apply(resource));
        } else {
            if let Some(cached) = self.handle.cache.get(key) {
                self.writer.apply_watcher_event(&Event::Delete(Arc::unwrap_or_clone(cached)));
            }
            if let Some(Decoded::Undecodable(new)) = item {
                undecodable.insert(key.clone(), *new);
            }
        }
        drop(undecodable);
        self.notify(key, &previous);
    }

    fn replace_all(&mut self, listed_undecodable: HashMap<ObjectRef<R::Kind>, Undecodable<R::Kind>>) {
        let previous = |key| {
            let previous = self.previous(&key);
            (key, previous)
        };
        let mut before: HashMap<_, _> = self.keys().into_iter().map(previous).collect();
        let mut undecodable = self.handle.undecodable.write();
        self.writer.apply_watcher_event(&Event::InitDone);
        *undecodable = listed_undecodable;
        drop(undecodable);
        for key in self.keys() {
            self.notify(&key, &before.remove(&key).unwrap_or(Previous { resource: None, was_whole: false }));
        }
        for (key, previous) in &before {
            self.notify(key, previous);
        }
        self.handle.is_filled.store(true, Ordering::Release);
    }

    fn keys(&self) -> HashSet<ObjectRef<R::Kind>> {
        let whole = self.handle.cache.state().into_iter().map(|resource| ObjectRef::from_obj(&*resource));
        whole.chain(self.handle.undecodable.read().keys().cloned()).collect()
    }

    fn previous(&self, key: &ObjectRef<R::Kind>) -> Previous<R::Kind> {
        Previous { resource: self.handle.get_existing(key), was_whole: self.handle.cache.get(key).is_some() }
    }

    fn notify(&self, key: &ObjectRef<R::Kind>, previous: &Previous<R::Kind>) {
        let old = previous.resource.as_deref();
        let new = self.handle.get_existing(key);
        if old.is_some() || new.is_some() {
            self.reconciler.changed(old, new.as_deref());
        }
        match self.handle.cache.get(key) {
            Some(new) if previous.was_whole && old.is_some_and(|old| !asks_for_more(old, &new)) => {}
            None if !self.handle.is_undecodable(key) => self.meter.dequeued(key),
            _ => self.handle.wake(key.clone()),
        }
    }
}

fn key_of<K: Kind>(item: &Decoded<K>) -> ObjectRef<K> {
    let metadata = kube::Resource::meta(item);
    ObjectRef::new(metadata.name.as_deref().unwrap_or_default())
        .within(metadata.namespace.as_deref().unwrap_or_default())
}

fn asks_for_more<K: Kind>(old: &K, new: &K) -> bool {
    let old = old.meta();
    let new = new.meta();
    (&old.uid, old.generation, &old.annotations, &old.deletion_timestamp)
        != (&new.uid, new.generation, &new.annotations, &new.deletion_timestamp)
}
