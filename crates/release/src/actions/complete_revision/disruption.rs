//! Whether a failed upgrade has disturbed the workloads. Such an upgrade is retried only a few times.

use windlass_api::ReconcileError;
use windlass_api::release::{Operation, Revision};

use crate::error::{Classify, ErrorClass};
use crate::managed_release::ManagedRelease;
use crate::objects::Key;
use crate::operations::hooks::{self, HookRun};
use crate::operations::planning;

/// Whether a failed upgrade ran a hook or a new Job, or took ready pods down. Its hooks must not have been deleted yet.
pub(super) async fn was_disruptive(
    release: &mut ManagedRelease<'_>,
    entry: &Revision,
    cause: &ReconcileError,
) -> Result<bool, ReconcileError> {
    match cause.class() {
        _ if entry.operation != Operation::Upgrade => Ok(false),
        ErrorClass::Unavailable => Ok(false),
        ErrorClass::HookFailed => Ok(true),
        _ => match find_disruption(release, entry).await {
            Err(error) if release.should_retry(&error) => Err(error),
            found => Ok(found.unwrap_or(true)),
        },
    }
}

async fn find_disruption(release: &mut ManagedRelease<'_>, entry: &Revision) -> Result<bool, ReconcileError> {
    let context = release.context;
    for event in hooks::events(&context.policy, entry.operation) {
        let (hooks, done) = HookRun::once(entry, event).load(release).await?;
        for (index, hook) in hooks.iter().enumerate().filter(|(_, hook)| hook.runs()) {
            if index < done || context.has_started_hook(hook).await? {
                return Ok(true);
            }
        }
    }
    for workload in &entry.ready_before {
        if context.has_lost_pods(workload).await? {
            return Ok(true);
        }
    }
    // The rollback prunes a new Job, so each attempt runs it again. In a release that has steps, the Job stays.
    let jobs: Vec<_> = release.inventory().into_iter().filter(Key::is_job).collect();
    if !jobs.is_empty() && !context.policy.in_steps {
        let deployed = planning::deployed_objects(release).await?.objects;
        for job in jobs.iter().filter(|job| !deployed.contains_key(job)) {
            if context.owns(job).await? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
