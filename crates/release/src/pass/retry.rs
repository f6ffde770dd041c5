//! Keeping another attempt with the same inputs from doing harm.

use std::sync::Arc;

use serde_json::{Value, json};
use windlass_api::release::{Operation, Revision};
use windlass_api::{Reason, ReconcileError};
use windlass_cluster::Object;

use super::Pass;
use super::hooks::Run;
use crate::Inputs;
use crate::digest::Digest;
use crate::draft::Draft;
use crate::objects::{Key, objects_in};
use crate::plan::Held;
use crate::record::Record;

/// The first attempt and two retries.
pub(super) const MOST_DISRUPTIONS: u32 = 3;

impl Pass<'_> {
    /// Gives a retry the render of the attempt that failed, whose generated passwords may be in use by now. The new
    /// render stays if someone else has changed what a `lookup` finds, since that may be what fixes the failure.
    pub(super) async fn reuse_failed_render(
        &mut self,
        draft: &mut Draft,
        inputs: &Inputs,
        operation: Operation,
    ) -> Result<(), ReconcileError> {
        let Some(record) = self.failed_render(inputs, operation).await? else { return Ok(()) };
        let objects = objects_in(&record, &mut self.memory.secrets).await?;
        let hooks = record.hook_objects()?;
        let written = objects.iter().chain(&hooks).map(|it| Key::guess(it, &record.namespace)).collect();
        let fresh = objects_in(&draft.record, &mut self.memory.secrets).await?;
        if !draft.has_learnt_since(&record, &written) && kinds_of(&objects).eq(kinds_of(&fresh)) {
            draft.record =
                Arc::new(Record { revision: draft.record.revision, ..Arc::unwrap_or_clone(record) });
        }
        Ok(())
    }

    /// The record of the last attempt at these inputs, if that failed.
    async fn failed_render(
        &mut self,
        inputs: &Inputs,
        operation: Operation,
    ) -> Result<Option<Arc<Record>>, ReconcileError> {
        let failed = self.state.failure.as_ref().and_then(|failure| self.state.revision(failure.revision?));
        if let Some(entry) = failed.cloned() {
            let is_same_change = entry.operation == operation && self.answers(&entry, inputs);
            return if is_same_change { self.trusted(&entry).await } else { Ok(None) };
        }
        let Some(digest) = self.state.failed_install.as_ref().filter(|_| operation == Operation::Install)
        else {
            return Ok(None);
        };
        let held = self.site.held_plan(digest).await?;
        Ok(held.filter(|held| held.inputs == inputs.digest(&held.salt)).map(|held| held.draft.record))
    }

    /// Holds the render of a failed install for the next attempt, since its record is about to be removed.
    pub(super) async fn keep_failed_install(&mut self, entry: &Revision) -> Result<(), ReconcileError> {
        let Some(inputs) = self.inputs.clone().filter(|inputs| self.answers(entry, inputs)) else {
            return Ok(());
        };
        let salt = self.salt();
        let draft = Draft::copy_of(self.record_of(entry).await?);
        let held = Held { inputs: inputs.digest(&salt), salt, draft, fingerprint: String::new() };
        self.state.failed_install = Some(self.site.hold_plan(held, "").await?);
        self.save(self.under_way(entry, None)).await.map(drop)
    }

    /// Deletes the held render of a failed install, once a revision is deployed.
    pub(super) async fn drop_failed_install(&mut self) -> Result<(), ReconcileError> {
        if self.state.failed_install.is_some() {
            self.site.drop_plan().await?;
            self.state.failed_install = None;
        }
        Ok(())
    }

    /// What the attempts at one install or upgrade have in common.
    pub(super) fn series_of(&self, entry: &Revision, record: &Record) -> Option<String> {
        // The salt of the inputs' digest goes with the record of a failed install that is removed.
        let inputs = if self.site.policy.remove_failed_install {
            json!([self.site.owner.uid, entry.origin, record.config])
        } else {
            json!(entry.inputs_digest.as_ref()?)
        };
        Some(Digest::new("").json(&json!([entry.operation, inputs])).short(20))
    }

    /// Whether a failed upgrade ran a hook or a new Job, or took ready pods down. Its hooks have not been cleared yet.
    pub(super) async fn was_disruptive(
        &mut self,
        entry: &Revision,
        cause: &ReconcileError,
    ) -> Result<bool, ReconcileError> {
        if entry.operation != Operation::Upgrade || cause.reason == Reason::ApiUnavailable {
            return Ok(false);
        }
        match self.look_for_disruption(entry, cause).await {
            Err(fault) if self.may_pass(&fault) => Err(fault),
            found => Ok(found.unwrap_or(true)),
        }
    }

    async fn look_for_disruption(
        &mut self,
        entry: &Revision,
        cause: &ReconcileError,
    ) -> Result<bool, ReconcileError> {
        if cause.reason == Reason::HookFailed {
            return Ok(true);
        }
        for event in self.events(entry.operation) {
            let (steps, done) = self.steps(&Run::once(entry, event)).await?;
            for (index, step) in steps.iter().enumerate().filter(|(_, step)| step.runs()) {
                if index < done || self.site.has_started_hook(step).await? {
                    return Ok(true);
                }
            }
        }
        for workload in &entry.ready_before {
            if self.site.has_lost_pods(workload).await? {
                return Ok(true);
            }
        }
        // The rollback prunes a new Job, so that each attempt runs it again. In steps, it stays once it has run.
        let jobs: Vec<_> = self.inventory().into_iter().filter(Key::is_job).collect();
        if !jobs.is_empty() && !self.site.policy.in_steps {
            let deployed = self.previous().await?.objects;
            for job in jobs.iter().filter(|job| !deployed.contains_key(job)) {
                if self.site.bears_our_marks(job).await? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

/// The kinds differ between two renders of the same inputs if the cluster's APIs have changed.
fn kinds_of(objects: &[Value]) -> impl Iterator<Item = (&str, &str)> {
    objects.iter().map(|object| (object.text("/apiVersion"), object.kind()))
}
