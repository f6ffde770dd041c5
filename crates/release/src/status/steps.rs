//! How far each step of a revision has got.

use std::time::{Duration, Instant};

use windlass_api::release::StepHealth;
use windlass_api::{Reason, ReconcileError};
use windlass_bundle::step::Milestone;
use windlass_task::Clock;

use crate::error::{Classify, ErrorClass};
use crate::objects::pods::Recoverability;
use crate::objects::readiness::Health;
use crate::objects::{ReadinessWait, ReleaseContext, Replicas, StepLayout, Summary, is_job};
use crate::outcome::{StepReport, some_of};
use crate::{Outcome, Secrets};

/// How many steps have their pods read in one reconcile, so that many parallel steps do not slow the ones after them.
pub(crate) const MAX_DIAGNOSED: usize = 16;
/// The delay before the pods of the other steps are read.
pub(crate) const DIAGNOSIS_DELAY: Duration = Duration::from_millis(100);

/// The steps of the pending or the deployed revision. A release without steps has none.
pub(crate) struct StepTracker {
    clock: Clock,
    revision: Option<u32>,
    pub(crate) steps: Vec<TrackedStep>,
}

pub(crate) struct TrackedStep {
    pub(crate) layout: StepLayout,
    pub(crate) phase: StepPhase,
    /// The health of its workload, when last seen.
    pub(crate) health: Health,
    replicas: Option<Replicas>,
    pub(crate) readiness_wait: ReadinessWait,
    /// When to check again whether its workload has started. Is `None` once it has.
    pub(crate) start_poll: Option<Instant>,
}

pub(crate) enum StepPhase {
    /// The step waits for other steps.
    Queued,
    /// The target at this index of the manifest is the next to apply.
    Applying(usize),
    /// The step is applied, and waits for its workload.
    Applied,
    /// The step has been ready, whatever its health is now.
    Done,
    Failed(ReconcileError),
    /// The step was removed when its install failed.
    Removed,
}

impl StepPhase {
    /// Whether the step's workload was applied, and the wait for the workload is over.
    fn has_run(&self) -> bool {
        match self {
            Self::Failed(error) => error.class() == ErrorClass::NotReady,
            other => matches!(other, Self::Done),
        }
    }
}

impl StepTracker {
    pub(crate) fn new(clock: &Clock) -> Self {
        Self { clock: clock.clone(), revision: None, steps: Vec::new() }
    }

    /// Tracks a revision's steps from their start.
    pub(crate) fn restart(&mut self, revision: u32, layouts: &[StepLayout]) {
        self.revision = Some(revision);
        self.steps = layouts.iter().map(|layout| TrackedStep::new(layout.clone(), &self.clock)).collect();
    }

    /// Tracks the steps of a deployed revision, all of which are done.
    pub(crate) fn set_deployed(&mut self, revision: u32, layouts: &[StepLayout]) {
        if self.revision != Some(revision) {
            self.restart(revision, layouts);
        }
        self.steps.iter_mut().for_each(|step| step.phase = StepPhase::Done);
    }

    /// The steps that a step still waits for, each with the milestone that it must reach.
    fn unmet<'a>(&'a self, step: &'a TrackedStep) -> impl Iterator<Item = (usize, Milestone)> + 'a {
        step.layout.after.iter().copied().filter(|&(index, until)| !self.steps[index].has_reached(until))
    }

    /// The steps that may apply more objects now, each with the index of its next target.
    pub(crate) fn due(&self) -> Vec<(usize, usize)> {
        let next = |step: &TrackedStep| match step.phase {
            StepPhase::Queued if self.unmet(step).next().is_none() => Some(step.layout.targets.start),
            StepPhase::Applying(next) => Some(next),
            _ => None,
        };
        self.steps.iter().enumerate().filter_map(|(index, step)| Some((index, next(step)?))).collect()
    }

    /// The steps whose start others are waiting for.
    pub(crate) fn awaited_starts(&self) -> Vec<usize> {
        let queued = self.steps.iter().filter(|step| matches!(step.phase, StepPhase::Queued));
        let edges =
            queued.flat_map(|step| self.unmet(step)).filter(|(_, until)| *until == Milestone::Started);
        let mut awaited: Vec<_> = edges.map(|(index, _)| index).collect();
        awaited.retain(|&index| matches!(self.steps[index].phase, StepPhase::Applied));
        awaited.sort_unstable();
        awaited.dedup();
        awaited
    }

    /// The errors of all steps as one. A terminal error comes first, since a person must act on it.
    pub(crate) fn failure(&self) -> Option<ReconcileError> {
        let mut errors: Vec<_> = self.steps.iter().filter_map(TrackedStep::error).collect();
        errors.sort_by_key(|error| error.transient);
        errors.first().map(|&first| ReconcileError { message: some_of(&errors, 5, "\n"), ..first.clone() })
    }

    /// Notes that the objects of a failed install have gone. The failed steps keep their causes.
    pub(crate) fn set_removed(&mut self) {
        for step in &mut self.steps {
            step.replicas = None;
            if matches!(step.phase, StepPhase::Applying(_) | StepPhase::Applied | StepPhase::Done) {
                step.phase = StepPhase::Removed;
            }
        }
    }

    /// Updates the health of the steps of a revision that has ended. No step fails here: this only keeps status true.
    pub(crate) async fn refresh(
        &mut self,
        context: &ReleaseContext,
        secrets: &mut Secrets,
        mut outcome: Outcome,
    ) -> Result<Outcome, ReconcileError> {
        let mut diagnosed = 0;
        for step in self.steps.iter_mut().filter(|step| step.phase.has_run()) {
            let summary = context.summary(&step.layout.workload).await?;
            if summary.is_some() || matches!(step.phase, StepPhase::Done) {
                step.update(summary);
            }
            if step.is_ready() || !matches!(step.phase, StepPhase::Done) {
                continue;
            }
            let wait = step.readiness_wait.start("unhealthy".into());
            if wait.is_due() && diagnosed < MAX_DIAGNOSED {
                diagnosed += 1;
                context.diagnose(wait, &step.layout.workload, secrets).await?;
            }
            outcome = outcome.requeue_after(wait.until_due().max(DIAGNOSIS_DELAY));
        }
        Ok(outcome)
    }

    /// Returns `None` if no steps are known.
    pub(crate) fn reports(&self) -> Option<Vec<StepReport>> {
        (!self.steps.is_empty()).then(|| self.steps.iter().map(|step| self.report(step)).collect())
    }

    fn report(&self, step: &TrackedStep) -> StepReport {
        let pod_failure = step.readiness_wait.pod_failure();
        let (health, reason, message) = match (&step.phase, &step.health, pod_failure) {
            (StepPhase::Queued, ..) => {
                (StepHealth::Waiting, Some(Reason::DependencyNotReady), self.awaited_by(step))
            }
            (StepPhase::Removed, ..) => {
                (StepHealth::Waiting, None, "it was removed when the creation failed".into())
            }
            (StepPhase::Applying(_), ..) => {
                (StepHealth::Progressing, None, "its objects are being applied".into())
            }
            (StepPhase::Failed(error), ..) => (
                StepHealth::Failing,
                Some(pod_failure.map_or(error.reason, |failure| failure.reason)),
                error.message.clone(),
            ),
            (_, Health::Ready, _) => (StepHealth::Healthy, None, String::new()),
            (_, Health::Completed, _) => (StepHealth::Completed, None, String::new()),
            (phase, _, Some(pod_failure)) => {
                // A container that runs and is not ready yet is the usual way to start.
                let is_starting = matches!(phase, StepPhase::Applied)
                    && pod_failure.recoverability == Recoverability::Running;
                let health = if is_starting { StepHealth::Progressing } else { StepHealth::Failing };
                (health, Some(pod_failure.reason), pod_failure.cause.clone())
            }
            (_, Health::Waiting(why), None) => (StepHealth::Progressing, None, why.clone()),
            (_, Health::Stalled(why) | Health::Failed(why), None) => {
                (StepHealth::Failing, Some(Reason::WorkloadFailed), why.clone())
            }
        };
        let StepLayout { name, facts, .. } = step.layout.clone();
        StepReport { name, health, reason, message, replicas: step.replicas, facts }
    }

    fn awaited_by(&self, step: &TrackedStep) -> String {
        let described = self.unmet(step).map(|(index, until)| {
            let other = &self.steps[index];
            let aside = if other.error().is_some() { ", which has failed," } else { "" };
            format!("{}{aside} to be {}", other.layout.name, until.word())
        });
        match &described.collect::<Vec<_>>()[..] {
            [] => "waiting for its turn".to_owned(),
            awaited => format!("waiting for {}", some_of(awaited, 3, "; ")),
        }
    }
}

impl TrackedStep {
    fn new(layout: StepLayout, clock: &Clock) -> Self {
        Self {
            layout,
            phase: StepPhase::Queued,
            health: Health::Waiting("it has not been seen yet".into()),
            replicas: None,
            readiness_wait: ReadinessWait::new(clock),
            start_poll: Some(clock.instant()),
        }
    }

    fn has_reached(&self, milestone: Milestone) -> bool {
        matches!(self.phase, StepPhase::Done)
            || (milestone == Milestone::Started && self.start_poll.is_none())
    }

    fn error(&self) -> Option<&ReconcileError> {
        if let StepPhase::Failed(error) = &self.phase { Some(error) } else { None }
    }

    fn is_ready(&self) -> bool {
        matches!(self.health, Health::Ready | Health::Completed)
    }

    /// Records the state of the step's workload. A Job that is missing has run before.
    pub(crate) fn update(&mut self, workload: Option<Summary>) {
        let is_job = is_job(&self.layout.workload);
        (self.health, self.replicas) = match workload {
            Some(Summary { health, replicas, .. }) => (health, replicas),
            None if is_job => (Health::Completed, None),
            None => (Health::Failed(format!("{} is missing", self.layout.workload)), None),
        };
        if self.is_ready() {
            self.phase = StepPhase::Done;
            self.readiness_wait.reset();
        }
    }
}
