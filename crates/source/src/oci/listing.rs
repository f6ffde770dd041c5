//! Makes an index of a registry, from its tags. No archive is pulled, and only a few manifests of each chart.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;
use windlass_api::{Fault, Reason};
use windlass_template::semver::Version;

use super::{MAX_DOCUMENT, Registry};
use crate::index::{About, Builder, Draft, compare, is_stable};
use crate::{Digest, Index, Known, Location};

const CHARTS_AT_ONCE: usize = 4;

/// Lists the chart at `root`, and those directly below it that are `configured`, known, wanted or in the registry's
/// catalogue.
pub(crate) async fn list(
    registry: &Registry<'_>,
    root: &Location,
    configured: &[String],
    known: &Known,
) -> Result<Index, Fault> {
    registry.greet().await?;
    let mut names: BTreeSet<_> =
        configured.iter().chain(&known.listed).chain(known.wanted.keys()).cloned().collect();
    let mut guesses = BTreeSet::new();
    if configured.is_empty() {
        guesses.extend(own_name(root).map(str::to_owned));
        guesses.extend(catalogue(registry, root).await?);
    }
    guesses.retain(|guess| names.insert(guess.clone()));

    let (mut builder, mut has_read_any, mut refusal) = (Builder::default(), false, None);
    let mut charts = stream::iter(names)
        .map(|name| async move {
            let versions = described(registry, root, &name, known.wanted.get(&name)).await;
            Ok::<_, Fault>((name, versions))
        })
        .buffered(CHARTS_AT_ONCE);
    while let Some((name, versions)) = charts.try_next().await? {
        match versions {
            Ok(drafts) => {
                has_read_any = true;
                drafts.into_iter().try_for_each(|draft| builder.add(draft))?;
            }
            // Many registries answer 401 for a name that they lack, and one mistyped name must not fail the rest.
            Err(fault)
                if !is_absence(&fault)
                    || (fault.reason == Reason::Unauthorized && configured.contains(&name)) =>
            {
                return Err(fault);
            }
            Err(fault) if fault.reason != Reason::NotServed && known.listed.contains(&name) => {
                builder.skip("", &fault.message);
                refusal = Some(fault);
            }
            Err(_) if guesses.contains(&name) => {}
            Err(fault) if fault.reason == Reason::NotServed && !configured.contains(&name) => {}
            Err(fault) => builder.skip("", &fault.message),
        }
        builder.end_chart(&name)?;
    }
    // One chart that is refused now may have been deleted. If all are, the login has lost its rights.
    refusal.filter(|_| !has_read_any).map_or(Ok(builder.finish()), Err)
}

/// Lists one chart's versions, and nothing else.
pub(crate) async fn list_one(registry: &Registry<'_>, root: &Location, name: &str) -> Result<Index, Fault> {
    let (path, versions) = versions(registry, root, name).await?;
    let mut builder = Builder::default();
    versions.iter().try_for_each(|version| builder.add(draft(root, &path, version)))?;
    builder.end_chart(name)?;
    Ok(builder.finish())
}

fn is_absence(fault: &Fault) -> bool {
    matches!(fault.reason, Reason::NotServed | Reason::Unauthorized | Reason::InvalidChart)
}

/// The name that the chart has if the URL names one.
fn own_name(root: &Location) -> Option<&str> {
    root.path().rsplit('/').next().filter(|name| !name.is_empty())
}

fn below(root: &Location, name: &str) -> String {
    format!("{}/{name}", root.path()).trim_start_matches('/').to_owned()
}

/// Registries that lack a catalogue say so in every way that there is, so a failure counts as having none.
/// Nothing is lost by that: the charts of the last sync are looked for anyway.
async fn catalogue(registry: &Registry<'_>, root: &Location) -> Result<Vec<String>, Fault> {
    let paths = match registry.repositories().await {
        Err(fault) if fault.reason == Reason::LimitExceeded => return Err(fault),
        paths => paths.unwrap_or_default(),
    };
    let prefix = below(root, "");
    let names = paths.iter().filter_map(|path| path.strip_prefix(&prefix)).filter(|name| !name.contains('/'));
    Ok(names.map(str::to_owned).collect())
}

/// Where a chart is, and those of its tags that are versions, newest first.
async fn versions(
    registry: &Registry<'_>,
    root: &Location,
    name: &str,
) -> Result<(String, Vec<Version>), Fault> {
    // Anything else could lead out of the repository's path, with its credentials.
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'_' | b'-'))
    };
    if !name.split('/').all(is_part) {
        return Err(Fault::lasting(Reason::InvalidChart, "no registry allows such a name"));
    }
    let at = |path: String| async {
        let mut versions: Vec<_> =
            registry.tags(&path).await?.iter().filter_map(|tag| version_of(tag)).collect();
        versions.sort_by(|a, b| compare(b, a));
        Ok::<_, Fault>((path, versions))
    };
    if own_name(root) != Some(name) {
        return at(below(root, name)).await;
    }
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
) -> Result<Vec<Draft>, Fault> {
    let (path, versions) = versions(registry, root, name).await?;
    let mut drafts: Vec<_> = versions.iter().map(|version| draft(root, &path, version)).collect();
    let latest = drafts.iter().position(|draft| is_stable(&draft.version)).unwrap_or_default();
    for (place, draft) in drafts.iter_mut().enumerate() {
        if place == latest || watched.is_some_and(|watched| watched.contains(&draft.version)) {
            match add_details(registry, &path, draft).await {
                // The tag went while we looked. The other versions are still there.
                Err(fault) if fault.reason == Reason::NotServed => {}
                Err(fault)
                    if fault.reason == Reason::InvalidChart && (place != latest || watched.is_some()) => {}
                other => other?,
            }
        }
    }
    Ok(drafts)
}

async fn add_details(registry: &Registry<'_>, path: &str, draft: &mut Draft) -> Result<(), Fault> {
    let mut manifest = registry.manifest(path, &draft.version.replace('+', "_")).await?;
    let (Some(archive), Some(config)) = (manifest.archive(), Digest::parse(&manifest.config.digest)) else {
        return Err(Fault::lasting(
            Reason::InvalidChart,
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
