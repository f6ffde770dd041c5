//! Turning the engine's state and outcome into the status of a Release or a ServiceGroup.

use windlass_api::release::{Deployed, ReleaseStatus, State};
use windlass_api::{Progress, Reason, ReconcileError};
use windlass_cluster::Severity;
use windlass_release::Outcome;

use super::FINALIZER;
use super::kinds::Installable;
use crate::catalogue::ContentSubscription;
use crate::runtime::{Patcher, Transition};

const SUSPENDED: &str = "Suspended";

pub(super) struct StatusWriter<'a, R> {
    pub(super) patcher: &'a Patcher<R>,
    /// Its warning is the condition `Held`.
    pub(super) content: &'a ContentSubscription,
}

impl<R: Installable> StatusWriter<'_, R> {
    /// The resource as the reconcile found it.
    pub(super) fn release(&self) -> &R {
        self.patcher.object()
    }

    /// The status as it was last written.
    pub(super) fn latest(&self) -> ReleaseStatus {
        self.patcher.latest().common().status.cloned().unwrap_or_default()
    }

    /// Reports an outcome, together with the engine's state if the engine has run.
    pub(super) async fn report(
        &self,
        state: Option<&State>,
        outcome: &Outcome,
    ) -> Result<(), ReconcileError> {
        let generation = self.release().metadata().generation;
        let warning = self.content.warning();
        let edit = |whole: &mut R::Status| {
            let status = whole.as_mut();
            status.conditions.report(outcome.progress, outcome.reason, &outcome.message, generation);
            status.conditions.remove(SUSPENDED);
            let Some(state) = state else { return };
            status.observed_generation = generation;
            status.deployed = state
                .deployed()
                .map(|entry| Deployed { revision: entry.revision, origin: entry.origin.clone() });
            status.state = state.clone();
            for (condition, now) in [
                ("Drifted", outcome.drift.as_deref().map(|drift| (true, Reason::Drifted, drift))),
                ("Tested", tested(state, outcome)),
                ("Held", warning.as_ref().map(|warning| (true, warning.reason, &*warning.message))),
            ] {
                match now {
                    Some((holds, reason, message)) => {
                        status.conditions.set(condition, holds, reason, message, generation);
                    }
                    None => status.conditions.remove(condition),
                }
            }
            self.release().extend_status(outcome, whole);
        };
        self.patcher.patch_status(outcome.severity, edit).await
    }

    /// Reports that the release is suspended or paused. One that was ready stays so, or it would block its dependants.
    pub(super) async fn report_suspended(&self, reason: Reason, message: &str) -> Result<(), ReconcileError> {
        let generation = self.release().metadata().generation;
        let is_ready = self.release().common().is_ready();
        self.edit(|status| {
            if !is_ready {
                status.conditions.report(Progress::Reconciling, reason, message, generation);
            }
            status.conditions.set(SUSPENDED, true, reason, message, generation);
        })
        .await
    }

    pub(super) async fn edit(&self, edit: impl Fn(&mut ReleaseStatus)) -> Result<(), ReconcileError> {
        self.patcher.patch_status(Severity::Normal, |whole| edit(whole.as_mut())).await
    }

    /// Records how a deleted resource's release has ended, and removes the finalizer.
    pub(super) async fn finalize(&self, outcome: &Outcome) -> Result<(), ReconcileError> {
        self.patcher.record_event(outcome.severity, outcome.reason, &outcome.message).await;
        self.patcher.remove_finalizers(&[FINALIZER]).await
    }
}

fn tested<'a>(state: &'a State, outcome: &'a Outcome) -> Option<(bool, Reason, &'a str)> {
    if let Some(waiting) = &outcome.testing {
        return Some((false, Reason::Testing, waiting));
    }
    let deployed = state.deployed()?;
    let tests = state.tests.as_ref().filter(|tests| tests.revision == deployed.revision)?;
    Some((tests.passed, if tests.passed { Reason::TestsPassed } else { Reason::TestsFailed }, &tests.message))
}

/// A new reason deserves an Event, and so does a new plan or a new revision that ends with the same reason as the last.
/// The start of a first install does not, since it would cost every install another request.
pub(super) fn is_ready_event<R: Installable>(transition: &Transition<'_, R>) -> bool {
    let before: &ReleaseStatus = (*transition.before).as_ref();
    let after: &ReleaseStatus = (*transition.after).as_ref();
    let newest = |status: &ReleaseStatus| status.state.history.last().map(|entry| entry.revision);
    let has_new_plan = after.state.plan.is_some() && before.state.plan != after.state.plan;
    let is_first_install = newest(before).is_none() && transition.ready_reason() == Some(Reason::Installing);
    !is_first_install
        && (transition.has_new_reason("Ready") || newest(before) != newest(after) || has_new_plan)
}
