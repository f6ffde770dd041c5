//! One pass over one instance.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use tracing::{Instrument, Level};
use windlass_api::annotations::PRUNE;
use windlass_api::release::CrdPolicy;
use windlass_api::{Progress, Reason, ReconcileError, decode};
use windlass_chart::{Dialect, UserValues};
use windlass_cluster::{Client, Object, Severity};
use windlass_release::{
    CommonMetadata, Engine, Inputs, Outcome, Policy, ReleaseCache, ReleaseName, Requests, Secrets, Snapshot,
};

use super::annotations::{Annotations, PREFIX};
use super::memo::MemoStore;
use super::metrics::Meter;
use super::report::{Ending, Pass};
use super::status::{self, Troubles};
use super::{Settings, Watch};
use crate::instances::{Backoff, Instance, Order, SDK_FINALIZERS, Tender, Visit};

const LONGEST_NAME: usize = 53;
const FIRST_BACKOFF: Duration = Duration::from_millis(5);
const LONGEST_BACKOFF: Duration = Duration::from_secs(1000);

/// The controller of one kind.
pub(super) struct Controller {
    pub(super) watch: Watch,
    pub(super) settings: Arc<Settings>,
    pub(super) engine: Arc<Engine>,
    pub(super) own: Client,
    pub(super) meter: Meter,
}

#[derive(Default)]
pub(super) struct Notes {
    memory: Option<ReleaseCache>,
    annotations: Option<Annotations>,
    is_status_pruned: bool,
    /// Why the last pass could not read the instance, so that its Event is recorded once.
    decode_error: Option<decode::DecodeError>,
    /// The deployed revision, kept only for diffs and the callback.
    release: Option<Arc<Snapshot>>,
    backoff: Backoff,
}

impl Tender for Controller {
    type Notes = Notes;

    async fn tend(&self, visit: Visit<'_>, notes: &mut Notes) -> Option<Duration> {
        let started = Instant::now();
        let address = &visit.instance.address;
        let span = tracing::error_span!(
            "reconcile",
            namespace = address.namespace,
            name = address.name,
            apiVersion = self.watch.api_version(),
            kind = self.watch.kind,
            release = address.name,
        );
        let (has_failed, again) = match self.reconcile(visit, notes).instrument(span.clone()).await {
            Ok(Ending { troubles, again }) => {
                notes.backoff.reset();
                for error in troubles.messages() {
                    tracing::error!(parent: &span, error, "Release failed");
                }
                let has_failed = troubles.messages().next().is_some();
                (has_failed, again)
            }
            Err(fault) => {
                let error = Secrets::default().message(&fault.message);
                tracing::error!(parent: &span, error, "Reconciler error");
                (true, Some(notes.backoff.after_failure(FIRST_BACKOFF, LONGEST_BACKOFF)))
            }
        };
        self.meter.passed(visit.waited, started.elapsed(), has_failed, again);
        again
    }

    async fn left(&self, instance: &Instance) {
        if !self.watch.selector.is_empty()
            && instance.has_finalizer(&SDK_FINALIZERS)
            && instance.live().await.is_ok_and(|live| live.is_some_and(|live| !live.is_terminating()))
        {
            let message = format!(
                "its labels no longer match {}, so this operator leaves its release and its finalizer alone",
                self.watch.selector
            );
            instance.record_event(Severity::Warning, Reason::Deselected, &message).await;
        }
    }
}

impl Controller {
    async fn reconcile(
        &self,
        Visit { instance, wake, .. }: Visit<'_>,
        notes: &mut Notes,
    ) -> Result<Ending, ReconcileError> {
        let is_deleted = instance.object().is_terminating();
        match (instance.has_finalizer(&SDK_FINALIZERS), is_deleted) {
            (false, true) => return Ok(Ending::default()),
            (false, false) => instance.add_finalizer(SDK_FINALIZERS[0]).await?,
            (true, _) => {}
        }
        if instance.address.name.len() > LONGEST_NAME {
            return refuse_name(instance).await;
        }
        let annotations = Annotations::of(instance.object());
        let spec_changed =
            notes.annotations.replace(annotations.clone()).is_some_and(|old| old != annotations);
        let order = self.order(instance, &annotations, spec_changed);
        let memos =
            MemoStore::open(instance, &self.own, &order.name.namespace, &mut notes.is_status_pruned).await?;
        let memory = notes.memory.get_or_insert_with(|| self.engine.memory(wake));
        let pass = Pass { controller: self, order, annotations, memos };
        if notes.release.is_none() && tracing::enabled!(Level::DEBUG) {
            notes.release = pass.snapshot(memory).await.unwrap_or_default();
        }
        let decode_error = decode::check(instance.object()).err();
        if let Some(error) = decode_error.as_ref().filter(|_| notes.decode_error != decode_error) {
            instance.record_event(Severity::Warning, Reason::InvalidSpec, &error.to_string()).await;
        }
        notes.decode_error = decode_error;
        let state = pass.memos.memo().state;
        let inputs = self.inputs(instance.object());
        let ended = pass.order.carry_out(&self.engine, memory, state, inputs, &pass).await;
        notes.release.take_if(|_| ended.is_contested);
        if (ended.outcome.progress, ended.outcome.severity) == (Progress::Reconciling, Severity::Normal) {
            tracing::info!(reason = %ended.outcome.reason, detail = ended.outcome.message, "Waiting");
        }
        if ended.is_hiccup {
            let troubles = Troubles { failed: None, irreconcilable: Some(ended.outcome.message) };
            Ok(Ending { troubles, again: ended.outcome.again })
        } else if is_deleted {
            pass.report_uninstall(&ended, notes.release.as_deref()).await
        } else {
            pass.report(&ended, memory, &mut notes.release).await
        }
    }

    fn order<'a>(
        &'a self,
        instance: &'a Instance,
        annotations: &Annotations,
        spec_changed: bool,
    ) -> Order<'a> {
        let Watch { origin, group, kind, .. } = &self.watch;
        let address = &instance.address;
        let namespace =
            if address.resource.namespaced { &address.namespace } else { &self.settings.release_namespace };
        let unowned_annotations = [
            ("operator-sdk/primary-resource", format!("{}/{}", address.namespace, address.name)),
            (
                "operator-sdk/primary-resource-type",
                format!("{kind}.{group}").trim_end_matches('.').to_owned(),
            ),
        ];
        let policy = Policy {
            wait: false,
            timeout: self.settings.hook_timeout,
            crds: CrdPolicy::Create,
            history_limit: 1,
            max_backoff: LONGEST_BACKOFF,
            removal_timeout: Some(if annotations.uninstall_wait { Duration::MAX } else { Duration::ZERO }),
            replace_on_upgrade: annotations.upgrade_force,
            replace_on_rollback: annotations.rollback_force,
            // Letting the instance go would hand its objects to the garbage collector.
            abandon_after: Duration::MAX,
            unattended: true,
            remove_failed_install: true,
            inherits: true,
            watch_objects: self.watch.watch_dependent_resources,
            common_metadata: CommonMetadata {
                labels: [(format!("{PREFIX}chart"), origin.chart.clone())].into(),
                owner_references: true,
                unowned_annotations: unowned_annotations.map(|(key, value)| (key.to_owned(), value)).into(),
            },
            ..Policy::default()
        };
        let name = ReleaseName {
            name: address.name.clone(),
            namespace: namespace.clone(),
            storage_namespace: namespace.clone(),
        };
        let prune = instance.object().annotation(PRUNE).map(String::from);
        let asks = Requests { prune, spec_changed, ..Requests::default() };
        Order { instance, name, chart: &origin.chart, actor: self.own.clone(), policy, asks }
    }

    fn inputs(&self, instance: &Value) -> Result<Inputs, Outcome> {
        decode::check(instance).map_err(ReconcileError::from)?;
        let mut values = UserValues::from_object(&instance["spec"])
            .map_err(|error| ReconcileError::terminal(Reason::InvalidValues, format!("spec: {error}")))?;
        values.merge(self.watch.overrides.values.clone());
        let origin = self.watch.origin.clone();
        let secrets = self.watch.overrides.secrets.clone();
        Ok(Inputs { origin, values, patches: Vec::new(), dialect: Dialect::Helm3, integers: false, secrets })
    }
}

async fn refuse_name(instance: &Instance) -> Result<Ending, ReconcileError> {
    if instance.object().is_terminating() {
        return instance.remove_finalizers(&SDK_FINALIZERS).await.map(|()| Ending::default());
    }
    let message =
        format!("its name is that of its release, and so may have at most {LONGEST_NAME} characters");
    let troubles = Troubles { failed: Some(("InstallError", message)), irreconcilable: None };
    let show = |status: &mut Value| {
        status::show_initialized(status);
        troubles.show(status);
    };
    instance.edit_status(show).await?;
    Ok(Ending { troubles, again: None })
}
