//! What machines are made from. Each part is installed on first use, and nothing on the host itself.

use std::path::PathBuf;

use crate::tools::{self, bootstrap};
use windlass_sandbox::Error;

const PACKAGES: &str = "systemd,systemd-sysv,dbus,containerd,runc,containernetworking-plugins,iptables,iproute2,\
    conntrack,ethtool,procps,socat,busybox-static";

pub(super) struct NodeFiles {
    /// A Debian root file system, which every machine overlays.
    pub(super) system: PathBuf,
    pub(super) runc: PathBuf,
    /// Folders of programs, searched in order.
    programs: Vec<PathBuf>,
    /// For upgrades: the folder of the version before.
    pub(super) older: Option<PathBuf>,
}

impl NodeFiles {
    pub(super) fn get() -> Result<Self, Error> {
        let servers = tools::kubernetes()?;
        let node = tools::kubernetes_node()?;
        let system = bootstrap("node-system-1", "bookworm", "apt", PACKAGES)?;
        let runc = tools::debian_program("runc", "usr/sbin")?;
        Ok(Self { system, runc, programs: vec![tools::debian_etcd()?, node, servers], older: None })
    }

    /// With an SSH server, `etcdctl`, and two versions of Kubernetes.
    pub(super) fn for_upgrades() -> Result<Self, Error> {
        let mut node_files = Self::get()?;
        node_files.system =
            bootstrap("node-system-2", "bookworm", "apt", &format!("{PACKAGES},openssh-server,sudo"))?;
        node_files
            .programs
            .insert(0, bootstrap("etcdctl-3.5", "trixie", "extract", "etcd-client")?.join("usr/bin"));
        node_files.older = Some(tools::older_kubernetes()?);
        Ok(node_files)
    }

    pub(super) fn program(&self, name: &str) -> PathBuf {
        let found = self.programs.iter().map(|folder| folder.join(name)).find(|path| path.exists());
        found.unwrap_or_else(|| name.into())
    }
}
