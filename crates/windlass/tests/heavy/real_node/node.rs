//! One real node for all tests that need containers to run. Each has a [`NodeEnv`]: a namespace of its own.

use std::ops::Deref;
use std::path::Path;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use windlass_testkit::{Image, KubeadmCluster, testing, tools};

use crate::harness::{Client, new_namespace, program, succeed, windlass};

/// An image with `sh`, `httpd`, `wget` and a `/tmp`. Its `wget -T` crashes: use `timeout N wget`.
pub(crate) const BUSYBOX: &str = KubeadmCluster::BUSYBOX;

/// The node that is running, or else a new one. It stops with the last test that holds it, since an idle node costs
/// a good deal of CPU time.
fn shared_node() -> Arc<KubeadmCluster> {
    static RUNNING: Mutex<Weak<KubeadmCluster>> = Mutex::new(Weak::new());
    let mut running = RUNNING.lock();
    let node = running.upgrade().unwrap_or_else(|| Arc::new(start_node()));
    *running = Arc::downgrade(&node);
    node
}

/// The node's operator is the binary under test, in pods that `windlass install` made, with the chart's rights.
fn start_node() -> KubeadmCluster {
    let node = KubeadmCluster::start().unwrap();
    let image =
        Image::of_windlass("sandbox.invalid/windlass:1", Path::new(env!("CARGO_BIN_EXE_windlass"))).unwrap();
    node.load(&image).unwrap();
    // A busy machine must not cost an operator its Lease.
    let settings = "--set=extraArgs={--lease-duration=1m,--min-sync-interval=1s},log.level=debug";
    succeed(windlass(node.kubeconfig()).args(["install", "--image", image.name(), settings]));
    node
}

/// A test's namespace on the real node. It reads and writes there as an administrator.
pub(crate) struct NodeEnv {
    admin: Client,
    pub(crate) node: Arc<KubeadmCluster>,
}

impl Deref for NodeEnv {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.admin
    }
}

impl NodeEnv {
    /// Without root the test is reported as skipped, and should return.
    pub(crate) async fn start() -> Option<Self> {
        testing::is_root().then_some(())?;
        let node = shared_node();
        Some(Self { admin: new_namespace(node.config()).await, node })
    }

    /// Runs `kubectl` in the namespace, for `logs` or `exec` say, and returns what it printed.
    pub(crate) fn kubectl(&self, arguments: &[&str]) -> String {
        let mut kubectl = program(&tools::kubectl().unwrap(), self.node.kubeconfig());
        succeed(kubectl.args(["-n", &self.namespace]).args(arguments))
    }
}

impl Drop for NodeEnv {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let logs = ["logs", "-n", "windlass-system", "-l", "windlass.dev/installation", "--tail=50"];
            let _ = program(&tools::kubectl().unwrap(), self.node.kubeconfig()).args(logs).status();
        }
    }
}
