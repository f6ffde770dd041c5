//! The status of a release's objects and their pods, for people to read.

use k8s_openapi::api::core::v1::Pod;
use serde::Serialize;
use serde_json::Value;
use windlass_api::ReconcileError;
use windlass_bundle::step::STEP;
use windlass_cluster::Object;

use super::pods::{Recoverability, cause_of, has_pods};
use super::readiness::Health;
use super::{Key, ReleaseContext};
use crate::error::{Classify, ErrorClass};
use crate::{Secrets, together};

/// How many pods' logs are read for one report.
const MAX_LOGS: usize = 3;

/// The status of one object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ObjectReport {
    /// Its kind.
    pub kind: String,
    /// Its namespace, which is empty if it is cluster-scoped.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// The step that it is part of, if the release is in steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    /// How far it is from ready.
    pub readiness: Readiness,
    /// Why it is not ready, or what of it cannot be seen.
    pub message: String,
    /// Its pods, those that are not ready first.
    pub pods: Vec<PodReport>,
}

/// The status of one pod.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodReport {
    /// Its name.
    pub name: String,
    /// How far it is from ready.
    pub readiness: Readiness,
    /// Why it is not ready. This is empty for a ready pod.
    pub message: String,
    /// Whether `message` is a cause, rather than only that it is not ready yet.
    #[serde(rename = "isInTrouble")]
    pub is_failing: bool,
    /// How often its containers have been restarted.
    pub restarts: u64,
    /// The last lines of a failing container's log. Only one pod of a workload has them.
    pub log: Vec<String>,
}

/// How far an object is from ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Readiness {
    /// It has failed, or is stuck.
    Failed,
    /// It is on its way.
    Waiting,
    /// It does not exist.
    Missing,
    /// It could not be read.
    Unknown,
    /// It is ready.
    Ready,
    /// It has run to its end.
    Completed,
}

impl Readiness {
    /// Whether there is nothing left to wait for.
    pub fn is_healthy(self) -> bool {
        matches!(self, Self::Ready | Self::Completed)
    }

    fn of(health: Health) -> (Self, String) {
        match health {
            Health::Ready => (Self::Ready, String::new()),
            Health::Completed => (Self::Completed, String::new()),
            Health::Waiting(why) => (Self::Waiting, why),
            Health::Stalled(why) | Health::Failed(why) => (Self::Failed, why),
        }
    }
}

impl ReleaseContext {
    pub(crate) async fn report(&self, keys: &[Key], secrets: &mut Secrets) -> Vec<ObjectReport> {
        let mut reports = Vec::new();
        let mut logs = 0..MAX_LOGS;
        for (mut report, failing) in together(keys.iter().map(|key| self.report_one(key)).collect()).await {
            if let Some(pod) = failing.filter(|_| logs.next().is_some()) {
                let log = self.log_of(&pod, secrets).await;
                report.pods[0].log = log.split("\n  | ").skip(1).map(|line| secrets.message(line)).collect();
            }
            for message in report.pods.iter_mut().map(|pod| &mut pod.message).chain([&mut report.message]) {
                *message = secrets.message(message);
            }
            reports.push(report);
        }
        reports
    }

    /// Returns a report that is not masked yet, and the object's first pod if that pod is failing.
    async fn report_one(&self, key: &Key) -> (ObjectReport, Option<Value>) {
        let mut pods = Some(Vec::new());
        let read = async {
            let Some(address) = self.locate(key).await? else { return Ok(None) };
            let live = self.get(&address).await?;
            if let Some(workload) = live.as_ref().filter(|_| has_pods(&address)) {
                pods = self.selected::<Pod>(workload).await;
            }
            Ok::<_, ReconcileError>(live)
        };
        let live = read.await;
        let step = live.iter().flatten().find_map(|live| live.annotation(STEP)).map(String::from);
        let (readiness, mut message) = match live {
            Ok(Some(live)) => {
                Readiness::of(self.health_of(&live).await.unwrap_or_else(|_| Health::of(&live)))
            }
            Ok(None) => (Readiness::Missing, "it does not exist".into()),
            Err(error) if error.class() == ErrorClass::Forbidden => {
                (Readiness::Unknown, "you may not read it".into())
            }
            Err(error) => (Readiness::Unknown, error.message),
        };
        if pods.is_none() {
            message +=
                if message.is_empty() { "its pods cannot be listed" } else { "; its pods cannot be listed" };
        }
        let mut pods: Vec<_> = pods.into_iter().flatten().map(|pod| (PodReport::of(&pod), pod)).collect();
        pods.sort_by_key(|(report, _)| (!report.is_failing, report.readiness));
        let failing = pods.first().filter(|(report, _)| report.is_failing).map(|(_, pod)| pod.clone());
        let Key { kind, namespace, name, .. } = key.clone();
        let pods = pods.into_iter().map(|(report, _)| report).collect();
        (ObjectReport { kind, namespace, name, step, readiness, message, pods }, failing)
    }
}

impl PodReport {
    fn of(pod: &Value) -> Self {
        let (readiness, message) = Readiness::of(Health::of(pod));
        let containers =
            ["/status/initContainerStatuses", "/status/containerStatuses"].map(|list| pod.items(list));
        let cause = cause_of(pod).filter(|_| !readiness.is_healthy());
        let is_stuck =
            cause.as_ref().is_some_and(|(recoverability, _)| *recoverability > Recoverability::Running);
        Self {
            name: pod.name().to_owned(),
            readiness: if is_stuck { Readiness::Failed } else { readiness },
            is_failing: cause.is_some(),
            message: cause.map_or(message, |(_, cause)| cause),
            restarts: containers
                .into_iter()
                .flatten()
                .filter_map(|container| container["restartCount"].as_u64())
                .sum(),
            log: Vec::new(),
        }
    }
}
