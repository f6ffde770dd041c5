//! What the Secrets among some objects hold.

use std::collections::BTreeMap;

use aho_corasick::Input;
use aho_corasick::automaton::Automaton;
use aho_corasick::nfa::noncontiguous::NFA;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::{SHORTEST, forms, is_secret, stands_out, texts_of};

/// The data of some Secrets, both as it is written and decoded, without their names and keys.
#[derive(PartialEq, Eq)]
pub(crate) struct SecretData(Vec<String>);

impl SecretData {
    pub(crate) fn of<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut texts = Vec::new();
        for secret in objects.into_iter().filter(|object| is_secret(object)) {
            let entries = |field: &str| secret[field].as_object().into_iter().flat_map(|data| data.values());
            texts.extend(entries("stringData").chain(entries("data")).flat_map(texts_of));
            texts.extend(entries("data").filter_map(decoded));
        }
        texts.sort_unstable();
        Self(texts)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// For each text or number, whether it is in the data. A text of several lines may have been indented.
    ///
    /// A chart may have thousands of values, so the data is searched once for all of them.
    pub(crate) fn contains_each(&self, leaves: &[&Value]) -> Vec<bool> {
        let mut is_in_data = vec![false; leaves.len()];
        let longest = self.0.iter().map(String::len).max().unwrap_or_default();
        let mut patterns = BTreeMap::<String, Vec<usize>>::new();
        for (index, leaf) in leaves.iter().enumerate() {
            let texts = texts_of(leaf);
            for text in
                texts.iter().map(|text| text.trim()).filter(|text| (1..=longest).contains(&text.len()))
            {
                if text.contains('\n') && self.has_lines_of(text) {
                    is_in_data[index] = true;
                }
                for form in forms(text) {
                    patterns.entry(form).or_default().push(index);
                }
            }
        }
        // The limit is billions of states. Past it, a value is taken for a secret rather than shown.
        let Ok(searcher) = NFA::new(patterns.keys()) else { return vec![true; leaves.len()] };
        let mut owners: Vec<_> = patterns.into_values().collect();
        for data in &self.0 {
            let matches = searcher.try_find_overlapping_iter(Input::new(data)).into_iter().flatten();
            for found in matches.filter(|found| stands_out(data, &found.range())) {
                owners[found.pattern()].drain(..).for_each(|index| is_in_data[index] = true);
            }
        }
        is_in_data
    }

    fn has_lines_of(&self, text: &str) -> bool {
        self.0
            .iter()
            .any(|data| text.len() <= data.len() && text.lines().all(|line| data.contains(line.trim())))
    }

    /// Whether a value is a document that has some of the data in it, as an entry of `extraObjects` may be.
    pub(crate) fn is_quoted_by(&self, leaf: &Value) -> bool {
        let document = leaf.as_str().filter(|text| text.contains(['\n', '{']));
        let mut data = self.0.iter().map(|data| data.trim()).filter(|data| data.len() >= SHORTEST);
        document.is_some_and(|document| data.any(|data| document.contains(data)))
    }
}

/// The text of an entry of a Secret's `data`.
pub(super) fn decoded(entry: &Value) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(entry.as_str()?.replace(['\r', '\n'], "")).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// Whether an entry of a Secret is a single word, as a password is, that is not among the `values`.
pub(crate) fn has_word_beyond(secret: &Value, values: &Value) -> bool {
    let entries = |field: &str| secret[field].as_object().into_iter().flat_map(|data| data.values());
    let mut texts = entries("stringData").flat_map(texts_of).chain(entries("data").filter_map(decoded));
    let values = values.to_string();
    texts.any(|text| {
        !text.contains(char::is_whitespace) && !forms(&text).iter().any(|form| values.contains(form))
    })
}
