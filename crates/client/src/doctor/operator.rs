//! Whether an operator is running, and serves this namespace.

use std::time::{Duration, Instant};

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Namespace;
use serde_json::Value;
use windlass_api::annotations::{PAUSE, PAUSE_ALL};
use windlass_cluster::{FAILED_WATCHES, LeaseSettings, Object, Resource};
use windlass_install::Installation;

use super::{CheckResult, Checkup};
use crate::resource::has_switch;
use crate::{Error, Session, nearest};

/// The name of the operator's Deployment, its service account and its Lease.
pub(super) const NAME: &str = "windlass";
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// A leader renews its Lease at least every two seconds.
const MAX_RENEWAL_WAIT: Duration = Duration::from_secs(15);

/// Where the operator is.
#[derive(Clone)]
pub(super) struct OperatorLocation {
    namespace: String,
    /// `None` if it runs outside the cluster.
    pub(super) installation: Option<Installation>,
}

impl Session {
    pub(super) async fn locate_operator(&self, checkup: &Checkup) -> Result<OperatorLocation, Error> {
        if let Some(namespace) = checkup.operator_namespace.clone() {
            return Ok(OperatorLocation { namespace, installation: None });
        }
        let installation = Installation::find(self.client()).await?;
        let namespace = installation
            .as_ref()
            .map_or(LeaseSettings::NAMESPACE, |installation| &installation.namespace)
            .to_owned();
        Ok(OperatorLocation { namespace, installation })
    }

    pub(super) async fn check_operator(&self, location: &OperatorLocation) -> Result<CheckResult, Error> {
        let OperatorLocation { namespace, installation } = location;
        if installation.is_none() {
            return Ok(match self.leader(namespace).await? {
                Ok(holder) => CheckResult::ok(format!("{holder} is the leader")),
                Err(why) => CheckResult::problem(
                    format!("none is installed, and {why}"),
                    "run `windlass install`; for a `windlass run` with another --lease-namespace, give that flag here too",
                ),
            });
        }
        let address = Resource::of::<Deployment>().at(namespace, NAME);
        let Some(deployment) = self.get(&address).await? else {
            return Ok(CheckResult::problem(format!("{address} is missing"), "run `windlass install` again"));
        };
        let [wanted, ready] = [&deployment["spec"]["replicas"], &deployment["status"]["readyReplicas"]]
            .map(|count| count.as_u64().unwrap_or_default());
        let pods = format!("-n {namespace} -l app.kubernetes.io/name={NAME}");
        let shortfall = format!("{address} has {ready} of {wanted} pods ready");
        let look = format!("see `kubectl describe pods {pods}`");
        if wanted == 0 {
            return Ok(CheckResult::problem(
                format!("{address} is scaled to zero"),
                "run `windlass install` again",
            ));
        }
        if ready == 0 {
            return Ok(CheckResult::problem(shortfall, look));
        }
        let version = deployment.label("app.kubernetes.io/version").unwrap_or("unknown");
        Ok(match self.leader(namespace).await? {
            Err(why) => CheckResult::problem(
                format!("its pods are ready, but {why}"),
                format!("see `kubectl logs {pods}`"),
            ),
            Ok(_) if version != VERSION => CheckResult::warning(
                format!("it is version {version}, and this command is {VERSION}"),
                "use the command of that version, or upgrade with `windlass install`",
            ),
            Ok(_) if ready < wanted => CheckResult::warning(shortfall, look),
            Ok(holder) => {
                CheckResult::ok(format!("version {version} runs in {namespace}, and {holder} is the leader"))
            }
        })
    }

    /// `None` unless the leader has listed failing watches on its Lease.
    pub(super) async fn check_watches(&self, location: &OperatorLocation) -> Option<CheckResult> {
        let lease = self.get(&Resource::of::<Lease>().at(&location.namespace, NAME)).await.ok()??;
        let failing = lease.annotation(FAILED_WATCHES)?.replace('\n', "; ");
        let message =
            format!("the operator cannot watch these kinds, and so misses changes to them: {failing}");
        Some(CheckResult::warning(
            message,
            "fix the cause; the operator retries each watch every few seconds",
        ))
    }

    /// Who holds the Lease, once they have been seen to renew it: clocks cannot be compared between machines.
    async fn leader(&self, namespace: &str) -> Result<Result<String, String>, Error> {
        let address = Resource::of::<Lease>().at(namespace, NAME);
        let started = Instant::now();
        let mut first_seen = None;
        loop {
            let lease = self.get(&address).await?.unwrap_or_default();
            let holder = lease.text("/spec/holderIdentity");
            let renewed = lease.text("/spec/renewTime");
            // The rest of its name only tells one process from the next.
            let host = holder.split('_').next().unwrap_or_default();
            let duration =
                Duration::from_secs(lease["spec"]["leaseDurationSeconds"].as_u64().unwrap_or_default());
            if holder.is_empty() {
                return Ok(Err(format!("nobody holds {address}")));
            } else if first_seen.get_or_insert_with(|| renewed.to_owned()) != renewed {
                return Ok(Ok(host.to_owned()));
            } else if started.elapsed() > duration.min(MAX_RENEWAL_WAIT) {
                return Ok(Err(format!("{host} has stopped renewing {address}")));
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    pub(super) async fn check_namespace(
        &self,
        location: Option<&OperatorLocation>,
    ) -> Result<CheckResult, Error> {
        let namespaces = Resource::of::<Namespace>();
        let name = self.namespace();
        let Some(own) = self.get(&namespaces.at("", name)).await? else {
            let all = self.objects(&namespaces, "").await.unwrap_or_default();
            let hint =
                nearest(name, all.iter().map(Object::name)).map(|meant| format!("did you mean {meant:?}?"));
            return Ok(CheckResult::problem(
                format!("there is no namespace {name}"),
                hint.unwrap_or("check -n, or create it".into()),
            ));
        };
        if own.is_terminating() {
            return Ok(CheckResult::problem(format!("{name} is being deleted"), "use another"));
        }
        let operators = match location {
            Some(location) => self.get(&namespaces.at("", &location.namespace)).await.ok().flatten(),
            None => None,
        };
        let is_set = |(namespace, switch): &(Value, &str)| has_switch(namespace, switch);
        Ok(match [(operators.unwrap_or_default(), PAUSE_ALL), (own, PAUSE)].into_iter().find(is_set) {
            Some((paused, switch)) => CheckResult::warning(
                format!("releases in {name} are paused, by {switch} on {}", paused.name()),
                format!(
                    "unless a cluster upgrade is under way, run `kubectl annotate namespace {} {switch}-`",
                    paused.name()
                ),
            ),
            None => CheckResult::ok(format!("{name} is not paused")),
        })
    }
}
