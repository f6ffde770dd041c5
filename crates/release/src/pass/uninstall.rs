//! Removing a release: hooks, the objects of the inventory, hooks, and last of all the records.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::Value;
use windlass_api::release::Revision;
use windlass_api::{Progress, Reason, ReconcileError};
use windlass_bundle::{HookEvent, uninstall_rank};
use windlass_cluster::{Address, Object, Severity};

use super::Pass;
use super::hooks::Run;
use super::retained::NAMED;
use crate::advice::TO_SKIP_HOOKS;
use crate::decide::Newest;
use crate::objects::{DeleteResult, Key, Waiting, is_built_in, objects_in};
use crate::outcome::{backoff, some_of};
use crate::record::Status;
use crate::{AbandonTimer, Outcome, together};

const AFTER_FAILED_HOOK: Duration = Duration::from_secs(15);

/// What the passes of an uninstall hand to each other.
#[derive(Default)]
pub(crate) struct UninstallState {
    impasse: AbandonTimer,
    /// How often each of the two events' hooks have failed.
    failures: [u32; 2],
    /// The last of those failures, and when to try again.
    failed: Option<(ReconcileError, Instant)>,
    /// Objects that are deleted, and that their finalizers have held for longer than the timeout.
    lingering: Vec<Key>,
    /// The objects of the deployed revision's hooks, which keep no Namespace and no CRD from being deleted.
    hooks: BTreeSet<Key>,
    /// Whether the deployed record cannot be believed, so that a backup hook in it may have been skipped.
    keeps_data: bool,
}

/// How far the removal of one object has got.
enum Removal {
    Done,
    /// It is deleted, and has not gone yet.
    UnderWay,
    /// It stays, since deleting it could cost data that nobody has asked to lose.
    Refused {
        uid: String,
    },
}

impl UninstallState {
    pub(crate) fn new(clock: &windlass_task::Clock) -> Self {
        Self { impasse: AbandonTimer::new(clock), ..Self::default() }
    }

    pub(super) fn retry_now(&mut self) {
        self.failed = None;
    }
}

impl Pass<'_> {
    pub(super) async fn uninstall(&mut self) -> Result<Outcome, ReconcileError> {
        if self.state.history.is_empty() && self.state.inventory.is_empty() && !self.site.policy.inherits {
            return Ok(Outcome::new(Progress::Ready, Reason::Uninstalled, "nothing was installed"));
        }
        let fault = match self.dismantle().await {
            Err(fault) if fault.reason == Reason::Forbidden => fault,
            other => {
                self.memory.farewell.impasse = AbandonTimer::new(&self.site.clock);
                return other;
            }
        };
        self.memory.farewell.impasse.face(
            &fault,
            self.site.policy.abandon_after,
            &self.site.name,
            &self.state,
        )
    }

    async fn dismantle(&mut self) -> Result<Outcome, ReconcileError> {
        // A namespace that is being deleted takes along the records, and the rights to read them.
        let has_records = self.site.namespace_is_alive(&self.site.name.storage_namespace).await?;
        if has_records && let Some(outcome) = self.take_stock().await? {
            return Ok(outcome);
        }
        let hooks = if has_records { self.entry_with_delete_hooks().await? } else { None };
        if let Some(outcome) = self.run_delete_hooks(hooks.as_ref(), HookEvent::PreDelete).await? {
            return Ok(outcome);
        }
        self.site.detach_claims(&self.state.retained).await?;
        self.list_claims_that_stay().await?;
        if let Some(waiting) = self.remove_objects().await? {
            return Ok(uninstalling(waiting));
        }
        if let Some(outcome) = self.run_delete_hooks(hooks.as_ref(), HookEvent::PostDelete).await? {
            return Ok(outcome);
        }
        if has_records {
            if hooks.is_none() && self.site.policy.inherits {
                self.own_up_to_skipped_hooks().await?;
            }
            self.delete_records().await?;
        }
        let mut message = "uninstalled".to_owned();
        if !self.state.retained.is_empty() {
            let left = format!("left in place: {}", some_of(&self.state.retained, NAMED, ", "));
            self.record_event(Severity::Warning, Reason::Retained, &left).await;
            message = format!("{message}; {left}");
        }
        let lingering = &self.memory.farewell.lingering;
        if !lingering.is_empty() {
            message = format!("{message}; finalizers still hold {}", some_of(lingering, 10, ", "));
        }
        Ok(Outcome::new(Progress::Ready, Reason::Uninstalled, message))
    }

    /// Ends the pass if the release is not ours to remove, or not yet.
    async fn take_stock(&mut self) -> Result<Option<Outcome>, ReconcileError> {
        let records_have_owner = self.site.policy.common_metadata.owner_references;
        if records_have_owner {
            self.memory.storage.doubt();
        }
        self.memory.storage.refresh(&self.site).await?;
        let Some(head) = self.memory.storage.newest().cloned() else { return Ok(None) };
        // The garbage collector takes these references away when it is asked to orphan.
        if records_have_owner
            && self.state.revision(head.revision).is_some()
            && head.owner_references().is_empty()
        {
            return Ok(Some(Outcome::orphaned("it was deleted with --cascade=orphan")));
        }
        match self.classify(&head).await? {
            Newest::Claimed(owner) => {
                return Ok(Some(Outcome::new(
                    Progress::Ready,
                    Reason::Uninstalled,
                    format!("the release is left to {owner}"),
                )));
            }
            Newest::Busy(patience) => return Ok(Some(self.let_finish(patience))),
            Newest::Pending => self.interrupt().await?,
            _ => {}
        }
        let strays = self.strays().await?;
        self.state.inventory.extend(strays.iter().map(Key::entry));
        Ok(None)
    }

    async fn interrupt(&mut self) -> Result<(), ReconcileError> {
        let Some(entry) = self.state.pending().cloned() else { return Ok(()) };
        self.clear_hooks_of(&entry, true).await
    }

    async fn own_up_to_skipped_hooks(&mut self) -> Result<(), ReconcileError> {
        let Some(revision) = self.memory.storage.revisions(|it| it == Status::Deployed).pop() else {
            return Ok(());
        };
        let record = self.memory.storage.read(&self.site, revision).await?;
        if record.is_some_and(|record| record.has_delete_hooks()) {
            self.caution(&format!(
                "the delete hooks of revision {revision} were not run, since it was never taken over"
            ))
            .await;
        }
        Ok(())
    }

    async fn entry_with_delete_hooks(&mut self) -> Result<Option<Revision>, ReconcileError> {
        let Some(entry) = self.state.deployed().cloned() else { return Ok(None) };
        let Some(record) = self.trusted(&entry).await? else {
            self.memory.farewell.keeps_data = !self.site.policy.skip_hooks;
            return Ok(None);
        };
        if self.inventory().iter().any(Key::holds_data) {
            let mut hooks = self.site.hook_keys(&record, &self.site.kinds_for(&[], &[]).await?)?;
            hooks.retain(|key| self.state.retained.iter().all(|retained| retained.object != key.entry()));
            self.memory.farewell.hooks = hooks;
        }
        if self.site.policy.skip_hooks || !record.has_delete_hooks() {
            return Ok(None);
        }
        // For the secrets that a hook's log may show.
        objects_in(&record, &mut self.memory.secrets).await?;
        Ok(self.site.namespace_is_alive(&self.site.name.namespace).await?.then_some(entry))
    }

    /// A hook that fails may have been the backup, so the uninstall stops there and tries it again.
    async fn run_delete_hooks(
        &mut self,
        entry: Option<&Revision>,
        event: HookEvent,
    ) -> Result<Option<Outcome>, ReconcileError> {
        let Some(entry) = entry else { return Ok(None) };
        if let Some((fault, at)) =
            self.memory.farewell.failed.as_ref().filter(|(_, at)| *at > self.site.clock.instant())
        {
            return Ok(Some(Outcome::from(fault.clone()).requeue_after(*at - self.site.clock.instant())));
        }
        let index = usize::from(event == HookEvent::PostDelete);
        // After a restart, the state says which attempt got somewhere.
        let recorded =
            entry.hooks_done.keys().find_map(|key| key.strip_prefix(&format!("{event}@"))?.parse().ok());
        let failures = &mut self.memory.farewell.failures[index];
        *failures = recorded.unwrap_or(0).max(*failures);
        let occasion = format!("@{failures}");
        let run = Run { entry, event, occasion: &occasion };
        let fault = match self.run_hooks(&run).await {
            Err(fault) if !self.may_pass(&fault) && fault.reason != Reason::Forbidden => fault,
            other => return Ok(other?.map(uninstalling)),
        };
        self.clear_hooks(&run, false).await?;
        let message = self.memory.secrets.message(&format!("{fault}{TO_SKIP_HOOKS}"));
        let farewell = &mut self.memory.farewell;
        let fault = ReconcileError::transient(fault.reason, message);
        farewell.failures[index] = farewell.failures[index].saturating_add(1);
        let pause = backoff(AFTER_FAILED_HOOK, farewell.failures[index], self.site.policy.max_backoff);
        farewell.failed = Some((fault.clone(), self.site.clock.instant() + pause));
        // Another process must not take the hook that failed for its own run.
        let occasion = format!("@{}", farewell.failures[index]);
        self.set_done(&Run { entry, event, occasion: &occasion }, 0);
        Ok(Some(Outcome::from(fault).requeue_after(pause)))
    }

    /// Finds the claims that the StatefulSets leave behind, for the last Event. A missing right holds nothing up.
    async fn list_claims_that_stay(&mut self) -> Result<(), ReconcileError> {
        let mut sets = Vec::new();
        for set in self.inventory().into_iter().filter(Key::is_stateful_set) {
            if self.site.namespace_is_alive(&set.namespace).await? {
                sets.push(set);
            }
        }
        match self.retain_claims_of(&sets, self.newest_revision()).await {
            Err(fault) if fault.reason == Reason::Forbidden => Ok(()),
            other => other,
        }
    }

    pub(super) fn newest_revision(&self) -> u32 {
        self.state.history.last().map_or(0, |entry| entry.revision)
    }

    async fn remove_objects(&mut self) -> Result<Option<Waiting>, ReconcileError> {
        if self.site.policy.in_steps {
            return self.take_down(|_| true).await;
        }
        // Custom resources go first, while the controllers that finalize them still run.
        for is_custom in [true, false] {
            let keys =
                self.inventory().into_iter().filter(|key| is_built_in(&key.group) != is_custom).collect();
            if let Some(waiting) = self.remove_all(keys, format!("removal/{is_custom}")).await? {
                return Ok(Some(waiting));
            }
        }
        Ok(None)
    }

    /// Deletes listed objects, and waits for them to go, on the clock of `subject`.
    pub(super) async fn remove_all(
        &mut self,
        mut keys: Vec<Key>,
        subject: String,
    ) -> Result<Option<Waiting>, ReconcileError> {
        keys.sort_by(|a, b| uninstall_rank(&a.kind).cmp(&uninstall_rank(&b.kind)));
        let mut going = Vec::new();
        let mut first_fault = None;
        for keys in keys.chunk_by(|a, b| a.kind == b.kind) {
            // What could not be deleted would pass for someone else's in a Namespace or of a CRD.
            if first_fault.is_some() && keys[0].holds_data() {
                continue;
            }
            let removed = together(keys.iter().map(|key| self.remove(key)).collect()).await;
            for (key, removed) in keys.iter().zip(removed) {
                match removed {
                    Ok(Removal::UnderWay) => going.push(key.clone()),
                    Ok(Removal::Done) => self.strike_off(key),
                    Ok(Removal::Refused { uid }) => {
                        self.list_as_retained(key, &uid, self.newest_revision(), None);
                        self.strike_off(key);
                    }
                    Err(fault) => first_fault = first_fault.or(Some(fault)),
                }
            }
        }
        if let Some(fault) = first_fault {
            return Err(fault);
        }
        if going.is_empty() {
            return Ok(None);
        }
        let timeout = self.site.policy.removal_timeout.unwrap_or(self.site.policy.timeout);
        let waiting = self
            .memory
            .readiness_wait
            .over(subject)
            .wait(&format!("{} to go", some_of(&going, 3, ", ")), timeout)
            .ok();
        if waiting.is_none() {
            for key in &going {
                self.strike_off(key);
            }
            self.memory.farewell.lingering.extend(going);
        }
        Ok(waiting)
    }

    /// An object whose namespace is being deleted goes with that, whatever the identity may still do.
    async fn remove(&self, key: &Key) -> Result<Removal, ReconcileError> {
        match self.try_to_remove(key).await {
            Err(_) if !key.namespace.is_empty() && !self.site.namespace_is_alive(&key.namespace).await? => {
                Ok(Removal::Done)
            }
            removal => removal,
        }
    }

    async fn try_to_remove(&self, key: &Key) -> Result<Removal, ReconcileError> {
        let fate = self.site.fate(key, &[]).await?;
        if let DeleteResult::Deleted(address, live) = &fate
            && let Some(why) = self.reason_to_leave(address, live).await?
        {
            self.site.disown(address).await?;
            self.caution(&format!("{key} is left in place: {why}")).await;
            return Ok(Removal::Refused { uid: live.uid().to_owned() });
        }
        match self.site.remove(key, fate, &[]).await? {
            // A namespace goes only when all in it has, which may include the release's own resource.
            DeleteResult::Deleted(address, live) if key.kind != "Namespace" => {
                // Another release may have made a shared object anew in the meantime.
                let found = self.site.observe(&address, self.site.scope_of(&live)).await?;
                let is_there = found.is_some_and(|(now, _)| now.uid() == live.uid());
                Ok(if is_there { Removal::UnderWay } else { Removal::Done })
            }
            DeleteResult::Kept(_, live) if key.holds_data() => {
                Ok(Removal::Refused { uid: live.uid().to_owned() })
            }
            DeleteResult::KindGone => {
                self.caution(&format!("{key} needs no removal: the cluster no longer serves its kind")).await;
                Ok(Removal::Done)
            }
            _ => Ok(Removal::Done),
        }
    }

    async fn reason_to_leave(
        &self,
        address: &Address,
        live: &Value,
    ) -> Result<Option<String>, ReconcileError> {
        let UninstallState { hooks, keeps_data, .. } = &self.memory.farewell;
        if *keeps_data && !live.is_terminating() && self.site.has_data(address, live).await? {
            return Ok(Some(
                "the release's record is missing or changed, so no backup hook could run".into(),
            ));
        }
        self.site.reason_to_leave(live, hooks).await
    }

    async fn delete_records(&mut self) -> Result<(), ReconcileError> {
        for revision in self.memory.storage.revisions(|_| true) {
            self.memory.storage.delete(&self.site, revision).await?;
        }
        self.memory.storage.doubt();
        self.memory.storage.refresh(&self.site).await?;
        self.memory.storage.sweep(&self.site).await
    }
}

fn uninstalling(Waiting { what, again }: Waiting) -> Outcome {
    Outcome::new(Progress::Reconciling, Reason::Uninstalling, what.unwrap_or_else(|| "uninstalling".into()))
        .requeue_after(again)
}
