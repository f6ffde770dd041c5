//! A node's host, spoken to through the verbs of `host.sh`.

mod credentials;
mod ssh;
mod survey;

use std::collections::HashMap;

use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::Value;
use windlass_api::cluster_upgrade::{ClusterUpgradeSpec, Ssh};
use windlass_api::{Reason, ReconcileError};
use windlass_cluster::Object;

pub(crate) use self::credentials::Credentials;
use self::ssh::{Endpoint, Session};
use self::survey::HostFacts;
use crate::Version;
use crate::binaries::{Binary, BinaryCache};

const SCRIPT: &str = include_str!("host.sh");
/// Runs its first argument, which can then save itself for a detached job.
const LOADER: &str = r#"script=$1; shift; eval "$script""#;

/// The connections to nodes that are under way.
#[derive(Default)]
pub(crate) struct Connections(Mutex<HashMap<String, (Endpoint, Session)>>);

impl Connections {
    pub(crate) fn close(&self, node: &str) {
        self.0.lock().remove(node);
    }
}

/// A host, in one run of an upgrade.
pub(crate) struct Host<'a> {
    pub(crate) node: &'a Value,
    pub(crate) spec: &'a ClusterUpgradeSpec,
    pub(crate) version: Version,
    pub(crate) run: &'a str,
    pub(crate) credentials: &'a Credentials,
    pub(crate) connections: &'a Connections,
}

/// How a detached job stands.
pub(crate) enum Job {
    /// It was only asked after, and has not been started.
    Unstarted,
    Running,
    /// With the last line of its output, which is to be parsed and never shown.
    Succeeded(String),
    /// With the end of its output.
    Failed(String),
    /// The host has gone further than the status knows.
    Overtaken,
}

impl Host<'_> {
    /// Checks that the host can be upgraded, and returns the programs that it must be sent.
    pub(crate) async fn needs(
        &self,
        depot: &BinaryCache,
    ) -> Result<Vec<(&'static str, Binary)>, ReconcileError> {
        let survey = HostFacts(self.ask(&["survey"], Bytes::new()).await?);
        survey.check(self.node.text("/status/nodeInfo/machineID"))?;
        let arch = self.node.text("/status/nodeInfo/architecture");
        let mut needed = Vec::new();
        for (name, staged) in survey.plain_files(self.version)? {
            let binary = depot.get(&self.spec.binaries, self.version, arch, name).await?;
            needed.extend((binary.sha256 != staged).then_some((name, binary)));
        }
        Ok(needed)
    }

    /// Whether any job is running on it.
    pub(crate) async fn is_busy(&self) -> Result<bool, ReconcileError> {
        Ok(HostFacts(self.ask(&["unit"], Bytes::new()).await?).is_busy())
    }

    /// Puts a program in the run's folder, where nothing runs it.
    pub(crate) async fn stage(&self, name: &str, binary: Binary) -> Result<(), ReconcileError> {
        self.ask(&["receive", name, &binary.sha256], binary.content).await.map(drop)
    }

    /// Starts a job unless one of this name has been, and says how it stands. With no command it only looks.
    pub(crate) async fn job(&self, name: &str, command: &[&str]) -> Result<Job, ReconcileError> {
        let answer = self.ask(&[&["job", name], command].concat(), Bytes::new()).await?;
        // A login script may have spoken first.
        let mut lines = answer.lines().skip_while(|it| {
            !matches!(*it, "running" | "overtaken" | "unstarted") && !it.starts_with("ended ")
        });
        let state = lines.next().unwrap_or_default();
        let lines: Vec<_> = lines.collect();
        let output = self.credentials.presentable(&lines.join("\n"));
        Ok(match state.strip_prefix("ended ") {
            Some("0") => Job::Succeeded(lines.last().copied().unwrap_or_default().to_owned()),
            Some(status) => Job::Failed(match status.parse::<u8>() {
                Ok(status) => format!("it exited with status {status}:\n{output}"),
                Err(_) => format!("it was interrupted:\n{output}"),
            }),
            None if state == "overtaken" => Job::Overtaken,
            None if state == "unstarted" => Job::Unstarted,
            None => Job::Running,
        })
    }

    async fn ask(&self, verb: &[&str], input: Bytes) -> Result<String, ReconcileError> {
        let endpoint = endpoint(&self.spec.ssh, self.node)?;
        let kept = self.connections.0.lock().remove(&endpoint.node);
        let connection = match kept.filter(|it| it.0 == endpoint && !it.1.is_closed()) {
            Some(connection) => connection,
            None => (endpoint.clone(), Session::open(&endpoint, self.credentials).await?),
        };
        let version = self.version.to_string();
        let words = [&["sh", "-c", LOADER, "windlass", SCRIPT, self.run, &version], verb].concat();
        let answer = connection.1.run(&endpoint, &words, input).await?;
        self.connections.0.lock().insert(endpoint.node, connection);
        answer.map_err(|complaint| {
            ReconcileError::transient(Reason::Unreachable, self.credentials.presentable(&complaint))
        })
    }
}

fn endpoint(ssh: &Ssh, node: &Value) -> Result<Endpoint, ReconcileError> {
    let own = ssh.hosts.get(node.name()).cloned().unwrap_or_default();
    let listed = |kind| node.items("/status/addresses").iter().find(|it| it["type"] == kind);
    let listed =
        ["InternalIP", "ExternalIP"].into_iter().find_map(listed).map(|it| it.text("/address").to_owned());
    let nowhere = || {
        ReconcileError::terminal(Reason::InvalidSpec, "the Node has no address: give one in spec.ssh.hosts")
    };
    Ok(Endpoint {
        node: node.name().to_owned(),
        address: own.address.or(listed).ok_or_else(nowhere)?,
        port: own.port.or(ssh.port).unwrap_or(22),
        user: own.user.or_else(|| ssh.user.clone()).unwrap_or_else(|| "root".into()),
    })
}
