//! An index of `dependsOn` from each dependency to its dependants.

use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;

use super::peers::PeerKey;

#[derive(Default)]
pub(super) struct Dependants(Mutex<HashMap<PeerKey, HashSet<PeerKey>>>);

impl Dependants {
    /// Records that a release's dependencies have changed.
    pub(super) fn update(&self, release: &PeerKey, old: &[PeerKey], new: &[PeerKey]) {
        let mut all = self.0.lock();
        for dependency in old {
            if all.get_mut(dependency).is_some_and(|others| others.remove(release) && others.is_empty()) {
                all.remove(dependency);
            }
        }
        for dependency in new {
            all.entry(dependency.clone()).or_default().insert(release.clone());
        }
    }

    /// The releases that depend directly on a release.
    pub(super) fn of(&self, release: &PeerKey) -> Vec<PeerKey> {
        self.0.lock().get(release).into_iter().flatten().cloned().collect()
    }

    /// The dependants of a release, their dependants, and so on.
    pub(super) fn transitive(&self, release: &PeerKey) -> HashSet<PeerKey> {
        let mut found = HashSet::new();
        let mut unvisited = self.of(release);
        while let Some(next) = unvisited.pop() {
            if found.insert(next.clone()) {
                unvisited.extend(self.of(&next));
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cycle_is_walked_once_and_a_dropped_edge_is_forgotten() {
        let [a, b, c, other] = ["a", "b", "c", "other"].map(PeerKey::named);
        let dependants = Dependants::default();
        for (release, dependency) in [(&a, &b), (&b, &c), (&c, &a), (&other, &other)] {
            dependants.update(release, &[], std::slice::from_ref(dependency));
        }
        assert_eq!(dependants.transitive(&a), HashSet::from([a.clone(), b.clone(), c.clone()]));

        dependants.update(&b, std::slice::from_ref(&c), &[]);

        assert_eq!(dependants.transitive(&a), HashSet::from([c]));
    }
}
