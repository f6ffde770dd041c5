//! One move of an upgrade, from the phase that its status is in.

mod begin;
mod cancel;
mod finish;
mod hindrance;
mod node;
mod nodes;
mod report;
mod retry;
mod snapshot;

use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::ResourceExt;
use serde_json::Value;
use tokio::sync::OnceCell;
use windlass_api::ReconcileError;
use windlass_api::annotations::is_on;
use windlass_api::cluster_upgrade::{
    CANCEL, ClusterUpgrade, ClusterUpgradeStatus as Status, FIRST_UID, Phase,
};

pub use self::report::Report;
use self::report::{SOON, halt};
use crate::binaries::BinaryCache;
use crate::host::{Connections, Credentials, Host};
use crate::{Site, Version, lock, order};

const STEP_TIMEOUT: Duration = Duration::from_mins(10);
/// What a step is given after a restart, even if its time ran out while no operator was there.
const GRACE: Duration = Duration::from_mins(2);

/// What is kept between moves. Losing it costs only time.
pub struct Memory {
    pub(crate) depot: BinaryCache,
    connections: Connections,
    since: Instant,
}

impl Default for Memory {
    fn default() -> Self {
        Self { depot: BinaryCache::default(), connections: Connections::default(), since: Instant::now() }
    }
}

/// Makes one move, and records it in `status`, which must be saved before the next.
pub async fn advance(site: &Site, upgrade: &ClusterUpgrade, status: &mut Status, memory: &Memory) -> Report {
    let version = match Version::target(&upgrade.spec.version) {
        Ok(version) => version,
        Err(fault) => return fault.into(),
    };
    let first_uid = upgrade.annotations().get(FIRST_UID).cloned().unwrap_or_default();
    let name = || format!("{}/{}/{first_uid}", site.namespace, upgrade.name_any());
    let holder = status.holder.clone().unwrap_or_else(name);
    let uid = upgrade.uid().unwrap_or_default();
    let pass = Pass {
        site,
        upgrade,
        version,
        memory,
        claim: if uid == first_uid { holder.clone() } else { format!("{holder}/{uid}") },
        holder,
        run: status.run.clone().unwrap_or_default(),
        credentials: OnceCell::new(),
    };
    memory.depot.forget_failures().await;
    let report = pass.make(status).await.unwrap_or_else(Report::from);
    let settled = status.nodes.iter().filter(|node| order::is_settled(node)).count();
    status.progress = (!status.nodes.is_empty()).then(|| format!("{settled}/{}", status.nodes.len()));
    report
}

struct Pass<'a> {
    site: &'a Site,
    upgrade: &'a ClusterUpgrade,
    version: Version,
    memory: &'a Memory,
    /// The name on cordons and on a pause, which a copy from a backup shares with its original.
    holder: String,
    /// The name on the lock, which it does not.
    claim: String,
    run: String,
    credentials: OnceCell<Result<Credentials, ReconcileError>>,
}

impl Pass<'_> {
    async fn make(&self, status: &mut Status) -> Result<Report, ReconcileError> {
        if self.is_cancelled() {
            return self.cancel(status).await;
        }
        if let Some(report) = self.retry_if_asked(status).await? {
            return Ok(report);
        }
        if let Some(why) = status.halt.as_ref().filter(|_| status.phase != Phase::Preflight) {
            return Ok(Report::halted(why));
        }
        if matches!(status.phase, Phase::Snapshot | Phase::Nodes) && !self.has_lock().await? {
            self.abandon_nodes(status).await?;
            return Ok(halt(status, format!("the lock, {}, was taken from this upgrade", lock::address())));
        }
        match status.phase {
            Phase::Preflight => self.plan(status).await,
            Phase::Restored => Ok(Report::restored()),
            Phase::Preparing => self.prepare(status).await,
            Phase::Snapshot => self.snapshot(status).await,
            Phase::Nodes => self.upgrade_nodes(status).await,
            Phase::Finishing | Phase::Succeeded => self.finish(status).await,
            Phase::Cancelled => self.cancel(status).await,
        }
    }

    fn is_cancelled(&self) -> bool {
        self.upgrade.metadata.deletion_timestamp.is_some() || is_on(self.upgrade.annotations(), CANCEL)
    }

    async fn has_lock(&self) -> Result<bool, ReconcileError> {
        Ok(lock::holder(&self.site.target).await?.as_ref() == Some(&self.claim))
    }

    fn step_timeout(&self) -> Duration {
        self.upgrade.spec.step_timeout.map_or(STEP_TIMEOUT, |it| it.0)
    }

    fn is_overdue(&self, since: Option<&MicroTime>, limit: Duration) -> bool {
        age(since) > limit && self.memory.since.elapsed() > limit.min(GRACE)
    }

    async fn host<'a>(&'a self, node: &'a Value) -> Result<Host<'a>, ReconcileError> {
        let spec = &self.upgrade.spec;
        let credentials =
            self.credentials.get_or_init(|| Credentials::read(self.site, &spec.ssh.secret_name)).await;
        let credentials = credentials.as_ref().map_err(ReconcileError::clone)?;
        Ok(Host {
            node,
            spec,
            version: self.version,
            run: &self.run,
            credentials,
            connections: &self.memory.connections,
        })
    }
}

fn age(since: Option<&MicroTime>) -> Duration {
    since.and_then(|since| Timestamp::now().duration_since(since.0).try_into().ok()).unwrap_or_default()
}
