//! The checks that run before an upgrade changes anything. Each module is one check.

mod apis;
mod budgets;
mod distribution;
mod empty_dirs;
mod findings;
mod hosts;
mod machines;
mod nodes;
mod permissions;
mod plan;
mod releases;

use windlass_api::ReconcileError;
use windlass_api::cluster_upgrade::ClusterUpgradeSpec;

use self::findings::Findings;
pub(crate) use self::nodes::{initial_progress, select_nodes};
pub use self::plan::{Check, Finding, UpgradePlan};
use crate::{UpgradeCache, UpgradeContext, Version, cluster_state};

/// Checks whether a cluster can be upgraded, and plans the order of its nodes.
///
/// If the spec names no SSH Secret, the hosts are not checked, and the cluster need not be a kubeadm cluster.
pub async fn preflight(
    context: &UpgradeContext,
    spec: &ClusterUpgradeSpec,
    cache: &UpgradeCache,
) -> Result<UpgradePlan, ReconcileError> {
    let client = &context.target;
    let version = Version::target(&spec.version)?;
    let mut findings = Findings::new(spec);
    let all = cluster_state::nodes(client, "").await?;
    let server = cluster_state::server_version(client).await?;
    let selected = select_nodes(client, spec, &all).await?;
    let configured = distribution::kubeadm_version(client, &server, &selected, &mut findings).await?;
    let configured = configured.as_deref();
    let mut planned = nodes::order(client, &selected, version, configured, &mut findings).await?;
    nodes::check_nodes(&selected, &mut findings);
    if all.len() == 1 && !spec.drain.disabled {
        findings.warn(Check::Nodes, "evicted pods have no other node: consider drain.disabled".into());
    }
    nodes::check_versions(&all, &planned, version, &server, configured, &mut findings);
    if let Some(problem) = cluster_state::control_plane_problem(client).await? {
        findings.block(Check::ControlPlane, problem);
    }
    if configured.is_some() && !cluster_state::has_stacked_etcd(client).await? {
        findings.warn(Check::ControlPlane, "etcd is external, and will be neither checked nor saved".into());
    }
    let cluster_api = machines::check(context, spec, &all, &planned, &mut findings).await?;
    let (owner, objects) = cluster_api.unzip();
    if let Some(objects) = &objects {
        for node in &mut planned {
            node.drain_limit = objects.drain_limit(&node.name);
        }
    }
    if !spec.drain.disabled {
        budgets::check(client, &mut findings).await?;
        empty_dirs::check(context, &planned, &mut findings).await?;
    }
    for finding in releases::check(client, version).await? {
        findings.add(finding);
    }
    for finding in apis::check_requests(client, version).await {
        findings.add(finding);
    }
    if findings.upgrades_hosts {
        permissions::check(context, spec, objects.as_ref(), &mut findings).await?;
        let is_fatal =
            |finding: &Finding| matches!(finding.check, Check::Rights | Check::Versions | Check::Kubeadm);
        if findings.list.iter().any(is_fatal) {
            tracing::debug!("contacting no host and downloading nothing, because the upgrade is impossible");
        } else {
            hosts::check(context, spec, version, &all, &planned, &cache.binaries, &mut findings).await;
        }
    } else {
        findings.warn(Check::Hosts, "the hosts were not checked, since no SSH Secret was named".into());
    }
    Ok(UpgradePlan { nodes: planned, cluster_api: owner, findings: findings.list })
}
