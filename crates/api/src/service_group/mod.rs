//! `ServiceGroup`: run these services, in dependency order.
//!
//! The schema checks types and sizes only. Names and references are checked by `windlass-services`, which
//! reports all that is wrong at once.

mod container;
mod service;
mod status;
mod volume;

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::EnvVar;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use container::*;
pub use service::*;
pub use status::*;
pub use volume::*;

use crate::Duration;
use crate::member_cluster::ClusterRef;
use crate::release::{Approval, DeletionPolicy, Dependency, Drift, OnFailure};
use crate::schema::{DNS_LABEL, DNS_SUBDOMAIN, is_default};

/// How the names of groups' release records start. No Release may have such a name.
pub const RECORD_PREFIX: &str = "servicegroup.";

/// The services, where they run, and how to look after them.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "windlass.dev",
    version = "v1alpha1",
    kind = "ServiceGroup",
    doc = "Runs a set of services in dependency order, as one release.",
    namespaced,
    category = "windlass",
    status = "ServiceGroupStatus",
    attr = "allow(missing_docs)",
    printcolumn(name = "Healthy", type_ = "string", json_path = ".status.healthy"),
    printcolumn(name = "Revision", type_ = "integer", json_path = ".status.deployed.revision"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].message",
        priority = "1"
    )
)]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "(has(self.placement) && self.placement == 'Dedicated') == (has(oldSelf.placement) && oldSelf.placement == 'Dedicated')",
        "message": "placement is immutable: changing it would strand the services and their data"
    },
    {
        "rule": "has(self.targetNamespace) ? has(oldSelf.targetNamespace) && self.targetNamespace == oldSelf.targetNamespace : !has(oldSelf.targetNamespace)",
        "message": "targetNamespace is immutable: changing it would strand the services and their data"
    },
    {
        "rule": "!has(self.targetNamespace) || !has(self.placement) || self.placement != 'Dedicated'",
        "message": "a Dedicated group has a namespace of its own, and takes no targetNamespace"
    },
    {
        "rule": "has(self.cluster) ? has(oldSelf.cluster) && self.cluster == oldSelf.cluster : !has(oldSelf.cluster)",
        "message": "cluster is immutable: changing it would strand the services"
    }
]))]
#[serde(rename_all = "camelCase")]
pub struct ServiceGroupSpec {
    /// What to run.
    #[serde(flatten)]
    pub application: Application,

    /// The MemberCluster to install on: by default this cluster. The identity needs the verb `use` on it. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterRef>,
    /// The service account, in this namespace, to act as. By default the group acts as the user who last
    /// changed its spec.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub service_account_name: Option<String>,
    /// Releases and groups that must be ready, at their current spec, before this one changes. They are removed
    /// after it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub depends_on: Vec<Dependency>,
    /// `Automatic` by default. With `Manual`, each change is held until its plan is approved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
    /// How long each service may take to become healthy, or to go: 5m by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
    /// What a failure leads to. `Rollback`, the default, restores the last good revision, or removes what a first
    /// creation made. `Keep` leaves things for inspection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_failure: Option<OnFailure>,
    /// Kinds that may be deleted and created again when an immutable field changes, such as `StatefulSet`. Claims
    /// outlive their workloads.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub recreate: Vec<String>,
    /// Adopt objects that exist already, even those of another release. A namespace is never adopted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub take_ownership: bool,
    /// What to do when live objects differ from the deployed revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drift: Option<Drift>,
    /// How many revisions to keep: 10 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100))]
    pub history_limit: Option<u8>,
    /// What deleting this resource does to its objects: `Uninstall` by default, or `Orphan`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_policy: Option<DeletionPolicy>,
    /// How long a removal may stay forbidden before it is given up, with a list of what is left: 10m by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub abandon_after: Option<Duration>,
}

/// The part of a spec that objects are made from. A change to it, and to nothing else, makes a revision.
///
/// Its JSON is digested, so a new field must stay out of the JSON while it has its default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Application {
    /// `Shared`, the default, runs the services beside other groups', named `<service>-<group>`. `Dedicated` runs
    /// them under their own names in the namespace `<namespace>--<group>`, which comes and goes with the group.
    /// Immutable.
    #[serde(default, skip_serializing_if = "is_default")]
    pub placement: Placement,
    /// For shared placement, the namespace to run in: by default this resource's. It is created if it is missing,
    /// and never deleted. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub target_namespace: Option<String>,
    /// The services. There must be at least one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 500))]
    pub services: Vec<Service>,
    /// Persistent storage, which services mount by name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 500))]
    pub claims: Vec<Claim>,
    /// Variables for the main container of every service. A service's own win.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<EnvVar>,
    /// Labels for every workload and pod.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Whose `<SERVICE>_HOST` and `<SERVICE>_PORT` a service gets: those of its `Dependencies`, by default, or of
    /// `All` other services.
    #[serde(default, skip_serializing_if = "is_default")]
    pub discovery: Discovery,
    /// The cluster's DNS domain, for those addresses: `cluster.local` by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 120), pattern(DNS_SUBDOMAIN))]
    pub cluster_domain: Option<String>,
}

/// Which namespace a group's services run in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Placement {
    /// One that other groups may run in too.
    #[default]
    Shared,
    /// One of its own.
    Dedicated,
}

/// Whose addresses a service is given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Discovery {
    /// Those that it depends on directly.
    #[default]
    Dependencies,
    /// Every other service of the group.
    All,
}
