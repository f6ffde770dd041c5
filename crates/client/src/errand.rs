//! Following what was asked of the operator to its end.

use windlass_api::annotations::SUSPEND;
use windlass_api::release::Phase;
use windlass_api::{ChartOperator, Fault, Reason};
use windlass_cluster::{Object, Resource};
use windlass_release::Onlooker;

use crate::apply::defines_kind;
use crate::find::is_custom;
use crate::subject::condition;
use crate::{Applied, Ask, Effect, Error, ErrorKind, Kind, Session, Standing, Status, Subject};

/// Something that was asked of a resource.
pub struct Errand {
    subject: Subject,
    wish: Wish,
    /// The way to its objects, once they have been looked at.
    onlooker: Option<Result<Onlooker, Error>>,
    /// The newest revision that had ended when it was asked.
    started_at: Option<u32>,
}

/// What is waited for, with the value of the annotation that asked for it.
pub(crate) enum Wish {
    Settled,
    Retried(String),
    RolledBack(String),
    Tested(String),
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

impl Errand {
    pub(crate) fn new(subject: Subject, wish: Wish) -> Self {
        let started_at = settled_revision(&subject);
        Self { subject, wish, onlooker: None, started_at }
    }

    /// Waits for a resource to be as its spec asks.
    pub fn settle(subject: Subject) -> Self {
        Self::new(subject, Wish::Settled)
    }

    /// The resource, as it was last seen.
    pub fn subject(&self) -> &Subject {
        &self.subject
    }

    /// Whether a revision has ended since it was asked.
    pub fn has_new_revision(&self) -> bool {
        !matches!(self.wish, Wish::Gone) && settled_revision(&self.subject) != self.started_at
    }

    /// Looks again, and at the objects too if they are being worked on.
    pub async fn look(&mut self, session: &Session) -> Result<Sight, Error> {
        let found = session.get(&self.subject.address).await?;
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
            session.status_through(&self.subject, &mut self.onlooker).await
        } else {
            session.outline(&self.subject)
        };
        Ok(Sight { status, verdict })
    }

    async fn judge(&self, session: &Session) -> Option<Verdict> {
        let (object, state, summary) = (&self.subject.object, self.subject.state(), self.subject.summary());
        let is_heard = match &self.wish {
            Wish::Settled => true,
            Wish::Suspended => return Some(Verdict::Done("suspended".into())),
            Wish::Gone => return self.stuck_deleting(session),
            Wish::Resumed => summary.standing != Standing::Suspended || !summary.message.contains(SUSPEND),
            Wish::Synced(request) => object.text("/status/lastAttempt/request") == request,
            Wish::Retried(request) => {
                state.handled.retry.as_ref() == Some(request) || object.text("/status/lastRetry") == request
            }
            Wish::Approved(digest) => {
                summary.standing != Standing::Held
                    || state.plan.as_ref().is_none_or(|it| it.digest != *digest)
            }
            Wish::Tested(request) if state.handled.test.as_ref() == Some(request) => {
                let tests = state.tests?;
                let hint = "fix the chart or the values: the release itself stays as it is";
                return Some(if tests.passed {
                    Verdict::Done(tests.message)
                } else {
                    Verdict::Failed(Error::new(ErrorKind::Failed, tests.message).hint(hint))
                });
            }
            Wish::RolledBack(request) if state.handled.rollback.as_ref() == Some(request) => {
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
            Wish::Tested(_) | Wish::RolledBack(_) => false,
        };
        let trouble = session.trouble(&self.subject);
        match summary.standing {
            Standing::Suspended if is_heard => Some(Verdict::Halted(trouble)),
            Standing::Suspended if !matches!(self.wish, Wish::Resumed) => Some(Verdict::Failed(trouble)),
            Standing::Deleting => Some(Verdict::Failed(
                Error::new(ErrorKind::Conflict, "it is being deleted").hint("wait until it has gone"),
            )),
            Standing::Failed if !is_heard => self.is_kept_from_work().then_some(Verdict::Faltering(trouble)),
            _ if !is_heard => None,
            Standing::Ready => Some(Verdict::Done(match summary.revision {
                // A rollback's message says why it stays.
                Some(revision)
                    if !self.has_new_revision() && summary.known_reason() != Some(Reason::RolledBack) =>
                {
                    format!("ready, and stays at revision {revision}")
                }
                _ => summary.message,
            })),
            Standing::Held if matches!(self.wish, Wish::Approved(_)) => {
                let message = format!(
                    "the plan no longer said what would happen, and was not applied; now {}",
                    trouble.message
                );
                Some(Verdict::Failed(Error { message, ..trouble }))
            }
            Standing::Held => Some(Verdict::Halted(trouble)),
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

    /// A chart that is missing has its Repository synced, and a passing fault is soon tried again.
    fn may_mend(&self) -> bool {
        use Reason::{ChartNotFound, VersionNotFound};
        let made_revision = self.subject.state().failure.is_some_and(|failure| failure.revision.is_some());
        let is_stalled = condition(&self.subject.object, "Stalled").is_some();
        matches!(self.subject.summary().known_reason(), Some(ChartNotFound | VersionNotFound))
            || !(is_stalled || made_revision || self.subject.kind() == Kind::Repository)
    }

    fn stuck_deleting(&self, session: &Session) -> Option<Verdict> {
        use Reason::{DependantsRemain, InstancesRemain, Paused, Uninstalling};
        let (summary, trouble) = (self.subject.summary(), session.trouble(&self.subject));
        let is_ready = condition(&self.subject.object, "Ready").is_some_and(|it| it["status"] == "True");
        match summary.known_reason()? {
            Uninstalling => None,
            DependantsRemain | InstancesRemain | Paused => {
                Some(Verdict::Faltering(trouble.within("it goes later")))
            }
            _ if is_ready => None,
            _ => Some(Verdict::Faltering(trouble.within("it cannot go yet"))),
        }
    }

    async fn after_deletion(&self, session: &Session) -> Verdict {
        if !matches!(self.wish, Wish::Gone) {
            return Verdict::Failed(Error::not_found("it has been deleted meanwhile").hint("apply it again"));
        }
        let ends = [Reason::Uninstalled, Reason::Orphaned, Reason::Abandoned];
        match self.last_word(session, &ends).await {
            Some((Reason::Abandoned, message)) => {
                Verdict::Failed(Fault::lasting(Reason::Abandoned, message).into())
            }
            Some((Reason::Orphaned, message)) => Verdict::Done(format!("deleted; {message}")),
            Some((_, message)) => Verdict::Done(message),
            None => Verdict::Done("deleted".into()),
        }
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

fn settled_revision(subject: &Subject) -> Option<u32> {
    subject.state().history.iter().rfind(|entry| entry.phase != Phase::Pending).map(|entry| entry.revision)
}

impl Session {
    /// What there is to wait for after an apply. A Release that is itself unchanged is asked to look again if its
    /// values or its Repository may have changed, since its status would not tell old news from new.
    pub async fn errands_after(&self, applied: &[Applied]) -> Result<Vec<Errand>, Error> {
        let changed: Vec<_> = applied
            .iter()
            .filter(|it| it.effect != Effect::Unchanged)
            .map(|it| &it.subject.address)
            .collect();
        let mut errands = Vec::new();
        for Applied { subject, before, .. } in applied {
            let has_same_spec = before.as_ref().is_some_and(|it| it["spec"] == subject.object["spec"]);
            match subject.kind() {
                Kind::Release if has_same_spec && subject.summary().standing != Standing::Suspended => {
                    let mut sources = windlass_terms::release::sources(&subject.typed()?)
                        .into_iter()
                        .chain(subject.repository());
                    errands.push(if sources.any(|source| changed.contains(&&source)) {
                        self.ask(subject, &Ask::Retry).await?
                    } else {
                        Errand::settle(subject.clone())
                    });
                }
                Kind::Other if !self.is_instance(subject).await => {}
                // A cluster upgrade takes hours, and has a command that follows it.
                Kind::ClusterUpgrade | Kind::Package => {}
                _ => errands.push(Errand::settle(subject.clone())),
            }
        }
        Ok(errands)
    }

    /// A tenant may not list ChartOperators, and then only its status can tell.
    async fn is_instance(&self, subject: &Subject) -> bool {
        if !is_custom(subject.object.group()) {
            return false;
        }
        let operators = self.objects(&Resource::of::<ChartOperator>(), "").await;
        subject.object["status"]["windlass"].is_object()
            || operators.is_ok_and(|all| defines_kind(&all, &subject.object))
    }
}
