//! Which cluster a release is on, and who acts for it there.

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use windlass_api::annotations::{SUSPEND, is_on};
use windlass_api::{Reason, ReconcileError};
use windlass_cluster::Client;
use windlass_release::{AbandonTimer, Outcome, Policy};

use super::ReleaseReconciler;
use super::kinds::Installable;
use super::report::{self, Report};
use crate::member::ClusterConnection;

/// Nothing wakes a release when it is granted a right.
const RECHECK: Duration = Duration::from_secs(10);

/// The means to act for one release.
pub(crate) struct Place {
    /// The cluster that it is installed on.
    pub(super) link: Arc<ClusterConnection>,
    /// Its identity on that cluster.
    pub(super) actor: Client,
    /// Its identity on the hub, where its inputs are.
    pub(super) home: Client,
}

/// Why nothing is done for a release.
pub(super) enum Blocked {
    /// The hub says so.
    AtHome(Outcome),
    /// Its member cluster cannot be used.
    Away(ReconcileError),
    /// Its member cluster has not had its first check, and wakes it after that.
    Unchecked,
}

impl From<ReconcileError> for Blocked {
    fn from(fault: ReconcileError) -> Self {
        Self::AtHome(fault.into())
    }
}

impl ReleaseReconciler {
    pub(super) async fn place(&self, release: &impl Installable) -> Result<Place, Blocked> {
        let resting = |reason, why| Blocked::AtHome(report::resting(reason, why));
        if is_on(release.annotations(), SUSPEND) {
            return Err(resting(Reason::Suspended, format!("the annotation {SUSPEND} is set")));
        }
        if let Some(why) = self.pauses.of(release) {
            return Err(resting(Reason::Paused, why));
        }
        self.context.guard.in_force()?;
        let nobody = || {
            ReconcileError::terminal(
                Reason::NoIdentity,
                "it has no requester to act as: set spec.serviceAccountName",
            )
        };
        let common = release.common();
        let identity = common.identity().ok_or_else(nobody)?;
        let home = self.context.cluster.acting_as(&identity);
        let Some(member) = common.member() else {
            return Ok(Place { link: Arc::clone(&self.hub), actor: home.clone(), home });
        };
        let link = match self.context.links.get(&self.context, &member, &home).await {
            Ok(link) => link.ok_or(Blocked::Unchecked)?,
            Err(fault) if fault.reason == Reason::Paused => return Err(resting(fault.reason, fault.message)),
            Err(fault) => return Err(Blocked::Away(fault)),
        };
        link.check_is(common.status.and_then(|status| status.cluster_id.as_deref()))
            .map_err(Blocked::Away)?;
        let actor = link.actor(&identity, common.service_account_name.is_some()).map_err(Blocked::Away)?;
        Ok(Place { link, actor, home })
    }

    /// Says why a release's member cannot be used. A deleted release waits for it only so long.
    pub(super) async fn wait_for_member(
        &self,
        report: &Report<'_, impl Installable>,
        fault: ReconcileError,
        impasse: &mut AbandonTimer,
    ) -> Result<Option<Duration>, ReconcileError> {
        let release = report.release();
        let pause = RECHECK.min(self.context.settings.max_backoff);
        let Some(status) = release.common().status.filter(|_| release.meta().deletion_timestamp.is_some())
        else {
            let again = (fault.reason == Reason::Forbidden).then_some(pause);
            return report.show(None, &fault.into()).await.map(|()| again);
        };
        let patience = release.policy(Policy::default()).abandon_after;
        match impasse.face(&fault, patience, &release.release_name(), &status.state) {
            Ok(abandoned) => report.finish(&abandoned).await.map(|()| None),
            Err(waiting) => report.show(None, &waiting.into()).await.map(|()| Some(pause.min(patience))),
        }
    }
}
