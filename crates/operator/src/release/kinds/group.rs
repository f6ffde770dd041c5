//! A ServiceGroup in the engine's terms, and the engine's steps as its services.

use async_trait::async_trait;
use windlass_api::release::{Approval, DependencyKind, Origin, StepHealth};
use windlass_api::service_group::{ServiceGroupStatus, ServiceStatus};
use windlass_api::{Reason, ReconcileError, ServiceGroup};
use windlass_release::{Content, Inputs, Outcome, Policy, ReleaseName, Secrets, StepReport};
use windlass_terms::group as terms;

use super::{Common, Installable, Peer, Place, Work};
use crate::Context;

impl Peer for ServiceGroup {
    fn common(&self) -> Common<'_> {
        Common {
            kind: DependencyKind::ServiceGroup,
            metadata: &self.metadata,
            service_account_name: self.spec.service_account_name.as_deref(),
            cluster: self.spec.cluster.as_ref(),
            depends_on: &self.spec.depends_on,
            values_from: &[],
            deletion_policy: self.spec.deletion_policy,
            is_manual: self.spec.approval == Some(Approval::Manual),
            status: self.status.as_ref().map(AsRef::as_ref),
        }
    }

    fn release_name(&self) -> ReleaseName {
        terms::name(self)
    }
}

#[async_trait]
impl Installable for ServiceGroup {
    type Status = ServiceGroupStatus;

    fn status(&self) -> Option<&ServiceGroupStatus> {
        self.status.as_ref()
    }

    fn policy(&self, usual: Policy) -> Policy {
        terms::policy(self, usual)
    }

    async fn inputs(
        &self,
        _: &Context,
        _: &Place,
        _: &mut Work,
        _: &mut Secrets,
    ) -> Result<Inputs, ReconcileError> {
        Ok(terms::inputs(self))
    }

    async fn load(&self, _: &Context, place: &Place, _: &Origin) -> Result<Content, ReconcileError> {
        let content = terms::content(self)?;
        terms::check_for_istio(self, &place.link.cluster).await?;
        Ok(content)
    }

    fn describe(&self, _: &Context, outcome: &Outcome, status: &mut ServiceGroupStatus) {
        let Some(steps) = &outcome.steps else { return };
        status.services = steps.iter().map(service_status).collect();
        let is_well = |it: &&StepReport| matches!(it.health, StepHealth::Healthy | StepHealth::Completed);
        let (well, unwell): (Vec<_>, Vec<_>) = steps.iter().partition(is_well);
        status.healthy = Some(format!("{}/{}", well.len(), steps.len()));
        let (reason, message) = match unwell.iter().min_by_key(|it| it.health != StepHealth::Failing) {
            Some(worst) => (Reason::ServicesUnhealthy, format!("{}: {}", worst.name, worst.message)),
            None => (Reason::ServicesHealthy, "every service is healthy or completed".to_owned()),
        };
        status.release.conditions.set(
            "Healthy",
            unwell.is_empty(),
            reason,
            &message,
            self.metadata.generation,
        );
    }
}

fn service_status(step: &StepReport) -> ServiceStatus {
    ServiceStatus {
        name: step.name.clone(),
        health: step.health,
        reason: step.reason,
        message: Some(step.message.clone()).filter(|message| !message.is_empty()),
        replicas: step.replicas.map(|it| it.wanted),
        ready_replicas: step.replicas.map(|it| it.ready),
        endpoint: serde_json::from_str(&step.facts).unwrap_or_default(),
    }
}
