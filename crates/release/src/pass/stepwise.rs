//! Rolling out a revision that is in steps: each goes as soon as those before it have got far enough, and a
//! failure holds back only those that wait for it.

use std::collections::BTreeSet;
use std::time::Duration;

use windlass_api::release::Revision;
use windlass_api::{Reason, ReconcileError};
use windlass_cluster::Address;

use super::Pass;
use super::board::{Phase, START_POLL};
use crate::objects::{Key, MANAGED, Manifest, Put, Summary, Target, Waiting, is_job};
use crate::outcome::some_of;
use crate::{Outcome, together};

/// How many steps have their pods looked at in one pass, so that a wide layer does not slow the next.
const EXAMINED: usize = 16;
/// The pause before the rest are.
const SOON: Duration = Duration::from_millis(100);

/// A large release ends its pass after this long, to show its progress and to hear of a correction.
const LONGEST_SWEEP: Duration = Duration::from_secs(2);

/// How far a step's objects got in one go.
struct StepProgress<'a> {
    applied: Vec<(&'a Address, Option<Summary>)>,
    /// `Some` for an object whose predecessor has not gone yet.
    end: Result<Option<&'a Address>, ReconcileError>,
}

impl Pass<'_> {
    /// Fails only once no step can get any further. `finished` holds the Jobs that have run before.
    pub(super) async fn go_through_steps(
        &mut self,
        entry: &Revision,
        manifest: &Manifest,
        finished: &BTreeSet<Key>,
    ) -> Result<Option<Waiting>, ReconcileError> {
        let began = self.site.clock.instant();
        let mut tried = BTreeSet::new();
        let mut waits = Vec::new();
        loop {
            self.see_workloads(manifest).await?;
            self.notice_starts().await?;
            let is_first = tried.is_empty();
            let mut due = self.memory.board.due();
            due.retain(|&(index, _)| tried.insert(index));
            if due.is_empty() {
                break;
            }
            if !is_first && self.site.clock.since(began) > LONGEST_SWEEP {
                waits.push(Waiting { what: None, again: Duration::ZERO });
                break;
            }
            waits.extend(self.apply_steps(entry, manifest, finished, &due).await?);
        }
        waits.extend(self.wait_for_workloads().await?);
        let Some(mut again) = waits.iter().map(|wait| wait.again).min() else {
            return self.memory.board.failure().map_or(Ok(None), Err);
        };
        if !self.memory.board.awaited_starts().is_empty() {
            again = again.min(START_POLL);
        }
        let told: Vec<_> = waits.into_iter().filter_map(|wait| wait.what).collect();
        Ok(Some(Waiting { what: (!told.is_empty()).then(|| some_of(&told, 3, "; ")), again }))
    }

    async fn see_workloads(&mut self, manifest: &Manifest) -> Result<(), ReconcileError> {
        for index in self.steps_in(|phase| matches!(phase, Phase::Applied | Phase::Done)) {
            let step = &self.memory.board.steps[index];
            let mut seen = self.summary(&step.layout.workload).await?;
            if seen.is_none() && matches!(step.phase, Phase::Applied) {
                let targets = &manifest.targets[step.layout.targets.clone()];
                for workload in targets.iter().filter(|it| it.address == step.layout.workload) {
                    seen = Some(self.site.create(workload).await?);
                }
            }
            self.memory.board.steps[index].see(seen);
        }
        Ok(())
    }

    async fn notice_starts(&mut self) -> Result<(), ReconcileError> {
        let board = &mut self.memory.board;
        let mut due = board.awaited_starts();
        due.retain(|&index| board.steps[index].start_poll.is_some_and(|at| at <= self.site.clock.instant()));
        let asked = due.iter().map(|&index| self.site.has_started(&board.steps[index].layout.workload));
        for (index, has_started) in due.iter().zip(together(asked.collect()).await) {
            board.steps[*index].start_poll =
                (!has_started?).then(|| self.site.clock.instant() + START_POLL / 2);
        }
        Ok(())
    }

    /// Applies steps side by side, each from the target that is given with it.
    async fn apply_steps(
        &mut self,
        entry: &Revision,
        manifest: &Manifest,
        finished: &BTreeSet<Key>,
        due: &[(usize, usize)],
    ) -> Result<Vec<Waiting>, ReconcileError> {
        let rest =
            |&(index, next): &(usize, usize)| &manifest.targets[next..manifest.steps[index].targets.end];
        let stints = together(due.iter().map(|it| self.stint(rest(it), entry, finished)).collect()).await;
        let mut waits = Vec::new();
        let mut stumbled = None;
        for (&(index, next), StepProgress { applied, end }) in due.iter().zip(stints) {
            let is_passing = end.as_ref().is_err_and(|fault| self.may_pass(fault));
            let step = &mut self.memory.board.steps[index];
            step.phase = Phase::Applying(next + applied.len());
            for (address, summary) in applied {
                self.memory.watched.verify(address, summary.as_ref());
            }
            let waiting = match end {
                Ok(None)
                    if is_job(&step.layout.workload)
                        && finished.contains(&Key::of(&step.layout.workload)) =>
                {
                    step.see(None);
                    continue;
                }
                Ok(None) => {
                    step.phase = Phase::Applied;
                    step.readiness_wait.over("ready".into());
                    continue;
                }
                Ok(Some(occupied)) => {
                    let readiness_wait = step.readiness_wait.over(occupied.to_string());
                    readiness_wait.wait(&format!("the earlier {occupied} to go"), self.site.policy.timeout)
                }
                Err(fault) => Err(fault),
            };
            match waiting {
                Ok(waiting) => waits.push(waiting),
                Err(fault) if is_passing => stumbled = Some(fault),
                Err(fault) => step.phase = Phase::Failed(fault),
            }
        }
        stumbled.map_or(Ok(waits), Err)
    }

    async fn stint<'a>(
        &self,
        targets: &'a [Target],
        entry: &Revision,
        finished: &BTreeSet<Key>,
    ) -> StepProgress<'a> {
        let mut applied = Vec::new();
        for target in targets {
            let address = &target.address;
            let key = Key::of(&target.address);
            let put = if finished.contains(&key) {
                Ok(Put::Skipped)
            } else {
                self.site.put(target, entry, self.absent.contains(&key)).await
            };
            match put {
                Ok(Put::Applied(summary)) => applied.push((address, Some(summary))),
                Ok(Put::Skipped) => applied.push((address, None)),
                Ok(Put::Occupied) => return StepProgress { applied, end: Ok(Some(address)) },
                Err(fault) => return StepProgress { applied, end: Err(fault) },
            }
        }
        StepProgress { applied, end: Ok(None) }
    }

    /// Each step has the whole timeout to itself.
    async fn wait_for_workloads(&mut self) -> Result<Vec<Waiting>, ReconcileError> {
        let mut waits = Vec::new();
        let mut examined = 0;
        for index in self.steps_in(|phase| matches!(phase, Phase::Applied)) {
            let step = &mut self.memory.board.steps[index];
            let secrets = &mut self.memory.secrets;
            examined += usize::from(step.readiness_wait.is_due());
            if step.readiness_wait.is_due() && examined > EXAMINED {
                waits.push(Waiting { what: None, again: SOON });
                continue;
            }
            let unready = [(step.layout.workload.clone(), step.health.clone())];
            match self
                .site
                .keep_vigil(&mut step.readiness_wait, &unready, (MANAGED, Reason::WorkloadFailed), secrets)
                .await
            {
                Ok(waiting) => waits.push(waiting),
                Err(fault) if self.may_pass(&fault) => return Err(fault),
                Err(mut fault) => {
                    let step = &mut self.memory.board.steps[index];
                    // A Job that is merely slow would be as slow again, with its dependencies changing under it.
                    fault.transient &=
                        !is_job(&step.layout.workload) || step.readiness_wait.trouble().is_some();
                    step.phase = Phase::Failed(fault);
                }
            }
        }
        Ok(waits)
    }

    /// Keeps the board current for a revision that has ended. Nothing fails here: there is only more to tell.
    pub(super) async fn review_steps(&mut self, mut outcome: Outcome) -> Result<Outcome, ReconcileError> {
        let mut examined = 0;
        for index in self.steps_in(Phase::has_run) {
            let seen = self.summary(&self.memory.board.steps[index].layout.workload).await?;
            let step = &mut self.memory.board.steps[index];
            let secrets = &mut self.memory.secrets;
            if seen.is_some() || matches!(step.phase, Phase::Done) {
                step.see(seen);
            }
            if step.is_ready() || !matches!(step.phase, Phase::Done) {
                continue;
            }
            let readiness_wait = step.readiness_wait.over("unwell".into());
            if readiness_wait.is_due() && examined < EXAMINED {
                examined += 1;
                self.site.diagnose(readiness_wait, &step.layout.workload, secrets).await?;
            }
            outcome = outcome.requeue_after(readiness_wait.until_due().max(SOON));
        }
        Ok(outcome)
    }

    fn steps_in(&self, is_wanted: impl Fn(&Phase) -> bool) -> Vec<usize> {
        let steps = self.memory.board.steps.iter().enumerate();
        steps.filter(|(_, step)| is_wanted(&step.phase)).map(|(index, _)| index).collect()
    }
}
