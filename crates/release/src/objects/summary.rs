//! All that the shared watches keep of an object.

use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::sync::LazyLock;

use serde_json::Value;
use windlass_cluster::Object;

use super::HOOK_RUN;
use super::health::Health;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Summary {
    /// Changes when a field that a manifest can set does. It means nothing outside this process.
    pub(crate) content: u64,
    pub(crate) health: Health,
    pub(crate) hook_run: Option<Box<str>>,
}

impl Summary {
    pub(crate) fn of(object: &Value) -> Self {
        static KEYS: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let entries = |value| Value::as_object(value).into_iter().flatten();
        let metadata = &object["metadata"];
        let mut hasher = KEYS.build_hasher();
        entries(object)
            .filter(|(key, _)| !matches!(key.as_str(), "metadata" | "status"))
            .chain(
                entries(&metadata["annotations"])
                    .filter(|(key, _)| *key != "deployment.kubernetes.io/revision"),
            )
            .for_each(|entry| entry.hash(&mut hasher));
        ["labels", "ownerReferences", "finalizers", "deletionTimestamp"]
            .map(|key| &metadata[key])
            .hash(&mut hasher);
        Self {
            content: hasher.finish(),
            health: Health::of(object),
            hook_run: object.label(HOOK_RUN).map(Into::into),
        }
    }
}
