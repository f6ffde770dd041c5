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
    programs: Vec<PathBuf>,
    /// For upgrades: the folder of the version before.
    pub(super) older: Option<PathBuf>,
}

impl Supplies {
    pub(super) fn get() -> Result<Self, Error> {
        let servers = tools::kubernetes()?;
        let node = tools::kubernetes_node()?;
        let system = bootstrap("node-system-1", "bookworm", "apt", PACKAGES)?;
        let runc = tools::debian_program("runc", "usr/sbin")?;
        Ok(Self { system, runc, programs: vec![etcd()?, node, servers], older: None })
    }

    /// With an SSH server, `etcdctl`, and two versions of Kubernetes.
    pub(super) fn for_upgrades() -> Result<Self, Error> {
        let mut supplies = Self::get()?;
        supplies.system =
            bootstrap("node-system-2", "bookworm", "apt", &format!("{PACKAGES},openssh-server,sudo"))?;
        supplies
            .programs
            .insert(0, bootstrap("etcdctl-3.5", "trixie", "extract", "etcd-client")?.join("usr/bin"));
        supplies.older = Some(tools::older_kubernetes()?);
        Ok(supplies)
    }

    pub(super) fn program(&self, name: &str) -> PathBuf {
        let found = self.programs.iter().map(|folder| folder.join(name)).find(|path| path.exists());
        found.unwrap_or_else(|| name.into())
    }
}

/// The folder with an etcd that can serve the API server's watch cache. conda-forge's and Debian 12's are too old.
pub(crate) fn etcd() -> Result<PathBuf, Error> {
    Ok(bootstrap("etcd-3.5", "trixie", "extract", "etcd-server")?.join("usr/bin"))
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
