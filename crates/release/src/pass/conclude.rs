//! Bringing the state up to a revision whose record says that it has ended.

use std::collections::BTreeSet;

use windlass_api::release::{Operation, Phase, Revision};
use windlass_api::{Fault, Reason};

use super::standing::undertaking;
use super::{Pass, Step};
use crate::objects::Key;
use crate::record::Status;

impl Pass<'_> {
    pub(super) async fn conclude(&mut self) -> Result<Step, Fault> {
        let Some(entry) = self.state.pending().cloned() else { return Ok(Step::Again) };
        let has_succeeded =
            self.memory.ledger.head(entry.revision).is_some_and(|head| head.status == Status::Deployed);
        if has_succeeded {
            self.prune_the_rest(&entry).await?;
            self.supersede_entries();
            self.state.spared.clear();
        } else {
            self.clear_hooks_of(&entry, false).await?;
            self.take_the_blame(&entry).await?;
        }
        if let Some(last) = self.state.history.last_mut() {
            last.phase = if has_succeeded { Phase::Deployed } else { Phase::Failed };
            last.hooks_done.clear();
        }
        self.memory.rollout = None;
        if !has_succeeded && entry.operation == Operation::Install && self.site.policy.remove_failed_install {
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
            self.prune(&BTreeSet::new(), &[], |key| !key.holds_data()).await?;
            for revision in self.memory.ledger.revisions(|_| true) {
                self.memory.ledger.delete(&self.site, revision).await?;
            }
            Ok::<_, Fault>(())
        };
        if let Err(fault) = undone.await {
            self.note_failed_clean_up(&fault);
        }
        self.memory.ledger.doubt();
    }

    pub(super) fn supersede_entries(&mut self) {
        let deployed = self.state.history.iter_mut().filter(|entry| entry.phase == Phase::Deployed);
        deployed.for_each(|entry| (entry.phase, entry.unproven) = (Phase::Superseded, false));
    }

    pub(super) fn fail_pending_entries(&mut self) {
        let pending = self.state.history.iter_mut().filter(|entry| entry.phase == Phase::Pending);
        pending.for_each(|entry| entry.phase = Phase::Failed);
    }

    async fn prune_the_rest(&mut self, entry: &Revision) -> Result<(), Fault> {
        let manifest = self.take_rollout(entry).await?.into_manifest();
        // What a rollback finds may have been adopted, or filled by a migration. The next upgrade decides on it.
        let in_steps = self.site.policy.in_steps;
        let is_spared = |key: &Key| key.holds_data() || (in_steps && key.is_job());
        let may_go = |key: &Key| entry.operation != Operation::Rollback || !is_spared(key);
        let pruned = self.prune(&manifest.keys, &manifest.addresses(), may_go).await;
        self.unless_lasting(pruned, "an object stays until the next revision").await
    }

    /// Tidying up must not keep a release from its next change.
    async fn unless_lasting(&self, result: Result<(), Fault>, consequence: &str) -> Result<(), Fault> {
        match result {
            Err(fault) if !self.may_pass(&fault) => {
                self.caution(&format!("{consequence}: {fault}")).await;
                Ok(())
            }
            other => other,
        }
    }

    /// Why a revision failed, as its record has it.
    pub(super) async fn recorded_fault(&mut self, entry: &Revision) -> Result<Fault, Fault> {
        let record = self.record_of(entry).await?;
        let recorded = record.marks.as_ref().and_then(|marks| marks.fault.clone());
        Ok(recorded.unwrap_or_else(|| Fault::passing(Reason::Interrupted, "it was set aside unfinished")))
    }

    async fn take_the_blame(&mut self, entry: &Revision) -> Result<(), Fault> {
        let fault = self.recorded_fault(entry).await?;
        let is_answer = self.inputs.as_ref().is_some_and(|inputs| self.answers(entry, inputs));
        match (&mut self.state.failure, entry.operation, &entry.request) {
            (Some(failure), Operation::Rollback, None) => {
                failure.latest =
                    Some(self.memory.secrets.message(&format!("{} failed too: {fault}", undertaking(entry))));
            }
            // Trying again would mean the upgrade that the person was getting away from.
            (_, Operation::Rollback, Some(_)) => {
                self.note_failure(&Fault { passing: false, ..fault }, Some(entry.revision));
            }
            // The failure of newer inputs is the one that counts.
            (Some(_), ..) if !is_answer => {}
            _ => self.note_failure(&fault, Some(entry.revision)),
        }
        Ok(())
    }

    /// Oldest first, and never what a rollback or the failure still refers to.
    pub(super) async fn trim_history(&mut self) -> Result<(), Fault> {
        let ledger = &mut self.memory.ledger;
        let needed = [
            self.state.deployed().map(|entry| entry.revision),
            self.state.failure.as_ref().and_then(|failure| failure.revision),
            ledger.newest().map(|head| head.revision),
        ];
        let excess = ledger.heads().len().saturating_sub(self.site.policy.history_limit);
        let spare = ledger
            .revisions(|status| status != Status::Deployed)
            .into_iter()
            .filter(|it| !needed.contains(&Some(*it)));
        for revision in spare.take(excess).collect::<Vec<_>>() {
            ledger.delete(&self.site, revision).await?;
        }
        ledger.sweep(&self.site).await
    }
}
