//! Cluster API, which replaces every machine whose version is not the one that it expects. So it is paused
//! during an upgrade, and told the new version before it carries on. This reads v1beta1 and v1beta2 alike.

use std::time::Duration;

use serde_json::{Value, json};
use windlass_api::cluster_upgrade::MachineOwner;
use windlass_api::{Reason, ReconcileError};
use windlass_cluster::{Address, Object, Served};

use crate::{MANAGER, Site, Version};

const GROUP: &str = "cluster.x-k8s.io";
const CONTROL_PLANE: &str = "KubeadmControlPlane";
const PAUSED_BY: &str = "windlass.dev/paused-by";

/// The Cluster that a Node says it belongs to.
pub(crate) fn owner_of(node: &Value) -> Option<MachineOwner> {
    Some(MachineOwner {
        namespace: node.annotation("cluster.x-k8s.io/cluster-namespace")?.to_owned(),
        name: node.annotation("cluster.x-k8s.io/cluster-name")?.to_owned(),
        paused: None,
    })
}

struct Part {
    address: Address,
    object: Value,
}

/// A Cluster, and all that holds its version.
pub(crate) struct Family {
    cluster: Part,
    /// Machines, the control plane, their sets, then deployments: the order of alignment.
    parts: Vec<Part>,
}

impl Family {
    pub(crate) async fn read(site: &Site, owner: &MachineOwner) -> Result<Self, ReconcileError> {
        let MachineOwner { namespace, name, .. } = owner;
        let apis = site.hub.discovery().no_older_than(Duration::ZERO).await?;
        let elsewhere = || {
            let message = format!(
                "Cluster API's Cluster {namespace}/{name} owns the nodes, and is not here: \
                 create the upgrade on the management cluster, and name a MemberCluster in it"
            );
            ReconcileError::terminal(Reason::ClusterNotFound, message)
        };
        let resource = |group: &str, kind| match apis.preferred(group, kind) {
            Served::Yes(resource) => Ok(resource),
            Served::No => Err(elsewhere()),
            Served::Unknown => {
                Err(ReconcileError::transient(Reason::ApiUnavailable, format!("{group} does not answer")))
            }
        };
        let address = resource(GROUP, "Cluster")?.at(namespace, name);
        let cluster = Part { object: site.home.get(&address).await?.ok_or_else(elsewhere)?, address };
        let mut parts = Vec::new();
        for kind in ["Machine", CONTROL_PLANE, "MachineSet", "MachineDeployment"] {
            if kind != CONTROL_PLANE {
                let resource = resource(GROUP, kind)?;
                let list =
                    site.home.list(&resource, namespace, &format!("{GROUP}/cluster-name={name}")).await?;
                let living = list.items("/items").iter().filter(|it| !it.is_terminating());
                parts.extend(
                    living.map(|it| Part { address: resource.at(namespace, it.name()), object: it.clone() }),
                );
            } else if cluster.object.text("/spec/controlPlaneRef/kind") == kind {
                let name = cluster.object.text("/spec/controlPlaneRef/name");
                let address = resource(&format!("controlplane.{GROUP}"), kind)?.at(namespace, name);
                parts.push(Part { object: site.home.fetch(&address).await?, address });
            }
        }
        Ok(Self { cluster, parts })
    }

    pub(crate) fn paused(&self) -> Option<bool> {
        self.cluster.object["spec"]["paused"].as_bool()
    }

    /// All that an upgrade may have to patch.
    pub(crate) fn addresses(&self) -> impl Iterator<Item = &Address> {
        [&self.cluster].into_iter().chain(&self.parts).map(|part| &part.address)
    }

    /// Why these nodes cannot be upgraded in place.
    pub(crate) fn objections(&self, nodes: &[&str]) -> Vec<String> {
        let Part { address, object } = &self.cluster;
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
        let rolling = self.parts.iter().filter(|part| part.is_rolling_out());
        found.extend(rolling.map(|part| format!("{} is rolling out", part.address)));
        found
    }

    /// How long a node's Machine lets a drain take.
    pub(crate) fn drain_limit(&self, node: &str) -> Option<windlass_api::Duration> {
        let machine = &self.machines().find(|machine| machine.node() == node)?.object;
        if machine.annotation("machine.cluster.x-k8s.io/exclude-node-draining").is_some() {
            return Some(windlass_api::Duration::default());
        }
        let seconds = machine["spec"]["deletion"]["nodeDrainTimeoutSeconds"].as_u64();
        let limit = seconds.map(|seconds| windlass_api::Duration(Duration::from_secs(seconds)));
        limit.or_else(|| machine.text("/spec/nodeDrainTimeout").parse().ok()).filter(|it| !it.0.is_zero())
    }

    /// Pauses the Cluster, and says what has yet to notice.
    pub(crate) async fn pause(&self, site: &Site, holder: &str) -> Result<Option<String>, ReconcileError> {
        if self.paused() != Some(true) {
            self.set_pause(site, Some(true), Some(holder)).await?;
        }
        let busy =
            self.parts.iter().find(|part| part.condition("Paused").is_some_and(|status| status != "True"));
        Ok(busy.map(|part| part.address.to_string()))
    }

    /// Puts back what was there `before`, if `holder` set the pause.
    pub(crate) async fn unpause(
        &self,
        site: &Site,
        holder: &str,
        before: Option<bool>,
    ) -> Result<(), ReconcileError> {
        if self.cluster.object.annotation(PAUSED_BY) != Some(holder) {
            return Ok(());
        }
        // A pause that was there before and has our mark was set by an earlier attempt.
        self.set_pause(site, before.filter(|paused| !paused), None).await
    }

    async fn set_pause(
        &self,
        site: &Site,
        paused: Option<bool>,
        holder: Option<&str>,
    ) -> Result<(), ReconcileError> {
        let patch = json!({
            "metadata": {"resourceVersion": self.cluster.object.version(), "annotations": {PAUSED_BY: holder}},
            "spec": {"paused": paused},
        });
        site.home.patch(&self.cluster.address, &patch, MANAGER).await?;
        Ok(())
    }

    pub(crate) fn is_aligned(&self, version: Version) -> bool {
        self.corrections(version).is_empty()
    }

    /// Writes the version wherever it differs.
    pub(crate) async fn align(&self, site: &Site, version: Version) -> Result<(), ReconcileError> {
        for (address, patch) in self.corrections(version) {
            site.home
                .patch(address, &patch, MANAGER)
                .await
                .map_err(|error| ReconcileError::from(error).within(address))?;
        }
        Ok(())
    }

    fn corrections(&self, version: Version) -> Vec<(&Address, Value)> {
        let version = version.to_string();
        let mut corrections = Vec::new();
        let spec = json!({"spec": {"version": version}});
        for Part { address, object } in &self.parts {
            let (pointer, patch) = match address.resource.kind.as_str() {
                // An empty set is an old revision.
                "MachineSet" if !self.machines().any(|machine| machine.is_owned_by(object)) => continue,
                "MachineSet" | "MachineDeployment" => {
                    ("/spec/template/spec/version", json!({"spec": {"template": spec}}))
                }
                _ => ("/spec/version", spec.clone()),
            };
            corrections.extend((object.text(pointer) != version).then_some((address, patch)));
        }
        corrections
    }

    fn machines(&self) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(|part| part.address.resource.kind == "Machine")
    }
}

impl Part {
    fn node(&self) -> &str {
        self.object.text("/status/nodeRef/name")
    }

    fn is_owned_by(&self, owner: &Value) -> bool {
        self.object.items("/metadata/ownerReferences").iter().any(|it| it["uid"] == owner.uid())
    }

    fn condition(&self, kind: &str) -> Option<&str> {
        let lists = ["/status/conditions", "/status/v1beta2/conditions"].map(|list| self.object.items(list));
        lists.into_iter().flatten().find(|it| it["type"] == kind).map(|it| it.text("/status"))
    }

    fn is_rolling_out(&self) -> bool {
        let count = |field: &str| self.object["status"][field].as_u64();
        let current = count("upToDateReplicas").or_else(|| count("updatedReplicas"));
        self.condition("RollingOut") == Some("True")
            || current.zip(count("replicas")).is_some_and(|(current, all)| current < all)
    }
}
