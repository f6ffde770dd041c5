//! What passes between the operator and a Job, in as many Secrets as it takes. The Job owns them.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use windlass_api::release::{ReleaseSpec, ReleaseStatus, State};
use windlass_api::{Reason, ReconcileError, Release};
use windlass_cluster::{Address, ApiError, Client, Object, Resource, Severity};
use windlass_release::{Outcome, RevisionPayload};
use windlass_source::Digest;

use super::failure::Failure;
use crate::runtime::MANAGER;

/// A Secret holds 1 MiB, and a chart can be larger.
const PART_BYTES: usize = 750_000;
/// Enough for the largest revision that can be read.
const MAX_PARTS: usize = 512;
const PROGRESS: &str = "windlass.dev/bulletin";
/// The progress goes into status, which is bounded.
const MAX_PROGRESS_BYTES: usize = 30_000;

/// What a Job is to do: roll out this release's pending revision or, if it is deleted, uninstall it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct JobTask {
    pub(super) release: Release,
    pub(super) stale_after: Duration,
    /// The revision to roll out.
    #[serde(rename = "parcel")]
    pub(super) payload: Option<RevisionPayload>,
}

/// A task as JSON.
pub(super) struct EncodedTask(Vec<u8>);

impl JobTask {
    pub(super) fn new(
        release: &Release,
        state: &State,
        stale_after: Duration,
        payload: Option<RevisionPayload>,
    ) -> Self {
        let ObjectMeta { name, namespace, uid, deletion_timestamp, .. } = release.metadata.clone();
        let release = Release {
            metadata: ObjectMeta { name, namespace, uid, deletion_timestamp, ..ObjectMeta::default() },
            spec: ReleaseSpec { values: None, manifests: None, patches: Vec::new(), ..release.spec.clone() },
            status: Some(ReleaseStatus { state: state.clone(), ..ReleaseStatus::default() }),
        };
        Self { release, stale_after, payload }
    }

    /// The first of a Job's Secrets.
    pub(super) fn address(namespace: &str, job: &str) -> Address {
        Resource::of::<Secret>().at(namespace, job)
    }

    pub(super) fn encode(self) -> EncodedTask {
        EncodedTask(json!(self).to_string().into_bytes())
    }

    pub(super) async fn read(
        client: &Client,
        namespace: &str,
        job: &str,
        digest: &str,
    ) -> Result<Self, ReconcileError> {
        let mut encoded = EncodedTask(Vec::new());
        for index in 0..MAX_PARTS {
            let Some(secret) = client.get(&part(namespace, job, index)).await? else { break };
            let bytes = BASE64_STANDARD.decode(secret.text("/data/order")).unwrap_or_default();
            encoded.0.extend(&bytes);
            if bytes.len() < PART_BYTES {
                break;
            }
        }
        if encoded.digest() != digest {
            let message =
                format!("{} is missing, or is not the order that was given", part(namespace, job, 0));
            return Err(ReconcileError::terminal(Reason::DigestMismatch, message));
        }
        serde_json::from_slice(&encoded.0).map_err(|_| {
            ReconcileError::terminal(Reason::ExecutorFailed, "the order is from another version of Windlass")
        })
    }
}

impl EncodedTask {
    /// The digest goes in the Job's arguments. Those are immutable, whereas a Secret can be replaced.
    pub(super) fn digest(&self) -> String {
        Digest::of(&self.0).to_string()
    }

    pub(super) async fn write(&self, client: &Client, job: &Value) -> Result<(), ReconcileError> {
        let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": job.name(), "uid": job.uid()});
        for (index, bytes) in self.0.chunks(PART_BYTES).enumerate() {
            let address = part(job.namespace(), job.name(), index);
            let secret = json!({
                "metadata": {"name": address.name, "labels": job["metadata"]["labels"], "ownerReferences": [owner]},
                "type": "windlass.dev/order.v1",
                "immutable": true,
                "data": {"order": BASE64_STANDARD.encode(bytes)},
            });
            client
                .create(&address, &secret, MANAGER)
                .await
                .map_err(|error| ReconcileError::from(error).within(&address))?;
        }
        Ok(())
    }
}

fn part(namespace: &str, job: &str, index: usize) -> Address {
    if index == 0 {
        JobTask::address(namespace, job)
    } else {
        JobTask::address(namespace, &format!("{job}.{index}"))
    }
}

/// How far a Job has got, as an annotation of its first Secret.
///
/// Whoever may edit Secrets can write this. So it can skip a hook and be shown in status, but it never proves that
/// the work is done.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct JobProgress {
    hooks_done: BTreeMap<u32, BTreeMap<String, usize>>,
    /// The Job has masked it.
    message: String,
    #[serde(rename = "trouble")]
    warning: Option<Reason>,
}

impl JobProgress {
    pub(super) fn of(state: &State, outcome: &Outcome) -> Self {
        let under_way = state.history.iter().filter(|entry| !entry.hooks_done.is_empty());
        Self {
            hooks_done: under_way.map(|entry| (entry.revision, entry.hooks_done.clone())).collect(),
            message: outcome.message.clone(),
            warning: (outcome.severity == Severity::Warning).then_some(outcome.reason),
        }
    }

    pub(super) async fn write(&self, client: &Client, address: &Address) -> Result<(), ApiError> {
        let patch = json!({"metadata": {"annotations": {PROGRESS: json!(self).to_string()}}});
        client.patch(address, &patch, MANAGER).await.map(drop)
    }

    /// It is empty until the Job has started.
    pub(super) async fn read(client: &Client, namespace: &str, job: &str) -> Result<Self, ReconcileError> {
        let secret = match client.get(&JobTask::address(namespace, job)).await {
            Err(error) if error.is_forbidden() => None,
            other => other?,
        };
        let text = secret.as_ref().and_then(|secret| secret.annotation(PROGRESS));
        let text = text.filter(|text| text.len() <= MAX_PROGRESS_BYTES);
        Ok(text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default())
    }

    pub(super) fn add_progress_to(&self, state: &mut State) {
        for entry in &mut state.history {
            if let Some(done) = self.hooks_done.get(&entry.revision) {
                entry.hooks_done.clone_from(done);
            }
        }
    }

    pub(super) fn message(&self) -> Option<&str> {
        Some(self.message.as_str()).filter(|message| !message.is_empty())
    }

    pub(super) fn failure(&self) -> Option<Failure> {
        Some(Failure::Reported { reason: self.warning?, message: self.message.clone() })
    }
}
