//! The control plane that all tests of a binary share.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{LazyLock, Once};

use windlass_sandbox::{Options, Sandbox};

use crate::tools;

/// The shared control plane. It is started on first use, unless `WINDLASS_TEST_SANDBOX` names the kubeconfig of a
/// running sandbox.
pub static SANDBOX: LazyLock<Sandbox> = LazyLock::new(|| match std::env::var_os("WINDLASS_TEST_SANDBOX") {
    Some(kubeconfig) => {
        Sandbox::attach(Path::new(&kubeconfig)).expect("WINDLASS_TEST_SANDBOX names a sandbox")
    }
    None => start_sandbox(&Options::default()),
});

/// Starts another control plane. That costs several seconds of CPU time, so prefer [`SANDBOX`].
///
/// # Panics
///
/// If the control plane does not start.
pub fn start_sandbox(options: &Options) -> Sandbox {
    static INSTALL_ETCD: Once = Once::new();
    INSTALL_ETCD.call_once(install_recent_etcd);
    Sandbox::start_with(options).expect("the sandbox starts")
}

/// Real clusters have the watch cache, and it makes the tests cheaper. They also pass without it.
fn install_recent_etcd() {
    let is_root = std::fs::metadata("/proc/self").is_ok_and(|process| process.uid() == 0);
    if is_root
        && tools::recent_etcd().is_none()
        && let Err(error) = tools::debian_etcd()
    {
        eprintln!("The API server will run without its watch cache: {error}");
    }
}
