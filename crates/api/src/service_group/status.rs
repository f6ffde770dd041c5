//! The status of a service group and of each of its services.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Port;
use crate::Reason;
use crate::release::{ReleaseStatus, StepHealth};

/// The observed state of a service group.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServiceGroupStatus {
    /// A group is deployed as a release, so it has a release's status too.
    #[serde(flatten)]
    pub release: ReleaseStatus,
    /// How many of the services are healthy or completed, such as `2/3`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub healthy: Option<String>,
    /// The services of the revision that is deployed or being rolled out, in start order.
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

/// The observed state of one service.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServiceStatus {
    /// The service's name.
    pub name: String,
    /// The service's health: `Waiting` for a dependency, `Progressing`, `Healthy`, `Completed` or `Failing`.
    pub health: StepHealth,
    /// Why the service is not healthy, such as `ImagePullFailed`, `Unschedulable`, `ProbeFailed` or `Crashing`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub reason: Option<Reason>,
    /// What the service is waiting for, or what is wrong with its pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The desired number of pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<u32>,
    /// The number of ready pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_replicas: Option<u32>,
    /// The service's address and ports.
    #[serde(flatten)]
    pub endpoint: Endpoint,
}

/// The address and ports of a service.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Endpoint {
    /// The service's DNS name. A Job has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// The service's ports.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<Port>,
    /// The names of a StatefulSet's members, ordered by number. The DNS name of member 2 is
    /// `<first label of the address>-2.<address>`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<String>,
}
