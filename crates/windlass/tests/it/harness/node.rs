//! One real node for all tests that need containers to run. Each has a [`NodeLab`]: a namespace of its own.

use std::ops::Deref;
use std::sync::LazyLock;

use windlass_sandbox::{KubeadmCluster, testing, tools};

use super::{Client, Operator, install_api, new_namespace, program, succeed};

/// An image with `sh`, `httpd`, `wget` and a `/tmp`. Its `wget -T` crashes: use `timeout N wget`.
pub(crate) const BUSYBOX: &str = KubeadmCluster::BUSYBOX;

pub(crate) static NODE: LazyLock<KubeadmCluster> = LazyLock::new(|| {
    let node = KubeadmCluster::start().unwrap();
    install_api(node.kubeconfig());
    node
});

/// A test's namespace on the real node, which an operator serves. It reads and writes there as an administrator.
pub(crate) struct NodeLab {
    admin: Client,
    _operator: Operator,
}

impl Deref for NodeLab {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.admin
    }
}

impl NodeLab {
    /// Without root the test is reported as skipped, and should return.
    pub(crate) async fn start() -> Option<Self> {
        testing::is_root().then_some(())?;
        let admin = new_namespace(NODE.config()).await;
        let mut operator = Operator::new(&admin.namespace);
        operator.start(NODE.kubeconfig(), &[]);
        Some(Self { admin, _operator: operator })
    }

    /// Runs `kubectl` in the namespace, for `logs` or `exec` say, and returns what it printed.
    pub(crate) fn kubectl(&self, arguments: &[&str]) -> String {
        let mut kubectl = program(&tools::kubectl().unwrap(), NODE.kubeconfig());
        succeed(kubectl.args(["-n", &self.namespace]).args(arguments))
    }
}
