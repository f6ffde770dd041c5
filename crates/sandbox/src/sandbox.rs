//! A running control plane, and credentials for it.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::background::Background;
use crate::control_plane::{AUDIT_LOG, CA_CERTIFICATE, CA_KEY, ControlPlane};
use crate::error::{During, Error};
use crate::kubeconfig::{self, Credentials};
use crate::processes::Processes;
use crate::{Authority, egress, http_server, nodes, tools, users};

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
/// Its processes and files are removed when it is dropped, or when this process ends in any way. That does not apply
/// to a sandbox that this process has only [attached](Self::attach) to.
pub struct Sandbox {
    url: String,
    folder: PathBuf,
    kubeconfig: PathBuf,
    config: kube::Config,
    authority: Authority,
    /// `None` if another process owns the sandbox.
    servers: Option<Servers>,
}

struct Servers {
    _tasks: [Background; 3],
    processes: Processes,
}

impl Sandbox {
    /// Starts a sandbox with the default options, installing its tools first if need be.
    pub fn start() -> Result<Self, Error> {
        Self::start_with(&Options::default())
    }

    /// Starts a sandbox, and blocks until pods can be created in it.
    pub fn start_with(options: &Options) -> Result<Self, Error> {
        let version = tools::sandbox_version()?;
        let programs = tools::sandbox_kubernetes()?;
        let recent_etcd = tools::recent_etcd();
        let pinned_etcd = tools::kubernetes()?.join("etcd");
        let mut processes = Processes::new()?;
        let folder = processes.folder().to_owned();
        let authority = Authority::new()?;
        let (token_webhook, token_webhook_url) = users::start_webhook(&folder, &authority)?;
        let egress = egress::start(&folder)?;

        let (_reservation, port) = http_server::reserve()?;
        let plane = ControlPlane {
            version,
            programs: &programs,
            etcd: recent_etcd.as_ref().unwrap_or(&pinned_etcd),
            watch_cache: recent_etcd.is_some(),
            options,
            authority: &authority,
            port,
            token_webhook_url: &token_webhook_url,
        };
        let url = plane.url();
        let admin_kubeconfig = |name| {
            let certificate = authority.administrator(name)?;
            Ok(kubeconfig::text(&url, &authority.pem(), &Credentials::Certificate(&certificate)))
        };
        let admin = admin_kubeconfig("admin")?;
        let kubeconfig = processes.write("kubeconfig", &admin)?;
        let config = kubeconfig::config(&admin)?;

        plane.start_api_server(&mut processes)?;
        let is_served = |path| Background::finish(is_served_soon(config.clone(), path));
        processes.wait_for("kube-apiserver", || is_served("/readyz"))?;
        plane.start_controllers(&mut processes)?;
        let nodes =
            nodes::start(kubeconfig::config(&admin_kubeconfig("sandbox-nodes")?)?, &authority, version)?;
        let account = "/api/v1/namespaces/default/serviceaccounts/default";
        processes.wait_for("kube-controller-manager", || is_served(account))?;

        let servers = Some(Servers { _tasks: [nodes, egress, token_webhook], processes });
        Ok(Self { url, folder, kubeconfig, config, authority, servers })
    }

    /// Uses a sandbox that another process runs, given the path of its administrator's kubeconfig.
    pub fn attach(kubeconfig: &Path) -> Result<Self, Error> {
        let step = format!("attach to the sandbox of {}", kubeconfig.display());
        let folder = kubeconfig.parent().ok_or("the path has no folder").during(&step)?.to_owned();
        let read = |path: &Path| fs::read_to_string(path).during(&step);
        // Only a sandbox has these files, so this fails for the kubeconfig of a real cluster.
        let authority =
            Authority::from_pem(read(&folder.join(CA_CERTIFICATE))?, &read(&folder.join(CA_KEY))?)?;
        let config = kubeconfig::config(&read(kubeconfig)?)?;
        let url = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        Ok(Self { url, folder, kubeconfig: kubeconfig.to_owned(), config, authority, servers: None })
    }

    /// Kills the API server, and blocks until another is ready in its place.
    pub fn restart_api_server(&mut self) -> Result<(), Error> {
        let servers =
            self.servers.as_mut().ok_or("another process owns it").during("restart the API server")?;
        servers.processes.restart("kube-apiserver")?;
        let is_ready = || Background::finish(is_served_soon(self.config.clone(), "/readyz"));
        servers.processes.wait_for("kube-apiserver", is_ready)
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
        self.save_kubeconfig(&self.kubeconfig_text(&self.url, user, groups)?)
    }

    /// Like [`Self::kubeconfig_for`], as a client's configuration.
    pub fn config_for(&self, user: &str, groups: &[&str]) -> Result<kube::Config, Error> {
        kubeconfig::config(&self.kubeconfig_text(&self.url, user, groups)?)
    }

    /// The audit log, one JSON event to a line. It exists only with [`Options::audit_log`].
    pub fn audit_log(&self) -> PathBuf {
        self.folder().join(AUDIT_LOG)
    }

    /// The folder with the control plane's state and logs.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The authority that signed the certificates of the servers and of the administrator.
    pub fn authority(&self) -> &Authority {
        &self.authority
    }

    /// The processes of etcd and of Kubernetes, if this process owns them.
    pub fn process_ids(&self) -> Vec<u32> {
        self.servers.iter().flat_map(|servers| servers.processes.ids()).collect()
    }

    /// The text of a kubeconfig with a new token for this user. `server` is the API server or a proxy for it.
    pub fn kubeconfig_text(&self, server: &str, user: &str, groups: &[&str]) -> Result<String, Error> {
        let token = users::create_token(&self.folder, user, groups)?;
        Ok(kubeconfig::text(server, &self.authority.pem(), &Credentials::Token(&token)))
    }

    /// Writes a kubeconfig to a new file in the sandbox's folder.
    pub fn save_kubeconfig(&self, text: &str) -> Result<PathBuf, Error> {
        let save = || {
            let mut file =
                tempfile::Builder::new().prefix("user-").suffix(".kubeconfig").tempfile_in(&self.folder)?;
            file.write_all(text.as_bytes())?;
            Ok::<_, std::io::Error>(file.keep()?.1)
        };
        save().during("save a kubeconfig")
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
