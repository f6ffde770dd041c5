//! The Jobs of a release. In a release that has steps, each is named for its spec and runs until it has succeeded once.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;
use windlass_api::release::{Operation, Revision};
use windlass_api::{Progress, Reason, ReconcileError};
use windlass_cluster::Address;

use super::hooks::{self, HookRun};
use super::planning;
use crate::Outcome;
use crate::error::{Classify, ErrorClass};
use crate::managed_release::ManagedRelease;
use crate::objects::ownership::Ownership;
use crate::objects::readiness::Health;
use crate::objects::{Key, Manifest, ReleaseContext};

const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// Those of a revision's Jobs that must not run again, even if they have been deleted since they ran.
pub(crate) async fn finished(
    release: &mut ManagedRelease<'_>,
    entry: &Revision,
    manifest: &Manifest,
) -> Result<BTreeSet<Key>, ReconcileError> {
    let mut jobs: BTreeSet<_> = manifest.keys.iter().filter(|key| key.is_job()).cloned().collect();
    if entry.operation != Operation::Rollback && !jobs.is_empty() {
        let deployed = planning::deployed_objects(release).await?.objects;
        jobs.retain(|key| deployed.contains_key(key));
    }
    Ok(jobs)
}

/// Says why no new revision may start, if a hook or a Job of the pending revision is running. A migration must neither
/// be killed half-way nor run beside its successor. The pending revision's timeout bounds this wait.
pub(crate) async fn wait_for_running(
    release: &mut ManagedRelease<'_>,
) -> Result<Option<Outcome>, ReconcileError> {
    let Some(entry) = release.state.pending().cloned() else { return Ok(None) };
    let running = if release.context.policy.in_steps {
        running_job(release).await?
    } else {
        running_hook(release, &entry).await?
    };
    Ok(running.map(|address| {
        let message = format!("{address} is allowed to finish first");
        Outcome::new(Progress::Reconciling, Reason::Upgrading, message).requeue_after(POLL_INTERVAL)
    }))
}

async fn running_job(release: &ManagedRelease<'_>) -> Result<Option<Address>, ReconcileError> {
    for (address, job) in live(release.context, &release.inventory()).await? {
        // A Job's status follows its pods by a second or so, and not every identity may list the pods.
        if is_running(&job)
            || (!Health::of(&job).has_ended() && release.context.has_running_container(&job).await)
        {
            return Ok(Some(address));
        }
    }
    Ok(None)
}

async fn running_hook(
    release: &mut ManagedRelease<'_>,
    entry: &Revision,
) -> Result<Option<Address>, ReconcileError> {
    for event in hooks::events(&release.context.policy, entry.operation) {
        let (hooks, done) = match HookRun::once(entry, event).load(release).await {
            Ok(loaded) => loaded,
            Err(error) if error.class() == ErrorClass::Unavailable => return Err(error),
            Err(_) => continue,
        };
        if let Some(hook) = hooks.iter().skip(done).find(|hook| hook.runs())
            && release.context.is_hook_running(hook, release.secrets).await?
        {
            return Ok(Some(hook.target.address.clone()));
        }
    }
    Ok(None)
}

/// Deletes the Jobs that have failed, so that the next revision runs them again. In a release without steps only a
/// retry does so, and only with the Jobs that an earlier attempt made.
pub(crate) async fn delete_failed(release: &mut ManagedRelease<'_>) -> Result<(), ReconcileError> {
    let context = release.context;
    let mut keys = release.inventory();
    keys.retain(|key| key.is_job() && (context.policy.in_steps || release.state.failure.is_some()));
    if !keys.is_empty() && !context.policy.in_steps {
        let deployed = planning::deployed_objects(release).await?.objects;
        keys.retain(|key| !deployed.contains_key(key));
    }
    for (address, job) in live(context, &keys).await? {
        if let Health::Failed(_) = Health::of(&job) {
            context.delete(&address, &job).await?;
        }
    }
    Ok(())
}

/// The Jobs among `keys` that exist and belong to the release.
pub(crate) async fn live(
    context: &ReleaseContext,
    keys: &BTreeSet<Key>,
) -> Result<Vec<(Address, Value)>, ReconcileError> {
    let mut jobs = Vec::new();
    for key in keys.iter().filter(|key| key.is_job()) {
        let Some(address) = context.locate(key).await? else { continue };
        let job = context.get(&address).await?.filter(|job| context.name.ownership(job) == Ownership::Ours);
        jobs.extend(job.map(|job| (address, job)));
    }
    Ok(jobs)
}

pub(crate) fn is_running(job: &Value) -> bool {
    job["status"]["ready"].as_u64() > Some(0) && !Health::of(job).has_ended()
}
