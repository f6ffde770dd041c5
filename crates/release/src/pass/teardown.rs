//! Removing objects of a release that is in steps: a step goes once those that waited for it have gone, pods and
//! all. The order is read from the live objects, since they may be of several revisions.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::Value;
use windlass_api::release::{Operation, Revision};
use windlass_api::{Fault, Progress, Reason};
use windlass_bundle::step::{AFTER, Edge, STEP};
use windlass_cluster::Object;

use super::{Pass, Step};
use crate::objects::health::Health;
use crate::objects::{Key, Waiting};
use crate::{Outcome, together};

/// Where each object that is to go stands in the order.
#[derive(Default)]
pub(crate) struct Teardown(HashMap<Key, Place>);

#[derive(Default)]
struct Place {
    step: Option<String>,
    /// The steps that it needs while it runs.
    needs: Vec<String>,
    has_ended: bool,
}

impl Place {
    fn of(live: &Value) -> Self {
        let edges = live.annotation(AFTER).and_then(Edge::split).unwrap_or_default();
        Self {
            step: live.annotation(STEP).map(String::from),
            needs: edges.into_iter().map(|edge| edge.step).collect(),
            has_ended: matches!(Health::of(live), Health::Completed | Health::Failed(_)),
        }
    }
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
    ) -> Result<Option<Waiting>, Fault> {
        loop {
            let leaving: Vec<_> = self.inventory().into_iter().filter(&chosen).collect();
            if leaving.is_empty() {
                self.memory.teardown = Teardown::default();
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

    async fn learn_places(&mut self, keys: &[Key]) -> Result<(), Fault> {
        let unknown: Vec<_> = keys.iter().filter(|key| !self.memory.teardown.0.contains_key(key)).collect();
        let found = together(unknown.iter().map(|key| self.place_of(key)).collect()).await;
        for (key, place) in unknown.into_iter().zip(found) {
            self.memory.teardown.0.insert(key.clone(), place?);
        }
        Ok(())
    }

    /// An object that may not be read has no place. Its removal will tell whether that matters.
    async fn place_of(&self, key: &Key) -> Result<Place, Fault> {
        let Some(address) = self.site.locate(key).await? else { return Ok(Place::default()) };
        match self.site.get(&address).await {
            Err(fault) if fault.reason == Reason::Forbidden => Ok(Place::default()),
            live => Ok(live?.as_ref().map(Place::of).unwrap_or_default()),
        }
    }

    /// Removes what a revision no longer has, once the rest is ready. Data stays until the revision has succeeded.
    /// A rollback also leaves the Jobs that have ended, so that another attempt need not run them all again.
    pub(super) async fn take_down_the_rest(
        &mut self,
        entry: &Revision,
        staying: &BTreeSet<Key>,
    ) -> Result<Option<Waiting>, Fault> {
        let mut ended: Vec<_> = self.inventory().difference(staying).cloned().collect();
        ended.retain(|key| entry.operation == Operation::Rollback && key.is_job());
        self.learn_places(&ended).await?;
        ended.retain(|key| self.memory.teardown.0.get(key).is_some_and(|place| place.has_ended));
        self.take_down(|key| !staying.contains(key) && !key.holds_data() && !ended.contains(key)).await
    }

    /// Whether a failed install has left anything for [`Self::undo_creation`].
    pub(super) fn has_creation_to_undo(&self, entry: &Revision) -> bool {
        let is_made = |key: &Key| !key.holds_data() && !self.state.found.contains(&key.entry());
        self.site.policy.in_steps
            && entry.operation == Operation::Install
            && self.memory.undo_failed != Some(entry.revision)
            && self.inventory().iter().any(is_made)
    }

    /// Removes what failed installs have made. Claims stay, and with them their namespace.
    pub(super) async fn undo_creation(&mut self) -> Result<Step, Fault> {
        let inventory = self.inventory();
        let mut has_claim = false;
        for claim in inventory.iter().filter(|key| key.kind == "PersistentVolumeClaim") {
            has_claim = has_claim || self.site.bears_our_marks(claim).await?;
        }
        let found: HashSet<_> = self.state.found.iter().filter_map(|entry| Key::parse(entry)).collect();
        let may_go = |key: &Key| !key.holds_data() || (key.kind == "Namespace" && !has_claim);
        match self.take_down(|key| may_go(key) && !found.contains(key)).await {
            Ok(Some(Waiting { again, .. })) => {
                let message = format!("{}\nwhat it made is being removed", self.standing().message);
                Ok(Step::Stop(
                    Outcome::new(Progress::Reconciling, Reason::RollingBack, message).again_in(again),
                ))
            }
            Ok(None) => {
                self.memory.board.clear();
                Ok(Step::Again)
            }
            Err(fault) if self.may_pass(&fault) => Err(fault),
            Err(fault) => {
                self.memory.undo_failed = self.state.history.last().map(|entry| entry.revision);
                let told = self.memory.secrets.message(&format!("the clean-up failed too: {fault}"));
                self.state.failure.iter_mut().for_each(|failure| failure.latest = Some(told.clone()));
                Ok(Step::Again)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waves(objects: &[(&str, &str, &[&str])]) -> Vec<Vec<String>> {
        let placed = objects.iter().map(|&(kind, name, needs)| {
            let key = Key::parse(&format!("/{kind}/shop/{name}")).unwrap();
            let step = (kind == "Deployment").then(|| name.to_owned());
            (key, Place { step, needs: needs.iter().map(ToString::to_string).collect(), has_ended: false })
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
