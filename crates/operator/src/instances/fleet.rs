//! The objects of one kind, each with a task of its own. So no object has two passes at once, and what its passes
//! hand to each other is a local variable.

use std::collections::{HashMap, HashSet};
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures::{FutureExt, StreamExt};
use kube::api::DynamicObject;
use kube::runtime::WatchStreamExt;
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher::{self, Event};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinSet;
use windlass_api::Release;
use windlass_cluster::{Address, ApiError, Client, Object, Resource, Wake};

use super::Instance;
use crate::monitor::{Meter, Monitor, Standing};

const AFTER_PANIC: Duration = Duration::from_mins(1);
const AFTER_FAILED_READ: Duration = Duration::from_secs(1);

/// The logic for one kind.
pub(crate) trait Tender: Send + Sync + 'static {
    /// What the passes over one object hand to each other.
    type Notes: Default + Send;

    /// One pass. Returns when to look again if nothing wakes the object sooner.
    fn tend(
        &self,
        visit: Visit<'_>,
        notes: &mut Self::Notes,
    ) -> impl Future<Output = Option<Duration>> + Send;

    /// Hears of a new object before any pass over it, or over one that was listed with it.
    fn arrived(&self, _object: &Value) {}

    /// Hears that a watch has listed all that there is.
    fn listed(&self) {}

    /// Hears that an object has been deleted, or has left the selection, after the last pass over it.
    fn left(&self, instance: &Instance) -> impl Future<Output = ()> + Send;
}

/// What a pass is given.
#[derive(Clone, Copy)]
pub(crate) struct Visit<'a> {
    pub(crate) instance: &'a Instance,
    /// Asks for another pass.
    pub(crate) wake: &'a Wake,
    /// How long it has waited for a worker.
    pub(crate) waited: Duration,
}

#[derive(Clone, Copy)]
pub(crate) enum Phase {
    Idle,
    Queued,
    Running(Instant),
}

pub(crate) struct Fleet {
    resource: Arc<Resource>,
    own: Client,
    workers: Semaphore,
    slots: Mutex<HashMap<Address, Slot>>,
    meter: OnceLock<Meter>,
}

/// It lasts as long as its task, so that an object which comes back does not get a second one.
struct Slot {
    /// `None` once it has gone.
    object: Option<Arc<Value>>,
    due: Arc<Notify>,
    phase: Phase,
}

impl Fleet {
    pub(crate) fn new(resource: Arc<Resource>, own: Client, workers: usize) -> Arc<Self> {
        let workers = Semaphore::new(workers);
        let slots = Mutex::default();
        let meter = OnceLock::new();
        Arc::new(Self { resource, own, workers, slots, meter })
    }

    /// Gives it the metrics that Windlass's controllers have, for those objects that `is_served`.
    pub(crate) fn report_to(
        self: &Arc<Self>,
        monitor: &Monitor,
        kind: &str,
        is_served: impl Fn(&Value) -> bool + Send + Sync + 'static,
    ) {
        let fleet = Arc::downgrade(self);
        let standing = |object: Arc<Value>| {
            let conditions = Deserialize::deserialize(&object["status"]["conditions"]).ok();
            Standing::of(
                &Deserialize::deserialize(&object["metadata"]).unwrap_or_default(),
                conditions.as_ref(),
            )
        };
        let standings = move || {
            let objects = fleet.upgrade().into_iter().flat_map(|fleet| fleet.objects());
            objects.filter(|object| is_served(object)).map(standing).collect()
        };
        self.meter.get_or_init(|| monitor.meter(kind, standings));
    }

    pub(crate) fn resource(&self) -> &Arc<Resource> {
        &self.resource
    }

    pub(crate) fn objects(&self) -> Vec<Arc<Value>> {
        self.slots.lock().values().filter_map(|slot| slot.object.clone()).collect()
    }

    pub(crate) fn phases(&self) -> Vec<Phase> {
        self.slots.lock().values().map(|slot| slot.phase).collect()
    }

    pub(crate) fn wake(&self, address: &Address) {
        self.slots.lock().get(address).inspect(|slot| slot.due.notify_one());
    }

    pub(crate) fn wake_all(&self) {
        self.slots.lock().values().for_each(|slot| slot.due.notify_one());
    }

    /// Tends the objects in these namespaces, or in all if there are none, until dropped.
    pub(crate) async fn run(
        self: Arc<Self>,
        namespaces: &[String],
        selector: &str,
        tender: Arc<impl Tender>,
    ) {
        let mut namespaces: HashSet<&str> = namespaces.iter().map(String::as_str).collect();
        if namespaces.is_empty() || !self.resource.namespaced {
            namespaces = HashSet::from([""]);
        }
        let watch = |namespace| Box::pin(self.watch(namespace, selector, &tender));
        futures::future::join_all(namespaces.into_iter().map(watch).collect::<Vec<_>>()).await;
    }

    async fn watch(self: &Arc<Self>, namespace: &str, selector: &str, tender: &Arc<impl Tender>) {
        let api = self.resource.api::<DynamicObject>(self.own.client(), namespace);
        let mut events = watcher::watcher(api, watcher::Config::default().labels(selector))
            .default_backoff()
            .modify(|object| object.metadata.managed_fields = None)
            .boxed();
        let mut tasks = JoinSet::new();
        let mut listed = Vec::new();
        while let Some(event) = events.next().await {
            let mut seen = Vec::new();
            let is_whole = matches!(event, Ok(Event::InitDone));
            match event {
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(object)) => listed.push(json!(object)),
                Ok(Event::InitDone) => {
                    seen = std::mem::take(&mut listed);
                    let present: HashSet<_> = seen.iter().map(|object| self.address(object)).collect();
                    let is_watched_here = |it: &Address| namespace.is_empty() || it.namespace == namespace;
                    self.remove(|it| is_watched_here(it) && !present.contains(it));
                }
                Ok(Event::Apply(object)) => seen.push(json!(object)),
                Ok(Event::Delete(object)) => {
                    let address = self.address(&json!(object));
                    self.remove(|it| *it == address);
                }
                Err(error) => self.complain(error),
            }
            let arrivals: Vec<_> = seen.into_iter().filter_map(|it| self.place(it, &**tender)).collect();
            if is_whole {
                tender.listed();
            }
            for (instance, due) in arrivals {
                tasks.spawn(Arc::clone(self).attend(instance, due, Arc::clone(tender)));
            }
            while tasks.try_join_next().is_some() {}
        }
    }

    fn address(&self, object: &Value) -> Address {
        self.resource.at(object.namespace(), object.name())
    }

    /// Only a refusal is spelt out: other errors may quote an object.
    fn complain(&self, error: watcher::Error) {
        let refusal = match error {
            watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error) => {
                Some(ApiError::from(error)).filter(ApiError::is_forbidden).map(|it| it.to_string())
            }
            _ => None,
        };
        tracing::warn!(kind = self.resource.kind, refusal, "a watch broke off and will be started again");
    }

    fn remove(&self, is_gone: impl Fn(&Address) -> bool) {
        for (_, slot) in self.slots.lock().iter_mut().filter(|(address, _)| is_gone(address)) {
            slot.object = None;
            slot.due.notify_one();
        }
    }

    /// Returns what a task needs, if the object has none yet.
    fn place(&self, object: Value, tender: &impl Tender) -> Option<(Instance, Arc<Notify>)> {
        let address = self.address(&object);
        let object = Arc::new(object);
        if let Some(slot) = self.slots.lock().get_mut(&address) {
            if slot.object.replace(Arc::clone(&object)).is_none_or(|old| asks_for_more(&old, &object)) {
                slot.due.notify_one();
            }
            return None;
        }
        tender.arrived(&object);
        let due = Arc::new(Notify::new());
        let slot = Slot { object: Some(Arc::clone(&object)), due: Arc::clone(&due), phase: Phase::Idle };
        self.slots.lock().insert(address.clone(), slot);
        Some((Instance::new(self.own.clone(), address, object), due))
    }

    /// Moves an object to a phase, and returns it unless it has gone.
    fn enter(&self, address: &Address, phase: Phase) -> Option<Arc<Value>> {
        if let Some(meter) = self.meter.get() {
            // The meter goes by namespace and name alone, so any kind will do.
            let object = ObjectRef::<Release>::new(&address.name).within(&address.namespace);
            if matches!(phase, Phase::Queued) { meter.queued(&object) } else { meter.dequeued(&object) }
        }
        let mut slots = self.slots.lock();
        let slot = slots.get_mut(address)?;
        slot.phase = phase;
        slot.object.clone()
    }

    /// An object's task. It goes on with a successor of the same name, and ends when there is none.
    async fn attend<T: Tender>(self: Arc<Self>, mut instance: Instance, due: Arc<Notify>, tender: Arc<T>) {
        let address = instance.address.clone();
        let mut notes = T::Notes::default();
        let wake: Wake = Arc::new({
            let due = Arc::clone(&due);
            move || due.notify_one()
        });
        loop {
            let queued = Instant::now();
            self.enter(&address, Phase::Queued);
            let worker = self.workers.acquire().await;
            let cached = self.enter(&address, Phase::Running(Instant::now()));
            let Some(cached) = cached.filter(|cached| cached.uid() == instance.object().uid()) else {
                notes = T::Notes::default();
                tender.left(&instance).await;
                let mut slots = self.slots.lock();
                let Some(successor) = slots.get(&address).and_then(|slot| slot.object.clone()) else {
                    slots.remove(&address);
                    return;
                };
                drop(slots);
                tender.arrived(&successor);
                instance = Instance::new(self.own.clone(), address.clone(), successor);
                continue;
            };
            let again = if instance.catch_up(cached).await.is_ok() {
                let visit = Visit { instance: &instance, wake: &wake, waited: queued.elapsed() };
                let pass = Box::pin(tender.tend(visit, &mut notes));
                let pass = match self.meter.get() {
                    Some(meter) => meter.pass(pass).left_future(),
                    None => pass.right_future(),
                };
                let passed = AssertUnwindSafe(pass).catch_unwind().await;
                passed.unwrap_or_else(|_| {
                    notes = T::Notes::default();
                    Some(AFTER_PANIC)
                })
            } else {
                Some(AFTER_FAILED_READ)
            };
            drop(worker);
            self.enter(&address, Phase::Idle);
            match again {
                Some(pause) => drop(tokio::time::timeout(pause, due.notified()).await),
                None => due.notified().await,
            }
        }
    }
}

/// A write of status alone, which is most often our own, starts no pass.
fn asks_for_more(old: &Value, new: &Value) -> bool {
    ["uid", "generation", "labels", "annotations", "finalizers", "deletionTimestamp"]
        .iter()
        .any(|field| old["metadata"][field] != new["metadata"][field])
}
