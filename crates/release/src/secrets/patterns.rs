//! Searching a text for any number of patterns, in a time that depends only on the length of the text.
//!
//! An automaton such as Aho-Corasick would have to be rebuilt whenever a secret is added, and takes dozens of bytes
//! for each byte of a pattern. This index holds only the hashes of a few prefixes of each pattern: those that a binary
//! search for the pattern's length would try. At each position of a text, such a search then finds the longest match.
//!
//! A match is not compared with the pattern. The hash has 61 bits and a random key, so no input can provoke a false
//! match, and one that happened by chance would mask a little too much.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};

/// A longer pattern is indexed as pieces of about this length, which bounds how far a search looks ahead.
pub(super) const MAX_PIECE: usize = 4096;
/// A match of at least this length is unlikely to be there by chance.
pub(super) const DISTINCTIVE: usize = 8;
/// A text is hashed in blocks of this length, so that a search needs little memory.
const BLOCK: usize = 64 << 10;

const MODULUS: u64 = (1 << 61) - 1;

/// The powers of the hash's random base, from 0 to [`MAX_PIECE`].
static POWERS: LazyLock<Vec<u64>> = LazyLock::new(|| {
    let base = RandomState::new().hash_one(()) % (MODULUS - 2) + 2;
    std::iter::successors(Some(1), |power| Some(multiply(*power, base))).take(MAX_PIECE + 1).collect()
});

/// Where a match counts.
#[derive(Clone, Copy)]
pub(super) enum Boundaries {
    /// Anywhere.
    Ignored,
    /// Anywhere if the match is [`DISTINCTIVE`], and otherwise only where it is a whole word.
    ShortAsWords,
}

/// An index of patterns, to which more can be added at any time.
#[derive(Clone, Default)]
pub(super) struct PatternSet {
    /// The hash of each indexed prefix, and whether that prefix is a whole pattern.
    prefixes: HashMap<u64, bool>,
    shortest: Option<usize>,
}

/// The patterns that a search has found.
pub(super) struct Found(HashSet<u64>);

/// An indexed prefix that matches at some position.
#[derive(Clone, Copy)]
struct Prefix {
    length: usize,
    hash: u64,
}

impl PatternSet {
    /// Adds a pattern, unless it is empty.
    pub(super) fn insert(&mut self, pattern: &str) {
        for piece in pieces(pattern) {
            let length = piece.len();
            self.shortest = Some(self.shortest.map_or(length, |shortest| shortest.min(length)));
            let base = POWERS[1];
            let mut hash = 0;
            for (prefix_length, byte) in (1_usize..).zip(piece.bytes()) {
                hash = append(hash, byte, base);
                // The search doubles the length, and then adds the lower bits of the pattern's length one by one.
                let low_bits = prefix_length.trailing_zeros();
                if prefix_length.is_power_of_two() || length >> low_bits << low_bits == prefix_length {
                    *self.prefixes.entry(hash).or_default() |= prefix_length == length;
                }
            }
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.shortest = self.shortest.into_iter().chain(other.shortest).min();
        for (hash, is_pattern) in &other.prefixes {
            *self.prefixes.entry(*hash).or_default() |= is_pattern;
        }
    }

    /// The parts of `text` that are covered by matches which `accept` allows, in order. Overlapping ones are joined.
    pub(super) fn covered(&self, text: &str, accept: impl Fn(&Range<usize>) -> bool) -> Vec<Range<usize>> {
        let mut covered = Vec::<Range<usize>>::new();
        self.scan(text, |found, _| {
            match covered.last_mut() {
                Some(last) if found.end <= last.end => {}
                _ if !accept(&found) => return found.len() - 1,
                Some(last) if found.start <= last.end => last.end = found.end,
                _ => covered.push(found),
            }
            0
        });
        covered
    }

    /// Finds out which patterns occur in any of the texts.
    pub(super) fn find_in<'a>(
        &self,
        texts: impl IntoIterator<Item = &'a str>,
        boundaries: Boundaries,
    ) -> Found {
        let mut hashes = HashSet::default();
        for text in texts {
            self.scan(text, |found, hash| {
                let counts = matches!(boundaries, Boundaries::Ignored) || is_distinctive(text, &found);
                let shorter = found.len() - 1;
                // When a pattern was first found, so were the patterns that it starts with, except for short words.
                if counts && !hashes.insert(hash) { shorter.min(DISTINCTIVE - 1) } else { shorter }
            });
        }
        Found(hashes)
    }

    /// Visits the matches at each position, longest first. `visit` returns the greatest length that it still wants
    /// to hear of at that position.
    fn scan(&self, text: &str, mut visit: impl FnMut(Range<usize>, u64) -> usize) {
        let Some(shortest) = self.shortest else { return };
        let first_probe = 1 << shortest.ilog2();
        let mut longest_patterns = HashMap::default();
        for block_start in (0..text.len()).step_by(BLOCK) {
            let block = &text.as_bytes()[block_start..text.len().min(block_start + BLOCK + MAX_PIECE)];
            let hashes = PrefixHashes::of(block);
            for offset in 0..block.len().min(BLOCK) {
                let start = block_start + offset;
                let probe = |max_length| self.longest_prefix(&hashes, offset, first_probe, max_length);
                let mut max_length = MAX_PIECE.min(block.len() - offset);
                while let Some(Prefix { length, hash }) =
                    self.longest_pattern(probe, max_length, &mut longest_patterns)
                {
                    let found = start..start + length;
                    max_length =
                        if text.get(found.clone()).is_some() { visit(found, hash) } else { length - 1 };
                }
            }
        }
    }

    /// The longest whole pattern among the prefixes that `probe` finds.
    ///
    /// `known` has the answer for each prefix that has been met before. Without it, a text could lead the search
    /// through thousands of prefixes that are not patterns, at every position.
    fn longest_pattern(
        &self,
        probe: impl Fn(usize) -> Option<Prefix>,
        mut max_length: usize,
        known: &mut HashMap<u64, Option<Prefix>>,
    ) -> Option<Prefix> {
        let mut passed = Vec::new();
        let pattern = loop {
            let Some(prefix) = probe(max_length) else { break None };
            if self.prefixes[&prefix.hash] {
                break Some(prefix);
            }
            if let Some(pattern) = known.get(&prefix.hash) {
                break *pattern;
            }
            passed.push(prefix.hash);
            max_length = prefix.length - 1;
        };
        for hash in passed {
            known.insert(hash, pattern);
        }
        pattern
    }

    /// An indexed prefix at `offset` that is at least as long as any pattern of up to `max_length` that matches there.
    fn longest_prefix(
        &self,
        hashes: &PrefixHashes,
        offset: usize,
        first_probe: usize,
        max_length: usize,
    ) -> Option<Prefix> {
        let probe = |length: usize| {
            if length > max_length {
                return None;
            }
            let hash = hashes.of_range(offset, length);
            self.prefixes.contains_key(&hash).then_some(Prefix { length, hash })
        };
        let mut longest = probe(first_probe)?;
        while let Some(longer) = probe(2 * longest.length) {
            longest = longer;
        }
        for bit in (0..longest.length.ilog2()).rev() {
            longest = probe(longest.length + (1 << bit)).unwrap_or(longest);
        }
        Some(longest)
    }
}

impl<T: AsRef<str>> FromIterator<T> for PatternSet {
    fn from_iter<I: IntoIterator<Item = T>>(patterns: I) -> Self {
        let mut set = Self::default();
        patterns.into_iter().for_each(|pattern| set.insert(pattern.as_ref()));
        set
    }
}

impl Found {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a pattern of the set was found. The empty text always is.
    pub(super) fn contains(&self, pattern: &str) -> bool {
        pieces(pattern).all(|piece| self.0.contains(&hash_of(piece)))
    }
}

/// Whether a part of a text is unlikely to be there by chance.
pub(super) fn is_distinctive(text: &str, range: &Range<usize>) -> bool {
    range.len() >= DISTINCTIVE || is_word(text, range)
}

pub(super) fn is_word(text: &str, range: &Range<usize>) -> bool {
    let neighbours = [text[..range.start].chars().next_back(), text[range.end..].chars().next()];
    !neighbours.into_iter().flatten().any(char::is_alphanumeric)
}

/// The pattern itself, or pieces that cover it. The last piece overlaps the one before, so that no piece is short.
fn pieces(pattern: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    std::iter::from_fn(move || {
        if start == pattern.len() {
            return None;
        }
        let from = start.min(pattern.ceil_char_boundary(pattern.len().saturating_sub(MAX_PIECE)));
        start = pattern.floor_char_boundary(from + MAX_PIECE);
        Some(&pattern[from..start])
    })
}

/// The hash of each prefix of a text, from which that of any part follows in constant time.
struct PrefixHashes {
    hashes: Vec<u64>,
    powers: &'static [u64],
}

impl PrefixHashes {
    fn of(text: &[u8]) -> Self {
        let powers = POWERS.as_slice();
        let mut hashes = vec![0; text.len() + 1];
        for (index, byte) in text.iter().enumerate() {
            hashes[index + 1] = append(hashes[index], *byte, powers[1]);
        }
        Self { hashes, powers }
    }

    fn of_range(&self, start: usize, length: usize) -> u64 {
        reduce(self.hashes[start + length] + MODULUS - multiply(self.hashes[start], self.powers[length]))
    }
}

fn hash_of(text: &str) -> u64 {
    let base = POWERS[1];
    text.bytes().fold(0, |hash, byte| append(hash, byte, base))
}

/// One is added to each byte, so that leading zeros change the hash.
fn append(hash: u64, byte: u8, base: u64) -> u64 {
    reduce(multiply(hash, base) + u64::from(byte) + 1)
}

#[expect(clippy::cast_possible_truncation, reason = "the product is split into two halves of 61 bits")]
fn multiply(left: u64, right: u64) -> u64 {
    let product = u128::from(left) * u128::from(right);
    reduce((product as u64 & MODULUS) + (product >> 61) as u64)
}

/// Takes a number below twice the modulus.
fn reduce(number: u64) -> u64 {
    if number >= MODULUS { number - MODULUS } else { number }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn the_index_finds_what_a_plain_search_finds() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = |longest: usize| -> String {
            (0..random.usize(1..longest)).filter_map(|_| random.choice(['a', 'a', 'a', 'é', ' '])).collect()
        };
        for _ in 0..300 {
            let patterns: Vec<_> = (0..12).map(|_| text(14)).collect();
            let haystack = text(80);
            let set: PatternSet = patterns.iter().collect();
            let mut expected = vec![false; haystack.len()];
            let found = set.find_in([&*haystack], Boundaries::ShortAsWords);
            for pattern in &patterns {
                let ranges = (0..haystack.len()).map(|start| start..start + pattern.len());
                let matches: Vec<_> = ranges
                    .filter(|range| {
                        haystack.get(range.clone()) == Some(pattern) && is_distinctive(&haystack, range)
                    })
                    .collect();
                assert_eq!(found.contains(pattern), !matches.is_empty(), "{pattern:?} in {haystack:?}");
                for range in matches {
                    expected[range].fill(true);
                }
            }

            let mut covered = vec![false; haystack.len()];
            for range in set.covered(&haystack, |range| is_distinctive(&haystack, range)) {
                covered[range].fill(true);
            }
            assert_eq!(covered, expected, "{patterns:?} in {haystack:?}");
        }
    }

    #[test]
    fn a_long_pattern_is_found_whole_across_the_end_of_a_block() {
        let pattern = (0..2500).map(|number| number.to_string()).collect::<Vec<_>>().join("é");
        let start = BLOCK - 100;
        let text = format!("{}{pattern}.", ".".repeat(start));
        let set = PatternSet::from_iter([&pattern]);

        assert_eq!(set.covered(&text, |_| true), Vec::from_iter(Some(start..start + pattern.len())));
        assert!(set.find_in([&*text], Boundaries::Ignored).contains(&pattern));
        assert!(!set.find_in([&text[..text.len() - 2]], Boundaries::Ignored).contains(&pattern));
    }

    #[test]
    fn nested_patterns_cost_one_visit_at_each_position() {
        let set: PatternSet = (8..300).map(|length| "a".repeat(length)).collect();
        let text = "a".repeat(2000);
        let visits = Cell::new(0);

        set.covered(&text, |_| {
            visits.update(|count| count + 1);
            true
        });

        assert!(visits.get() <= text.len());
    }

    #[test]
    fn patterns_that_almost_match_are_passed_over_only_once() {
        let set: PatternSet = (8..300).map(|length| "a".repeat(length) + "b").collect();
        let hashes = PrefixHashes::of(&[b'a'; 2000]);
        let probes = Cell::new(0);
        let mut known = HashMap::default();

        for offset in 0..1000 {
            let probe = |max_length| {
                probes.update(|count| count + 1);
                set.longest_prefix(&hashes, offset, 8, max_length)
            };
            assert!(set.longest_pattern(probe, 1000, &mut known).is_none());
        }

        assert!(probes.get() <= 1000 + 300, "{probes:?}");
    }
}
