//! Deleting a ChartOperator, which deletes no instance and no workload.

use kube::{CustomResourceExt, ResourceExt};
use windlass_api::release::DeletionPolicy;
use windlass_api::{ChartOperator, GROUP, Progress, Reason, ReconcileError, orphan};
use windlass_cluster::{Object, Propagation, Severity};
use windlass_release::Outcome;

use super::crd::{self, MADE_BY};
use super::instances::UNINSTALL;
use super::{ChartOperators, FINALIZER, Notes, Report, Service};
use crate::instances::Instance;

impl ChartOperators {
    /// Lets a deleted ChartOperator go, unless it must go on serving instances. Says whether it did.
    pub(super) async fn let_go(
        &self,
        report: &Report<'_>,
        notes: &mut Notes,
    ) -> Result<bool, ReconcileError> {
        if !report.instance.has_finalizer(&[FINALIZER]) {
            *notes = Notes::default();
            return Ok(true);
        }
        let has_served = !report.editions().is_empty();
        let why_orphan = match windlass_api::decode::check(report.instance.object()) {
            Ok(()) => self.reason_to_orphan(report.operator).await?,
            Err(_) => Some("it cannot be read"),
        };
        let is_needed = |service: &Service| service.instances.tally().is_none_or(|it| it.counts.total > 0);
        if why_orphan.is_none() && notes.service.as_ref().is_some_and(is_needed) {
            return Ok(false);
        }
        // Stopped first, so that no instance gets a workload between the count and the deletion.
        if let Some(Service { task, .. }) = notes.service.take() {
            task.abort();
            let _ = task.await;
        }
        let own = self.context.cluster.own();
        let found = if has_served { self.resource_of(report.operator).await } else { Ok(None) };
        if let Err(fault) = &found {
            report.show(&fault.clone().into(), None, None).await?;
        }
        let resource = found?;
        let instances = match &resource {
            Some(resource) => self.instances_of(resource).await?,
            None => Vec::new(),
        };
        match (why_orphan, resource) {
            (Some(why), Some(resource)) => {
                for object in instances.into_iter().filter(|it| self.is_within_reach(it.namespace())) {
                    let address = resource.at(object.namespace(), object.name());
                    Instance::new(own.clone(), address, object.into())
                        .remove_finalizers(&[UNINSTALL])
                        .await?;
                }
                let message =
                    format!("the CRD, the instances and their workloads are left in place, since {why}");
                report.instance.record_event(Severity::Normal, Reason::Orphaned, &message).await;
            }
            (None, _) if instances.iter().any(|it| self.is_within_reach(it.namespace())) => return Ok(false),
            (None, _) if let Some(stranger) = instances.first() => {
                let message = format!(
                    "{}/{} remains, in a namespace that this operator does not serve",
                    stranger.namespace(),
                    stranger.name()
                );
                report
                    .show(&Outcome::new(Progress::Reconciling, Reason::InstancesRemain, &message), None, None)
                    .await?;
                return Err(ReconcileError::transient(Reason::InstancesRemain, message));
            }
            // One that never served may have been refused the CRD of an earlier namesake, with instances.
            (None, Some(_)) => self.delete_definition(report.operator).await?,
            _ => {}
        }
        report.instance.remove_finalizers(&[FINALIZER]).await.map(|()| true)
    }

    fn is_within_reach(&self, namespace: &str) -> bool {
        self.context.settings.watch_namespace.as_ref().is_none_or(|served| served == namespace)
    }

    async fn reason_to_orphan(
        &self,
        operator: &ChartOperator,
    ) -> Result<Option<&'static str>, ReconcileError> {
        if operator.spec.deletion_policy == Some(DeletionPolicy::Orphan) {
            return Ok(Some("that is its deletion policy"));
        }
        if operator.finalizers().iter().any(|finalizer| finalizer == orphan::FINALIZER) {
            return Ok(Some("it was deleted with --cascade=orphan"));
        }
        let ours = crd::address(&ChartOperator::api_resource().plural, GROUP);
        let is_going = self.context.cluster.own().get(&ours).await?.is_none_or(|crd| crd.is_terminating());
        Ok(is_going.then_some("Windlass is being removed"))
    }

    async fn delete_definition(&self, operator: &ChartOperator) -> Result<(), ReconcileError> {
        let own = self.context.cluster.own();
        let api = &operator.spec.api;
        let address = crd::address(&crd::plural(api), &api.group);
        let is_ours =
            |crd: &serde_json::Value| !api.existing && crd.annotation(MADE_BY) == Some(&operator.name_any());
        if let Some(crd) = own.get(&address).await?.filter(is_ours) {
            own.delete(&address, &crd, Propagation::Background).await?;
        }
        Ok(())
    }
}
