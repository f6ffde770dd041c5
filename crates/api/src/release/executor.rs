//! Which process applies a release's changes.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The process that runs a release's hooks, applies its objects and waits for them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Executor {
    /// The operator's own process.
    #[default]
    Operator,
    /// A Job in the release's namespace, which runs under the release's service account.
    Job,
}

/// The newest Job of a release whose executor is `Job`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ExecutorJob {
    /// The name of the Job, and of the Secret that holds its inputs.
    pub name: String,
    /// The Job's UID. The operator ignores the result of any other Job with the same name.
    pub uid: String,
    /// The revision that the Job rolls out. It is absent if the Job uninstalls the release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<u32>,
    /// How many Jobs have been started for this task, including this one.
    pub attempt: u32,
    /// When the operator saw that the Job had ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended: Option<Time>,
    /// Why the Job failed, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

impl ExecutorJob {
    /// Whether the Job has ended without a failure.
    pub fn has_succeeded(&self) -> bool {
        self.ended.is_some() && self.failure.is_none()
    }
}
