//! A ServiceGroup in the engine's terms, and the engine's steps as its services.

use std::time::Duration;

use async_trait::async_trait;
use kube::ResourceExt;
use windlass_api::release::{DependencyKind, Origin, StepHealth};
use windlass_api::service_group::{RECORD_PREFIX, ServiceGroupStatus, ServiceStatus, Workload};
use windlass_api::{Fault, Reason, ServiceGroup};
use windlass_chart::{Dialect, UserValues};
use windlass_cluster::{Actor, Apis, Cluster, Served};
use windlass_release::{Content, Inputs, Outcome, Policy, ReleaseName, Secrets, StepReport};
use windlass_services::{Group, Problems, digest, namespace_of, renumbered_members};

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
            deletion_policy: self.spec.deletion_policy,
            status: self.status.as_ref().map(AsRef::as_ref),
        }
    }

    fn release_name(&self) -> ReleaseName {
        let (name, home) = (self.name_any(), self.namespace().unwrap_or_default());
        ReleaseName {
            name: ReleaseName::shorten(&format!("{RECORD_PREFIX}{name}")),
            namespace: namespace_of(&name, &home, &self.spec.application),
            storage_namespace: home,
        }
    }
}

#[async_trait]
impl Installable for ServiceGroup {
    type Status = ServiceGroupStatus;

    fn status(&self) -> Option<&ServiceGroupStatus> {
        self.status.as_ref()
    }

    fn policy(&self, usual: Policy) -> Policy {
        let spec = &self.spec;
        let drift = spec.drift.clone().unwrap_or_default();
        Policy {
            in_steps: true,
            approval: spec.approval.unwrap_or(usual.approval),
            timeout: spec.timeout.map_or(usual.timeout, |it| it.0),
            on_failure: spec.on_failure.unwrap_or(usual.on_failure),
            // A Service cannot become headless in place.
            recreate: spec.recreate.iter().cloned().chain(["Service".to_owned()]).collect(),
            create_namespace: spec.application.target_namespace.is_some(),
            take_ownership: spec.take_ownership,
            drift: drift.mode.unwrap_or(usual.drift),
            ignore: drift.ignore,
            history_limit: spec.history_limit.map_or(usual.history_limit, usize::from),
            abandon_after: spec.abandon_after.map_or(usual.abandon_after, |it| it.0),
            ..usual
        }
    }

    async fn inputs(&self, _: &Context, _: &Actor, _: &Work, _: &mut Secrets) -> Result<Inputs, Fault> {
        let digest = digest(&self.spec.application);
        Ok(Inputs {
            origin: Origin {
                chart: self.name_any(),
                version: format!("0.0.0+{}", &digest[..12]),
                digest: format!("sha256:{digest}"),
            },
            values: UserValues::default(),
            patches: Vec::new(),
            dialect: Dialect::Helm4,
            integers: false,
            secrets: Secrets::default(),
        })
    }

    async fn load(&self, _: &Context, place: &Place, _: &Origin) -> Result<Content, Fault> {
        let (name, application) = (self.name_any(), &self.spec.application);
        let invalid = |problems: Problems| Fault::lasting(Reason::InvalidSpec, problems.to_string());
        let group =
            Group::check(&name, &self.namespace().unwrap_or_default(), application).map_err(invalid)?;
        if let Some(status) = self.status.as_ref().filter(|it| it.release.deployed.is_some()) {
            let renumbered = renumbered_members(application, &status.services);
            renumbered.map_err(|problems| Fault::lasting(Reason::ImmutableField, problems.to_string()))?;
        }
        check_for_istio(self, &place.link.cluster).await?;
        Ok(Content::Bundle(group.render()))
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

async fn check_for_istio(group: &ServiceGroup, cluster: &Cluster) -> Result<(), Fault> {
    let mut services = group.spec.application.services.iter();
    let Some(meshed) = services.find(|it| it.mesh.is_some() && it.workload != Workload::Job) else {
        return Ok(());
    };
    let apis: &Apis = &*cluster.discovery().no_older_than(Duration::ZERO).await?;
    if apis.exact("networking.istio.io/v1", "DestinationRule") != Served::No {
        return Ok(());
    }
    let message = format!(
        "the service {} asks for the mesh, and the cluster lacks Istio 1.22 or later: install it, or remove `mesh`",
        meshed.name()
    );
    Err(Fault::passing(Reason::IstioMissing, message))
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
