//! One instance in the engine's terms.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;
use windlass_api::annotations::{APPROVE, INSTANCE_KIND, PRUNE, RETRY, SUSPEND, is_on};
use windlass_api::chart_operator::{OperatorRevision, ReleaseNames};
use windlass_api::release::{CrdPolicy, Origin, State};
use windlass_api::{Progress, Reason, ReconcileError};
use windlass_cluster::{Address, Object};
use windlass_release::{
    CommonMetadata, Confinement, Content, Inputs, Outcome, Policy, ReleaseName, Requests, Secrets,
};
use windlass_source::Digest;

use super::status::Status;
use super::{Terms, UNINSTALL};
use crate::Context;
use crate::chart_operator::census::Assignment;
use crate::chart_operator::edition;
use crate::chart_operator::values::{self, Allowed};
use crate::instances::{Instance, Mode, Order, SDK_FINALIZERS};

/// One pass over one instance.
pub(super) struct Pass<'a> {
    pub(super) context: &'a Context,
    pub(super) instance: &'a Instance,
    pub(super) terms: &'a Terms,
    pub(super) assignment: Assignment,
}

impl Pass<'_> {
    fn edition(&self) -> Option<&OperatorRevision> {
        self.terms.editions.iter().find(|edition| Some(&edition.id) == self.assignment.edition.as_ref())
    }

    fn inherits(&self) -> bool {
        self.terms.operator.spec.release_names == Some(ReleaseNames::Instance)
    }

    pub(super) fn finalizers(&self) -> Vec<&'static str> {
        [UNINSTALL].into_iter().chain(SDK_FINALIZERS.into_iter().filter(|_| self.inherits())).collect()
    }

    pub(super) fn is_suspended(&self) -> bool {
        is_on(
            &Deserialize::deserialize(&self.instance.object()["metadata"]["annotations"]).unwrap_or_default(),
            SUSPEND,
        )
    }

    pub(super) fn reason_to_rest(&self) -> Option<Outcome> {
        let suspended = || {
            Outcome::new(Progress::Reconciling, Reason::Suspended, format!("the annotation {SUSPEND} is set"))
        };
        let misnamed = || {
            let message = "operator-sdk has installed it, under its own name: the ChartOperator needs releaseNames: Instance";
            ReconcileError::terminal(Reason::NameConflict, message).into()
        };
        let is_stranded = self.is_operator_sdks() && !self.inherits();
        self.terms
            .resting
            .clone()
            .or_else(|| self.is_suspended().then(suspended))
            .or_else(|| is_stranded.then(misnamed))
    }

    pub(super) fn is_operator_sdks(&self) -> bool {
        self.instance.has_finalizer(&SDK_FINALIZERS)
    }

    fn release_name(&self) -> String {
        let address = &self.instance.address;
        if self.inherits() { ReleaseName::shorten(&address.name) } else { derived_name(address) }
    }

    pub(super) fn order(&self, spec_changed: bool) -> Order<'_> {
        let spec = &self.terms.operator.spec;
        let usual = Policy::default();
        let settings = &self.context.settings;
        let namespace = &self.instance.address.namespace;
        let asked =
            |key| self.instance.object().annotation(key).filter(|it| !it.trim().is_empty()).map(String::from);
        Order {
            instance: self.instance,
            name: ReleaseName {
                name: self.release_name(),
                namespace: namespace.clone(),
                storage_namespace: namespace.clone(),
            },
            chart: &self.edition().unwrap_or(&self.terms.editions[0]).origin.chart,
            actor: self.context.cluster.acting_as(&spec.identity(namespace)),
            policy: Policy {
                wait: spec.wait.unwrap_or(usual.wait),
                timeout: spec.timeout.map_or(usual.timeout, |it| it.0),
                crds: CrdPolicy::Skip,
                max_backoff: settings.max_backoff,
                stale_after: settings.stale_after,
                // Naming an instance after a release, and deleting it, must not be a way to uninstall that.
                inherits: self.inherits()
                    && (self.is_operator_sdks() || !self.instance.object().is_terminating()),
                common_metadata: CommonMetadata {
                    labels: [(INSTANCE_KIND.into(), spec.api.kind.clone())].into(),
                    ..CommonMetadata::default()
                },
                confinement: Some(Confinement { kinds: spec.allowed_kinds.clone() }),
                ..usual
            },
            asks: Requests {
                retry: asked(RETRY),
                approve: asked(APPROVE),
                prune: asked(PRUNE),
                spec_changed,
                ..Requests::default()
            },
        }
    }

    pub(super) fn inputs(&self) -> Result<Inputs, Outcome> {
        windlass_api::decode::check(self.instance.object()).map_err(ReconcileError::from)?;
        let queued =
            || Outcome::new(Progress::Reconciling, Reason::Queued, "it waits for its turn to get the chart");
        let edition = self.edition().ok_or_else(queued)?;
        let allowed = Allowed::new(&self.terms.operator.spec.allowed_values);
        Ok(Inputs {
            origin: edition.origin.clone(),
            values: allowed.admit(&self.instance.object()["spec"], values::pinned(edition)?)?,
            patches: Vec::new(),
            dialect: values::dialect(edition),
            integers: true,
            secrets: Secrets::default(),
        })
    }
}

#[async_trait]
impl Mode for Pass<'_> {
    async fn save(&self, state: &State, outcome: &Outcome) -> Result<(), ReconcileError> {
        let before = Status::of(&*self.instance.latest().await?);
        let object = self.instance.object();
        let show = |status: &mut Status| {
            status.release_name = self.release_name();
            status.show(object, state, outcome, &self.assignment);
        };
        self.instance.edit_status(|stored| Status::edit(stored, show)).await?;
        let newest = |state: &State| state.history.last().map(|entry| entry.revision);
        if before.reason() != Some(outcome.reason) || newest(&before.memo.state) != newest(state) {
            self.instance.record_event(outcome.severity, outcome.reason, &outcome.message).await;
        }
        Ok(())
    }

    async fn load(&self, _origin: &Origin) -> Result<Content, ReconcileError> {
        edition::load(self.context, self.edition().unwrap_or(&self.terms.editions[0]))
            .await
            .map(Content::Chart)
    }
}

/// A stored format: if it changed, every release would be installed again beside the old one.
fn derived_name(Address { resource, name, .. }: &Address) -> String {
    let kind = Digest::of(json!([resource.group, resource.kind]).to_string());
    ReleaseName::shorten(&format!("{name}-{:.5}", kind.hex()))
}

#[cfg(test)]
mod tests {
    use windlass_cluster::Resource;

    use super::*;

    #[test]
    fn a_derived_name_is_the_one_that_earlier_versions_gave() {
        let address = Resource::of::<windlass_api::Release>().at("shop", "web");
        assert_eq!(derived_name(&address), "web-fb032");
    }
}
