//! `dependsOn`, read backwards.

use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;

use super::peers::Key;

#[derive(Default)]
pub(super) struct Dependants(Mutex<HashMap<Key, HashSet<Key>>>);

impl Dependants {
    /// Notes that a release's dependencies have changed.
    pub(super) fn update(&self, release: &Key, old: &[Key], new: &[Key]) {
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

    /// Those that name a release.
    pub(super) fn of(&self, release: &Key) -> Vec<Key> {
        self.0.lock().get(release).into_iter().flatten().cloned().collect()
    }

    /// Those that name a release, those that name them, and so on.
    pub(super) fn behind(&self, release: &Key) -> HashSet<Key> {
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
        let [a, b, c, other] = ["a", "b", "c", "other"].map(Key::named);
        let dependants = Dependants::default();
        for (release, dependency) in [(&a, &b), (&b, &c), (&c, &a), (&other, &other)] {
            dependants.update(release, &[], std::slice::from_ref(dependency));
        }
        assert_eq!(dependants.behind(&a), HashSet::from([a.clone(), b.clone(), c.clone()]));

        dependants.update(&b, std::slice::from_ref(&c), &[]);

        assert_eq!(dependants.behind(&a), HashSet::from([c]));
    }
}
