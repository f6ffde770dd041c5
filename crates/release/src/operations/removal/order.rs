//! The order in which the objects of a release that has steps are removed. A step is removed once the steps that waited
//! for it have gone, with their pods. The order is read from the live objects, since they may be of several revisions.

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use windlass_api::ReconcileError;
use windlass_bundle::step::{AFTER, Edge, STEP};
use windlass_cluster::Object;

use crate::error::{Classify, ErrorClass};
use crate::objects::readiness::Health;
use crate::objects::{Key, ReleaseContext};
use crate::operations::jobs;
use crate::together;

/// What is known of each object that is to be removed.
#[derive(Default)]
pub(crate) struct RemovalOrder(HashMap<Key, LeavingObject>);

/// What decides when an object is removed.
#[derive(Default)]
pub(crate) struct LeavingObject {
    step: Option<String>,
    /// The steps that it needs while it runs.
    needs: Vec<String>,
    /// The claims that its pods mount.
    pub(crate) claims: Vec<String>,
    pub(crate) has_ended: bool,
    pub(crate) is_running_job: bool,
}

impl LeavingObject {
    fn of(live: &Value) -> Self {
        let edges = live.annotation(AFTER).and_then(Edge::split).unwrap_or_default();
        Self {
            step: live.annotation(STEP).map(String::from),
            needs: edges.into_iter().map(|edge| edge.step).collect(),
            claims: mounted_claims(live).map(String::from).collect(),
            has_ended: Health::of(live).has_ended(),
            is_running_job: jobs::is_running(live),
        }
    }

    /// An object that may not be read counts as part of no step. Its removal will show whether the right is missed.
    async fn read(context: &ReleaseContext, key: &Key) -> Result<Self, ReconcileError> {
        let Some(address) = context.locate(key).await? else { return Ok(Self::default()) };
        match context.get(&address).await {
            Err(error) if error.class() == ErrorClass::Forbidden => Ok(Self::default()),
            live => Ok(live?.as_ref().map(Self::of).unwrap_or_default()),
        }
    }
}

pub(crate) fn mounted_claims(workload: &Value) -> impl Iterator<Item = &str> {
    let volumes = workload.items("/spec/template/spec/volumes").iter();
    volumes.filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str())
}

impl RemovalOrder {
    /// Reads those of the objects that are not known yet.
    pub(crate) async fn load(
        &mut self,
        context: &ReleaseContext,
        keys: &[Key],
    ) -> Result<(), ReconcileError> {
        let unknown: Vec<_> = keys.iter().filter(|key| !self.0.contains_key(key)).collect();
        let found = together(unknown.iter().map(|key| LeavingObject::read(context, key)).collect()).await;
        for (key, object) in unknown.into_iter().zip(found) {
            self.0.insert(key.clone(), object?);
        }
        Ok(())
    }

    pub(crate) fn get(&self, key: &Key) -> Option<&LeavingObject> {
        self.0.get(key)
    }

    /// Those of the `leaving` objects that none of the others needs. Every step needs the objects that are part of no
    /// step, and everything needs a namespace.
    pub(super) fn next_wave(&self, leaving: &[Key]) -> Vec<Key> {
        let objects = || leaving.iter().filter_map(|key| Some((key, self.0.get(key)?)));
        let needed: HashSet<_> = objects().flat_map(|(_, object)| &object.needs).collect();
        let rank = |key: &Key, object: &LeavingObject| match &object.step {
            Some(step) if !needed.contains(step) => 0,
            // These come first only if two revisions have ordered two steps in opposite ways.
            Some(_) => 1,
            None if key.kind != "Namespace" => 2,
            None => 3,
        };
        let first = objects().map(|(key, object)| rank(key, object)).min();
        objects()
            .filter(|(key, object)| Some(rank(key, object)) == first)
            .map(|(key, _)| key.clone())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waves(objects: &[(&str, &str, &[&str])]) -> Vec<Vec<String>> {
        let objects = objects.iter().map(|&(kind, name, needs)| {
            let key = Key::parse(&format!("/{kind}/shop/{name}")).unwrap();
            let step = (kind == "Deployment").then(|| name.to_owned());
            (
                key,
                LeavingObject {
                    step,
                    needs: needs.iter().map(ToString::to_string).collect(),
                    ..LeavingObject::default()
                },
            )
        });
        let order = RemovalOrder(objects.collect());
        let mut leaving: Vec<_> = order.0.keys().cloned().collect();
        let mut waves = Vec::new();
        leaving.sort();
        while !leaving.is_empty() {
            let wave = order.next_wave(&leaving);
            leaving.retain(|key| !wave.contains(key));
            waves.push(wave.into_iter().map(|key| key.name).collect());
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
