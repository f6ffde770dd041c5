//! Something that keeps a resource from being as its spec asks.

use serde::{Deserialize, Serialize};

use crate::Reason;

/// Something that keeps a resource from being as its spec asks. The message may still hold secrets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    /// The cause in a word.
    pub reason: Reason,
    /// The object, the cause and, if there is one, the way out.
    pub message: String,
    /// Whether trying the same again may succeed.
    pub passing: bool,
}

impl Fault {
    /// A fault that may go away by itself, and so is retried with back-off.
    pub fn passing(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), passing: true }
    }

    /// A fault in the input, which waits for new input.
    pub fn lasting(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), passing: false }
    }

    /// Says what was being done, or to what.
    #[must_use]
    pub fn within(self, context: impl std::fmt::Display) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }
}
