//! A replacement for operator-sdk's Helm operator, as a library.
//!
//! Each instance of a [`Watch`]'s kind is one release of its chart, with the instance's name and namespace, and
//! its `spec` as the values. All is done with the process's own rights, and no resource of Windlass is needed.
//! The example `helm_operator` runs one with a callback.

mod annotations;
mod callback;
mod diff;
mod metrics;
mod overrides;
mod reconciler;
mod report;
mod selector;
mod state_store;
mod status;
mod watches;

use std::sync::Arc;
use std::time::Duration;

use windlass_cluster::{Cluster, Leadership, LeaseOutcome, LeaseSettings, Resource, Served};
pub use windlass_release::Snapshot;
use windlass_release::{Engine, WatchScope, Writer};
use windlass_task::{Backoff, Workers};

pub use self::annotations::parse_bool;
pub use self::callback::{Callback, CallbackError, Done, Step};
use self::metrics::Metrics;
use self::reconciler::{MAX_BACKOFF, SdkReconciler};
pub use self::watches::{Watch, WatchesError};
use crate::Error;
use crate::monitor::Monitor;
use crate::runtime::{Cache, Controller, Runtime, Selection};

/// What to serve, and how.
#[derive(Clone)]
pub struct Settings {
    /// The kinds and their charts.
    pub watches: Vec<Watch>,
    /// The namespaces to serve. None stands for all.
    pub namespaces: Vec<String>,
    /// The namespace of the releases of cluster-scoped instances.
    pub release_namespace: String,
    /// The time between reconciles of an instance that has not changed. Zero turns the timer off.
    pub reconcile_period: Duration,
    /// How long each hook may take.
    pub hook_timeout: Duration,
    /// How many reconciles may run at once for each kind.
    pub workers: usize,
    /// The Lease to hold, if several replicas run.
    pub lease: Option<LeaseSettings>,
    /// Whether Events leave out the values of all overrides, and not only the secret ones.
    pub suppress_override_values: bool,
    /// What to call after each install, upgrade and reconcile.
    pub callback: Option<Callback>,
    /// Where the metrics go.
    pub monitor: Monitor,
}

impl Settings {
    /// operator-sdk's defaults.
    pub fn new(watches: Vec<Watch>) -> Self {
        Self {
            watches,
            namespaces: Vec::new(),
            release_namespace: "default".to_owned(),
            reconcile_period: Duration::from_mins(1),
            hook_timeout: Duration::from_mins(30),
            workers: std::thread::available_parallelism().map_or(1, usize::from),
            lease: None,
            suppress_override_values: false,
            callback: None,
            monitor: Monitor::default(),
        }
    }
}

/// Serves the kinds until `stop` completes. Reconciles in progress are then dropped, and the next process
/// carries on.
pub async fn run(cluster: &Cluster, settings: Settings, stop: impl Future<Output = ()>) -> Result<(), Error> {
    let metrics = Metrics::register(&settings.monitor);
    let work = async {
        cluster.discovery().no_older_than(Duration::ZERO).await.map_err(Error::Unreachable)?;
        settings.monitor.set_ready(true);
        let Some(lease) = settings.lease.clone() else { return Ok(None) };
        Leadership::acquire(cluster, lease).await.map(Some).map_err(Error::Lease)
    };
    let mut stop = std::pin::pin!(stop);
    let leadership = tokio::select! {
        leadership = work => leadership?,
        () = &mut stop => return Ok(()),
    };
    settings.monitor.set_leader(true);
    let cluster =
        leadership.as_ref().map_or_else(|| cluster.clone(), |leadership| cluster.behind(leadership.fence()));
    let work = serve(&cluster, Arc::new(settings), &metrics);
    let Some(leadership) = leadership else {
        futures::future::select(Box::pin(work), stop).await;
        return Ok(());
    };
    match leadership.during(work, stop).await {
        LeaseOutcome::Done(()) | LeaseOutcome::Stopped => Ok(()),
        LeaseOutcome::Lost => Err(Error::LeaseLost),
    }
}

async fn serve(cluster: &Cluster, settings: Arc<Settings>, metrics: &Metrics) {
    let lease = settings.lease.clone().unwrap_or_else(|| LeaseSettings::new("helm-operator"));
    let writer = Writer { lease: format!("{}/{}", lease.namespace, lease.name), holder: lease.holder };
    let reach =
        WatchScope { objects_by_namespace: !settings.namespaces.is_empty(), metadata_by_namespace: true };
    let engine = Arc::new(Engine::with_scope(cluster, writer, reach));
    let runtime = Runtime::new(cluster, &settings.monitor, MAX_BACKOFF);
    let workers = settings.workers.max(1);
    let kinds = settings.watches.iter().map(async |watch| {
        let resource = resource_of(cluster, watch).await;
        tracing::info!(apiVersion = watch.api_version(), kind = watch.kind, "Watching resource");
        let cache = Cache::default();
        let reconciler = Arc::new(SdkReconciler {
            watch: watch.clone(),
            settings: Arc::clone(&settings),
            engine: Arc::clone(&engine),
            client: cluster.own(),
            workers: Workers::unreserved(workers),
            meter: metrics.meter(&resource, &cache, workers),
        });
        let selection = Selection { namespaces: settings.namespaces.clone(), labels: watch.selector.clone() };
        Controller {
            runtime: Arc::clone(&runtime),
            resource,
            selection,
            cache,
            reconciler,
            metrics_label: None,
        }
        .run()
        .await;
    });
    futures::future::join_all(kinds).await;
    std::future::pending::<()>().await;
}

/// A CRD may be applied after its operator has started.
async fn resource_of(cluster: &Cluster, watch: &Watch) -> Arc<Resource> {
    let mut backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(10));
    loop {
        let delay = backoff.next_delay();
        if let Ok(apis) = cluster.discovery().no_older_than(delay).await
            && let Served::Yes(resource) = apis.exact(&watch.api_version(), &watch.kind)
        {
            return resource;
        }
        tracing::warn!(apiVersion = watch.api_version(), kind = watch.kind, "waiting for the kind's CRD");
        tokio::time::sleep(delay).await;
    }
}
