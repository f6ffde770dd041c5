//! The controllers: thin layers that turn resources into calls on the crates below, and results into status.
//!
//! [`run`] takes the Lease and runs every controller until it is lost or the process is told to stop.
//! Each controller is a [`controller::Reconciler`]: a watch fills a cache, changes and wake-ups queue
//! passes, and a bounded number of passes run at once, never two for one resource.

mod catalogue;
mod chart_operator;
mod controller;
mod guard;
pub mod helm_operator;
mod instances;
mod member;
pub mod monitor;
mod package;
mod release;
mod repository;
mod settings;
mod upgrade;

use std::sync::Arc;

use windlass_cluster::{ApiError, Cluster, Leadership, LeaseOutcome};

use crate::catalogue::Catalogue;
use crate::chart_operator::ChartOperators;
use crate::controller::{Controller, UNLIMITED};
use crate::guard::Guard;
use crate::member::{ClusterConnections, Members};
use crate::package::Packages;
pub use crate::release::{ExecutorPod, ExecutorSettings, execute};
use crate::release::{Peers, ReleaseReconciler};
use crate::repository::Repositories;
pub use crate::settings::Settings;
use crate::upgrade::Upgrades;

/// Why the operator stopped before it was told to.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The cluster could not be asked what it serves.
    #[error("cannot reach the cluster")]
    Unreachable(#[source] ApiError),
    /// The cluster lacks our resource types.
    #[error(
        "the cluster does not serve windlass.dev\nhint: run `windlass manifests --api-only | kubectl apply --server-side -f -`"
    )]
    NotInstalled,
    /// The Lease could not be read or written.
    #[error("cannot take the Lease")]
    Lease(#[source] ApiError),
    /// Another process may hold the Lease by now.
    #[error("the Lease could not be renewed, so this operator has stopped writing")]
    LeaseLost,
}

/// What every controller shares.
pub(crate) struct Context {
    /// Fenced: it writes only while the Lease is held.
    pub(crate) cluster: Cluster,
    pub(crate) settings: Settings,
    pub(crate) guard: Guard,
    pub(crate) catalogue: Arc<Catalogue>,
    pub(crate) links: ClusterConnections,
}

/// Runs the operator until `stop` completes. Work in progress is dropped where it stands: every step is
/// recorded before it is taken, so the next leader carries on from there.
pub async fn run(cluster: &Cluster, settings: Settings, stop: impl Future<Output = ()>) -> Result<(), Error> {
    let mut stop = std::pin::pin!(stop);
    let monitor = settings.monitor.clone();
    let cluster = &monitor.observe(cluster);
    let leadership = tokio::select! {
        leadership = lead(cluster, &settings) => leadership?,
        () = &mut stop => return Ok(()),
    };
    tracing::info!(holder = settings.lease.holder, "holding the Lease");
    monitor.set_leader(true);
    let cluster = cluster.behind(leadership.fence());
    match leadership.during(Box::pin(controllers(cluster, settings)), stop).await {
        LeaseOutcome::Done(()) | LeaseOutcome::Stopped => Ok(()),
        LeaseOutcome::Lost => Err(Error::LeaseLost),
    }
}

async fn lead(cluster: &Cluster, settings: &Settings) -> Result<Leadership, Error> {
    // CRDs that were applied a moment ago take a little while to be served.
    for _ in 0..50 {
        let apis =
            cluster.discovery().no_older_than(std::time::Duration::ZERO).await.map_err(Error::Unreachable)?;
        if apis.preferred(windlass_api::GROUP, "Release") != windlass_cluster::Served::No {
            // One that stands by is ready too, or no rolling update could finish.
            settings.monitor.set_ready(true);
            return Leadership::acquire(cluster, settings.lease.clone()).await.map_err(Error::Lease);
        }
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
    }
    Err(Error::NotInstalled)
}

async fn controllers(cluster: Cluster, settings: Settings) {
    let repositories = Controller::new();
    let packages = Controller::new();
    let releases = Controller::new();
    let catalogue = Catalogue::new(&cluster, &settings, repositories.handle(), packages.handle());
    let context = Arc::new(Context {
        cluster,
        settings,
        guard: Guard::default(),
        catalogue,
        links: ClusterConnections::default(),
    });
    let uploads = Packages::new(&context);
    let groups = Controller::new();
    let members = Controller::new();
    let fleet = Members::new(&context, members.handle());
    let installs =
        ReleaseReconciler::new(&context, Peers { releases: releases.handle(), groups: groups.handle() });
    let of_releases = installs.installer(releases.handle());
    let of_groups = installs.installer(groups.handle());
    tokio::join!(
        context.guard.watch(&context),
        context.cluster.discovery().follow_changes(),
        context.catalogue.keep_tidy(),
        repositories.run(&context, repository::WORKERS, Repositories::new(&context)),
        packages.run(&context, package::WORKERS, Arc::clone(&uploads)),
        uploads.keep_listed(),
        members.run(&context, UNLIMITED, fleet),
        releases.run(&context, UNLIMITED, of_releases),
        groups.run(&context, UNLIMITED, of_groups),
        Controller::new().run(&context, UNLIMITED, Upgrades::new(&context)),
        installs.watch_pauses(),
        ChartOperators::new(&context, &installs).run(),
        installs.watch_members(),
    );
}
