//! Looking after the deployed revision. While the watches agree with what was last verified, nothing is asked
//! of the API server.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use windlass_api::release::{DriftMode, Revision};
use windlass_api::{Progress, Reason, ReconcileError};
use windlass_cluster::{Address, Scope, Severity};

use super::{Pass, Step};
use crate::advice::TO_IGNORE_DRIFT;
use crate::objects::health::Health;
use crate::objects::{
    CONTRIBUTED, Drift, Key, MANAGED, Manifest, Put, ReleaseContext, Summary, Target, Trust, about,
};
use crate::outcome::some_of;
use crate::{Outcome, together};

/// For kinds that the operator may not watch.
const CHECK_UP: Duration = Duration::from_mins(10);
/// An object that needs this many repairs within [`FIGHT_WINDOW`] has another controller.
const FIGHT_REPAIRS: usize = 10;
const FIGHT_WINDOW: Duration = Duration::from_mins(1);

/// The objects of a revision, and what each was like when it was last found in order.
#[derive(Default)]
pub(crate) struct Watched {
    /// `None` while the list may be incomplete.
    revision: Option<u32>,
    objects: HashMap<Address, (Scope, Verified)>,
    repairs: VecDeque<(Instant, Address)>,
    /// Why some of the revision's objects cannot be looked at.
    unserved: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verified {
    Not,
    Content(u64),
    /// A Job that has run and gone.
    Absent,
}

impl Watched {
    /// Follows the objects of a revision, and no others.
    pub(super) fn start(&mut self, revision: u32, site: &ReleaseContext, manifest: &Manifest) {
        if self.revision != Some(revision) || self.objects.len() != manifest.targets.len() {
            let unverified = |it: &Target| (it.address.clone(), (site.scope_of(&it.body), Verified::Not));
            self.objects = manifest.targets.iter().map(unverified).collect();
            self.revision = Some(revision);
            self.unserved.clear();
            site.objects
                .retain(|address, scope| !is_of_manifest(scope) || self.objects.contains_key(address));
        }
    }

    /// Has every object compared again.
    pub(super) fn doubt(&mut self) {
        self.revision = None;
    }

    pub(super) fn verify(&mut self, address: &Address, summary: Option<&Summary>) {
        if let Some((_, verified)) = self.objects.get_mut(address) {
            *verified = summary.map_or(Verified::Absent, |it| Verified::Content(it.content));
        }
    }

    fn is_suspect(&self, address: &Address, site: &ReleaseContext) -> bool {
        self.objects.get(address).is_none_or(|&(scope, verified)| {
            let seen = site.objects.cached(address, scope).filter(|seen| !seen.gone);
            verified != seen.map_or(Verified::Absent, |it| Verified::Content(it.summary.content))
        })
    }

    fn may_repair(&mut self, address: &Address, now: Instant) -> bool {
        self.repairs.retain(|(at, _)| now.duration_since(*at) < FIGHT_WINDOW);
        let may = self.repairs.iter().filter(|(_, other)| other == address).count() < FIGHT_REPAIRS;
        self.repairs.extend(may.then(|| (now, address.clone())));
        may
    }
}

#[derive(Default)]
struct Findings {
    drifted: Vec<(Target, Drift)>,
    /// Why an object could not be compared. The others are repaired all the same: they may be its webhook.
    fault: Option<ReconcileError>,
}

impl Pass<'_> {
    pub(super) async fn maintain(&mut self) -> Result<Step, ReconcileError> {
        let Some(entry) = self.state.deployed().cloned() else { return Ok(Step::Stop(self.standing())) };
        let mut outcome = self.standing().requeue_after(CHECK_UP);
        if self.site.policy.drift == DriftMode::Ignore && !entry.unproven && !self.site.policy.in_steps {
            self.memory.watched = Watched::default();
            self.site.objects.retain(|_, scope| scope != MANAGED);
        } else {
            let Findings { drifted, fault } = self.find_drift(&entry).await?;
            if !drifted.is_empty() && self.has_new_record().await? {
                return Ok(Step::Again);
            }
            outcome = self.answer_drift(&entry, drifted, outcome).await?;
            fault.map_or(Ok(()), Err)?;
        }
        let policy = &self.site.policy;
        if policy.inherits && self.memory.storage.heads().len() > policy.history_limit {
            self.trim_history().await?;
        }
        self.check_retained().await;
        if entry.unproven {
            outcome = self.prove(outcome).await?;
        }
        outcome = self.review_steps(outcome).await?;
        match self.testing.take() {
            Some(waiting) => {
                outcome.testing = Some(waiting.what.unwrap_or_else(|| "the tests have started".into()));
                outcome = outcome.requeue_after(waiting.again);
            }
            None => self.site.objects.retain(|_, scope| is_of_manifest(scope)),
        }
        Ok(Step::Stop(outcome))
    }

    async fn find_drift(&mut self, entry: &Revision) -> Result<Findings, ReconcileError> {
        let watched = &self.memory.watched;
        if watched.revision == Some(entry.revision)
            && !watched.objects.keys().any(|it| watched.is_suspect(it, &self.site))
        {
            return Ok(Findings::default());
        }
        let record = self.record_of(entry).await?;
        let manifest = self.site.manifest(&record, &[], &mut self.memory.secrets).await?;
        self.memory.board.resume(entry.revision, &manifest.steps);
        let watched = &mut self.memory.watched;
        watched.start(entry.revision, &self.site, &manifest);
        let suspects: Vec<_> =
            manifest.targets.into_iter().filter(|it| watched.is_suspect(&it.address, &self.site)).collect();
        let found =
            together(suspects.iter().map(|target| self.site.drift(target, Trust::Whole)).collect()).await;
        let mut findings = Findings::default();
        for (target, drift) in suspects.into_iter().zip(found) {
            match drift {
                Ok(Drift::None(summary)) => watched.verify(&target.address, summary.as_ref()),
                Ok(drift) => findings.drifted.push((target, drift)),
                Err(fault) => findings.fault = findings.fault.or(Some(fault)),
            }
        }
        watched.unserved = manifest.unserved.into_iter().map(|fault| fault.message).collect();
        if !watched.unserved.is_empty() {
            watched.doubt();
        }
        Ok(findings)
    }

    /// What looks like drift may be the start of a `helm upgrade` that the watch on records has yet to show.
    async fn has_new_record(&mut self) -> Result<bool, ReconcileError> {
        let storage = &mut self.memory.storage;
        let before = storage.newest().map(|head| (head.revision, head.status));
        storage.doubt();
        storage.refresh(&self.site).await?;
        Ok(storage.newest().map(|head| (head.revision, head.status)) != before)
    }

    async fn answer_drift(
        &mut self,
        entry: &Revision,
        drifted: Vec<(Target, Drift)>,
        mut outcome: Outcome,
    ) -> Result<Outcome, ReconcileError> {
        let mut repaired = Vec::new();
        let mut left = self.memory.watched.unserved.clone();
        let mut first_fault = None;
        for (target, drift) in drifted.into_iter().filter(|_| self.site.policy.drift != DriftMode::Ignore) {
            let address = &target.address;
            let description = drift.describe(&target.address).unwrap_or_default();
            if self.site.policy.drift == DriftMode::Report || matches!(drift, Drift::Taken(_)) {
                left.push(description);
            } else if self.memory.watched.may_repair(address, self.site.clock.instant()) {
                let has_lost_data = matches!(drift, Drift::Missing) && Key::of(address).holds_data();
                match repair(&self.site, &target, drift).await {
                    Ok(summary) => {
                        if has_lost_data {
                            self.caution(&format!(
                                "{address} was deleted, and is made again without its data"
                            ))
                            .await;
                        }
                        self.memory.watched.verify(address, Some(&summary));
                        repaired.push(description);
                    }
                    Err(fault) => {
                        self.memory.watched.repairs.pop_back();
                        first_fault.get_or_insert(fault.within("cannot repair drift"));
                    }
                }
            } else {
                left.push(format!("{description}, and something undoes each repair{TO_IGNORE_DRIFT}"));
            }
        }
        if !repaired.is_empty() {
            let message =
                format!("restored to revision {}: {}", entry.revision, some_of(&repaired, 10, "; "));
            self.record_event(Severity::Normal, Reason::DriftRepaired, &message).await;
        }
        if !left.is_empty() {
            // No watch tells when a fight is over, or a kind is back.
            outcome =
                Outcome { drift: Some(some_of(&left, 10, "; ")), ..outcome.requeue_after(FIGHT_WINDOW) };
        }
        first_fault.map_or(Ok(outcome), Err)
    }

    /// A revision that was taken over is ready once its objects have been. It has no timeout, since there is
    /// nothing to go back to.
    async fn prove(&mut self, outcome: Outcome) -> Result<Outcome, ReconcileError> {
        let mut unready = Vec::new();
        for address in self.memory.watched.objects.keys().filter(|_| self.site.policy.wait) {
            if let Some(Health::Waiting(why) | Health::Stalled(why) | Health::Failed(why)) =
                self.health(address).await?
            {
                unready.push(format!("{address}: {why}"));
            }
        }
        if unready.is_empty() {
            self.state.history.iter_mut().for_each(|entry| entry.unproven = false);
            // Tests that were asked for have waited for this.
            return Ok(outcome.requeue_after(Duration::ZERO));
        }
        if outcome.progress != Progress::Ready {
            return Ok(outcome);
        }
        unready.sort_unstable();
        let message = format!("{}, and waiting for {}", outcome.message, some_of(&unready, 3, "; "));
        Ok(Outcome { progress: Progress::Reconciling, message, ..outcome })
    }
}

fn is_of_manifest(scope: Scope) -> bool {
    [MANAGED, CONTRIBUTED].contains(&scope)
}

async fn repair(site: &ReleaseContext, target: &Target, drift: Drift) -> Result<Summary, ReconcileError> {
    if site.is_shared(&target.body) {
        let Put::Applied(summary) = site.contribute(target).await? else {
            return Err(ReconcileError::transient(
                Reason::ApiUnavailable,
                format!("{} is being deleted", target.address),
            ));
        };
        return Ok(summary);
    }
    let Drift::Changed { body, .. } = drift else { return site.create(target).await };
    let applied = site.apply(&target.address, &body, None).await.map_err(about(&target.address))?;
    Ok(site.objects.saw(&target.address, MANAGED, &applied))
}
