//! All that can be known before anything changes.

mod apis;
mod releases;

use std::collections::HashSet;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use serde::Serialize;
use serde_json::Value;
use windlass_api::cluster_upgrade::{
    ClusterUpgradeSpec, MachineOwner, NodePhase, NodeProgress, Role, Waiver,
};
use windlass_api::{Fault, Reason};
use windlass_cluster::{Object, Resource};

use crate::api::{self, SYSTEM};
use crate::cluster_api::{self, Family};
use crate::host::{Connections, Credentials, Host};
use crate::{Memory, Site, Version, lock};

/// A status has room for this many.
const MOST_NODES: usize = 2000;
const HOSTS_AT_ONCE: usize = 16;

/// What an upgrade would do, and what stands in its way.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// The selected nodes, in their order.
    pub nodes: Vec<NodeProgress>,
    /// The Cluster API Cluster that owns them.
    #[serde(rename = "clusterAPI", skip_serializing_if = "Option::is_none")]
    pub cluster_api: Option<MachineOwner>,
    /// What the checks found.
    pub findings: Vec<Finding>,
}

/// Something that a check found.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// The check.
    pub check: Check,
    /// Whether it keeps the upgrade from starting.
    pub blocks: bool,
    /// The object and the cause.
    pub message: String,
}

/// The checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Check {
    /// The version and skew rules.
    Versions,
    /// kubeadm built the cluster.
    Kubeadm,
    /// Nodes are selected, and Ready.
    Nodes,
    /// The API server, etcd and the other static pods are healthy.
    ControlPlane,
    /// The identity may do what an upgrade does.
    Rights,
    /// Cluster API can be paused and aligned.
    ClusterApi,
    /// Each host can be reached and upgraded, and its programs can be had.
    Hosts,
    /// No disruption budget would hold a drain for ever.
    DisruptionBudgets,
    /// Nothing uses an API that the target does not serve.
    RemovedApis,
    /// No chart excludes the target.
    KubeVersion,
}

/// Checks an upgrade. Without the name of an SSH Secret it leaves out the hosts, and serves any cluster.
pub async fn preflight(site: &Site, spec: &ClusterUpgradeSpec, memory: &Memory) -> Result<Plan, Fault> {
    let mut checks = Checks { site, spec, version: Version::target(&spec.version)?, plan: Plan::default() };
    let all = api::nodes(&site.target, "").await?;
    let server = api::page(&site.target, "/version").await?;
    let server = serde_json::from_str::<Value>(&server).unwrap_or_default().text("/gitVersion").to_owned();
    let configured = checks.kubeadm(&server).await?;
    checks.select(&all, configured.as_deref()).await?;
    checks.versions(&all, &server, configured.as_deref());
    if let Some(trouble) = api::control_plane_trouble(&site.target).await? {
        checks.block(Check::ControlPlane, trouble);
    }
    checks.cluster_api(&all).await?;
    checks.budgets().await?;
    for finding in releases::check(&site.target, checks.version).await? {
        checks.add(finding);
    }
    for finding in apis::check_requests(&site.target, checks.version).await {
        checks.add(finding);
    }
    if checks.is_for_real() {
        checks.rights().await?;
        // Nothing is dialled or downloaded for an upgrade that could not be.
        let is_hopeless = |it: &Finding| matches!(it.check, Check::Rights | Check::Versions | Check::Kubeadm);
        if !checks.plan.findings.iter().any(is_hopeless) {
            checks.hosts(&all, memory).await;
        }
    } else {
        checks.add(Finding::warning(
            Check::Hosts,
            "the hosts were not checked, since no SSH Secret was named".into(),
        ));
    }
    Ok(checks.plan)
}

impl Finding {
    fn blocker(check: Check, message: String) -> Self {
        Self { check, blocks: true, message }
    }

    fn warning(check: Check, message: String) -> Self {
        Self { check, blocks: false, message }
    }
}

impl Plan {
    /// The messages of the findings that block, or of those that do not.
    pub fn messages(&self, blocking: bool) -> Vec<String> {
        let chosen = self.findings.iter().filter(|finding| finding.blocks == blocking);
        chosen.map(|finding| format!("{:?}: {}", finding.check, finding.message)).collect()
    }
}

/// The workers that a spec selects, and the whole control plane.
pub(crate) async fn selected<'a>(
    site: &Site,
    spec: &ClusterUpgradeSpec,
    all: &'a [Value],
) -> Result<Vec<&'a Value>, Fault> {
    let Some(selector) = &spec.node_selector else { return Ok(all.iter().collect()) };
    let matching = api::nodes(&site.target, selector)
        .await
        .map_err(|error| Fault::from(error).within("the node selector"))?;
    let names: HashSet<_> = matching.iter().map(Object::name).collect();
    if names.is_empty() {
        return Ok(Vec::new());
    }
    Ok(all.iter().filter(|node| api::is_control_plane(node) || names.contains(node.name())).collect())
}

/// A node that has not started. One that is at the version has nothing to do.
pub(crate) fn entry(node: &Value, version: Version) -> NodeProgress {
    NodeProgress {
        name: node.name().to_owned(),
        role: if api::is_control_plane(node) { Role::ControlPlane } else { Role::Worker },
        from: api::kubelet_version(node).chars().take(64).collect(),
        phase: if api::is_at(node, version) { NodePhase::Done } else { NodePhase::Pending },
        ..NodeProgress::default()
    }
}

struct Checks<'a> {
    site: &'a Site,
    spec: &'a ClusterUpgradeSpec,
    version: Version,
    plan: Plan,
}

impl Checks<'_> {
    fn is_for_real(&self) -> bool {
        !self.spec.ssh.secret_name.is_empty()
    }

    fn add(&mut self, mut finding: Finding) {
        let waiver = match finding.check {
            Check::RemovedApis => Some(Waiver::RemovedApis),
            Check::KubeVersion => Some(Waiver::KubeVersion),
            Check::DisruptionBudgets => Some(Waiver::DisruptionBudgets),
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

    /// The version in kubeadm's own configuration, if it built this cluster.
    async fn kubeadm(&mut self, server: &str) -> Result<Option<String>, Fault> {
        const MAKERS: [(&str, &str); 5] =
            [("-eks", "EKS"), ("-gke", "GKE"), ("+k3s", "k3s"), ("+rke2", "RKE2"), ("+k0s", "k0s")];
        let address = Resource::of::<ConfigMap>().at(SYSTEM, "kubeadm-config");
        let maker = MAKERS.iter().find(|(mark, _)| server.contains(mark));
        let why = match (maker, self.site.target.get(&address).await?) {
            (Some((_, maker)), _) => format!("this is a cluster of {maker}"),
            (None, None) => format!("there is no {address}"),
            (None, Some(config)) => {
                let mut lines = config.text("/data/ClusterConfiguration").lines();
                let version =
                    lines.find_map(|line| line.strip_prefix("kubernetesVersion:")).unwrap_or_default();
                return Ok(Some(version.trim().trim_matches(['"', '\'']).to_owned()));
            }
        };
        let message = format!("{why}, and Windlass upgrades only clusters that kubeadm built");
        self.add(Finding { check: Check::Kubeadm, blocks: self.is_for_real(), message });
        Ok(None)
    }

    async fn select(&mut self, all: &[Value], configured: Option<&str>) -> Result<(), Fault> {
        let chosen = selected(self.site, self.spec, all).await?;
        let mut nodes: Vec<_> = chosen.iter().map(|node| entry(node, self.version)).collect();
        nodes.sort_by(|a, b| (a.role, &a.name).cmp(&(b.role, &b.name)));
        // Someone may have replaced a kubelet without running kubeadm.
        let current = api::nodes_with_api_server_at(&self.site.target, self.version).await?;
        for node in nodes.iter_mut().filter(|node| node.role != Role::Worker && !current.contains(&node.name))
        {
            node.phase = NodePhase::Pending;
        }
        let is_applied = configured.and_then(Version::reported) == Some(self.version)
            && nodes.iter().any(|node| node.role == Role::ControlPlane && node.phase == NodePhase::Done);
        match nodes.first_mut() {
            None => self.block(Check::Nodes, "no node is selected".into()),
            Some(_) if configured.is_none() => {}
            Some(first) if first.role == Role::Worker => {
                self.block(Check::Nodes, "no node is of the control plane".into());
            }
            Some(first) if !is_applied => {
                (first.role, first.phase) = (Role::FirstControlPlane, NodePhase::Pending);
            }
            Some(_) => {}
        }
        if nodes.len() > MOST_NODES {
            self.block(
                Check::Nodes,
                format!("more than {MOST_NODES} nodes are selected: upgrade them in parts"),
            );
        }
        for node in chosen.iter().filter(|node| !api::is_ready(node)) {
            self.block(Check::Nodes, format!("the node {} is not Ready", node.name()));
        }
        if all.len() == 1 && !self.spec.drain.disabled {
            self.add(Finding::warning(
                Check::Nodes,
                "evicted pods have no other node: consider drain.disabled".into(),
            ));
        }
        self.plan.nodes = nodes;
        Ok(())
    }

    fn versions(&mut self, all: &[Value], server: &str, configured: Option<&str>) {
        let chosen: HashSet<_> = self.plan.nodes.iter().map(|node| node.name.clone()).collect();
        let control = [("the API server", Some(server)), ("kubeadm's configuration", configured)];
        let control =
            control.into_iter().filter_map(|(what, version)| Some((what.to_owned(), version?, true)));
        let kubelets = all.iter().map(|it| {
            (format!("the node {}", it.name()), api::kubelet_version(it), chosen.contains(it.name()))
        });
        for (what, text, moves) in control.chain(kubelets) {
            let refusal = match Version::reported(text) {
                None => Some(format!("reports no version that can be read: {text:?}")),
                Some(current) if moves => self.version.refuses_upgrade_from(current),
                Some(current) => self.version.refuses_kubelet_at(current),
            };
            if let Some(refusal) = refusal {
                self.block(Check::Versions, format!("{what} {refusal}"));
            }
        }
    }

    async fn cluster_api(&mut self, all: &[Value]) -> Result<(), Fault> {
        let Some(owner) = all.iter().find_map(cluster_api::owner_of) else { return Ok(()) };
        // A member's own administrators write these annotations, and must not choose just any Cluster here.
        if let Some(member) = &self.spec.cluster
            && *member.namespace.as_ref().unwrap_or(&self.site.namespace) != owner.namespace
        {
            let MachineOwner { namespace, name, .. } = owner;
            self.block(
                Check::ClusterApi,
                format!("the Cluster {namespace}/{name} is not in the MemberCluster's namespace"),
            );
            return Ok(());
        }
        let family = match Family::read(self.site, &owner).await {
            Ok(family) => family,
            Err(fault) if fault.reason == Reason::ApiUnavailable => return Err(fault),
            Err(fault) => {
                self.add(Finding {
                    check: Check::ClusterApi,
                    blocks: self.is_for_real(),
                    message: fault.message,
                });
                return Ok(());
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
        Ok(())
    }

    async fn budgets(&mut self) -> Result<(), Fault> {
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

    async fn rights(&mut self) -> Result<(), Fault> {
        let (pods, lease) = (Resource::of::<Pod>().at("", ""), lock::address());
        for (verb, address) in
            [("patch", api::node("")), ("list", pods), ("create", lease.clone()), ("delete", lease)]
        {
            if !self.site.target.may(verb, &address).await? {
                self.block(Check::Rights, format!("its identity may not {verb} {}", address.resource.plural));
            }
        }
        Ok(())
    }

    async fn hosts(&mut self, all: &[Value], memory: &Memory) {
        let credentials = match Credentials::read(self.site, &self.spec.ssh.secret_name).await {
            Ok(credentials) => credentials,
            Err(fault) => return self.block(Check::Hosts, fault.message),
        };
        memory.depot.forget_failures().await;
        let (spec, version, credentials) = (self.spec, self.version, &credentials);
        let mut surveys = Vec::new();
        for planned in self.plan.nodes.iter().filter(|node| node.phase == NodePhase::Pending) {
            let Some(node) = all.iter().find(|node| node.name() == planned.name) else { continue };
            surveys.push(async move {
                let connections = &Connections::default();
                let host = Host { node, spec, version, run: "preflight", credentials, connections };
                let fault = host.needs(&memory.depot).await.err()?;
                Some(fault.within(format_args!("the node {}", node.name())).message)
            });
        }
        let found: Vec<_> = futures::stream::iter(surveys).buffered(HOSTS_AT_ONCE).collect().await;
        for message in found.into_iter().flatten() {
            self.block(Check::Hosts, message);
        }
    }
}
