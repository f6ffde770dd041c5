//! How a group, and each of its services, stands.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Port;
use crate::Reason;
use crate::release::{ReleaseStatus, StepHealth};

/// What the operator has done and found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServiceGroupStatus {
    /// A group is a release like any other.
    #[serde(flatten)]
    pub release: ReleaseStatus,
    /// How many of the services are healthy or completed, such as `2/3`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub healthy: Option<String>,
    /// The services of the revision that is deployed or under way, in the order that they start.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub services: Vec<ServiceStatus>,
}

impl AsRef<ReleaseStatus> for ServiceGroupStatus {
    fn as_ref(&self) -> &ReleaseStatus {
        &self.release
    }
}

impl AsMut<ReleaseStatus> for ServiceGroupStatus {
    fn as_mut(&mut self) -> &mut ReleaseStatus {
        &mut self.release
    }
}

/// How one service stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServiceStatus {
    /// Its name.
    pub name: String,
    /// `Waiting` for another service, `Progressing`, `Healthy`, `Completed` or `Failing`.
    pub health: StepHealth,
    /// Why it is not healthy, in a word: `ImagePullFailed`, `Unschedulable`, `ProbeFailed` or `Crashing`, for some.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub reason: Option<Reason>,
    /// What it waits for, or what is wrong with its pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// How many pods it should have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<u32>,
    /// How many of its pods are ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_replicas: Option<u32>,
    /// Where it is reached.
    #[serde(flatten)]
    pub endpoint: Endpoint,
}

/// Where a service is reached.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Endpoint {
    /// Its DNS name. A Job has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// Its ports.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<Port>,
    /// A StatefulSet's named members, by number. Member 2 is at `<first label of the address>-2.<address>`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<String>,
}
