//! Salted digests. Status is more widely readable than Secrets are, and without a salt that only a Secret
//! holds, a digest there would let its reader test guesses at a password.

use serde_json::Value;
use sha2::{Digest as _, Sha256};

/// A digest of a sequence of texts and JSON values, none of which can run into the next.
pub(crate) struct Digest(Sha256);

impl Digest {
    pub(crate) fn new(salt: &str) -> Self {
        Self(Sha256::new()).text(salt)
    }

    pub(crate) fn text(mut self, text: &str) -> Self {
        self.feed(b's', text.len(), text);
        self
    }

    pub(crate) fn json(mut self, value: &Value) -> Self {
        self.feed_json(value);
        self
    }

    pub(crate) fn short(self, digits: usize) -> String {
        let mut all = hex::encode(self.0.finalize());
        all.truncate(digits);
        all
    }

    /// The form of a digest that is stored, which names its version.
    pub(crate) fn versioned(self) -> String {
        format!("v1:{}", self.short(40))
    }

    fn feed(&mut self, tag: u8, length: usize, text: &str) {
        self.0.update([tag]);
        self.0.update((length as u64).to_be_bytes());
        self.0.update(text);
    }

    fn feed_json(&mut self, value: &Value) {
        match value {
            Value::String(text) => self.feed(b's', text.len(), text),
            Value::Array(items) => {
                self.feed(b'[', items.len(), "");
                for item in items {
                    self.feed_json(item);
                }
            }
            Value::Object(fields) => {
                self.feed(b'{', fields.len(), "");
                // A crate elsewhere in the build can make JSON objects keep their order of insertion.
                let mut fields = Vec::from_iter(fields);
                fields.sort_unstable_by_key(|&(key, _)| key);
                for (key, value) in fields {
                    self.feed(b's', key.len(), key);
                    self.feed_json(value);
                }
            }
            scalar => {
                let text = scalar.to_string();
                self.feed(b'=', text.len(), &text);
            }
        }
    }
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub(crate) fn new_salt() -> String {
    let mut salt = [0; 16];
    getrandom::fill(&mut salt).expect("the system has a source of randomness");
    hex::encode(salt)
}
