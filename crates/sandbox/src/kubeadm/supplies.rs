//! What machines are made from. Each part is installed on first use, and nothing on the host itself.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::error::Error;
use crate::tools::{self, install_once, run};

const PACKAGES: &str = "systemd,systemd-sysv,dbus,containerd,runc,containernetworking-plugins,iptables,iproute2,\
    conntrack,ethtool,procps,socat,busybox-static";

pub(super) struct Supplies {
    /// A Debian root file system, which every machine overlays.
    pub(super) system: PathBuf,
    pub(super) runc: PathBuf,
    /// Folders of programs, searched in order.
    programs: [PathBuf; 3],
}

impl Supplies {
    pub(super) fn get() -> Result<Self, Error> {
        let (servers, node) = (tools::kubernetes()?, tools::kubernetes_node()?);
        // conda-forge's etcd is too old for the API server's watch cache, and so is Debian 12's.
        let etcd = bootstrap("etcd-3.5", "trixie", "extract", "etcd-server")?.join("usr/bin");
        let system = bootstrap("node-system-1", "bookworm", "apt", PACKAGES)?;
        Ok(Self { system, runc: tools::debian_program("runc", "usr/sbin")?, programs: [etcd, node, servers] })
    }

    pub(super) fn program(&self, name: &str) -> PathBuf {
        let found = self.programs.iter().map(|folder| folder.join(name)).find(|path| path.exists());
        found.unwrap_or_else(|| name.into())
    }
}

/// A folder with these packages of a Debian release. A change to them needs a new `name`.
fn bootstrap(name: &str, release: &str, variant: &str, packages: &str) -> Result<PathBuf, Error> {
    let mmdebstrap = tools::debian_program("mmdebstrap", "usr/bin")?;
    install_once(name, |prefix: &Path| {
        // In a mount namespace, so that an attempt which is interrupted leaves nothing mounted.
        run(Command::new("unshare")
            .arg("--mount")
            .arg(mmdebstrap)
            .args(["--quiet", "--variant", variant, "--include", packages, release])
            .arg(prefix))
    })
}
