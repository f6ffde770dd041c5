//! An executor's Job, and what the operator's owner can say about it.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Affinity, LocalObjectReference, ResourceRequirements, Toleration};
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::{Value, json};
use windlass_api::Release;
use windlass_api::release::State;
use windlass_cluster::Object;
use windlass_release::Owner;

use super::failure::Failure;
use crate::runtime::StaticKind;

/// The label by which a release finds its Jobs. Its value stands for the release.
pub(super) const LABEL: &str = "windlass.dev/executor";
/// The process stops at once when it is told to.
pub(super) const GRACE_SECONDS: u64 = 3;
/// The TTL of a Job whose end the operator never sees.
const FALLBACK_TTL: Duration = Duration::from_hours(24 * 7);

/// How the Jobs of releases with `executor: Job` are run.
#[derive(Clone, Debug)]
pub struct ExecutorSettings {
    /// The operator's own image. Without it there are no such Jobs.
    pub image: Option<String>,
    /// How long a Job is kept after it has ended.
    pub ttl: Duration,
    /// Its pod's resources and placement.
    pub pod: ExecutorPod,
}

impl Default for ExecutorSettings {
    fn default() -> Self {
        Self { image: None, ttl: Duration::from_hours(1), pod: ExecutorPod::default() }
    }
}

/// The fields of an executor's pod that can be set.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[expect(missing_docs, reason = "each is the field of that name in a pod")]
pub struct ExecutorPod {
    pub annotations: BTreeMap<String, String>,
    pub resources: Option<ResourceRequirements>,
    pub node_selector: BTreeMap<String, String>,
    pub tolerations: Vec<Toleration>,
    pub affinity: Option<Affinity>,
    pub priority_class_name: Option<String>,
    pub image_pull_secrets: Vec<LocalObjectReference>,
}

/// A suspended Job that meets the restricted Pod Security level. It accepts only a task with this digest.
pub(super) fn job(
    release: &Release,
    state: &State,
    image: &str,
    settings: &ExecutorSettings,
    digest: &str,
) -> Value {
    let task = match state.pending().filter(|_| release.metadata.deletion_timestamp.is_none()) {
        Some(entry) => format!("{:?}-{}", entry.operation, entry.revision).to_lowercase(),
        None => "uninstall".to_owned(),
    };
    let name = release.name_any().replace('.', "-");
    let labels = json!({LABEL: Owner::token(&release.address())});
    let pod = &settings.pod;
    let default_resources =
        || json!({"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"memory": "512Mi"}});
    let of_pod =
        |name: &str, field: &str| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": field}}});
    let container = json!({
        "name": "windlass",
        "image": image,
        "args": ["execute", "--namespace=$(POD_NAMESPACE)", "--job=$(JOB_NAME)", format!("--digest={digest}")],
        "env": [
            of_pod("POD_NAMESPACE", "metadata.namespace"),
            of_pod("JOB_NAME", "metadata.labels['batch.kubernetes.io/job-name']"),
        ],
        "resources": pod.resources.as_ref().map_or_else(default_resources, |given| json!(given)),
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
    });
    // A mesh's sidecar would keep the pod from ending.
    let mut annotations = BTreeMap::from([("sidecar.istio.io/inject".to_owned(), "false".to_owned())]);
    annotations.extend(pod.annotations.clone());
    json!({
        "metadata": {"generateName": format!("{name:.36}-{task}-"), "labels": labels},
        "spec": {
            "suspend": true,
            "backoffLimit": 0,
            "podReplacementPolicy": "Failed",
            "ttlSecondsAfterFinished": seconds(settings.ttl.max(FALLBACK_TTL)),
            "template": {
                "metadata": {"labels": labels, "annotations": annotations},
                "spec": {
                    "serviceAccountName": release.spec.service_account_name,
                    "automountServiceAccountToken": true,
                    "enableServiceLinks": false,
                    "restartPolicy": "Never",
                    "terminationGracePeriodSeconds": GRACE_SECONDS,
                    "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
                    "nodeSelector": pod.node_selector,
                    "tolerations": pod.tolerations,
                    "affinity": pod.affinity,
                    "priorityClassName": pod.priority_class_name,
                    "imagePullSecrets": pod.image_pull_secrets,
                    "containers": [container],
                },
            },
        },
    })
}

pub(super) fn seconds(duration: Duration) -> i32 {
    duration.as_secs().try_into().unwrap_or(i32::MAX)
}

/// How a Job has ended, if it has.
pub(super) fn result(job: &Value) -> Option<Result<(), Failure>> {
    let holds = |kind: &str| {
        job.items("/status/conditions")
            .iter()
            .find(|condition| condition["type"] == kind && condition["status"] == "True")
    };
    if holds("Complete").is_some() {
        return Some(Ok(()));
    }
    Some(Err(match holds("Failed")?.text("/reason") {
        // A Job is given a deadline only to end it, when its pod has not started.
        "DeadlineExceeded" => Failure::NeverStarted,
        _ => Failure::Stopped,
    }))
}
