//! A failed write to an object's own status or metadata, and how its owner comes to hear of it.

use serde_json::json;
use windlass_api::{Progress, Reason, ReconcileError};
use windlass_cluster::{Address, ApiError, Object, Severity};
use windlass_release::Secrets;

use super::undecodable::patch_ready_condition;
use super::{Kind, Runtime};

/// This many failures in a row are only logged, since a busy API server causes them too.
const QUIET_FAILURES: u32 = 2;

/// A field that a [`Patcher`](super::Patcher) writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Field {
    Status,
    Finalizers { is_removal: bool },
    Labels,
    Annotations,
}

impl Field {
    pub(super) fn path(self) -> &'static str {
        match self {
            Self::Status => "/status",
            Self::Finalizers { .. } => "/metadata/finalizers",
            Self::Labels => "/metadata/labels",
            Self::Annotations => "/metadata/annotations",
        }
    }
}

pub(super) struct WriteError {
    cause: ApiError,
    /// Masked, since an admission webhook's refusal may quote the spec.
    message: String,
    uid: String,
    /// Whether the error may go into the `Ready` condition.
    may_set_condition: bool,
}

impl WriteError {
    pub(super) fn new<K: Kind>(object: &K, address: &Address, field: Field, cause: ApiError) -> Self {
        let name = field.path().rsplit('/').next().unwrap_or_default();
        let message = if cause.is_object_too_large() {
            format!(
                "it is too large for the API server to store with its {name}, so it cannot make progress\n\
                 hint: make its spec smaller, as by pushing inline manifests as a Package, or split it in two"
            )
        } else {
            let mut secrets = Secrets::default();
            secrets.add_credentials(&json!(object)["spec"]);
            secrets.message(&format!("cannot update the {name} of {address}: {cause}"))
        };
        // An object that has finished its work loses its finalizer, and no later reconcile would reset its condition.
        let has_finished = field == Field::Finalizers { is_removal: true } && !object.is_deleted();
        let uid = object.metadata().uid.clone().unwrap_or_default();
        Self { cause, message, uid, may_set_condition: !K::IS_SHARED && !has_finished }
    }

    pub(super) fn is_too_large(&self) -> bool {
        self.cause.is_object_too_large()
    }

    /// The error that the reconciler gets. It looks like an outage whatever the cause, so that no revision fails for it.
    pub(super) fn as_retryable(&self) -> ReconcileError {
        ReconcileError::transient(Reason::ApiUnavailable, &self.message)
    }

    /// Reports the error in an Event and, with a write that changes nothing else, in the `Ready` condition.
    pub(super) async fn report(
        self,
        runtime: &Runtime,
        address: &Address,
        earlier_failures: u32,
    ) -> ReconcileError {
        let (progress, reason) = if self.is_too_large() {
            (Progress::Stalled, Reason::LimitExceeded)
        } else {
            (Progress::Reconciling, ReconcileError::from(self.cause.clone()).reason)
        };
        let is_refusal = self.cause.code().is_some() && !self.cause.is_not_found();
        if self.is_too_large() || (is_refusal && earlier_failures >= QUIET_FAILURES) {
            runtime.events.record(address, &self.uid, Severity::Warning, reason, &self.message).await;
            let client = runtime.cluster.own();
            if self.may_set_condition
                && let Ok(Some(live)) = client.get(address).await
                && live.uid() == self.uid
            {
                // This is likely to fail for the same cause, which the Event has reported.
                let _ = patch_ready_condition(&client, address, &live, progress, reason, &self.message).await;
            }
        }
        ReconcileError::transient(reason, self.message)
    }
}
