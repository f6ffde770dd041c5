//! `windlass push`: uploads a chart or plain YAML as a Package.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use clap::Args;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams, PostParams};
use serde_json::json;
use windlass_api::package::{PackageFormat, PackageSpec, UPLOADED};
use windlass_api::{Package, Reason};
use windlass_bundle::Bundle;
use windlass_chart::Chart;
use windlass_cluster::ApiError;
use windlass_source::store::Blob;
use windlass_source::{Digest, MAX_ARCHIVE, is_archive, names};
use windlass_template::semver::Version;
use windlass_template::yaml;

use super::{Caller, Place, refused};
use crate::commands::output::print;

#[derive(Args)]
pub(crate) struct Push {
    /// A chart's folder or archive, a YAML file, or - for standard input
    path: PathBuf,
    /// For YAML: the name to list it under [default: the file's]
    #[arg(long)]
    name: Option<String>,
    /// For YAML: its version, such as 1.2.3
    #[arg(long)]
    version: Option<String>,
    /// How long to wait for the operator to take it in; 0s does not wait
    #[arg(long, value_name = "DURATION", default_value = "2m")]
    timeout: windlass_api::Duration,
    #[command(flatten)]
    place: Place,
}

impl Push {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let (spec, bytes) = self.read().with_context(|| format!("cannot push {}", self.path.display()))?;
        let caller = self.place.enter().await?;
        let package = caller.claim(spec).await?;
        let (name, PackageSpec { name: chart, version, .. }) = (package.name_any(), &package.spec);

        Blob::upload(&caller.actor, &package).write(&bytes).await.map_err(refused)?;
        let signal = Patch::Merge(json!({"metadata": {"annotations": {UPLOADED: jiff::Timestamp::now()}}}));
        caller.api::<Package>().patch(&name, &PatchParams::default(), &signal).await.map_err(refused)?;
        if !self.timeout.0.is_zero() {
            let mut state = "the operator has not seen it".to_owned();
            let stored =
                tokio::time::timeout(self.timeout.0, caller.wait_until_stored(&name, &mut state)).await;
            stored.map_err(|_| {
                anyhow!(
                    "Package {}/{name} is uploaded, and not ready after {}: {state}\n\
                     hint: check that the operator is running; it will take the upload in by itself",
                    caller.namespace,
                    self.timeout
                )
            })??;
        }
        eprintln!(
            "Pushed {chart} {version} to namespace {}, with the digest {}.",
            caller.namespace, package.spec.digest
        );
        print(&format!("{name}\n"))
    }

    /// Makes the operator's checks here, so that nothing it would refuse takes up a version.
    fn read(&self) -> anyhow::Result<(PackageSpec, Vec<u8>)> {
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
        let (spec, bytes) =
            if is_archive(&bytes) { (self.chart(&bytes)?, bytes) } else { self.yaml(&bytes)? };
        Ok((PackageSpec { digest: Digest::of(&bytes).to_string(), ..spec }, bytes))
    }

    fn chart(&self, archive: &[u8]) -> anyhow::Result<PackageSpec> {
        let metadata = Chart::from_archive(archive)?.metadata().clone();
        for (flag, given, own) in
            [("name", &self.name, &metadata.name), ("version", &self.version, &metadata.version)]
        {
            ensure!(
                given.as_ref().is_none_or(|given| given == own),
                "its Chart.yaml gives the {flag} {own}\nhint: --{flag} is for plain YAML"
            );
        }
        Ok(PackageSpec { name: metadata.name, version: metadata.version, ..PackageSpec::default() })
    }

    fn yaml(&self, bytes: &[u8]) -> anyhow::Result<(PackageSpec, Vec<u8>)> {
        // However an editor saved them, the same objects have the same digest.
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
        Ok((spec, text.into_bytes()))
    }

    fn is_standard_input(&self) -> bool {
        self.path.as_os_str() == "-"
    }
}

impl Caller {
    /// Creates the Package, or finds the one that an earlier push of the same bytes left.
    async fn claim(&self, spec: PackageSpec) -> anyhow::Result<Package> {
        let (api, name) = (self.api::<Package>(), names::package(&spec.name, &spec.version));
        let existing = match api.create(&PostParams::default(), &Package::new(&name, spec.clone())).await {
            Ok(package) => return Ok(package),
            Err(error) => match ApiError::from(error) {
                error if error.is_conflict() => api.get(&name).await.map_err(refused)?,
                error => return Err(refused(error)),
            },
        };
        let package = format!("Package {}/{name}", self.namespace);
        ensure!(
            PackageSpec { withdrawn: false, ..existing.spec.clone() } == spec,
            "{package} exists with other content, and a Package is immutable\nhint: push this as a new version"
        );
        ensure!(
            !existing.spec.withdrawn,
            "{package} has been withdrawn\nhint: set its spec.withdrawn to false"
        );
        Ok(existing)
    }

    /// Keeps `state` at the operator's last word.
    async fn wait_until_stored(&self, name: &str, state: &mut String) -> anyhow::Result<()> {
        loop {
            let package = self.api::<Package>().get_opt(name).await.map_err(refused)?;
            let package = package.with_context(|| format!("Package {name} was deleted meanwhile"))?;
            let conditions = package.status.unwrap_or_default().conditions;
            if conditions.holds("Ready", package.metadata.generation) {
                return Ok(());
            }
            if let Some(ready) = conditions.get("Ready") {
                // A damaged upload of before is about to be replaced by ours.
                let is_final = ready.reason != Reason::DigestMismatch.to_string();
                if is_final && conditions.holds("Stalled", package.metadata.generation) {
                    bail!("the operator refused Package {}/{name}: {}", self.namespace, ready.message);
                }
                state.clone_from(&ready.message);
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
}
