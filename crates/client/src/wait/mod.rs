//! Waits for the operator to finish what a user has applied or requested.
//!
//! A front end polls a [`Waiter`] until it returns an outcome. The operator reports only through status and Events,
//! so `outcome` reads the status, `failure` classifies a reported error, and `events` explains what status cannot.

mod after_apply;
mod events;
mod failure;
mod outcome;
#[cfg(test)]
mod tests;

use std::time::Instant;

use serde_json::Value;
use windlass_api::Reason;
use windlass_api::release::Retained;
use windlass_cluster::Object;
use windlass_release::ReleaseReader;

pub use self::outcome::Verdict;
use crate::status::{reported_status, status_with_reader};
use crate::{Error, Session, Status, Subject};

/// Follows one resource until the operator has done what was asked.
pub struct Waiter {
    subject: Subject,
    condition: WaitCondition,
    /// The reader of the release's objects, once they have been read.
    reader: Option<Result<ReleaseReader, Error>>,
    /// The newest revision that had ended before the work that is awaited.
    revision_before: Option<u32>,
    /// The resource's status when the wait began.
    first_status: Value,
    started: Instant,
    criterion: Demand,
}

/// Which outcomes count as a success.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Demand {
    /// Any outcome that is not an error, including a plan that awaits approval and a rollback that overrides the spec.
    Usual,
    /// Only a resource that is ready.
    Ready,
    /// As by default, except for a rollback that overrides the spec.
    AsSpecified,
}

/// What is awaited, with the value of the annotation that requested it.
pub(crate) enum WaitCondition {
    Settled,
    Retried(String),
    RolledBack(String),
    Tested(String),
    /// This also has the objects that were retained when the request was made.
    Pruned(String, Vec<Retained>),
    Approved(String),
    Synced(String),
    Suspended,
    Resumed,
    Gone,
}

/// The result of polling a [`Waiter`] once.
pub struct Sight {
    /// The resource's status.
    pub status: Status,
    /// How the wait ended, if it has.
    pub verdict: Option<Verdict>,
}

impl Waiter {
    pub(crate) fn new(subject: Subject, condition: WaitCondition) -> Self {
        Self {
            revision_before: subject.settled_revision(),
            first_status: subject.object["status"].clone(),
            subject,
            condition,
            reader: None,
            started: Instant::now(),
            criterion: Demand::Usual,
        }
    }

    /// Waits for a resource to be as its spec asks.
    pub fn settle(subject: Subject) -> Self {
        Self::new(subject, WaitCondition::Settled)
    }

    /// Counts any revision that ends after `revision` as the outcome, since the operator may finish before the wait
    /// begins.
    pub(crate) fn since(self, revision: Option<u32>) -> Self {
        Self { revision_before: revision, ..self }
    }

    /// Sets which outcomes count as a success.
    #[must_use]
    pub fn demanding(self, criterion: Demand) -> Self {
        Self { criterion, ..self }
    }

    /// Whether the operator has not responded yet.
    pub fn is_unanswered(&self) -> bool {
        match self.condition {
            WaitCondition::Settled => self.subject.summary().reason.is_empty(),
            _ => self.subject.object["status"] == self.first_status,
        }
    }

    /// The resource, as it was last read.
    pub fn subject(&self) -> &Subject {
        &self.subject
    }

    /// Whether a revision has ended since the wait began.
    pub fn has_new_revision(&self) -> bool {
        !matches!(self.condition, WaitCondition::Gone)
            && self.subject.settled_revision() != self.revision_before
    }

    /// Reads the resource again, and also its objects if the operator is changing them.
    pub async fn look(&mut self, session: &Session) -> Result<Sight, Error> {
        // A kind that is no longer served counts as deleted, since a ChartOperator's CRD goes with its last instance.
        let found = session.actor().get(&self.subject.address).await?;
        let Some(object) = found.filter(|object| object.uid() == self.subject.object.uid()) else {
            let verdict = match self.condition {
                WaitCondition::Gone => events::deletion_outcome(session, &self.subject).await,
                _ => {
                    Verdict::Failed(Error::not_found("it has been deleted meanwhile").hint("apply it again"))
                }
            };
            return Ok(Sight { status: reported_status(session, &self.subject), verdict: Some(verdict) });
        };
        self.subject.object = object;
        let verdict = outcome::decide(self, session).await;
        let is_busy = matches!(
            self.subject.summary().known_reason(),
            Some(Reason::Installing | Reason::Upgrading | Reason::RollingBack | Reason::Uninstalling)
        );
        let status = if is_busy || self.has_new_revision() {
            status_with_reader(session, &self.subject, &mut self.reader).await
        } else {
            reported_status(session, &self.subject)
        };
        Ok(Sight { status, verdict })
    }
}
