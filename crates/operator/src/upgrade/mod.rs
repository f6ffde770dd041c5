//! The ClusterUpgrade controller: one move of [`windlass_upgrade`] in each pass, and then its record.

mod record;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use parking_lot::Mutex;
use serde_json::json;
use windlass_api::annotations::RETRY;
use windlass_api::cluster_upgrade::{ClusterUpgradeStatus, FIRST_UID, Phase};
use windlass_api::{ClusterUpgrade, Conditions, Reason, ReconcileError};
use windlass_cluster::ApiError;
use windlass_upgrade::{Memory, Site, advance};

use crate::controller::{Kind, MANAGER, Reconciler, set_finalizer, typed};
use crate::{Context, member};

/// Deleting an upgrade cancels it, which takes the operator.
const FINALIZER: &str = "windlass.dev/cancel-upgrade";
const AFTER_AN_ERROR: Duration = Duration::from_secs(2);

pub(crate) struct Upgrades {
    context: Arc<Context>,
    /// By UID, for as long as an upgrade is on its way.
    memories: Mutex<HashMap<Option<String>, Arc<Memory>>>,
}

impl Reconciler for Upgrades {
    type Kind = ClusterUpgrade;

    async fn reconcile(&self, cached: Arc<ClusterUpgrade>) -> Option<Duration> {
        // The API server is expected to be away at times.
        let again = self.pass(&cached).await.unwrap_or(Some(AFTER_AN_ERROR));
        if again.is_none() {
            self.memories.lock().remove(&cached.uid());
        }
        again
    }

    fn changed(&self, old: Option<&ClusterUpgrade>, new: Option<&ClusterUpgrade>) {
        if let Some(old) = old.filter(|old| new.is_none_or(|new| new.uid() != old.uid())) {
            self.memories.lock().remove(&old.uid());
        }
    }

    /// An upgrade that has begun may have cordoned nodes and paused releases, which only cancelling it undoes.
    fn may_orphan(upgrade: &serde_json::Value) -> bool {
        upgrade["status"]["holder"].is_null()
    }

    fn conditions(upgrade: &ClusterUpgrade) -> Option<&Conditions> {
        upgrade.status.as_ref().map(|status| &status.conditions)
    }
}

impl Upgrades {
    pub(crate) fn new(context: &Arc<Context>) -> Arc<Self> {
        Arc::new(Self { context: Arc::clone(context), memories: Mutex::default() })
    }

    async fn pass(&self, cached: &ClusterUpgrade) -> Result<Option<Duration>, ApiError> {
        let own = self.context.cluster.own();
        // The cache may not have the last move yet.
        let live = own.fetch(&cached.address()).await?;
        let mut upgrade: ClusterUpgrade = typed(live)?;
        let mut status = own_status(&upgrade);
        let is_deleted = upgrade.metadata.deletion_timestamp.is_some();
        let has_finalizer = upgrade.finalizers().iter().any(|name| name == FINALIZER);
        if matches!(status.phase, Phase::Succeeded | Phase::Cancelled)
            || (is_deleted && status.holder.is_none())
        {
            if has_finalizer {
                set_finalizer(&own, &upgrade, FINALIZER, false).await?;
            }
            return Ok(None);
        }
        if !is_deleted && !has_finalizer {
            upgrade = set_finalizer(&own, &upgrade, FINALIZER, true).await?;
        }
        if !upgrade.annotations().contains_key(FIRST_UID) {
            let stamp =
                json!({"metadata": {"uid": upgrade.uid(), "annotations": {FIRST_UID: upgrade.uid()}}});
            upgrade = typed(own.patch(&upgrade.address(), &stamp, MANAGER).await?)?;
        }
        let memory = Arc::clone(self.memories.lock().entry(upgrade.uid()).or_default());
        let report = match self.site(&upgrade).await {
            Ok(site) => advance(&site, &upgrade, &mut status, &memory).await,
            Err(fault) => fault.into(),
        };
        let has_ended = matches!(status.phase, Phase::Succeeded | Phase::Cancelled);
        record::save(&own, &upgrade, status, &report).await?;
        Ok(if has_ended { Some(Duration::ZERO) } else { report.again })
    }

    async fn site(&self, upgrade: &ClusterUpgrade) -> Result<Site, ReconcileError> {
        let context = &self.context;
        context.guard.in_force()?;
        let nobody = || {
            ReconcileError::terminal(
                Reason::NoIdentity,
                "it has no requester to act as: set spec.serviceAccountName",
            )
        };
        let identity = upgrade.identity().ok_or_else(nobody)?;
        let home = context.cluster.acting_as(&identity);
        let namespace = upgrade.namespace().unwrap_or_default();
        let target = if let Some(cluster) = &upgrade.spec.cluster {
            let key =
                member::Key::new(&cluster.name).within(cluster.namespace.as_ref().unwrap_or(&namespace));
            let unchecked = || {
                ReconcileError::transient(
                    Reason::ClusterUnreachable,
                    "its MemberCluster has not been checked yet",
                )
            };
            let link = context.links.get(context, &key, &home).await?.ok_or_else(unchecked)?;
            link.actor(&identity, upgrade.spec.service_account_name.is_some())?
        } else {
            home.clone()
        };
        // A member may be this very cluster.
        let own_pod =
            std::env::var("HOSTNAME").ok().map(|pod| (context.settings.lease.namespace.clone(), pod));
        Ok(Site { hub: context.cluster.clone(), home, namespace, target, own_pod })
    }
}

/// The status that was written for this very resource. A copy from a backup starts from nothing, and waits.
fn own_status(upgrade: &ClusterUpgrade) -> ClusterUpgradeStatus {
    let uid = upgrade.uid();
    let status = upgrade.status.clone().unwrap_or_default();
    if status.uid == uid {
        return status;
    }
    let first_uid = upgrade.annotations().get(FIRST_UID).or(status.uid.as_ref());
    let phase = if first_uid.is_some_and(|first| Some(first) != uid.as_ref()) {
        Phase::Restored
    } else {
        Phase::Preflight
    };
    let last_retry = upgrade.annotations().get(RETRY).cloned();
    ClusterUpgradeStatus { uid, phase, last_retry, ..ClusterUpgradeStatus::default() }
}
