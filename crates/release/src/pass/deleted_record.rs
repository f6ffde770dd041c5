//! A release whose deployed record has been deleted while its objects run. Installing it again would run its install
//! hooks and generate new passwords, so its entry stays in the history until the record is restored or superseded.

use std::sync::Arc;

use windlass_api::release::{Operation, Phase, Revision};
use windlass_api::{Reason, ReconcileError};
use windlass_cluster::Object;
use windlass_task::blocking;

use super::Pass;
use super::begin::new_entry;
use crate::Inputs;
use crate::objects::ownership::{Ownership, is_kept};
use crate::record::Status;
use crate::record::codec::Packed;

impl Pass<'_> {
    /// The deployed revision, if it has no record.
    pub(super) fn unrecorded(&self) -> Option<&Revision> {
        self.state.deployed().filter(|entry| self.memory.storage.head(entry.revision).is_none())
    }

    /// The number of the next revision, which follows one that has no record too.
    pub(super) fn next_revision(&self) -> u32 {
        let after_unrecorded = self.unrecorded().map_or(0, |entry| entry.revision.saturating_add(1));
        self.memory.storage.next_revision().max(after_unrecorded)
    }

    /// Whether the deployed revision has lost its record and nothing else, as opposed to being uninstalled or replaced.
    pub(super) async fn has_lost_only_its_record(&self) -> Result<bool, ReconcileError> {
        let is_replaced = self.memory.storage.heads().iter().any(|head| {
            self.state.revision(head.revision).is_none()
                && !matches!(head.status, Status::Superseded | Status::Failed)
        });
        if self.unrecorded().is_none() || is_replaced {
            return Ok(false);
        }
        let mut keys = self.inventory();
        // Cluster-scoped objects outlast the deletion of a release's namespace.
        if keys.iter().any(|key| !key.namespace.is_empty()) {
            keys.retain(|key| !key.namespace.is_empty());
        }
        // `helm uninstall` leaves what is marked keep, so that alone counts only if nothing is missing.
        let mut is_whole = !keys.is_empty();
        for key in &keys {
            let live = match self.site.locate(key).await? {
                Some(address) => self.site.get(&address).await?,
                None => None,
            };
            match live
                .filter(|live| !live.is_terminating() && self.site.name.ownership(live) == Ownership::Ours)
            {
                Some(live) if !is_kept(&live) => return Ok(true),
                Some(_) => {}
                None => is_whole = false,
            }
        }
        Ok(is_whole)
    }

    /// Writes the record again, with no hook and no change to any object. Fails unless the inputs render to what is live.
    pub(super) async fn restore_record(&mut self, inputs: &Arc<Inputs>) -> Result<(), ReconcileError> {
        let Some(lost) = self.unrecorded().cloned() else { return Ok(()) };
        let revision = lost.revision.max(self.memory.storage.next_revision());
        let record = self.draft(inputs, revision, true).await?.record;
        let manifest = match self.check_live(&record, &[]).await? {
            Ok(_) if inputs.origin != lost.origin => {
                Err("the spec names another chart or other YAML".to_owned())
            }
            Ok(manifest) => match self.inventory().difference(&manifest.keys).next() {
                Some(key) => Err(format!("a new render lacks {key}")),
                None => Ok(manifest),
            },
            Err(why) => Err(format!("compared with a new render, {why}")),
        };
        let manifest = match manifest {
            Ok(manifest) => manifest,
            Err(why) => {
                self.wait_for_consent(&lost, &why);
                return Ok(());
            }
        };
        let salt = self.salt();
        let mut record = Arc::unwrap_or_clone(record);
        record.set_status(Status::Deployed, "Record restored");
        record.info.first_deployed = serde_json::json!(self.site.clock.now());
        record.info.last_deployed = serde_json::json!(self.site.clock.now());
        record.apply_method = Some("ssa".into());
        record.marks_mut().inputs = Some(inputs.digest(&salt));
        record.marks_mut().retained.clone_from(&self.state.retained);
        let (packed, record) = blocking(move || (Packed::of(&record), record)).await;
        let entry = Revision {
            revision,
            phase: Phase::Deployed,
            record_digest: record.digest(&salt),
            inputs_digest: Some(inputs.digest(&salt)),
            storage: packed.storage,
            ..new_entry(Operation::TakeOver, &inputs.origin, self.site.clock.now())
        };
        // If the process dies after this, the next one adopts the record.
        self.memory.storage.create(&self.site, record, packed, &salt).await?;
        self.enter(entry, &manifest);
        self.caution(&format!(
            "the record of revision {} was deleted, and has been written again",
            lost.revision
        ))
        .await;
        Ok(())
    }

    fn wait_for_consent(&mut self, lost: &Revision, why: &str) {
        let message = format!(
            "the record of revision {} has been deleted and cannot be written again, since {why}; restore its Secret, \
             or retry to upgrade the release from the present inputs",
            lost.revision
        );
        // An earlier failure would pass for the cause.
        self.state.failure.take_if(|failure| failure.revision.is_some());
        self.note_failure(&ReconcileError::terminal(Reason::RecordsMissing, message), None);
        if self.asks.spec_changed {
            self.retry_now();
        }
    }
}
