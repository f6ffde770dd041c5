//! What one pass writes to its resource: status, Events and the finalizer.

use std::sync::Arc;

use kube::ResourceExt;
use parking_lot::Mutex;
use serde_json::json;
use windlass_api::release::{Deployed, ReleaseStatus, State};
use windlass_api::{Conditions, Progress, Reason, ReconcileError};
use windlass_cluster::{ApiError, Severity};
use windlass_release::Outcome;

use super::kinds::Installable;
use super::{FINALIZER, Known};
use crate::Context;
use crate::controller::{set_finalizer, write_status};

const SUSPENDED: &str = "Suspended";

pub(super) struct Report<'a, R> {
    context: &'a Context,
    /// As the pass found it. The answer to a write may have a newer spec, of which this pass says nothing.
    release: Arc<R>,
    known: Mutex<Known<R>>,
}

/// The outcome for a release that is left alone because someone asked for that.
pub(super) fn resting(reason: Reason, message: String) -> Outcome {
    Outcome::new(Progress::Reconciling, reason, message)
}

impl<'a, R: Installable> Report<'a, R> {
    pub(super) fn new(context: &'a Context, release: Arc<R>) -> Self {
        Self { context, known: Mutex::new(Known::Written(Arc::clone(&release))), release }
    }

    pub(super) fn release(&self) -> &R {
        &self.release
    }

    pub(super) fn with_latest<T>(&self, read: impl FnOnce(&R) -> T) -> T {
        match &*self.known.lock() {
            Known::Written(latest) => read(latest),
            Known::AsCached | Known::Unsure => read(&self.release),
        }
    }

    /// For a pass that was dropped, perhaps in the middle of a write.
    pub(super) fn doubt(&self) {
        *self.known.lock() = Known::Unsure;
    }

    pub(super) fn into_known(self) -> Known<R> {
        self.known.into_inner()
    }

    /// Shows how the release stands, with the engine's state if that has been at work.
    pub(super) async fn show(&self, state: Option<&State>, outcome: &Outcome) -> Result<(), ReconcileError> {
        let mut whole = self.status();
        let generation = self.release.meta().generation;
        let status = whole.as_mut();
        status.conditions.report(outcome.progress, outcome.reason, &outcome.message, generation);
        status.conditions.remove(SUSPENDED);
        if let Some(state) = state {
            status.observed_generation = generation;
            status.deployed =
                state.deployed().map(|it| Deployed { revision: it.revision, origin: it.origin.clone() });
            status.state = state.clone();
            let drift = outcome.drift.as_deref().map(|drift| (true, Reason::Drifted, drift));
            for (kind, now) in [("Drifted", drift), ("Tested", tested(state, outcome))] {
                match now {
                    Some((holds, reason, message)) => {
                        status.conditions.set(kind, holds, reason, message, generation);
                    }
                    None => status.conditions.remove(kind),
                }
            }
            self.release.describe(self.context, outcome, &mut whole);
        }
        self.write(whole, outcome.severity).await
    }

    /// Says why nothing is done. A release that was ready when it was suspended still is, so that suspending
    /// one does not hold up its dependants.
    pub(super) async fn left_alone(&self, why: &Outcome) -> Result<(), ReconcileError> {
        if !matches!(why.reason, Reason::Suspended | Reason::Paused) {
            return self.show(None, why).await;
        }
        let mut whole = self.status();
        let generation = self.release.meta().generation;
        let status = whole.as_mut();
        if !self.release.common().is_ready() {
            status.conditions.report(why.progress, why.reason, &why.message, generation);
        }
        status.conditions.set(SUSPENDED, true, why.reason, &why.message, generation);
        self.write(whole, why.severity).await
    }

    /// Changes the status, and says nothing of how the release stands.
    pub(super) async fn amend(&self, change: impl FnOnce(&mut ReleaseStatus)) -> Result<(), ReconcileError> {
        let mut whole = self.status();
        change(whole.as_mut());
        self.write(whole, Severity::Normal).await
    }

    /// Lets a deleted resource go.
    pub(super) async fn finish(&self, outcome: &Outcome) -> Result<(), ReconcileError> {
        self.record_event(outcome.severity, outcome.reason, &outcome.message).await;
        self.set_finalizer(false).await
    }

    pub(super) async fn set_finalizer(&self, present: bool) -> Result<(), ReconcileError> {
        let own = self.context.cluster.own();
        let latest = self.with_latest(R::clone);
        self.note(set_finalizer(&own, &latest, FINALIZER, present).await)
    }

    pub(super) async fn record_event(&self, severity: Severity, reason: Reason, message: &str) {
        let address = self.release.address();
        let uid = self.release.uid().unwrap_or_default();
        self.context.cluster.own().record_event(&address, &uid, severity, reason, message).await;
    }

    fn status(&self) -> R::Status {
        self.with_latest(|latest| latest.status().cloned().unwrap_or_default())
    }

    async fn write(&self, status: R::Status, severity: Severity) -> Result<(), ReconcileError> {
        let before = self.status();
        let is_sure = !matches!(*self.known.lock(), Known::Unsure);
        // As JSON, since times lose their fractions of a second there.
        if is_sure && json!(before) == json!(status) {
            return Ok(());
        }
        self.note(write_status(&self.context.cluster.own(), &*self.release, &status).await)?;
        for (reason, message, severity) in news(before.as_ref(), status.as_ref(), severity) {
            self.record_event(severity, reason, message).await;
        }
        Ok(())
    }

    fn note(&self, written: Result<R, ApiError>) -> Result<(), ReconcileError> {
        let (known, result) = match written {
            Ok(release) => (Known::Written(Arc::new(release)), Ok(())),
            Err(error) => (
                Known::Unsure,
                Err(ReconcileError::transient(
                    Reason::ApiUnavailable,
                    format!("cannot update the {}: {error}", R::kind(&())),
                )),
            ),
        };
        *self.known.lock() = known;
        result
    }
}

fn tested<'a>(state: &'a State, outcome: &'a Outcome) -> Option<(bool, Reason, &'a str)> {
    if let Some(waiting) = &outcome.testing {
        return Some((false, Reason::Testing, waiting));
    }
    let tests = state
        .tests
        .as_ref()
        .filter(|tests| state.deployed().is_some_and(|it| it.revision == tests.revision))?;
    Some((tests.passed, if tests.passed { Reason::TestsPassed } else { Reason::TestsFailed }, &tests.message))
}

/// What deserves an Event: a condition with a new reason, a new plan, or a new revision that came and ended
/// within one pass. A wait that only has more to tell does not, nor does a new release's start.
fn news<'a>(
    before: &ReleaseStatus,
    now: &'a ReleaseStatus,
    severity: Severity,
) -> Vec<(Reason, &'a str, Severity)> {
    let reason_in = |conditions: &Conditions, kind| conditions.get(kind).map(|it| it.reason.clone());
    let newest = |status: &ReleaseStatus| status.state.history.last().map(|entry| entry.revision);
    let has_moved_on =
        newest(before) != newest(now) || (now.state.plan.is_some() && before.state.plan != now.state.plan);
    let kinds = [
        ("Ready", severity),
        (SUSPENDED, Severity::Normal),
        ("Drifted", Severity::Warning),
        ("Held", Severity::Warning),
    ];
    let mut news = Vec::new();
    for (kind, severity) in kinds {
        let Some(condition) = now.conditions.get(kind) else { continue };
        if reason_in(&before.conditions, kind).as_ref() != Some(&condition.reason)
            || (kind == "Ready" && has_moved_on)
        {
            news.extend(
                condition.reason.parse::<Reason>().ok().map(|reason| (reason, &*condition.message, severity)),
            );
        }
    }
    news.retain(|(reason, ..)| *reason != Reason::Installing || newest(before).is_some());
    news.dedup_by_key(|(reason, ..)| *reason);
    news
}
