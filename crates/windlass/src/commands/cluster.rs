//! `windlass cluster plan` and `windlass cluster upgrade`.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use windlass_api::cluster_upgrade::{ClusterUpgradeSpec, NodePhase, NodeProgress, Role, Step};
use windlass_api::member_cluster::ClusterRef;
use windlass_api::{ClusterUpgrade, Condition};
use windlass_cluster::{Actor, Address, Cluster, Resource};
use windlass_upgrade::{Memory, Plan, Site, Version, preflight};

use super::output::{Format, print, table};
use super::target::Target;
use crate::terminal::{Styled, Tone};

#[derive(Subcommand)]
pub(super) enum Action {
    /// Check whether the cluster can go to a Kubernetes version, and change nothing
    Plan {
        #[command(flatten)]
        wish: Wish,
        /// How to print the plan
        #[arg(short, long, value_enum, default_value_t)]
        output: Format,
    },
    /// Upgrade a kubeadm cluster's nodes in place, and follow their steps
    Upgrade {
        #[command(flatten)]
        wish: Wish,
        /// The ClusterUpgrade's name [default: to-VERSION]
        #[arg(long)]
        name: Option<String>,
        /// The MemberCluster to upgrade, in place of this cluster
        #[arg(long, value_name = "NAME")]
        member: Option<String>,
        /// The service account to act as
        #[arg(long, value_name = "NAME")]
        service_account: Option<String>,
    },
}

#[derive(Args)]
pub(super) struct Wish {
    /// The Kubernetes version, such as v1.34.3
    #[arg(id = "target_version", value_name = "VERSION")]
    version: String,
    /// The namespace of the Secret and of the ClusterUpgrade
    #[arg(short, long)]
    namespace: Option<String>,
    /// The Secret with the SSH login and the hosts' keys
    #[arg(long, value_name = "NAME")]
    ssh_secret: Option<String>,
    /// The user on the hosts [default: root]
    #[arg(long, value_name = "NAME")]
    ssh_user: Option<String>,
    /// Download from here, in place of dl.k8s.io
    #[arg(long, value_name = "URL")]
    mirror: Option<String>,
    /// Upgrade only the workers with these labels
    #[arg(short = 'l', long)]
    selector: Option<String>,
    /// How many workers may be under way at once [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=100))]
    concurrency: Option<u16>,
    /// A YAML file with any fields of a ClusterUpgrade's spec, which the flags override
    #[arg(long, value_name = "FILE")]
    spec: Option<PathBuf>,
    #[command(flatten)]
    target: Target,
}

impl Action {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Plan { wish, output } => {
                let (spec, site) = (wish.spec()?, wish.site().await?);
                ensure!(
                    spec.cluster.is_none(),
                    "a plan is for the kubeconfig's own cluster\nhint: use --context"
                );
                let plan = preflight(&site, &spec, &Memory::default()).await?;
                output.print_either(&plan, || {
                    Styled::new().lines("", Tone::Plain, describe(&plan, &spec.version)).clone()
                })?;
                ensure!(plan.messages(true).is_empty(), "the cluster cannot go to {} as it is", spec.version);
                Ok(())
            }
            Self::Upgrade { wish, name, member, service_account } => {
                let mut spec = wish.spec()?;
                ensure!(!spec.ssh.secret_name.is_empty(), "an upgrade needs --ssh-secret");
                spec.cluster = member.map(|name| ClusterRef { name, namespace: None }).or(spec.cluster);
                spec.service_account_name = service_account.or(spec.service_account_name);
                let cluster = spec.cluster.as_ref().map(|it| format!("{}-", it.name)).unwrap_or_default();
                let name = name.unwrap_or_else(|| format!("{cluster}to-{}", spec.version));
                let site = wish.site().await?;
                let address = Resource::of::<ClusterUpgrade>().at(&site.namespace, &name);
                create(&site.home, &address, spec).await?;
                follow(&site.home, &address).await
            }
        }
    }
}

impl Wish {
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
        if let Some(field) = dropped(&fields, &json!(spec)) {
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

    async fn site(&self) -> anyhow::Result<Site> {
        let config = self.target.config().await?;
        let namespace = self.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        let hub = Cluster::connect(config).context("cannot use the kubeconfig")?;
        Ok(Site { home: hub.own(), target: hub.own(), hub, namespace, own_pod: None })
    }
}

/// A field that was given a value, and did not survive being read. A misspelt `window` must not pass.
fn dropped(given: &Value, kept: &Value) -> Option<String> {
    given.as_object()?.iter().find_map(|(key, value)| match value {
        Value::Object(_) => dropped(value, &kept[key]).map(|inner| format!("{key}.{inner}")),
        Value::Null | Value::Bool(false) => None,
        Value::Array(items) if items.is_empty() => None,
        _ => kept[key].is_null().then(|| key.clone()),
    })
}

fn describe(plan: &Plan, version: &str) -> String {
    let rows = plan.nodes.iter().map(|node| {
        let action = match (node.phase, node.role) {
            (NodePhase::Done, _) => "none",
            (_, Role::FirstControlPlane) => "kubeadm upgrade apply",
            (_, Role::ControlPlane) => "kubeadm upgrade node, alone",
            (_, Role::Worker) => "kubeadm upgrade node",
        };
        [node.name.clone(), node.from.clone(), version.to_owned(), action.to_owned()]
    });
    let lines = |word: &'static str, blocking| {
        plan.messages(blocking).into_iter().map(move |it| format!("{word} {it}\n"))
    };
    let findings: String = lines("warning", false).chain(lines("blocked", true)).collect();
    format!("{}\n{findings}", table(["NODE", "FROM", "TO", "ACTION"], rows))
}

/// The same command again follows the upgrade that it made before.
async fn create(actor: &Actor, address: &Address, spec: ClusterUpgradeSpec) -> anyhow::Result<()> {
    let upgrade = json!(ClusterUpgrade::new(&address.name, spec));
    match actor.create(address, &upgrade, "windlass-cli").await {
        Ok(_) => eprintln!("Created {address}. It carries on if you stop watching."),
        Err(error) if error.is_conflict() => ensure!(
            actor.fetch(address).await?["spec"] == upgrade["spec"],
            "{address} exists with another spec\nhint: edit or delete it, or choose another --name"
        ),
        Err(error) if error.is_unserved() => {
            bail!("the cluster has no ClusterUpgrades\nhint: run `windlass install`")
        }
        Err(error) => return Err(error).with_context(|| format!("cannot create {address}")),
    }
    Ok(())
}

async fn follow(actor: &Actor, address: &Address) -> anyhow::Result<()> {
    let (mut shown, mut board) = (String::new(), String::new());
    loop {
        let mut ready: Option<Condition> = None;
        let mut has_stalled = false;
        let line = match actor.get(address).await {
            Ok(found) => {
                let upgrade: ClusterUpgrade =
                    serde_json::from_value(found.context("the upgrade was deleted")?)?;
                let status = upgrade.status.unwrap_or_default();
                board = steps(&status.nodes);
                has_stalled = status.conditions.holds("Stalled", upgrade.metadata.generation);
                ready = status.conditions.get("Ready").cloned();
                ready.as_ref().map_or_else(|| "waiting for the operator".into(), |it| it.message.clone())
            }
            Err(error) if matches!(error.code(), None | Some(429 | 500..)) => "the API server is away".into(),
            // One that is starting refuses everybody for a moment.
            Err(error) => error.to_string(),
        };
        if has_stalled {
            print(&board)?;
            bail!("{address} has stopped: {line}");
        }
        let is_done = ready.is_some_and(|ready| ready.status == "True");
        let is_live = std::io::stdout().is_terminal();
        let view = if is_live || is_done { format!("{board}{line}\n") } else { format!("{line}\n") };
        if view != shown {
            if is_live {
                print!("\x1b[H\x1b[J");
            }
            print(&view)?;
            shown = view;
        }
        if is_done {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// Nodes by steps.
fn steps(nodes: &[NodeProgress]) -> String {
    let row = |node: &NodeProgress| {
        let cell = |step| match node.phase {
            NodePhase::Done => "done",
            NodePhase::Skipped => "skipped",
            _ if Some(step) < node.step => "done",
            NodePhase::Running if Some(step) == node.step => "running",
            NodePhase::Failed if Some(step) == node.step => "FAILED",
            _ => "-",
        };
        std::array::from_fn(|at| at.checked_sub(1).map_or(&*node.name, |at| cell(Step::ALL[at])).to_owned())
    };
    let header = ["NODE", "STAGE", "KUBEADM", "DRAIN", "KUBELET", "VERIFY", "UNCORDON"];
    if nodes.is_empty() { String::new() } else { table(header, nodes.iter().map(row)) }
}
