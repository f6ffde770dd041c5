//! Reducing the records, the state and the inputs to a [`ObservedState`].

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use windlass_api::annotations::INPUTS_STORED;
use windlass_api::release::{Failure, OnFailure, Operation, Phase, Revision};
use windlass_api::{Reason, ReconcileError};

use super::Pass;
use super::retry::MOST_DISRUPTIONS;
use crate::decide::{Newest, ObservedState, SyncStatus};
use crate::record::{Head, Status};
use crate::{Inputs, Owner, UnmanagedRelease};

impl Pass<'_> {
    pub(super) fn take_up_asks(&mut self) {
        let handled = &mut self.state.handled;
        // A request that came back from a backup was meant for another history.
        if self.state.history.is_empty() || self.asks.rollback.is_none() {
            handled.rollback.clone_from(&self.asks.rollback);
        }
        handled.test.take_if(|_| self.asks.test.is_none());
        let previous = std::mem::replace(&mut handled.retry, self.asks.retry.clone());
        if self.asks.spec_changed || (self.asks.retry.is_some() && self.asks.retry != previous) {
            // News that the inputs are stored is no consent to what waits for a person.
            let is_news = self.asks.retry.as_ref().is_some_and(|retry| retry.starts_with(INPUTS_STORED));
            if self.asks.spec_changed || !is_news || !self.state.failure.as_ref().is_some_and(needs_consent) {
                self.retry_now();
            }
            self.memory.watched.doubt();
            self.memory.retained_checked = None;
            self.memory.farewell.retry_now();
        }
    }

    pub(super) fn retry_now(&mut self) {
        if let Some(failure) = &mut self.state.failure {
            failure.next_attempt = Some(Time(self.site.clock.now()));
        }
    }

    pub(super) async fn observe(&mut self) -> Result<ObservedState, ReconcileError> {
        self.memory.storage.refresh(&self.site).await?;
        self.forget_lost_revisions().await?;
        let newest = match self.memory.storage.newest().cloned() {
            _ if self.state.history.last().is_some_and(|newest| Some(newest) == self.unrecorded()) => {
                Newest::Deleted { may_upgrade: self.awaits_consent() }
            }
            Some(head) => self.classify(&head).await?,
            None => Newest::Missing,
        };
        let inputs = self.demand(&newest);
        if inputs == SyncStatus::Met && self.state.plan.is_some() {
            self.site.drop_plan().await?;
            self.state.plan = None;
        }
        let handled = &self.state.handled;
        let is_proven = self.state.deployed().is_some_and(|entry| !entry.unproven);
        Ok(ObservedState {
            newest,
            inputs,
            rollback_asked: self.asks.rollback.is_some() && self.asks.rollback != handled.rollback,
            test_asked: self.asks.test.is_some()
                && self.asks.test != handled.test
                && self.testing.is_none()
                && is_proven,
            prune_asked: self.asks.prune.as_ref().is_some_and(|request| !handled.prune.contains(request)),
        })
    }

    /// An entry is saved before its record is created, which may then fail, or lose a race.
    pub(super) async fn forget_lost_revisions(&mut self) -> Result<(), ReconcileError> {
        if let Some(entry) = self.state.pending().cloned()
            && !self.memory.storage.matches(&self.site, &entry).await?
        {
            self.state.history.pop();
            self.state.handled.rollback.take_if(|_| entry.request.is_some());
            self.memory.rollout = None;
        }
        let is_still_deployed = self.has_lost_only_its_record().await?;
        self.state.history.retain(|entry| {
            self.memory.storage.head(entry.revision).is_some()
                || (is_still_deployed && entry.phase == Phase::Deployed)
        });
        Ok(())
    }

    pub(super) async fn classify(&mut self, head: &Head) -> Result<Newest, ReconcileError> {
        let other = head.owner().filter(|token| *token != Owner::token(&self.site.owner.address));
        if let Some(owner) = other.and_then(|token| self.host.find_owner(token)) {
            return Ok(Newest::Claimed(owner));
        }
        let entry = self.state.revision(head.revision).cloned();
        let is_rewritten = match &entry {
            Some(entry) => !self.memory.storage.matches(&self.site, entry).await?,
            None => false,
        };
        if let Some(ours) =
            entry.filter(|_| !is_rewritten).and_then(|entry| self.as_ours(&entry, head.status))
        {
            self.memory.foreign = None;
            return Ok(ours);
        }
        if let Some(rival) = self.rival_for(head).await? {
            return Ok(Newest::Claimed(rival));
        }
        if let Some(patience) = self.patience_for(head).await? {
            return Ok(Newest::Busy(patience));
        }
        // Whatever failed before may not fail on top of this.
        if self.memory.foreign.replace(head.revision) != Some(head.revision) {
            self.retry_now();
        }
        if is_rewritten {
            self.mismatch = Some("its record has been rewritten".into());
        }
        Ok(Newest::Foreign { may_take_over: head.status == Status::Deployed && self.mismatch.is_none() })
    }

    async fn rival_for(&mut self, head: &Head) -> Result<Option<String>, ReconcileError> {
        let record = self.memory.storage.read(&self.site, head.revision).await?;
        let chart = record.as_ref().map(|record| record.chart_name().0);
        Ok(self.host.find_other_owner(&UnmanagedRelease {
            chart,
            labels: head.labels(),
            owner_references: head.owner_references(),
        }))
    }

    fn as_ours(&self, entry: &Revision, status: Status) -> Option<Newest> {
        let may_roll_back =
            self.site.policy.on_failure == OnFailure::Rollback && entry.operation != Operation::Rollback;
        let has_succeeded = self.memory.rollout.as_ref().is_some_and(|it| it.has_finished(entry.revision))
            || self.host.vouches_for(entry.revision);
        match (entry.phase, status) {
            (Phase::Pending, status) if status.is_pending() => Some(Newest::Pending),
            // Anyone could have written that. Going through the stages again does no harm.
            (Phase::Pending, Status::Deployed) if !has_succeeded => Some(Newest::Pending),
            (Phase::Pending, Status::Deployed | Status::Failed) => Some(Newest::Ended),
            (Phase::Deployed, Status::Deployed) => Some(Newest::Deployed),
            (Phase::Failed, Status::Failed) => {
                let has_way_back = (self.state.deployed().is_some() && self.unrecorded().is_none())
                    || self.has_creation_to_undo(entry);
                Some(Newest::Failed { roll_back: may_roll_back && has_way_back })
            }
            _ => None,
        }
    }

    /// How long the writer of an unfinished revision has left. One that held our Lease has none.
    async fn patience_for(&mut self, head: &Head) -> Result<Option<Duration>, ReconcileError> {
        if head.status.is_pending() {
            let record = self.memory.storage.read(&self.site, head.revision).await?;
            let writer = record.as_ref().and_then(|record| record.marks.as_ref()?.writer.as_ref());
            if writer.is_some_and(|writer| writer.lease == self.writer.lease) {
                return Ok(None);
            }
        } else if head.status != Status::Uninstalling {
            return Ok(None);
        }
        let age = Duration::try_from(self.site.clock.now().duration_since(head.written)).unwrap_or_default();
        Ok(self.site.policy.stale_after.checked_sub(age))
    }

    fn demand(&mut self, newest: &Newest) -> SyncStatus {
        let Some(inputs) = self.inputs.clone() else { return SyncStatus::Blocked };
        let is_met = matches!(newest, Newest::Pending | Newest::Ended | Newest::Deployed)
            && self.state.history.last().is_some_and(|entry| self.answers(entry, &inputs));
        if self.state.failure.is_some()
            && ((is_met && *newest == Newest::Deployed) || !self.have_failed(&inputs))
        {
            self.state.failure = None;
            self.memory.failed_inputs = None;
        }
        match &self.state.failure {
            _ if is_met => SyncStatus::Met,
            _ if self.hold.is_some() || self.has_failed => SyncStatus::Blocked,
            None => SyncStatus::New,
            Some(failure)
                if failure.next_attempt.as_ref().is_some_and(|at| at.0 <= self.site.clock.now()) =>
            {
                SyncStatus::Due
            }
            Some(_) => SyncStatus::Blocked,
        }
    }

    /// A failure that made no revision is forgotten in a restart: it changed nothing, so it is just tried again.
    fn have_failed(&self, inputs: &Inputs) -> bool {
        let revision = self.state.failure.as_ref().and_then(|failure| self.state.revision(failure.revision?));
        self.awaits_consent()
            || revision.is_some_and(|entry| self.answers(entry, inputs))
            || self.memory.failed_inputs.as_ref().is_some_and(|failed| *failed == inputs.digest(""))
    }

    /// Whether a deleted record could not be restored, so that only a retry or a new spec leads on.
    fn awaits_consent(&self) -> bool {
        let failure = self.state.failure.as_ref().filter(|_| self.unrecorded().is_some());
        failure.is_some_and(|failure| failure.reason == Reason::RecordsMissing && failure.revision.is_none())
    }

    pub(super) fn answers(&self, entry: &Revision, inputs: &Inputs) -> bool {
        let head = self.memory.storage.head(entry.revision);
        head.is_some_and(|head| entry.inputs_digest == Some(inputs.digest(head.salt())))
    }
}

fn needs_consent(failure: &Failure) -> bool {
    failure.reason == Reason::RecordsMissing || failure.disruptions >= MOST_DISRUPTIONS
}
