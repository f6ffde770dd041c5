//! A revision on its way to another process.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use super::{StoredRelease, codec};

/// All that a revision is made of: its chart, its values, and what they render to. It holds secrets.
#[derive(Clone, Serialize, Deserialize)]
pub struct RevisionPayload {
    pub(super) revision: u32,
    /// The resource version of the release Secret that it was packed from.
    pub(super) version: String,
    #[serde(rename = "record")]
    stored: String,
}

impl RevisionPayload {
    pub(super) fn of(revision: u32, version: String, stored: &StoredRelease) -> Self {
        Self { revision, version, stored: BASE64_STANDARD.encode(codec::compress(stored)) }
    }

    pub(super) fn unpack(&self) -> Option<StoredRelease> {
        codec::decompress(&BASE64_STANDARD.decode(&self.stored).ok()?)
    }
}
