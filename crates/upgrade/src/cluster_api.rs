//! Pauses Cluster API during an upgrade, and updates the versions in its objects afterwards.
//!
//! Cluster API replaces every machine whose version differs from the one that it expects, so it must not resume
//! before it has the new version. Both v1beta1 and v1beta2 are supported.

use std::time::Duration;

use serde_json::{Value, json};
use windlass_api::cluster_upgrade::ClusterApiOwner;
use windlass_api::{Reason, ReconcileError};
use windlass_cluster::{Address, ApiError, Object, Served};

use crate::{MANAGER, UpgradeContext, Version};

const GROUP: &str = "cluster.x-k8s.io";
const CONTROL_PLANE: &str = "KubeadmControlPlane";
const PAUSED_BY: &str = "windlass.dev/paused-by";

/// The Cluster that a Node's annotations name as its owner.
pub(crate) fn owner_of(node: &Value) -> Option<ClusterApiOwner> {
    Some(ClusterApiOwner {
        namespace: node.annotation("cluster.x-k8s.io/cluster-namespace")?.to_owned(),
        name: node.annotation("cluster.x-k8s.io/cluster-name")?.to_owned(),
        paused: None,
    })
}

/// Why Cluster API's objects cannot be read.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ReadError {
    #[error(
        "Cluster API's Cluster {0} owns the nodes, but is not in this cluster: \
         create the upgrade on the management cluster, and name a MemberCluster in it"
    )]
    ClusterNotFound(String),
    #[error("{0} does not answer")]
    GroupUnavailable(String),
    #[error(transparent)]
    Api(#[from] ApiError),
}

impl ReadError {
    /// Whether the API server failed to answer, as opposed to refusing the request or not having the object.
    pub(crate) fn is_outage(&self) -> bool {
        match self {
            Self::ClusterNotFound(_) => false,
            Self::GroupUnavailable(_) => true,
            Self::Api(error) => error.is_unavailable(),
        }
    }
}

impl From<ReadError> for ReconcileError {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::ClusterNotFound(_) => Self::terminal(Reason::ClusterNotFound, error.to_string()),
            ReadError::GroupUnavailable(_) => Self::transient(Reason::ApiUnavailable, error.to_string()),
            ReadError::Api(error) => error.into(),
        }
    }
}

struct ClusterApiObject {
    address: Address,
    object: Value,
}

/// A Cluster, and every object below it that holds a Kubernetes version.
pub(crate) struct ClusterApiObjects {
    cluster: ClusterApiObject,
    /// The Machines, the control plane, the MachineSets and the MachineDeployments, in the order in which their
    /// versions are updated.
    children: Vec<ClusterApiObject>,
}

impl ClusterApiObjects {
    pub(crate) async fn read(context: &UpgradeContext, owner: &ClusterApiOwner) -> Result<Self, ReadError> {
        let ClusterApiOwner { namespace, name, .. } = owner;
        let apis = context.hub.discovery().no_older_than(Duration::ZERO).await?;
        let not_found = || ReadError::ClusterNotFound(format!("{namespace}/{name}"));
        let resource = |group: &str, kind| match apis.preferred(group, kind) {
            Served::Yes(resource) => Ok(resource),
            Served::No => Err(not_found()),
            Served::Unknown => Err(ReadError::GroupUnavailable(group.to_owned())),
        };
        let address = resource(GROUP, "Cluster")?.at(namespace, name);
        let cluster = ClusterApiObject {
            object: context.hub_client.get(&address).await?.ok_or_else(not_found)?,
            address,
        };
        let mut children = Vec::new();
        for kind in ["Machine", CONTROL_PLANE, "MachineSet", "MachineDeployment"] {
            if kind != CONTROL_PLANE {
                let resource = resource(GROUP, kind)?;
                let list = context
                    .hub_client
                    .list(&resource, namespace, &format!("{GROUP}/cluster-name={name}"))
                    .await?;
                let existing = list.items("/items").iter().filter(|object| !object.is_terminating());
                children.extend(existing.map(|object| ClusterApiObject {
                    address: resource.at(namespace, object.name()),
                    object: object.clone(),
                }));
            } else if cluster.object.text("/spec/controlPlaneRef/kind") == kind {
                let name = cluster.object.text("/spec/controlPlaneRef/name");
                let address = resource(&format!("controlplane.{GROUP}"), kind)?.at(namespace, name);
                children
                    .push(ClusterApiObject { object: context.hub_client.fetch(&address).await?, address });
            }
        }
        Ok(Self { cluster, children })
    }

    pub(crate) fn paused(&self) -> Option<bool> {
        self.cluster.object["spec"]["paused"].as_bool()
    }

    /// The objects that an upgrade may have to patch.
    pub(crate) fn addresses(&self) -> impl Iterator<Item = &Address> {
        [&self.cluster].into_iter().chain(&self.children).map(|child| &child.address)
    }

    /// The reasons why these nodes cannot be upgraded in place.
    pub(crate) fn blockers(&self, nodes: &[&str]) -> Vec<String> {
        let ClusterApiObject { address, object } = &self.cluster;
        let mut found = Vec::new();
        if object["spec"]["topology"].is_object() {
            found.push(format!(
                "{address} has spec.topology, whose controller would put the old version back"
            ));
        }
        let kind = object.text("/spec/controlPlaneRef/kind");
        if !["", CONTROL_PLANE].contains(&kind) {
            found.push(format!("the control plane of {address} is a {kind}, and not a {CONTROL_PLANE}"));
        }
        for machine in self.machines().filter(|machine| !nodes.contains(&machine.node())) {
            found
                .push(format!("{} has no node among those selected, and would be replaced", machine.address));
        }
        for node in nodes.iter().filter(|node| self.machines().all(|machine| machine.node() != **node)) {
            found.push(format!("the node {node} has no Machine in {address}"));
        }
        let rolling = self.children.iter().filter(|child| child.is_rolling_out());
        found.extend(rolling.map(|child| format!("{} is rolling out", child.address)));
        found
    }

    /// The drain timeout of a node's Machine. Zero means that the node must not be drained.
    pub(crate) fn drain_limit(&self, node: &str) -> Option<windlass_api::Duration> {
        let machine = &self.machines().find(|machine| machine.node() == node)?.object;
        if machine.annotation("machine.cluster.x-k8s.io/exclude-node-draining").is_some() {
            return Some(windlass_api::Duration::default());
        }
        let seconds = machine["spec"]["deletion"]["nodeDrainTimeoutSeconds"].as_u64();
        let limit = seconds.map(|seconds| windlass_api::Duration(Duration::from_secs(seconds)));
        limit
            .or_else(|| machine.text("/spec/nodeDrainTimeout").parse().ok())
            .filter(|limit| !limit.0.is_zero())
    }

    /// Pauses the Cluster, and returns the first object that does not report being paused yet.
    pub(crate) async fn pause(
        &self,
        context: &UpgradeContext,
        holder: &str,
    ) -> Result<Option<String>, ReconcileError> {
        if self.paused() != Some(true) {
            self.set_pause(context, Some(true), Some(holder)).await?;
        }
        let unpaused = self
            .children
            .iter()
            .find(|child| child.condition("Paused").is_some_and(|status| status != "True"));
        Ok(unpaused.map(|child| child.address.to_string()))
    }

    /// Restores the value that `spec.paused` had `before` the upgrade, if `holder` set the pause.
    pub(crate) async fn unpause(
        &self,
        context: &UpgradeContext,
        holder: &str,
        before: Option<bool>,
    ) -> Result<(), ReconcileError> {
        if self.cluster.object.annotation(PAUSED_BY) != Some(holder) {
            return Ok(());
        }
        // If the Cluster was paused before but carries our annotation, an earlier attempt of this upgrade paused
        // it.
        self.set_pause(context, before.filter(|paused| !paused), None).await
    }

    async fn set_pause(
        &self,
        context: &UpgradeContext,
        paused: Option<bool>,
        holder: Option<&str>,
    ) -> Result<(), ReconcileError> {
        let patch = json!({
            "metadata": {"resourceVersion": self.cluster.object.version(), "annotations": {PAUSED_BY: holder}},
            "spec": {"paused": paused},
        });
        context.hub_client.patch(&self.cluster.address, &patch, MANAGER).await?;
        Ok(())
    }

    pub(crate) fn has_version(&self, version: Version) -> bool {
        self.version_patches(version).is_empty()
    }

    /// Patches every object whose version differs from `version`.
    pub(crate) async fn set_version(
        &self,
        context: &UpgradeContext,
        version: Version,
    ) -> Result<(), ReconcileError> {
        for (address, patch) in self.version_patches(version) {
            context
                .hub_client
                .patch(address, &patch, MANAGER)
                .await
                .map_err(|error| ReconcileError::from(error).within(address))?;
        }
        Ok(())
    }

    fn version_patches(&self, version: Version) -> Vec<(&Address, Value)> {
        let version = version.to_string();
        let mut version_patches = Vec::new();
        let spec = json!({"spec": {"version": version}});
        for ClusterApiObject { address, object } in &self.children {
            let (pointer, patch) = match address.resource.kind.as_str() {
                // A MachineSet without Machines is an old revision, and keeps its version.
                "MachineSet" if !self.machines().any(|machine| machine.is_owned_by(object)) => continue,
                "MachineSet" | "MachineDeployment" => {
                    ("/spec/template/spec/version", json!({"spec": {"template": spec}}))
                }
                _ => ("/spec/version", spec.clone()),
            };
            version_patches.extend((object.text(pointer) != version).then_some((address, patch)));
        }
        version_patches
    }

    fn machines(&self) -> impl Iterator<Item = &ClusterApiObject> {
        self.children.iter().filter(|child| child.address.resource.kind == "Machine")
    }
}

impl ClusterApiObject {
    fn node(&self) -> &str {
        self.object.text("/status/nodeRef/name")
    }

    fn is_owned_by(&self, owner: &Value) -> bool {
        self.object.items("/metadata/ownerReferences").iter().any(|reference| reference["uid"] == owner.uid())
    }

    fn condition(&self, kind: &str) -> Option<&str> {
        let lists = ["/status/conditions", "/status/v1beta2/conditions"].map(|list| self.object.items(list));
        lists
            .into_iter()
            .flatten()
            .find(|condition| condition["type"] == kind)
            .map(|condition| condition.text("/status"))
    }

    fn is_rolling_out(&self) -> bool {
        let count = |field: &str| self.object["status"][field].as_u64();
        let current = count("upToDateReplicas").or_else(|| count("updatedReplicas"));
        self.condition("RollingOut") == Some("True")
            || current.zip(count("replicas")).is_some_and(|(current, all)| current < all)
    }
}
