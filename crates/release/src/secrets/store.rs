//! The texts that a [`Secrets`](super::Secrets) knows, indexed as they are added.
//!
//! Secrets are learned on blocking threads, but are cloned, merged and used on the async ones. They are therefore kept
//! in a few shared segments, so that none of those operations copies or visits every secret.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};

use super::forms::forms;
use super::patterns::PatternSet;

/// A segment of up to this many bytes is copied by a merge, and a larger one is shared.
const MAX_COPIED_BYTES: usize = 4096;
/// A text is searched once for each segment.
const MAX_SHARED_SEGMENTS: usize = 8;

/// Its key is random, so nobody can choose two sets of secrets with the same fingerprint.
static FINGERPRINT: LazyLock<RandomState> = LazyLock::new(RandomState::new);

#[derive(Clone, Default)]
pub(super) struct Store {
    /// The segment that takes additions.
    open: Arc<Segment>,
    shared: Vec<Arc<Segment>>,
}

#[derive(Clone, Default)]
pub(super) struct Segment {
    pub(super) texts: BTreeSet<Arc<str>>,
    /// Every form of each of the `texts`.
    pub(super) patterns: PatternSet,
    /// The keys of the values that came from Secrets. A typo in YAML can turn a password into a key.
    pub(super) keys: BTreeSet<Arc<str>>,
    bytes: usize,
    /// Equal for segments with the same content. Each reconcile learns the same secrets again.
    fingerprint: u64,
}

impl Store {
    pub(super) fn segments(&self) -> impl Iterator<Item = &Segment> {
        self.shared.iter().chain([&self.open]).map(|segment| &**segment)
    }

    /// Adds a text, and says whether it is new.
    pub(super) fn insert_text(&mut self, text: &str) -> bool {
        if self.segments().any(|segment| segment.texts.contains(text)) {
            return false;
        }
        let segment = self.open_segment();
        for form in forms(text) {
            segment.patterns.insert(&form);
        }
        segment.record_text(text.into());
        true
    }

    pub(super) fn insert_key(&mut self, key: &str) {
        if !key.is_empty() && !self.segments().any(|segment| segment.keys.contains(key)) {
            self.open_segment().record_key(key.into());
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        for segment in other.shared.iter().chain([&other.open]) {
            if segment.bytes == 0 || self.segments().any(|known| known.fingerprint == segment.fingerprint) {
                continue;
            }
            if segment.bytes > MAX_COPIED_BYTES {
                self.share(Arc::clone(segment));
            } else {
                self.open_segment().merge(segment);
            }
        }
    }

    /// A large segment that has other users is left to them, rather than copied.
    fn open_segment(&mut self) -> &mut Segment {
        if self.open.bytes > MAX_COPIED_BYTES && Arc::strong_count(&self.open) > 1 {
            let full = std::mem::take(&mut self.open);
            self.share(full);
        }
        Arc::make_mut(&mut self.open)
    }

    fn share(&mut self, segment: Arc<Segment>) {
        self.shared.push(segment);
        if self.shared.len() > MAX_SHARED_SEGMENTS {
            self.shared.sort_by_key(|segment| segment.bytes);
            let smallest = self.shared.remove(0);
            Arc::make_mut(&mut self.shared[0]).merge(&smallest);
        }
    }
}

impl Segment {
    fn merge(&mut self, other: &Self) {
        self.patterns.merge(&other.patterns);
        other.texts.iter().for_each(|text| self.record_text(Arc::clone(text)));
        other.keys.iter().for_each(|key| self.record_key(Arc::clone(key)));
    }

    fn record_text(&mut self, text: Arc<str>) {
        if !self.texts.contains(&text) {
            self.count("text", &text);
            self.texts.insert(text);
        }
    }

    fn record_key(&mut self, key: Arc<str>) {
        if !self.keys.contains(&key) {
            self.count("key", &key);
            self.keys.insert(key);
        }
    }

    fn count(&mut self, category: &str, entry: &str) {
        self.bytes += entry.len();
        self.fingerprint = self.fingerprint.wrapping_add(FINGERPRINT.hash_one((category, entry)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn store(name: &str, count: usize) -> Store {
        let mut store = Store::default();
        for number in 0..count {
            store.insert_text(&format!("{name}-password-{number}"));
        }
        store
    }

    #[test]
    fn a_large_set_is_shared_once_and_never_copied() {
        let large = store("db", 400);
        let mut merged = store("web", 1);

        merged.merge(&large);
        merged.merge(&store("db", 400));
        let mut extended = large.clone();
        extended.insert_text("one-more-password");

        for store in [merged, extended] {
            assert!(matches!(&store.shared[..], [only] if Arc::ptr_eq(only, &large.open)));
            assert_eq!(store.open.texts.len(), 1);
        }
    }

    #[test]
    fn any_number_of_merges_leaves_few_segments_and_every_text() {
        let mut merged = Store::default();

        for number in 0..12 {
            merged.merge(&store(&format!("large{number}"), 250));
            merged.merge(&store(&format!("small{number}"), 1));
        }

        assert_eq!(merged.shared.len(), MAX_SHARED_SEGMENTS);
        assert_eq!(merged.segments().map(|segment| segment.texts.len()).sum::<usize>(), 12 * 251);
    }
}
