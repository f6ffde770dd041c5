//! Checks whether Cluster API owns the nodes, and whether it can be paused and given the new version.

use serde_json::Value;
use windlass_api::cluster_upgrade::{ClusterApiOwner, ClusterUpgradeSpec, NodeProgress};

use super::{Check, Findings};
use crate::UpgradeContext;
use crate::cluster_api::{self, ClusterApiObjects, ReadError};

/// Returns the Cluster that owns the nodes, with its objects, if there is one and it can be read.
pub(super) async fn check(
    context: &UpgradeContext,
    spec: &ClusterUpgradeSpec,
    all: &[Value],
    planned: &[NodeProgress],
    findings: &mut Findings<'_>,
) -> Result<Option<(ClusterApiOwner, ClusterApiObjects)>, ReadError> {
    let Some(owner) = all.iter().find_map(cluster_api::owner_of) else { return Ok(None) };
    // A member cluster's administrators can write these annotations, and must not be able to choose which Cluster is
    // patched on the hub.
    if let Some(member) = &spec.cluster
        && (member.namespace.as_ref().unwrap_or(&context.namespace), &member.name)
            != (&owner.namespace, &owner.name)
    {
        let ClusterApiOwner { namespace, name, .. } = owner;
        let message = format!(
            "the nodes say that the Cluster {namespace}/{name} owns them: \
             if so, use a MemberCluster of that namespace and name"
        );
        findings.block(Check::ClusterApi, message);
        return Ok(None);
    }
    let objects = match ClusterApiObjects::read(context, &owner).await {
        Ok(objects) => objects,
        Err(error) if error.is_outage() => return Err(error),
        Err(error) => {
            findings.unsupported(Check::ClusterApi, error.to_string());
            return Ok(None);
        }
    };
    let names: Vec<_> = planned.iter().map(|node| node.name.as_str()).collect();
    for blocker in objects.blockers(&names) {
        findings.block(Check::ClusterApi, blocker);
    }
    Ok(Some((ClusterApiOwner { paused: objects.paused(), ..owner }, objects)))
}
