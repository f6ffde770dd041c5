//! The metrics that every controller has: its passes, its queue, and how its resources stand.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::api::ObjectMeta;
use kube::runtime::reflector::{Lookup, ObjectRef};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use windlass_api::{Conditions, Reason};

use super::{Labels, Sampled, Sampler, durations};

/// The families that all controllers share.
#[derive(Clone, Debug)]
pub(super) struct Meters {
    passes: Family<Labels, Counter>,
    pass_seconds: Family<Labels, Histogram>,
    queue_depth: Sampled,
    states: Sampled,
}

impl Meters {
    pub(super) fn new(registry: &mut Registry) -> Self {
        let (queue_depth, states) = Default::default();
        let it = Self { passes: Family::default(), pass_seconds: durations(), queue_depth, states };
        registry.register("reconciles", "Passes over resources", it.passes.clone());
        registry.register("reconcile_duration_seconds", "The length of a pass", it.pass_seconds.clone());
        registry.register("queue_depth", "Resources that wait for a pass", it.queue_depth.clone());
        registry.register("resource_state", "How each resource stands, and why", it.states.clone());
        it
    }

    pub(super) fn meter(
        &self,
        kind: &str,
        resources: impl Fn() -> Vec<Standing> + Send + Sync + 'static,
    ) -> Meter {
        let kind = vec![("kind", kind.to_owned())];
        let waiting = Arc::<Mutex<HashSet<_>>>::default();
        let queue_depth = self.queue_depth.sample({
            let kind = kind.clone();
            let waiting = Arc::clone(&waiting);
            move || vec![(kind.clone(), waiting.lock().len().try_into().unwrap_or(i64::MAX))]
        });
        let states = self.states.sample({
            let kind = kind.clone();
            move || resources().into_iter().map(|standing| ([kind.clone(), standing.0].concat(), 1)).collect()
        });
        Meter { meters: self.clone(), kind, waiting, _samplers: Arc::new([queue_depth, states]) }
    }
}

/// Measures one controller. Clones share it.
#[derive(Clone)]
pub struct Meter {
    meters: Meters,
    kind: Labels,
    waiting: Arc<Mutex<HashSet<Key>>>,
    _samplers: Arc<[Sampler; 2]>,
}

type Key = (Option<String>, String);

fn key<K: Lookup>(resource: &ObjectRef<K>) -> Key {
    (resource.namespace.clone(), resource.name.clone())
}

impl Meter {
    /// Notes that a resource waits for a pass.
    pub fn queued<K: Lookup>(&self, resource: &ObjectRef<K>) {
        self.waiting.lock().insert(key(resource));
    }

    /// Notes that a resource waits no longer: its pass has begun, or it is gone.
    pub fn dequeued<K: Lookup>(&self, resource: &ObjectRef<K>) {
        self.waiting.lock().remove(&key(resource));
    }

    /// Counts and times a pass, which returns when to look again.
    pub async fn pass(&self, pass: impl Future<Output = Option<Duration>>) -> Option<Duration> {
        let mut running = Running { meter: self, since: Instant::now(), result: "aborted" };
        let again = pass.await;
        running.result = if again.is_some() { "again" } else { "done" };
        again
    }
}

/// Counts a pass when dropped, so that one which panics is counted too.
struct Running<'a> {
    meter: &'a Meter,
    since: Instant,
    result: &'static str,
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let Meter { meters, kind, .. } = self.meter;
        meters.pass_seconds.get_or_create(kind).observe(self.since.elapsed().as_secs_f64());
        meters.passes.get_or_create(&[kind.clone(), vec![("result", self.result.into())]].concat()).inc();
    }
}

/// How one resource stands.
pub struct Standing(Labels);

impl Standing {
    /// A resource in one of the states `ready`, `reconciling`, `stalled` and `suspended`.
    pub fn new(resource: &ObjectMeta, state: &'static str, reason: Option<Reason>) -> Self {
        let reason = reason.map_or_else(|| "Unknown".to_owned(), |reason| reason.to_string());
        Self([Self::names(resource), vec![("state", state.to_owned()), ("reason", reason)]].concat())
    }

    /// A resource as its conditions describe it.
    pub fn of(resource: &ObjectMeta, conditions: Option<&Conditions>) -> Self {
        // Whoever may write a status could make up any number of reasons, so only ours are shown.
        let reason = |kind| conditions?.get(kind)?.reason.parse::<Reason>().ok();
        let holds = |kind| conditions.is_some_and(|all| all.holds(kind, resource.generation));
        let (state, reason) = match reason("Suspended").or_else(|| reason("Ready")) {
            reason @ Some(Reason::Suspended | Reason::Paused) => ("suspended", reason),
            reason if holds("Ready") => ("ready", reason),
            reason if holds("Stalled") => ("stalled", reason),
            reason => ("reconciling", reason),
        };
        Self::new(resource, state, reason)
    }

    /// The labels that name a resource. Prometheus keeps `namespace` for that of the pod it scrapes.
    pub fn names(resource: &ObjectMeta) -> Labels {
        let ObjectMeta { namespace, name, .. } = resource;
        vec![
            ("resource_namespace", namespace.clone().unwrap_or_default()),
            ("name", name.clone().unwrap_or_default()),
        ]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use windlass_api::Release;

    use super::*;
    use crate::monitor::Monitor;

    #[test]
    fn a_resource_waits_once_however_often_it_is_woken() {
        let monitor = Monitor::default();
        let meter = monitor.meter("Release", Vec::new);

        for name in ["web", "web", "db", "gone"] {
            meter.queued(&ObjectRef::<Release>::new(name));
        }
        meter.dequeued(&ObjectRef::<Release>::new("gone"));

        assert!(monitor.exposition().unwrap().contains("windlass_queue_depth{kind=\"Release\"} 2\n"));
        drop(meter);
        assert!(!monitor.exposition().unwrap().contains("Release"));
    }

    #[test]
    fn a_made_up_reason_is_no_label() {
        let forged = json!([{
            "type": "Ready", "status": "False", "reason": "hunter2", "message": "",
            "lastTransitionTime": "2020-01-01T00:00:00Z",
        }]);

        let standing = Standing::of(&ObjectMeta::default(), Some(&serde_json::from_value(forged).unwrap()));

        assert_eq!(standing.0[2..], [("state", "reconciling".into()), ("reason", "Unknown".into())]);
    }
}
