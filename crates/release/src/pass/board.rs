//! How far each step of a revision has got.

use std::time::{Duration, Instant};

use windlass_api::release::StepHealth;
use windlass_api::{Reason, ReconcileError};
use windlass_bundle::step::Milestone;
use windlass_task::Clock;

use crate::objects::health::Health;
use crate::objects::pods::Recoverability;
use crate::objects::{ReadinessWait, Replicas, StepLayout, Summary, is_job};
use crate::outcome::{StepReport, some_of};

/// No watch tells when a container starts, and its dependants should follow within a second.
pub(super) const START_POLL: Duration = Duration::from_millis(400);

/// The steps of the revision that is under way or deployed. A release that is not in steps has none.
pub(crate) struct StepTracker {
    clock: Clock,
    revision: Option<u32>,
    pub(super) steps: Vec<Tracked>,
}

pub(super) struct Tracked {
    pub(super) layout: StepLayout,
    pub(super) phase: Phase,
    /// Of its workload, when last seen.
    pub(super) health: Health,
    replicas: Option<Replicas>,
    pub(super) readiness_wait: ReadinessWait,
    /// When to ask again whether it has started. `None` once it has.
    pub(super) start_poll: Option<Instant>,
}

pub(super) enum Phase {
    /// It waits for others.
    Queued,
    /// The target at this index of the manifest is the next to apply.
    Applying(usize),
    /// It waits for its workload.
    Applied,
    /// It has been ready, whatever it is now.
    Done,
    Failed(ReconcileError),
    /// It was part of an install that failed.
    Removed,
}

impl Phase {
    /// Whether its workload was applied, and the wait for that is over.
    pub(super) fn has_run(&self) -> bool {
        match self {
            Self::Failed(fault) => matches!(fault.reason, Reason::WorkloadFailed | Reason::TimedOut),
            other => matches!(other, Self::Done),
        }
    }
}

impl StepTracker {
    pub(crate) fn new(clock: &Clock) -> Self {
        Self { clock: clock.clone(), revision: None, steps: Vec::new() }
    }

    /// Follows a revision's steps from their start, unless it does already.
    pub(super) fn start(&mut self, revision: u32, layouts: &[StepLayout]) {
        if self.revision.replace(revision) != Some(revision) {
            self.steps = layouts.iter().map(|layout| Tracked::new(layout.clone(), &self.clock)).collect();
        }
    }

    /// As [`start`](Self::start), for a revision that is deployed.
    pub(super) fn resume(&mut self, revision: u32, layouts: &[StepLayout]) {
        self.start(revision, layouts);
        self.steps.iter_mut().for_each(|step| step.phase = Phase::Done);
    }

    /// The edges that a step still waits on.
    pub(super) fn unmet<'a>(&'a self, step: &'a Tracked) -> impl Iterator<Item = (usize, Milestone)> + 'a {
        step.layout.after.iter().copied().filter(|&(index, until)| !self.steps[index].has_reached(until))
    }

    /// The steps that have objects left to apply and may go on, each with the index of its next.
    pub(super) fn due(&self) -> Vec<(usize, usize)> {
        let next = |step: &Tracked| match step.phase {
            Phase::Queued if self.unmet(step).next().is_none() => Some(step.layout.targets.start),
            Phase::Applying(next) => Some(next),
            _ => None,
        };
        self.steps.iter().enumerate().filter_map(|(index, step)| Some((index, next(step)?))).collect()
    }

    /// The steps whose start others are waiting for.
    pub(super) fn awaited_starts(&self) -> Vec<usize> {
        let queued = self.steps.iter().filter(|step| matches!(step.phase, Phase::Queued));
        let edges =
            queued.flat_map(|step| self.unmet(step)).filter(|(_, until)| *until == Milestone::Started);
        let mut awaited: Vec<_> = edges.map(|(index, _)| index).collect();
        awaited.retain(|&index| matches!(self.steps[index].phase, Phase::Applied));
        awaited.sort_unstable();
        awaited.dedup();
        awaited
    }

    /// The failures of all steps as one. A fault that waiting will not mend is the one to act on.
    pub(super) fn failure(&self) -> Option<ReconcileError> {
        let mut faults: Vec<_> = self.steps.iter().filter_map(Tracked::fault).collect();
        faults.sort_by_key(|fault| fault.transient);
        faults.first().map(|&first| ReconcileError { message: some_of(&faults, 5, "\n"), ..first.clone() })
    }

    /// Notes that the objects of a failed install have gone. The failed steps keep their causes.
    pub(super) fn clear(&mut self) {
        for step in &mut self.steps {
            step.replicas = None;
            if matches!(step.phase, Phase::Applying(_) | Phase::Applied | Phase::Done) {
                step.phase = Phase::Removed;
            }
        }
    }

    /// `None` if no steps are known.
    pub(super) fn reports(&self) -> Option<Vec<StepReport>> {
        (!self.steps.is_empty()).then(|| self.steps.iter().map(|step| self.report(step)).collect())
    }

    fn report(&self, step: &Tracked) -> StepReport {
        let trouble = step.readiness_wait.trouble();
        let (health, reason, message) = match (&step.phase, &step.health, trouble) {
            (Phase::Queued, ..) => {
                (StepHealth::Waiting, Some(Reason::DependencyNotReady), self.awaited_by(step))
            }
            (Phase::Removed, ..) => {
                (StepHealth::Waiting, None, "it was removed when the creation failed".into())
            }
            (Phase::Applying(_), ..) => {
                (StepHealth::Progressing, None, "its objects are being applied".into())
            }
            (Phase::Failed(fault), ..) => (
                StepHealth::Failing,
                Some(trouble.map_or(fault.reason, |it| it.reason)),
                fault.message.clone(),
            ),
            (_, Health::Ready, _) => (StepHealth::Healthy, None, String::new()),
            (_, Health::Completed, _) => (StepHealth::Completed, None, String::new()),
            (phase, _, Some(trouble)) => {
                // A container that runs and is not ready yet is the usual way to start.
                let is_starting =
                    matches!(phase, Phase::Applied) && trouble.outlook == Recoverability::Running;
                let health = if is_starting { StepHealth::Progressing } else { StepHealth::Failing };
                (health, Some(trouble.reason), trouble.cause.clone())
            }
            (_, Health::Waiting(why), None) => (StepHealth::Progressing, None, why.clone()),
            (_, Health::Stalled(why) | Health::Failed(why), None) => {
                (StepHealth::Failing, Some(Reason::WorkloadFailed), why.clone())
            }
        };
        let StepLayout { name, facts, .. } = step.layout.clone();
        StepReport { name, health, reason, message, replicas: step.replicas, facts }
    }

    fn awaited_by(&self, step: &Tracked) -> String {
        let described = self.unmet(step).map(|(index, until)| {
            let other = &self.steps[index];
            let aside = if other.fault().is_some() { ", which has failed," } else { "" };
            format!("{}{aside} to be {}", other.layout.name, until.word())
        });
        match &described.collect::<Vec<_>>()[..] {
            [] => "waiting for its turn".to_owned(),
            awaited => format!("waiting for {}", some_of(awaited, 3, "; ")),
        }
    }
}

impl Tracked {
    fn new(layout: StepLayout, clock: &Clock) -> Self {
        Self {
            layout,
            phase: Phase::Queued,
            health: Health::Waiting("it has not been seen yet".into()),
            replicas: None,
            readiness_wait: ReadinessWait::new(clock),
            start_poll: Some(clock.instant()),
        }
    }

    fn has_reached(&self, milestone: Milestone) -> bool {
        matches!(self.phase, Phase::Done) || (milestone == Milestone::Started && self.start_poll.is_none())
    }

    fn fault(&self) -> Option<&ReconcileError> {
        if let Phase::Failed(fault) = &self.phase { Some(fault) } else { None }
    }

    pub(super) fn is_ready(&self) -> bool {
        matches!(self.health, Health::Ready | Health::Completed)
    }

    /// Takes in how its workload is. A Job that is missing has run before.
    pub(super) fn see(&mut self, workload: Option<Summary>) {
        let is_job = is_job(&self.layout.workload);
        (self.health, self.replicas) = match workload {
            Some(Summary { health, replicas, .. }) => (health, replicas),
            None if is_job => (Health::Completed, None),
            None => (Health::Failed(format!("{} is missing", self.layout.workload)), None),
        };
        if self.is_ready() {
            self.phase = Phase::Done;
            self.readiness_wait.reset();
        }
    }
}
