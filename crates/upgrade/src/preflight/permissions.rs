//! Checks the permissions that no other check uses. Without this, an upgrade would find out only halfway through.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use windlass_api::ReconcileError;
use windlass_api::cluster_upgrade::ClusterUpgradeSpec;
use windlass_cluster::{Address, Client, Resource};

use super::{Check, Findings};
use crate::cluster_api::ClusterApiObjects;
use crate::{UpgradeContext, cluster_state, lock};

pub(super) async fn check(
    context: &UpgradeContext,
    spec: &ClusterUpgradeSpec,
    objects: Option<&ClusterApiObjects>,
    findings: &mut Findings<'_>,
) -> Result<(), ReconcileError> {
    let pods = Resource::of::<Pod>();
    let lease = lock::address();
    let mut needed = vec![
        ("get", cluster_state::node("")),
        ("patch", cluster_state::node("")),
        ("create", lease.resource.at(&lease.namespace, "")),
        ("get", lease.clone()),
        ("delete", lease),
    ];
    if !spec.drain.disabled {
        let evictions = Arc::new(Resource { plural: "pods/eviction".into(), ..Resource::clone(&pods) });
        needed.extend([("list", pods.at("", "")), ("create", evictions.at("", ""))]);
    }
    for (verb, address) in needed {
        require(&context.target, verb, &address, findings).await?;
    }
    for address in objects.iter().flat_map(|objects| objects.addresses()).collect::<Vec<_>>() {
        require(&context.hub_client, "patch", address, findings).await?;
    }
    Ok(())
}

async fn require(
    client: &Client,
    verb: &str,
    address: &Address,
    findings: &mut Findings<'_>,
) -> Result<(), ReconcileError> {
    if !client.may(verb, address).await? {
        findings.block(Check::Rights, format!("its identity may not {verb} {}", address.resource.plural));
    }
    Ok(())
}
