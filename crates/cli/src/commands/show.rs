//! `windlass show`: prints part of a chart in the catalogue, or its versions.

use clap::{Args, Subcommand};
use windlass_client::catalogue::Offer;
use windlass_source::index::VersionConstraint;
use windlass_source::store::Preview;

use crate::flags::{NamespaceFlags, Output};
use crate::terminal::{print_verbatim, say};

#[derive(Subcommand)]
pub(super) enum Show {
    /// Print the chart's Chart.yaml
    Chart(ShowFile),
    /// Print the chart's default values
    Values(ShowFile),
    /// Print the chart's README
    Readme(ShowFile),
    /// List the chart's versions, newest first
    Versions(ShowVersions),
}

#[derive(Args)]
struct ChartArguments {
    /// The chart, as REPOSITORY/CHART, or as CHART if it was uploaded with `windlass push`
    #[arg(value_name = "CHART")]
    reference: String,
    #[command(flatten)]
    connection: NamespaceFlags,
}

#[derive(Args)]
pub(super) struct ShowFile {
    /// The chart version, or a range such as 6.x [default: the newest that is not a pre-release]
    #[arg(long)]
    version: Option<String>,
    /// Include pre-release versions
    #[arg(long, conflicts_with = "version")]
    devel: bool,
    #[command(flatten)]
    chart: ChartArguments,
}

#[derive(Args)]
pub(super) struct ShowVersions {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    chart: ChartArguments,
}

impl Show {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Chart(one) => one.print("Chart.yaml", |preview| preview.chart).await,
            Self::Values(one) => one.print("values.yaml", |preview| preview.values).await,
            Self::Readme(one) => one.print("README", |preview| preview.readme).await,
            Self::Versions(all) => all.print().await,
        }
    }
}

impl ChartArguments {
    async fn offer(&self) -> anyhow::Result<Offer> {
        let session = self.connection.session().await?;
        Ok(session.offer(session.namespace(), &self.reference).await?)
    }
}

impl ShowFile {
    async fn print(self, file: &str, pick: fn(Preview) -> Option<String>) -> anyhow::Result<()> {
        let wanted =
            VersionConstraint::new(self.version.as_deref().or(self.devel.then_some(">=0.0.0-0")), None);
        let Some(text) = pick(self.chart.offer().await?.preview(&wanted).await?) else {
            say(format_args!("{} has no {file}.", self.chart.reference));
            return Ok(());
        };
        print_verbatim(&text)
    }
}

impl ShowVersions {
    async fn print(self) -> anyhow::Result<()> {
        let versions = self.chart.offer().await?.versions()?;
        let is_pushed = versions.iter().any(|entry| entry.package.is_some());
        let header = ["VERSION", "APP VERSION", "CREATED", if is_pushed { "PACKAGE" } else { "DIGEST" }];
        self.output.print_rows(&versions, header, |entry| {
            [
                &entry.version,
                &entry.app_version,
                &entry.created,
                entry.package.as_ref().unwrap_or(&entry.digest),
            ]
            .map(String::clone)
        })
    }
}
