//! Objects that cannot be decoded. The error is reported on the object itself, which is otherwise left alone.

use serde::Deserialize;
use serde_json::{Value, json};
use windlass_api::decode;
use windlass_api::{Conditions, GROUP, Progress, Reason};
use windlass_cluster::{Address, ApiError, Client, Object, Severity};

use super::{MANAGER, Runtime};

/// Gives an undecodable object its condition and Event. If it is deleted and `may_orphan` allows that, removes our
/// finalizers and nothing else.
pub(super) async fn report_undecodable(
    runtime: &Runtime,
    address: &Address,
    may_orphan: fn(&Value) -> bool,
) -> Result<(), ApiError> {
    let client = runtime.cluster.own();
    let Some(live) = client.get(address).await? else { return Ok(()) };
    // If the object has been corrected, the watch is about to report that.
    let Err(error) = decode::check(&live) else { return Ok(()) };
    let warn = async |reason, message: String| {
        runtime.events.record(address, live.uid(), Severity::Warning, reason, &message).await;
    };
    if !live.is_terminating() || !may_orphan(&live) {
        let message = format!("{error}; nothing is done for it until that is corrected");
        if patch_ready_condition(&client, address, &live, Progress::Stalled, Reason::InvalidSpec, &message)
            .await?
        {
            warn(Reason::InvalidSpec, message).await;
        }
        return Ok(());
    }
    let is_ours =
        |finalizer: &&Value| finalizer.text("").split_once('/').is_some_and(|(domain, _)| domain == GROUP);
    let (ours, others): (Vec<_>, Vec<_>) = live.items("/metadata/finalizers").iter().partition(is_ours);
    if !ours.is_empty() {
        warn(Reason::Orphaned, format!("all that it has installed is left in place, since {error}")).await;
        let patch = json!({"metadata": {"resourceVersion": live.version(), "finalizers": others}});
        client.patch(address, &patch, MANAGER).await?;
    }
    Ok(())
}

/// Sets `Ready` on an object whose whole status cannot be read or written. Returns whether that was a change.
///
/// The other fields stay as they are, so that the work carries on from there once the cause is fixed.
pub(super) async fn patch_ready_condition(
    client: &Client,
    address: &Address,
    live: &Value,
    progress: Progress,
    reason: Reason,
    message: &str,
) -> Result<bool, ApiError> {
    let generation = live["metadata"]["generation"].as_i64();
    let before = Conditions::deserialize(&live["status"]["conditions"]).unwrap_or_default();
    let mut conditions = before.clone();
    conditions.report(progress, reason, message, generation);
    if conditions == before {
        return Ok(false);
    }
    let mut patch =
        json!({"metadata": {"resourceVersion": live.version()}, "status": {"conditions": conditions}});
    // Work that is retried has yet to act on this generation, and an upgrade tells that from this field.
    if progress == Progress::Stalled {
        patch["status"]["observedGeneration"] = json!(generation);
    }
    client.patch_status(address, &patch, MANAGER).await.map(|_| true)
}
