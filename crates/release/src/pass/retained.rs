//! The list of retained objects: adding to it, and taking objects back.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;
use windlass_api::release::{Retained, Revision};
use windlass_api::{Reason, ReconcileError};
use windlass_cluster::{Address, Object, Severity};

use super::Pass;
use crate::objects::ownership::Ownership;
use crate::objects::{Departure, Disposal, Key, Manifest, stateful_set};
use crate::outcome::some_of;

/// No watch follows a retained object, so the list is checked at most this often.
const RECHECK: Duration = Duration::from_mins(1);
/// How many objects a message names.
pub(super) const NAMED: usize = 30;

impl Pass<'_> {
    /// Moves an object from the inventory to the list.
    pub(super) async fn retain(
        &mut self,
        entry: &Revision,
        address: &Address,
        live: &Value,
    ) -> Result<(), ReconcileError> {
        self.site.disown(address).await?;
        let key = Key::of(address);
        if !self.site.name.could_have_retained(live) {
            self.site.mark_as_retained(&key, live.uid()).await;
        }
        self.list_as_retained(&key, live.uid(), entry.revision, None);
        self.strike_off(&key);
        Ok(())
    }

    /// Lists claims that no manifest had. `owner` is the object that made them, if that goes.
    pub(super) async fn retain_claims(
        &mut self,
        revision: u32,
        claims: Vec<(Key, String)>,
        owner: Option<&Key>,
    ) {
        for (claim, uid) in claims {
            if self.state.retained.iter().all(|listed| listed.uid != uid) {
                self.site.mark_as_retained(&claim, &uid).await;
            }
            self.list_as_retained(&claim, &uid, revision, owner);
        }
    }

    pub(super) fn list_as_retained(&mut self, key: &Key, uid: &str, revision: u32, owner: Option<&Key>) {
        let retained = &mut self.state.retained;
        let object = key.entry();
        retained.retain(|earlier| earlier.object != object || earlier.uid == uid);
        if retained.iter().all(|earlier| earlier.object != object) {
            retained.push(Retained { object, uid: uid.to_owned(), revision, owner: owner.map(Key::entry) });
        }
    }

    /// Takes off the list what a new revision has again.
    pub(super) fn take_back(&mut self, manifest: &Manifest, shipped: &BTreeSet<Key>) {
        self.state.retained.retain(|retained| !comes_back(retained, manifest, shipped));
    }

    /// Records an Event for what a revision has retained.
    pub(super) async fn announce_retained(&self, entry: &Revision) {
        let new: Vec<_> =
            self.state.retained.iter().filter(|object| object.revision == entry.revision).collect();
        if !new.is_empty() {
            let message = format!(
                "revision {} no longer has these, which are retained for the sake of their data: {}",
                entry.revision,
                some_of(&new, NAMED, ", ")
            );
            self.record_event(Severity::Warning, Reason::Retained, &message).await;
        }
    }

    /// Status goes with its resource, so the record of a revision that has succeeded gets a copy of the list.
    pub(super) async fn copy_retained_to_record(&mut self, entry: &Revision) -> Result<(), ReconcileError> {
        let retained = self.state.retained.clone();
        let record = self.record_of(entry).await?;
        if record.marks.as_ref().is_none_or(|marks| marks.retained == retained) {
            return Ok(());
        }
        self.rewrite(entry, |record| record.marks_mut().retained = retained).await
    }

    /// The list, with what the release had retained under an earlier resource, as after a rename. Anyone who may edit
    /// Secrets could have added to that copy, so each object's own metadata must name the release.
    pub(super) async fn retained_with_inherited(&mut self) -> Result<Vec<Retained>, ReconcileError> {
        let mut list = self.state.retained.clone();
        let newest = self.memory.storage.newest().filter(|_| self.state.history.is_empty());
        let Some(revision) = newest.map(|head| head.revision) else { return Ok(list) };
        let record = self.memory.storage.read(&self.site, revision).await?;
        for retained in record.iter().flat_map(|record| &record.marks).flat_map(|marks| &marks.retained) {
            let found = match self.find_retained(retained).await {
                Err(fault) if fault.reason == Reason::ApiUnavailable => return Err(fault),
                found => found.unwrap_or_default(),
            };
            if found.is_some_and(|(_, live)| self.site.name.could_have_retained(&live))
                && !list.contains(retained)
            {
                list.push(retained.clone());
            }
        }
        Ok(list)
    }

    /// Lists the claims that stay when these objects are deleted, and that nothing would tell from others afterwards.
    pub(super) async fn retain_claims_of(
        &mut self,
        leaving: &[Key],
        revision: u32,
    ) -> Result<(), ReconcileError> {
        let sets: Vec<_> = leaving.iter().filter(|key| key.is_stateful_set()).cloned().collect();
        for Departure { key, disposal, leaves } in self.site.departures(&sets, &[], &BTreeSet::new()).await? {
            if matches!(disposal, Disposal::Remove(_)) {
                self.retain_claims(revision, leaves, Some(&key)).await;
            }
        }
        Ok(())
    }

    /// Takes off the list what has been deleted by other means, or adopted by another release.
    pub(super) async fn check_retained(&mut self) {
        if self.memory.retained_checked.is_some_and(|checked| self.site.clock.since(checked) < RECHECK) {
            return;
        }
        for retained in self.state.retained.clone() {
            if matches!(self.find_retained(&retained).await, Ok(None)) {
                self.state.retained.retain(|other| *other != retained);
            }
            self.memory.retained_checked = Some(self.site.clock.instant());
        }
    }

    pub(super) async fn find_retained(
        &self,
        retained: &Retained,
    ) -> Result<Option<(Address, Value)>, ReconcileError> {
        let Some(key) = Key::parse(&retained.object) else { return Ok(None) };
        let Some(address) = self.site.locate(&key).await? else { return Ok(None) };
        let live = self.site.get(&address).await?.filter(|live| {
            live.uid() == retained.uid
                && !live.is_terminating()
                && !matches!(self.site.name.ownership(live), Ownership::Other(_))
        });
        Ok(live.map(|live| (address, live)))
    }
}

/// Whether a revision has a retained object again. `shipped` are its hooks and the objects of `crds/`.
pub(super) fn comes_back(retained: &Retained, manifest: &Manifest, shipped: &BTreeSet<Key>) -> bool {
    let is_present = |entry: &str| {
        Key::parse(entry).is_some_and(|key| manifest.keys.contains(&key) || shipped.contains(&key))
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
