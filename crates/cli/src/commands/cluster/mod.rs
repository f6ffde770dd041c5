//! `windlass cluster plan` and `windlass cluster upgrade`.

mod wait;

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use windlass_api::ClusterUpgrade;
use windlass_api::cluster_upgrade::{ClusterUpgradeSpec, NodePhase, Role};
use windlass_api::decode::decode;
use windlass_api::member_cluster::ClusterRef;
use windlass_client::Session;
use windlass_cluster::{Address, Resource};
use windlass_upgrade::{Check, UpgradeCache, UpgradeContext, UpgradePlan, Version, preflight};

use self::wait::wait_for_upgrade;
use crate::flags::{NamespaceFlags, Output};
use crate::terminal::{Styled, Tone, say, table};

#[derive(Subcommand)]
pub(super) enum ClusterCommand {
    /// Check whether the cluster can be upgraded to a Kubernetes version, without changing anything
    Plan {
        #[command(flatten)]
        flags: UpgradeFlags,
        #[command(flatten)]
        output: Output,
    },
    /// Upgrade the nodes of a kubeadm cluster in place, and show their progress
    Upgrade {
        #[command(flatten)]
        flags: UpgradeFlags,
        /// The name of the ClusterUpgrade to create [default: to-VERSION]
        #[arg(long)]
        name: Option<String>,
        /// Upgrade this MemberCluster instead of the current cluster
        #[arg(long, value_name = "NAME")]
        member: Option<String>,
        /// The service account that the upgrade acts as
        #[arg(long, value_name = "NAME")]
        service_account: Option<String>,
    },
}

#[derive(Args)]
pub(super) struct UpgradeFlags {
    /// The Kubernetes version to upgrade to, such as v1.34.3
    #[arg(id = "target_version", value_name = "VERSION")]
    version: String,
    /// The Secret with the SSH credentials and the nodes' host keys
    #[arg(long, value_name = "NAME")]
    ssh_secret: Option<String>,
    /// The SSH user on the nodes [default: root]
    #[arg(long, value_name = "NAME")]
    ssh_user: Option<String>,
    /// Download the Kubernetes binaries from this URL instead of dl.k8s.io
    #[arg(long, value_name = "URL")]
    mirror: Option<String>,
    /// Upgrade only the worker nodes that match this label selector
    #[arg(short = 'l', long)]
    selector: Option<String>,
    /// How many worker nodes may be upgraded at once [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=100))]
    concurrency: Option<u16>,
    /// A YAML file with fields of a ClusterUpgrade's spec; the other flags override them
    #[arg(long, value_name = "FILE")]
    spec: Option<PathBuf>,
    #[command(flatten)]
    connection: NamespaceFlags,
}

impl ClusterCommand {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Plan { flags, output } => {
                let spec = flags.spec()?;
                ensure!(
                    spec.cluster.is_none(),
                    "a plan can only check the kubeconfig's own cluster\nhint: use --context"
                );
                let plan = preflight(
                    &upgrade_context(&flags.connection.session().await?),
                    &spec,
                    &UpgradeCache::default(),
                )
                .await?;
                output.print(&plan, || describe(&plan, &spec.version))?;
                ensure!(
                    plan.messages(true).is_empty(),
                    "the cluster cannot be upgraded to {} until the blockers are fixed",
                    spec.version
                );
                Ok(())
            }
            Self::Upgrade { flags, name, member, service_account } => {
                let mut spec = flags.spec()?;
                ensure!(!spec.ssh.secret_name.is_empty(), "an upgrade needs --ssh-secret");
                spec.cluster = member.map(|name| ClusterRef { name, namespace: None }).or(spec.cluster);
                spec.service_account_name = service_account.or(spec.service_account_name);
                let cluster =
                    spec.cluster.as_ref().map(|member| format!("{}-", member.name)).unwrap_or_default();
                let name = name.unwrap_or_else(|| format!("{cluster}to-{}", spec.version));
                let session = flags.connection.session().await?;
                let address = Resource::of::<ClusterUpgrade>().at(session.namespace(), &name);
                create(&session, &address, spec).await?;
                wait_for_upgrade(session.client(), &address).await
            }
        }
    }
}

impl UpgradeFlags {
    fn spec(&self) -> anyhow::Result<ClusterUpgradeSpec> {
        let mut fields = json!({"version": "", "ssh": {"secretName": ""}});
        if let Some(path) = &self.spec {
            let read = || -> anyhow::Result<Value> {
                Ok(serde_saphyr::from_str(&windlass_template::yaml::decode(&std::fs::read(path)?)?)?)
            };
            json_patch::merge(
                &mut fields,
                &read().with_context(|| format!("cannot read {}", path.display()))?,
            );
        }
        let mut spec: ClusterUpgradeSpec =
            serde_json::from_value(fields.clone()).context("cannot use --spec")?;
        if let Some(field) = unknown_field(&fields, &json!(spec)) {
            bail!("cannot use --spec: a ClusterUpgrade's spec has no field {field}");
        }
        spec.version = Version::target(&self.version)?.to_string();
        spec.ssh.secret_name = self.ssh_secret.clone().unwrap_or(spec.ssh.secret_name);
        spec.ssh.user = self.ssh_user.clone().or(spec.ssh.user);
        spec.binaries.mirror = self.mirror.clone().or(spec.binaries.mirror);
        spec.node_selector = self.selector.clone().or(spec.node_selector);
        spec.concurrency = self.concurrency.or(spec.concurrency);
        Ok(spec)
    }
}

/// Finds a field that has a value in `given` but was lost in decoding. A misspelt `window` must be an error, or the
/// upgrade would run at any time.
fn unknown_field(given: &Value, kept: &Value) -> Option<String> {
    given.as_object()?.iter().find_map(|(key, value)| match value {
        Value::Object(_) => unknown_field(value, &kept[key]).map(|inner| format!("{key}.{inner}")),
        Value::Null | Value::Bool(false) => None,
        Value::Array(items) if items.is_empty() => None,
        _ => kept[key].is_null().then(|| key.clone()),
    })
}

fn upgrade_context(session: &Session) -> UpgradeContext {
    let client = session.client();
    let namespace = session.namespace().to_owned();
    UpgradeContext {
        hub: session.cluster().clone(),
        hub_client: client.clone(),
        target: client.clone(),
        namespace,
        own_pod: None,
    }
}

fn describe(plan: &UpgradePlan, version: &str) -> Styled {
    let is_not_kubeadm = plan.findings.iter().any(|finding| finding.check == Check::Kubeadm);
    let rows = plan.nodes.iter().map(|node| {
        let action = match (node.phase, node.role) {
            _ if is_not_kubeadm => "-",
            (NodePhase::Done, _) => "none",
            (_, Role::FirstControlPlane) => "kubeadm upgrade apply",
            (_, Role::ControlPlane) => "kubeadm upgrade node, alone",
            (_, Role::Worker) => "kubeadm upgrade node",
        };
        [&node.name, &node.from, version, action].map(|cell| Styled::of(Tone::Plain, cell)).to_vec()
    });
    let mut text = table(&["NODE", "FROM", "TO", "ACTION"], rows.collect());
    if !plan.findings.is_empty() {
        text.end();
    }
    for (tone, word, blocking) in [(Tone::Warning, "warning", false), (Tone::Bad, "blocked", true)] {
        for message in plan.messages(blocking) {
            text.strong(tone, word).plain(" ").lines("", Tone::Plain, message);
        }
    }
    text
}

/// Creates the ClusterUpgrade. One that exists with the same spec is accepted, so that repeating the command resumes
/// the wait.
async fn create(session: &Session, address: &Address, spec: ClusterUpgradeSpec) -> anyhow::Result<()> {
    let client = session.client();
    let upgrade = json!(ClusterUpgrade::new(&address.name, spec.clone()));
    let write = |object| async move { Ok(client.create(address, &object, "windlass-cli").await) };
    match session.with_requester(upgrade, write).await? {
        Ok(_) => say(format_args!("Created {address}. The upgrade continues if you interrupt this command.")),
        Err(error) if error.is_conflict() => ensure!(
            decode::<ClusterUpgrade>(&client.fetch(address).await?).is_ok_and(|stored| stored.spec == spec),
            "{address} exists with another spec\nhint: edit or delete it, or choose another --name"
        ),
        Err(error) if error.is_unserved() => {
            bail!("the cluster has no ClusterUpgrades\nhint: run `windlass install`")
        }
        Err(error) => return Err(error).with_context(|| format!("cannot create {address}")),
    }
    Ok(())
}
