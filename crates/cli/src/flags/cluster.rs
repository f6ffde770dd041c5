//! The flags that choose a cluster, and how they find its kubeconfig.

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
pub(crate) struct ClusterFlags {
    /// The kubeconfig file to use instead of the one that KUBECONFIG names
    #[arg(long, value_name = "FILE")]
    pub(crate) kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, visible_alias = "kube-context", value_name = "NAME")]
    pub(crate) context: Option<String>,
}

impl ClusterFlags {
    /// Loads the kubeconfig. A pod that has no kubeconfig uses its own service account.
    pub(crate) async fn config(&self) -> anyhow::Result<Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let config = match &self.kubeconfig {
            Some(path) => {
                async { Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await }.await
            }
            None if self.may_use_pod_account() && !has_current_context() => return pod_account(),
            None => Config::from_kubeconfig(&options).await,
        };
        let mut config = config.map_err(|error| self.explain(&error))?;
        if is_loopback(&config) && has_proxy_from_environment(&config) {
            config.proxy_url = None;
        }
        Ok(config)
    }

    /// Like [`config`](Self::config), but with operator-sdk's precedence: a pod's service account comes before
    /// `~/.kube/config`.
    pub(crate) async fn operator_sdk_config(&self) -> anyhow::Result<Config> {
        if self.may_use_pod_account() { pod_account() } else { self.config().await }
    }

    fn may_use_pod_account(&self) -> bool {
        self.kubeconfig.is_none() && self.context.is_none() && is_in_pod()
    }

    fn explain(&self, error: &KubeconfigError) -> anyhow::Error {
        let kubeconfig = self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
        let contexts =
            kubeconfig.iter().flat_map(|kubeconfig| &kubeconfig.contexts).map(|context| &*context.name);
        if let KubeconfigError::LoadContext(name) = error {
            let hint = nearest(name, contexts).map_or_else(
                || "`kubectl config get-contexts` lists its contexts".to_owned(),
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

    pub(crate) async fn connect(&self) -> anyhow::Result<Cluster> {
        Cluster::connect(self.config().await?).context("cannot use the kubeconfig")
    }
}

fn pod_account() -> anyhow::Result<Config> {
    Config::incluster().context("cannot read the pod's service account")
}

/// Whether the default kubeconfig has a current context. An unreadable kubeconfig counts as having one, so that its
/// error is shown and the command does not fall back to another cluster.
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

/// Whether the proxy comes from the environment. `kubectl` reaches loopback through a proxy that the kubeconfig names,
/// but never through one from the environment.
fn has_proxy_from_environment(config: &Config) -> bool {
    let proxies = ["HTTPS_PROXY", "https_proxy"].map(|name| std::env::var(name).ok()?.parse().ok());
    proxies.contains(&config.proxy_url)
}

pub(crate) fn is_in_pod() -> bool {
    std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() && std::env::var_os("KUBECONFIG").is_none()
}
