//! Whether each host can be reached and upgraded, and its programs be had.

use futures::StreamExt;
use serde_json::Value;
use windlass_api::cluster_upgrade::NodePhase;
use windlass_cluster::Object;

use super::{Check, Checks};
use crate::Memory;
use crate::binaries::stray_checksums;
use crate::host::{Connections, Credentials, Host};

const HOSTS_AT_ONCE: usize = 16;

impl Checks<'_> {
    pub(super) async fn hosts(&mut self, all: &[Value], memory: &Memory) {
        for key in stray_checksums(&self.spec.binaries) {
            self.block(
                Check::Hosts,
                format!("binaries.checksums has {key:?}, and wants keys such as amd64/kubelet"),
            );
        }
        for name in self.spec.ssh.hosts.keys().filter(|name| all.iter().all(|node| node.name() != *name)) {
            self.warn(Check::Hosts, format!("ssh.hosts has {name:?}, which is no Node"));
        }
        let credentials = match Credentials::read(self.site, &self.spec.ssh.secret_name).await {
            Ok(credentials) => credentials,
            Err(fault) => return self.block(Check::Hosts, fault.message),
        };
        memory.depot.forget_failures().await;
        let spec = self.spec;
        let version = self.version;
        let credentials = &credentials;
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
