//! Starting a revision: the state first, so that nothing is ever applied that it does not list.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;
use windlass_api::release::{Operation, Origin, Phase, Revision};
use windlass_api::{Reason, ReconcileError};
use windlass_cluster::Severity;
use windlass_task::blocking;

use super::{Pass, Rollout, StepTracker, Teardown};
use crate::objects::{Key, Manifest, ReadinessWait};
use crate::record::codec::Packed;
use crate::record::{Record, Status};

const INTERRUPTED: &str = "Interrupted by a newer revision";
/// The inventory is part of status, which has to fit in one object.
const MOST_OBJECTS: usize = 5000;

/// An entry that has no number and no digests yet.
pub(super) fn new_entry(operation: Operation, origin: &Origin, now: Timestamp) -> Revision {
    Revision {
        revision: 0,
        operation,
        phase: Phase::Pending,
        origin: origin.clone(),
        time: Time(now),
        record_digest: String::new(),
        inputs_digest: None,
        restores: None,
        request: None,
        unproven: false,
        hooks_done: BTreeMap::new(),
        ready_before: Vec::new(),
        storage: None,
    }
}

impl Pass<'_> {
    /// `disowned` objects, and those that are now hooks, leave the inventory without being pruned.
    pub(super) async fn begin(
        &mut self,
        mut entry: Revision,
        mut record: Record,
        salt: &str,
        manifest: Manifest,
        disowned: &[Key],
    ) -> Result<(), ReconcileError> {
        if manifest.keys.len() > MOST_OBJECTS {
            let message =
                format!("a release may have {MOST_OBJECTS} objects, and this has {}", manifest.keys.len());
            return Err(ReconcileError::terminal(Reason::LimitExceeded, message));
        }
        let mut inventory = self.inventory();
        inventory.extend(self.strays().await?);
        let mut shipped = self.site.hook_keys(&record, &manifest.kinds)?;
        shipped.extend(disowned.iter().cloned());
        inventory.retain(|key| !shipped.contains(key));
        inventory.extend(manifest.keys.iter().cloned());
        self.set_aside().await?;

        entry.revision = self.next_revision();
        self.stamp(&mut record, &entry).await?;
        self.take_back(&manifest, &shipped);
        record.marks_mut().retained.clone_from(&self.state.retained);
        let (packed, record) = blocking(move || (Packed::of(&record), record)).await;
        (entry.record_digest, entry.storage) = (record.digest(salt), packed.storage);
        self.state.inventory = inventory.iter().map(Key::entry).collect();
        self.state.inherits_approval = false;
        self.state.history.push(entry.clone());
        if let Err(fault) = self.save(self.under_way(&entry, None)).await {
            self.state.history.pop();
            self.state.handled.rollback.take_if(|_| entry.request.is_some());
            return Err(fault);
        }
        self.memory.storage.create(&self.site, record, packed, salt).await?;
        self.memory.board = StepTracker::new(&self.site.clock);
        self.memory.board.start(entry.revision, &manifest.steps);
        (self.memory.teardown, self.memory.readiness_wait) =
            (Teardown::default(), ReadinessWait::new(&self.site.clock));
        self.memory.rollout = Some(Rollout::new(entry.revision, manifest));
        Ok(())
    }

    async fn stamp(&mut self, record: &mut Record, entry: &Revision) -> Result<(), ReconcileError> {
        match entry.restores {
            Some(revision) => record.set_status(Status::PendingRollback, format!("Rollback to {revision}")),
            None if entry.operation == Operation::Install => {
                record.set_status(Status::PendingInstall, "Initial install underway");
            }
            None => record.set_status(Status::PendingUpgrade, "Preparing upgrade"),
        }
        let previous = self.memory.storage.read(&self.site, entry.revision - 1).await?;
        let first = previous.map(|previous| previous.info.first_deployed.clone());
        // Helm skips a record with a time that it cannot read.
        let first = first.filter(|time| time.as_str().is_some_and(|time| time.parse::<Timestamp>().is_ok()));
        record.info.last_deployed = serde_json::json!(self.site.clock.now());
        record.info.first_deployed = first.unwrap_or_else(|| record.info.last_deployed.clone());
        record.revision = entry.revision;
        record.apply_method = Some("ssa".into());
        record.hooks.iter_mut().for_each(|hook| hook.last_run = json!({"phase": ""}));
        let marks = record.marks_mut();
        (marks.writer, marks.fault) = (Some(self.writer.clone()), None);
        Ok(())
    }

    /// Ends the revisions that are unfinished, ours or a dead writer's. They stay in the history as failed.
    async fn set_aside(&mut self) -> Result<(), ReconcileError> {
        if let Some(entry) = self.state.pending().cloned() {
            self.clear_hooks_of(&entry, true).await?;
        }
        let unfinished = |status: Status| status.is_pending() || status == Status::Uninstalling;
        for revision in self.memory.storage.revisions(unfinished) {
            self.memory.storage.close(&self.site, revision, Status::Failed, Some(INTERRUPTED)).await?;
            self.record_event(
                Severity::Normal,
                Reason::Interrupted,
                &format!("revision {revision} is set aside unfinished"),
            )
            .await;
        }
        self.fail_pending_entries();
        Ok(())
    }
}
