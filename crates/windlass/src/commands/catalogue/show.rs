//! `windlass show`: prints part of a chart in the catalogue, or its versions.

use anyhow::{Context, anyhow, bail};
use clap::{Args, Subcommand};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use windlass_api::chart::ChartVersion;
use windlass_api::{Package, Repository};
use windlass_chart::Chart;
use windlass_source::index::{Draft, Listing, Wanted, describe};
use windlass_source::store::{Blob, Preview};
use windlass_source::{Credentials, Remote};

use super::search::reference;
use super::{Caller, Place, list, refused};
use crate::commands::output::{Format, print};

#[derive(Subcommand)]
pub(crate) enum Show {
    /// Print Chart.yaml
    Chart(OneVersion),
    /// Print the default values
    Values(OneVersion),
    /// Print the README
    Readme(OneVersion),
    /// List every version, newest first
    Versions(AllVersions),
}

#[derive(Args)]
struct Subject {
    /// REPOSITORY/CHART, or the name alone for a chart that was pushed
    chart: String,
    #[command(flatten)]
    place: Place,
}

#[derive(Args)]
pub(crate) struct OneVersion {
    /// A version, or a range such as 6.x [default: the newest that is not a pre-release]
    #[arg(long)]
    version: Option<String>,
    /// Consider pre-releases too
    #[arg(long, conflicts_with = "version")]
    devel: bool,
    #[command(flatten)]
    subject: Subject,
}

#[derive(Args)]
pub(crate) struct AllVersions {
    /// How to print the list
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    subject: Subject,
}

impl Show {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Chart(one) => one.print("Chart.yaml", |preview| preview.chart).await,
            Self::Values(one) => one.print("values.yaml", |preview| preview.values).await,
            Self::Readme(one) => one.print("README", |preview| preview.readme).await,
            Self::Versions(all) => all.print().await,
        }
    }
}

impl OneVersion {
    async fn print(self, file: &str, pick: fn(Preview) -> Option<String>) -> anyhow::Result<()> {
        let wanted = Wanted::new(self.version.as_deref().or(self.devel.then_some(">=0.0.0-0")), None);
        let (caller, chart) = (self.subject.place.enter().await?, &self.subject.chart);
        let preview = if let Some((repository, name)) = chart.split_once('/') {
            let remote = caller.open(repository).await?;
            let archive = remote.download(remote.index_for(name).await?.select(name, &wanted)?).await?;
            Preview::of(&Chart::from_archive(&archive)?)
        } else {
            let (listing, packages) = caller.packages(chart).await?;
            let version = listing.select(chart, &wanted)?.version;
            caller.preview(holder(&packages, version).context("its Package has gone")?).await?
        };
        let Some(text) = pick(preview) else {
            eprintln!("{chart} has no {file}.");
            return Ok(());
        };
        print(&text)
    }
}

impl AllVersions {
    async fn print(self) -> anyhow::Result<()> {
        let (caller, chart) = (self.subject.place.enter().await?, &self.subject.chart);
        if let Some((repository, name)) = chart.split_once('/') {
            let index = caller.open(repository).await?.index_for(name).await?;
            let versions: Vec<_> = index.chart(name)?.entries().map(ChartVersion::from).collect();
            return self.output.print(&versions, ["VERSION", "APP VERSION", "CREATED", "DIGEST"], |it| {
                [&it.version, &it.app_version, &it.created, &it.digest].map(String::clone)
            });
        }
        let (listing, packages) = caller.packages(chart).await?;
        let versions = listing.entries().map(|entry| ChartVersion {
            package: holder(&packages, entry.version).map(ResourceExt::name_any),
            ..entry.into()
        });
        let header = ["VERSION", "APP VERSION", "CREATED", "PACKAGE"];
        self.output.print(&versions.collect::<Vec<_>>(), header, |it| {
            [&it.version, &it.app_version, &it.created, &it.package.clone().unwrap_or_default()]
                .map(String::clone)
        })
    }
}

fn holder<'a>(packages: &'a [Package], version: &str) -> Option<&'a Package> {
    packages.iter().find(|package| package.spec.version == version)
}

impl Caller {
    /// A Repository's server, with the credentials in its Secret if the caller may read them.
    async fn open(&self, name: &str) -> anyhow::Result<Remote> {
        let repository = self.api::<Repository>().get_opt(name).await.map_err(refused)?;
        let repository =
            repository.with_context(|| format!("there is no Repository {}/{name}", self.namespace))?;
        let Some(secret) = repository.spec.secret_ref.as_ref().map(|secret| &secret.name) else {
            return Ok(Remote::new(&repository.spec, Credentials::default())?);
        };
        // Otherwise a Repository could have its reader send it a Secret that its author may not read.
        let attempt = repository.status.as_ref().and_then(|status| status.last_attempt.as_ref());
        if attempt.map(|attempt| attempt.generation) != repository.metadata.generation {
            bail!(
                "Repository {namespace}/{name} has not been synced with the Secret {secret}, so that is not sent \
                 to it\nhint: see `kubectl describe repository -n {namespace} {name}`",
                namespace = self.namespace
            );
        }
        let context = || format!("Repository {}/{name} needs the Secret {secret}", self.namespace);
        let found = self.api::<Secret>().get_opt(secret).await.map_err(refused).with_context(context)?;
        let credentials =
            Credentials::from_secret(&found.context("it does not exist").with_context(context)?);
        Ok(Remote::new(&repository.spec, credentials.with_context(context)?)?)
    }

    /// The Packages that make up a chart, of which there is at least one.
    async fn packages(&self, name: &str) -> anyhow::Result<(Listing, Vec<Package>)> {
        let mut packages = list(&self.api::<Package>()).await?;
        packages.retain(|package| package.spec.name == name && package.is_offered());
        if !packages.is_empty() {
            return Ok((describe(packages.iter().map(Draft::from)), packages));
        }
        let charts = list(&self.api::<windlass_api::Chart>()).await.unwrap_or_default();
        let hint =
            match charts.iter().find(|chart| chart.spec.name == name && chart.spec.repository.is_some()) {
                Some(chart) => format!("did you mean {:?}?", reference(&chart.spec)),
                None => "`windlass search` lists the catalogue".to_owned(),
            };
        Err(anyhow!("no Package in namespace {} offers {name:?}\nhint: {hint}", self.namespace))
    }

    async fn preview(&self, package: &Package) -> anyhow::Result<Preview> {
        let bytes = Blob::preview(&self.actor, package).read().await.map_err(refused)?;
        bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).with_context(|| {
            format!("the preview of Package {} is missing\nhint: push it again", package.name_any())
        })
    }
}
