//! `windlass install` and `windlass uninstall`: the operator, in the cluster.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::Args;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Map, Value, json};
use windlass_api::Duration;
use windlass_chart::{Dialect, UserValues};
use windlass_install::Installation;

use super::flags::namespace;
use super::target::Target;
use super::values::ValueFlags;
use crate::terminal;

#[derive(Args)]
pub(super) struct Install {
    /// Forget the values of the last install, to which these flags are otherwise added
    #[arg(long)]
    reset_values: bool,
    /// Go on even if a newer version is installed, whose newer fields resources will lose
    #[arg(long)]
    allow_downgrade: bool,
    /// Do not wait for the operator to be ready
    #[arg(long)]
    no_wait: bool,
    /// How long to wait for it, after which an upgrade is rolled back
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    timeout: Duration,
    #[command(flatten)]
    operator: OperatorFlags,
    #[command(flatten)]
    values: ValueFlags,
    #[command(flatten)]
    target: Target,
}

impl Install {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let values = self.operator.over(&self.values)?;
        super::online(async {
            let cluster = self.target.connect().await?;
            let installation =
                Installation::choose(&cluster.own(), self.operator.namespace.as_deref()).await?;
            let namespace = installation.namespace.clone();
            let install = windlass_install::Install {
                installation,
                values,
                reset_values: self.reset_values,
                allow_downgrade: self.allow_downgrade,
                wait: !self.no_wait,
                timeout: self.timeout.0,
            };
            let stop = super::interrupted()?;
            let revision = Box::pin(windlass_install::install(&cluster, install, &say, stop)).await?;
            let version = env!("CARGO_PKG_VERSION");
            say(&format!(
                "Windlass {version} is installed in the namespace {namespace}, as revision {revision}"
            ));
            Ok(())
        })
    }
}

#[derive(Args)]
pub(super) struct Uninstall {
    /// Also delete the CRDs, and so every Windlass resource and the store. Workloads still stay
    #[arg(long)]
    purge: bool,
    /// How long to wait for the operator to stop
    #[arg(long, value_name = "DURATION", default_value = "1m")]
    timeout: Duration,
    #[command(flatten)]
    target: Target,
}

impl Uninstall {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let how = windlass_install::Uninstall { purge: self.purge, timeout: self.timeout.0 };
        Ok(windlass_install::uninstall(&self.target.connect().await?, &how, &say).await?)
    }
}

fn say(message: &str) {
    terminal::say(message);
}

/// Flags for the chart's commonest values.
#[derive(Args)]
#[command(next_help_heading = "Operator")]
pub(super) struct OperatorFlags {
    /// The operator's namespace [default: where it is, or windlass-system]
    #[arg(short, long, value_parser = namespace)]
    pub(super) namespace: Option<String>,
    /// The operator's image, of this same version
    #[arg(long)]
    image: Option<String>,
    /// A Secret in that namespace with which to pull it; may be repeated
    #[arg(long, value_name = "SECRET", value_delimiter = ',')]
    image_pull_secret: Option<Vec<String>>,
    /// How many operators run; one leads [default: 2]
    #[arg(long, value_name = "COUNT")]
    replicas: Option<u16>,
    /// Give it no right to impersonate users or groups
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    service_accounts_only: Option<bool>,
    /// Its proxy for http:// repositories
    #[arg(long, value_name = "URL")]
    http_proxy: Option<String>,
    /// Its proxy for all others
    #[arg(long, value_name = "URL")]
    https_proxy: Option<String>,
    /// Hosts, domains and address ranges that it reaches directly, with commas between them
    #[arg(long, value_name = "LIST")]
    no_proxy: Option<String>,
    /// Certificate authorities for it to trust besides the public ones, as PEM
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

impl OperatorFlags {
    /// The values, with these flags on top.
    pub(super) fn over(&self, values: &ValueFlags) -> anyhow::Result<UserValues> {
        let flags = json!({
            "image": self.image,
            "imagePullSecrets": self.image_pull_secret,
            "replicas": self.replicas,
            "serviceAccountsOnly": self.service_accounts_only,
            "proxy": {"http": self.http_proxy, "https": self.https_proxy, "noProxy": self.no_proxy},
            "ca": {"pem": self.ca_file.as_deref().map(certificates).transpose()?},
        });
        let mut values = values.read(Dialect::Helm4)?;
        values.merge(UserValues::from_json(&given(flags).unwrap_or_else(|| json!({})))?);
        Ok(values)
    }
}

/// Leaves out the flags that were not given, since to Helm a null removes the default.
fn given(flags: Value) -> Option<Value> {
    let Value::Object(fields) = flags else { return Some(flags).filter(|flag| !flag.is_null()) };
    let fields: Map<_, _> =
        fields.into_iter().filter_map(|(key, value)| Some((key, given(value)?))).collect();
    (!fields.is_empty()).then_some(fields.into())
}

/// Only a file's certificates, since they go into a ConfigMap and the file may hold a key too.
fn certificates(file: &Path) -> anyhow::Result<String> {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let bytes = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    let mut pem = String::new();
    for rest in String::from_utf8_lossy(&bytes).split(BEGIN).skip(1) {
        let lines: Option<Vec<_>> = rest.split_once(END).map(|(body, _)| body.split_whitespace().collect());
        let block = lines.map(|lines| format!("{BEGIN}\n{}\n{END}\n", lines.join("\n")));
        let block = block.filter(|block| CertificateDer::from_pem_slice(block.as_bytes()).is_ok());
        pem += &block.with_context(|| format!("{} has a damaged certificate", file.display()))?;
    }
    ensure!(!pem.is_empty(), "{} has no certificate in PEM form", file.display());
    Ok(pem)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_certificates_of_a_file_are_taken_however_it_is_saved() {
        let authority = windlass_sandbox::Authority::new().unwrap();
        let pem = authority.pem();
        let key = authority.server().unwrap().key_pem;
        let read = |text: &str| {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, text).unwrap();
            certificates(file.path())
        };

        assert_eq!(read(&format!("\u{feff}{pem}{key}{pem}").replace('\n', "\r\n")).unwrap(), pem.repeat(2));
        assert!(read(&key).unwrap_err().to_string().contains("no certificate"));
        assert!(read(&pem[..100]).unwrap_err().to_string().contains("damaged"));
    }
}
