//! `--max-upgrades`: the limit on upgrades that are in progress at once.

use std::collections::{HashSet, VecDeque};

use parking_lot::Mutex;
use windlass_api::release::Operation;
use windlass_api::{Progress, Reason};
use windlass_release::Outcome;

use super::kinds::Common;
use super::peers::PeerKey;

pub(super) struct UpgradeSlots {
    limit: Option<usize>,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    upgrading: HashSet<PeerKey>,
    waiting: VecDeque<PeerKey>,
}

/// The rollback of a failed upgrade still holds its slot.
pub(super) fn is_upgrading(release: &Common) -> bool {
    let pending = release.status.and_then(|status| status.state.pending());
    release.metadata.deletion_timestamp.is_none()
        && pending.is_some_and(|entry| entry.operation != Operation::Install)
}

impl UpgradeSlots {
    pub(super) fn new(limit: Option<usize>) -> Self {
        Self { limit, queue: Mutex::default() }
    }

    /// Gives a release a slot, or returns the outcome with which it waits for one.
    pub(super) fn take(&self, release: PeerKey) -> Option<Outcome> {
        let limit = self.limit?;
        let mut queue = self.queue.lock();
        if queue.upgrading.len() < limit || queue.upgrading.contains(&release) {
            queue.upgrading.insert(release);
            return None;
        }
        if !queue.waiting.contains(&release) {
            queue.waiting.push_back(release);
        }
        let message = format!("the limit of upgrades in progress at once is {limit}");
        Some(Outcome::new(Progress::Reconciling, Reason::Queued, message))
    }

    /// Gives a slot to an upgrade that an earlier process started, if one is free, before any new upgrade can take it.
    pub(super) fn resume(&self, release: PeerKey) {
        let mut queue = self.queue.lock();
        if self.limit.is_some_and(|limit| queue.upgrading.len() < limit) {
            queue.upgrading.insert(release);
        }
    }

    /// Frees a release's slot, if it has one, and gives it to the next in the queue. The caller must enqueue that one.
    pub(super) fn free(&self, release: &PeerKey) -> Option<PeerKey> {
        let mut queue = self.queue.lock();
        if !queue.upgrading.remove(release) || queue.upgrading.len() >= self.limit? {
            return None;
        }
        let next = queue.waiting.pop_front()?;
        queue.upgrading.insert(next.clone());
        Some(next)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_free_slot_goes_to_the_release_that_has_waited_longest() {
        let slots = UpgradeSlots::new(Some(1));
        let [a, b, c, late] = ["a", "b", "c", "late"].map(PeerKey::named);
        let waits = |key: &PeerKey| slots.take(key.clone()).is_some();
        assert_eq!([&a, &b, &c, &b].map(waits), [false, true, true, true]);

        assert_eq!([slots.free(&c), slots.free(&a)], [None, Some(b.clone())]);

        assert_eq!([&late, &b].map(waits), [true, false]);
        assert_eq!(slots.free(&b), Some(c));
    }
}
