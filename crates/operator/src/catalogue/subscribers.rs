//! Who uses each source, and which of its artifacts they need.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use parking_lot::Mutex;
use windlass_cluster::Enqueue;
use windlass_source::Digest;

use super::SourceKey;

#[derive(Default)]
pub(crate) struct Subscribers(Mutex<HashMap<SourceKey, SourceSubscribers>>);

#[derive(Default)]
struct SourceSubscribers {
    /// Whether the API server has said that the source does not exist. The cache overrules this.
    is_missing: bool,
    next_id: u64,
    by_id: HashMap<u64, Subscriber>,
}

/// Names one subscriber of one source.
#[derive(Clone)]
pub(super) struct SubscriberId {
    pub(super) source: SourceKey,
    id: u64,
}

pub(super) struct Subscriber {
    enqueue: Enqueue,
    /// The artifacts that its status names.
    pub(super) pins: Vec<Digest>,
    /// The artifact that it was last told to run, which its status may not show yet.
    pub(super) resolved: Option<Digest>,
    /// Its chart, with the versions that it runs or is offered. It is set only once its access has been checked.
    pub(super) chart: Option<(String, BTreeSet<String>)>,
}

impl Subscribers {
    pub(super) fn add(&self, source: SourceKey, enqueue: Enqueue) -> SubscriberId {
        let mut sources = self.0.lock();
        let subscribers = sources.entry(source.clone()).or_default();
        let id = subscribers.next_id;
        subscribers.next_id += 1;
        subscribers.by_id.insert(id, Subscriber { enqueue, pins: Vec::new(), resolved: None, chart: None });
        SubscriberId { source, id }
    }

    pub(super) fn remove(&self, SubscriberId { source, id }: &SubscriberId) {
        let mut sources = self.0.lock();
        let Some(subscribers) = sources.get_mut(source) else { return };
        subscribers.by_id.remove(id);
        if subscribers.by_id.is_empty() {
            sources.remove(source);
        }
    }

    pub(super) fn edit<T>(&self, id: &SubscriberId, edit: impl FnOnce(&mut Subscriber) -> T) -> Option<T> {
        self.0.lock().get_mut(&id.source)?.by_id.get_mut(&id.id).map(edit)
    }

    /// Enqueues every subscriber of a source.
    pub(crate) fn enqueue(&self, source: &SourceKey) {
        self.for_each(source, |subscriber| (subscriber.enqueue)());
    }

    /// The charts that are wanted from a Repository, with the versions that are run or offered.
    pub(crate) fn wanted(&self, source: &SourceKey) -> BTreeMap<String, BTreeSet<String>> {
        let mut wanted = BTreeMap::<_, BTreeSet<_>>::new();
        self.for_each(source, |subscriber| {
            if let Some((chart, versions)) = subscriber.chart.clone() {
                wanted.entry(chart).or_default().extend(versions);
            }
        });
        wanted
    }

    /// Whether any subscriber runs this artifact, or has just been told to.
    pub(super) fn is_in_use(&self, source: &SourceKey, digest: Digest) -> bool {
        let mut is_in_use = false;
        self.for_each(source, |subscriber| {
            is_in_use |= subscriber.resolved == Some(digest) || subscriber.pins.contains(&digest);
        });
        is_in_use
    }

    pub(super) fn is_missing(&self, source: &SourceKey) -> bool {
        self.0.lock().get(source).is_some_and(|subscribers| subscribers.is_missing)
    }

    pub(super) fn set_missing(&self, source: &SourceKey, is_missing: bool) {
        if let Some(subscribers) = self.0.lock().get_mut(source) {
            subscribers.is_missing = is_missing;
        }
    }

    fn for_each(&self, source: &SourceKey, act: impl FnMut(&Subscriber)) {
        self.0
            .lock()
            .get(source)
            .into_iter()
            .flat_map(|subscribers| subscribers.by_id.values())
            .for_each(act);
    }
}
