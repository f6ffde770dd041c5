//! What a pass tells the log, the callback, Events and status.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use tracing::Level;
use windlass_api::release::{Operation, Origin, State};
use windlass_api::{Progress, Reason, ReconcileError};
use windlass_cluster::Severity;
use windlass_release::{Content, Outcome, ReleaseCache, Snapshot};

use super::annotations::Annotations;
use super::memo::{Memo, MemoStore};
use super::status::{self, Troubles};
use super::tender::Controller;
use super::{Done, Step, diff};
use crate::instances::{Mode, Order, Passed, SDK_FINALIZERS};

/// How a pass ended.
#[derive(Default)]
pub(super) struct Ending {
    pub(super) troubles: Troubles,
    pub(super) again: Option<Duration>,
}

pub(super) struct Pass<'a> {
    pub(super) controller: &'a Controller,
    pub(super) order: Order<'a>,
    pub(super) annotations: Annotations,
    pub(super) memos: MemoStore<'a>,
}

impl Pass<'_> {
    pub(super) async fn snapshot(
        &self,
        memory: &mut ReleaseCache,
    ) -> Result<Option<Arc<Snapshot>>, ReconcileError> {
        let Order { instance, name, actor, .. } = &self.order;
        let engine = &self.controller.engine;
        Ok(engine.snapshot(name.clone(), instance.owner(), actor.clone(), memory).await?.map(Arc::new))
    }

    /// Tells the log, the callback and status how the release stands. `kept` is the release as last told.
    pub(super) async fn report(
        &self,
        ended: &Passed,
        memory: &mut ReleaseCache,
        kept: &mut Option<Arc<Snapshot>>,
    ) -> Result<Ending, ReconcileError> {
        let Order { instance, name, .. } = &self.order;
        let settings = &self.controller.settings;
        let mut troubles = Troubles::of(ended, instance.object());
        let mut memo = self.memos.memo();
        let in_order = ended.state.deployed().filter(|_| ended.outcome.progress == Progress::Ready);
        let mut shown = None;
        let mut refusal = None;
        if let Some(entry) = in_order {
            let is_news = entry.record_digest != memo.reported;
            let step = match entry.operation {
                Operation::Install if is_news => Step::Install,
                Operation::Upgrade if is_news => Step::Upgrade,
                _ => Step::Reconcile,
            };
            let is_needed = settings.callback.is_some() || tracing::enabled!(Level::DEBUG);
            if is_news || !status::is_deployed(&instance.object()["status"]) || (is_needed && kept.is_none())
            {
                let changed =
                    || ReconcileError::transient(Reason::AnotherWriter, "the release has just changed");
                let release = self.snapshot(memory).await?.filter(|it| it.revision == entry.revision);
                let release = release.ok_or_else(changed)?;
                log_change(step, kept.replace(Arc::clone(&release)).as_deref(), &release);
                shown = Some((release, entry.revision == 1 || entry.operation == Operation::Install));
            }
            match self.call_back(step, kept.clone()).await {
                Ok(()) => memo.reported.clone_from(&entry.record_digest),
                Err(message) => {
                    match step {
                        Step::Install => troubles.failed = Some(("InstallError", message.clone())),
                        Step::Upgrade => troubles.failed = Some(("UpgradeError", message.clone())),
                        Step::Reconcile => troubles.irreconcilable = Some(message.clone()),
                    }
                    refusal = Some(ReconcileError::transient(Reason::HookFailed, message));
                }
            }
            kept.take_if(|_| !is_needed);
            match step {
                Step::Install => tracing::info!("Installed release"),
                Step::Upgrade => tracing::info!(force = self.annotations.upgrade_force, "Upgraded release"),
                Step::Reconcile => tracing::info!("Reconciled release"),
            }
        }
        troubles.irreconcilable = troubles.irreconcilable.or(self.annotations.reconcile_period.clone().err());
        let show = |status: &mut Value| {
            if let Some((release, is_install)) = &shown {
                status::show_deployed(status, &name.name, release, *is_install);
            }
            troubles.show(status);
        };
        self.memos.put(memo, show).await?;
        let is_at_rest = in_order.is_some() && ended.outcome.drift.is_none();
        let again = self.period().into_iter().chain(ended.outcome.again.filter(|_| !is_at_rest)).min();
        refusal.map_or(Ok(Ending { troubles, again }), Err)
    }

    async fn call_back(&self, step: Step, release: Option<Arc<Snapshot>>) -> Result<(), String> {
        let Controller { watch, settings, own, .. } = self.controller;
        let Some((callback, release)) = settings.callback.as_ref().zip(release) else { return Ok(()) };
        let done =
            Done { step, instance: Arc::clone(self.order.instance.object()), release, client: own.client() };
        callback
            .call(done)
            .await
            .map_err(|error| watch.overrides.secrets.message(&format!("the callback failed: {error}")))
    }

    fn period(&self) -> Option<Duration> {
        let Controller { watch, settings, .. } = self.controller;
        let own = self.annotations.reconcile_period.clone().unwrap_or_default();
        Some(own.or(watch.reconcile_period).unwrap_or(settings.reconcile_period)).filter(|it| !it.is_zero())
    }

    pub(super) async fn report_uninstall(
        &self,
        ended: &Passed,
        release: Option<&Snapshot>,
    ) -> Result<Ending, ReconcileError> {
        let instance = self.order.instance;
        let outcome = &ended.outcome;
        let troubles = Troubles::of(ended, instance.object());
        let show = |status: &mut Value| {
            if outcome.is_final() {
                status::show_uninstalled(status);
            } else if self.annotations.uninstall_wait && troubles.failed.is_none() {
                status::show_waiting_for_deletion(status);
            }
            troubles.show(status);
        };
        instance.edit_status(show).await?;
        if outcome.is_final() {
            instance.remove_finalizers(&SDK_FINALIZERS).await?;
            if outcome.severity == Severity::Warning
                || outcome.reason == Reason::Orphaned
                || ended.is_contested
            {
                instance.record_event(outcome.severity, outcome.reason, &outcome.message).await;
            } else {
                tracing::info!("Uninstalled release");
                if let Some(release) = release.filter(|_| tracing::enabled!(Level::DEBUG)) {
                    diff::print(&release.manifest, "");
                }
            }
        }
        Ok(Ending { troubles, again: outcome.again })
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
impl Mode for Pass<'_> {
    async fn save(&self, state: &State, _outcome: &Outcome) -> Result<(), ReconcileError> {
        self.memos.put(Memo { state: state.clone(), ..self.memos.memo() }, status::show_initialized).await
    }

    async fn load(&self, _origin: &Origin) -> Result<Content, ReconcileError> {
        Ok(Content::Chart(Arc::clone(&self.controller.watch.chart)))
    }

    async fn before_change(&self) {
        let Controller { watch, settings, .. } = self.controller;
        for message in watch.overrides.messages(settings.suppress_override_values) {
            self.order.instance.record_event(Severity::Warning, Reason::OverrideValuesInUse, &message).await;
        }
    }
}
