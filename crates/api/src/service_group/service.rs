//! One service of a group: what it runs as, what it waits for, and how it is reached.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    EnvVar, HostAlias, NodeSelectorRequirement, PodSecurityContext, Toleration,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ExtraContainer, HealthCheck, Program, Volume};
use crate::Duration;
use crate::schema::is_default;

/// One service. Only `image` is required.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Service {
    /// Its name: by default the last part of its image's, without the tag.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The main container.
    #[serde(flatten)]
    pub program: Program,
    /// What it runs as: a `Deployment` by default, a `DaemonSet` with one pod per node, a `StatefulSet` with
    /// numbered members, or a `Job` that runs once each time that it changes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub workload: Workload,
    /// How many pods a Deployment or a StatefulSet has: 1 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// A StatefulSet's members, in place of `replicas`. The first is number 0, and a member keeps its number, so
    /// they can be added and removed only at the end.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub members: Vec<Member>,
    /// Services of this group that come first. They are removed last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<ServiceDependency>,

    /// The ports that it listens on. The first is the one in `<SERVICE>_PORT`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub ports: Vec<Port>,
    /// Have its name resolve to its pods, ready or not, rather than to one cluster address, so that ports which are
    /// not listed can be reached too. A StatefulSet, and a service without ports, is always headless.
    #[serde(default, skip_serializing_if = "is_default")]
    pub headless: bool,
    /// Exposes it through an Ingress.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ingress: Option<Ingress>,
    /// Puts it in the cluster's Istio mesh.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mesh: Option<Mesh>,
    /// How to tell that it is healthy: by default its first TCP port must accept connections.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health_check: Option<HealthCheck>,

    /// Its volumes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub volumes: Vec<Volume>,
    /// Containers that run to their end, in order, before the others start.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub init_containers: Vec<ExtraContainer>,
    /// Containers that run beside the main one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sidecars: Vec<ExtraContainer>,

    /// Entries for its pods' hosts file.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub host_aliases: Vec<HostAlias>,
    /// The names of the Secrets, where it runs, to pull its images with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub image_pull_secrets: Vec<String>,
    /// The service account that its pods run as.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account_name: Option<String>,
    /// Security settings for all its containers and volumes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_security_context: Option<PodSecurityContext>,
    /// The nodes that it may run on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub placement: NodePlacement,
    /// How a Deployment replaces its pods: `RollingUpdate`, or `Recreate`, which is the default when it mounts a
    /// claim that only one node can use, or has one pod that writes to an existing claim or a host path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strategy: Option<Strategy>,
    /// How long its containers have to stop: 30s by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub termination_grace_period: Option<Duration>,
    /// Labels for its workload and pods.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Annotations for its pods. Changing one restarts them, or runs a Job again.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

impl Service {
    /// Its name, given or not.
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_else(|| {
            let repository = self.program.image.split('@').next().unwrap_or_default();
            repository.rsplit('/').next().and_then(|last| last.split(':').next()).unwrap_or_default()
        })
    }

    /// How many pods it has, if it is a Deployment or a StatefulSet.
    pub fn size(&self) -> usize {
        self.replicas.map_or(self.members.len().max(1), |count| count.try_into().unwrap_or_default())
    }

    /// Its init containers and sidecars, each with the name of its list and its index there.
    pub fn extra_containers(&self) -> impl Iterator<Item = (&'static str, usize, &ExtraContainer)> {
        let lists = [("initContainers", &self.init_containers), ("sidecars", &self.sidecars)];
        lists
            .into_iter()
            .flat_map(|(name, list)| list.iter().enumerate().map(move |(index, it)| (name, index, it)))
    }

    /// The numbers of its ports that take TCP connections.
    pub fn tcp_ports(&self) -> impl Iterator<Item = i32> {
        self.ports.iter().filter(|it| it.protocol.transport() == "TCP").map(|it| it.port)
    }
}

/// What a service runs as.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Workload {
    /// Interchangeable pods.
    #[default]
    Deployment,
    /// One pod per node.
    DaemonSet,
    /// Numbered members, each with its own address and claims.
    StatefulSet,
    /// One run for each change.
    Job,
}

/// One pod of a StatefulSet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Member {
    /// Its name, which no other member or service has. Its address is in `<NAME>_HOST`.
    pub name: String,
    /// Its own variables. The members share one pod template, so `KEY` of member 2 reaches them all as `N2_KEY`,
    /// and each has its own number in `MEMBER_NUMBER`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<EnvVar>,
}

/// A service that another waits for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ServiceDependency {
    /// Its name.
    pub name: String,
    /// What to wait for: `Started`, `Healthy` or `Completed`. The default is `Completed` for a Job, and
    /// `Healthy` for the rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub condition: Option<Awaited>,
}

/// How far a dependency must have got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Awaited {
    /// A pod of its current revision runs.
    Started,
    /// All its pods are of its current revision, and ready.
    Healthy,
    /// Its Job has succeeded.
    Completed,
}

/// A port that a service listens on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Port {
    /// Its number, in the container and on the Service alike.
    pub port: i32,
    /// `TCP` by default, `UDP` or `SCTP`; or, to tell a mesh what it carries, `HTTP`, `HTTPS` or `GRPC`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub protocol: Protocol,
}

/// What a port carries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Protocol {
    /// Anything over TCP.
    #[default]
    Tcp,
    /// Anything over UDP.
    Udp,
    /// Anything over SCTP.
    Sctp,
    /// HTTP.
    Http,
    /// HTTP over the service's own TLS.
    Https,
    /// gRPC.
    Grpc,
}

impl Protocol {
    /// What Kubernetes knows it as.
    pub fn transport(self) -> &'static str {
        match self {
            Self::Udp => "UDP",
            Self::Sctp => "SCTP",
            Self::Tcp | Self::Http | Self::Https | Self::Grpc => "TCP",
        }
    }
}

/// How a service is reached from outside the cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ingress {
    /// The host names: by default any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<String>,
    /// The prefix of the paths: `/` by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// Which of the service's ports: by default its first TCP port.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<i32>,
    /// The IngressClass: by default the cluster's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class_name: Option<String>,
    /// The Secret with the certificate for the hosts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls_secret_name: Option<String>,
    /// Annotations for the Ingress.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

/// A service's place in an Istio mesh.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Mesh {
    /// Accept only mutual TLS on its `HTTP` and `GRPC` ports.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mutual_tls: bool,
}

/// The nodes that a service may run on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodePlacement {
    /// Labels that a node must have.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: BTreeMap<String, String>,
    /// Further conditions on a node's labels, all of which must hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<NodeSelectorRequirement>,
    /// The taints that its pods tolerate: none by default.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Toleration>,
    /// Where its pods go in relation to each other: `Apart` or `Together` where possible, or `Unique`, never two
    /// on one node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spread: Option<Spread>,
}

/// Where a service's pods go in relation to each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Spread {
    /// On different nodes, where possible.
    Apart,
    /// On one node, where possible.
    Together,
    /// Never two on one node.
    Unique,
}

/// How a Deployment replaces its pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Strategy {
    /// A few at a time.
    RollingUpdate,
    /// The old ones all stop first.
    Recreate,
}
