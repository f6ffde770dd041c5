//! The error of every operation in this crate.

use std::fmt;

use serde::Serialize;
use windlass_api::admission::VALIDATING_POLICY;
use windlass_api::{Reason, ReconcileError};
use windlass_cluster::ApiError;
use windlass_source::FetchError;

use crate::hints;

const HINT: &str = "\nhint: ";

/// A cause and a hint on how to fix it. It displays as the cause, a line break and `hint: ` with the hint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
pub struct Error {
    /// The class of error, for callers to branch on.
    pub kind: ErrorKind,
    /// The object and the cause.
    pub message: String,
    /// What to do about it.
    pub hint: Option<String>,
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum ErrorKind {
    /// Something does not exist.
    NotFound,
    /// The user's rights or credentials do not suffice.
    Forbidden,
    /// The input or the request is wrong.
    Invalid,
    /// Something else has been stored first.
    Conflict,
    /// A server is unavailable, and may come back.
    Unavailable,
    /// What was asked for was tried, and failed.
    Failed,
}

impl Error {
    /// An error with no hint yet.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None }
    }

    /// An error in the input or the request.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// Something does not exist.
    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    /// Sets the hint, in place of any other.
    #[must_use]
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Says what was being done, or to what.
    #[must_use]
    pub fn within(self, context: impl fmt::Display) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }

    /// An error from a message that may end in a hint of its own.
    pub(crate) fn explained(kind: ErrorKind, text: &str, otherwise: Option<&str>) -> Self {
        let (message, hint) =
            text.rsplit_once(HINT).map_or((text, otherwise), |(cause, hint)| (cause, Some(hint)));
        Self { kind, message: message.to_owned(), hint: hint.map(String::from) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.hint.iter().try_for_each(|hint| write!(f, "{HINT}{hint}"))
    }
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        let message = error.to_string();
        let by_policy =
            message.split_once(VALIDATING_POLICY).and_then(|(_, rest)| rest.split_once("denied request: "));
        if let Some((_, why)) = by_policy {
            return Self::new(ErrorKind::Forbidden, why).hint("`windlass doctor` shows what you may do here");
        }
        let missing_namespace =
            message.strip_prefix("namespaces \"").and_then(|rest| rest.strip_suffix("\" not found"));
        match (error.code(), missing_namespace) {
            (None, _) => Self::new(ErrorKind::Unavailable, message)
                .hint("check that the cluster runs, and that --context and --kubeconfig name the right one"),
            (Some(401), _) => {
                Self::new(ErrorKind::Forbidden, "the cluster does not accept the kubeconfig's credentials")
                    .hint("log in again, or check --context")
            }
            _ if error.is_from_webhook() && message.contains("denied the request") => {
                Self::invalid(message).hint("correct it as the cluster's policy says")
            }
            (Some(403), _) => Self::new(ErrorKind::Forbidden, message)
                .hint("this command works with your own rights, and they are not enough"),
            (Some(404), Some(name)) => Self::not_found(format!("there is no namespace {name}"))
                .hint(format!("check -n, or run `kubectl create namespace {name}`")),
            _ if error.is_unserved() => Self::not_found("the cluster does not serve windlass.dev")
                .hint("check --context, or install Windlass there"),
            (Some(404), None) => Self::not_found(message).hint("`windlass list` shows what there is"),
            (Some(409), _) => Self::new(ErrorKind::Conflict, message)
                .hint("another client changed it first: read it again, and retry"),
            _ if error.is_object_too_large() => Self::invalid(message).hint(
                "make its spec smaller, as by pushing inline manifests as a Package; even a deletion needs room",
            ),
            (code, _) if error.is_invalid() || matches!(code, Some(400 | 422)) => {
                Self::invalid(message).hint("correct it as the API server says")
            }
            _ => Self::new(ErrorKind::Unavailable, message).hint("try again in a moment"),
        }
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        ApiError::from(error).into()
    }
}

impl From<FetchError> for Error {
    fn from(error: FetchError) -> Self {
        ReconcileError::from(error).into()
    }
}

impl From<ReconcileError> for Error {
    fn from(error: ReconcileError) -> Self {
        let kind = match error.reason {
            Reason::Forbidden | Reason::Unauthorized => ErrorKind::Forbidden,
            Reason::ChartNotFound | Reason::VersionNotFound | Reason::ValuesNotFound => ErrorKind::NotFound,
            Reason::ApiUnavailable | Reason::Unreachable | Reason::ClusterUnreachable => {
                ErrorKind::Unavailable
            }
            _ => ErrorKind::Invalid,
        };
        Self::explained(kind, &error.message, hints::for_reason(error.reason))
    }
}
