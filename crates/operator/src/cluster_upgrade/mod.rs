//! The ClusterUpgrade reconciler. Each reconcile takes one step of [`windlass_upgrade`], and then saves the status.

mod status;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::api::ObjectMeta;
use windlass_api::annotations::RETRY;
use windlass_api::cluster_upgrade::{ClusterUpgradeStatus, FIRST_UID, UpgradePhase};
use windlass_api::{ClusterUpgrade, Conditions, ReconcileError};
use windlass_upgrade::{UpgradeCache, UpgradeContext, advance};

use crate::Context;
use crate::runtime::{Action, Decoded, Kind, ObjectKey, Reconciler, Request, Transition};

/// Deleting an upgrade cancels it, and only the operator can do that.
const FINALIZER: &str = "windlass.dev/cancel-upgrade";

impl Kind for ClusterUpgrade {
    type Status = ClusterUpgradeStatus;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn status(&self) -> Option<&ClusterUpgradeStatus> {
        self.status.as_ref()
    }

    fn conditions(status: &ClusterUpgradeStatus) -> Cow<'_, Conditions> {
        Cow::Borrowed(&status.conditions)
    }

    fn is_ready_event(transition: &Transition<'_, Self>) -> bool {
        transition.has_new_reason("Ready") || transition.before.phase != transition.after.phase
    }
}

pub(crate) struct UpgradeReconciler {
    context: Arc<Context>,
}

impl Reconciler for UpgradeReconciler {
    type Kind = ClusterUpgrade;
    type State = UpgradeCache;

    /// The API server is expected to be down at times, and the upgrade should continue soon after it is back.
    const MAX_BACKOFF: Duration = Duration::from_secs(2);

    async fn reconcile(
        &self,
        request: &Request<'_, ClusterUpgrade>,
        cache: &mut UpgradeCache,
    ) -> Result<Action, ReconcileError> {
        let patcher = request.patcher;
        // An upgrade restarts the API servers, so the watch may be down just when someone cancels it.
        let Some(Decoded::Whole(upgrade)) = patcher.reread().await? else { return Ok(Action::AwaitChange) };
        let mut status = own_status(&upgrade);
        if has_ended(&status) || (upgrade.is_deleted() && status.holder.is_none()) {
            *cache = UpgradeCache::default();
            return patcher.remove_finalizers(&[FINALIZER]).await.map(|()| Action::AwaitChange);
        }
        if !upgrade.is_deleted() {
            patcher.add_finalizer(FINALIZER).await?;
        }
        patcher.add_annotation(FIRST_UID, &upgrade.uid().unwrap_or_default()).await?;
        // Each write returns the newest object, which may show a cancellation that came meanwhile.
        let upgrade = patcher.latest();
        let report = match self.clusters(&upgrade).await {
            Ok(clusters) => advance(&clusters, &upgrade, &mut status, cache).await,
            Err(error) => error.into(),
        };
        let delay = if has_ended(&status) { Some(Duration::ZERO) } else { report.requeue_after };
        status::save(&self.context.cluster.own(), patcher, &upgrade, status, &report).await?;
        if delay.is_none() {
            *cache = UpgradeCache::default();
        }
        Ok(delay.into())
    }

    /// An upgrade that has begun may have cordoned nodes and paused releases, which only cancelling it undoes.
    fn may_orphan(upgrade: &serde_json::Value) -> bool {
        upgrade["status"]["holder"].is_null()
    }
}

fn has_ended(status: &ClusterUpgradeStatus) -> bool {
    matches!(status.phase, UpgradePhase::Succeeded | UpgradePhase::Cancelled)
}

impl UpgradeReconciler {
    pub(crate) fn new(context: &Arc<Context>) -> Arc<Self> {
        Arc::new(Self { context: Arc::clone(context) })
    }

    async fn clusters(&self, upgrade: &ClusterUpgrade) -> Result<UpgradeContext, ReconcileError> {
        let context = &self.context;
        let identity = context.trusted_identity(upgrade.identity())?;
        let hub_client = context.cluster.acting_as(&identity);
        let namespace = upgrade.key().namespace;
        let target = if let Some(cluster) = &upgrade.spec.cluster {
            let key = ObjectKey::new(cluster.namespace.as_ref().unwrap_or(&namespace), &cluster.name);
            let connection = context.members.get(context, &key, &hub_client).await?;
            connection.client(&identity, upgrade.spec.service_account_name.is_some())?
        } else {
            hub_client.clone()
        };
        // A member may be this very cluster.
        let own_pod =
            std::env::var("HOSTNAME").ok().map(|pod| (context.settings.lease.namespace.clone(), pod));
        Ok(UpgradeContext { hub: context.cluster.clone(), hub_client, namespace, target, own_pod })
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
        UpgradePhase::Restored
    } else {
        UpgradePhase::Preflight
    };
    let last_retry = upgrade.annotations().get(RETRY).cloned();
    ClusterUpgradeStatus { uid, phase, last_retry, ..ClusterUpgradeStatus::default() }
}
