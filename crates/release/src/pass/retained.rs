//! The list of retained objects: adding to it, taking objects back, and deleting them when a person asks.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Pod;
use serde_json::Value;
use windlass_api::annotations::PRUNE;
use windlass_api::release::{Retained, Revision};
use windlass_api::{Fault, Reason};
use windlass_bundle::uninstall_rank;
use windlass_cluster::{Address, Object, Resource, Severity};

use super::{Pass, Step};
use crate::Asks;
use crate::objects::ownership::{Ownership, is_kept};
use crate::objects::{Departure, Disposal, Key, Manifest, defined_by, stateful_set};
use crate::outcome::some_of;
use crate::request::ONE_LIST;

/// No watch follows a retained object, so the list is checked at most this often.
const RECHECK: Duration = Duration::from_mins(1);
/// How many requests to prune are known again if they come back.
const REMEMBERED: usize = 10;
/// How many objects a message names.
pub(super) const NAMED: usize = 30;

impl Pass<'_> {
    /// Moves an object from the inventory to the list.
    pub(super) async fn retain(
        &mut self,
        entry: &Revision,
        address: &Address,
        uid: &str,
    ) -> Result<(), Fault> {
        self.site.disown(address).await?;
        let key = Key::of(address);
        self.list_as_retained(&key, uid, entry.revision, None);
        self.strike_off(&key);
        Ok(())
    }

    /// Lists claims that no manifest had. `owner` is the object that made them, if that goes.
    pub(super) fn retain_claims(&mut self, revision: u32, claims: Vec<(Key, String)>, owner: Option<&Key>) {
        for (claim, uid) in claims {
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

    /// Takes off the list what a new revision has again. `shipped` are its hooks and the objects of `crds/`.
    pub(super) fn take_back(&mut self, manifest: &Manifest, shipped: &BTreeSet<Key>) {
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
        self.state.retained.retain(|Retained { object, owner, .. }| {
            !is_present(object)
                && !owner.as_deref().is_some_and(is_present)
                && !Key::parse(object).is_some_and(is_claim_of_set)
        });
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
            self.announce(Severity::Warning, Reason::Retained, &message).await;
        }
    }

    /// Status goes with its resource, so the record of a revision that has succeeded gets a copy of the list.
    pub(super) async fn copy_retained_to_record(&mut self, entry: &Revision) -> Result<(), Fault> {
        let retained = self.state.retained.clone();
        let record = self.record_of(entry).await?;
        if record.marks.as_ref().is_none_or(|marks| marks.retained == retained) {
            return Ok(());
        }
        self.rewrite(entry, |record| record.marks_mut().retained = retained).await
    }

    /// Lists what the release had retained under an earlier resource, as after a rename or a restore from backup.
    /// Anyone who may edit Secrets could have added to that copy, so an object must also look like the release's.
    pub(super) async fn inherit_retained(&mut self) -> Result<(), Fault> {
        let newest = self.memory.ledger.newest().filter(|_| self.state.history.is_empty());
        let Some(revision) = newest.map(|head| head.revision) else { return Ok(()) };
        let record = self.memory.ledger.read(&self.site, revision).await?;
        for retained in record.iter().flat_map(|record| &record.marks).flat_map(|marks| &marks.retained) {
            let Some(key) = Key::parse(&retained.object) else { continue };
            let is_claim_here = key.is_claim() && key.namespace == self.site.name.namespace;
            if !self.state.retained.contains(retained)
                && (is_claim_here || self.site.bears_our_marks(&key).await?)
            {
                self.state.retained.push(retained.clone());
            }
        }
        Ok(())
    }

    /// Lists the claims that stay when these objects are deleted, and that nothing would tell from others afterwards.
    pub(super) async fn retain_claims_of(&mut self, leaving: &[Key], revision: u32) -> Result<(), Fault> {
        let sets: Vec<_> = leaving.iter().filter(|key| key.is_stateful_set()).cloned().collect();
        for Departure { key, disposal, leaves } in self.site.departures(&sets, &[], &BTreeSet::new()).await? {
            if matches!(disposal, Disposal::Remove(_)) {
                self.retain_claims(revision, leaves, Some(&key));
            }
        }
        Ok(())
    }

    /// Takes off the list what has been deleted by other means, or adopted by another release.
    pub(super) async fn check_retained(&mut self) {
        if self.memory.retained_checked.is_some_and(|checked| checked.elapsed() < RECHECK) {
            return;
        }
        for retained in self.state.retained.clone() {
            if matches!(self.find_retained(&retained).await, Ok(None)) {
                self.state.retained.retain(|other| *other != retained);
            }
            self.memory.retained_checked = Some(Instant::now());
        }
    }

    async fn find_retained(&self, retained: &Retained) -> Result<Option<(Address, Value)>, Fault> {
        let Some(key) = Key::parse(&retained.object) else { return Ok(None) };
        let Some(address) = self.site.locate(&key).await? else { return Ok(None) };
        let live = self.site.get(&address).await?.filter(|live| {
            live.uid() == retained.uid
                && !live.is_terminating()
                && !matches!(self.site.name.ownership(live), Ownership::Other(_))
        });
        Ok(live.map(|live| (address, live)))
    }

    pub(super) async fn prune_as_asked(&mut self) -> Result<Step, Fault> {
        let request = self.asks.prune.clone().unwrap_or_default();
        let mut retained = self.state.retained.clone();
        let mut refusals = Vec::new();
        if request.starts_with(ONE_LIST) && !request.starts_with(&Asks::prune_of(&retained)) {
            refusals.push("the list of retained objects has changed since it was read".to_owned());
            retained.clear();
        }
        retained.sort_by(|a, b| uninstall_rank(a.kind()).cmp(&uninstall_rank(b.kind())));
        let mut deleted = Vec::new();
        for object in retained {
            match self.delete_retained(&object).await {
                Ok(()) => deleted.push(object),
                Err(fault) if self.may_pass(&fault) => return Err(fault),
                Err(fault) => refusals.push(fault.message),
            }
        }
        if !deleted.is_empty() {
            let message = format!("deleted {}", some_of(&deleted, NAMED, ", "));
            self.announce(Severity::Normal, Reason::Pruned, &message).await;
        }
        if !refusals.is_empty() {
            self.announce(Severity::Warning, Reason::PruneRefused, &some_of(&refusals, 10, "\n")).await;
        }
        self.state.retained.retain(|object| !deleted.contains(object));
        self.note_prune_handled(request);
        Ok(Step::Again)
    }

    /// A request that comes with a new spec is from a file. It may be an old export that is meant to bring data back.
    pub(super) async fn refuse_prune_from_file(&mut self) {
        let is_unseen =
            |request: &String| !request.starts_with(ONE_LIST) && !self.state.handled.prune.contains(request);
        let Some(request) =
            self.asks.prune.clone().filter(|request| self.asks.respecified && is_unseen(request))
        else {
            return;
        };
        self.note_prune_handled(request);
        if !self.state.retained.is_empty() {
            let message = format!(
                "nothing is deleted, since {PRUNE} came with a change to the spec: give it a new value"
            );
            self.announce(Severity::Warning, Reason::PruneRefused, &message).await;
        }
    }

    fn note_prune_handled(&mut self, request: String) {
        let handled = &mut self.state.handled.prune;
        handled.push(request);
        handled.drain(..handled.len().saturating_sub(REMEMBERED));
    }

    async fn delete_retained(&self, retained: &Retained) -> Result<(), Fault> {
        let Some((address, live)) = self.find_retained(retained).await? else { return Ok(()) };
        // In a release that is in steps, the annotation only says what an uninstall does.
        let objection = if is_kept(&live) && !self.site.policy.in_steps {
            Some("it is marked helm.sh/resource-policy: keep".to_owned())
        } else {
            self.user_of(&live).await?.map(|user| format!("{user} still needs it"))
        };
        match objection {
            Some(why) => {
                Err(Fault::lasting(Reason::PruneRefused, format!("{address} is not deleted: {why}")))
            }
            None => self.site.delete(&address, &live).await,
        }
    }

    /// Something that is running, or is the release's, and would be deleted with a retained object or lose its data.
    async fn user_of(&self, live: &Value) -> Result<Option<String>, Fault> {
        let name = live.name();
        let listed =
            |uses: &dyn Fn(&Key) -> bool| self.inventory().into_iter().find(uses).map(|key| key.to_string());
        let homes = [
            &self.site.name.namespace,
            &self.site.name.storage_namespace,
            &self.site.owner.address.namespace,
        ];
        Ok(match (live.group(), live.kind()) {
            ("", "Namespace") if homes.iter().any(|home| *home == name) => Some("the release".to_owned()),
            ("", "Namespace") => listed(&|key| key.namespace == name),
            ("", "PersistentVolume") => {
                let claim = &live["spec"]["claimRef"];
                listed(&|key| {
                    key.is_claim() && claim["namespace"] == key.namespace && claim["name"] == key.name
                })
            }
            ("", "PersistentVolumeClaim") => self.pod_mounting(live).await?,
            _ => listed(&|key| defined_by(live).any(|kind| kind.group == key.group && kind.kind == key.kind)),
        })
    }

    async fn pod_mounting(&self, claim: &Value) -> Result<Option<String>, Fault> {
        let resource = Resource::of::<Pod>();
        let pods = match self.site.actor.list(&resource, claim.namespace(), "").await {
            Err(error) if error.is_forbidden() => {
                self.site.cluster.own().list(&resource, claim.namespace(), "").await
            }
            other => other,
        };
        let mounts = |pod: &&Value| {
            let mut volumes = pod.items("/spec/volumes").iter();
            !pod.is_terminating()
                && !matches!(pod.text("/status/phase"), "Succeeded" | "Failed")
                && volumes.any(|volume| volume["persistentVolumeClaim"]["claimName"] == claim.name())
        };
        Ok(pods?.items("/items").iter().find(mounts).map(|_| "a pod".to_owned()))
    }
}
