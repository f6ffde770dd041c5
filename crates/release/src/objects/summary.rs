//! All that the shared watches keep of an object.

use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::sync::LazyLock;

use serde_json::Value;
use windlass_cluster::Object;

use super::readiness::Health;
use super::stateful_set::is_shrinking;
use super::{HOOK_RUN, is_built_in};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Summary {
    /// A hash that changes when any field that a manifest can set does. It means nothing outside this process.
    pub(crate) content: u64,
    pub(crate) health: Health,
    pub(crate) replicas: Option<Replicas>,
    pub(crate) hook_run: Option<Box<str>>,
    /// Whether the object is a custom resource that has no condition.
    pub(crate) is_silent: bool,
}

/// The pods of a workload that keeps some running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Replicas {
    /// How many it should have.
    pub wanted: u32,
    /// How many are ready.
    pub ready: u32,
}

impl Replicas {
    pub(crate) fn of(workload: &Value) -> Option<Self> {
        let count = |value: &Value| value.as_u64().and_then(|count| count.try_into().ok()).unwrap_or(0);
        let status = &workload["status"];
        let (wanted, ready) = match (workload.group(), workload.kind()) {
            ("apps", "Deployment" | "StatefulSet") => {
                (&workload["spec"]["replicas"], &status["readyReplicas"])
            }
            ("apps", "DaemonSet") => (&status["desiredNumberScheduled"], &status["numberReady"]),
            _ => return None,
        };
        Some(Self { wanted: count(wanted), ready: count(ready) })
    }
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
        // A set gets the manifest's retention policy back once it has shrunk, so it must then be compared again.
        is_shrinking(object).hash(&mut hasher);
        Self {
            content: hasher.finish(),
            health: Health::of(object),
            replicas: Replicas::of(object),
            hook_run: object.label(HOOK_RUN).map(Into::into),
            is_silent: !is_built_in(object.group()) && object.items("/status/conditions").is_empty(),
        }
    }
}
