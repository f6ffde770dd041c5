//! The list of retained objects: those that a release no longer has, and that stay because they hold data.

use std::collections::BTreeSet;

use serde_json::Value;
use windlass_api::ReconcileError;
use windlass_api::release::{Retained, Revision, State};
use windlass_cluster::{Address, Object};

use crate::error::{Classify, ErrorClass};
use crate::managed_release::ManagedRelease;
use crate::objects::ownership::Ownership;
use crate::objects::{Departure, Disposal, Key, Manifest, ReleaseContext, stateful_set};

/// How many retained objects a message names.
pub(crate) const MAX_NAMED: usize = 30;

/// Adds an object to the list, in place of any earlier object of the same name. `owner` is the object that made it.
pub(crate) fn insert(state: &mut State, key: &Key, uid: &str, revision: u32, owner: Option<&Key>) {
    let object = key.entry();
    state.retained.retain(|earlier| earlier.object != object || earlier.uid == uid);
    if state.retained.iter().all(|earlier| earlier.object != object) {
        state.retained.push(Retained { object, uid: uid.to_owned(), revision, owner: owner.map(Key::entry) });
    }
}

/// Moves an object from the inventory to the list.
pub(crate) async fn add_object(
    release: &mut ManagedRelease<'_>,
    entry: &Revision,
    address: &Address,
    live: &Value,
) -> Result<(), ReconcileError> {
    let context = release.context;
    context.disown(address).await?;
    let key = Key::of(address);
    if !context.name.could_have_retained(live) {
        context.annotate_as_retained(&key, live.uid()).await;
    }
    insert(&mut release.state, &key, live.uid(), entry.revision, None);
    release.remove_from_inventory([&key]);
    Ok(())
}

/// Lists claims that no manifest had, each given with its UID. `owner` is the object that made them, if it is deleted.
pub(crate) async fn add_claims(
    release: &mut ManagedRelease<'_>,
    revision: u32,
    claims: Vec<(Key, String)>,
    owner: Option<&Key>,
) {
    for (claim, uid) in claims {
        if release.state.retained.iter().all(|listed| listed.uid != uid) {
            release.context.annotate_as_retained(&claim, &uid).await;
        }
        insert(&mut release.state, &claim, &uid, revision, owner);
    }
}

/// Lists the claims that stay when the `leaving` StatefulSets are deleted. Afterwards nothing would identify them.
pub(crate) async fn add_claims_of(
    release: &mut ManagedRelease<'_>,
    leaving: &[Key],
    revision: u32,
) -> Result<(), ReconcileError> {
    let sets: Vec<_> = leaving.iter().filter(|key| key.is_stateful_set()).cloned().collect();
    for Departure { key, disposal, leaves } in
        release.context.departures(&sets, &[], &BTreeSet::new()).await?
    {
        if matches!(disposal, Disposal::Remove(_)) {
            add_claims(release, revision, leaves, Some(&key)).await;
        }
    }
    Ok(())
}

/// Takes the objects that a new revision has again off the list.
pub(crate) fn remove_returning(state: &mut State, manifest: &Manifest, outside_manifest: &BTreeSet<Key>) {
    state.retained.retain(|retained| !is_returning(retained, manifest, outside_manifest));
}

/// Whether a revision has a retained object again. `outside_manifest` holds its hooks and the objects of `crds/`.
pub(crate) fn is_returning(
    retained: &Retained,
    manifest: &Manifest,
    outside_manifest: &BTreeSet<Key>,
) -> bool {
    let is_present = |entry: &str| {
        Key::parse(entry).is_some_and(|key| manifest.keys.contains(&key) || outside_manifest.contains(&key))
    };
    let is_claim_of_set = |claim: Key| {
        let mut sets = manifest.targets.iter().filter(|set| set.address.namespace == claim.namespace);
        claim.is_claim()
            && sets.any(|set| {
                stateful_set::ordinal_of(&claim.name, &set.body)
                    .is_some_and(|ordinal| stateful_set::ordinals(&set.body).contains(&ordinal))
            })
    };
    is_present(&retained.object)
        || retained.owner.as_deref().is_some_and(is_present)
        || Key::parse(&retained.object).is_some_and(is_claim_of_set)
}

/// The list, together with what the release retained under an earlier resource, as after a rename. That part is read
/// from a release Secret, which is not trusted, so each object's own metadata must name the release.
pub(crate) async fn with_inherited(
    release: &mut ManagedRelease<'_>,
) -> Result<Vec<Retained>, ReconcileError> {
    let context = release.context;
    let mut list = release.state.retained.clone();
    let newest = release.storage.newest().filter(|_| release.state.history.is_empty());
    let Some(revision) = newest.map(|secret| secret.revision) else { return Ok(list) };
    let stored = release.storage.read(context, revision).await?;
    for retained in stored.iter().flat_map(|stored| &stored.windlass).flat_map(|windlass| &windlass.retained)
    {
        let found = match find(context, retained).await {
            Err(error) if error.class() == ErrorClass::Unavailable => return Err(error),
            found => found.unwrap_or_default(),
        };
        if found.is_some_and(|(_, live)| context.name.could_have_retained(&live)) && !list.contains(retained)
        {
            list.push(retained.clone());
        }
    }
    Ok(list)
}

/// Reads a retained object, unless it has been deleted, replaced, or adopted by another release.
pub(crate) async fn find(
    context: &ReleaseContext,
    retained: &Retained,
) -> Result<Option<(Address, Value)>, ReconcileError> {
    let Some(key) = Key::parse(&retained.object) else { return Ok(None) };
    let Some(address) = context.locate(&key).await? else { return Ok(None) };
    let live = context.get(&address).await?.filter(|live| {
        live.uid() == retained.uid
            && !live.is_terminating()
            && !matches!(context.name.ownership(live), Ownership::Other(_))
    });
    Ok(live.map(|live| (address, live)))
}
