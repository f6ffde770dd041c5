//! `windlass cluster plan` and `windlass cluster upgrade`.

mod follow;

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use windlass_api::ClusterUpgrade;
use windlass_api::cluster_upgrade::{ClusterUpgradeSpec, NodePhase, Role};
use windlass_api::member_cluster::ClusterRef;
use windlass_client::Session;
use windlass_cluster::{Address, Resource};
use windlass_upgrade::{Check, Memory, Plan, Site, Version, preflight};

use self::follow::follow;
use super::flags::Place;
use super::output::Output;
use crate::terminal::{Styled, Tone, say, table};

#[derive(Subcommand)]
pub(super) enum Action {
    /// Check whether the cluster can go to a Kubernetes version, and change nothing
    Plan {
        #[command(flatten)]
        wish: WaitCondition,
        #[command(flatten)]
        output: Output,
    },
    /// Upgrade a kubeadm cluster's nodes in place, and follow their steps
    Upgrade {
        #[command(flatten)]
        wish: WaitCondition,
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
pub(super) struct WaitCondition {
    /// The Kubernetes version, such as v1.34.3
    #[arg(id = "target_version", value_name = "VERSION")]
    version: String,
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
    place: Place,
}

impl Action {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Plan { wish, output } => {
                let spec = wish.spec()?;
                ensure!(
                    spec.cluster.is_none(),
                    "a plan is for the kubeconfig's own cluster\nhint: use --context"
                );
                let plan = preflight(&site(&wish.place.enter().await?), &spec, &Memory::default()).await?;
                output.print(&plan, || describe(&plan, &spec.version))?;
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
                let session = wish.place.enter().await?;
                let address = Resource::of::<ClusterUpgrade>().at(session.namespace(), &name);
                create(&session, &address, spec).await?;
                follow(session.actor(), &address).await
            }
        }
    }
}

impl WaitCondition {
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

fn site(session: &Session) -> Site {
    let actor = session.actor();
    let namespace = session.namespace().to_owned();
    Site {
        hub: session.cluster().clone(),
        home: actor.clone(),
        target: actor.clone(),
        namespace,
        own_pod: None,
    }
}

fn describe(plan: &Plan, version: &str) -> Styled {
    let is_foreign = plan.findings.iter().any(|finding| finding.check == Check::Kubeadm);
    let rows = plan.nodes.iter().map(|node| {
        let action = match (node.phase, node.role) {
            _ if is_foreign => "-",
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

/// The same command again follows the upgrade that it made before.
async fn create(session: &Session, address: &Address, spec: ClusterUpgradeSpec) -> anyhow::Result<()> {
    let actor = session.actor();
    let upgrade = json!(ClusterUpgrade::new(&address.name, spec));
    let write = |object| async move { Ok(actor.create(address, &object, "windlass-cli").await) };
    match session.with_requester(upgrade.clone(), write).await? {
        Ok(_) => say(format_args!("Created {address}. It carries on if you stop watching.")),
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
