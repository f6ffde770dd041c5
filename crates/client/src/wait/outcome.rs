//! Decides from a resource's status whether a wait is over, and how it ended.

use windlass_api::Reason;
use windlass_api::annotations::PAUSE;
use windlass_api::release::Phase;

use super::failure::{ReportedFailure, is_awaiting_sync};
use super::{Demand, WaitCondition, Waiter, events};
use crate::kind::TypedResource;
use crate::status::reported_error;
use crate::subject::{has_switch, is_ready};
use crate::{Error, ErrorKind, Kind, Session, Standing, Subject};

/// How a wait ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The operator did what was asked.
    Done(String),
    /// Nothing is wrong, but nothing happens until a user approves or resumes.
    Halted(Error),
    /// An error changed nothing and may soon clear, as when an object that the resource needs is about to be created.
    Faltering(Error),
    /// The operator failed or refused.
    Failed(Error),
}

/// Returns `None` while the wait goes on.
pub(super) async fn decide(waiter: &Waiter, session: &Session) -> Option<Verdict> {
    let subject = &waiter.subject;
    let state = subject.state();
    let summary = subject.summary();
    let is_acknowledged = match &waiter.condition {
        WaitCondition::Settled => true,
        WaitCondition::Suspended => return Some(Verdict::Done("suspended".into())),
        WaitCondition::Gone => return blocked_deletion(session, subject),
        WaitCondition::Resumed => !is_yet_to_resume(subject),
        WaitCondition::Synced(request) => has_synced(subject, request),
        WaitCondition::Retried(request) => {
            let handled = match subject.readable() {
                TypedResource::ClusterUpgrade(upgrade) => upgrade.status.and_then(|status| status.last_retry),
                _ => state.handled.retry,
            };
            handled.as_ref() == Some(request)
        }
        WaitCondition::Approved(digest) => {
            summary.standing != Standing::Held || state.plan.is_none_or(|plan| plan.digest != *digest)
        }
        WaitCondition::Tested(request) if state.handled.test.as_ref() == Some(request) => {
            let tests = state.tests?;
            let hint = "fix the chart or the values: the release itself stays as it is";
            return Some(if tests.passed {
                Verdict::Done(tests.message)
            } else {
                Verdict::Failed(Error::new(ErrorKind::Failed, tests.message).hint(hint))
            });
        }
        WaitCondition::RolledBack(request) if state.handled.rollback.as_ref() == Some(request) => {
            match state.history.iter().find(|entry| entry.request.as_ref() == Some(request)) {
                None => return Some(events::refused_rollback(session, subject).await),
                // The resource may be failing because its inputs are unusable, although the rollback succeeded.
                Some(entry) if entry.phase == Phase::Deployed && summary.standing != Standing::Ready => {
                    let restored = entry.restores.unwrap_or_default();
                    let message = format!("restored revision {restored} as revision {}", entry.revision);
                    return (summary.known_reason() != Some(Reason::RollingBack))
                        .then_some(Verdict::Done(message));
                }
                Some(_) => true,
            }
        }
        WaitCondition::Pruned(request, requested) if state.handled.prune.contains(request) => {
            return Some(events::prune_outcome(session, subject, requested, &state.retained).await);
        }
        WaitCondition::Tested(_) | WaitCondition::RolledBack(_) | WaitCondition::Pruned(..) => false,
    };
    if summary.standing == Standing::Deleting {
        let error = Error::new(ErrorKind::Conflict, "it is being deleted").hint("wait until it has gone");
        return Some(Verdict::Failed(error));
    }
    if is_acknowledged {
        after_acknowledgement(waiter, session).await
    } else {
        unacknowledged(waiter, session)
    }
}

/// The operator has not handled the request yet. The wait ends only if it is not going to.
fn unacknowledged(waiter: &Waiter, session: &Session) -> Option<Verdict> {
    let subject = &waiter.subject;
    match subject.summary().standing {
        Standing::Suspended if !matches!(waiter.condition, WaitCondition::Resumed) => {
            Some(Verdict::Failed(reported_error(session, subject)))
        }
        Standing::Failed if ReportedFailure::of(subject).blocks_requests => {
            Some(Verdict::Faltering(reported_error(session, subject)))
        }
        _ => None,
    }
}

/// The operator has handled the request, so the resource's state is the answer to it.
async fn after_acknowledgement(waiter: &Waiter, session: &Session) -> Option<Verdict> {
    let subject = &waiter.subject;
    let summary = subject.summary();
    let error = reported_error(session, subject);
    let is_rolled_back = summary.known_reason() == Some(Reason::RolledBack);
    Some(match summary.standing {
        Standing::Progressing | Standing::Deleting => return None,
        Standing::Suspended | Standing::Held if waiter.criterion == Demand::Ready => Verdict::Failed(error),
        // The resource was ready at its current spec when it was suspended.
        Standing::Suspended if is_ready(&subject.object) => Verdict::Halted(error),
        Standing::Suspended => Verdict::Failed(error),
        Standing::Ready if is_rolled_back && waiter.criterion == Demand::AsSpecified => {
            Verdict::Failed(overridden_by_rollback(session, subject))
        }
        Standing::Ready => Verdict::Done(match summary.revision {
            // After a rollback, the operator's own message says why the revision stays.
            Some(revision) if !waiter.has_new_revision() && !is_rolled_back => {
                format!("ready, and stays at revision {revision}")
            }
            _ => summary.message,
        }),
        Standing::Held if matches!(waiter.condition, WaitCondition::Approved(_)) => {
            let message = format!(
                "the plan no longer said what would happen, and was not applied; now {}",
                error.message
            );
            Verdict::Failed(Error { message, ..error })
        }
        Standing::Held if subject.state().plan.is_some_and(|plan| plan.suspect) => Verdict::Failed(error),
        Standing::Held => Verdict::Halted(error),
        Standing::Failed => {
            let failure = ReportedFailure::of(subject);
            if failure.is_missing_chart && is_awaiting_sync(session, subject, waiter.started).await {
                return None;
            }
            if failure.may_clear_soon { Verdict::Faltering(error) } else { Verdict::Failed(error) }
        }
    })
}

/// The error for a spec that is not deployed again because a user rolled back from it.
fn overridden_by_rollback(session: &Session, subject: &Subject) -> Error {
    let history = subject.state().history;
    let command = session.command("rollback", &subject.address);
    let inputs = history.last().map(|newest| &newest.inputs_digest);
    let from_spec =
        history.iter().rfind(|entry| entry.restores.is_none() && Some(&entry.inputs_digest) == inputs);
    let hint = match from_spec.filter(|entry| entry.phase == Phase::Superseded) {
        Some(entry) => {
            format!("change the chart or the values, or go forward again with `{command} {}`", entry.revision)
        }
        None => "change the chart or the values".to_owned(),
    };
    let message = "it was rolled back from this very chart and these values, and stays so";
    Error::new(ErrorKind::Conflict, message).hint(hint)
}

/// Why a resource that still exists is not being deleted, if the operator says so.
fn blocked_deletion(session: &Session, subject: &Subject) -> Option<Verdict> {
    use Reason::{DependantsRemain, InstancesRemain, Paused, Uninstalling};
    let context = match subject.summary().known_reason()? {
        Uninstalling => return None,
        DependantsRemain | InstancesRemain | Paused => "deletion is waiting",
        _ if is_ready(&subject.object) => return None,
        _ => "it cannot be deleted yet",
    };
    Some(Verdict::Faltering(reported_error(session, subject).within(context)))
}

/// Whether the status still reports a suspension whose annotation has been removed.
pub(super) fn is_yet_to_resume(subject: &Subject) -> bool {
    let says_suspended = match subject.summary().known_reason() {
        Some(Reason::Suspended) => true,
        // A MemberCluster reports the same reason for both annotations.
        Some(Reason::Paused) => subject.kind() == Kind::MemberCluster && !has_switch(&subject.object, PAUSE),
        _ => false,
    };
    says_suspended && !subject.is_suspended()
}

/// Whether the requested sync is over. A Repository is ready before its Charts are written, and the user's next command
/// may read those, so they are awaited too.
pub(super) fn has_synced(subject: &Subject, request: &str) -> bool {
    let TypedResource::Repository(repository) = subject.readable() else { return false };
    let status = repository.status.unwrap_or_default();
    let is_listing = is_ready(&subject.object) && status.catalogue.is_some_and(|catalogue| !catalogue.listed);
    status.last_attempt.is_some_and(|attempt| attempt.request == request) && !is_listing
}
