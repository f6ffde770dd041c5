//! Gives access to the nodes' hosts, and reads the SSH Secret at most once for all of them.

use serde_json::Value;
use tokio::sync::OnceCell;
use windlass_api::ReconcileError;
use windlass_api::cluster_upgrade::ClusterUpgradeSpec;

use super::{Connections, Credentials, Host};
use crate::{UpgradeContext, Version};

/// Lasts for one reconcile, so that a changed Secret takes effect in the next.
pub(crate) struct HostConnector<'a> {
    context: &'a UpgradeContext,
    spec: &'a ClusterUpgradeSpec,
    version: Version,
    run: String,
    connections: &'a Connections,
    credentials: OnceCell<Result<Credentials, ReconcileError>>,
}

impl<'a> HostConnector<'a> {
    pub(crate) fn new(
        context: &'a UpgradeContext,
        spec: &'a ClusterUpgradeSpec,
        version: Version,
        run: String,
        connections: &'a Connections,
    ) -> Self {
        Self { context, spec, version, run, connections, credentials: OnceCell::new() }
    }

    /// The host of a Node. The connection is opened by the first command.
    pub(crate) async fn host<'b>(&'b self, node: &'b Value) -> Result<Host<'b>, ReconcileError> {
        let read = || Credentials::read(self.context, &self.spec.ssh.secret_name);
        let credentials = self.credentials.get_or_init(read).await.as_ref().map_err(ReconcileError::clone)?;
        Ok(Host {
            node,
            spec: self.spec,
            version: self.version,
            run: &self.run,
            credentials,
            connections: self.connections,
        })
    }

    pub(crate) fn disconnect(&self, node: &str) {
        self.connections.0.lock().remove(node);
    }
}
