//! Where a release's changes are carried out.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What runs a release's hooks, applies its objects and waits for them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Executor {
    /// The operator's own process.
    #[default]
    Operator,
    /// A Job in the release's namespace, under its service account.
    Job,
}

/// The newest Job of a release whose executor is `Job`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ExecutorJob {
    /// Its name, which the Secret with its inputs has too.
    pub name: String,
    /// Its UID. No other Job's result is believed.
    pub uid: String,
    /// The revision that it rolls out. Absent if it uninstalls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<u32>,
    /// How many Jobs have had this task, itself included.
    pub attempt: u32,
    /// When it was seen to have ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended: Option<Time>,
    /// Why it failed, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

impl ExecutorJob {
    /// Whether it has done its task.
    pub fn has_succeeded(&self) -> bool {
        self.ended.is_some() && self.failure.is_none()
    }
}
