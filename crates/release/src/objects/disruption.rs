//! Whether an upgrade has taken down pods that were ready before it.

use serde_json::Value;
use windlass_api::ReconcileError;
use windlass_api::release::ReadyWorkload;
use windlass_cluster::Object;

use super::diff::FieldChange;
use super::{Key, ReleaseContext, Replicas};

/// A workload as it is now, if it has ready pods.
pub(crate) fn ready_workload(key: &Key, live: &Value) -> Option<ReadyWorkload> {
    let pods = Replicas::of(live)?.ready;
    (pods > 0).then(|| ReadyWorkload { object: key.entry(), version: version_of(live), pods })
}

/// Whether changing these fields of a workload makes its controller replace or remove pods.
pub(crate) fn takes_pods_down(fields: &[FieldChange]) -> bool {
    fields.iter().any(|field| {
        field.path.starts_with("spec.template")
            || (field.path == "spec.replicas" && field.after.as_u64() < field.before.as_u64())
    })
}

impl ReleaseContext {
    /// Whether a workload has fewer of its earlier pods left than were ready.
    pub(crate) async fn has_lost_pods(&self, before: &ReadyWorkload) -> Result<bool, ReconcileError> {
        let Some(key) = Key::parse(&before.object) else { return Ok(false) };
        let Some(address) = self.locate(&key).await? else { return Ok(false) };
        let Some(live) = self.get(&address).await? else { return Ok(true) };
        let count = |field: &str| live["status"][field].as_u64().unwrap_or(0);
        let earlier_pods = match live.kind() {
            "DaemonSet" => count("currentNumberScheduled").saturating_sub(count("updatedNumberScheduled")),
            _ => count("replicas").saturating_sub(count("updatedReplicas")),
        };
        Ok(version_of(&live) != before.version && earlier_pods < before.pods.into())
    }
}

fn version_of(live: &Value) -> String {
    format!("{}/{}", live.uid(), live["metadata"]["generation"])
}
