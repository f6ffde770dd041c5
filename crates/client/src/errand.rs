//! Following what was asked of the operator to its end.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::Value;
use windlass_api::annotations::PAUSE;
use windlass_api::release::{Phase, Retained};
use windlass_api::{Reason, ReconcileError};
use windlass_cluster::Object;
use windlass_release::ReleaseReader;

use crate::subject::{condition, has_switch};
use crate::{Error, ErrorKind, Kind, Session, Standing, Status, Subject};

/// How long a chart that is missing may wait for the sync that it causes.
const LONGEST_SYNC: Duration = Duration::from_mins(2);

/// Something that was asked of a resource.
pub struct Waiter {
    subject: Subject,
    wish: WaitCondition,
    /// The way to its objects, once they have been looked at.
    reader: Option<Result<ReleaseReader, Error>>,
    /// The newest revision that had ended before the work that is followed.
    revision_before: Option<u32>,
    /// The status when it was asked.
    first_status: Value,
    asked: Instant,
    demand: Demand,
}

/// Which endings that are no fault count as a failure all the same.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Demand {
    /// None: a plan may be held, and a rollback may stand in for the spec.
    Usual,
    /// Any but ready.
    Ready,
    /// A rollback that stands in for the spec.
    AsSpecified,
}

/// What is waited for, with the value of the annotation that asked for it.
pub(crate) enum WaitCondition {
    Settled,
    Retried(String),
    RolledBack(String),
    Tested(String),
    /// With what was retained when it was asked.
    Pruned(String, Vec<Retained>),
    Approved(String),
    Synced(String),
    Suspended,
    Resumed,
    Gone,
}

/// How an errand stands.
pub struct Sight {
    /// How its resource stands.
    pub status: Status,
    /// How it ended, if it has.
    pub verdict: Option<Verdict>,
}

/// How an errand ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// As asked.
    Done(String),
    /// With nothing wrong, and nothing to happen until someone approves or resumes.
    Halted(Error),
    /// With a fault that changed nothing and may soon pass, as when what it needs is on its way.
    Faltering(Error),
    /// With a failure.
    Failed(Error),
}

impl Waiter {
    pub(crate) fn new(subject: Subject, wish: WaitCondition) -> Self {
        let revision_before = subject.settled_revision();
        let first_status = subject.object["status"].clone();
        Self {
            subject,
            wish,
            reader: None,
            revision_before,
            first_status,
            asked: Instant::now(),
            demand: Demand::Usual,
        }
    }

    /// Waits for a resource to be as its spec asks.
    pub fn settle(subject: Subject) -> Self {
        Self::new(subject, WaitCondition::Settled)
    }

    /// Counts whatever has ended after `revision` as its outcome. The operator may be done before it is asked.
    pub(crate) fn since(self, revision: Option<u32>) -> Self {
        Self { revision_before: revision, ..self }
    }

    /// The same, with another idea of what will do.
    #[must_use]
    pub fn demanding(self, demand: Demand) -> Self {
        Self { demand, ..self }
    }

    /// Whether the operator has so far said nothing of what was asked.
    pub fn is_unanswered(&self) -> bool {
        match self.wish {
            WaitCondition::Settled => self.subject.summary().reason.is_empty(),
            _ => self.subject.object["status"] == self.first_status,
        }
    }

    /// The resource, as it was last seen.
    pub fn subject(&self) -> &Subject {
        &self.subject
    }

    /// Whether a revision has ended since it was asked.
    pub fn has_new_revision(&self) -> bool {
        !matches!(self.wish, WaitCondition::Gone) && self.subject.settled_revision() != self.revision_before
    }

    /// Looks again, and at the objects too if they are being worked on.
    pub async fn look(&mut self, session: &Session) -> Result<Sight, Error> {
        // A kind that is no longer served has gone too: a ChartOperator's CRD follows its last instance at once.
        let found = session.actor().get(&self.subject.address).await?;
        let Some(object) = found.filter(|it| it.uid() == self.subject.object.uid()) else {
            return Ok(Sight {
                status: session.outline(&self.subject),
                verdict: Some(self.after_deletion(session).await),
            });
        };
        self.subject.object = object;
        let verdict = self.judge(session).await;
        let is_busy = matches!(
            self.subject.summary().known_reason(),
            Some(Reason::Installing | Reason::Upgrading | Reason::RollingBack | Reason::Uninstalling)
        );
        let status = if is_busy || self.has_new_revision() {
            session.status_through(&self.subject, &mut self.reader).await
        } else {
            session.outline(&self.subject)
        };
        Ok(Sight { status, verdict })
    }

    async fn judge(&self, session: &Session) -> Option<Verdict> {
        let object = &self.subject.object;
        let state = self.subject.state();
        let summary = self.subject.summary();
        let is_heard = match &self.wish {
            WaitCondition::Settled => true,
            WaitCondition::Suspended => return Some(Verdict::Done("suspended".into())),
            WaitCondition::Gone => return self.stuck_deleting(session),
            WaitCondition::Resumed => !is_yet_to_resume(&self.subject),
            WaitCondition::Synced(request) => has_synced(&self.subject, request),
            WaitCondition::Retried(request) => {
                state.handled.retry.as_ref() == Some(request) || object.text("/status/lastRetry") == request
            }
            WaitCondition::Approved(digest) => {
                summary.standing != Standing::Held
                    || state.plan.as_ref().is_none_or(|it| it.digest != *digest)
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
                    None => return Some(self.refusal(session).await),
                    // Its inputs may be unusable all the same, which is no fault of the rollback's.
                    Some(entry) if entry.phase == Phase::Deployed && summary.standing != Standing::Ready => {
                        let restored = entry.restores.unwrap_or_default();
                        return (summary.known_reason() != Some(Reason::RollingBack)).then(|| {
                            Verdict::Done(format!(
                                "restored revision {restored} as revision {}",
                                entry.revision
                            ))
                        });
                    }
                    Some(_) => true,
                }
            }
            WaitCondition::Pruned(request, asked) if state.handled.prune.contains(request) => {
                return Some(self.after_prune(session, asked, &state.retained).await);
            }
            WaitCondition::Tested(_) | WaitCondition::RolledBack(_) | WaitCondition::Pruned(..) => false,
        };
        let trouble = session.trouble(&self.subject);
        match summary.standing {
            Standing::Suspended | Standing::Held if is_heard && self.demand == Demand::Ready => {
                Some(Verdict::Failed(trouble))
            }
            // It was ready at this very spec when it was suspended.
            Standing::Suspended if is_heard && is_ready(object) => Some(Verdict::Halted(trouble)),
            Standing::Suspended if is_heard || !matches!(self.wish, WaitCondition::Resumed) => {
                Some(Verdict::Failed(trouble))
            }
            Standing::Deleting => Some(Verdict::Failed(
                Error::new(ErrorKind::Conflict, "it is being deleted").hint("wait until it has gone"),
            )),
            Standing::Failed if !is_heard => self.is_kept_from_work().then_some(Verdict::Faltering(trouble)),
            _ if !is_heard => None,
            Standing::Ready
                if self.demand == Demand::AsSpecified
                    && summary.known_reason() == Some(Reason::RolledBack) =>
            {
                Some(Verdict::Failed(self.held_back(session)))
            }
            Standing::Ready => Some(Verdict::Done(match summary.revision {
                // A rollback's message says why it stays.
                Some(revision)
                    if !self.has_new_revision() && summary.known_reason() != Some(Reason::RolledBack) =>
                {
                    format!("ready, and stays at revision {revision}")
                }
                _ => summary.message,
            })),
            Standing::Held if matches!(self.wish, WaitCondition::Approved(_)) => {
                let message = format!(
                    "the plan no longer said what would happen, and was not applied; now {}",
                    trouble.message
                );
                Some(Verdict::Failed(Error { message, ..trouble }))
            }
            Standing::Held if state.plan.is_some_and(|plan| plan.suspect) => Some(Verdict::Failed(trouble)),
            Standing::Held => Some(Verdict::Halted(trouble)),
            Standing::Failed if self.awaits_sync(session).await => None,
            Standing::Failed if self.may_mend() => Some(Verdict::Faltering(trouble)),
            Standing::Failed => Some(Verdict::Failed(trouble)),
            Standing::Progressing | Standing::Suspended => None,
        }
    }

    /// Whether the operator does nothing for it, and so will not even note a request.
    fn is_kept_from_work(&self) -> bool {
        use Reason::{
            ClusterChanged, ClusterNotFound, ClusterUnreachable, Forbidden, GuardMissing, NoIdentity,
        };
        match self.subject.summary().known_reason() {
            Some(NoIdentity | GuardMissing | ClusterChanged | ClusterNotFound | ClusterUnreachable) => true,
            Some(Forbidden) => self.subject.state().failure.is_none(),
            _ => false,
        }
    }

    fn held_back(&self, session: &Session) -> Error {
        let history = self.subject.state().history;
        let command = session.command("rollback", &self.subject.address);
        let inputs = history.last().map(|newest| &newest.inputs_digest);
        let made_from_them =
            history.iter().rfind(|it| it.restores.is_none() && Some(&it.inputs_digest) == inputs);
        let hint = match made_from_them.filter(|it| it.phase == Phase::Superseded) {
            Some(entry) => format!(
                "change the chart or the values, or go forward again with `{command} {}`",
                entry.revision
            ),
            None => "change the chart or the values".to_owned(),
        };
        Error::new(
            ErrorKind::Conflict,
            "it was rolled back from this very chart and these values, and stays so",
        )
        .hint(hint)
    }

    /// Whether its chart is missing, and the sync that this causes is yet to come: the Repository's last is older than
    /// our last write to the resource. Both times are the cluster's.
    async fn awaits_sync(&self, session: &Session) -> bool {
        let Some(repository) =
            self.subject.repository().filter(|_| self.lacks_chart() && self.asked.elapsed() < LONGEST_SYNC)
        else {
            return false;
        };
        let time = |text: &str| text.parse::<Timestamp>().ok();
        let writes = self
            .subject
            .object
            .items("/metadata/managedFields")
            .iter()
            .filter(|it| it["subresource"].is_null());
        let written = writes
            .filter(|it| it.text("/manager").starts_with("windlass-"))
            .filter_map(|it| time(it.text("/time")))
            .max();
        matches!(session.get(&repository).await, Ok(Some(it)) if time(it.text("/status/history/0/time")) < written)
    }

    fn lacks_chart(&self) -> bool {
        matches!(self.subject.summary().known_reason(), Some(Reason::ChartNotFound | Reason::VersionNotFound))
    }

    /// A passing fault is soon tried again, and a member is soon checked again.
    fn may_mend(&self) -> bool {
        let made_revision = self.subject.state().failure.is_some_and(|failure| failure.revision.is_some());
        match self.subject.kind() {
            Kind::Repository => false,
            Kind::MemberCluster => true,
            _ => {
                self.lacks_chart() || !(made_revision || condition(&self.subject.object, "Stalled").is_some())
            }
        }
    }

    fn stuck_deleting(&self, session: &Session) -> Option<Verdict> {
        use Reason::{DependantsRemain, InstancesRemain, Paused, Uninstalling};
        let summary = self.subject.summary();
        let trouble = session.trouble(&self.subject);
        match summary.known_reason()? {
            Uninstalling => None,
            DependantsRemain | InstancesRemain | Paused => {
                Some(Verdict::Faltering(trouble.within("it goes later")))
            }
            _ if is_ready(&self.subject.object) => None,
            _ => Some(Verdict::Faltering(trouble.within("it cannot go yet"))),
        }
    }

    async fn after_deletion(&self, session: &Session) -> Verdict {
        if !matches!(self.wish, WaitCondition::Gone) {
            return Verdict::Failed(Error::not_found("it has been deleted meanwhile").hint("apply it again"));
        }
        let ends = [Reason::Uninstalled, Reason::Orphaned, Reason::Abandoned];
        match self.last_word(session, &ends).await {
            Some((Reason::Abandoned, message)) => {
                Verdict::Failed(ReconcileError::terminal(Reason::Abandoned, message).into())
            }
            Some((Reason::Orphaned, message)) => Verdict::Done(format!("deleted; {message}")),
            Some((_, message)) => Verdict::Done(message),
            None => Verdict::Done("deleted".into()),
        }
    }

    async fn after_prune(&self, session: &Session, asked: &[Retained], left: &[Retained]) -> Verdict {
        if !asked.iter().any(|object| left.contains(object)) {
            let deleted: Vec<_> = asked.iter().map(Retained::to_string).collect();
            return Verdict::Done(format!("deleted {}", deleted.join(", ")));
        }
        let why = self.last_word(session, &[Reason::PruneRefused]).await;
        let why = why.map_or_else(|| "not all was deleted".into(), |(_, why)| why);
        let hint =
            format!("`{}` shows what is still retained", session.command("status", &self.subject.address));
        Verdict::Failed(Error::new(ErrorKind::Failed, why).hint(hint))
    }

    async fn refusal(&self, session: &Session) -> Verdict {
        let why = self.last_word(session, &[Reason::RollbackRefused]).await;
        let error = Error::new(
            ErrorKind::Failed,
            why.map_or_else(|| "the rollback was refused".into(), |(_, why)| why),
        );
        Verdict::Failed(
            error
                .hint(format!("`{}` shows the revisions", session.command("history", &self.subject.address))),
        )
    }

    /// The newest Event with one of some reasons, if the user may read Events.
    async fn last_word(&self, session: &Session, reasons: &[Reason]) -> Option<(Reason, String)> {
        let mut events = session.events(&self.subject).await.ok()?.into_iter().rev();
        events.find_map(|event| {
            Some((*reasons.iter().find(|it| it.to_string() == event.reason)?, event.message))
        })
    }
}

fn is_ready(object: &Value) -> bool {
    condition(object, "Ready").is_some_and(|it| {
        it["status"] == "True" && it["observedGeneration"] == object["metadata"]["generation"]
    })
}

/// Whether its status still tells of a suspension whose annotation has gone.
fn is_yet_to_resume(subject: &Subject) -> bool {
    let says_suspended = match subject.summary().known_reason() {
        Some(Reason::Suspended) => true,
        // A member has one reason for both annotations.
        Some(Reason::Paused) => subject.kind() == Kind::MemberCluster && !has_switch(&subject.object, PAUSE),
        _ => false,
    };
    says_suspended && !subject.is_suspended()
}

/// A Repository is ready before its Charts are written, and the next command may go by those.
fn has_synced(repository: &Subject, request: &str) -> bool {
    let object = &repository.object;
    let is_listing = is_ready(object) && object["status"]["catalogue"]["listed"] == false;
    object.text("/status/lastAttempt/request") == request && !is_listing
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn subject(kind: Kind, reason: &str, more: &Value) -> Subject {
        let status = if reason == "Synced" { "True" } else { "False" };
        let ready = json!({"type": "Ready", "status": status, "reason": reason, "observedGeneration": 1});
        let mut object = json!({"metadata": {"generation": 1}, "status": {"conditions": [ready]}});
        json_patch::merge(&mut object, more);
        Subject { address: kind.resource().unwrap().at("shop", "web"), object }
    }

    #[test]
    fn a_resumption_is_awaited_until_the_operator_has_seen_it() {
        let awaits = |kind, reason, annotations: Value| {
            is_yet_to_resume(&subject(kind, reason, &json!({"metadata": {"annotations": annotations}})))
        };

        assert!(awaits(Kind::Repository, "Suspended", json!({})));
        assert!(awaits(Kind::MemberCluster, "Paused", json!({})));
        assert!(!awaits(Kind::Repository, "Synced", json!({})));
        assert!(!awaits(Kind::Release, "Paused", json!({})));
        assert!(!awaits(Kind::MemberCluster, "Paused", json!({PAUSE: "true"})));
        assert!(!awaits(Kind::Release, "Suspended", json!({"windlass.dev/suspend": "true"})));
    }

    #[test]
    fn a_sync_ends_with_its_charts_written_or_with_its_failure() {
        let has_ended = |reason, request: &str, listed: bool| {
            let status = json!({"lastAttempt": {"request": request}, "catalogue": {"listed": listed}});
            has_synced(&subject(Kind::Repository, reason, &json!({"status": status})), "ours")
        };

        assert!(has_ended("Synced", "ours", true));
        assert!(has_ended("Unreachable", "ours", false));
        assert!(!has_ended("Synced", "ours", false));
        assert!(!has_ended("Synced", "earlier", true));
    }

    #[test]
    fn a_revision_that_ended_before_the_request_was_stored_is_news_all_the_same() {
        let upgrade = json!({
            "revision": 2, "operation": "Upgrade", "phase": "Deployed", "chart": "store", "version": "1.1.0",
            "digest": "", "recordDigest": "", "time": "2026-01-01T00:00:00Z",
        });
        let more = json!({"apiVersion": "windlass.dev/v1alpha1", "status": {"history": [upgrade]}});
        let errand = |before| Waiter::settle(subject(Kind::Release, "Upgraded", &more)).since(Some(before));

        assert!(errand(1).has_new_revision());
        assert!(!errand(2).has_new_revision());
    }
}
