//! The flags that say where a chart comes from. They are spelled as in `helm pull`.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use clap::Args;
use windlass_chart::Chart;
use windlass_source::helm::Pull;

use crate::runtime;

#[derive(Args)]
#[command(next_help_heading = "Chart source")]
pub(crate) struct ChartFlags {
    /// The URL of the chart repository
    #[arg(long, value_name = "URL")]
    repo: Option<String>,
    /// The chart version, or a range such as 6.x [default: the newest]
    #[arg(long, value_name = "RANGE")]
    version: Option<String>,
    /// Include pre-release versions
    #[arg(long)]
    devel: bool,
    /// The user name for the repository
    #[arg(long, value_name = "NAME")]
    username: Option<String>,
    /// The password for the repository
    #[arg(long)]
    password: Option<String>,
    /// Send the credentials to every host that the repository's index names
    #[arg(long)]
    pass_credentials: bool,
    /// Trust the certificate authorities in this PEM file
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Authenticate with the client certificate in this file
    #[arg(long, value_name = "FILE")]
    cert_file: Option<PathBuf>,
    /// The file with the client certificate's private key
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// Do not verify the server's certificate
    #[arg(long)]
    insecure_skip_tls_verify: bool,
    /// Connect to an OCI registry without TLS
    #[arg(long)]
    plain_http: bool,
    /// The file that lists repositories by name [default: Helm's repositories.yaml]
    #[arg(long, value_name = "FILE")]
    repository_config: Option<PathBuf>,
    /// The file with registry credentials [default: the one that Helm uses]
    #[arg(long, value_name = "FILE")]
    registry_config: Option<PathBuf>,
}

impl ChartFlags {
    /// Loads a chart from a directory or an archive, or downloads it as `helm pull` would. Only a download starts the
    /// async runtime.
    pub(crate) fn load(self, chart: &str) -> anyhow::Result<Chart> {
        let path = Path::new(chart);
        if self.repo.is_none() && path.exists() {
            let loaded = if path.is_dir() { Chart::from_dir(path) } else { Chart::from_archive_file(path) };
            return loaded.map_err(|error| chart_error(&error.within(chart)));
        }
        if self.repo.is_none() && (path.is_absolute() || chart.starts_with('.')) {
            bail!(windlass_client::files::missing(path));
        }
        let archive = runtime::block_on(async { Ok(self.into_pull().archive(chart).await?) })?;
        Chart::from_archive(&archive)
            .map_err(|error| chart_error(&error))
            .context("cannot load the fetched chart")
    }

    pub(crate) fn into_pull(self) -> Pull {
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

/// Formats a chart error for the terminal, with its source line and hint.
pub(crate) fn chart_error(error: &windlass_chart::Error) -> anyhow::Error {
    anyhow!(error.report())
}
