//! The flags with which `windlass install` and `windlass manifests` configure the operator's Deployment.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::Args;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Map, Value, json};
use windlass_chart::{Dialect, UserValues};

use super::{ValueFlags, namespace};

/// Flags for the most common values of Windlass's own chart.
#[derive(Args)]
#[command(next_help_heading = "Operator")]
pub(crate) struct OperatorFlags {
    /// The operator's namespace [default: where it is already installed, or else windlass-system]
    #[arg(short, long, value_parser = namespace)]
    pub(crate) namespace: Option<String>,
    /// The operator's image, which must have the same version as this command
    #[arg(long)]
    image: Option<String>,
    /// A Secret in the operator's namespace with which to pull the image; may be repeated
    #[arg(long, value_name = "SECRET", value_delimiter = ',')]
    image_pull_secret: Option<Vec<String>>,
    /// How many replicas of the operator to run; one of them is the leader [default: 2]
    #[arg(long, value_name = "COUNT")]
    replicas: Option<u16>,
    /// Let the operator impersonate only service accounts, and no users or groups
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    service_accounts_only: Option<bool>,
    /// The proxy through which the operator reaches http:// repositories
    #[arg(long, value_name = "URL")]
    http_proxy: Option<String>,
    /// The proxy through which the operator reaches all other repositories
    #[arg(long, value_name = "URL")]
    https_proxy: Option<String>,
    /// A comma-separated list of hosts, domains and address ranges that the operator reaches without a proxy
    #[arg(long, value_name = "LIST")]
    no_proxy: Option<String>,
    /// A PEM file of certificate authorities that the operator trusts in addition to the public ones
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

impl OperatorFlags {
    /// Reads the values flags, and merges these flags over them.
    pub(crate) fn merged_over(&self, values: &ValueFlags) -> anyhow::Result<UserValues> {
        let flags = json!({
            "image": self.image,
            "imagePullSecrets": self.image_pull_secret,
            "replicas": self.replicas,
            "serviceAccountsOnly": self.service_accounts_only,
            "proxy": {"http": self.http_proxy, "https": self.https_proxy, "noProxy": self.no_proxy},
            "ca": {"pem": self.ca_file.as_deref().map(certificates).transpose()?},
        });
        let mut values = values.read(Dialect::Helm4)?;
        values.merge(UserValues::from_json(&without_nulls(flags).unwrap_or_else(|| json!({})))?);
        Ok(values)
    }
}

/// Removes the flags that were not given, because in Helm a null value deletes the chart's default.
fn without_nulls(flags: Value) -> Option<Value> {
    let Value::Object(fields) = flags else { return Some(flags).filter(|flag| !flag.is_null()) };
    let fields: Map<_, _> =
        fields.into_iter().filter_map(|(key, value)| Some((key, without_nulls(value)?))).collect();
    (!fields.is_empty()).then_some(fields.into())
}

/// Reads only the certificates of a PEM file. They go into a ConfigMap, and the file may also hold a private key.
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
