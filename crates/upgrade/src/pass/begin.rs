//! The phases before any host is changed.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use windlass_api::cluster_upgrade::Phase;
use windlass_api::{Reason, ReconcileError};

use super::{Pass, Report, SOON, Status};
use crate::{lock, preflight, some_of};

const MOST_WARNINGS: usize = 100;

impl Pass<'_> {
    pub(super) async fn plan(&self, status: &mut Status) -> Result<Report, ReconcileError> {
        if status.observed_generation != self.upgrade.metadata.generation {
            status.halt = None;
        }
        if let Some(why) = &status.halt {
            return Ok(refused(why));
        }
        if let Some(other) = lock::holder(&self.site.target).await?.filter(|other| *other != self.claim) {
            let message = format!("the upgrade {other} holds {}", lock::address());
            return Ok(Report::waiting(Reason::Locked, message, 5 * SOON));
        }
        // The checks run once ahead of a wait, to tell of trouble early, and again when it is over.
        let restraint = self.restraint()?;
        let was_checked = |it: &Report| {
            let ready = status.conditions.get("Ready").filter(|ready| ready.reason == it.reason.to_string());
            ready.is_some_and(|ready| ready.observed_generation == self.upgrade.metadata.generation)
        };
        let restraint = match restraint {
            Some(report) if report.reason == Reason::Suspended || was_checked(&report) => return Ok(report),
            other => other,
        };
        let plan = preflight(self.site, &self.upgrade.spec, self.memory).await?;
        let blockers = plan.messages(true);
        status.warnings = plan.messages(false).into_iter().take(MOST_WARNINGS).collect();
        if !blockers.is_empty() {
            // What was refused now must not start by itself at some later hour.
            return Ok(refused(status.halt.insert(some_of(&blockers, "\n"))));
        }
        (status.nodes, status.cluster_api) = (plan.nodes, plan.cluster_api);
        if let Some(report) = restraint {
            return Ok(report);
        }
        status.holder = Some(self.holder.clone());
        status.run = Some(format!("{}-{}", self.version, Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ")));
        status.phase = Phase::Preparing;
        Ok(Report::moved("preflight has passed"))
    }

    pub(super) async fn prepare(&self, status: &mut Status) -> Result<Report, ReconcileError> {
        if !lock::take(&self.site.target, &self.claim).await? {
            status.phase = Phase::Preflight;
            return Ok(Report::moved("another upgrade took the lock first"));
        }
        if let Some(report) = self.keep_paused(status).await? {
            return Ok(report);
        }
        (status.phase, status.saving_since) = (Phase::Snapshot, Some(MicroTime(Timestamp::now())));
        Ok(Report::moved("the cluster is locked"))
    }
}

fn refused(why: &str) -> Report {
    Report { reason: Reason::PreflightFailed, ..Report::halted(why) }
}
