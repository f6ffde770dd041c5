//! A machine: a runc container that boots systemd, with a containerd and a kubelet of its own.

use std::fs;
use std::io::Seek;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{LinuxNamespaces, NodeFiles};
use crate::Image;
use crate::tools::{KUBERNETES_VERSION, OLDER_KUBERNETES_VERSION};
use windlass_sandbox::processes::output;
use windlass_sandbox::{During, Error};

/// What a kubelet and its containers need. This keeps a machine tidy, and is no security boundary.
const CAPABILITIES: &str = "AUDIT_WRITE CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID IPC_LOCK IPC_OWNER KILL \
    MKNOD NET_ADMIN NET_BIND_SERVICE NET_RAW SETFCAP SETGID SETPCAP SETUID SYS_ADMIN SYS_BOOT SYS_CHROOT SYS_NICE \
    SYS_PTRACE";

/// Folders of `/var/lib` that are kept off the overlay, on which containerd could not make its own.
const VOLUMES: [&str; 3] = ["containerd", "kubelet", "etcd"];

/// Arguments: the machine's name, then a containerd store. Only its databases are ever changed in place.
const COPY_STORE: &str = r#"
    cp -al "$2/." "$1/containerd"
    find "$1/containerd" -maxdepth 2 -name '*.db' -exec sh -ec 'cp "$0" "$0.own"; mv "$0.own" "$0"' {} ';'"#;

/// Arguments: the machine's name, its address, and its pods' addresses.
const BOOT: &str = r#"
    mount -t overlay overlay -o "lowerdir=system,upperdir=$1/changes,workdir=$1/work" "$1/root"
    ./runc --root state create --bundle "$1" --pid-file "$1/pid" "$1" >"$1/console" 2>&1 || { cat "$1/console"; false; }
    chroot system ip link add "$1" up master hub type veth peer name eth0 netns "$(cat "$1/pid")"
    chroot system ip route add "$3" via "$2"
    chroot system ip route append 10.96.0.0/16 via "$2"
    nsenter --target "$(cat "$1/pid")" --net chroot system sh -ec "
        ip address add $2/24 dev eth0
        ip link set eth0 up
        ip route add 10.96.0.0/16 dev eth0"
    ./runc --root state start "$1""#;

const AWAIT_CONTAINERD: &str =
    "until [ -S /run/containerd/containerd.sock ] && ctr version; do sleep 0.1; done";

pub(super) struct Machine {
    namespaces: Arc<LinuxNamespaces>,
    number: u8,
}

impl Machine {
    /// Boots machine `number` with the images of a containerd store, and blocks until containerd answers.
    pub(super) fn boot(
        namespaces: &Arc<LinuxNamespaces>,
        node_files: &NodeFiles,
        number: u8,
        store: Option<&Path>,
    ) -> Result<Self, Error> {
        let machine = Self { namespaces: Arc::clone(namespaces), number };
        let name = machine.name();
        machine.lay_out(node_files).during(format_args!("lay out {name}"))?;
        if let Some(store) = store {
            output(namespaces.command("sh").args(["-ec", COPY_STORE, "sh", &name]).arg(store))?;
        }
        namespaces.script(BOOT, &[&name, &machine.address().to_string(), &machine.pod_range()])?;
        machine.run(&["timeout", "5m", "sh", "-c", AWAIT_CONTAINERD])?;
        Ok(machine)
    }

    pub(super) fn address(&self) -> Ipv4Addr {
        Ipv4Addr::new(10, 77, 0, 10 + self.number)
    }

    /// The host's path of its `/var/lib/containerd`.
    pub(super) fn store(&self) -> PathBuf {
        self.folder().join("containerd")
    }

    /// Runs a command as root, and returns its standard output.
    pub(super) fn run(&self, command: &[&str]) -> Result<String, Error> {
        output(self.exec().args(command))
    }

    pub(super) fn write(&self, path: &str, text: &str) -> Result<(), Error> {
        self.run(&["sh", "-c", r#"printf %s "$1" >"$0""#, path, text]).map(drop)
    }

    pub(super) fn load(&self, image: &Image) -> Result<(), Error> {
        let mut archive = tempfile::tempfile().during("make a file")?;
        image.save(&archive)?;
        archive.rewind().during("read a file")?;
        output(self.exec().args(["ctr", "--namespace=k8s.io", "images", "import", "-"]).stdin(archive))
            .map(drop)
    }

    /// Lets its pods reach those of another machine.
    pub(super) fn route_to(&self, other: &Self) -> Result<(), Error> {
        self.run(&["ip", "route", "add", &other.pod_range(), "via", &other.address().to_string()]).map(drop)
    }

    pub(super) fn name(&self) -> String {
        format!("node-{}", self.number)
    }

    fn pod_range(&self) -> String {
        format!("10.244.{}.0/24", self.number)
    }

    fn folder(&self) -> PathBuf {
        self.namespaces.folder().join(self.name())
    }

    fn exec(&self) -> Command {
        let mut runc = self.namespaces.command("./runc");
        runc.args(["--root", "state", "exec", &self.name()]);
        runc
    }

    /// Writes runc's bundle: its configuration, and what this machine adds to the shared root file system.
    fn lay_out(&self, node_files: &NodeFiles) -> std::io::Result<()> {
        let folder = self.folder();
        let name = self.name();
        for empty in VOLUMES.into_iter().chain(["root", "work"]) {
            fs::create_dir_all(folder.join(empty))?;
        }
        let network = json!({"cniVersion": "1.0.0", "name": "sandbox", "plugins": [{
            "type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
            "ipam": {"type": "host-local", "ranges": [[{"subnet": self.pod_range()}]]},
        }]});
        let files = [
            ("hostname", &*name),
            ("hosts", &format!("127.0.0.1 localhost\n{} {name}\n", self.address())),
            ("machine-id", &format!("{:032x}\n", self.number)),
            ("resolv.conf", ""),
            ("init.sh", include_str!("files/init.sh")),
            ("cni/net.d/10-sandbox.conflist", &network.to_string()),
            ("containerd/config.toml", include_str!("files/containerd.toml")),
            ("systemd/journald.conf", "[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=no\n"),
            ("systemd/system/kubelet.service", include_str!("files/kubelet.service")),
        ];
        for (path, text) in files {
            let path = folder.join("changes/etc").join(path);
            path.parent().map(fs::create_dir_all).transpose()?;
            fs::write(path, text)?;
        }
        fs::write(folder.join("config.json"), self.specification(node_files).to_string())
    }

    fn specification(&self, node_files: &NodeFiles) -> Value {
        let mount = |kind, at, options: &[&str]| json!({"type": kind, "source": kind, "destination": at, "options": options});
        let bind =
            |source, at, access| json!({"source": source, "destination": at, "options": ["bind", access]});
        let mut mounts = vec![
            mount("proc", "/proc", &[]),
            mount("tmpfs", "/dev", &["mode=755"]),
            mount("devpts", "/dev/pts", &["newinstance", "ptmxmode=0666", "mode=0620"]),
            mount("tmpfs", "/dev/shm", &["mode=1777"]),
            mount("tmpfs", "/run", &["mode=755"]),
            mount("sysfs", "/sys", &["ro"]),
            mount("cgroup", "/sys/fs/cgroup", &["rw"]),
        ];
        mounts.extend(VOLUMES.map(|name| bind(self.folder().join(name), format!("/var/lib/{name}"), "rw")));
        for name in ["kubeadm", "kubelet", "kubectl"] {
            // A machine that is to be upgraded installs its own, since a mount cannot be replaced.
            let stock = |version| format!("/opt/kubernetes/{version}/{name}");
            if let Some(older) = &node_files.older {
                mounts.push(bind(older.join(name), stock(OLDER_KUBERNETES_VERSION), "ro"));
                mounts.push(bind(node_files.program(name), stock(KUBERNETES_VERSION), "ro"));
            } else {
                mounts.push(bind(node_files.program(name), format!("/usr/local/bin/{name}"), "ro"));
            }
        }
        let capabilities: Vec<_> =
            CAPABILITIES.split_whitespace().map(|name| format!("CAP_{name}")).collect();
        let namespaces =
            ["pid", "ipc", "uts", "mount", "cgroup", "network"].map(|kind| json!({"type": kind}));
        json!({
            "ociVersion": "1.0.2",
            "hostname": self.name(),
            "root": {"path": "root"},
            "mounts": mounts,
            "process": {
                "args": ["sh", "-e", "/etc/init.sh"],
                "cwd": "/",
                "env": ["container=other", "PATH=/usr/local/bin:/usr/sbin:/usr/bin"],
                "user": {"uid": 0, "gid": 0},
                "capabilities": {"bounding": capabilities, "effective": capabilities, "permitted": capabilities},
            },
            "linux": {
                "namespaces": namespaces,
                // A relative path keeps the machine within the limits of the caller's cgroup.
                "cgroupsPath": format!("{}/{}", self.namespaces.name(), self.name()),
                "resources": {"devices": [{"allow": true, "access": "rwm"}]},
                // The kubelet insists on a kernel log. It gets the null device.
                "devices": [{"path": "/dev/kmsg", "type": "c", "major": 1, "minor": 3, "fileMode": 0o666}],
                "sysctl": {"net.ipv4.ip_forward": "1", "net.bridge.bridge-nf-call-iptables": "1"},
            },
        })
    }
}
