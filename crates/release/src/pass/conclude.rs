//! Bringing the state up to a revision whose record says that it has ended.

use std::collections::BTreeSet;

use windlass_api::release::{Operation, Phase, Revision};
use windlass_api::{Reason, ReconcileError};

use super::standing::undertaking;
use super::{Pass, Step};
use crate::record::Status;

impl Pass<'_> {
    pub(super) async fn conclude(&mut self) -> Result<Step, ReconcileError> {
        let Some(entry) = self.state.pending().cloned() else { return Ok(Step::Again) };
        let has_succeeded =
            self.memory.storage.head(entry.revision).is_some_and(|head| head.status == Status::Deployed);
        let is_to_be_removed =
            !has_succeeded && entry.operation == Operation::Install && self.site.policy.remove_failed_install;
        if has_succeeded {
            // The process that rolled it out could not list the hooks' data as retained.
            if self.host.vouches_for(entry.revision) {
                self.clear_hooks_of(&entry, false).await?;
            }
            self.prune_the_rest(&entry).await?;
            let copied = self.copy_retained_to_record(&entry).await;
            self.unless_lasting(copied, "only status lists what is retained").await?;
            let dropped = self.drop_failed_install().await;
            self.unless_lasting(dropped, "the render of a failed install is kept").await?;
            self.supersede_entries();
            self.state.spared.clear();
            self.announce_retained(&entry).await;
        } else {
            if is_to_be_removed {
                let kept = self.keep_failed_install(&entry).await;
                self.unless_lasting(kept, "a retry will render the chart again").await?;
            }
            let fault = self.recorded_fault(&entry).await?;
            let was_disruptive = self.was_disruptive(&entry, &fault).await?;
            self.clear_hooks_of(&entry, false).await?;
            self.take_the_blame(&entry, fault, was_disruptive);
        }
        if let Some(last) = self.state.history.last_mut() {
            last.phase = if has_succeeded { Phase::Deployed } else { Phase::Failed };
            last.hooks_done.clear();
            last.ready_before.clear();
        }
        self.memory.rollout = None;
        if is_to_be_removed {
            self.remove_failed_install(&entry).await;
        }
        let trimmed = self.trim_history().await;
        self.unless_lasting(trimmed, "old revisions are kept").await?;
        Ok(Step::Again)
    }

    /// Removes a failed install, so that the next attempt is revision 1 again. What holds data stays for that.
    async fn remove_failed_install(&mut self, entry: &Revision) {
        // The back-off has to outlast the record.
        if let Some(inputs) = self.inputs.as_ref().filter(|inputs| self.answers(entry, inputs)) {
            self.memory.failed_inputs = Some(inputs.digest(""));
        }
        let undone = async {
            self.prune_before_success(entry, &BTreeSet::new(), &[]).await?;
            for revision in self.memory.storage.revisions(|_| true) {
                self.memory.storage.delete(&self.site, revision).await?;
            }
            Ok::<_, ReconcileError>(())
        };
        if let Err(fault) = undone.await {
            self.note_failed_clean_up(&fault);
        }
        self.memory.storage.doubt();
    }

    pub(super) fn supersede_entries(&mut self) {
        let deployed = self.state.history.iter_mut().filter(|entry| entry.phase == Phase::Deployed);
        deployed.for_each(|entry| (entry.phase, entry.unproven) = (Phase::Superseded, false));
    }

    pub(super) fn fail_pending_entries(&mut self) {
        let pending = self.state.history.iter_mut().filter(|entry| entry.phase == Phase::Pending);
        for entry in pending {
            entry.phase = Phase::Failed;
            entry.ready_before.clear();
        }
    }

    async fn prune_the_rest(&mut self, entry: &Revision) -> Result<(), ReconcileError> {
        let manifest = self.take_rollout(entry).await?.into_manifest();
        // In steps, a Job that a failed upgrade has run stays, so that the next attempt need not run it again.
        let keeps_jobs = self.site.policy.in_steps && entry.operation == Operation::Rollback;
        let pruned = self.prune_after_success(entry, &manifest, |key| !(keeps_jobs && key.is_job())).await;
        self.unless_lasting(pruned, "an object stays until the next revision").await
    }

    /// Tidying up must not keep a release from its next change.
    async fn unless_lasting(
        &self,
        result: Result<(), ReconcileError>,
        consequence: &str,
    ) -> Result<(), ReconcileError> {
        match result {
            Err(fault) if !self.may_pass(&fault) => {
                self.caution(&format!("{consequence}: {fault}")).await;
                Ok(())
            }
            other => other,
        }
    }

    /// Why a revision failed, as its record has it.
    pub(super) async fn recorded_fault(
        &mut self,
        entry: &Revision,
    ) -> Result<ReconcileError, ReconcileError> {
        let record = self.record_of(entry).await?;
        let recorded = record.marks.as_ref().and_then(|marks| marks.fault.clone());
        Ok(recorded
            .unwrap_or_else(|| ReconcileError::transient(Reason::Interrupted, "it was set aside unfinished")))
    }

    fn take_the_blame(&mut self, entry: &Revision, fault: ReconcileError, was_disruptive: bool) {
        let is_answer = self.inputs.as_ref().is_some_and(|inputs| self.answers(entry, inputs));
        match (&mut self.state.failure, entry.operation, &entry.request) {
            (Some(failure), Operation::Rollback, None) => {
                failure.latest =
                    Some(self.memory.secrets.message(&format!("{} failed too: {fault}", undertaking(entry))));
            }
            // Trying again would mean the upgrade that the person was getting away from.
            (_, Operation::Rollback, Some(_)) => {
                self.note_failure(&ReconcileError { transient: false, ..fault }, Some(entry.revision));
            }
            // The failure of newer inputs is the one that counts.
            (Some(_), ..) if !is_answer => {}
            _ => {
                self.note_failure(&fault, Some(entry.revision));
                if was_disruptive {
                    self.note_disruption();
                }
            }
        }
    }
}
