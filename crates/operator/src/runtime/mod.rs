//! The controller runtime, for our own kinds and for kinds that are known only at run time.
//!
//! ```text
//! watch ─► Controller's cache ─► a task for each object ─► a worker ─► Reconciler::reconcile
//!                                        ▲                                   │
//!                       enqueue, requeue or back-off                         ▼
//!                                                     Patcher ─► status, finalizers ─► Events, metrics
//! ```
//!
//! To serve a new kind, implement [`Kind`] for its type and [`Reconciler`] for its logic, and run a [`Controller`] with
//! them in `lib.rs`.
//!
//! The runtime guarantees that an object has one reconcile at a time, that all enqueues during a reconcile cause just
//! one more, and that a reconcile never sees an object older than the last write to it. A reconcile may be dropped at
//! any `await`.

mod cache;
mod controller;
mod decoded;
mod events;
mod kind;
mod metrics;
mod patcher;
mod reconciler;
mod task;
mod transitions;
mod undecodable;
mod write_error;

use std::sync::Arc;
use std::time::Duration;

use windlass_cluster::Cluster;

pub(crate) use self::cache::{Cache, TaskPhase};
pub(crate) use self::controller::{Controller, Selection};
pub(crate) use self::decoded::Decoded;
use self::events::EventRecorder;
pub(crate) use self::kind::{Kind, ObjectKey, StaticKind};
use self::metrics::Metrics;
pub(crate) use self::metrics::resource_labels;
pub(crate) use self::patcher::Patcher;
pub(crate) use self::reconciler::{Action, Reconciler, Request};
pub(crate) use self::transitions::Transition;
use crate::monitor::Monitor;

/// The field manager of the operator's writes to its own resources.
pub(crate) const MANAGER: &str = "windlass";

/// What all controllers of one process share.
pub(crate) struct Runtime {
    cluster: Cluster,
    events: EventRecorder,
    metrics: Metrics,
    /// The longest delay after a failed reconcile.
    max_backoff: Duration,
}

impl Runtime {
    pub(crate) fn new(cluster: &Cluster, monitor: &Monitor, max_backoff: Duration) -> Arc<Self> {
        let metrics = Metrics::register(monitor, cluster.watch_health());
        let events = EventRecorder::new(cluster.own(), metrics.events.clone());
        Arc::new(Self { cluster: cluster.clone(), events, metrics, max_backoff })
    }
}
