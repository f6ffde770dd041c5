//! Carrying a pending revision forward: hooks, apply, prune, wait, hooks. One that is in steps applies and waits
//! by turns, and prunes after that. Each stage can be repeated.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::json;
use windlass_api::release::{Operation, Revision};
use windlass_api::{Reason, ReconcileError};
use windlass_cluster::Address;

use super::hooks::Run;
use super::{Pass, Step, StepTracker};
use crate::objects::health::Health;
use crate::objects::{Key, MANAGED, Manifest, Put, Summary, Waiting, is_built_in, is_crd, is_job};
use crate::record::Status;
use crate::together;

/// How long the API server may go on judging objects by a CRD's earlier self.
const CRD_SETTLES: Duration = Duration::from_secs(10);

/// How far a pending revision has got. After a restart it starts over, and skips the hooks that are done.
pub(crate) struct Rollout {
    revision: u32,
    /// It has no bodies from [`Stage::Wait`] on.
    manifest: Manifest,
    stage: Stage,
    /// How many of the targets have been applied.
    applied: usize,
    /// Those that a rollback leaves alone, and does not wait for.
    skipped: Vec<Address>,
    /// The Jobs of its steps that have run before.
    finished: BTreeSet<Key>,
}

#[derive(Clone, Copy)]
enum Stage {
    HooksBefore,
    Apply,
    Prune,
    Wait,
    MakeRoom,
    Steps,
    TakeDown,
    HooksAfter,
    Done,
}

impl Rollout {
    pub(super) fn new(revision: u32, manifest: Manifest) -> Self {
        let skipped = Vec::new();
        let finished = BTreeSet::new();
        Self { revision, manifest, stage: Stage::HooksBefore, applied: 0, skipped, finished }
    }

    pub(super) fn has_finished(&self, revision: u32) -> bool {
        self.revision == revision && matches!(self.stage, Stage::Done)
    }

    pub(super) fn into_manifest(self) -> Manifest {
        self.manifest
    }
}

impl Pass<'_> {
    pub(super) async fn roll_out(&mut self) -> Result<Step, ReconcileError> {
        let Some(entry) = self.state.pending().cloned() else { return Ok(Step::Again) };
        match self.host.delegate(&self.state).await {
            Ok(Some(outcome)) => {
                self.memory.rollout = None;
                return Ok(Step::Stop(outcome));
            }
            Err(fault) if fault.reason == Reason::ExecutorFailed => {
                return self.mark_failed(&entry, fault).await.map(|()| Step::Again);
            }
            other => drop(other?),
        }
        match self.advance(&entry).await {
            Ok(Some(waiting)) => return Ok(Step::Stop(self.under_way(&entry, Some(waiting)))),
            Ok(None) => self.mark_deployed(&entry).await?,
            Err(fault) if self.may_pass(&fault) => return Err(fault),
            Err(fault) => self.mark_failed(&entry, fault).await?,
        }
        Ok(Step::Again)
    }

    async fn advance(&mut self, entry: &Revision) -> Result<Option<Waiting>, ReconcileError> {
        let mut rollout = self.take_rollout(entry).await?;
        let progress = self.go_through_stages(entry, &mut rollout).await;
        self.memory.rollout = Some(rollout);
        progress
    }

    /// From the memory, or else from the record.
    pub(super) async fn take_rollout(&mut self, entry: &Revision) -> Result<Rollout, ReconcileError> {
        match self.memory.rollout.take().filter(|it| it.revision == entry.revision) {
            Some(rollout) => Ok(rollout),
            None => self.resume(entry).await,
        }
    }

    async fn resume(&mut self, entry: &Revision) -> Result<Rollout, ReconcileError> {
        let manifest = self.recorded_manifest(entry).await?;
        // Its CRDs may have been applied just before the last process died.
        self.memory.crds_changed = Some(self.site.clock.instant());
        self.memory.board = StepTracker::new(&self.site.clock);
        self.memory.board.start(entry.revision, &manifest.steps);
        Ok(Rollout::new(entry.revision, manifest))
    }

    async fn recorded_manifest(&mut self, entry: &Revision) -> Result<Manifest, ReconcileError> {
        let record = self.record_of(entry).await?;
        self.site.manifest(&record, &record.hook_objects()?, &mut self.memory.secrets).await
    }

    async fn go_through_stages(
        &mut self,
        entry: &Revision,
        rollout: &mut Rollout,
    ) -> Result<Option<Waiting>, ReconcileError> {
        loop {
            let (waiting, next) = match rollout.stage {
                Stage::HooksBefore => (self.hooks_at(entry, 0).await?, Stage::Apply),
                Stage::Apply if self.site.policy.in_steps => {
                    rollout.finished = self.finished_jobs(entry, &rollout.manifest).await?;
                    (self.apply(entry, rollout).await?, Stage::MakeRoom)
                }
                Stage::MakeRoom => (self.make_room(entry, &rollout.manifest).await?, Stage::Steps),
                Stage::Steps => (
                    self.go_through_steps(entry, &rollout.manifest, &rollout.finished).await?,
                    Stage::TakeDown,
                ),
                Stage::TakeDown => {
                    (self.take_down_leaving(entry, &rollout.manifest, |_, _| true).await?, Stage::HooksAfter)
                }
                Stage::Apply => (self.apply(entry, rollout).await?, Stage::Prune),
                Stage::Prune => {
                    self.prune_before_success(entry, &rollout.manifest.keys, &rollout.manifest.addresses())
                        .await?;
                    rollout.manifest.shed_bodies();
                    (None, Stage::Wait)
                }
                Stage::Wait => (self.wait_until_ready(entry, rollout).await?, Stage::HooksAfter),
                Stage::HooksAfter => (self.hooks_at(entry, 1).await?, Stage::Done),
                Stage::Done => return Ok(None),
            };
            if waiting.is_some() {
                return Ok(waiting);
            }
            rollout.stage = next;
        }
    }

    /// Runs the hooks of one of the operation's [`events`](Self::events): 0 is that before it, and 1 that after.
    async fn hooks_at(&mut self, entry: &Revision, index: usize) -> Result<Option<Waiting>, ReconcileError> {
        let Some(&event) = self.events(entry.operation).get(index) else { return Ok(None) };
        if self.record_of(entry).await?.hooks.iter().all(|hook| !hook.events.contains(&event)) {
            return Ok(None);
        }
        // A hook may create any object.
        self.absent.clear();
        self.run_hooks(&Run::once(entry, event)).await
    }

    /// Applies the objects that are of no step in their order, those of one kind together.
    async fn apply(
        &mut self,
        entry: &Revision,
        rollout: &mut Rollout,
    ) -> Result<Option<Waiting>, ReconcileError> {
        let is_rollback = entry.operation == Operation::Rollback;
        let is_excused = |fault: &&ReconcileError| is_rollback && fault.reason == Reason::KindNotServed;
        if let Some(fault) = rollout.manifest.unserved.iter().find(|fault| !is_excused(fault)).cloned() {
            *rollout = self.resume(entry).await?;
            return Err(fault);
        }
        self.memory.watched.start(entry.revision, &self.site, &rollout.manifest);
        for targets in rollout.manifest.ground()[rollout.applied..]
            .chunk_by(|a, b| a.address.resource == b.address.resource)
        {
            let is_absent = |address| self.absent.contains(&Key::of(address));
            let puts = targets.iter().map(|it| self.site.put(it, entry, is_absent(&it.address))).collect();
            for (target, put) in targets.iter().zip(together(puts).await) {
                let address = &target.address;
                match put.map_err(|fault| self.unless_crd_is_new(address, fault))? {
                    Put::Applied(summary) => self.memory.watched.verify(address, Some(&summary)),
                    Put::Skipped => rollout.skipped.push(address.clone()),
                    Put::Occupied => {
                        let readiness_wait =
                            self.memory.readiness_wait.over(format!("{}/{address}", entry.revision));
                        return readiness_wait
                            .wait(&format!("the earlier {address} to go"), self.site.policy.timeout)
                            .map(Some);
                    }
                }
                if is_crd(&target.body) {
                    self.memory.crds_changed = Some(self.site.clock.instant());
                }
                rollout.applied += 1;
            }
        }
        Ok(None)
    }

    /// Nothing announces when a new CRD, or a new field of one, comes into force.
    pub(super) fn unless_crd_is_new(&self, address: &Address, fault: ReconcileError) -> ReconcileError {
        let is_new = self.memory.crds_changed.is_some_and(|at| self.site.clock.since(at) < CRD_SETTLES);
        if is_new && fault.reason == Reason::ObjectRejected && !is_built_in(&address.resource.group) {
            return ReconcileError::transient(Reason::KindNotServed, fault.message);
        }
        fault
    }

    async fn wait_until_ready(
        &mut self,
        entry: &Revision,
        rollout: &Rollout,
    ) -> Result<Option<Waiting>, ReconcileError> {
        if !self.site.policy.wait {
            return Ok(None);
        }
        let mut unready = Vec::new();
        let mut recorded = None;
        let addresses = rollout.manifest.targets.iter().map(|target| &target.address);
        for address in addresses.filter(|address| !rollout.skipped.contains(address)) {
            let health = match self.health(address).await? {
                Some(health) => health,
                None if is_job(address) => Health::Completed,
                None => {
                    let manifest = match &mut recorded {
                        Some(manifest) => manifest,
                        unread => unread.insert(self.recorded_manifest(entry).await?),
                    };
                    self.create_again(manifest, address).await?.health
                }
            };
            if !matches!(health, Health::Ready | Health::Completed) {
                unready.push((address.clone(), health));
            }
        }
        if unready.is_empty() {
            return Ok(None);
        }
        let readiness_wait = self.memory.readiness_wait.over(format!("{}/ready", entry.revision));
        self.site
            .keep_vigil(readiness_wait, &unready, (MANAGED, Reason::WorkloadFailed), &mut self.memory.secrets)
            .await
            .map(Some)
    }

    /// For an object that was deleted while the revision waited.
    async fn create_again(&self, manifest: &Manifest, address: &Address) -> Result<Summary, ReconcileError> {
        let unserved =
            || ReconcileError::transient(Reason::KindNotServed, format!("{address} is no longer served"));
        self.site
            .create(manifest.targets.iter().find(|it| it.address == *address).ok_or_else(unserved)?)
            .await
    }

    pub(super) async fn health(&self, address: &Address) -> Result<Option<Health>, ReconcileError> {
        Ok(self.summary(address).await?.map(|summary| summary.health))
    }

    /// From the watch where it knows. `None` for an object that is missing.
    pub(super) async fn summary(&self, address: &Address) -> Result<Option<Summary>, ReconcileError> {
        match self.site.objects.cached(address, MANAGED) {
            Some(seen) if !seen.gone || (is_job(address) && seen.summary.health.has_ended()) => {
                Ok(Some(seen.summary))
            }
            _ => Ok(self.site.observe(address, MANAGED).await?.map(|(_, summary)| summary)),
        }
    }

    /// The old revision is superseded first, so that there are never two that are deployed.
    async fn mark_deployed(&mut self, entry: &Revision) -> Result<(), ReconcileError> {
        let deployed = self.memory.storage.revisions(|status| status == Status::Deployed);
        for revision in deployed.into_iter().filter(|revision| *revision != entry.revision) {
            self.memory.storage.close(&self.site, revision, Status::Superseded, None).await?;
        }
        let description = match entry.restores {
            Some(revision) => format!("Rollback to {revision}"),
            None => format!("{:?} complete", entry.operation),
        };
        let events = self.events(entry.operation);
        let now = serde_json::json!(self.site.clock.now());
        self.rewrite(entry, |record| {
            for hook in
                record.hooks.iter_mut().filter(|hook| hook.events.iter().any(|it| events.contains(it)))
            {
                hook.last_run = json!({"started_at": entry.time, "completed_at": now, "phase": "Succeeded"});
            }
            record.set_status(Status::Deployed, description);
            record.info.last_deployed = now.clone();
        })
        .await
    }

    /// The cause goes into the record before any hook is deleted, and with it the pod that told the cause.
    async fn mark_failed(&mut self, entry: &Revision, fault: ReconcileError) -> Result<(), ReconcileError> {
        let fault = ReconcileError { message: self.memory.secrets.message(&fault.message), ..fault };
        let what = match entry.operation {
            Operation::Upgrade => "Upgrade",
            Operation::Rollback => "Rollback",
            Operation::Install | Operation::TakeOver => "Release",
        };
        let description = format!(
            "{what} {:?} failed: {}",
            self.site.name.name,
            fault.message.lines().next().unwrap_or_default()
        );
        self.rewrite(entry, |record| {
            record.set_status(Status::Failed, description);
            record.marks_mut().fault = Some(fault);
        })
        .await
    }
}
