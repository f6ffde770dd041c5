//! `windlass show`: prints part of a chart in the catalogue, or its versions.

use clap::{Args, Subcommand};
use windlass_client::catalogue::Offer;
use windlass_source::index::Wanted;
use windlass_source::store::Preview;

use crate::commands::flags::Place;
use crate::commands::output::Output;
use crate::terminal::{print_verbatim, say};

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
    #[command(flatten)]
    output: Output,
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

impl Subject {
    async fn offer(&self) -> anyhow::Result<Offer> {
        let session = self.place.enter().await?;
        Ok(session.offer(session.namespace(), &self.chart).await?)
    }
}

impl OneVersion {
    async fn print(self, file: &str, pick: fn(Preview) -> Option<String>) -> anyhow::Result<()> {
        let wanted = Wanted::new(self.version.as_deref().or(self.devel.then_some(">=0.0.0-0")), None);
        let Some(text) = pick(self.subject.offer().await?.preview(&wanted).await?) else {
            say(format_args!("{} has no {file}.", self.subject.chart));
            return Ok(());
        };
        print_verbatim(&text)
    }
}

impl AllVersions {
    async fn print(self) -> anyhow::Result<()> {
        let versions = self.subject.offer().await?.versions()?;
        let is_pushed = versions.iter().any(|it| it.package.is_some());
        let header = ["VERSION", "APP VERSION", "CREATED", if is_pushed { "PACKAGE" } else { "DIGEST" }];
        self.output.print_rows(&versions, header, |it| {
            [&it.version, &it.app_version, &it.created, it.package.as_ref().unwrap_or(&it.digest)]
                .map(String::clone)
        })
    }
}
