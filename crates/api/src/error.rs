//! The error that a reconcile reports in a resource's status.

use serde::{Deserialize, Serialize};

use crate::Reason;

/// Why a resource is not as its spec asks. The message may still hold secrets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct ReconcileError {
    /// The reason that conditions and Events show.
    pub reason: Reason,
    /// The object, the cause and, if there is one, the fix.
    pub message: String,
    /// Whether a retry may succeed. Release Secrets store this field under another name.
    #[serde(rename = "passing")]
    pub transient: bool,
}

impl ReconcileError {
    /// An error that may go away by itself, and so is retried with back-off.
    pub fn transient(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), transient: true }
    }

    /// An error in the input, which is not retried until the input changes.
    pub fn terminal(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), transient: false }
    }

    /// Prefixes the message with what was being done, or to which object.
    #[must_use]
    pub fn within(self, context: impl std::fmt::Display) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }
}
