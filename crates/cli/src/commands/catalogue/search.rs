//! `windlass search`: finds charts in the catalogue.

use clap::Args;
use kube::ResourceExt;
use serde::Serialize;
use windlass_api::chart::ChartVersion;
use windlass_api::{Chart, Repository};
use windlass_client::catalogue::{reference, search};
use windlass_cluster::{Object, Resource};

use crate::commands::flags::Scope;
use crate::commands::output::Output;
use crate::terminal::say;

const DESCRIPTION_SHOWN: usize = 60;

#[derive(Args)]
pub(crate) struct Search {
    /// Words that must all be in a chart's name, keywords or description [default: list every chart]
    words: Vec<String>,
    /// Show each chart's ten newest versions
    #[arg(short = 'l', long)]
    versions: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    scope: Scope,
}

#[derive(Serialize)]
struct Found<'a> {
    namespace: String,
    /// As `windlass show` takes it.
    name: String,
    #[serde(flatten)]
    version: &'a ChartVersion,
    description: &'a str,
    deprecated: bool,
}

impl Search {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let session = self.scope.place.enter().await?;
        let namespace = self.scope.namespace(&session);
        let words = self.words.join(" ");
        // Someone who may not list Repositories can search all the same.
        for repository in session.objects(&Resource::of::<Repository>(), namespace).await.unwrap_or_default()
        {
            if repository["status"]["catalogue"]["listed"] == false {
                say(format_args!(
                    "note: the charts of Repository {} are still being written",
                    repository.name()
                ));
            }
        }
        let charts = session.charts(namespace).await?;
        let found: Vec<_> = search(&charts, &words).into_iter().flat_map(|chart| self.rows(chart)).collect();

        let scope =
            if namespace.is_empty() { "any namespace".into() } else { format!("namespace {namespace}") };
        if charts.is_empty() {
            say(format_args!("There are no charts in {scope}. A Repository or `windlass push` adds some."));
        } else if found.is_empty() {
            say(format_args!("No chart in {scope} matches {words:?}."));
        }
        if self.scope.all_namespaces {
            let header = ["NAMESPACE", "NAME", "VERSION", "APP VERSION", "DESCRIPTION"];
            return self.output.print_rows(&found, header, Found::cells);
        }
        self.output.print_rows(&found, ["NAME", "VERSION", "APP VERSION", "DESCRIPTION"], |found| {
            let [_namespace, rest @ ..] = found.cells();
            rest
        })
    }

    fn rows<'a>(&self, chart: &'a Chart) -> impl Iterator<Item = Found<'a>> {
        let spec = &chart.spec;
        let versions = if self.versions { &spec.versions[..] } else { std::slice::from_ref(&spec.latest) };
        versions.iter().map(|version| Found {
            namespace: chart.namespace().unwrap_or_default(),
            name: reference(spec),
            version,
            description: &spec.description,
            deprecated: spec.deprecated,
        })
    }
}

impl Found<'_> {
    fn cells(&self) -> [String; 5] {
        let mut description =
            format!("{}{}", if self.deprecated { "(deprecated) " } else { "" }, self.description);
        if description.chars().count() > DESCRIPTION_SHOWN {
            description = description.chars().take(DESCRIPTION_SHOWN - 1).chain(['…']).collect();
        }
        let ChartVersion { version, app_version, .. } = self.version.clone();
        [self.namespace.clone(), self.name.clone(), version, app_version, description]
    }
}
