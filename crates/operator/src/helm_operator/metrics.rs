//! The metrics that dashboards for operator-sdk and controller-runtime expect, under their names.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Metric;
use windlass_cluster::{Object, Resource};

use crate::instance::Instance;
use crate::monitor::{Labels, Monitor, Sampled, Sampler};
use crate::runtime::{Action, Cache, TaskPhase};

type Counters = Family<Labels, Counter>;
type Histograms = Family<Labels, Histogram>;

#[derive(Clone)]
pub(super) struct Metrics {
    created_at: Sampled,
    reconciles: Counters,
    errors: Counters,
    reconcile_seconds: Histograms,
    active_workers: Sampled,
    max_workers: Sampled,
    depth: Sampled,
    adds: Counters,
    retries: Counters,
    queue_seconds: Histograms,
    work_seconds: Histograms,
    unfinished_seconds: Sampled,
    longest_seconds: Sampled,
}

/// Measures the controller of one kind.
pub(super) struct Meter {
    metrics: Metrics,
    controller: Labels,
    queue: Labels,
    _samplers: [Sampler; 6],
}

impl Metrics {
    pub(super) fn register(monitor: &Monitor) -> Self {
        fn add<M: Metric + Clone + Default>(monitor: &Monitor, name: &str, help: &str) -> M {
            monitor.register_unprefixed(name, help, M::default())
        }
        let seconds = |name, help| {
            let family =
                Histograms::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 2.5, 13)));
            monitor.register_unprefixed(name, help, family)
        };
        let build: Family<Labels, Gauge> = add(monitor, "helm_operator_build_info", "The version");
        let commit = option_env!("WINDLASS_COMMIT").unwrap_or("unknown");
        build
            .get_or_create(&vec![("commit", commit.into()), ("version", env!("CARGO_PKG_VERSION").into())])
            .set(1);
        Self {
            created_at: add(monitor, "resource_created_at_seconds", "When each instance was created"),
            reconciles: add(monitor, "controller_runtime_reconcile", "Reconciles, by result"),
            errors: add(monitor, "controller_runtime_reconcile_errors", "Reconciles that failed"),
            reconcile_seconds: seconds(
                "controller_runtime_reconcile_time_seconds",
                "The length of a reconcile",
            ),
            active_workers: add(monitor, "controller_runtime_active_workers", "Reconciles in progress"),
            max_workers: add(
                monitor,
                "controller_runtime_max_concurrent_reconciles",
                "The limit on reconciles in progress",
            ),
            depth: add(monitor, "workqueue_depth", "Instances that wait for a worker"),
            adds: add(monitor, "workqueue_adds", "Reconciles that were queued"),
            retries: add(monitor, "workqueue_retries", "Reconciles that asked for another"),
            queue_seconds: seconds("workqueue_queue_duration_seconds", "The wait for a worker"),
            work_seconds: seconds("workqueue_work_duration_seconds", "The length of a reconcile"),
            unfinished_seconds: add(
                monitor,
                "workqueue_unfinished_work_seconds",
                "The age of all reconciles in progress",
            ),
            longest_seconds: add(
                monitor,
                "workqueue_longest_running_processor_seconds",
                "The age of the oldest reconcile in progress",
            ),
        }
    }

    pub(super) fn meter(&self, kind: &Arc<Resource>, cache: &Cache<Instance>, workers: usize) -> Meter {
        let name = format!("{}-controller", kind.kind.to_lowercase());
        let controller = vec![("controller", name.clone())];
        let queue = vec![("controller", name.clone()), ("name", name)];
        let sample = |gauge: &Sampled, labels: &Labels, read: fn(&[TaskPhase], usize) -> usize| {
            let cache = cache.clone();
            let labels = labels.clone();
            gauge.sample(move || {
                vec![(labels.clone(), read(&cache.phases(), workers).try_into().unwrap_or(i64::MAX))]
            })
        };
        let samplers = [
            sample(&self.active_workers, &controller, |phases, _| ages(phases).count()),
            sample(&self.max_workers, &controller, |_, workers| workers),
            sample(&self.depth, &queue, |all, _| {
                all.iter().filter(|phase| matches!(phase, TaskPhase::Queued)).count()
            }),
            sample(&self.unfinished_seconds, &queue, |phases, _| ages(phases).sum()),
            sample(&self.longest_seconds, &queue, |phases, _| ages(phases).max().unwrap_or(0)),
            self.created_at.sample({
                let kind = Arc::clone(kind);
                let cache = cache.clone();
                move || creation_times(&kind, &cache)
            }),
        ];
        let meter = Meter { metrics: self.clone(), controller, queue, _samplers: samplers };
        // A rate needs its series from the start.
        for result in ["success", "error", "requeue", "requeue_after"] {
            meter.count(result, 0);
        }
        self.errors.get_or_create(&meter.controller).inc_by(0);
        self.retries.get_or_create(&meter.queue).inc_by(0);
        meter
    }
}

impl Meter {
    /// `action` is `None` after an error, which is retried with back-off.
    pub(super) fn observe(&self, waited: Duration, took: Duration, has_failed: bool, action: Option<Action>) {
        let Self { metrics, controller, queue, .. } = self;
        let result = match action {
            _ if has_failed => "error",
            Some(Action::RequeueAfter(Duration::ZERO)) => "requeue",
            Some(Action::RequeueAfter(_)) => "requeue_after",
            _ => "success",
        };
        self.count(result, 1);
        metrics.errors.get_or_create(controller).inc_by(has_failed.into());
        metrics.reconcile_seconds.get_or_create(controller).observe(took.as_secs_f64());
        metrics.adds.get_or_create(queue).inc();
        metrics.retries.get_or_create(queue).inc_by((action != Some(Action::AwaitChange)).into());
        metrics.queue_seconds.get_or_create(queue).observe(waited.as_secs_f64());
        metrics.work_seconds.get_or_create(queue).observe(took.as_secs_f64());
    }

    fn count(&self, result: &str, reconciles: u64) {
        let labels = [self.controller.clone(), vec![("result", result.to_owned())]].concat();
        self.metrics.reconciles.get_or_create(&labels).inc_by(reconciles);
    }
}

/// The ages of the reconciles in progress, in seconds.
fn ages(phases: &[TaskPhase]) -> impl Iterator<Item = usize> {
    phases.iter().filter_map(|phase| match phase {
        TaskPhase::Running(since) => since.elapsed().as_secs().try_into().ok(),
        TaskPhase::Idle | TaskPhase::Queued => None,
    })
}

fn creation_times(kind: &Resource, cache: &Cache<Instance>) -> Vec<(Labels, i64)> {
    let series = cache.filter(|_| true).into_iter().filter_map(|instance| {
        let object = &instance.json;
        let labels = [
            ("group", &*kind.group),
            ("kind", &kind.kind),
            ("name", object.name()),
            ("namespace", object.namespace()),
            ("version", &kind.version),
        ];
        let created: Timestamp = object.text("/metadata/creationTimestamp").parse().ok()?;
        Some((labels.map(|(key, value)| (key, value.to_owned())).into(), created.as_second()))
    });
    series.collect()
}
