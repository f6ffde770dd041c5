//! Reporting a reconcile to the log, the callback, Events and status.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use tracing::Level;
use windlass_api::release::{Operation, Origin, State};
use windlass_api::{Progress, Reason, ReconcileError};
use windlass_cluster::Severity;
use windlass_release::{Content, Outcome, OutcomeKind, ReleaseCache, Snapshot};

use super::annotations::Annotations;
use super::reconciler::SdkReconciler;
use super::state_store::{StateStore, StoredState};
use super::status::{self, Failures};
use super::{Done, Step, diff};
use crate::instance::{Instance, InstanceContext, InstanceRelease, Reconciled, SDK_FINALIZERS};
use crate::runtime::Request;

/// What a reconcile has reported.
#[derive(Default)]
pub(super) struct Reported {
    pub(super) failures: Failures,
    pub(super) requeue_after: Option<Duration>,
}

pub(super) struct InstanceReporter<'a> {
    pub(super) reconciler: &'a SdkReconciler,
    pub(super) request: &'a Request<'a, Instance>,
    pub(super) release: InstanceRelease<'a>,
    pub(super) annotations: Annotations,
    pub(super) state_store: StateStore<'a>,
}

impl InstanceReporter<'_> {
    pub(super) async fn snapshot(
        &self,
        cache: &mut ReleaseCache,
    ) -> Result<Option<Arc<Snapshot>>, ReconcileError> {
        let InstanceRelease { patcher, name, client, .. } = &self.release;
        let engine = &self.reconciler.engine;
        Ok(engine.snapshot(name.clone(), patcher.owner(), client.clone(), cache).await?.map(Arc::new))
    }

    /// Reports the release to the log, the callback and status.
    pub(super) async fn report(
        &self,
        reconciled: &Reconciled,
        cache: &mut ReleaseCache,
        last_reported: &mut Option<Arc<Snapshot>>,
    ) -> Result<Reported, ReconcileError> {
        let InstanceRelease { patcher, name, .. } = &self.release;
        let settings = &self.reconciler.settings;
        let mut failures = Failures::of(reconciled, &patcher.object().json);
        let mut stored = self.state_store.get();
        let ready = reconciled.state.deployed().filter(|_| reconciled.outcome.progress == Progress::Ready);
        let mut deployed = None;
        let mut refusal = None;
        if let Some(entry) = ready {
            let is_unreported_revision = entry.record_digest != stored.reported;
            let step = match entry.operation {
                Operation::Install if is_unreported_revision => Step::Install,
                Operation::Upgrade if is_unreported_revision => Step::Upgrade,
                _ => Step::Reconcile,
            };
            let is_needed = settings.callback.is_some() || tracing::enabled!(Level::DEBUG);
            if is_unreported_revision
                || !status::is_deployed(&patcher.object().json["status"])
                || (is_needed && last_reported.is_none())
            {
                let changed =
                    || ReconcileError::transient(Reason::AnotherWriter, "the release has just changed");
                let snapshot = self.snapshot(cache).await?.filter(|found| found.revision == entry.revision);
                let snapshot = snapshot.ok_or_else(changed)?;
                log_change(step, last_reported.replace(Arc::clone(&snapshot)).as_deref(), &snapshot);
                deployed = Some((snapshot, entry.revision == 1 || entry.operation == Operation::Install));
            }
            match self.call_back(step, last_reported.clone()).await {
                Ok(()) => stored.reported.clone_from(&entry.record_digest),
                Err(message) => {
                    match step {
                        Step::Install => failures.failed = Some(("InstallError", message.clone())),
                        Step::Upgrade => failures.failed = Some(("UpgradeError", message.clone())),
                        Step::Reconcile => failures.irreconcilable = Some(message.clone()),
                    }
                    refusal = Some(ReconcileError::transient(Reason::HookFailed, message));
                }
            }
            last_reported.take_if(|_| !is_needed);
            match step {
                Step::Install => tracing::info!("Installed release"),
                Step::Upgrade => tracing::info!(force = self.annotations.upgrade_force, "Upgraded release"),
                Step::Reconcile => tracing::info!("Reconciled release"),
            }
        }
        failures.irreconcilable = failures.irreconcilable.or(self.annotations.reconcile_period.clone().err());
        let edit = |status: &mut Value| {
            if let Some((snapshot, is_install)) = &deployed {
                status::set_deployed(status, &name.name, snapshot, *is_install);
            }
            failures.apply_to(status);
        };
        self.state_store.put(stored, edit).await?;
        let is_idle = ready.is_some() && reconciled.outcome.drift.is_none();
        let requeue_after =
            self.period().into_iter().chain(reconciled.outcome.requeue_after.filter(|_| !is_idle)).min();
        refusal.map_or(Ok(Reported { failures, requeue_after }), Err)
    }

    async fn call_back(&self, step: Step, snapshot: Option<Arc<Snapshot>>) -> Result<(), String> {
        let SdkReconciler { watch, settings, client, .. } = self.reconciler;
        let Some((callback, snapshot)) = settings.callback.as_ref().zip(snapshot) else { return Ok(()) };
        let done = Done {
            step,
            instance: Arc::clone(&self.request.object().json),
            release: snapshot,
            client: client.client(),
        };
        callback
            .call(done)
            .await
            .map_err(|error| watch.overrides.secrets.message(&format!("the callback failed: {error}")))
    }

    fn period(&self) -> Option<Duration> {
        let SdkReconciler { watch, settings, .. } = self.reconciler;
        let own = self.annotations.reconcile_period.clone().unwrap_or_default();
        Some(own.or(watch.reconcile_period).unwrap_or(settings.reconcile_period))
            .filter(|period| !period.is_zero())
    }

    pub(super) async fn report_uninstall(
        &self,
        reconciled: &Reconciled,
        snapshot: Option<&Snapshot>,
    ) -> Result<Reported, ReconcileError> {
        let patcher = self.release.patcher;
        let outcome = &reconciled.outcome;
        let failures = Failures::of(reconciled, &patcher.object().json);
        let edit = |status: &mut Value| {
            if outcome.is_final() {
                status::set_uninstalled(status);
            } else if self.annotations.uninstall_wait && failures.failed.is_none() {
                status::set_waiting_for_deletion(status);
            }
            failures.apply_to(status);
        };
        patcher.patch_status_fields(Severity::Normal, edit).await?;
        if outcome.is_final() {
            patcher.remove_finalizers(&SDK_FINALIZERS).await?;
            if outcome.severity == Severity::Warning
                || outcome.kind == OutcomeKind::Orphaned
                || reconciled.has_other_owner
            {
                patcher.record_event(outcome.severity, outcome.reason, &outcome.message).await;
            } else {
                tracing::info!("Uninstalled release");
                if let Some(snapshot) = snapshot.filter(|_| tracing::enabled!(Level::DEBUG)) {
                    diff::print(&snapshot.manifest, "");
                }
            }
        }
        Ok(Reported { failures, requeue_after: outcome.requeue_after })
    }
}

fn log_change(step: Step, before: Option<&Snapshot>, after: &Snapshot) {
    if step != Step::Reconcile && before != Some(after) && tracing::enabled!(Level::DEBUG) {
        let before = before.filter(|_| step == Step::Upgrade).map_or("", |before| &before.manifest);
        diff::print(before, &after.manifest);
        tracing::debug!(values = %after.values, "Config values");
    }
}

#[async_trait]
impl InstanceContext for InstanceReporter<'_> {
    async fn save(&self, state: &State, _outcome: &Outcome) -> Result<(), ReconcileError> {
        self.state_store
            .put(StoredState { state: state.clone(), ..self.state_store.get() }, status::set_initialized)
            .await
    }

    async fn load(&self, _origin: &Origin) -> Result<Content, ReconcileError> {
        Ok(Content::Chart(Arc::clone(&self.reconciler.watch.chart)))
    }

    async fn superseded(&self) {
        self.request.superseded(|_| std::future::ready(false)).await;
    }

    async fn before_change(&self) {
        let SdkReconciler { watch, settings, .. } = self.reconciler;
        for message in watch.overrides.messages(settings.suppress_override_values) {
            self.release.patcher.record_event(Severity::Warning, Reason::OverrideValuesInUse, &message).await;
        }
    }
}
