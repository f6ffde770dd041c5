//! Shared watches: one for each kind, however many releases follow objects of it.
//!
//! The watches run with the operator's own rights, so they are label-selected or metadata-only, and all
//! that is kept of an object is a summary `S`, and only while someone follows it. Nothing depends on them
//! for correctness: where a sighting is missing, the follower reads the object itself.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, TryStreamExt};
use kube::api::DynamicObject;
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::{self, Event};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::AbortHandle;

use crate::{Address, Cluster, Object, Resource};

/// How many objects a watch lists at once. A page is parsed whole, at tens of kilobytes an object.
pub const LIST_PAGE: u32 = 100;

/// Called when something that is followed has changed. It must not block.
pub type Wake = Arc<dyn Fn() + Send + Sync>;

/// How much of a kind a watch sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    /// Whole objects that match this label selector. Followers wake when the summary changes.
    Labelled(&'static str),
    /// The metadata of all objects. Followers wake on every change.
    Metadata,
}

/// The newest that is known of an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CachedObject<S> {
    /// Its resource version.
    pub version: u64,
    /// Whether it has since been deleted, or has left the watch's selection.
    pub gone: bool,
    /// Its summary.
    pub summary: S,
}

/// The watches on one cluster.
pub struct Watches<S> {
    client: kube::Client,
    summarise: fn(&Value) -> S,
    by_namespace: bool,
    feeds: Mutex<HashMap<FeedKey, Feed<S>>>,
}

/// With the namespace, which is empty for a watch on the whole cluster.
type FeedKey = (Arc<Resource>, Scope, String);

struct Feed<S> {
    task: AbortHandle,
    /// While the watch is down, sightings would go stale unnoticed, so none are kept.
    down: bool,
    followed: HashMap<(String, String), Followed<S>>,
}

struct Followed<S> {
    cached: Option<CachedObject<S>>,
    followers: Vec<Wake>,
}

impl<S: PartialEq> Followed<S> {
    /// Keeps the sighting if it is the newest, and says whether it is news.
    fn update(&mut self, new: CachedObject<S>, scope: Scope) -> bool {
        let news = match &self.cached {
            Some(old) if (old.version, old.gone) >= (new.version, new.gone) => return false,
            Some(old) => scope == Scope::Metadata || old.gone != new.gone || old.summary != new.summary,
            None => true,
        };
        self.cached = Some(new);
        news
    }

    fn wake(&self) {
        self.followers.iter().for_each(|wake| wake());
    }
}

impl<S: Clone + PartialEq + Send + 'static> Watches<S> {
    /// Watches that keep what `summarise` makes of an object.
    pub fn new(cluster: &Cluster, summarise: fn(&Value) -> S) -> Arc<Self> {
        Self::split(cluster, summarise, false)
    }

    /// As [`new`](Self::new). `by_namespace` gives each namespace watches of its own, which need no right outside it.
    pub fn split(cluster: &Cluster, summarise: fn(&Value) -> S, by_namespace: bool) -> Arc<Self> {
        Arc::new(Self { client: cluster.own().client(), summarise, by_namespace, feeds: Mutex::default() })
    }

    /// A follower of nothing yet.
    pub fn follower(self: &Arc<Self>, wake: Wake) -> Subscription<S> {
        // A wake of its own, so that the follower can be told from others that share the caller's.
        Subscription { watches: Arc::clone(self), wake: Arc::new(move || wake()), followed: Mutex::default() }
    }

    fn sight(&self, object: &Value, gone: bool) -> CachedObject<S> {
        CachedObject {
            version: object.version().parse().unwrap_or_default(),
            gone,
            summary: (self.summarise)(object),
        }
    }

    fn with_feed<T>(&self, key: &FeedKey, act: impl FnOnce(&mut Feed<S>) -> Option<T>) -> Option<T> {
        self.feeds.lock().get_mut(key).and_then(act)
    }

    async fn run(self: Arc<Self>, key: FeedKey) {
        let (resource, scope, namespace) = &key;
        let mut pause = Duration::from_millis(100);
        loop {
            let config = watcher::Config::default().page_size(LIST_PAGE);
            let started = tokio::time::Instant::now();
            let error = match scope {
                Scope::Labelled(labels) => {
                    let api = resource.api::<DynamicObject>(self.client.clone(), namespace);
                    self.consume(&key, watcher::watcher(api, config.labels(labels))).await
                }
                Scope::Metadata => {
                    let api =
                        resource.api::<PartialObjectMeta<DynamicObject>>(self.client.clone(), namespace);
                    self.consume(&key, watcher::watcher(api, config)).await
                }
            };
            tracing::debug!(kind = resource.kind, code = error.and_then(status_code), "a watch broke off");
            self.with_feed(&key, |feed| {
                feed.down = true;
                feed.followed.values_mut().for_each(|followed| followed.cached = None);
                Some(())
            });
            if started.elapsed() > Duration::from_secs(5) {
                pause = Duration::from_millis(100);
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(10));
        }
    }

    /// Feeds one list, and the watch after it, to the followers.
    async fn consume<K: serde::Serialize + kube::Resource>(
        &self,
        key: &FeedKey,
        events: impl Stream<Item = Result<Event<K>, watcher::Error>> + Send,
    ) -> Option<watcher::Error> {
        let mut events = events.boxed();
        let mut listed = HashSet::new();
        loop {
            match events.try_next().await {
                Ok(Some(Event::Init)) => {}
                Ok(Some(Event::InitApply(object))) => listed.extend(self.deliver(key, &object, false)),
                Ok(Some(Event::InitDone)) => self.finish_listing(key, &std::mem::take(&mut listed)),
                Ok(Some(Event::Apply(object))) => drop(self.deliver(key, &object, false)),
                Ok(Some(Event::Delete(object))) => drop(self.deliver(key, &object, true)),
                end => return end.err(),
            }
        }
    }

    /// Returns the object's place if anyone follows it.
    fn deliver<K>(&self, key: &FeedKey, object: &K, gone: bool) -> Option<(String, String)>
    where
        K: serde::Serialize + kube::Resource,
    {
        let place = (object.meta().namespace.clone().unwrap_or_default(), object.meta().name.clone()?);
        self.with_feed(key, |feed| feed.followed.contains_key(&place).then_some(()))?;
        // Items of a list do not say what they are.
        let mut object = json!(object);
        object["apiVersion"] = json!(key.0.api_version());
        object["kind"] = json!(key.0.kind);
        let cached = self.sight(&object, gone);
        self.with_feed(key, |feed| {
            let followed = feed.followed.get_mut(&place)?;
            followed.update(cached, key.1).then(|| followed.wake())
        });
        Some(place)
    }

    /// What the list lacked may have been deleted while nobody was watching.
    fn finish_listing(&self, key: &FeedKey, listed: &HashSet<(String, String)>) {
        self.with_feed(key, |feed| {
            let was_down = std::mem::take(&mut feed.down);
            for (_, followed) in feed.followed.iter_mut().filter(|(place, _)| !listed.contains(*place)) {
                if followed.cached.take().is_some() || was_down {
                    followed.wake();
                }
            }
            Some(())
        });
    }
}

/// Only the code is logged: a watch's error may quote an object.
fn status_code(error: watcher::Error) -> Option<u16> {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => {
            crate::ApiError::from(error).code()
        }
        WatchError(status) => Some(status.code),
        watcher::Error::NoResourceVersion => None,
    }
}

/// One party's interest in a set of objects. Dropping it ends the watches that nobody else needs.
pub struct Subscription<S> {
    watches: Arc<Watches<S>>,
    wake: Wake,
    followed: Mutex<HashSet<(Address, Scope)>>,
}

impl<S: Clone + PartialEq + Send + 'static> Subscription<S> {
    /// Asks to be woken when an object appears, changes or goes. Call it *before* reading the object, so
    /// that no change can fall between the two.
    pub fn follow(&self, address: &Address, scope: Scope) {
        if !self.followed.lock().insert((address.clone(), scope)) {
            return;
        }
        let (key, place) = self.watches.locate(address, scope);
        let mut feeds = self.watches.feeds.lock();
        let feed = feeds.entry(key.clone()).or_insert_with(|| Feed {
            task: tokio::spawn(Arc::clone(&self.watches).run(key)).abort_handle(),
            down: false,
            followed: HashMap::new(),
        });
        let followed = feed.followed.entry(place).or_insert(Followed { cached: None, followers: Vec::new() });
        followed.followers.push(Arc::clone(&self.wake));
    }

    /// Tells the watch what the follower has read or written itself, so that the watch cannot answer with
    /// something older and the echo wakes nobody needlessly. Returns the object's summary.
    pub fn saw(&self, address: &Address, scope: Scope, object: &Value) -> S {
        let (key, place) = self.watches.locate(address, scope);
        let cached = self.watches.sight(object, false);
        let summary = cached.summary.clone();
        self.watches.with_feed(&key, |feed| {
            let followed = feed.followed.get_mut(&place).filter(|_| !feed.down)?;
            let others = followed.update(cached, scope).then_some(&followed.followers)?;
            others.iter().filter(|wake| !Arc::ptr_eq(wake, &self.wake)).for_each(|wake| wake());
            Some(())
        });
        summary
    }

    /// The newest that is known of a followed object.
    pub fn cached(&self, address: &Address, scope: Scope) -> Option<CachedObject<S>> {
        let (key, place) = self.watches.locate(address, scope);
        self.watches.with_feed(&key, |feed| feed.followed.get(&place)?.cached.clone())
    }
}

impl<S> Subscription<S> {
    /// Stops following the objects that `keep` refuses.
    pub fn retain(&self, keep: impl Fn(&Address, Scope) -> bool) {
        let dropped: Vec<_> =
            self.followed.lock().extract_if(|(address, scope)| !keep(address, *scope)).collect();
        let mut feeds = self.watches.feeds.lock();
        for (address, scope) in dropped {
            let (key, place) = self.watches.locate(&address, scope);
            let Some(feed) = feeds.get_mut(&key) else { continue };
            if let Some(followed) = feed.followed.get_mut(&place) {
                followed.followers.retain(|wake| !Arc::ptr_eq(wake, &self.wake));
                if followed.followers.is_empty() {
                    feed.followed.remove(&place);
                }
            }
            if feed.followed.is_empty() {
                feed.task.abort();
                feeds.remove(&key);
            }
        }
    }
}

impl<S> Drop for Subscription<S> {
    fn drop(&mut self) {
        self.retain(|_, _| false);
    }
}

impl<S> Watches<S> {
    fn locate(&self, address: &Address, scope: Scope) -> (FeedKey, (String, String)) {
        let Address { resource, namespace, name } = address.clone();
        let watched = if self.by_namespace { namespace.clone() } else { String::new() };
        ((resource, scope, watched), (namespace, name))
    }
}
