//! The data of the Secrets among rendered objects, and which values it was made from.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::forms::{forms, texts_of};
use super::patterns::{Boundaries, PatternSet};
use super::{MIN_SECRET_BYTES, is_secret, occurring_in};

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
        let longest = self.0.iter().map(String::len).max().unwrap_or_default();
        let candidates = |leaf: &&Value| -> Vec<String> {
            let texts = texts_of(leaf).into_iter().map(|text| text.trim().to_owned());
            texts.filter(|text| (1..=longest).contains(&text.len())).collect()
        };
        let candidates: Vec<_> = leaves.iter().map(candidates).collect();
        let texts = || candidates.iter().flatten();
        let data = || self.0.iter().map(String::as_str);
        let whole: PatternSet = texts().flat_map(|text| forms(text)).collect();
        let whole = whole.find_in(data(), Boundaries::ShortAsWords);
        let lines = texts().filter(|text| text.contains('\n')).flat_map(|text| text.lines().map(str::trim));
        let lines = lines.collect::<PatternSet>().find_in(data(), Boundaries::Ignored);
        let is_in_data = |text: &String| {
            forms(text).iter().any(|form| whole.contains(form))
                || (text.contains('\n') && text.lines().all(|line| lines.contains(line.trim())))
        };
        candidates.iter().map(|texts| texts.iter().any(is_in_data)).collect()
    }

    /// For each value, whether it is a document that contains some of the data, as an entry of `extraObjects` may.
    pub(crate) fn is_quoted_by_each(&self, leaves: &[&Value]) -> Vec<bool> {
        let data = self.0.iter().map(|data| data.trim()).filter(|data| data.len() >= MIN_SECRET_BYTES);
        let data: PatternSet = data.collect();
        let quotes_data = |leaf: &&Value| {
            let document = leaf.as_str().filter(|text| text.contains(['\n', '{']));
            !data.find_in(document, Boundaries::Ignored).is_empty()
        };
        leaves.iter().map(quotes_data).collect()
    }
}

/// The text of an entry of a Secret's `data`.
pub(super) fn decoded(entry: &Value) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(entry.as_str()?.replace(['\r', '\n'], "")).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// Whether a Secret has an entry that looks like a generated password: a single word that is not among the `values`.
pub(crate) fn has_generated_password(secret: &Value, values: &Value) -> bool {
    let entries = |field: &str| secret[field].as_object().into_iter().flat_map(|data| data.values());
    let texts = entries("stringData").flat_map(texts_of).chain(entries("data").filter_map(decoded));
    let words: Vec<_> =
        texts.filter(|text| !text.contains(char::is_whitespace)).map(|word| forms(&word)).collect();
    let all_forms: Vec<_> = words.iter().flatten().map(String::as_str).collect();
    let in_values = occurring_in(&values.to_string(), &all_forms);
    words.iter().any(|forms| !forms.iter().any(|form| in_values.contains(form.as_str())))
}
