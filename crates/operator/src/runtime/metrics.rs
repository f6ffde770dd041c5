//! The metrics that every controller has: its reconciles, queue, Events and watches, and its resources' states.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kube::api::ObjectMeta;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use windlass_api::Reason;
use windlass_cluster::WatchHealth;

use super::transitions::reason;
use super::{Action, Controller, Kind, Reconciler, TaskPhase};
use crate::monitor::{Labels, Monitor, Sampled, Sampler, durations};

pub(super) type Counters = Family<Labels, Counter>;

/// The families that all controllers share.
pub(super) struct Metrics {
    pub(super) events: Counters,
    reconciles: Counters,
    reconcile_seconds: Family<Labels, Histogram>,
    queue_depth: Sampled,
    resource_state: Sampled,
    _failed_watches: Sampler,
}

impl Metrics {
    pub(super) fn register(monitor: &Monitor, watches: &WatchHealth) -> Self {
        let gauge = |name, help| monitor.register(name, help, Sampled::default());
        let watches = watches.clone();
        Self {
            events: monitor.register("events", "Events recorded, repeats included", Counters::default()),
            reconciles: monitor.register("reconciles", "Reconciles, by result", Counters::default()),
            reconcile_seconds: monitor.register(
                "reconcile_duration_seconds",
                "The length of a reconcile",
                durations(),
            ),
            queue_depth: gauge("queue_depth", "Resources that wait for a worker"),
            resource_state: gauge("resource_state", "The state of each resource, and its reason"),
            _failed_watches: gauge("failed_watches", "Watches whose last two attempts have failed")
                .sample(move || failed_watches(&watches)),
        }
    }
}

fn failed_watches(watches: &WatchHealth) -> Vec<(Labels, i64)> {
    let mut by_kind = BTreeMap::<_, i64>::new();
    for watch in watches.statuses() {
        *by_kind.entry(watch.kind.clone()).or_default() += i64::from(watch.is_failing());
    }
    by_kind.into_iter().map(|(kind, failing)| (vec![("kind", kind)], failing)).collect()
}

#[derive(Clone, Copy)]
pub(super) enum ReconcileResult {
    Succeeded(Action),
    Failed,
    Panicked,
}

/// The metrics of one controller. Its gauges' series go when this is dropped.
pub(super) struct KindMetrics {
    kind: Labels,
    reconciles: Counters,
    reconcile_seconds: Family<Labels, Histogram>,
    _samplers: [Sampler; 2],
}

impl KindMetrics {
    pub(super) fn new<R: Reconciler>(controller: &Controller<R>, kind: &str) -> Arc<Self> {
        let Metrics { reconciles, reconcile_seconds, queue_depth, resource_state, .. } =
            &controller.runtime.metrics;
        let kind = vec![("kind", kind.to_owned())];
        let queue_depth = queue_depth.sample({
            let kind = kind.clone();
            let cache = controller.cache.clone();
            move || {
                vec![(
                    kind.clone(),
                    cache.phases().iter().map(|phase| i64::from(matches!(phase, TaskPhase::Queued))).sum(),
                )]
            }
        });
        let resource_state = resource_state.sample({
            let kind = kind.clone();
            let cache = controller.cache.clone();
            let reconciler = Arc::clone(&controller.reconciler);
            move || {
                let objects = cache.filter_readable(|object| reconciler.is_responsible_for(object));
                objects.iter().map(|object| ([kind.clone(), state_labels(&**object)].concat(), 1)).collect()
            }
        });
        let reconciles = reconciles.clone();
        let reconcile_seconds = reconcile_seconds.clone();
        Arc::new(Self { kind, reconciles, reconcile_seconds, _samplers: [queue_depth, resource_state] })
    }

    pub(super) fn observe(&self, result: ReconcileResult, took: Duration) {
        let result = match result {
            ReconcileResult::Succeeded(Action::AwaitChange) => "done",
            ReconcileResult::Succeeded(Action::RequeueAfter(_)) => "again",
            ReconcileResult::Failed => "error",
            ReconcileResult::Panicked => "aborted",
        };
        self.reconcile_seconds.get_or_create(&self.kind).observe(took.as_secs_f64());
        self.reconciles.get_or_create(&[self.kind.clone(), vec![("result", result.into())]].concat()).inc();
    }
}

/// The labels that name a resource. Prometheus keeps `namespace` for that of the pod that it scrapes.
pub(crate) fn resource_labels(resource: &ObjectMeta) -> Labels {
    let ObjectMeta { namespace, name, .. } = resource;
    vec![
        ("resource_namespace", namespace.clone().unwrap_or_default()),
        ("name", name.clone().unwrap_or_default()),
    ]
}

fn state_labels<K: Kind>(object: &K) -> Labels {
    let conditions = object.status().map(K::conditions).unwrap_or_default();
    let holds = |condition| conditions.holds(condition, object.metadata().generation);
    let progress =
        ["Suspended", "Reconciling", "Ready"].into_iter().find_map(|kind| reason(&conditions, kind));
    let is_ready = conditions.is_ready(object.metadata().generation);
    let is_waiting = matches!(progress, Some(Reason::AwaitingApproval | Reason::DependencyNotReady));
    let (state, reason) = match progress {
        Some(Reason::Suspended | Reason::Paused) => ("suspended", progress),
        _ if conditions.is_degraded() && (is_ready || is_waiting) => {
            ("degraded", reason(&conditions, "Healthy"))
        }
        _ if is_ready => ("ready", progress),
        _ if holds("Stalled") => ("stalled", progress),
        _ => ("reconciling", progress),
    };
    let reason = reason.map_or_else(|| "Unknown".to_owned(), |reason| reason.to_string());
    [resource_labels(object.metadata()), vec![("state", state.to_owned()), ("reason", reason)]].concat()
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use windlass_api::Release;

    use super::*;

    #[test]
    fn a_made_up_reason_is_no_label() {
        let forged = json!({"metadata": {}, "spec": {}, "status": {"conditions": [{
            "type": "Ready", "status": "False", "reason": "hunter2", "message": "",
            "lastTransitionTime": "2020-01-01T00:00:00Z",
        }]}});

        let labels = state_labels(&serde_json::from_value::<Release>(forged).unwrap());

        assert_eq!(labels[2..], [("state", "reconciling".into()), ("reason", "Unknown".into())]);
    }
}
