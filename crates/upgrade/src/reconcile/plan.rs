//! The `Preflight` phase: runs the checks and saves the list of nodes. It changes nothing in the cluster.

use jiff::Timestamp;
use tracing::debug;
use windlass_api::cluster_upgrade::{ClusterUpgrade, UpgradePhase};
use windlass_api::{Reason, ReconcileError};

use super::blocker::{self, Blocker};
use super::{POLL_INTERVAL, Status, UpgradeReport};
use crate::lock::{self, Lock};
use crate::{UpgradeCache, UpgradeContext, Version, join_some, preflight};

const MAX_WARNINGS: usize = 100;

pub(super) struct RunPreflight<'a> {
    pub(super) context: &'a UpgradeContext,
    pub(super) upgrade: &'a ClusterUpgrade,
    pub(super) version: Version,
    pub(super) holder: &'a str,
    pub(super) lock: &'a Lock<'a>,
    pub(super) cache: &'a UpgradeCache,
}

impl RunPreflight<'_> {
    pub(super) async fn run(&self, status: &mut Status) -> Result<UpgradeReport, ReconcileError> {
        let generation = self.upgrade.metadata.generation;
        if status.observed_generation != generation {
            status.halt = None;
        }
        if let Some(why) = &status.halt {
            debug!("not repeating the failed preflight, because the spec is unchanged");
            return Ok(preflight_failed(why));
        }
        if let Some(other) = self.lock.holder().await?.filter(|other| *other != self.lock.identity) {
            debug!(other, "waiting, because another upgrade holds the lock");
            let message = format!("the upgrade {other} holds {}", lock::address());
            return Ok(UpgradeReport::waiting(Reason::Locked, message, 5 * POLL_INTERVAL));
        }
        // The checks run once before waiting for the window, to report problems early, and again when it opens.
        let blocker = match blocker::schedule(self.upgrade)? {
            Some(blocker) if matches!(blocker, Blocker::Suspended) || awaits_window(status, generation) => {
                debug!(?blocker, "postponing the preflight checks");
                return Ok(blocker.into());
            }
            other => other,
        };
        let plan = preflight(self.context, &self.upgrade.spec, self.cache).await?;
        let failures = plan.messages(true);
        status.warnings = plan.messages(false).into_iter().take(MAX_WARNINGS).collect();
        if !failures.is_empty() {
            // An upgrade that was refused must not start by itself later, when nobody expects it.
            debug!(failures = failures.len(), "halting, because preflight checks failed");
            return Ok(preflight_failed(status.halt.insert(join_some(&failures, "\n"))));
        }
        status.nodes = plan.nodes;
        status.cluster_api = plan.cluster_api;
        if let Some(blocker) = blocker {
            debug!(?blocker, "the preflight checks passed, but the upgrade may not start yet");
            return Ok(blocker.into());
        }
        debug!(nodes = status.nodes.len(), "starting, because the preflight checks passed");
        status.holder = Some(self.holder.to_owned());
        status.run = Some(format!("{}-{}", self.version, Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ")));
        status.phase = UpgradePhase::Preparing;
        Ok(UpgradeReport::advanced("preflight has passed"))
    }
}

/// Whether an earlier reconcile of this generation passed the checks and then waited for the window. The `Ready`
/// condition is the only place where the status stores that.
fn awaits_window(status: &Status, generation: Option<i64>) -> bool {
    status.conditions.get("Ready").is_some_and(|ready| {
        ready.reason == Reason::OutsideWindow.to_string() && ready.observed_generation == generation
    })
}

fn preflight_failed(why: &str) -> UpgradeReport {
    UpgradeReport { reason: Reason::PreflightFailed, ..UpgradeReport::halted(why) }
}
