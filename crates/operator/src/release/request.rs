//! What the engine is asked for one pass, and who answers its questions during it.

use std::time::Duration;

use async_trait::async_trait;
use kube::ResourceExt;
use windlass_api::annotations::{APPROVE, INSTANCE_KIND, PRUNE, RETRY, ROLLBACK, TEST};
use windlass_api::release::{Origin, State};
use windlass_api::{Progress, Reason, ReconcileError};
use windlass_cluster::{Client, Severity};
use windlass_release::{
    Content, Goal, Inputs, Outcome, Owner, Policy, ReconcileContext, Request, Requests, Secrets,
    UnmanagedRelease,
};

use super::executor::Jobs;
use super::kinds::{Installable, Peer};
use super::order::Settling;
use super::values_sources::ValuesSources;
use super::{FINALIZER, Place, ReleaseReconciler, Report, Work};

impl ReleaseReconciler {
    pub(super) fn request(&self, release: &impl Installable, actor: Client, goal: Goal) -> Request {
        let asked =
            |key: &str| release.annotations().get(key).filter(|value| !value.trim().is_empty()).cloned();
        let observed = release.common().status.and_then(|status| status.observed_generation);
        let max_backoff = self.context.settings.max_backoff;
        let stale_after = self.context.settings.stale_after;
        Request {
            name: release.release_name(),
            owner: Owner { address: release.address(), uid: release.uid().unwrap_or_default() },
            actor,
            policy: release.policy(Policy { max_backoff, stale_after, ..Policy::default() }),
            goal,
            asks: Requests {
                retry: asked(RETRY),
                rollback: asked(ROLLBACK),
                test: asked(TEST),
                prune: asked(PRUNE),
                approve: asked(APPROVE),
                spec_changed: observed != release.meta().generation,
            },
        }
    }

    /// The inputs, or how the release stands without them.
    pub(super) async fn inputs(
        &self,
        release: &impl Installable,
        place: &Place,
        work: &mut Work,
    ) -> Result<Inputs, Outcome> {
        let mut secrets = Secrets::default();
        let gathered = release.inputs(&self.context, place, work, &mut secrets).await;
        let fault = match self.check_for_cycle(&release.common()).and(gathered) {
            Ok(inputs) => {
                work.failures = 0;
                return Ok(inputs);
            }
            Err(fault) => ReconcileError { message: secrets.message(&fault.message), ..fault },
        };
        if matches!(fault.reason, Reason::Syncing | Reason::Uploading) {
            return Err(Outcome::new(Progress::Reconciling, fault.reason, fault.message));
        }
        if !fault.transient {
            return Err(fault.into());
        }
        let pause = Duration::from_secs(1 << work.failures.min(20)).min(self.context.settings.max_backoff);
        work.failures = work.failures.saturating_add(1);
        Err(Outcome::from(fault).requeue_after(pause))
    }
}

/// The engine's host for one pass over one resource.
pub(super) struct Stage<'a, R> {
    pub(super) installs: &'a ReleaseReconciler,
    pub(super) report: &'a Report<'a, R>,
    pub(super) place: &'a Place,
    pub(super) settling: &'a Settling,
    pub(super) sources: &'a ValuesSources,
    pub(super) jobs: &'a Jobs<'a, R>,
}

#[async_trait]
impl<R: Installable> ReconcileContext for Stage<'_, R> {
    async fn save(&self, state: &State, outcome: &Outcome) -> Result<(), ReconcileError> {
        self.report.show(Some(state), outcome).await
    }

    async fn record_event(&self, severity: Severity, reason: Reason, message: &str) {
        self.report.record_event(severity, reason, message).await;
    }

    async fn load(&self, origin: &Origin) -> Result<Content, ReconcileError> {
        self.report.release().load(&self.installs.context, self.place, origin).await
    }

    async fn hold(&self, is_upgrade: bool) -> Option<Outcome> {
        let release = self.report.release().common();
        let namespace = release.key().namespace;
        // Its sources of values are being deleted, one by one.
        if self.installs.pauses.is_terminating(&namespace) {
            let message = format!("Namespace {namespace} is being deleted, so the release is not changed");
            return Some(Outcome::new(Progress::Reconciling, Reason::Paused, message));
        }
        let values_from = self.report.with_latest(|latest| Some(latest.common().status?.values_from.clone()));
        if let Some(waiting) =
            self.sources.hold(self.report.release(), &values_from.unwrap_or_default(), is_upgrade)
        {
            return Some(waiting);
        }
        let waiting = self.installs.wait_for_dependencies(&release, &self.place.home, self.settling).await;
        waiting.or_else(|| is_upgrade.then(|| self.installs.turns.take(release.key())).flatten())
    }

    async fn delegate(&self, state: &State) -> Result<Option<Outcome>, ReconcileError> {
        self.jobs.roll_out(state).await
    }

    fn vouches_for(&self, revision: u32) -> bool {
        self.jobs.has_rolled_out(revision)
    }

    fn home(&self) -> Option<Client> {
        Some(self.place.home.clone())
    }

    /// The kinds of instances are served later than ours, so no cache could say that one does not exist.
    fn find_other_owner(&self, stranger: &UnmanagedRelease<'_>) -> Option<String> {
        let kind = stranger.labels[INSTANCE_KIND].as_str()?;
        Some(format!("an instance of {kind}, by the label {INSTANCE_KIND} on its record"))
    }

    fn has_manual_approval(&self, release: &str) -> bool {
        let member = self.report.release().common().member();
        let is_it = |other: &dyn Peer| {
            let common = other.common();
            let name = other.release_name();
            common.is_manual
                && common.member() == member
                && release == format!("{}/{}", name.storage_namespace, name.name)
        };
        !self.installs.peers.filter(is_it).is_empty()
    }

    fn find_owner(&self, token: &str) -> Option<String> {
        let ours = self.report.release().release_name();
        let is_owner = |other: &dyn Peer| {
            let name = other.release_name();
            let metadata = other.common().metadata;
            // One that has let its release go may still wait for the garbage collector.
            let has_let_go = metadata.deletion_timestamp.is_some()
                && metadata.finalizers.iter().flatten().all(|finalizer| finalizer != FINALIZER);
            (name.name == ours.name && name.storage_namespace == ours.storage_namespace)
                && !has_let_go
                && Owner::token(&other.common().key().address()) == token
        };
        self.installs.peers.filter(is_owner).first().map(|owner| owner.common().key().to_string())
    }
}
