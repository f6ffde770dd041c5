//! Objects that hold data and were removed from a release. They stay in the cluster until a user asks to delete
//! them.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An object that holds data, and was left in the cluster when it was removed from the release.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Retained {
    /// The object, as `group/Kind/namespace/name`.
    pub object: String,
    /// The object's UID. A later object with the same name is not pruned.
    pub uid: String,
    /// The revision that removed the object from the release.
    pub revision: u32,
    /// For a PersistentVolumeClaim that was in no manifest, the object that created it. The claim counts as in use
    /// again when that object returns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
}

impl Retained {
    /// The object's kind.
    pub fn kind(&self) -> &str {
        self.object.split('/').nth(1).unwrap_or_default()
    }
}

/// Prints the kind and the name, such as `PersistentVolumeClaim shop/data`.
impl fmt::Display for Retained {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.object.splitn(3, '/').nth(2).unwrap_or_default();
        write!(f, "{} {}", self.kind(), name.trim_start_matches('/'))
    }
}
