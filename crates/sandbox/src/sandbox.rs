use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::background::Background;
use crate::control_plane::{self, AUDIT_LOG, ControlPlane, Ports};
use crate::error::{During, Error};
use crate::kubeconfig::{self, Login};
use crate::processes::Processes;
use crate::users::Users;
use crate::{Authority, egress, http_server, kubeadm, nodes, tools};

/// What can differ between sandboxes.
#[derive(Clone, Debug)]
pub struct Options {
    /// Serve `MutatingAdmissionPolicy`, which Kubernetes 1.34 leaves off. On by default.
    pub mutating_admission_policy: bool,
    /// Log every request's metadata to [`Sandbox::audit_log`]. Off by default.
    pub audit_log: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { mutating_admission_policy: true, audit_log: false }
    }
}

/// A running control plane with three simulated nodes.
///
/// Its processes and files go when it is dropped, or when this process ends in any way at all.
pub struct Sandbox {
    url: String,
    kubeconfig: PathBuf,
    config: kube::Config,
    pub(crate) authority: Authority,
    users: Users,
    files_written: AtomicUsize,
    _tasks: [Background; 2],
    processes: Processes,
}

impl Sandbox {
    /// Starts a sandbox with the default options, installing its tools first if need be.
    pub fn start() -> Result<Self, Error> {
        Self::start_with(&Options::default())
    }

    /// Starts a sandbox, and blocks until pods can be created in it.
    pub fn start_with(options: &Options) -> Result<Self, Error> {
        Self::start_on(control_plane::recent_etcd().as_deref(), options)
    }

    /// As [`Self::start_with`], and insists on the API server's watch cache, which real clusters have. Unless etcd 3.5
    /// is on the `PATH`, it takes root to install that.
    pub fn start_with_watch_cache(options: &Options) -> Result<Self, Error> {
        let etcd =
            control_plane::recent_etcd().map_or_else(|| kubeadm::etcd().map(|it| it.join("etcd")), Ok)?;
        Self::start_on(Some(&etcd), options)
    }

    fn start_on(recent_etcd: Option<&Path>, options: &Options) -> Result<Self, Error> {
        let version = tools::sandbox_version()?;
        let programs = tools::sandbox_kubernetes()?;
        let pinned_etcd = tools::kubernetes()?.join("etcd");
        let mut processes = Processes::new()?;
        let authority = Authority::new()?;
        let users = Users::start(&authority)?;
        let egress = egress::start(processes.folder())?;

        let reserved = [http_server::reserve()?, http_server::reserve()?, http_server::reserve()?];
        let ports = Ports { etcd: reserved[0].1, etcd_peer: reserved[1].1, api: reserved[2].1 };
        let token_webhook = &users.webhook_url;
        let plane = ControlPlane {
            version,
            programs: &programs,
            etcd: recent_etcd.unwrap_or(&pinned_etcd),
            watch_cache: recent_etcd.is_some(),
            options,
            authority: &authority,
            ports,
            token_webhook,
        };
        let url = plane.url();
        let login_as = |name| {
            Ok(kubeconfig::text(&url, &authority.pem(), &Login::Certificate(&authority.administrator(name)?)))
        };
        let admin = login_as("admin")?;
        let kubeconfig = processes.write("kubeconfig", &admin)?;
        let config = kubeconfig::config(&admin)?;

        plane.start_api_server(&mut processes)?;
        let serves = |path| Background::finish(is_served_soon(config.clone(), path));
        processes.wait_for("kube-apiserver", || serves("/readyz"))?;
        plane.start_controllers(&mut processes)?;
        let nodes = nodes::start(kubeconfig::config(&login_as("sandbox-nodes")?)?, &authority, version)?;
        let account = "/api/v1/namespaces/default/serviceaccounts/default";
        processes.wait_for("kube-controller-manager", || serves(account))?;

        let files_written = AtomicUsize::new(0);
        Ok(Self {
            url,
            kubeconfig,
            config,
            authority,
            users,
            files_written,
            _tasks: [nodes, egress],
            processes,
        })
    }

    /// Kills the API server, and blocks until another is ready in its place.
    pub fn restart_api_server(&mut self) -> Result<(), Error> {
        self.processes.restart("kube-apiserver")?;
        self.processes
            .wait_for("kube-apiserver", || Background::finish(is_served_soon(self.config.clone(), "/readyz")))
    }

    /// The API server's address.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The kubeconfig of `admin`, who is in the group `system:masters`.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// A client's configuration for `admin`. A client belongs to one runtime, so each caller makes its own.
    pub fn config(&self) -> kube::Config {
        self.config.clone()
    }

    /// A kubeconfig that authenticates as this user, who has no rights until RBAC grants some.
    pub fn kubeconfig_for(&self, user: &str, groups: &[&str]) -> Result<PathBuf, Error> {
        self.save_kubeconfig(&self.login(&self.url, user, groups)?)
    }

    /// Like [`Self::kubeconfig_for`], as a client's configuration.
    pub fn config_for(&self, user: &str, groups: &[&str]) -> Result<kube::Config, Error> {
        kubeconfig::config(&self.login(&self.url, user, groups)?)
    }

    /// The audit log, one JSON event to a line. It exists only with [`Options::audit_log`].
    pub fn audit_log(&self) -> PathBuf {
        self.folder().join(AUDIT_LOG)
    }

    /// The folder with the control plane's state and logs.
    pub fn folder(&self) -> &Path {
        self.processes.folder()
    }

    /// The processes of etcd and of Kubernetes.
    pub fn process_ids(&self) -> Vec<u32> {
        self.processes.ids()
    }

    pub(crate) fn login(&self, server: &str, user: &str, groups: &[&str]) -> Result<String, Error> {
        Ok(kubeconfig::text(server, &self.authority.pem(), &Login::Token(&self.users.token(user, groups)?)))
    }

    pub(crate) fn save_kubeconfig(&self, text: &str) -> Result<PathBuf, Error> {
        let number = self.files_written.fetch_add(1, Ordering::Relaxed);
        self.processes.write(&format!("user-{number}.kubeconfig"), text)
    }
}

async fn is_served_soon(mut config: kube::Config, path: &'static str) -> Result<bool, Error> {
    config.default_retry = false;
    // Refused connections are expected here, and the client would log each as an error.
    let _quiet = tracing::subscriber::set_default(tracing::subscriber::NoSubscriber::new());
    let client = kube::Client::try_from(config).during("make a client")?;
    let request = http::Request::get(path).body(Vec::new()).during("make a request")?;
    let poll = async {
        while client.request_text(request.clone()).await.is_err() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    Ok(tokio::time::timeout(Duration::from_secs(3), poll).await.is_ok())
}
