//! Failures, and putting how a release stands into words.

use std::fmt::Write;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use windlass_api::release::{Failure, Operation, Origin, Phase, Revision, Storage};
use windlass_api::{Progress, Reason, ReconcileError};

use super::Pass;
use super::retry::MOST_DISRUPTIONS;
use crate::Outcome;
use crate::objects::Waiting;
use crate::outcome::backoff;

/// An attempt that disturbs workloads is repeated less eagerly than one that changed nothing.
const AFTER_FAILED_REVISION: Duration = Duration::from_secs(15);
const AFTER_FAILED_PREPARATION: Duration = Duration::from_secs(1);
const AFTER_STUMBLE: Duration = Duration::from_millis(250);
const LONGEST_STUMBLE_PAUSE: Duration = Duration::from_secs(30);
/// A conflict or a dropped connection is not worth a word in status.
const QUIET_STUMBLES: u32 = 3;

/// The passes in a row that a fault has cut short, without failing any revision.
#[derive(Default)]
pub(crate) struct RetryState {
    count: u32,
    since: Option<Instant>,
}

/// Whether the same request may well succeed in a moment.
pub(super) fn is_transient(fault: &ReconcileError) -> bool {
    matches!(fault.reason, Reason::ApiUnavailable | Reason::KindNotServed)
}

impl Pass<'_> {
    pub(super) async fn stumble(&mut self, fault: ReconcileError) -> Outcome {
        let retry_state = &mut self.memory.retry_state;
        retry_state.count = retry_state.count.saturating_add(1);
        retry_state.since.get_or_insert(self.site.clock.instant());
        let pause = backoff(
            AFTER_STUMBLE,
            retry_state.count,
            self.site.policy.max_backoff.min(LONGEST_STUMBLE_PAUSE),
        );
        let is_quiet = is_transient(&fault) && retry_state.count <= QUIET_STUMBLES;
        let outcome = self.masked(Outcome::from(fault).requeue_after(pause));
        if !is_quiet {
            // If this fails too, the next pass says it.
            let _ = self.host.save(&self.state, &outcome).await;
        }
        outcome
    }

    /// Whether a fault should only interrupt a step, rather than fail it.
    pub(super) fn may_pass(&self, fault: &ReconcileError) -> bool {
        is_transient(fault)
            && self
                .memory
                .retry_state
                .since
                .is_none_or(|since| self.site.clock.since(since) < self.site.policy.timeout)
    }

    pub(super) fn note_failure(&mut self, fault: &ReconcileError, revision: Option<u32>) {
        let now = self.site.clock.now();
        let message = self.memory.secrets.message(&fault.message);
        let failure = self.state.failure.get_or_insert_with(|| Failure {
            reason: fault.reason,
            message: message.clone(),
            latest: None,
            since: Time(now),
            attempts: 0,
            disruptions: 0,
            next_attempt: None,
            revision: None,
        });
        // What now waits for a person matters more than what came first.
        if !fault.transient {
            (failure.reason, failure.message) = (fault.reason, message.clone());
        }
        failure.latest = (message != failure.message).then_some(message);
        failure.attempts = failure.attempts.saturating_add(1);
        failure.revision = revision.or(failure.revision);
        let first = if revision.is_some() { AFTER_FAILED_REVISION } else { AFTER_FAILED_PREPARATION };
        let pause = backoff(first, failure.attempts, self.site.policy.max_backoff);
        // Status keeps whole seconds, and rounding down would cut the pause short.
        let at = now
            .checked_add(pause + Duration::from_millis(999))
            .and_then(|at| Timestamp::from_second(at.as_second()));
        failure.next_attempt = at.ok().filter(|_| fault.transient || self.site.policy.unattended).map(Time);
    }

    /// Notes that the attempt that has just failed ran a hook or took ready pods down.
    pub(super) fn note_disruption(&mut self) {
        if let Some(failure) = &mut self.state.failure {
            failure.disruptions = failure.disruptions.saturating_add(1);
            failure
                .next_attempt
                .take_if(|_| failure.disruptions >= MOST_DISRUPTIONS && !self.site.policy.unattended);
        }
    }

    /// Adds to the failure of an install that what it made could not be removed.
    pub(super) fn note_failed_clean_up(&mut self, fault: &ReconcileError) {
        if let Some(failure) = &mut self.state.failure {
            failure.latest = Some(self.memory.secrets.message(&format!("the clean-up failed too: {fault}")));
        }
    }

    /// How a release stands that has nothing under way.
    pub(super) fn standing(&self) -> Outcome {
        match (&self.hold, &self.state.failure, self.state.deployed()) {
            (Some(hold), ..) => hold.clone(),
            (None, Some(failure), _) => self.failed(failure),
            (None, None, Some(entry)) => deployed(entry),
            (None, None, None) => {
                Outcome::new(Progress::Reconciling, Reason::Installing, "nothing is deployed yet")
            }
        }
    }

    fn failed(&self, failure: &Failure) -> Outcome {
        let mut message = String::new();
        if let Some(entry) = failure.revision.and_then(|revision| self.state.revision(revision)) {
            message = format!("{} failed", undertaking(entry));
            let newest = self
                .state
                .history
                .last()
                .filter(|it| it.revision > entry.revision && it.phase == Phase::Deployed);
            if let Some(restored) = newest.and_then(|rollback| rollback.restores) {
                let _ = write!(message, " and was rolled back to revision {restored}");
            }
            message.push_str(": ");
        }
        message.push_str(&failure.message);
        if let Some(latest) = &failure.latest {
            let _ = write!(message, "\nsince then: {latest}");
        }
        if failure.disruptions >= MOST_DISRUPTIONS && failure.next_attempt.is_none() {
            let _ = write!(
                message,
                "\n{} attempts have run a hook or taken ready pods down, so the next waits for new input or a retry",
                failure.disruptions
            );
        }
        let outcome = Outcome::from(ReconcileError {
            reason: failure.reason,
            message,
            transient: failure.next_attempt.is_some(),
        });
        self.in_time_for_retry(outcome)
    }

    fn in_time_for_retry(&self, outcome: Outcome) -> Outcome {
        let Some(at) = self.state.failure.as_ref().and_then(|failure| failure.next_attempt.as_ref()) else {
            return outcome;
        };
        outcome.requeue_after(
            Duration::try_from(at.0.duration_since(self.site.clock.now()))
                .unwrap_or(AFTER_FAILED_PREPARATION),
        )
    }

    /// How a release stands whose revision is being rolled out.
    pub(super) fn under_way(&self, entry: &Revision, waiting: Option<Waiting>) -> Outcome {
        let reason = entry.operation.under_way();
        let mut message = format!("{} is under way as revision {}", undertaking(entry), entry.revision);
        if let Some(what) = waiting.as_ref().and_then(|waiting| waiting.what.as_ref()) {
            let _ = write!(message, ": {what}");
        }
        let is_answer = self.inputs.as_ref().is_some_and(|inputs| self.answers(entry, inputs));
        let failure = self.state.failure.as_ref().filter(|it| !is_answer && it.revision.is_none());
        if let Some(why) = self.hold.as_ref().map(|hold| &hold.message).or(failure.map(|it| &it.message)) {
            let _ = write!(message, "\nthe next change is held up: {why}");
        }
        let outcome = Outcome::new(Progress::Reconciling, reason, message);
        let pauses = [waiting.map(|it| it.again), self.hold.as_ref().and_then(|hold| hold.again)];
        pauses.into_iter().flatten().fold(outcome, Outcome::requeue_after)
    }
}

fn deployed(entry: &Revision) -> Outcome {
    let chart = chart(&entry.origin);
    let revision = entry.revision;
    let (reason, mut message) = match entry.operation {
        Operation::Install => (Reason::Installed, format!("installed {chart}")),
        Operation::Upgrade => (Reason::Upgraded, format!("upgraded to {chart}")),
        Operation::TakeOver => (Reason::TakenOver, format!("took over {chart}")),
        Operation::Rollback => (
            Reason::RolledBack,
            format!("restored revision {} ({chart})", entry.restores.unwrap_or_default()),
        ),
    };
    let _ = write!(message, " as revision {revision}");
    if entry.request.is_some() {
        message.push_str(", which stays until the chart, values or patches change");
    }
    if entry.storage == Some(Storage::Chunked) {
        message.push_str("; its record is too large for Helm to read");
    }
    Outcome::new(Progress::Ready, reason, message)
}

/// Such as `upgrade to podinfo 6.9.1`.
pub(super) fn undertaking(entry: &Revision) -> String {
    match (entry.restores, entry.operation) {
        (Some(revision), _) => format!("rollback to revision {revision}"),
        (None, Operation::Upgrade) => format!("upgrade to {}", chart(&entry.origin)),
        (None, _) => format!("install of {}", chart(&entry.origin)),
    }
}

pub(super) fn chart(origin: &Origin) -> String {
    format!("{} {}", origin.chart, origin.version)
}
