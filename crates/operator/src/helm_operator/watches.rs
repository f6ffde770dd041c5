//! `watches.yaml`: which kinds stand for which charts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use windlass_api::release::Origin;
use windlass_chart::Chart;
use windlass_source::Digest;
use windlass_template::parse_duration;
use windlass_template::yaml::{self, Node};

use super::overrides::Overrides;
use super::selector;

/// One entry of `watches.yaml`.
#[derive(Clone, Debug)]
pub struct Watch {
    /// The kind's API group.
    pub group: String,
    /// Its version.
    pub version: String,
    /// The kind.
    pub kind: String,
    /// Whether a change to one of a release's objects enqueues a reconcile.
    pub watch_dependent_resources: bool,
    /// The label selector that instances must match. Empty for all.
    pub selector: String,
    /// The time between reconciles, if not that of the [`Settings`](super::Settings).
    pub reconcile_period: Option<Duration>,
    pub(super) chart: Arc<Chart>,
    pub(super) origin: Origin,
    pub(super) overrides: Overrides,
}

/// Why a `watches.yaml` cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", file.display())]
pub struct WatchesError {
    file: PathBuf,
    problem: String,
}

impl Watch {
    /// Reads a `watches.yaml` and loads its charts, whose paths start from the working directory.
    pub fn read_all(file: impl AsRef<Path>) -> Result<Vec<Self>, WatchesError> {
        let file = file.as_ref();
        let bytes = std::fs::read(file).map_err(|error| format!("cannot be read: {error}"));
        bytes
            .and_then(|bytes| parse(&bytes))
            .map_err(|problem| WatchesError { file: file.to_owned(), problem })
    }

    /// Serves a kind with a chart, with operator-sdk's defaults.
    pub fn new(group: &str, version: &str, kind: &str, chart: Chart) -> Self {
        Self {
            group: group.to_owned(),
            version: version.to_owned(),
            kind: kind.to_owned(),
            watch_dependent_resources: true,
            selector: String::new(),
            reconcile_period: None,
            origin: origin_of(&chart),
            chart: Arc::new(chart),
            overrides: Overrides::default(),
        }
    }

    /// Sets a value for every instance, as `--set-string KEY=VALUE` does.
    pub fn override_value(&mut self, key: &str, value: &str) -> Result<(), windlass_chart::Error> {
        self.overrides.set(key, value, false)
    }

    pub(super) fn api_version(&self) -> String {
        format!("{}/{}", self.group, self.version).trim_start_matches('/').to_owned()
    }
}

/// The digest is of the files and not of an archive, whose bytes would change with the compressor. It is a stored
/// format: if it changed, every release would be upgraded.
fn origin_of(chart: &Chart) -> Origin {
    let files: BTreeMap<_, _> =
        chart.files().map(|(path, data)| (path, Digest::of(data).to_string())).collect();
    Origin {
        chart: chart.metadata().name.clone(),
        version: chart.metadata().version.clone(),
        digest: Digest::of(serde_json::json!(files).to_string().as_bytes()).to_string(),
    }
}

fn parse(bytes: &[u8]) -> Result<Vec<Watch>, String> {
    let tree = yaml::decode(bytes).and_then(|text| yaml::parse(&text)).map_err(|error| error.to_string())?;
    let mut watches = Vec::<Watch>::new();
    for (index, entry) in tree.root().items().map_err(|error| error.to_string())?.enumerate() {
        let kind = text(entry, "kind").ok().filter(|kind| !kind.is_empty());
        let kind = kind.map_or_else(String::new, |kind| format!("{kind}, "));
        let here = |problem| format!("entry {} ({kind}line {}): {problem}", index + 1, entry.line());
        let watch = read(entry).map_err(here)?;
        let is_same = |other: &Watch| other.api_version() == watch.api_version() && other.kind == watch.kind;
        if let Some(earlier) = watches.iter().position(is_same) {
            return Err(here(format!("it repeats the group, version and kind of entry {}", earlier + 1)));
        }
        watches.push(watch);
    }
    Ok(watches)
}

fn read(entry: Node<'_>) -> Result<Watch, String> {
    let required =
        |key| Some(text(entry, key)?).filter(|value| !value.is_empty()).ok_or(format!("{key} is missing"));
    let version = required("version")?;
    let kind = required("kind")?;
    let folder = required("chart")?;
    let chart = Chart::from_dir(&folder).map_err(|error| format!("chart {folder}: {error}"))?;
    let mut watch = Watch::new(&text(entry, "group")?, &version, &kind, chart);

    let switch = |node: Node<'_>| Ok(node.is_null() || node.boolean()?);
    watch.watch_dependent_resources = field(entry, "watchDependentResources", switch)?;
    watch.selector = selector::to_query(field(entry, "selector", |node| Ok(node.to_json()))?)
        .map_err(|problem| format!("selector: {problem}"))?;
    let period = text(entry, "reconcilePeriod")?;
    if !period.is_empty() {
        let refusal = || format!("reconcilePeriod: {period:?} is not a duration such as 90s or 5m");
        watch.reconcile_period =
            Some(parse_duration(&period).ok_or_else(refusal)?).filter(|period| !period.is_zero());
    }
    // `dryRunOption` needs no reading: no trial render decides on an upgrade, and every real one reads the cluster.
    for (key, value) in field(entry, "overrideValues", Node::text_map)? {
        let set = watch.overrides.expand_and_set(&key, &value);
        set.map_err(|problem| format!("overrideValues: {key}: {problem}"))?;
    }
    Ok(watch)
}

fn field<'a, T>(
    entry: Node<'a>,
    key: &str,
    read: impl FnOnce(Node<'a>) -> Result<T, yaml::Error>,
) -> Result<T, String> {
    read(entry.field(key).map_err(|error| error.to_string())?).map_err(|error| format!("{key}: {error}"))
}

fn text(entry: Node<'_>, key: &str) -> Result<String, String> {
    field(entry, key, Node::text).map(String::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_digest_of_a_chart_is_the_one_that_earlier_versions_stored() {
        let chart =
            Chart::from_files([("Chart.yaml", "apiVersion: v2\nname: web\nversion: 1.0.0\n")]).unwrap();
        assert_eq!(
            origin_of(&chart).digest,
            "sha256:246837dc0790d4395b68f6d70ddb4cbdbc955aa1ff6883edbb6e941fd17e7d8b"
        );
    }
}
