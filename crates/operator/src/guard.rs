//! Knows whether the admission policy that guards identities is in force. Without it a requester could be
//! forged, so nobody is impersonated.

use std::time::{Duration, Instant};

use futures::{Stream, StreamExt};
use k8s_openapi::api::admissionregistration::v1::{
    ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding,
};
use kube::api::{Api, ObjectMeta, PostParams};
use kube::runtime::{WatchStreamExt, watcher};
use prometheus_client::metrics::gauge::Gauge;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use windlass_api::admission::{self, GUARD, PROBE};
use windlass_api::release::{Release, ReleaseSpec};
use windlass_api::{Reason, ReconcileError};
use windlass_cluster::{ApiError, Client, Object, Resource};

use crate::Context;

const REMEDY: &str = "apply the output of `windlass manifests --api-only`";
/// Until the first verdict nothing is done and no status says why, so a refusal that lasts this long becomes one.
const FIRST_VERDICT: Duration = Duration::from_secs(10);

/// Why the guard is not in force, if it is not.
type Verdict = Result<(), String>;

/// The last verdict, or `None` until the first check.
#[derive(Default)]
pub(crate) struct Guard(watch::Sender<Option<Verdict>>);

impl Guard {
    /// Fails unless the guard is in force.
    pub(crate) fn in_force(&self) -> Result<(), ReconcileError> {
        let unchecked = || Err("the admission policy has not been checked yet".into());
        let verdict = self.0.borrow().clone().unwrap_or_else(unchecked);
        verdict.map_err(|why| ReconcileError::transient(Reason::GuardMissing, why))
    }

    /// Waits for the first verdict.
    pub(crate) async fn checked(&self) {
        // The sender is `self`, so the channel cannot close.
        let _ = self.0.subscribe().wait_for(Option::is_some).await;
    }

    /// Calls `act` at each new verdict, until dropped.
    pub(crate) async fn on_change(&self, act: impl Fn()) {
        let mut verdicts = self.0.subscribe();
        while verdicts.changed().await.is_ok() {
            act();
        }
    }

    /// Keeps the verdict current, until dropped.
    pub(crate) async fn watch(&self, context: &Context) {
        let own = context.cluster.own();
        let policy = changes::<ValidatingAdmissionPolicy>(&own);
        let mut changes =
            futures::stream::select(policy, changes::<ValidatingAdmissionPolicyBinding>(&own)).boxed();
        let help = "Whether the admission policy that guards identities is in force";
        let in_force: Gauge = context.settings.monitor.register("guard_in_force", help, Gauge::default());
        let started = Instant::now();
        let is_overdue = || self.0.borrow().is_none() && started.elapsed() > FIRST_VERDICT;
        loop {
            let verdict = check(&own, &context.settings.lease.namespace).await;
            match &verdict {
                Ok(verdict) => self.publish(verdict),
                Err(error) if is_overdue() && (error.is_from_webhook() || error.is_forbidden()) => {
                    self.publish(&Err(format!("the admission policy cannot be checked: {error}")));
                }
                Err(error) => tracing::warn!(%error, "cannot check the admission policy"),
            }
            in_force.set(self.in_force().is_ok().into());
            if matches!(verdict, Ok(Ok(()))) {
                changes.next().await;
            } else {
                // A new policy takes a moment to come into force, and nothing announces when it has.
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }

    fn publish(&self, verdict: &Verdict) {
        if self.0.borrow().as_ref() != Some(verdict) {
            if let Err(why) = verdict {
                tracing::error!("acting for nobody: {why}");
            }
            self.0.send_replace(Some(verdict.clone()));
        }
    }
}

fn changes<K>(own: &Client) -> impl Stream<Item = ()> + Send + use<K>
where
    K: kube::Resource<DynamicType = ()> + Clone + std::fmt::Debug + DeserializeOwned + Send + 'static,
{
    let config = watcher::Config::default().fields(&format!("metadata.name={GUARD}"));
    watcher(Api::<K>::all(own.client()), config).default_backoff().filter_map(|event| {
        let partial = matches!(event, Ok(watcher::Event::Init | watcher::Event::InitApply(_)));
        std::future::ready((!partial).then_some(()))
    })
}

/// Compares the policy with ours, and then has it refuse a probe. An error leaves the last verdict standing.
async fn check(own: &Client, namespace: &str) -> Result<Verdict, ApiError> {
    let resources =
        [Resource::of::<ValidatingAdmissionPolicy>(), Resource::of::<ValidatingAdmissionPolicyBinding>()];
    for (resource, expected) in resources.iter().zip(admission::guard()) {
        let address = resource.at("", expected.name());
        match own.get(&address).await? {
            None => return Ok(Err(format!("{address} is missing: {REMEDY}"))),
            Some(live) if live["spec"] != expected["spec"] => {
                return Ok(Err(format!("{address} is not the one that this version needs: {REMEDY}")));
            }
            Some(_) => {}
        }
    }
    let probe = Release {
        metadata: ObjectMeta {
            generate_name: Some("guard-probe-".into()),
            annotations: Some([(PROBE.to_owned(), String::new())].into()),
            ..ObjectMeta::default()
        },
        spec: ReleaseSpec { manifests: Some(String::new()), ..ReleaseSpec::default() },
        status: None,
    };
    let dry_run = PostParams { dry_run: true, field_manager: None };
    match Api::namespaced(own.client(), namespace).create(&dry_run, &probe).await.map_err(ApiError::from) {
        Ok(_) => Ok(Err(format!("the API server does not enforce ValidatingAdmissionPolicy {GUARD}"))),
        Err(refusal) if admission::shows_enforcement(&refusal.to_string()) => Ok(Ok(())),
        Err(other) => Err(other),
    }
}
