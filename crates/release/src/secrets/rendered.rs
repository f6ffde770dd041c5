//! What the Secrets among some objects hold.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::{is_secret, places, texts_of};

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
        let is_in = |data: &String, text: &str| {
            let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
            !places(text, data).is_empty() || (text.contains('\n') && lines.all(|line| data.contains(line)))
        };
        let texts = texts_of(leaf);
        let mut texts = texts.iter().map(|text| text.trim()).filter(|text| !text.is_empty());
        texts.any(|text| self.0.iter().any(|data| text.len() <= data.len() && is_in(data, text)))
    }
}

/// The text of an entry of a Secret's `data`.
pub(super) fn decoded(entry: &Value) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(entry.as_str()?.replace(['\r', '\n'], "")).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
