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
use crate::controller::MANAGER;

/// A Secret holds 1 MiB, and a chart can be larger.
const PART: usize = 750_000;
/// Enough for the largest record that can be read.
const MOST_PARTS: usize = 512;
const BULLETIN: &str = "windlass.dev/bulletin";
/// A bulletin goes into status, which is bounded.
const LONGEST_BULLETIN: usize = 30_000;

/// What a Job is to do: roll out this release's pending revision or, if it is deleted, uninstall it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Order {
    pub(super) release: Release,
    pub(super) stale_after: Duration,
    /// The revision to roll out.
    pub(super) parcel: Option<RevisionPayload>,
}

/// An order as it travels.
pub(super) struct Sealed(Vec<u8>);

impl Order {
    pub(super) fn new(
        release: &Release,
        state: &State,
        stale_after: Duration,
        parcel: Option<RevisionPayload>,
    ) -> Self {
        let ObjectMeta { name, namespace, uid, deletion_timestamp, .. } = release.metadata.clone();
        let release = Release {
            metadata: ObjectMeta { name, namespace, uid, deletion_timestamp, ..ObjectMeta::default() },
            spec: ReleaseSpec { values: None, manifests: None, patches: Vec::new(), ..release.spec.clone() },
            status: Some(ReleaseStatus { state: state.clone(), ..ReleaseStatus::default() }),
        };
        Self { release, stale_after, parcel }
    }

    /// The first of a Job's Secrets.
    pub(super) fn address(namespace: &str, job: &str) -> Address {
        Resource::of::<Secret>().at(namespace, job)
    }

    pub(super) fn seal(self) -> Sealed {
        Sealed(json!(self).to_string().into_bytes())
    }

    pub(super) async fn read(
        actor: &Client,
        namespace: &str,
        job: &str,
        digest: &str,
    ) -> Result<Self, ReconcileError> {
        let mut sealed = Sealed(Vec::new());
        for index in 0..MOST_PARTS {
            let Some(secret) = actor.get(&part(namespace, job, index)).await? else { break };
            let bytes = BASE64_STANDARD.decode(secret.text("/data/order")).unwrap_or_default();
            sealed.0.extend(&bytes);
            if bytes.len() < PART {
                break;
            }
        }
        if sealed.digest() != digest {
            let message =
                format!("{} is missing, or is not the order that was given", part(namespace, job, 0));
            return Err(ReconcileError::terminal(Reason::DigestMismatch, message));
        }
        serde_json::from_slice(&sealed.0).map_err(|_| {
            ReconcileError::terminal(Reason::ExecutorFailed, "the order is from another version of Windlass")
        })
    }
}

impl Sealed {
    /// It goes in the Job's arguments, which cannot be changed as a Secret can be replaced.
    pub(super) fn digest(&self) -> String {
        Digest::of(&self.0).to_string()
    }

    pub(super) async fn write(&self, actor: &Client, job: &Value) -> Result<(), ReconcileError> {
        let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": job.name(), "uid": job.uid()});
        for (index, bytes) in self.0.chunks(PART).enumerate() {
            let address = part(job.namespace(), job.name(), index);
            let secret = json!({
                "metadata": {"name": address.name, "labels": job["metadata"]["labels"], "ownerReferences": [owner]},
                "type": "windlass.dev/order.v1",
                "immutable": true,
                "data": {"order": BASE64_STANDARD.encode(bytes)},
            });
            actor
                .create(&address, &secret, MANAGER)
                .await
                .map_err(|error| ReconcileError::from(error).within(&address))?;
        }
        Ok(())
    }
}

fn part(namespace: &str, job: &str, index: usize) -> Address {
    if index == 0 {
        Order::address(namespace, job)
    } else {
        Order::address(namespace, &format!("{job}.{index}"))
    }
}

/// How far a Job has got, as an annotation of its first Secret.
///
/// Whoever may edit Secrets can write one. So it can spare hooks a run and be shown, and never says that
/// the work is done.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Bulletin {
    hooks_done: BTreeMap<u32, BTreeMap<String, usize>>,
    /// The Job has masked it.
    message: String,
    trouble: Option<Reason>,
}

impl Bulletin {
    pub(super) fn of(state: &State, outcome: &Outcome) -> Self {
        let under_way = state.history.iter().filter(|entry| !entry.hooks_done.is_empty());
        Self {
            hooks_done: under_way.map(|entry| (entry.revision, entry.hooks_done.clone())).collect(),
            message: outcome.message.clone(),
            trouble: (outcome.severity == Severity::Warning).then_some(outcome.reason),
        }
    }

    pub(super) async fn write(&self, actor: &Client, address: &Address) -> Result<(), ApiError> {
        let patch = json!({"metadata": {"annotations": {BULLETIN: json!(self).to_string()}}});
        actor.patch(address, &patch, MANAGER).await.map(drop)
    }

    /// It is empty until the Job has started.
    pub(super) async fn read(actor: &Client, namespace: &str, job: &str) -> Result<Self, ReconcileError> {
        let secret = match actor.get(&Order::address(namespace, job)).await {
            Err(error) if error.is_forbidden() => None,
            other => other?,
        };
        let text = secret.as_ref().and_then(|secret| secret.annotation(BULLETIN));
        let text = text.filter(|text| text.len() <= LONGEST_BULLETIN);
        Ok(text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default())
    }

    pub(super) fn add_progress_to(&self, state: &mut State) {
        for entry in &mut state.history {
            if let Some(done) = self.hooks_done.get(&entry.revision) {
                entry.hooks_done.clone_from(done);
            }
        }
    }

    pub(super) fn news(&self) -> Option<&str> {
        Some(self.message.as_str()).filter(|message| !message.is_empty())
    }

    pub(super) fn failure(&self) -> Option<Failure> {
        Some(Failure::Reported { reason: self.trouble?, message: self.message.clone() })
    }
}
