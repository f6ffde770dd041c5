//! One pass over a release: observe, decide and act, until there is nothing to do but wait.

mod approval;
mod begin;
mod board;
mod change;
mod conclude;
mod deleted_record;
mod errand;
mod history;
mod hooks;
mod jobs;
mod maintain;
mod observe;
mod preview;
mod prune;
mod prune_request;
mod retained;
mod retry;
mod rollback;
mod rollout;
mod standing;
mod stepwise;
mod take_over;
mod teardown;
mod test;
mod uninstall;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use windlass_api::release::{Revision, State};
use windlass_api::{Progress, Reason, ReconcileError};
use windlass_cluster::Severity;

pub(crate) use self::board::StepTracker;
pub(crate) use self::maintain::Watched;
pub(crate) use self::rollout::Rollout;
pub(crate) use self::standing::RetryState;
pub(crate) use self::teardown::Teardown;
pub(crate) use self::uninstall::UninstallState;
use crate::decide::{Action, decide};
use crate::objects::{Key, ReleaseContext, Waiting};
use crate::record::{Record, just_changed};
use crate::{Goal, Inputs, Outcome, ReconcileContext, ReleaseCache, Requests, Secrets, StepReport, Writer};

/// Far more than a take-over, a change, its failure and a rollback take together.
const MOST_ACTIONS: usize = 24;
/// Nothing wakes a release when its rival is deleted and leaves the records in place.
const RIVAL_CHECK: Duration = Duration::from_secs(15);
/// The reports of all steps have to fit in one status.
const LONGEST_STEP_MESSAGE: usize = 400;

pub(crate) struct Pass<'a> {
    site: ReleaseContext,
    asks: Requests,
    state: State,
    memory: &'a mut ReleaseCache,
    host: &'a dyn ReconcileContext,
    writer: &'a Writer,
    inputs: Option<Arc<Inputs>>,
    /// Why no change starts in this pass. What is under way, or deployed, is still looked after.
    hold: Option<Outcome>,
    /// Whether a change has failed in this pass, which makes no second attempt.
    has_failed: bool,
    is_superseded: bool,
    /// Why the newest revision cannot be taken over.
    mismatch: Option<String>,
    /// Objects that a plan has just found missing.
    absent: HashSet<Key>,
    /// What the tests are waiting for.
    testing: Option<Waiting>,
}

/// What follows an action.
enum Step {
    /// Another look at the release.
    Again,
    /// The end of the pass.
    Stop(Outcome),
}

impl<'a> Pass<'a> {
    pub(crate) fn new(
        site: ReleaseContext,
        asks: Requests,
        state: State,
        memory: &'a mut ReleaseCache,
        host: &'a dyn ReconcileContext,
        writer: &'a Writer,
    ) -> Self {
        let inputs = None;
        let hold = None;
        let mismatch = None;
        let testing = None;
        Self {
            site,
            asks,
            state,
            memory,
            host,
            writer,
            inputs,
            hold,
            has_failed: false,
            is_superseded: false,
            mismatch,
            absent: HashSet::new(),
            testing,
        }
    }

    pub(crate) async fn run(mut self, goal: Goal) -> Outcome {
        self.take_up_asks();
        self.refuse_prune_from_file().await;
        let ended = match goal {
            Goal::Installed(inputs) => self.keep_installed(inputs).await,
            Goal::RolledOut => self.run_errand().await,
            Goal::Uninstalled => self.uninstall().await,
        };
        let saved = match ended {
            Ok(outcome) if outcome.is_final() => Ok(self.masked(outcome)),
            Ok(outcome) => self.save(outcome).await,
            Err(fault) => Err(fault),
        };
        let outcome = match saved {
            Ok(outcome) => {
                self.memory.retry_state = RetryState::default();
                outcome
            }
            Err(fault) => self.stumble(fault).await,
        };
        if self.state.pending().is_none() {
            self.shed();
        }
        outcome
    }

    async fn keep_installed(&mut self, inputs: Result<Inputs, Outcome>) -> Result<Outcome, ReconcileError> {
        self.memory.secrets.make_public(&self.site.name.name);
        self.memory.secrets.make_public(&self.site.name.namespace);
        match inputs {
            Ok(inputs) => {
                self.memory.secrets.merge(&inputs.secrets);
                self.memory.secrets.make_public(&inputs.origin.chart);
                self.inputs = Some(Arc::new(inputs));
            }
            Err(why) => self.hold = Some(why),
        }
        for _ in 0..MOST_ACTIONS {
            let action = decide(self.observe().await?);
            let step = self.act(action).await;
            if self.is_superseded {
                let reason = if self.has_been_deployed() { Reason::Upgrading } else { Reason::Installing };
                return Ok(Outcome::new(
                    Progress::Reconciling,
                    reason,
                    "the inputs have changed during the render",
                ));
            }
            if let Step::Stop(outcome) = step? {
                return Ok(outcome);
            }
        }
        Err(ReconcileError::transient(Reason::AnotherWriter, "the release's records keep changing"))
    }

    async fn act(&mut self, action: Action) -> Result<Step, ReconcileError> {
        match action {
            Action::NameConflict(owner) => {
                self.note_approval_of_owner();
                Ok(Step::Stop(self.give_way(&owner)))
            }
            Action::WaitForLock(patience) => Ok(Step::Stop(self.let_finish(patience))),
            Action::TakeOver | Action::RestoreRecord | Action::Change => Ok(self.attempt(&action).await),
            Action::Prune => self.prune_as_asked().await,
            Action::RollBackAsAsked => self.roll_back_as_asked().await,
            Action::Recover => self.recover().await,
            Action::RollOut => self.roll_out().await,
            Action::Conclude => self.conclude().await,
            Action::Test => self.test().await,
            Action::Maintain => self.maintain().await,
            Action::Rest => self.review_steps(self.standing()).await.map(Step::Stop),
        }
    }

    /// Tries something with the inputs. A fault is held against them.
    async fn attempt(&mut self, action: &Action) -> Step {
        let Some(inputs) = self.inputs.clone() else { return Step::Stop(self.standing()) };
        let tried = match action {
            Action::TakeOver => self.take_over(&inputs).await,
            Action::RestoreRecord => self.restore_record(&inputs).await,
            _ => self.change(&inputs).await,
        };
        if let Err(fault) = tried
            && !self.is_superseded
        {
            self.note_failure(&fault, None);
            self.memory.failed_inputs = Some(inputs.digest(""));
            self.has_failed = true;
        }
        Step::Again
    }

    fn give_way(&mut self, owner: &str) -> Outcome {
        if self.state.history.is_empty() {
            self.state.inventory.clear();
        }
        let message = format!("the release name {} is taken by {owner}", self.site.name.name);
        Outcome::from(ReconcileError::terminal(Reason::NameConflict, message)).requeue_after(RIVAL_CHECK)
    }

    fn let_finish(&self, patience: Duration) -> Outcome {
        let revision = self.memory.storage.next_revision() - 1;
        let stale_after = windlass_api::Duration(self.site.policy.stale_after);
        let message =
            format!("another writer is at work on revision {revision}, and has up to {stale_after} for it");
        Outcome::new(Progress::Reconciling, Reason::AnotherWriter, message).requeue_after(patience)
    }

    /// The record of an entry, if it is still the one that the entry was written for.
    async fn trusted(&mut self, entry: &Revision) -> Result<Option<Arc<Record>>, ReconcileError> {
        let storage = &mut self.memory.storage;
        let record = storage.read(&self.site, entry.revision).await?;
        let Some(mut record) = storage.matches(&self.site, entry).await?.then_some(record).flatten() else {
            return Ok(None);
        };
        // Only its objects were checked, and not against a render of ours.
        if entry.inputs_digest.is_none() {
            Arc::make_mut(&mut record).hooks.clear();
        }
        Ok(Some(record))
    }

    /// The record of an entry that was found trusted a moment ago.
    async fn record_of(&mut self, entry: &Revision) -> Result<Arc<Record>, ReconcileError> {
        self.trusted(entry).await?.ok_or_else(|| just_changed(entry.revision))
    }

    async fn rewrite(
        &mut self,
        entry: &Revision,
        change: impl FnOnce(&mut Record),
    ) -> Result<(), ReconcileError> {
        let mut record = Arc::unwrap_or_clone(self.record_of(entry).await?);
        change(&mut record);
        self.memory.storage.update(&self.site, entry.revision, record).await
    }

    fn inventory(&self) -> BTreeSet<Key> {
        self.state.inventory.iter().filter_map(|entry| Key::parse(entry)).collect()
    }

    fn strike_off(&mut self, key: &Key) {
        let entry = key.entry();
        self.state.inventory.retain(|other| *other != entry);
    }

    fn masked(&self, outcome: Outcome) -> Outcome {
        let mask = |text: String| self.memory.secrets.message(&text);
        let drift = outcome.drift.map(mask);
        let testing = outcome.testing.map(mask);
        let mut steps = self.memory.board.reports();
        for StepReport { message, .. } in steps.iter_mut().flatten() {
            *message = mask(std::mem::take(message));
            let line_end = message.find('\n').unwrap_or(message.len());
            message.truncate(message.floor_char_boundary(line_end.min(LONGEST_STEP_MESSAGE)));
        }
        Outcome { message: mask(outcome.message), drift, testing, steps, ..outcome }
    }

    async fn save(&self, outcome: Outcome) -> Result<Outcome, ReconcileError> {
        let outcome = self.masked(outcome);
        self.host.save(&self.state, &outcome).await?;
        Ok(outcome)
    }

    async fn record_event(&self, severity: Severity, reason: Reason, message: &str) {
        self.host.record_event(severity, reason, &self.memory.secrets.message(message)).await;
    }

    async fn caution(&self, message: &str) {
        self.record_event(Severity::Warning, Reason::Caution, message).await;
    }

    /// A release at rest keeps no manifest and no secret.
    fn shed(&mut self) {
        self.memory.storage.shed();
        self.memory.rollout = None;
        self.memory.secrets = Secrets::default();
    }
}
