//! Data that has left a release, and stays in the cluster until someone asks for it to be deleted.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An object that holds data, and was left in place when it left the release.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Retained {
    /// The object, as `group/Kind/namespace/name`.
    pub object: String,
    /// Its UID. A later object of the same name is not pruned.
    pub uid: String,
    /// The revision that left it.
    pub revision: u32,
    /// For a claim that no manifest listed, the object that made it. The claim is in use again once that is back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
}

impl Retained {
    /// The object's kind.
    pub fn kind(&self) -> &str {
        self.object.split('/').nth(1).unwrap_or_default()
    }
}

/// Such as `PersistentVolumeClaim shop/data`.
impl fmt::Display for Retained {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = self.object.splitn(3, '/').nth(2).unwrap_or_default();
        write!(f, "{} {}", self.kind(), place.trim_start_matches('/'))
    }
}
