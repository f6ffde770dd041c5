//! Builds an index from a registry's tags. No archive is pulled, and only a few manifests of each chart are.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use serde_json::Value;
use windlass_task::blocking;
use windlass_template::semver::Version;

use super::{MAX_DOCUMENT, Registry};
use crate::error::{FetchError, FetchErrorKind};
use crate::index::{About, Builder, Draft, compare, is_stable};
use crate::{Digest, Index, Location, SyncHints};

const CHARTS_AT_ONCE: usize = 4;

/// Why a sync looks for a chart name. If no field is set, the only cause is that a Release asks for the chart.
#[derive(Clone, Copy)]
struct LookupCause {
    is_configured: bool,
    was_listed: bool,
    /// Only the URL or the registry's catalogue suggests it.
    is_guess: bool,
}

/// What a sync does when one chart cannot be read.
enum ErrorHandling {
    /// The chart is left out silently.
    Ignore,
    /// The chart is left out, and the index says why.
    Skip,
    /// As `Skip` if another chart can be read. If none can, the registry or the credentials are wrong and the sync
    /// fails.
    SkipUnlessAllFail,
    /// The sync fails.
    Fail,
}

impl LookupCause {
    fn error_handling(self, kind: FetchErrorKind) -> ErrorHandling {
        match kind {
            FetchErrorKind::InvalidIndex => ErrorHandling::SkipUnlessAllFail,
            // Many registries answer 401 for a name that they lack, so only a configured name fails the sync.
            FetchErrorKind::Unauthorized if self.is_configured => ErrorHandling::Fail,
            // A chart that was listed before and is refused now may have been deleted.
            FetchErrorKind::Unauthorized | FetchErrorKind::InvalidChart if self.was_listed => {
                ErrorHandling::SkipUnlessAllFail
            }
            FetchErrorKind::Unauthorized | FetchErrorKind::InvalidChart if self.is_guess => {
                ErrorHandling::Ignore
            }
            FetchErrorKind::NotServed if !self.is_configured => ErrorHandling::Ignore,
            FetchErrorKind::Unauthorized | FetchErrorKind::InvalidChart | FetchErrorKind::NotServed => {
                ErrorHandling::Skip
            }
            _ => ErrorHandling::Fail,
        }
    }
}

/// Lists the chart at `root`, and those directly below it that are `configured`, known, wanted or in the registry's
/// catalogue.
pub(crate) async fn list(
    registry: &Registry<'_>,
    root: &Location,
    configured: &[String],
    known: &SyncHints,
) -> Result<Index, FetchError> {
    registry.ping().await?;
    let mut names: BTreeSet<_> =
        configured.iter().chain(&known.listed).chain(known.wanted.keys()).cloned().collect();
    let mut guesses = BTreeSet::new();
    if configured.is_empty() {
        guesses.extend(chart_name_in(root).map(str::to_owned));
        guesses.extend(catalogue(registry, root).await?);
    }
    guesses.retain(|guess| !names.contains(guess));
    names.extend(guesses.iter().cloned());

    let mut builder = Builder::default();
    let mut has_read_any = false;
    let mut deferred_error = None;
    let mut charts = stream::iter(names)
        .map(|name| async move {
            let drafts = versions_with_details(registry, root, &name, known.wanted.get(&name)).await;
            (name, drafts)
        })
        .buffered(CHARTS_AT_ONCE);
    while let Some((name, drafts)) = charts.next().await {
        let cause = LookupCause {
            is_configured: configured.contains(&name),
            was_listed: known.listed.contains(&name),
            is_guess: guesses.contains(&name),
        };
        let chart = match drafts {
            Ok(drafts) => {
                has_read_any = true;
                Ok(drafts)
            }
            Err(error) => match cause.error_handling(error.kind) {
                ErrorHandling::Ignore => continue,
                ErrorHandling::Skip => Err(error),
                ErrorHandling::SkipUnlessAllFail => Err(deferred_error.insert(error).clone()),
                ErrorHandling::Fail => return Err(error),
            },
        };
        builder = add_chart(builder, name, chart).await?;
    }
    match deferred_error {
        Some(error) if !has_read_any => Err(error),
        _ => Ok(builder.finish()),
    }
}

/// Lists one chart's versions, and nothing else.
pub(crate) async fn list_one(
    registry: &Registry<'_>,
    root: &Location,
    name: &str,
) -> Result<Index, FetchError> {
    let (_, drafts) = versions(registry, root, name).await?;
    Ok(add_chart(Builder::default(), name.to_owned(), Ok(drafts)).await?.finish())
}

/// Adds a chart's versions, or the error for which it is skipped. A chart may have very many versions.
async fn add_chart(
    mut builder: Builder,
    name: String,
    chart: Result<Vec<Draft>, FetchError>,
) -> Result<Builder, FetchError> {
    blocking(move || {
        match chart {
            Ok(drafts) => drafts.into_iter().try_for_each(|draft| builder.add(draft))?,
            Err(error) => builder.skip("", &error.message),
        }
        builder.end_chart(&name)?;
        Ok(builder)
    })
    .await
}

/// Whether this is one of the ways in which registries say that they have no such chart.
fn is_absence(error: &FetchError) -> bool {
    matches!(
        error.kind,
        FetchErrorKind::NotServed | FetchErrorKind::Unauthorized | FetchErrorKind::InvalidChart
    )
}

/// The chart's name, if the URL points at a single chart.
fn chart_name_in(root: &Location) -> Option<&str> {
    root.path().rsplit('/').next().filter(|name| !name.is_empty())
}

fn below(root: &Location, name: &str) -> String {
    format!("{}/{name}", root.path()).trim_start_matches('/').to_owned()
}

/// Lists the charts below `root` in the registry's catalogue. Registries without a catalogue answer with all kinds of
/// errors, so a failure counts as an empty one. No chart is lost, because those of the last sync are looked for anyway.
async fn catalogue(registry: &Registry<'_>, root: &Location) -> Result<Vec<String>, FetchError> {
    let paths = match registry.repositories().await {
        Err(error) if error.kind == FetchErrorKind::LimitExceeded => return Err(error),
        paths => paths.unwrap_or_default(),
    };
    let prefix = below(root, "");
    let names = paths.iter().filter_map(|path| path.strip_prefix(&prefix)).filter(|name| !name.contains('/'));
    Ok(names.map(str::to_owned).collect())
}

/// A chart's path in the registry, and those of its tags that are versions, newest first.
async fn versions(
    registry: &Registry<'_>,
    root: &Location,
    name: &str,
) -> Result<(String, Vec<Draft>), FetchError> {
    // Any other name could lead out of the repository's path, and take its credentials along.
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'_' | b'-'))
    };
    if !name.split('/').all(is_part) {
        return Err(FetchError::new(FetchErrorKind::InvalidChart, "no registry allows such a name"));
    }
    let at = |path: String| async {
        let tags = registry.tags(&path).await?;
        let reference = format!("oci://{}/{path}", root.authority());
        Ok::<_, FetchError>((path, blocking(move || drafts_of(&reference, &tags)).await))
    };
    if chart_name_in(root) != Some(name) {
        return at(below(root, name)).await;
    }
    // The URL may name the chart itself, or a folder that has a chart of its own name.
    match at(root.path().to_owned()).await {
        Ok((_, versions)) if versions.is_empty() => at(below(root, name)).await,
        Err(error) if is_absence(&error) => match at(below(root, name)).await {
            Err(other) if is_absence(&other) => Err(error),
            found => found,
        },
        found => found,
    }
}

/// One entry for each tag that is a version, newest first. `reference` is the chart's URL without a tag.
fn drafts_of(reference: &str, tags: &[String]) -> Vec<Draft> {
    let mut versions: Vec<_> = tags.iter().filter_map(|tag| version_of(tag)).collect();
    versions.sort_by(|a, b| compare(b, a));
    let draft = |version: &Version| {
        let version = version.original().to_owned();
        Draft { link: format!("{reference}:{version}"), version, ..Draft::default() }
    };
    versions.iter().map(draft).collect()
}

/// Floating tags such as `1.2` are not versions.
fn version_of(tag: &str) -> Option<Version> {
    let text = tag.replace('_', "+");
    Version::parse_strict(text.strip_prefix('v').unwrap_or(&text)).and_then(|_| Version::parse(&text)).ok()
}

/// A chart's versions, with details for the latest and for those that are `watched`.
async fn versions_with_details(
    registry: &Registry<'_>,
    root: &Location,
    name: &str,
    watched: Option<&BTreeSet<String>>,
) -> Result<Vec<Draft>, FetchError> {
    let (path, mut drafts) = versions(registry, root, name).await?;
    let latest = drafts.iter().position(|draft| is_stable(&draft.version)).unwrap_or_default();
    for (position, draft) in drafts.iter_mut().enumerate() {
        if position == latest || watched.is_some_and(|watched| watched.contains(&draft.version)) {
            match add_details(registry, &path, draft).await {
                // The tag was deleted during the sync. The other versions are still there.
                Err(error) if error.kind == FetchErrorKind::NotServed => {}
                // A tag that is not a chart rules out the name only if it is the latest and no Release asks for the
                // chart.
                Err(error)
                    if error.kind == FetchErrorKind::InvalidChart
                        && (position != latest || watched.is_some()) => {}
                other => other?,
            }
        }
    }
    Ok(drafts)
}

async fn add_details(registry: &Registry<'_>, path: &str, draft: &mut Draft) -> Result<(), FetchError> {
    let mut manifest = registry.manifest(path, &draft.version.replace('+', "_")).await?;
    let (Some(archive), Some(config)) = (manifest.archive(), Digest::parse(&manifest.config.digest)) else {
        return Err(FetchError::new(
            FetchErrorKind::InvalidChart,
            format!("{path}:{} is not a Helm chart", draft.version),
        ));
    };
    let config = registry.blob(path, config, MAX_DOCUMENT).await?;
    let config: Value = blocking(move || serde_json::from_slice(&config).unwrap_or_default()).await;
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    draft.digest = Some(archive);
    draft.created = manifest.annotations.remove("org.opencontainers.image.created").unwrap_or_default();
    draft.app_version = text(&config["appVersion"]);
    draft.about = About {
        description: text(&config["description"]),
        icon: text(&config["icon"]),
        home: text(&config["home"]),
        keywords: config["keywords"].as_array().into_iter().flatten().map(text).collect(),
        deprecated: config["deprecated"] == true,
    };
    Ok(())
}
