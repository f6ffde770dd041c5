//! A ChartOperator's kind in the cluster: applying or finding its CRD, and reaching its instances.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use kube::ResourceExt;
use serde_json::{Value, json};
use windlass_api::chart_operator::{Api, OperatorRevision};
use windlass_api::{ChartOperator, Reason, ReconcileError};
use windlass_cluster::{Address, ApiError, Apply, Object, Resource, Scope, Served, Subscription};
use windlass_release::within_render_limits;

use super::crd::{CREATED_BY, address, generate, incompatibility, plural};
use super::{ChartOperatorReconciler, revision, values};
use crate::Context;
use crate::catalogue::ResolveError;
use crate::runtime::MANAGER;

pub(super) struct Definition {
    subscription: Subscription<()>,
    /// The spec's generation, the revision's ID and the CRD's resource version when the CRD was last verified.
    verified: Option<(Option<i64>, String, u64)>,
}

impl Definition {
    pub(super) fn new(subscription: Subscription<()>) -> Self {
        Self { subscription, verified: None }
    }

    pub(super) async fn establish(
        &mut self,
        context: &Context,
        operator: &ChartOperator,
        revision: &OperatorRevision,
    ) -> Result<(), ReconcileError> {
        let api = &operator.spec.api;
        let address =
            if api.existing { existing(context, api).await? } else { address(&plural(api), &api.group) };
        let key = |version| (operator.metadata.generation, revision.id.clone(), version);
        self.subscription.add(&address, Scope::Metadata);
        let seen = self.subscription.cached(&address, Scope::Metadata).filter(|seen| !seen.gone);
        if seen.is_some_and(|seen| self.verified == Some(key(seen.version))) {
            return Ok(());
        }
        let client = context.cluster.own();
        let about = |error: ApiError| {
            let is_forbidden = error.is_forbidden();
            let error = ReconcileError::from(error).within(&address);
            if is_forbidden { with_hint(error, &api.group) } else { error }
        };
        let conflict =
            |problem: &str| ReconcileError::transient(Reason::CrdConflict, format!("{address} {problem}"));
        let chart = revision::load(context, revision).await?;
        let crd = match client.get(&address).await.map_err(about)? {
            Some(live) if live.is_terminating() => return Err(conflict("is being deleted")),
            Some(live) if api.existing => live,
            None if api.existing => return Err(conflict("does not exist")),
            Some(live) if live.annotation(CREATED_BY) != Some(&operator.name_any()) => {
                return Err(conflict(
                    "exists, and this ChartOperator did not make it (to use it, set api.existing)",
                ));
            }
            _ => {
                let operator = operator.clone();
                let pinned = values::pinned(revision)?.to_json();
                let crd =
                    within_render_limits(&revision.namespace, move || generate(&operator, &chart, &pinned))
                        .await;
                client
                    .apply(&address, &crd, Apply { manager: MANAGER, dry_run: false })
                    .await
                    .map_err(about)?
                    .object
            }
        };
        self.subscription.observe(&address, Scope::Metadata, &crd);
        if let Some(problem) = incompatibility(&crd, &api.version) {
            return Err(conflict(&problem));
        }
        self.verified = crd.version().parse().ok().map(key);
        Ok(())
    }
}

impl ChartOperatorReconciler {
    /// The kind of a ChartOperator's instances, unless it has no CRD.
    pub(super) async fn resource_of(
        &self,
        operator: &ChartOperator,
    ) -> Result<Option<Arc<Resource>>, ResolveError> {
        let api = &operator.spec.api;
        if let Some(resource) = served(&self.context, api, Duration::ZERO).await? {
            return Ok(Some(resource));
        }
        // Discovery can lag, and drops a kind whose CRD is being deleted. Neither means that it has no instances.
        let address = address(&plural(api), &api.group);
        match self.context.cluster.own().get(&address).await? {
            Some(crd) if crd.is_terminating() => {
                let Api { group, version, kind, .. } = api.clone();
                Ok(Some(Arc::new(Resource { group, version, kind, plural: plural(api), namespaced: true })))
            }
            Some(_) => {
                let message = format!("{address} does not serve {} now", api.version);
                Err(ResolveError::Waiting(ReconcileError::transient(Reason::KindNotServed, message)))
            }
            None => Ok(None),
        }
    }

    /// A missing right would otherwise show only in the log, since it is the right to write status.
    pub(super) async fn check_rights(&self, resource: &Resource) -> Result<(), ReconcileError> {
        let client = self.context.cluster.own();
        let reviews = Resource::of::<SelfSubjectAccessReview>().at("", "");
        let Resource { group, plural, .. } = resource;
        for (verb, subresource) in
            [("list", ""), ("watch", ""), ("get", ""), ("patch", ""), ("patch", "status")]
        {
            let namespace = &self.context.settings.watch_namespace;
            let attributes = json!({
                "verb": verb,
                "group": group,
                "resource": plural,
                "subresource": subresource,
                "namespace": namespace,
            });
            let review = client
                .create(&reviews, &json!({"spec": {"resourceAttributes": attributes}}), MANAGER)
                .await?;
            if review["status"]["allowed"] != true {
                let what = format!("{plural}/{subresource}");
                let message =
                    format!("the operator may not {verb} {} in {group}", what.trim_end_matches('/'));
                return Err(with_hint(ReconcileError::transient(Reason::Forbidden, message), group));
            }
        }
        Ok(())
    }

    /// The metadata of all instances.
    pub(super) async fn instances_of(&self, resource: &Resource) -> Result<Vec<Value>, ReconcileError> {
        let list = self.context.cluster.own().list_metadata(resource, "", "").await;
        Ok(list
            .map_err(|error| ReconcileError::from(error).within("cannot list the instances"))?
            .items("/items")
            .to_vec())
    }
}

fn with_hint(mut error: ReconcileError, group: &str) -> ReconcileError {
    error.message =
        format!("{error}\nadd {group} to chartOperatorGroups in the values of Windlass's own chart");
    error
}

async fn served(
    context: &Context,
    api: &Api,
    age: Duration,
) -> Result<Option<Arc<Resource>>, ReconcileError> {
    let apis = context.cluster.discovery().no_older_than(age).await?;
    Ok(match apis.exact(&format!("{}/{}", api.group, api.version), &api.kind) {
        Served::Yes(resource) => Some(resource),
        Served::No | Served::Unknown => None,
    })
}

async fn existing(context: &Context, api: &Api) -> Result<Address, ReconcileError> {
    for age in [Duration::from_mins(10), Duration::ZERO] {
        if let Some(resource) = served(context, api, age).await? {
            return Ok(address(&resource.plural, &api.group));
        }
    }
    let Api { group, version, kind, .. } = api;
    Err(ReconcileError::transient(
        Reason::CrdConflict,
        format!("api.existing is set, and the cluster does not serve {kind} in {group}/{version}"),
    ))
}
