//! `windlass search`: finds charts in the catalogue.

use clap::Args;
use kube::ResourceExt;
use serde::Serialize;
use windlass_api::chart::ChartVersion;
use windlass_api::decode::readable_part;
use windlass_api::{Chart, Repository};
use windlass_client::catalogue::{reference, search};
use windlass_cluster::Resource;

use crate::flags::{AllNamespacesFlags, Output};
use crate::terminal::say;

const MAX_DESCRIPTION_LENGTH: usize = 60;

#[derive(Args)]
pub(super) struct Search {
    /// Show only charts that have all of these words in their name, keywords or description [default: all charts]
    words: Vec<String>,
    /// Show each chart's ten newest versions
    #[arg(short = 'l', long)]
    versions: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    scope: AllNamespacesFlags,
}

#[derive(Serialize)]
struct SearchResult<'a> {
    namespace: String,
    /// The chart's reference, in the form that `windlass show` accepts.
    name: String,
    #[serde(flatten)]
    version: &'a ChartVersion,
    description: &'a str,
    deprecated: bool,
}

impl Search {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let session = self.scope.connection.session().await?;
        let namespace = self.scope.namespace(&session);
        let words = self.words.join(" ");
        // Errors are ignored, so that a user who may not list Repositories can still search.
        let repositories =
            session.objects(&Resource::of::<Repository>(), namespace).await.unwrap_or_default();
        for repository in repositories.iter().filter_map(readable_part::<Repository>) {
            let catalogue = repository.status.as_ref().and_then(|status| status.catalogue.as_ref());
            if catalogue.is_some_and(|catalogue| !catalogue.listed) {
                say(format_args!(
                    "note: the charts of Repository {} are still being written",
                    repository.name_any()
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
            return self.output.print_rows(&found, header, SearchResult::cells);
        }
        self.output.print_rows(&found, ["NAME", "VERSION", "APP VERSION", "DESCRIPTION"], |found| {
            let [_namespace, rest @ ..] = found.cells();
            rest
        })
    }

    fn rows<'a>(&self, chart: &'a Chart) -> impl Iterator<Item = SearchResult<'a>> {
        let spec = &chart.spec;
        let versions = if self.versions { &spec.versions[..] } else { std::slice::from_ref(&spec.latest) };
        versions.iter().map(|version| SearchResult {
            namespace: chart.namespace().unwrap_or_default(),
            name: reference(spec),
            version,
            description: &spec.description,
            deprecated: spec.deprecated,
        })
    }
}

impl SearchResult<'_> {
    fn cells(&self) -> [String; 5] {
        let mut description =
            format!("{}{}", if self.deprecated { "(deprecated) " } else { "" }, self.description);
        if description.chars().count() > MAX_DESCRIPTION_LENGTH {
            description = description.chars().take(MAX_DESCRIPTION_LENGTH - 1).chain(['…']).collect();
        }
        let ChartVersion { version, app_version, .. } = self.version.clone();
        [self.namespace.clone(), self.name.clone(), version, app_version, description]
    }
}
