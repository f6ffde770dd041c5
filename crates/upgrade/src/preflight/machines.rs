//! Whether Cluster API owns the nodes, and could be paused and aligned.

use serde_json::Value;
use windlass_api::cluster_upgrade::MachineOwner;
use windlass_api::{Reason, ReconcileError};

use super::{Check, Checks};
use crate::cluster_api::{self, Family};

impl Checks<'_> {
    pub(super) async fn machines(&mut self, all: &[Value]) -> Result<Option<Family>, ReconcileError> {
        let Some(owner) = all.iter().find_map(cluster_api::owner_of) else { return Ok(None) };
        // A member's own administrators write these annotations, and must not choose which Cluster is patched here.
        if let Some(member) = &self.spec.cluster
            && (member.namespace.as_ref().unwrap_or(&self.site.namespace), &member.name)
                != (&owner.namespace, &owner.name)
        {
            let MachineOwner { namespace, name, .. } = owner;
            let message = format!(
                "the nodes say that the Cluster {namespace}/{name} owns them: \
                 if so, use a MemberCluster of that namespace and name"
            );
            self.block(Check::ClusterApi, message);
            return Ok(None);
        }
        let family = match Family::read(self.site, &owner).await {
            Ok(family) => family,
            Err(fault) if fault.reason == Reason::ApiUnavailable => return Err(fault),
            Err(fault) => {
                self.decline(Check::ClusterApi, fault.message);
                return Ok(None);
            }
        };
        let names: Vec<_> = self.plan.nodes.iter().map(|node| node.name.as_str()).collect();
        for objection in family.objections(&names) {
            self.block(Check::ClusterApi, objection);
        }
        for node in &mut self.plan.nodes {
            node.drain_limit = family.drain_limit(&node.name);
        }
        self.plan.cluster_api = Some(MachineOwner { paused: family.paused(), ..owner });
        Ok(Some(family))
    }
}
