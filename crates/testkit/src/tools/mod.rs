//! The programs that only tests and benchmarks need, together with those of the sandbox.

use std::path::{Path, PathBuf};
use std::process::Command;

use windlass_sandbox::Error;
pub use windlass_sandbox::tools::*;

/// The folder with Debian 13's etcd, which can serve the API server's watch cache. Installing it needs root.
pub fn debian_etcd() -> Result<PathBuf, Error> {
    Ok(bootstrap(RECENT_ETCD, "trixie", "extract", "etcd-server")?.join("usr/bin"))
}

/// A folder with these packages of a Debian release. A change to the packages needs a new `name`.
pub(crate) fn bootstrap(name: &str, release: &str, variant: &str, packages: &str) -> Result<PathBuf, Error> {
    let mmdebstrap = debian_program("mmdebstrap", "usr/bin")?;
    install_once(name, |prefix: &Path| {
        // A mount namespace ensures that an interrupted attempt leaves nothing mounted.
        run(Command::new("unshare")
            .arg("--mount")
            .arg(mmdebstrap)
            .args(["--quiet", "--variant", variant, "--include", packages, release])
            .arg(prefix))
    })
}
