//! All that can be known before anything changes.

mod apis;
mod empty_dirs;
mod hosts;
mod machines;
mod maker;
mod nodes;
mod plan;
mod releases;
mod rights;

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use windlass_api::ReconcileError;
use windlass_api::cluster_upgrade::{ClusterUpgradeSpec, Waiver};
use windlass_cluster::{Object, Resource};

pub(crate) use self::nodes::{entry, selected};
pub use self::plan::{Check, Finding, Plan};
use crate::{Memory, Site, Version, api};

/// Checks an upgrade. Without the name of an SSH Secret it leaves out the hosts, and serves any cluster.
pub async fn preflight(
    site: &Site,
    spec: &ClusterUpgradeSpec,
    memory: &Memory,
) -> Result<Plan, ReconcileError> {
    let mut checks = Checks { site, spec, version: Version::target(&spec.version)?, plan: Plan::default() };
    let all = api::nodes(&site.target, "").await?;
    let server = api::server_version(&site.target).await?;
    let chosen = selected(site, spec, &all).await?;
    let configured = checks.maker(&server, &chosen).await?;
    checks.order(&chosen, configured.as_deref()).await?;
    checks.nodes(&all, &chosen);
    checks.versions(&all, &server, configured.as_deref());
    if let Some(trouble) = api::control_plane_trouble(&site.target).await? {
        checks.block(Check::ControlPlane, trouble);
    }
    if configured.is_some() && !api::has_stacked_etcd(&site.target).await? {
        checks.warn(Check::ControlPlane, "etcd is external, and will be neither checked nor saved".into());
    }
    let family = checks.machines(&all).await?;
    checks.budgets().await?;
    checks.empty_dirs().await?;
    for finding in releases::check(&site.target, checks.version).await? {
        checks.add(finding);
    }
    for finding in apis::check_requests(&site.target, checks.version).await {
        checks.add(finding);
    }
    if checks.is_for_real() {
        checks.rights(family.as_ref()).await?;
        // Nothing is dialled or downloaded for an upgrade that could not be.
        let is_hopeless = |it: &Finding| matches!(it.check, Check::Rights | Check::Versions | Check::Kubeadm);
        if !checks.plan.findings.iter().any(is_hopeless) {
            checks.hosts(&all, memory).await;
        }
    } else {
        checks.warn(Check::Hosts, "the hosts were not checked, since no SSH Secret was named".into());
    }
    Ok(checks.plan)
}

struct Checks<'a> {
    site: &'a Site,
    spec: &'a ClusterUpgradeSpec,
    version: Version,
    plan: Plan,
}

impl Checks<'_> {
    /// Whether Windlass itself is to upgrade the hosts.
    fn is_for_real(&self) -> bool {
        !self.spec.ssh.secret_name.is_empty()
    }

    fn add(&mut self, mut finding: Finding) {
        let waiver = match finding.check {
            Check::RemovedApis => Some(Waiver::RemovedApis),
            Check::KubeVersion => Some(Waiver::KubeVersion),
            Check::DisruptionBudgets => Some(Waiver::DisruptionBudgets),
            Check::EmptyDirData => Some(Waiver::EmptyDirData),
            _ => None,
        };
        finding.blocks &= !waiver.is_some_and(|waiver| self.spec.ignore.contains(&waiver));
        if !self.plan.findings.contains(&finding) {
            self.plan.findings.push(finding);
        }
    }

    fn block(&mut self, check: Check, message: String) {
        self.add(Finding::blocker(check, message));
    }

    fn warn(&mut self, check: Check, message: String) {
        self.add(Finding::warning(check, message));
    }

    /// For what only Windlass cannot upgrade. A plan without hosts just warns, since another tool may do the work.
    fn decline(&mut self, check: Check, message: String) {
        self.add(Finding { check, blocks: self.is_for_real(), message });
    }

    async fn budgets(&mut self) -> Result<(), ReconcileError> {
        if self.spec.drain.disabled {
            return Ok(());
        }
        let budgets = self.site.target.list(&Resource::of::<PodDisruptionBudget>(), "", "").await?;
        for budget in budgets.items("/items") {
            let count = |field: &str| budget["status"][field].as_u64().unwrap_or_default();
            if count("disruptionsAllowed") == 0 && count("expectedPods") > 0 {
                let message =
                    format!("the budget {}/{} allows no eviction", budget.namespace(), budget.name());
                self.block(Check::DisruptionBudgets, message);
            }
        }
        Ok(())
    }
}
