//! Programs from conda-forge, at pinned versions, installed into the user's cache folder on first use.
//!
//! Every function here blocks, shows progress on standard error while it installs, and may be called by any
//! number of threads and processes at once.

mod cache;
mod conda;

use std::env::consts::{ARCH, OS};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub use self::cache::{cache_folder, install_once};
pub use self::conda::Toolset;
use crate::error::{During, Error};

/// The version of a real node, and of a sandbox unless [`sandbox_version`] gives the older one.
pub const KUBERNETES_VERSION: &str = "1.34.3";
/// The other version that a sandbox can run, and the one that tests of cluster upgrades start from.
pub const OLDER_KUBERNETES_VERSION: &str = "1.33.4";
/// The name, in the cache, of the folder in which [`recent_etcd`] looks.
pub const RECENT_ETCD: &str = "etcd-3.5";
/// The environment variable that chooses between the two for every sandbox.
const VERSION_VARIABLE: &str = "WINDLASS_SANDBOX_KUBERNETES";

/// The only system for which conda-forge has the Kubernetes servers.
pub const LINUX: &[&str] = &["linux x86_64"];

const KUBERNETES: Toolset = Toolset {
    name: "kubernetes-1.34.3",
    packages: &["kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd=3.4.16"],
    systems: LINUX,
};
const OLDER_KUBERNETES: Toolset = Toolset {
    name: "kubernetes-1.33.4",
    packages: &["kubernetes-server=1.33.4", "kubernetes-node=1.33.4", "kubernetes-client=1.33.4"],
    systems: LINUX,
};

/// The path of the `kubectl` that matches the sandbox.
pub fn kubectl() -> Result<PathBuf, Error> {
    Ok(sandbox_kubernetes()?.join("kubectl"))
}

/// The folder that holds etcd, and the Kubernetes servers and `kubectl` at [`KUBERNETES_VERSION`].
pub fn kubernetes() -> Result<PathBuf, Error> {
    KUBERNETES.programs()
}

/// The Kubernetes version of every sandbox: [`KUBERNETES_VERSION`], unless the environment variable
/// `WINDLASS_SANDBOX_KUBERNETES` names [`OLDER_KUBERNETES_VERSION`]. Any other version is an error.
pub fn sandbox_version() -> Result<&'static str, Error> {
    pinned_version(&std::env::var_os(VERSION_VARIABLE).unwrap_or_default().to_string_lossy())
}

fn pinned_version(wanted: &str) -> Result<&'static str, Error> {
    match wanted {
        "" | KUBERNETES_VERSION => Ok(KUBERNETES_VERSION),
        OLDER_KUBERNETES_VERSION => Ok(OLDER_KUBERNETES_VERSION),
        _ => Err(format!("{VERSION_VARIABLE} must be {KUBERNETES_VERSION} or {OLDER_KUBERNETES_VERSION}"))
            .during(format_args!("run Kubernetes {wanted:?}")),
    }
}

/// The folder that holds the Kubernetes servers and `kubectl` at [`sandbox_version`].
pub(crate) fn sandbox_kubernetes() -> Result<PathBuf, Error> {
    let version = sandbox_version()?;
    // Either version needs the etcd that comes with these.
    let newer = kubernetes()?;
    if version == KUBERNETES_VERSION { Ok(newer) } else { older_kubernetes() }
}

/// An etcd that can serve the API server's watch cache, which takes version 3.5.13 or later. conda-forge has none, so
/// this looks on the `PATH`, and then for the Debian package that the tests unpack in the cache folder.
pub fn recent_etcd() -> Option<PathBuf> {
    let unpacked = cache::installed(RECENT_ETCD).map(|prefix| prefix.join("usr/bin/etcd"));
    on_path("etcd").into_iter().chain(unpacked).find(|etcd| etcd_version(etcd) >= Some(vec![3, 5, 13]))
}

fn etcd_version(etcd: &Path) -> Option<Vec<u32>> {
    let output = String::from_utf8(Command::new(etcd).arg("--version").output().ok()?.stdout).ok()?;
    let version = output.lines().next()?.strip_prefix("etcd Version: ")?;
    Some(version.split('.').map_while(|part| part.parse().ok()).collect())
}

/// The folder that holds all of Kubernetes at [`OLDER_KUBERNETES_VERSION`].
pub fn older_kubernetes() -> Result<PathBuf, Error> {
    OLDER_KUBERNETES.programs()
}

/// The operating system and processor of this machine, as [`Toolset::systems`] spells them.
pub fn system() -> String {
    format!("{OS} {ARCH}")
}

/// Runs an installer, with its output on standard error.
pub fn run(command: &mut Command) -> Result<(), Error> {
    let step = format!("install tools with {}", command.get_program().display());
    let status = command.stdin(Stdio::null()).stdout(io::stderr()).status().during(&step)?;
    if status.success() { Ok(()) } else { Err(format!("it ended with {status}")).during(step) }
}

/// The path of a program that is on the `PATH`.
pub fn on_path(program: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pinned_version_can_be_chosen() {
        let chosen = ["", "1.34.3", "1.33.4"].map(|wanted| pinned_version(wanted).unwrap());

        assert_eq!(chosen, ["1.34.3", "1.34.3", "1.33.4"]);
        assert_eq!(pinned_version("1.33").unwrap_err().to_string(), "cannot run Kubernetes \"1.33\"");
    }

    #[test]
    fn an_unsupported_system_is_told_what_is_supported() {
        let error = KUBERNETES.check_system("macos aarch64").unwrap_err();

        assert_eq!(
            error.to_string(),
            "kubernetes-1.34.3 cannot be installed on macos aarch64: it needs linux x86_64"
        );
    }
}
