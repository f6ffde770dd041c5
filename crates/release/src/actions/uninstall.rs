//! Removing a release: the pre-delete hooks, the objects, the post-delete hooks, and last of all the release Secrets.

use std::time::{Duration, Instant};

use windlass_api::release::Revision;
use windlass_api::{Progress, Reason, ReconcileError};
use windlass_bundle::HookEvent;
use windlass_cluster::Severity;
use windlass_task::{Backoff, Clock};

use super::WaitForLock;
use crate::advice::TO_SKIP_HOOKS;
use crate::decide::NewestRevision;
use crate::error::{Classify, ErrorClass};
use crate::managed_release::ManagedRelease;
use crate::objects::{Key, ReadinessWait, Waiting, is_built_in, objects_in};
use crate::operations::hooks::{self, HookRun, HookRunner};
use crate::operations::new_crds::CrdChanges;
use crate::operations::removal::{RemovalState, Remover};
use crate::operations::{history, planning, retained};
use crate::outcome::some_of;
use crate::status::StatusWriter;
use crate::storage::Status;
use crate::{AbandonTimer, Outcome};

const DELAY_AFTER_FAILED_HOOK: Duration = Duration::from_secs(15);

/// What an uninstall keeps from one reconcile to the next.
pub(crate) struct UninstallState {
    abandon_timer: AbandonTimer,
    /// How often the pre-delete hooks, and the post-delete hooks, have failed.
    hook_failures: [u32; 2],
    /// The last of those failures, and when to try again.
    backoff: Option<(ReconcileError, Instant)>,
}

impl UninstallState {
    pub(crate) fn new(clock: &Clock) -> Self {
        Self { abandon_timer: AbandonTimer::new(clock), hook_failures: [0; 2], backoff: None }
    }

    pub(crate) fn retry_now(&mut self) {
        self.backoff = None;
    }

    /// Passes on the result of an attempt, unless a right has been missing for so long that the uninstall is abandoned.
    pub(crate) fn abandon_if_forbidden(
        &mut self,
        release: &ManagedRelease<'_>,
        result: Result<Outcome, ReconcileError>,
    ) -> Result<Outcome, ReconcileError> {
        let context = release.context;
        match result {
            Err(error) if error.class() == ErrorClass::Forbidden => {
                self.abandon_timer.check(&error, context.policy.abandon_after, &context.name, &release.state)
            }
            other => {
                self.abandon_timer = AbandonTimer::new(&context.clock);
                other
            }
        }
    }
}

/// Uninstalls the release. The caller's goal chooses this action, and the reconcile always ends with it.
pub(crate) struct Uninstall<'a> {
    /// The newest revision, or `None` if the namespace of the release Secrets is being deleted.
    pub(crate) newest: Option<NewestRevision>,
    pub(crate) status: StatusWriter<'a>,
    pub(crate) state: &'a mut UninstallState,
    pub(crate) removal: &'a mut RemovalState,
    pub(crate) readiness_wait: &'a mut ReadinessWait,
    pub(crate) crd_changes: &'a mut CrdChanges,
}

impl Uninstall<'_> {
    pub(crate) async fn run(mut self, release: &mut ManagedRelease<'_>) -> Result<Outcome, ReconcileError> {
        let context = release.context;
        let mut with_hooks = None;
        if let Some(newest) = &self.newest {
            if let Some(outcome) = reason_to_stop(release, newest) {
                return Ok(outcome);
            }
            if let Some(entry) =
                release.state.pending().filter(|_| *newest == NewestRevision::Pending).cloned()
            {
                hooks::clean_up_revision(release, &entry, true).await?;
            }
            let unlisted = planning::unlisted_objects(release).await?;
            release.state.inventory.extend(unlisted.iter().map(Key::entry));
            with_hooks = self.revision_with_delete_hooks(release).await?;
        }
        if let Some(outcome) =
            self.run_delete_hooks(release, with_hooks.as_ref(), HookEvent::PreDelete).await?
        {
            return Ok(outcome);
        }
        context.detach_claims(&release.state.retained).await?;
        list_remaining_claims(release).await?;
        if let Some(waiting) = self.remove_objects(release).await? {
            return Ok(uninstalling(waiting));
        }
        if let Some(outcome) =
            self.run_delete_hooks(release, with_hooks.as_ref(), HookEvent::PostDelete).await?
        {
            return Ok(outcome);
        }
        if self.newest.is_some() {
            if with_hooks.is_none() && context.policy.owns_unmanaged_release {
                warn_of_skipped_hooks(release).await?;
            }
            delete_storage(release).await?;
        }
        Ok(self.report(release).await)
    }

    async fn revision_with_delete_hooks(
        &mut self,
        release: &mut ManagedRelease<'_>,
    ) -> Result<Option<Revision>, ReconcileError> {
        let context = release.context;
        let Some(entry) = release.state.deployed().or(release.state.history.last()).cloned() else {
            return Ok(None);
        };
        let Some(stored) = release.read_if_trusted(&entry).await? else {
            self.removal.keeps_data = !context.policy.skip_hooks && entry.has_succeeded();
            return Ok(None);
        };
        if release.inventory().iter().any(Key::holds_data) {
            let mut hooks = hooks::keys(context, &stored, &context.kinds_for(&[], &[]).await?).await?;
            hooks.retain(|key| release.state.retained.iter().all(|retained| retained.object != key.entry()));
            self.removal.hooks = hooks;
        }
        if context.policy.skip_hooks || !stored.has_delete_hooks() {
            return Ok(None);
        }
        // A hook's log may show any secret of the revision, so those secrets are learnt first.
        objects_in(&stored, release.secrets).await?;
        Ok(context.namespace_is_alive(&context.name.namespace).await?.then_some(entry))
    }

    /// A hook that fails may have been the backup, so the uninstall stops there and tries the hook again. After a failed
    /// install a hook is tried once, since what it needs may never have run.
    async fn run_delete_hooks(
        &mut self,
        release: &mut ManagedRelease<'_>,
        entry: Option<&Revision>,
        event: HookEvent,
    ) -> Result<Option<Outcome>, ReconcileError> {
        let context = release.context;
        let Some(entry) = entry else { return Ok(None) };
        let now = context.clock.instant();
        if let Some((error, retry_at)) = self.state.backoff.as_ref().filter(|(_, retry_at)| *retry_at > now) {
            return Ok(Some(Outcome::from(error.clone()).requeue_after(*retry_at - now)));
        }
        // After a restart, the state says which attempt had begun.
        let saved =
            entry.hooks_done.keys().find_map(|key| key.strip_prefix(&format!("{event}@"))?.parse().ok());
        let failures = &mut self.state.hook_failures[usize::from(event == HookEvent::PostDelete)];
        *failures = saved.unwrap_or(0).max(*failures);
        let run = HookRun { entry, event, suffix: &format!("@{failures}") };
        let runner = HookRunner {
            status: &self.status,
            readiness_wait: self.readiness_wait,
            crd_changes: self.crd_changes,
        };
        let error = match runner.run(release, &run).await {
            Err(error) if !release.should_retry(&error) && !entry.has_succeeded() => {
                release.warn(&format!("the uninstall of a failed install goes on despite its {error}")).await;
                run.clean_up(release, false).await?;
                let count = run.load(release).await.map_or(0, |(hooks, _)| hooks.len());
                run.set_done(&mut release.state, count);
                return Ok(None);
            }
            Err(error) if !release.should_retry(&error) && error.class() != ErrorClass::Forbidden => error,
            other => return Ok(other?.map(uninstalling)),
        };
        run.clean_up(release, false).await?;
        let error = ReconcileError::transient(
            error.reason,
            release.secrets.message(&format!("{error}{TO_SKIP_HOOKS}")),
        );
        *failures = failures.saturating_add(1);
        let delay = Backoff::new(DELAY_AFTER_FAILED_HOOK, context.policy.max_backoff).delay_after(*failures);
        self.state.backoff = Some((error.clone(), context.clock.instant() + delay));
        // Another process must not mistake the hook that failed for its own run.
        HookRun { entry, event, suffix: &format!("@{failures}") }.set_done(&mut release.state, 0);
        Ok(Some(Outcome::from(error).requeue_after(delay)))
    }

    async fn remove_objects(
        &mut self,
        release: &mut ManagedRelease<'_>,
    ) -> Result<Option<Waiting>, ReconcileError> {
        let mut remover = Remover { state: self.removal, readiness_wait: self.readiness_wait };
        if release.context.policy.in_steps {
            return remover.remove_in_order(release, |_| true).await;
        }
        // Custom resources go first, while the controllers that finalize them still run.
        for is_custom in [true, false] {
            let keys =
                release.inventory().into_iter().filter(|key| is_built_in(&key.group) != is_custom).collect();
            if let Some(waiting) = remover.remove_all(release, keys, format!("removal/{is_custom}")).await? {
                return Ok(Some(waiting));
            }
        }
        Ok(None)
    }

    async fn report(&self, release: &ManagedRelease<'_>) -> Outcome {
        let mut message = "uninstalled".to_owned();
        if !release.state.retained.is_empty() {
            let left =
                format!("left in place: {}", some_of(&release.state.retained, retained::MAX_NAMED, ", "));
            release.record_event(Severity::Warning, Reason::Retained, &left).await;
            message = format!("{message}; {left}");
        }
        if !self.removal.stuck.is_empty() {
            message = format!("{message}; finalizers still hold {}", some_of(&self.removal.stuck, 10, ", "));
        }
        Outcome::uninstalled(message)
    }
}

/// The outcome for a release that is not ours to remove, or not yet.
fn reason_to_stop(release: &ManagedRelease<'_>, newest: &NewestRevision) -> Option<Outcome> {
    let secret = release.storage.newest()?;
    // The garbage collector removes the owner references when it is asked to orphan.
    if release.context.policy.common_metadata.owner_references
        && release.state.revision(secret.revision).is_some()
        && secret.owner_references().is_empty()
    {
        return Some(Outcome::orphaned("it was deleted with --cascade=orphan"));
    }
    match newest {
        NewestRevision::OtherOwner(owner) => {
            Some(Outcome::uninstalled(format!("the release is left to {owner}")))
        }
        NewestRevision::Locked(time_left) => Some(WaitForLock { time_left: *time_left }.outcome(release)),
        _ => None,
    }
}

/// Lists the claims that the StatefulSets leave behind, for the last Event. A missing right holds nothing up.
async fn list_remaining_claims(release: &mut ManagedRelease<'_>) -> Result<(), ReconcileError> {
    let mut sets = Vec::new();
    for set in release.inventory().into_iter().filter(Key::is_stateful_set) {
        if release.context.namespace_is_alive(&set.namespace).await? {
            sets.push(set);
        }
    }
    match retained::add_claims_of(release, &sets, release.newest_revision()).await {
        Err(error) if error.class() == ErrorClass::Forbidden => Ok(()),
        other => other,
    }
}

async fn warn_of_skipped_hooks(release: &mut ManagedRelease<'_>) -> Result<(), ReconcileError> {
    let Some(revision) = release.storage.revisions(|status| status == Status::Deployed).pop() else {
        return Ok(());
    };
    if release.storage.read(release.context, revision).await?.is_some_and(|stored| stored.has_delete_hooks())
    {
        release
            .warn(&format!(
                "the delete hooks of revision {revision} were not run, since it was never adopted"
            ))
            .await;
    }
    Ok(())
}

async fn delete_storage(release: &mut ManagedRelease<'_>) -> Result<(), ReconcileError> {
    history::delete_all(release).await?;
    release.storage.invalidate();
    release.storage.refresh(release.context).await?;
    release.storage.delete_unused_chunks(release.context).await
}

fn uninstalling(Waiting { what, requeue_after }: Waiting) -> Outcome {
    let message = what.unwrap_or_else(|| "uninstalling".into());
    Outcome::new(Progress::Reconciling, Reason::Uninstalling, message).requeue_after(requeue_after)
}
