//! Tracks optional `valuesFrom` entries. If one disappears while it is in use, the release stays as it is, because a
//! deleted Secret is not a request to drop its values.

use serde_json::Value;
use windlass_api::release::ValuesSource;
use windlass_api::{Reason, ReconcileError, Release};

use crate::values::{content, key_of};

/// The optional sources that have values, in the form that status lists them. `found` has the object at each source's
/// address.
pub fn in_use(release: &Release, found: &[Option<Value>]) -> Vec<String> {
    sources(release, found).filter(|(_, has_values)| *has_values).map(|(source, _)| entry(source)).collect()
}

/// Fails if a source that status lists as in use has vanished, and the spec has not changed since.
pub fn check(release: &Release, found: &[Option<Value>]) -> Result<(), ReconcileError> {
    let Some(status) = &release.status else { return Ok(()) };
    if status.observed_generation != release.metadata.generation || status.state.history.is_empty() {
        return Ok(());
    }
    let has_vanished = |(source, has_values): &(&ValuesSource, bool)| {
        !has_values && status.values_from.optional.contains(&entry(source))
    };
    let Some((source, _)) = sources(release, found).find(has_vanished) else { return Ok(()) };
    let message = format!(
        "the optional values in {:?} {}, key {}, were in use and have vanished, so the release stays as it is",
        source.kind,
        source.name,
        key_of(source)
    );
    Err(ReconcileError::terminal(Reason::ValuesVanished, message))
}

/// Whether any optional source has no values.
pub fn any_is_missing(release: &Release, found: &[Option<Value>]) -> bool {
    sources(release, found).any(|(_, has_values)| !has_values)
}

fn sources<'a>(
    release: &'a Release,
    found: &'a [Option<Value>],
) -> impl Iterator<Item = (&'a ValuesSource, bool)> {
    let optional = release.spec.values_from.iter().zip(found).filter(|(source, _)| source.optional);
    optional.map(|(source, object)| {
        (source, object.as_ref().and_then(|object| content(object, source.kind, key_of(source))).is_some())
    })
}

fn entry(source: &ValuesSource) -> String {
    format!("{:?}/{}/{}", source.kind, source.name, key_of(source))
}
