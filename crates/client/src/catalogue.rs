//! Finding charts in the catalogue, and reading one.

use kube::ResourceExt;
use serde::Deserialize;
use windlass_api::chart::{ChartSpec, ChartVersion};
use windlass_api::{Chart, Package};
use windlass_cluster::{Client, Resource};
use windlass_source::index::{Draft, Listing, Wanted, describe};
use windlass_source::store::{Blob, Preview};
use windlass_source::{Index, Remote};
use windlass_task::blocking;

use crate::{Error, Session, nearest};

/// `REPOSITORY/CHART`, or the name alone for a chart made of Packages.
pub fn reference(chart: &ChartSpec) -> String {
    match &chart.repository {
        Some(repository) => format!("{repository}/{}", chart.name),
        None => chart.name.clone(),
    }
}

/// The charts that have all of `words` in their name, keywords or description, the closest first.
pub fn search<'a>(charts: impl IntoIterator<Item = &'a Chart>, words: &str) -> Vec<&'a Chart> {
    let words = words.to_lowercase();
    let mut found: Vec<_> =
        charts.into_iter().filter_map(|chart| Some((distance(&chart.spec, &words)?, chart))).collect();
    found.sort_by_cached_key(|(distance, chart)| (*distance, chart.namespace(), reference(&chart.spec)));
    found.into_iter().map(|(_, chart)| chart).collect()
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

/// Every version of one chart, and where to get each.
pub struct Offer {
    name: String,
    source: Source,
}

enum Source {
    Repository(Box<Remote>, Index),
    Packages(Box<Uploads>),
}

struct Uploads {
    actor: Client,
    listing: Listing,
    packages: Vec<Package>,
}

impl Uploads {
    fn holder(&self, version: &str) -> Option<&Package> {
        self.packages.iter().find(|package| package.spec.version == version)
    }
}

impl Session {
    /// The catalogue of a namespace, or of all namespaces if `namespace` is empty.
    pub async fn charts(&self, namespace: &str) -> Result<Vec<Chart>, Error> {
        let objects = self.objects(&Resource::of::<Chart>(), namespace).await?;
        Ok(objects.iter().filter_map(|object| Chart::deserialize(object).ok()).collect())
    }

    /// The chart that a [`reference()`] names. A Repository's index is read from its server.
    pub async fn offer(&self, namespace: &str, reference: &str) -> Result<Offer, Error> {
        if let Some((repository, name)) = reference.split_once('/') {
            let remote = self.remote(namespace, repository).await?;
            let index = remote.index_for(name).await?;
            return Ok(Offer { name: name.to_owned(), source: Source::Repository(Box::new(remote), index) });
        }
        let objects = self.objects(&Resource::of::<Package>(), namespace).await?;
        let packages = objects.iter().filter_map(|object| Package::deserialize(object).ok());
        let packages: Vec<_> = packages.filter(|it| it.spec.name == reference && it.is_offered()).collect();
        if packages.is_empty() {
            return Err(self.not_offered(namespace, reference).await);
        }
        let listing = describe(packages.iter().map(Draft::from));
        let uploads = Box::new(Uploads { actor: self.actor().clone(), listing, packages });
        Ok(Offer { name: reference.to_owned(), source: Source::Packages(uploads) })
    }

    async fn not_offered(&self, namespace: &str, name: &str) -> Error {
        let charts = self.charts(namespace).await.unwrap_or_default();
        let names = || charts.iter().map(|chart| &*chart.spec.name);
        let meant = names().find(|other| *other == name).or_else(|| nearest(name, names()));
        let hint = match charts.iter().find(|chart| Some(&*chart.spec.name) == meant) {
            Some(chart) => format!("did you mean {:?}?", reference(&chart.spec)),
            None => "`windlass search` lists the catalogue".to_owned(),
        };
        Error::not_found(format!("no Package in namespace {namespace} offers {name:?}")).hint(hint)
    }
}

impl Offer {
    /// The chart's versions, newest first.
    pub fn versions(&self) -> Result<Vec<ChartVersion>, Error> {
        Ok(match &self.source {
            Source::Repository(_, index) => {
                index.chart(&self.name)?.entries().map(ChartVersion::from).collect()
            }
            Source::Packages(uploads) => {
                let package = |version| uploads.holder(version).map(ResourceExt::name_any);
                uploads
                    .listing
                    .entries()
                    .map(|entry| ChartVersion { package: package(entry.version), ..entry.into() })
                    .collect()
            }
        })
    }

    /// The name of the Package that holds a version, unless the chart is a Repository's.
    pub fn package(&self, wanted: &Wanted) -> Result<Option<String>, Error> {
        let Source::Packages(uploads) = &self.source else { return Ok(None) };
        Ok(uploads.holder(uploads.listing.select(&self.name, wanted)?.version).map(ResourceExt::name_any))
    }

    /// The files that describe a version.
    pub async fn preview(&self, wanted: &Wanted) -> Result<Preview, Error> {
        match &self.source {
            Source::Repository(remote, index) => {
                let archive = remote.download(index.select(&self.name, wanted)?).await?;
                let read = blocking(move || {
                    windlass_chart::Chart::from_archive(&archive).map(|it| Preview::of(&it))
                });
                read.await.map_err(|error| {
                    Error::invalid(error.to_string()).hint("choose another version of the chart")
                })
            }
            Source::Packages(uploads) => {
                let version = uploads.listing.select(&self.name, wanted)?.version;
                let missing = || {
                    Error::not_found(format!("the preview of {} {version} is missing", self.name))
                        .hint("push it again")
                };
                let bytes = Blob::preview(&uploads.actor, uploads.holder(version).ok_or_else(missing)?)
                    .read()
                    .await?;
                bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).ok_or_else(missing)
            }
        }
    }
}
