//! `windlass push`: uploads a chart or plain YAML as a Package.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use windlass_api::package::{PackageFormat, PackageSpec};
use windlass_bundle::Bundle;
use windlass_chart::Chart;
use windlass_client::Upload;
use windlass_source::{MAX_ARCHIVE, is_archive};
use windlass_template::semver::Version;
use windlass_template::yaml;

use crate::flags::NamespaceFlags;
use crate::terminal;

#[derive(Args)]
pub(super) struct Push {
    /// A chart directory or archive, a YAML file, or - for standard input
    path: PathBuf,
    /// The catalogue name for plain YAML [default: the file's name without its extension]
    #[arg(long)]
    name: Option<String>,
    /// The version for plain YAML, such as 1.2.3
    #[arg(long)]
    version: Option<String>,
    /// How long to wait for the operator to store the Package; 0s does not wait
    #[arg(long, value_name = "DURATION", default_value = "2m")]
    timeout: windlass_api::Duration,
    #[command(flatten)]
    connection: NamespaceFlags,
}

impl Push {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let upload = self.read().with_context(|| format!("cannot push {}", self.path.display()))?;
        let address = self.connection.session().await?.push(&upload, self.timeout.0).await?;
        let PackageSpec { name, version, digest, .. } = &upload.spec;
        terminal::say(format_args!(
            "Pushed {name} {version} to namespace {}, with the digest {digest}.",
            address.namespace
        ));
        terminal::print_verbatim(&format!("{}\n", address.name))
    }

    /// Reads the content and runs the operator's checks on it, so that an invalid upload does not use up a version.
    fn read(&self) -> anyhow::Result<Upload> {
        let bytes = if self.path.is_dir() {
            Chart::from_dir(&self.path)?.pack()
        } else {
            let source: Box<dyn Read> = if self.is_standard_input() {
                Box::new(std::io::stdin())
            } else {
                Box::new(File::open(&self.path)?)
            };
            let mut bytes = Vec::new();
            source.take(MAX_ARCHIVE as u64 + 1).read_to_end(&mut bytes)?;
            bytes
        };
        ensure!(bytes.len() <= MAX_ARCHIVE, "it is larger than the limit of {} MiB", MAX_ARCHIVE >> 20);
        if is_archive(&bytes) { self.chart(bytes) } else { self.yaml(&bytes) }
    }

    fn chart(&self, archive: Vec<u8>) -> anyhow::Result<Upload> {
        let upload = Upload::of_archive(archive)?;
        for (flag, given, own) in
            [("name", &self.name, &upload.spec.name), ("version", &self.version, &upload.spec.version)]
        {
            ensure!(
                given.as_ref().is_none_or(|given| given == own),
                "its Chart.yaml gives the {flag} {own}\nhint: --{flag} is for plain YAML"
            );
        }
        Ok(upload)
    }

    fn yaml(&self, bytes: &[u8]) -> anyhow::Result<Upload> {
        // Encoding and line endings are normalized, so that the digest does not depend on the editor.
        let text = yaml::decode(bytes)?.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let bundle = Bundle::from_yaml("the YAML", &text)?;
        ensure!(!(bundle.manifest.is_empty() && bundle.hooks.is_empty()), "it holds no Kubernetes object");
        let version = self.version.clone().context("plain YAML needs --version")?;
        Version::parse(&version).map_err(|_| anyhow!("{version:?} is not a version such as 1.2.3"))?;
        let stem = self.path.file_stem().filter(|_| !self.is_standard_input());
        let name = self.name.clone().or_else(|| Some(stem?.to_string_lossy().into_owned()));
        let name = name.context("standard input needs --name")?;
        ensure!(!name.is_empty() && !name.contains('/'), "{name:?} cannot be a name");
        let spec = PackageSpec { name, version, format: PackageFormat::Manifests, ..PackageSpec::default() };
        Ok(Upload::new(spec, text.into_bytes()))
    }

    fn is_standard_input(&self) -> bool {
        self.path.as_os_str() == "-"
    }
}
