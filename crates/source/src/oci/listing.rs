//! Builds an index from a registry's tags. No archive is pulled, and only a few manifests of each chart are.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use serde_json::Value;
use windlass_template::semver::Version;

use super::{MAX_DOCUMENT, Registry};
use crate::error::{FetchError, FetchErrorKind};
use crate::index::{About, Builder, Draft, compare, is_stable};
use crate::{Digest, Index, Known, Location};

const CHARTS_AT_ONCE: usize = 4;

/// Why a sync looks for a chart name. If no field is set, the only cause is that a Release asks for the chart.
#[derive(Clone, Copy)]
struct Grounds {
    is_configured: bool,
    was_listed: bool,
    /// Only the URL or the registry's catalogue suggests it.
    is_guess: bool,
}

/// What a sync does when one chart cannot be read.
enum Consequence {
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

impl Grounds {
    fn consequence(self, kind: FetchErrorKind) -> Consequence {
        match kind {
            FetchErrorKind::InvalidIndex => Consequence::SkipUnlessAllFail,
            // Many registries answer 401 for a name that they lack, so only a configured name fails the sync.
            FetchErrorKind::Unauthorized if self.is_configured => Consequence::Fail,
            // A chart that was listed before and is refused now may have been deleted.
            FetchErrorKind::Unauthorized | FetchErrorKind::InvalidChart if self.was_listed => {
                Consequence::SkipUnlessAllFail
            }
            FetchErrorKind::Unauthorized | FetchErrorKind::InvalidChart if self.is_guess => {
                Consequence::Ignore
            }
            FetchErrorKind::NotServed if !self.is_configured => Consequence::Ignore,
            FetchErrorKind::Unauthorized | FetchErrorKind::InvalidChart | FetchErrorKind::NotServed => {
                Consequence::Skip
            }
            _ => Consequence::Fail,
        }
    }
}

/// Lists the chart at `root`, and those directly below it that are `configured`, known, wanted or in the registry's
/// catalogue.
pub(crate) async fn list(
    registry: &Registry<'_>,
    root: &Location,
    configured: &[String],
    known: &Known,
) -> Result<Index, FetchError> {
    registry.greet().await?;
    let mut names: BTreeSet<_> =
        configured.iter().chain(&known.listed).chain(known.wanted.keys()).cloned().collect();
    let mut guesses = BTreeSet::new();
    if configured.is_empty() {
        guesses.extend(own_name(root).map(str::to_owned));
        guesses.extend(catalogue(registry, root).await?);
    }
    guesses.retain(|guess| !names.contains(guess));
    names.extend(guesses.iter().cloned());

    let mut builder = Builder::default();
    let mut has_read_any = false;
    let mut suspicion = None;
    let mut charts = stream::iter(names)
        .map(|name| async move {
            let drafts = described(registry, root, &name, known.wanted.get(&name)).await;
            (name, drafts)
        })
        .buffered(CHARTS_AT_ONCE);
    while let Some((name, drafts)) = charts.next().await {
        let grounds = Grounds {
            is_configured: configured.contains(&name),
            was_listed: known.listed.contains(&name),
            is_guess: guesses.contains(&name),
        };
        match drafts {
            Ok(drafts) => {
                has_read_any = true;
                drafts.into_iter().try_for_each(|draft| builder.add(draft))?;
            }
            Err(fault) => match grounds.consequence(fault.kind) {
                Consequence::Ignore => {}
                Consequence::Skip => builder.skip("", &fault.message),
                Consequence::SkipUnlessAllFail => {
                    builder.skip("", &fault.message);
                    suspicion = Some(fault);
                }
                Consequence::Fail => return Err(fault),
            },
        }
        builder.end_chart(&name)?;
    }
    match suspicion {
        Some(fault) if !has_read_any => Err(fault),
        _ => Ok(builder.finish()),
    }
}

/// Lists one chart's versions, and nothing else.
pub(crate) async fn list_one(
    registry: &Registry<'_>,
    root: &Location,
    name: &str,
) -> Result<Index, FetchError> {
    let (path, versions) = versions(registry, root, name).await?;
    let mut builder = Builder::default();
    versions.iter().try_for_each(|version| builder.add(draft(root, &path, version)))?;
    builder.end_chart(name)?;
    Ok(builder.finish())
}

/// Whether this is one of the ways in which registries say that they have no such chart.
fn is_absence(fault: &FetchError) -> bool {
    matches!(
        fault.kind,
        FetchErrorKind::NotServed | FetchErrorKind::Unauthorized | FetchErrorKind::InvalidChart
    )
}

/// The chart's name, if the URL points at a single chart.
fn own_name(root: &Location) -> Option<&str> {
    root.path().rsplit('/').next().filter(|name| !name.is_empty())
}

fn below(root: &Location, name: &str) -> String {
    format!("{}/{name}", root.path()).trim_start_matches('/').to_owned()
}

/// Lists the charts below `root` in the registry's catalogue. Registries without a catalogue answer with all kinds of
/// errors, so a failure counts as an empty one. No chart is lost, because those of the last sync are looked for anyway.
async fn catalogue(registry: &Registry<'_>, root: &Location) -> Result<Vec<String>, FetchError> {
    let paths = match registry.repositories().await {
        Err(fault) if fault.kind == FetchErrorKind::LimitExceeded => return Err(fault),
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
) -> Result<(String, Vec<Version>), FetchError> {
    // Any other name could lead out of the repository's path, and take its credentials along.
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'_' | b'-'))
    };
    if !name.split('/').all(is_part) {
        return Err(FetchError::new(FetchErrorKind::InvalidChart, "no registry allows such a name"));
    }
    let at = |path: String| async {
        let mut versions: Vec<_> =
            registry.tags(&path).await?.iter().filter_map(|tag| version_of(tag)).collect();
        versions.sort_by(|a, b| compare(b, a));
        Ok::<_, FetchError>((path, versions))
    };
    if own_name(root) != Some(name) {
        return at(below(root, name)).await;
    }
    // The URL may name the chart itself, or a folder that has a chart of its own name.
    match at(root.path().to_owned()).await {
        Ok((_, versions)) if versions.is_empty() => at(below(root, name)).await,
        Err(fault) if is_absence(&fault) => match at(below(root, name)).await {
            Err(other) if is_absence(&other) => Err(fault),
            found => found,
        },
        found => found,
    }
}

/// Floating tags such as `1.2` are not versions.
fn version_of(tag: &str) -> Option<Version> {
    let text = tag.replace('_', "+");
    Version::parse_strict(text.strip_prefix('v').unwrap_or(&text)).and_then(|_| Version::parse(&text)).ok()
}

fn draft(root: &Location, path: &str, version: &Version) -> Draft {
    let version = version.original().to_owned();
    Draft { link: format!("oci://{}/{path}:{version}", root.authority()), version, ..Draft::default() }
}

/// A chart's versions, with details for the latest and for those that are `watched`.
async fn described(
    registry: &Registry<'_>,
    root: &Location,
    name: &str,
    watched: Option<&BTreeSet<String>>,
) -> Result<Vec<Draft>, FetchError> {
    let (path, versions) = versions(registry, root, name).await?;
    let mut drafts: Vec<_> = versions.iter().map(|version| draft(root, &path, version)).collect();
    let latest = drafts.iter().position(|draft| is_stable(&draft.version)).unwrap_or_default();
    for (place, draft) in drafts.iter_mut().enumerate() {
        if place == latest || watched.is_some_and(|watched| watched.contains(&draft.version)) {
            match add_details(registry, &path, draft).await {
                // The tag was deleted during the sync. The other versions are still there.
                Err(fault) if fault.kind == FetchErrorKind::NotServed => {}
                // A tag that is not a chart rules out the name only if it is the latest and no Release asks for the
                // chart.
                Err(fault)
                    if fault.kind == FetchErrorKind::InvalidChart
                        && (place != latest || watched.is_some()) => {}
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
    let config: Value = serde_json::from_slice(&config).unwrap_or_default();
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
