//! Running the hooks of an event, one at a time, with their progress kept in the state.

use std::time::Duration;

use windlass_api::release::{Operation, Revision};
use windlass_api::{Progress, Reason, ReconcileError};
use windlass_bundle::HookEvent;

use super::Pass;
use crate::Outcome;
use crate::objects::{HOOKS, HookState, HookStep, Waiting, is_crd};

/// One run of one event's hooks.
pub(super) struct Run<'a> {
    pub(super) entry: &'a Revision,
    pub(super) event: HookEvent,
    /// Tells apart the runs of an event that can be repeated within a revision.
    pub(super) occasion: &'a str,
}

impl<'a> Run<'a> {
    pub(super) fn once(entry: &'a Revision, event: HookEvent) -> Self {
        Self { entry, event, occasion: "" }
    }

    /// Its name in the revision's entry.
    fn key(&self) -> String {
        format!("{}{}", self.event, self.occasion)
    }
}

impl Pass<'_> {
    /// The events before and after an operation, or none if hooks are skipped.
    pub(super) fn events(&self, operation: Operation) -> Vec<HookEvent> {
        match operation {
            _ if self.site.policy.skip_hooks => Vec::new(),
            Operation::Install => vec![HookEvent::PreInstall, HookEvent::PostInstall],
            Operation::Upgrade => vec![HookEvent::PreUpgrade, HookEvent::PostUpgrade],
            Operation::Rollback => vec![HookEvent::PreRollback, HookEvent::PostRollback],
            Operation::TakeOver => Vec::new(),
        }
    }

    /// A run's steps, and how many of them are recorded as done.
    pub(super) async fn steps(&mut self, run: &Run<'_>) -> Result<(Vec<HookStep>, usize), ReconcileError> {
        let record = self.record_of(run.entry).await?;
        let mut objects = Vec::new();
        for hook in record.hooks.iter().filter(|hook| hook.events.contains(&run.event)) {
            objects.extend(hook.objects()?);
        }
        for object in &objects {
            self.memory.secrets.add_object(object);
        }
        let kinds = self.site.kinds_for(&objects, &[]).await?;
        let name = format!("{}/{}/{}", run.entry.record_digest, run.entry.revision, run.key());
        let done =
            self.state.revision(run.entry.revision).and_then(|it| it.hooks_done.get(&run.key()).copied());
        let mut steps = self.site.hook_steps(&record, run.event, &name, &kinds)?;
        let is_retried =
            run.entry.restores.is_none() && self.events(run.entry.operation).contains(&run.event);
        let series = self.series_of(run.entry, &record).filter(|_| is_retried);
        for step in &mut steps {
            self.site.avoid_kept_run(step).await?;
            if let Some(series) = &series {
                step.join_attempts(series);
            }
        }
        Ok((steps, done.unwrap_or(0)))
    }

    /// Carries a run forward. It is over, and has succeeded, when there is nothing to wait for.
    pub(super) async fn run_hooks(&mut self, run: &Run<'_>) -> Result<Option<Waiting>, ReconcileError> {
        let (steps, done) = self.steps(run).await?;
        for (index, step) in steps.iter().enumerate().skip(done) {
            let waiting = self
                .await_hook(run, index, step)
                .await
                .map_err(|fault| fault.within(format!("{} hook", run.event)))?;
            if waiting.is_some() {
                return Ok(waiting);
            }
            // Other hooks are known by their label for as long as they exist.
            if step.runs() || (index + 1 == steps.len() && steps.iter().any(HookStep::goes_on_success)) {
                self.note_done(run, index + 1).await?;
            }
        }
        self.clear(run.entry, &steps, false).await?;
        Ok(None)
    }

    async fn await_hook(
        &mut self,
        run: &Run<'_>,
        index: usize,
        step: &HookStep,
    ) -> Result<Option<Waiting>, ReconcileError> {
        let address = &step.target.address;
        let state = self.site.run_hook(step).await.map_err(|fault| self.unless_crd_is_new(address, fault))?;
        if is_crd(&step.target.body) {
            self.memory.crds_changed = Some(self.site.clock.instant());
        }
        let readiness_wait =
            self.memory.readiness_wait.over(format!("{}/{}/{index}", run.entry.revision, run.key()));
        match state {
            HookState::Done => Ok(None),
            HookState::Occupied => readiness_wait
                .wait(&format!("the earlier {address} to go"), self.site.policy.timeout)
                .map(Some),
            HookState::Unfinished(health) => {
                let unready = [(address.clone(), health)];
                let how = (HOOKS, Reason::HookFailed);
                self.site.keep_vigil(readiness_wait, &unready, how, &mut self.memory.secrets).await.map(Some)
            }
        }
    }

    pub(super) fn set_done(&mut self, run: &Run<'_>, done: usize) {
        for entry in self.state.history.iter_mut().filter(|it| it.revision == run.entry.revision) {
            entry.hooks_done.retain(|key, _| !key.starts_with(&run.event.to_string()));
            entry.hooks_done.insert(run.key(), done);
        }
    }

    async fn note_done(&mut self, run: &Run<'_>, done: usize) -> Result<(), ReconcileError> {
        self.set_done(run, done);
        let outcome = match run.event {
            HookEvent::Test => Outcome { testing: Some("the tests are running".into()), ..self.standing() },
            HookEvent::PreDelete | HookEvent::PostDelete => {
                Outcome::new(Progress::Reconciling, Reason::Uninstalling, "uninstalling")
            }
            _ => self.under_way(run.entry, None),
        };
        self.save(outcome).await.map(drop)
    }

    /// Applies the delete policies, last hook first. A hook that cannot be deleted fails nothing.
    async fn clear(
        &mut self,
        entry: &Revision,
        steps: &[HookStep],
        abandoned: bool,
    ) -> Result<(), ReconcileError> {
        for step in steps.iter().rev() {
            match self.site.clear_hook(step, abandoned).await {
                Err(fault) if self.may_pass(&fault) => return Err(fault),
                Err(fault) => self.caution(&format!("a hook is left behind: {fault}")).await,
                Ok(Some(data)) => self.retain(entry, &step.target.address, &data).await?,
                Ok(None) => {}
            }
        }
        Ok(())
    }

    /// Clears up after a run that did not get to its end.
    pub(super) async fn clear_hooks(&mut self, run: &Run<'_>, abandoned: bool) -> Result<(), ReconcileError> {
        match self.steps(run).await {
            Ok((steps, _)) => self.clear(run.entry, &steps, abandoned).await,
            Err(fault) if fault.reason == Reason::ApiUnavailable && self.may_pass(&fault) => Err(fault),
            // Hooks that cannot be read were never started.
            Err(_) => Ok(()),
        }
    }

    pub(super) async fn clear_hooks_of(
        &mut self,
        entry: &Revision,
        abandoned: bool,
    ) -> Result<(), ReconcileError> {
        for event in self.events(entry.operation) {
            self.clear_hooks(&Run::once(entry, event), abandoned).await?;
        }
        Ok(())
    }

    /// A hook of the pending revision that is at work is allowed to finish: it may be half-way through a migration.
    pub(super) async fn wait_for_running_hook(&mut self) -> Result<Option<Outcome>, ReconcileError> {
        let Some(entry) = self.state.pending().cloned() else { return Ok(None) };
        for event in self.events(entry.operation) {
            let (steps, done) = match self.steps(&Run::once(&entry, event)).await {
                Ok(found) => found,
                Err(fault) if fault.reason == Reason::ApiUnavailable => return Err(fault),
                Err(_) => continue,
            };
            if let Some(step) = steps.iter().skip(done).find(|step| step.runs())
                && self.site.is_at_work(step, &mut self.memory.secrets).await?
            {
                let message = format!("{} is allowed to finish first", step.target.address);
                let outcome = Outcome::new(Progress::Reconciling, Reason::Upgrading, message);
                return Ok(Some(outcome.requeue_after(Duration::from_secs(2))));
            }
        }
        Ok(None)
    }
}
