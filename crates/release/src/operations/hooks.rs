//! Running the hooks of an event one at a time, with their progress kept in the state.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};
use windlass_api::release::{Operation, Revision, State};
use windlass_api::{Progress, Reason, ReconcileError};
use windlass_bundle::HookEvent;
use windlass_task::blocking;

use super::new_crds::CrdChanges;
use super::retained;
use crate::digest::Digest;
use crate::error::{Classify, ErrorClass};
use crate::managed_release::ManagedRelease;
use crate::objects::{
    HOOKS, HookObject, HookState, Key, Kinds, ReadinessWait, ReleaseContext, Waiting, is_crd,
};
use crate::status::StatusWriter;
use crate::storage::StoredRelease;
use crate::{Outcome, Policy, Secrets};

/// The events before and after an operation, or none if hooks are skipped.
pub(crate) fn events(policy: &Policy, operation: Operation) -> Vec<HookEvent> {
    match operation {
        _ if policy.skip_hooks => Vec::new(),
        Operation::Install => vec![HookEvent::PreInstall, HookEvent::PostInstall],
        Operation::Upgrade => vec![HookEvent::PreUpgrade, HookEvent::PostUpgrade],
        Operation::Rollback => vec![HookEvent::PreRollback, HookEvent::PostRollback],
        Operation::TakeOver => Vec::new(),
    }
}

/// The objects of all hooks of a stored release, whatever their events.
pub(crate) async fn objects(stored: &Arc<StoredRelease>) -> Result<Vec<Value>, ReconcileError> {
    if stored.hooks.is_empty() {
        return Ok(Vec::new());
    }
    let stored = Arc::clone(stored);
    blocking(move || stored.hook_objects()).await
}

/// The keys of those [`objects`].
pub(crate) async fn keys(
    context: &ReleaseContext,
    stored: &Arc<StoredRelease>,
    kinds: &Kinds,
) -> Result<BTreeSet<Key>, ReconcileError> {
    Ok(objects(stored).await?.iter().map(|hook| kinds.key_of(hook, &context.name.namespace)).collect())
}

/// Applies the delete policies to the hooks of a revision that did not get to its end.
pub(crate) async fn clean_up_revision(
    release: &mut ManagedRelease<'_>,
    entry: &Revision,
    is_abandoned: bool,
) -> Result<(), ReconcileError> {
    for event in events(&release.context.policy, entry.operation) {
        HookRun::once(entry, event).clean_up(release, is_abandoned).await?;
    }
    Ok(())
}

/// One run of one event's hooks.
pub(crate) struct HookRun<'a> {
    pub(crate) entry: &'a Revision,
    pub(crate) event: HookEvent,
    /// Tells apart the runs of an event that can be repeated within a revision.
    pub(crate) suffix: &'a str,
}

impl<'a> HookRun<'a> {
    pub(crate) fn once(entry: &'a Revision, event: HookEvent) -> Self {
        Self { entry, event, suffix: "" }
    }

    /// The run's key in the revision's entry.
    fn key(&self) -> String {
        format!("{}{}", self.event, self.suffix)
    }

    /// The run's hooks in order, and how many of them the state records as done.
    pub(crate) async fn load(
        &self,
        release: &mut ManagedRelease<'_>,
    ) -> Result<(Vec<HookObject>, usize), ReconcileError> {
        let context = release.context;
        let event = self.event;
        let stored = release.read(self.entry).await?;
        let saved_entry = release.state.revision(self.entry.revision);
        let done = saved_entry.and_then(|entry| entry.hooks_done.get(&self.key()).copied()).unwrap_or(0);
        if stored.hooks.iter().all(|hook| !hook.events.contains(&event)) {
            return Ok((Vec::new(), done));
        }
        let (objects, secrets) = objects_and_secrets(Arc::clone(&stored), event).await?;
        release.secrets.merge(&secrets);
        let kinds = context.kinds_for(&objects, &[]).await?;
        let name = format!("{}/{}/{}", self.entry.record_digest, self.entry.revision, self.key());
        let entry = self.entry.clone();
        let (mut hooks, series) = context
            .blocking(move |context| {
                let hooks = context.hooks_for(&stored, event, &name, &kinds)?;
                Ok::<_, ReconcileError>((hooks, attempt_series(context, &entry, &stored, event)))
            })
            .await?;
        for hook in &mut hooks {
            context.rename_if_kept(hook).await?;
            if let Some(series) = &series {
                hook.join_attempts(series);
            }
        }
        Ok((hooks, done))
    }

    /// Records in the state how many hooks are done, in place of any earlier run of the same event.
    pub(crate) fn set_done(&self, state: &mut State, done: usize) {
        for entry in state.history.iter_mut().filter(|entry| entry.revision == self.entry.revision) {
            entry.hooks_done.retain(|key, _| !key.starts_with(&self.event.to_string()));
            entry.hooks_done.insert(self.key(), done);
        }
    }

    /// Applies the delete policies after a run that did not get to its end.
    pub(crate) async fn clean_up(
        &self,
        release: &mut ManagedRelease<'_>,
        is_abandoned: bool,
    ) -> Result<(), ReconcileError> {
        match self.load(release).await {
            Ok((hooks, _)) => self.apply_delete_policies(release, &hooks, is_abandoned).await,
            Err(error) if error.class() == ErrorClass::Unavailable && release.should_retry(&error) => {
                Err(error)
            }
            // Hooks that cannot be read were never started.
            Err(_) => Ok(()),
        }
    }

    /// The last hook goes first. A hook that cannot be deleted fails nothing.
    async fn apply_delete_policies(
        &self,
        release: &mut ManagedRelease<'_>,
        hooks: &[HookObject],
        is_abandoned: bool,
    ) -> Result<(), ReconcileError> {
        for hook in hooks.iter().rev() {
            match release.context.clean_up_hook(hook, is_abandoned).await {
                Err(error) if release.should_retry(&error) => return Err(error),
                Err(error) => release.warn(&format!("a hook is left behind: {error}")).await,
                Ok(Some(data)) => {
                    retained::add_object(release, self.entry, &hook.target.address, &data).await?;
                }
                Ok(None) => {}
            }
        }
        Ok(())
    }
}

async fn objects_and_secrets(
    stored: Arc<StoredRelease>,
    event: HookEvent,
) -> Result<(Vec<Value>, Secrets), ReconcileError> {
    blocking(move || {
        let mut objects = Vec::new();
        for hook in stored.hooks.iter().filter(|hook| hook.events.contains(&event)) {
            objects.extend(hook.objects()?);
        }
        let mut secrets = Secrets::default();
        for object in &objects {
            secrets.add_object(object);
        }
        Ok((objects, secrets))
    })
    .await
}

/// Identifies all attempts at one install or upgrade, for an event that each attempt runs again.
fn attempt_series(
    context: &ReleaseContext,
    entry: &Revision,
    stored: &StoredRelease,
    event: HookEvent,
) -> Option<String> {
    if entry.restores.is_some() || !events(&context.policy, entry.operation).contains(&event) {
        return None;
    }
    // When a failed install is removed, the salt of the inputs' digest goes with its release Secret.
    let inputs = if context.policy.remove_failed_install {
        json!([context.owner.uid, entry.origin, stored.config])
    } else {
        json!(entry.inputs_digest.as_ref()?)
    };
    Some(Digest::new("").json(&json!([entry.operation, inputs])).short(20))
}

/// Runs hooks, and saves each result before the hook can be deleted.
pub(crate) struct HookRunner<'a> {
    pub(crate) status: &'a StatusWriter<'a>,
    pub(crate) readiness_wait: &'a mut ReadinessWait,
    pub(crate) crd_changes: &'a mut CrdChanges,
}

impl HookRunner<'_> {
    /// Continues a run. The run has succeeded when this returns nothing to wait for.
    pub(crate) async fn run(
        mut self,
        release: &mut ManagedRelease<'_>,
        run: &HookRun<'_>,
    ) -> Result<Option<Waiting>, ReconcileError> {
        let (hooks, done) = run.load(release).await?;
        for (index, hook) in hooks.iter().enumerate().skip(done) {
            let waiting = self.run_one(release, run, index, hook).await;
            if let Some(waiting) = waiting.map_err(|error| error.within(format!("{} hook", run.event)))? {
                return Ok(Some(waiting));
            }
            // Other hooks need no saved result, since their label identifies them for as long as they exist.
            if hook.runs()
                || (index + 1 == hooks.len() && hooks.iter().any(HookObject::is_deleted_on_success))
            {
                self.save_progress(release, run, index + 1).await?;
            }
        }
        run.apply_delete_policies(release, &hooks, false).await?;
        Ok(None)
    }

    async fn run_one(
        &mut self,
        release: &mut ManagedRelease<'_>,
        run: &HookRun<'_>,
        index: usize,
        hook: &HookObject,
    ) -> Result<Option<Waiting>, ReconcileError> {
        let context = release.context;
        let address = &hook.target.address;
        let state = context.run_hook(hook).await;
        let state = state.map_err(|error| self.crd_changes.soften(error, address, &context.clock))?;
        if is_crd(&hook.target.body) {
            self.crd_changes.stored(&context.clock);
        }
        let wait = self.readiness_wait.start(format!("{}/{}/{index}", run.entry.revision, run.key()));
        match state {
            HookState::Done => Ok(None),
            HookState::Occupied => wait.wait_for_deletion(address, context.policy.timeout).map(Some),
            HookState::Unfinished(health) => {
                let unready = [(address.clone(), health)];
                context
                    .wait_until_ready(wait, &unready, (HOOKS, Reason::HookFailed), release.secrets)
                    .await
                    .map(Some)
            }
        }
    }

    async fn save_progress(
        &self,
        release: &mut ManagedRelease<'_>,
        run: &HookRun<'_>,
        done: usize,
    ) -> Result<(), ReconcileError> {
        run.set_done(&mut release.state, done);
        let outcome = match run.event {
            HookEvent::Test => {
                Outcome { testing: Some("the tests are running".into()), ..self.status.idle(release) }
            }
            HookEvent::PreDelete | HookEvent::PostDelete => {
                Outcome::new(Progress::Reconciling, Reason::Uninstalling, "uninstalling")
            }
            _ => self.status.in_progress(release, run.entry, None).await,
        };
        self.status.save(release, outcome).await.map(drop)
    }
}
