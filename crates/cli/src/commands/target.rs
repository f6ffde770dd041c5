//! The flags that choose a cluster.

use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::{Context, anyhow};
use clap::Args;
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use windlass_client::nearest;
use windlass_cluster::Cluster;

#[derive(Args, Default)]
#[command(next_help_heading = "Cluster")]
pub(super) struct Target {
    /// The kubeconfig file to use, in place of KUBECONFIG
    #[arg(long, value_name = "FILE")]
    pub(super) kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, visible_alias = "kube-context", value_name = "NAME")]
    pub(super) context: Option<String>,
}

impl Target {
    /// The kubeconfig's choice of cluster and user or, in a pod without one, the pod's own.
    pub(super) async fn config(&self) -> anyhow::Result<Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let config = match &self.kubeconfig {
            Some(path) => {
                async { Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await }.await
            }
            None if self.may_use_pod_account() && !has_current_context() => return pod_account(),
            None => Config::from_kubeconfig(&options).await,
        };
        let mut config = config.map_err(|error| self.explain(&error))?;
        if is_loopback(&config) && has_ambient_proxy(&config) {
            config.proxy_url = None;
        }
        Ok(config)
    }

    /// As [`config`](Self::config), in the order of operator-sdk: a pod's account comes before `~/.kube/config`.
    pub(super) async fn operator_sdk_config(&self) -> anyhow::Result<Config> {
        if self.may_use_pod_account() { pod_account() } else { self.config().await }
    }

    fn may_use_pod_account(&self) -> bool {
        self.kubeconfig.is_none() && self.context.is_none() && is_in_pod()
    }

    fn explain(&self, error: &KubeconfigError) -> anyhow::Error {
        let kubeconfig = self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
        let contexts = kubeconfig.iter().flat_map(|it| &it.contexts).map(|context| &*context.name);
        if let KubeconfigError::LoadContext(name) = error {
            let hint = nearest(name, contexts).map_or_else(
                || "`kubectl config get-contexts` lists those that it has".to_owned(),
                |other| format!("did you mean {other:?}?"),
            );
            return anyhow!("the kubeconfig has no context {name:?}\nhint: {hint}");
        }
        let hint = "give one with --kubeconfig or KUBECONFIG; `windlass sandbox up` starts a cluster to try things on";
        if let KubeconfigError::ReadConfig(cause, path) = error {
            return anyhow!("cannot read the kubeconfig {}: {cause}\nhint: {hint}", path.display());
        }
        anyhow!("cannot read the kubeconfig: {error}\nhint: {hint}")
    }

    pub(super) async fn connect(&self) -> anyhow::Result<Cluster> {
        Cluster::connect(self.config().await?).context("cannot use the kubeconfig")
    }
}

fn pod_account() -> anyhow::Result<Config> {
    Config::incluster().context("cannot read the pod's service account")
}

/// Whether the default kubeconfig chooses a cluster. One that cannot be read counts, so that its error is shown and
/// the command does not go to another cluster.
fn has_current_context() -> bool {
    match Kubeconfig::read() {
        Ok(kubeconfig) => kubeconfig.current_context.is_some_and(|name| !name.is_empty()),
        Err(KubeconfigError::FindPath) => false,
        Err(KubeconfigError::ReadConfig(_, path)) => path.exists(),
        Err(_) => true,
    }
}

fn is_loopback(config: &Config) -> bool {
    let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// `kubectl` reaches loopback through the kubeconfig's own proxy, but never through the environment's.
fn has_ambient_proxy(config: &Config) -> bool {
    let proxies = ["HTTPS_PROXY", "https_proxy"].map(|name| std::env::var(name).ok()?.parse().ok());
    proxies.contains(&config.proxy_url)
}

pub(super) fn is_in_pod() -> bool {
    std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() && std::env::var_os("KUBECONFIG").is_none()
}
