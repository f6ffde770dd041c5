//! The selector's rule for a Package.

use windlass_api::package::PackageSpec;

use super::inputs::source_not_found;
use super::{Candidate, CurrentVersions, SelectError, Selection, SourceState};
use crate::{Digest, SourceRef};

/// A Package holds one version, so a release that runs it never moves, whatever happens to the Package.
pub(super) fn select(
    source: &SourceRef,
    current: CurrentVersions<'_>,
    state: &SourceState<'_>,
) -> Result<Selection, SelectError> {
    let offered = offered(source, state);
    if let Some(deployed) = current.deployed {
        return Ok(match offered {
            Ok((_, digest)) if Some(digest) != Digest::parse(&deployed.digest) => {
                Selection::republished(deployed, source, digest, "push it as a new version")
            }
            _ => Selection::keep(deployed),
        });
    }
    let (spec, digest) = offered.map_err(|error| error.within(source))?;
    let candidate = Candidate {
        chart: spec.name.clone(),
        version: spec.version.clone(),
        digest: Some(digest),
        fallback: None,
        source: source.clone(),
    };
    if let SourceState::Package { invalid_credentials: Some(error), .. } = state
        && current.pending != Some(&candidate.origin(digest)?)
    {
        return Err(error.clone().within(source));
    }
    Ok(Selection::take(candidate))
}

fn offered<'a>(
    source: &SourceRef,
    state: &SourceState<'a>,
) -> Result<(&'a PackageSpec, Digest), SelectError> {
    match state {
        SourceState::Package { spec, .. } => {
            Ok((spec, Digest::parse(&spec.digest).ok_or_else(|| source_not_found(source))?))
        }
        SourceState::Unknown(error) => Err(error.clone()),
        SourceState::Index { .. } => Err(source_not_found(source)),
    }
}
