//! `windlass search`: finds charts in the catalogue.

use clap::Args;
use kube::core::NamespaceResourceScope;
use kube::{Api, Resource, ResourceExt};
use serde::Serialize;
use windlass_api::chart::{ChartSpec, ChartVersion};
use windlass_api::{Chart, Repository};

use super::{Caller, Place, list};
use crate::commands::output::Format;

const DESCRIPTION_SHOWN: usize = 60;

#[derive(Args)]
pub(crate) struct Search {
    /// Words that must all be in a chart's name, keywords or description [default: list every chart]
    words: Vec<String>,
    /// Show each chart's ten newest versions
    #[arg(short = 'l', long)]
    versions: bool,
    /// Search every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    place: Place,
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
        let caller = self.place.enter().await?;
        // Someone who may not list Repositories can search all the same.
        for repository in list(&self.api::<Repository>(&caller)).await.unwrap_or_default() {
            if repository.status.as_ref().and_then(|it| it.catalogue.as_ref()).is_some_and(|it| !it.listed) {
                eprintln!("note: the charts of Repository {} are still being written", repository.name_any());
            }
        }
        let (charts, words) = (list(&self.api::<Chart>(&caller)).await?, self.words.join(" ").to_lowercase());
        let mut matches: Vec<_> =
            charts.iter().filter_map(|chart| Some((distance(&chart.spec, &words)?, chart))).collect();
        matches
            .sort_by_cached_key(|(distance, chart)| (*distance, chart.namespace(), reference(&chart.spec)));
        let found: Vec<_> = matches.iter().flat_map(|(_, chart)| self.rows(chart)).collect();

        let scope = if self.all_namespaces {
            "any namespace".into()
        } else {
            format!("namespace {}", caller.namespace)
        };
        if charts.is_empty() {
            eprintln!("There are no charts in {scope}. A Repository or `windlass push` adds some.");
        } else if found.is_empty() {
            eprintln!("No chart in {scope} matches {words:?}.");
        }
        if self.all_namespaces {
            let header = ["NAMESPACE", "NAME", "VERSION", "APP VERSION", "DESCRIPTION"];
            return self.output.print(&found, header, Found::cells);
        }
        self.output.print(&found, ["NAME", "VERSION", "APP VERSION", "DESCRIPTION"], |found| {
            let [_namespace, rest @ ..] = found.cells();
            rest
        })
    }

    fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self, caller: &Caller) -> Api<K> {
        if self.all_namespaces { Api::all(caller.client()) } else { caller.api() }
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

/// `REPOSITORY/CHART`, or the name alone for a chart made of Packages.
pub(super) fn reference(chart: &ChartSpec) -> String {
    match &chart.repository {
        Some(repository) => format!("{repository}/{}", chart.name),
        None => chart.name.clone(),
    }
}

/// How far from a chart's name the words were found, or `None` if one of them is nowhere.
fn distance(chart: &ChartSpec, words: &str) -> Option<usize> {
    let name = chart.name.to_lowercase();
    let places =
        [&name, &reference(chart), &chart.keywords.join(" "), &chart.description].map(|it| it.to_lowercase());
    let of_word = |word: &str| {
        if word == name {
            Some(0)
        } else {
            places.iter().position(|place| place.contains(word)).map(|it| it + places.len())
        }
    };
    words.split_whitespace().map(of_word).sum()
}
