//! Removing objects of a release that is in steps: a step goes once those that waited for it have gone, pods and
//! all. The order is read from the live objects, since they may be of several revisions.

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use windlass_api::release::{Operation, Revision};
use windlass_api::{Progress, Reason, ReconcileError};
use windlass_bundle::step::{AFTER, Edge, STEP};
use windlass_cluster::Object;

use super::jobs::is_running;
use super::{Pass, Step};
use crate::objects::health::Health;
use crate::objects::{Key, Manifest, ReadinessWait, Target, Waiting};
use crate::{Outcome, together};

/// Where each object that is to go stands in the order.
#[derive(Default)]
pub(crate) struct Teardown(HashMap<Key, Place>);

#[derive(Default)]
pub(super) struct Place {
    step: Option<String>,
    /// The steps that it needs while it runs.
    needs: Vec<String>,
    /// The claims that its pods mount.
    claims: Vec<String>,
    has_ended: bool,
    is_running_job: bool,
}

impl Place {
    fn of(live: &Value) -> Self {
        let edges = live.annotation(AFTER).and_then(Edge::split).unwrap_or_default();
        Self {
            step: live.annotation(STEP).map(String::from),
            needs: edges.into_iter().map(|edge| edge.step).collect(),
            claims: claims_in(live).map(String::from).collect(),
            has_ended: Health::of(live).has_ended(),
            is_running_job: is_running(live),
        }
    }
}

fn claims_in(workload: &Value) -> impl Iterator<Item = &str> {
    let volumes = workload.items("/spec/template/spec/volumes").iter();
    volumes.filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str())
}

impl Teardown {
    /// Those of the `leaving` objects that none of the others needs. What is of no step is needed by every step,
    /// and a namespace by all else.
    fn free(&self, leaving: &[Key]) -> Vec<Key> {
        let places = || leaving.iter().filter_map(|key| Some((key, self.0.get(key)?)));
        let needed: HashSet<_> = places().flat_map(|(_, place)| &place.needs).collect();
        let rank = |key: &Key, place: &Place| match &place.step {
            Some(step) if !needed.contains(step) => 0,
            // Only revisions that ordered two steps in opposite ways leave nothing before these.
            Some(_) => 1,
            None if key.kind != "Namespace" => 2,
            None => 3,
        };
        let first = places().map(|(key, place)| rank(key, place)).min();
        places().filter(|(key, place)| Some(rank(key, place)) == first).map(|(key, _)| key.clone()).collect()
    }
}

impl Pass<'_> {
    /// Removes the listed objects that are `chosen`, as far as that needs no wait.
    pub(super) async fn take_down(
        &mut self,
        chosen: impl Fn(&Key) -> bool + Send + Sync,
    ) -> Result<Option<Waiting>, ReconcileError> {
        loop {
            let leaving: Vec<_> = self.inventory().into_iter().filter(&chosen).collect();
            if leaving.is_empty() {
                (self.memory.teardown, self.memory.readiness_wait) =
                    (Teardown::default(), ReadinessWait::new(&self.site.clock));
                return Ok(None);
            }
            self.learn_places(&leaving).await?;
            let free = self.memory.teardown.free(&leaving);
            // The clock starts again whenever something has gone.
            let waiting = self.remove_all(free, format!("removal/{}", leaving.len())).await?;
            if waiting.is_some() && self.inventory().iter().filter(|key| chosen(key)).count() == leaving.len()
            {
                return Ok(waiting);
            }
        }
    }

    async fn learn_places(&mut self, keys: &[Key]) -> Result<(), ReconcileError> {
        let unknown: Vec<_> = keys.iter().filter(|key| !self.memory.teardown.0.contains_key(key)).collect();
        let found = together(unknown.iter().map(|key| self.place_of(key)).collect()).await;
        for (key, place) in unknown.into_iter().zip(found) {
            self.memory.teardown.0.insert(key.clone(), place?);
        }
        Ok(())
    }

    /// An object that may not be read has no place. Its removal will tell whether that matters.
    async fn place_of(&self, key: &Key) -> Result<Place, ReconcileError> {
        let Some(address) = self.site.locate(key).await? else { return Ok(Place::default()) };
        match self.site.get(&address).await {
            Err(fault) if fault.reason == Reason::Forbidden => Ok(Place::default()),
            live => Ok(live?.as_ref().map(Place::of).unwrap_or_default()),
        }
    }

    /// Before a revision's steps, removes those of the leaving workloads that must not run beside them: a Job that
    /// has not ended, and whatever mounts a claim of theirs that is meant for one node.
    pub(super) async fn make_room(
        &mut self,
        entry: &Revision,
        coming: &Manifest,
    ) -> Result<Option<Waiting>, ReconcileError> {
        let mut wanted: HashSet<_> = coming.targets.iter().flat_map(|it| claims_in(&it.body)).collect();
        let is_for_many = |it: &&Target| it.body.items("/spec/accessModes").contains(&"ReadWriteMany".into());
        for claim in coming.targets.iter().filter(is_for_many) {
            wanted.remove(&*claim.address.name);
        }
        let is_in_the_way = |key: &Key, place: &Place| {
            !place.has_ended && (key.is_job() || place.claims.iter().any(|claim| wanted.contains(&**claim)))
        };
        self.take_down_leaving(entry, coming, is_in_the_way).await
    }

    /// Removes those objects that a revision no longer has and that are `chosen`. Data is never among them. A
    /// rollback also leaves the Jobs that run or have ended, so that another attempt need not start them again.
    pub(super) async fn take_down_leaving(
        &mut self,
        entry: &Revision,
        coming: &Manifest,
        chosen: impl Fn(&Key, &Place) -> bool + Send,
    ) -> Result<Option<Waiting>, ReconcileError> {
        let mut leaving: Vec<_> = self.inventory().difference(&coming.keys).cloned().collect();
        leaving.retain(|key| !key.holds_data());
        self.learn_places(&leaving).await?;
        let is_spared = |place: &Place| {
            entry.operation == Operation::Rollback && (place.has_ended || place.is_running_job)
        };
        let places = &self.memory.teardown.0;
        leaving.retain(|key| places.get(key).is_some_and(|place| !is_spared(place) && chosen(key, place)));
        let listed = self.state.retained.len();
        self.retain_claims_of(&leaving, entry.revision).await?;
        if self.state.retained.len() > listed {
            self.save(self.under_way(entry, None)).await?;
        }
        self.take_down(|key| leaving.binary_search(key).is_ok()).await
    }

    /// Whether a failed install has left anything for [`Self::undo_creation`].
    pub(super) fn has_creation_to_undo(&self, entry: &Revision) -> bool {
        let is_made = |key: &Key| !key.holds_data() && !self.state.spared.contains(&key.entry());
        self.site.policy.in_steps
            && entry.operation == Operation::Install
            && self.memory.undo_failed != Some(entry.revision)
            && self.inventory().iter().any(is_made)
    }

    /// Removes what failed installs have made, last step first. Data, what was there before, and the records stay.
    pub(super) async fn undo_creation(&mut self) -> Result<Step, ReconcileError> {
        let undone = async {
            self.spare_what_data_needs().await?;
            let spared: HashSet<_> = self.state.spared.iter().filter_map(|entry| Key::parse(entry)).collect();
            let is_made = |key: &Key| !key.holds_data() && !spared.contains(key);
            let made: Vec<_> = self.inventory().into_iter().filter(is_made).collect();
            self.retain_claims_of(&made, self.newest_revision()).await?;
            self.take_down(is_made).await
        };
        match undone.await {
            Ok(Some(Waiting { again, .. })) => {
                let message = format!("{}\nwhat it made is being removed", self.standing().message);
                Ok(Step::Stop(
                    Outcome::new(Progress::Reconciling, Reason::RollingBack, message).requeue_after(again),
                ))
            }
            Ok(None) => {
                self.memory.board.clear();
                Ok(Step::Again)
            }
            Err(fault) if self.may_pass(&fault) => Err(fault),
            Err(fault) => {
                self.memory.undo_failed = self.state.history.last().map(|entry| entry.revision);
                self.note_failed_clean_up(&fault);
                Ok(Step::Again)
            }
        }
    }

    /// With claims stay the Jobs that have filled them, or each attempt would fill them again.
    async fn spare_what_data_needs(&mut self) -> Result<(), ReconcileError> {
        let inventory = self.inventory();
        let mut has_claim = false;
        for claim in inventory.iter().filter(|key| key.is_claim()) {
            has_claim = has_claim || self.site.bears_our_marks(claim).await?;
        }
        let jobs =
            self.live_jobs().await?.into_iter().filter(|(_, job)| Health::of(job) == Health::Completed);
        let spared: Vec<_> = jobs.filter(|_| has_claim).map(|(address, _)| Key::of(&address)).collect();
        self.spare(&spared);
        Ok(())
    }

    pub(super) fn spare(&mut self, keys: &[Key]) {
        self.state.spared.extend(keys.iter().map(Key::entry));
        self.state.spared.sort_unstable();
        self.state.spared.dedup();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waves(objects: &[(&str, &str, &[&str])]) -> Vec<Vec<String>> {
        let placed = objects.iter().map(|&(kind, name, needs)| {
            let key = Key::parse(&format!("/{kind}/shop/{name}")).unwrap();
            let step = (kind == "Deployment").then(|| name.to_owned());
            (key, Place { step, needs: needs.iter().map(ToString::to_string).collect(), ..Place::default() })
        });
        let teardown = Teardown(placed.collect());
        let (mut leaving, mut waves): (Vec<_>, _) = (teardown.0.keys().cloned().collect(), Vec::new());
        leaving.sort();
        while !leaving.is_empty() {
            let free = teardown.free(&leaving);
            leaving.retain(|key| !free.contains(key));
            waves.push(free.into_iter().map(|key| key.name).collect());
        }
        waves
    }

    #[test]
    fn dependants_go_first_and_the_namespace_last() {
        let objects: [(_, _, &[_]); 5] = [
            ("Namespace", "home", &[]),
            ("PersistentVolumeClaim", "data", &[]),
            ("Deployment", "db", &[]),
            ("Deployment", "web", &["db"]),
            ("Deployment", "mail", &[]),
        ];
        assert_eq!(waves(&objects), [&["mail", "web"][..], &["db"], &["data"], &["home"]]);
    }

    #[test]
    fn steps_that_need_each_other_go_together() {
        assert_eq!(waves(&[("Deployment", "a", &["b"]), ("Deployment", "b", &["a"])]), [["a", "b"]]);
    }
}
