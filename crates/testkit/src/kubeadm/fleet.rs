//! A cluster of several machines at the version before the sandbox's, for upgrading.
//!
//! All take SSH from a user whose sudo wants a password. The last has its programs from packages, which are
//! held; the others have plain files.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{
    API_PORT, Enclosure, Forward, Machine, Supplies, await_dns, configuration, images, init, kubectl, log_in,
};
use crate::Image;
use crate::tools::{KUBERNETES_VERSION, OLDER_KUBERNETES_VERSION};
use windlass_sandbox::{During, Error};

/// Arguments: the user, the password, and the public key. Prints the host's key.
const ACCEPT_SSH: &str = r#"
    useradd --create-home --groups sudo "$1"
    echo "$1:$2" | chpasswd
    mkdir "/home/$1/.ssh"
    echo "$3" >"/home/$1/.ssh/authorized_keys"
    rm /etc/ssh/ssh_host_*
    ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
    ssh-keygen -q -t ecdsa -N '' -f /etc/ssh/ssh_host_ecdsa_key
    systemctl restart ssh
    cat /etc/ssh/ssh_host_ecdsa_key.pub"#;

/// Argument: the version.
const SERVE_MIRROR: &str = r#"
    mkdir -p "/srv/mirror/v$1/bin/linux/amd64"
    cd "/srv/mirror/v$1/bin/linux/amd64"
    ln -s "/opt/kubernetes/$1"/* .
    for program in *; do sha256sum "$program" >"$program.sha256"; done
    systemd-run --quiet busybox httpd -f -p 8000 -h /srv/mirror"#;

/// Argument: the version.
const INSTALL_FILES: &str = r#"cp "/opt/kubernetes/$1"/* /usr/local/bin"#;

/// A running cluster of real nodes. Like a [`KubeadmCluster`](super::KubeadmCluster), it cannot outlive its owner.
pub struct Fleet {
    kubeconfig: PathBuf,
    hosts: Vec<FleetHost>,
    private_key: String,
    _api: Forward,
    machines: Vec<Machine>,
    enclosure: Arc<Enclosure>,
}

/// The way to one machine's SSH server.
pub struct FleetHost {
    /// The name of its Node.
    pub name: String,
    /// Its host key, as `known_hosts` spells it.
    pub key: String,
    ssh: Forward,
}

impl FleetHost {
    /// Where its SSH server answers, on loopback.
    pub fn address(&self) -> SocketAddr {
        self.ssh.address()
    }
}

impl Fleet {
    /// The user on every machine.
    pub const USER: &str = "admin";
    /// That user's password.
    pub const PASSWORD: &str = "it's $ecret";

    /// Starts `size` machines, of which the first `control_planes` are that, and blocks until DNS answers.
    pub fn start(size: u8, control_planes: u8) -> Result<Self, Error> {
        let supplies = Supplies::for_upgrades()?;
        let store = images::store_for_upgrades(&supplies)?;
        let enclosure = Arc::new(Enclosure::new(&supplies)?);
        let boot = |number| Machine::boot(&enclosure, &supplies, number, Some(&store));
        let machines = (1..=size).map(boot).collect::<Result<Vec<_>, _>>()?;
        let (first, others) = machines.split_first().ok_or("it has no machine").during("start a cluster")?;

        first.run(&["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "/root/key"])?;
        let public_key = first.run(&["cat", "/root/key.pub"])?;
        let mut hosts = Vec::new();
        for (number, machine) in (1..).zip(&machines) {
            let install = if number == size { include_str!("files/packages.sh") } else { INSTALL_FILES };
            machine.run(&["sh", "-ec", install, "sh", OLDER_KUBERNETES_VERSION, KUBERNETES_VERSION])?;
            let key =
                machine.run(&["sh", "-ec", ACCEPT_SSH, "sh", Self::USER, Self::PASSWORD, &public_key])?;
            let ssh = Forward::start(&enclosure, (machine.address(), 22).into())?;
            hosts.push(FleetHost { name: machine.name(), key: key.trim().to_owned(), ssh });
            machines
                .iter()
                .filter(|it| it.address() != machine.address())
                .try_for_each(|it| machine.route_to(it))?;
        }
        form_cluster(first, others, control_planes)?;
        let (api, kubeconfig, _) = log_in(&enclosure, first)?;
        let private_key = first.run(&["cat", "/root/key"])?;
        Ok(Self { kubeconfig, hosts, private_key, _api: api, machines, enclosure })
    }

    /// The kubeconfig of an administrator.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// The folder with the cluster's state.
    pub fn folder(&self) -> &Path {
        self.enclosure.folder()
    }

    /// The machines, in order.
    pub fn hosts(&self) -> &[FleetHost] {
        &self.hosts
    }

    /// The user's SSH key.
    pub fn private_key(&self) -> &str {
        &self.private_key
    }

    /// Runs a command as root on the machine at this position, and returns its standard output.
    pub fn run_on(&self, position: usize, command: &[&str]) -> Result<String, Error> {
        self.machines.get(position).ok_or("there is no such machine").during("run a command")?.run(command)
    }

    /// Makes an image available to pods on every machine.
    pub fn load(&self, image: &Image) -> Result<(), Error> {
        self.machines.iter().try_for_each(|machine| machine.load(image))
    }

    /// Serves the newer programs to pods, as dl.k8s.io would, and returns the address.
    pub fn serve_mirror(&self) -> Result<String, Error> {
        let first = self.machines.first().ok_or("there is no machine").during("serve a mirror")?;
        first.run(&["sh", "-ec", SERVE_MIRROR, "sh", KUBERNETES_VERSION])?;
        Ok(format!("http://{}:8000", first.address()))
    }

    /// The content of `kubeadm`, `kubelet` or `kubectl` at the version to upgrade to.
    pub fn newer_program(name: &str) -> Result<Vec<u8>, Error> {
        fs::read(Supplies::get()?.program(name)).during(format_args!("read {name}"))
    }
}

fn form_cluster(first: &Machine, others: &[Machine], control_planes: u8) -> Result<(), Error> {
    let endpoint = format!("controlPlaneEndpoint: {}:{API_PORT}\nimageRepository:", first.address());
    let mut config = configuration(first, OLDER_KUBERNETES_VERSION).replace("imageRepository:", &endpoint);
    // That version has the policies only as an alpha.
    config = config.replace("k8s.io/v1beta1=true", "k8s.io/v1=true").replace("Policy=true", "Policy=false");
    if control_planes == 1 {
        // There are workers for the pods, so it keeps kubeadm's usual taint.
        config = config.replace("  taints: []\n", "");
    }
    init(first, &config)?;
    let join = first.run(&["kubeadm", "token", "create", "--print-join-command"])?;
    for (number, machine) in (2..).zip(others) {
        let mut join = join.trim().to_owned();
        if number <= control_planes {
            let upload = "kubeadm init phase upload-certs --upload-certs --config=/etc/kubernetes/kubeadm.yaml | tail -n 1";
            let key = first.run(&["sh", "-c", upload])?;
            join = format!(
                "{join} --control-plane --apiserver-advertise-address={} --certificate-key={key}",
                machine.address()
            );
        }
        machine.run(&["sh", "-c", &join])?;
    }
    kubectl(first, &["wait", "--for=condition=Ready", "--timeout=5m", "node", "--all"])?;
    await_dns(first)
}
