//! What the Secrets among some objects hold.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::{SHORTEST, forms, is_secret, places, texts_of};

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

    /// Whether a text or a number is in the data. A text of several lines may have been indented.
    pub(crate) fn contains(&self, leaf: &Value) -> bool {
        let is_in_data = |text: &str| {
            let mut long_enough = self.0.iter().filter(|data| text.len() <= data.len()).peekable();
            let forms = long_enough.peek().map(|_| forms(text)).unwrap_or_default();
            long_enough.any(|data| {
                let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
                !places(&forms, data).is_empty()
                    || (text.contains('\n') && lines.all(|line| data.contains(line)))
            })
        };
        texts_of(leaf).iter().map(|text| text.trim()).any(|text| !text.is_empty() && is_in_data(text))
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
