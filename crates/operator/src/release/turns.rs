//! The cap on upgrades that are under way at once.

use std::collections::{HashSet, VecDeque};

use parking_lot::Mutex;
use windlass_api::release::Operation;
use windlass_api::{Progress, Reason};
use windlass_release::Outcome;

use super::kinds::Common;
use super::peers::Key;

pub(super) struct Turns {
    cap: Option<usize>,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    upgrading: HashSet<Key>,
    waiting: VecDeque<Key>,
}

/// The rollback of a failed upgrade is part of its turn.
pub(super) fn is_upgrading(release: &Common) -> bool {
    let pending = release.status.and_then(|status| status.state.pending());
    release.metadata.deletion_timestamp.is_none()
        && pending.is_some_and(|entry| entry.operation != Operation::Install)
}

impl Turns {
    pub(super) fn new(cap: Option<usize>) -> Self {
        Self { cap, queue: Mutex::default() }
    }

    /// Starts a release's turn, or says that it must wait for one.
    pub(super) fn take(&self, release: Key) -> Option<Outcome> {
        let cap = self.cap?;
        let mut queue = self.queue.lock();
        if queue.upgrading.len() < cap || queue.upgrading.contains(&release) {
            queue.upgrading.insert(release);
            return None;
        }
        if !queue.waiting.contains(&release) {
            queue.waiting.push_back(release);
        }
        let message = format!("the limit of upgrades under way at once is {cap}");
        Some(Outcome::new(Progress::Reconciling, Reason::Queued, message))
    }

    /// Counts an upgrade that an earlier process started.
    pub(super) fn resume(&self, release: Key) {
        self.queue.lock().upgrading.insert(release);
    }

    /// Ends a release's turn, if it has one, and gives it to the one that has waited longest. That one must be woken.
    pub(super) fn end(&self, release: &Key) -> Option<Key> {
        let mut queue = self.queue.lock();
        if !queue.upgrading.remove(release) || queue.upgrading.len() >= self.cap? {
            return None;
        }
        let heir = queue.waiting.pop_front()?;
        queue.upgrading.insert(heir.clone());
        Some(heir)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_goes_to_the_one_that_has_waited_longest_and_wakes_no_other() {
        let turns = Turns::new(Some(1));
        let [a, b, c, late] = ["a", "b", "c", "late"].map(Key::named);
        let waits = |key: &Key| turns.take(key.clone()).is_some();
        assert_eq!([&a, &b, &c, &b].map(waits), [false, true, true, true]);

        assert_eq!([turns.end(&c), turns.end(&a)], [None, Some(b.clone())]);

        assert_eq!([&late, &b].map(waits), [true, false]);
        assert_eq!(turns.end(&b), Some(c));
    }
}
