//! Removing Windlass and nothing that it installed. The operator has no part in it, so it may be down.
//!
//! Each step can be repeated, so an uninstall that was interrupted is finished by another.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Namespace, Pod};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};
use tokio::time::Instant;
use windlass_api::{GROUP, admission};
use windlass_cluster::{
    Address, ApiError, Apis, Client, Cluster, LeaseOutcome, Object, Propagation, Resource, Served,
};

use crate::installation::{INSTALLER, LABEL, NAME};
use crate::{Error, Installation, Progress};

const RBAC: &str = "rbac.authorization.k8s.io";
const ADMISSION: &str = "admissionregistration.k8s.io";

/// The kinds that the chart has. The last is how an installation is found.
pub(crate) const KINDS: [(&str, &str); 13] = [
    ("apps", "Deployment"),
    ("policy", "PodDisruptionBudget"),
    ("monitoring.coreos.com", "PrometheusRule"),
    ("monitoring.coreos.com", "PodMonitor"),
    (ADMISSION, "ValidatingAdmissionPolicyBinding"),
    (ADMISSION, "ValidatingAdmissionPolicy"),
    ("", "ConfigMap"),
    ("", "Secret"),
    ("", "ServiceAccount"),
    (RBAC, "RoleBinding"),
    (RBAC, "Role"),
    (RBAC, "ClusterRole"),
    (RBAC, "ClusterRoleBinding"),
];

/// What to remove.
pub struct Uninstall {
    /// Also the CRDs, with every resource and the store, and the admission policies.
    pub purge: bool,
    /// The longest wait for the operator's pods to go, and then for the CRDs.
    pub timeout: Duration,
}

/// Removes the operator, and takes its finalizers off every resource.
pub async fn uninstall(cluster: &Cluster, how: &Uninstall, progress: Progress<'_>) -> Result<(), Error> {
    let apis = cluster.discovery().no_older_than(Duration::ZERO).await?;
    let remover = Remover { actor: cluster.own(), apis, timeout: how.timeout, progress };
    let Some(installation) = Installation::find(&remover.actor).await? else {
        progress("no operator is installed");
        return remover.remove_traces(how.purge).await;
    };
    let remove = async |remover: &Remover<'_>| {
        remover.remove_operator(&installation).await?;
        remover.remove_traces(how.purge).await
    };
    let namespace = remover.actor.get(&Resource::of::<Namespace>().at("", &installation.namespace)).await?;
    // No install can take a turn there either.
    if namespace.is_none_or(|namespace| namespace.is_terminating()) {
        return remove(&remover).await;
    }
    let turn = installation.wait_for_turn(cluster, installation.turn(), progress).await?;
    let fenced = Remover { actor: cluster.behind(turn.fence()).own(), ..remover.clone() };
    match turn.during(remove(&fenced), std::future::pending()).await {
        LeaseOutcome::Done(result) => result?,
        LeaseOutcome::Stopped | LeaseOutcome::Lost => return Err(Error::cut_off()),
    }
    Ok(remover.delete_if_free(&installation.lease(INSTALLER)).await?)
}

/// Discovery no longer lists a kind whose CRD is being deleted, which is when finalizers matter most.
fn defined_by(crd: &Value) -> Arc<Resource> {
    let stored = crd.items("/spec/versions").iter().find(|version| version["storage"] == true);
    Arc::new(Resource {
        group: crd.text("/spec/group").to_owned(),
        version: stored.map(|version| version.text("/name")).unwrap_or_default().to_owned(),
        kind: crd.text("/spec/names/kind").to_owned(),
        plural: crd.text("/spec/names/plural").to_owned(),
        namespaced: crd["spec"]["scope"] == "Namespaced",
    })
}

#[derive(Clone)]
struct Remover<'a> {
    actor: Client,
    apis: Arc<Apis>,
    timeout: Duration,
    progress: Progress<'a>,
}

impl Remover<'_> {
    async fn remove_operator(&self, installation: &Installation) -> Result<(), Error> {
        let namespace = &installation.namespace;
        let selector = &format!("{LABEL}={}", installation.namespace);
        let [deployment, rest @ ..] = KINDS;
        self.delete_labelled(deployment, namespace, selector).await?;
        // While it runs it would put its finalizers back. One that will not stop is about to lose its rights.
        let pods = async || self.actor.list_metadata(&Resource::of::<Pod>(), namespace, selector).await;
        if !self.wait(async || Ok(pods().await?.items("/items").is_empty())).await? {
            (self.progress)("the operator's pods have not stopped; going on without them");
        }
        self.delete_labelled(("", "Secret"), namespace, &installation.records()).await?;
        self.delete(&installation.lease(NAME)).await?;
        for kind in rest {
            self.delete_labelled(kind, namespace, selector).await?;
        }
        (self.progress)(&format!("removed the operator from the namespace {namespace}"));
        Ok(())
    }

    /// Takes our finalizers off, and with `purge` removes the API too.
    async fn remove_traces(&self, purge: bool) -> Result<(), Error> {
        let crds = self.actor.list(&Resource::of::<CustomResourceDefinition>(), "", "").await?;
        let (ours, others): (Vec<_>, Vec<_>) =
            crds.items("/items").iter().cloned().partition(|crd| crd["spec"]["group"] == GROUP);
        let mut released = 0;
        // Instances come first: a ChartOperator that is being deleted goes with its finalizer, and only it names them.
        for crd in self.served_by_chart_operators(&ours, others).await?.iter().chain(&ours) {
            released += self.clear_finalizers(&defined_by(crd)).await?;
        }
        (self.progress)(&format!("resources freed of their finalizers: {released}"));
        if purge { self.remove_api(&ours).await } else { Ok(()) }
    }

    /// Those of the `others` that define a kind which a ChartOperator serves.
    async fn served_by_chart_operators(
        &self,
        ours: &[Value],
        mut others: Vec<Value>,
    ) -> Result<Vec<Value>, ApiError> {
        let Some(kind) = ours.iter().map(defined_by).find(|it| it.kind == "ChartOperator") else {
            return Ok(Vec::new());
        };
        let operators = match self.actor.list(&kind, "", "").await {
            Err(error) if error.code() == Some(404) => Value::Null,
            other => other?,
        };
        others.retain(|crd| {
            let mut apis = operators.items("/items").iter().map(|operator| &operator["spec"]["api"]);
            apis.any(|api| {
                api["group"] == crd["spec"]["group"] && api["kind"] == crd["spec"]["names"]["kind"]
            })
        });
        Ok(others)
    }

    /// Returns how many resources had one of ours.
    async fn clear_finalizers(&self, resource: &Arc<Resource>) -> Result<usize, ApiError> {
        let is_ours = |finalizer: &Value| {
            finalizer.as_str().and_then(|it| it.split_once('/')).is_some_and(|it| it.0 == GROUP)
        };
        let mut cleared = 0;
        loop {
            let listed = match self.actor.list_metadata(resource, "", "").await {
                Err(error) if error.code() == Some(404) => return Ok(cleared),
                other => other?,
            };
            let mut held = listed.items("/items").to_vec();
            held.retain(|it| it.items("/metadata/finalizers").iter().any(is_ours));
            let mut has_changed = false;
            for object in held {
                let others: Vec<_> =
                    object.items("/metadata/finalizers").iter().filter(|it| !is_ours(it)).collect();
                let patch = json!({"metadata": {"resourceVersion": object.version(), "finalizers": others}});
                match self.actor.patch(&resource.at(object.namespace(), object.name()), &patch, NAME).await {
                    Ok(_) => cleared += 1,
                    Err(error) if error.is_conflict() => has_changed = true,
                    Err(error) if error.code() == Some(404) => {}
                    Err(error) => return Err(error),
                }
            }
            if !has_changed {
                return Ok(cleared);
            }
        }
    }

    /// The policies go last, so that no resource is ever unguarded.
    async fn remove_api(&self, crds: &[Value]) -> Result<(), Error> {
        let addresses = crds.iter().map(|crd| Resource::of::<CustomResourceDefinition>().at("", crd.name()));
        for address in addresses.clone() {
            self.delete(&address).await?;
        }
        for address in addresses {
            if !self.wait(async || Ok(self.actor.get(&address).await?.is_none())).await? {
                return Err(Error::Failed(format!(
                    "{address} is still there\nhint: look for other finalizers on its resources, and run this again"
                )));
            }
        }
        for policy in
            admission::recorder("v1").iter().chain(&admission::guard()).chain(&windlass_api::orphan::policy())
        {
            if let Served::Yes(resource) = self.apis.preferred(ADMISSION, policy.kind()) {
                self.delete(&resource.at("", policy.name())).await?;
            }
        }
        (self.progress)("removed the CRDs and the admission policies");
        Ok(())
    }

    async fn delete_labelled(
        &self,
        (group, kind): (&str, &str),
        namespace: &str,
        labels: &str,
    ) -> Result<(), ApiError> {
        let Served::Yes(resource) = self.apis.preferred(group, kind) else { return Ok(()) };
        for object in self.actor.list_metadata(&resource, namespace, labels).await?.items("/items") {
            self.delete(&resource.at(namespace, object.name())).await?;
        }
        Ok(())
    }

    async fn delete(&self, address: &Address) -> Result<(), ApiError> {
        while let Some(live) = self.actor.get(address).await? {
            match self.actor.delete(address, &live, Propagation::Background).await {
                Err(error) if error.is_conflict() => {}
                other => return other,
            }
        }
        Ok(())
    }

    /// An install that was waiting may have taken the Lease by now.
    async fn delete_if_free(&self, lease: &Address) -> Result<(), ApiError> {
        let live = self.actor.get(lease).await?;
        let Some(free) = live.filter(|live| live.text("/spec/holderIdentity").is_empty()) else {
            return Ok(());
        };
        match self.actor.delete(lease, &free, Propagation::Background).await {
            Err(error) if error.is_conflict() => Ok(()),
            other => other,
        }
    }

    /// Says whether it came true in time.
    async fn wait(&self, is_done: impl AsyncFn() -> Result<bool, ApiError>) -> Result<bool, ApiError> {
        let started = Instant::now();
        while !is_done().await? {
            if started.elapsed() > self.timeout {
                return Ok(false);
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
        Ok(true)
    }
}
