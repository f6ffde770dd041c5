//! The flags that say where a chart comes from.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use clap::Args;
use windlass_chart::Chart;
use windlass_source::helm::Pull;

#[derive(Args)]
#[command(next_help_heading = "Chart source")]
pub(super) struct ChartFlags {
    /// The URL of the repository that holds the chart
    #[arg(long, value_name = "URL")]
    repo: Option<String>,
    /// A version or a range, such as 6.x [default: the newest]
    #[arg(long, value_name = "RANGE")]
    version: Option<String>,
    /// Consider pre-releases too
    #[arg(long)]
    devel: bool,
    /// The user name for the repository
    #[arg(long, value_name = "NAME")]
    username: Option<String>,
    /// The password for the repository
    #[arg(long)]
    password: Option<String>,
    /// Send the login to every host that the repository's index names
    #[arg(long)]
    pass_credentials: bool,
    /// Trust the authorities in this PEM file
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// The client certificate
    #[arg(long, value_name = "FILE")]
    cert_file: Option<PathBuf>,
    /// The client certificate's key
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// Do not check the server's certificate
    #[arg(long)]
    insecure_skip_tls_verify: bool,
    /// Reach an OCI registry without TLS
    #[arg(long)]
    plain_http: bool,
    /// The file of saved repositories [default: Helm's]
    #[arg(long, value_name = "FILE")]
    repository_config: Option<PathBuf>,
    /// The file of registry logins [default: Helm's]
    #[arg(long, value_name = "FILE")]
    registry_config: Option<PathBuf>,
}

impl ChartFlags {
    /// Loads a folder, an archive or whatever `helm pull` would fetch. Only the last starts a runtime.
    pub(super) fn load(self, chart: &str) -> anyhow::Result<Chart> {
        let path = Path::new(chart);
        if self.repo.is_none() && path.exists() {
            let loaded = if path.is_dir() { Chart::from_dir(path) } else { Chart::from_archive_file(path) };
            return loaded.map_err(|error| explain(&error.within(chart)));
        }
        if self.repo.is_none() && (path.is_absolute() || chart.starts_with('.')) {
            bail!(windlass_client::files::missing(path));
        }
        let archive = super::online(async { Ok(self.into_pull().archive(chart).await?) })?;
        Chart::from_archive(&archive)
            .map_err(|error| explain(&error))
            .context("cannot load the fetched chart")
    }

    pub(super) fn into_pull(self) -> Pull {
        Pull {
            repo: self.repo,
            version: self.version,
            devel: self.devel,
            username: self.username,
            password: self.password,
            ca_file: self.ca_file,
            cert_file: self.cert_file,
            key_file: self.key_file,
            insecure_skip_tls_verify: self.insecure_skip_tls_verify,
            plain_http: self.plain_http,
            pass_credentials: self.pass_credentials,
            repository_config: self.repository_config,
            registry_config: self.registry_config,
        }
    }
}

/// The error as a terminal should show it, with its source line and hint.
pub(super) fn explain(error: &windlass_chart::Error) -> anyhow::Error {
    anyhow!(error.report())
}
