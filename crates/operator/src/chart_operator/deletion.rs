//! Deleting a ChartOperator, which deletes no instance and no workload.

use kube::{CustomResourceExt, ResourceExt};
use windlass_api::release::DeletionPolicy;
use windlass_api::{ChartOperator, GROUP, Progress, Reason, ReconcileError, orphan};
use windlass_cluster::{Object, Propagation, Severity};
use windlass_release::Outcome;

use super::crd::{self, CREATED_BY};
use super::instances::UNINSTALL;
use super::{ChartOperatorReconciler, ChartOperatorState, FINALIZER, InstanceController, status};
use crate::catalogue::ResolveError;
use crate::instance::Instance;
use crate::runtime::{Decoded, Kind, Patcher};

impl ChartOperatorReconciler {
    /// Removes the finalizer, unless the ChartOperator must keep serving instances. Returns whether it is gone.
    pub(super) async fn finalize(
        &self,
        patcher: &Patcher<ChartOperator>,
        state: &mut ChartOperatorState,
    ) -> Result<bool, ReconcileError> {
        let operator = patcher.object();
        if !operator.has_finalizer(&[FINALIZER]) {
            *state = ChartOperatorState::default();
            return Ok(true);
        }
        let has_served = !status::revisions(operator).is_empty();
        let why_orphan = match patcher.decode_error() {
            None => self.reason_to_orphan(operator).await?,
            Some(_) => Some("it cannot be read"),
        };
        let is_needed = |controller: &InstanceController| {
            controller.reconciler.summary().is_none_or(|instance| instance.counts.total > 0)
        };
        if why_orphan.is_none() && state.controller.as_ref().is_some_and(is_needed) {
            return Ok(false);
        }
        // The controller is stopped first, so that no instance gets a workload between the count and the deletion.
        if let Some(InstanceController { task, .. }) = state.controller.take() {
            task.abort();
            let _ = task.await;
        }
        let found = if has_served { self.resource_of(operator).await } else { Ok(None) };
        let resource = match found {
            Ok(resource) => resource,
            Err(ResolveError::Waiting(error) | ResolveError::Failed(error)) => {
                status::report(patcher, &error.clone().into(), None, None).await?;
                return Err(error);
            }
        };
        let instances = match &resource {
            Some(resource) => self.instances_of(resource).await?,
            None => Vec::new(),
        };
        match (why_orphan, resource) {
            (Some(why), Some(resource)) => {
                for object in instances.into_iter().filter(|instance| self.is_watched(instance.namespace())) {
                    let address = resource.at(object.namespace(), object.name());
                    let instance = Decoded::<Instance>::new(object);
                    if let Some(instance) =
                        instance.and_then(|instance| Patcher::new(&self.context.runtime, address, &instance))
                    {
                        instance.remove_finalizers(&[UNINSTALL]).await?;
                    }
                }
                let message =
                    format!("the CRD, the instances and their workloads are left in place, since {why}");
                patcher.record_event(Severity::Normal, Reason::Orphaned, &message).await;
            }
            (None, _) if instances.iter().any(|instance| self.is_watched(instance.namespace())) => {
                return Ok(false);
            }
            (None, _) if let Some(unwatched) = instances.first() => {
                let message = format!(
                    "{}/{} remains, in a namespace that this operator does not serve",
                    unwatched.namespace(),
                    unwatched.name()
                );
                status::report(
                    patcher,
                    &Outcome::new(Progress::Reconciling, Reason::InstancesRemain, &message),
                    None,
                    None,
                )
                .await?;
                return Err(ReconcileError::transient(Reason::InstancesRemain, message));
            }
            // A ChartOperator that never served has no `resource`, so it cannot delete a CRD that it was refused.
            (None, Some(_)) => self.delete_definition(operator).await?,
            _ => {}
        }
        patcher.remove_finalizers(&[FINALIZER]).await.map(|()| true)
    }

    async fn reason_to_orphan(
        &self,
        operator: &ChartOperator,
    ) -> Result<Option<&'static str>, ReconcileError> {
        if operator.spec.deletion_policy == Some(DeletionPolicy::Orphan) {
            return Ok(Some("that is its deletion policy"));
        }
        if operator.has_finalizer(&[orphan::FINALIZER]) {
            return Ok(Some("it was deleted with --cascade=orphan"));
        }
        let ours = crd::address(&ChartOperator::api_resource().plural, GROUP);
        let is_being_removed =
            self.context.cluster.own().get(&ours).await?.is_none_or(|crd| crd.is_terminating());
        Ok(is_being_removed.then_some("Windlass is being removed"))
    }

    async fn delete_definition(&self, operator: &ChartOperator) -> Result<(), ReconcileError> {
        let client = self.context.cluster.own();
        let api = &operator.spec.api;
        let address = crd::address(&crd::plural(api), &api.group);
        let is_ours = |crd: &serde_json::Value| {
            !api.existing && crd.annotation(CREATED_BY) == Some(&operator.name_any())
        };
        if let Some(crd) = client.get(&address).await?.filter(is_ours) {
            client.delete(&address, &crd, Propagation::Background).await?;
        }
        Ok(())
    }
}
