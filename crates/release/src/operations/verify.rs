//! Checking a stored release that we did not roll out against the live objects.

use std::collections::HashMap;
use std::sync::Arc;

use windlass_api::ReconcileError;

use crate::error::{Classify, ErrorClass};
use crate::managed_release::ManagedRelease;
use crate::objects::{Manifest, ReleaseContext, Target, Trust};
use crate::storage::StoredRelease;
use crate::together;

/// The result of a comparison that could be carried out.
pub(crate) enum Verified<T> {
    Match(T),
    /// How the two differ. The text is not masked yet.
    Mismatch(String),
}

/// Compares the live objects with a stored release. An ignored field may differ only if the stored release has it as we
/// have `rendered` it.
pub(crate) async fn against_live(
    release: &mut ManagedRelease<'_>,
    stored: &Arc<StoredRelease>,
    rendered: Vec<Target>,
) -> Result<Verified<Manifest>, ReconcileError> {
    let context = release.context;
    let mismatch = |error: ReconcileError| match error.class() {
        ErrorClass::Unavailable => Err(error),
        _ => Ok(Verified::Mismatch(error.message)),
    };
    let manifest = match context.manifest(stored, &[], release.secrets).await {
        Ok(manifest) => manifest,
        Err(error) => return mismatch(error),
    };
    if let Err(error) = manifest.targets.iter().try_for_each(|target| context.admit(&target.address)) {
        return mismatch(error);
    }
    if let Some(error) = manifest.unserved.first() {
        return mismatch(error.clone());
    }
    let (unverified, manifest) =
        context.blocking(move |context| (unverified(context, &manifest.targets, &rendered), manifest)).await;
    let checks = unverified.iter().map(|&(index, trust)| context.drift(&manifest.targets[index], trust));
    for (&(index, _), drift) in unverified.iter().zip(together(checks.collect()).await) {
        match drift.map(|drift| drift.describe(&manifest.targets[index].address)) {
            Ok(None) => {}
            Ok(Some(why)) => return Ok(Verified::Mismatch(why)),
            // A mismatch leads to an upgrade, and a right that is missing for now is no reason to restart pods.
            Err(error) if error.transient && release.state.history.is_empty() => return Err(error),
            Err(error) => return mismatch(error),
        }
    }
    Ok(Verified::Match(manifest))
}

/// The indices of the stored objects that have to be compared with live ones, and how far each is trusted.
fn unverified(context: &ReleaseContext, stored: &[Target], rendered: &[Target]) -> Vec<(usize, Trust)> {
    let rendered: HashMap<_, _> = rendered.iter().map(|ours| (&ours.address, &ours.body)).collect();
    let trust = |target: &Target| match rendered.get(&target.address) {
        // Our own render verifies an object as well as the live one does.
        Some(ours) if context.policy.owns_unmanaged_release && **ours == target.body => None,
        Some(ours) if context.policy.agree_where_ignored(&target.body, ours) => Some(Trust::IgnoredFields),
        _ => Some(Trust::None),
    };
    stored.iter().enumerate().filter_map(|(index, target)| Some((index, trust(target)?))).collect()
}
