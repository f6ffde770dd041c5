//! Waiting without holding a worker: each reconcile checks once, and says when to check again.

use std::time::{Duration, Instant};

use windlass_api::{Reason, ReconcileError};
use windlass_cluster::{Address, Scope};
use windlass_task::Clock;

use super::ReleaseContext;
use super::pods::{PodFailure, Recoverability, has_pods};
use super::readiness::Health;
use crate::Secrets;
use crate::outcome::some_of;

/// Most waits are over within this time, and so cost no read of pods and no write of status.
const QUIET_PERIOD: Duration = Duration::from_secs(1);
/// The same, for objects that their controllers have not seen yet. Reading those would only slow a busy cluster.
const QUIET_PERIOD_IF_UNSEEN: Duration = Duration::from_secs(15);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(20);
/// How many objects are read, together with their pods, in one reconcile.
const MAX_EXAMINED: usize = 16;

/// Work that is not done yet.
pub(crate) struct Waiting {
    /// What is waited for. Is `None` while the wait is too short to report.
    pub(crate) what: Option<String>,
    pub(crate) requeue_after: Duration,
}

/// The timer of a release's current wait. A restart of the operator starts it again.
pub(crate) struct ReadinessWait {
    clock: Clock,
    subject: String,
    since: Instant,
    next_poll: Instant,
    /// The last failure that was seen. It is kept because a Job that fails may delete its pods.
    pod_failure: Option<(Address, PodFailure)>,
}

impl ReadinessWait {
    pub(crate) fn new(clock: &Clock) -> Self {
        let now = clock.instant();
        Self {
            clock: clock.clone(),
            subject: String::new(),
            since: now,
            next_poll: now + QUIET_PERIOD,
            pod_failure: None,
        }
    }

    /// Ends the current wait, so that the next one has the whole timeout.
    pub(crate) fn reset(&mut self) {
        *self = Self::new(&self.clock);
    }

    fn elapsed(&self) -> Duration {
        self.clock.since(self.since)
    }

    /// Starts the timer, unless it is running for this subject already.
    pub(crate) fn start(&mut self, subject: String) -> &mut Self {
        if self.subject != subject {
            *self = Self { subject, ..Self::new(&self.clock) };
        }
        self
    }

    /// Waits for something that has no pods to examine, until the timeout.
    pub(crate) fn wait(&self, what: &str, timeout: Duration) -> Result<Waiting, ReconcileError> {
        let waited = self.elapsed();
        let Some(left) = timeout.checked_sub(waited) else {
            let message = format!("waited {} for {what}", windlass_api::Duration(timeout));
            return Err(ReconcileError::transient(Reason::TimedOut, message));
        };
        Ok(Waiting {
            what: (waited >= QUIET_PERIOD).then(|| format!("waiting for {what}")),
            requeue_after: self.poll_interval().min(left),
        })
    }

    /// Waits for the predecessor of an object to go, until the timeout.
    pub(crate) fn wait_for_deletion(
        &self,
        address: &Address,
        timeout: Duration,
    ) -> Result<Waiting, ReconcileError> {
        self.wait(&format!("the earlier {address} to go"), timeout)
    }

    /// What was wrong with the pods when they were last read.
    pub(crate) fn pod_failure(&self) -> Option<&PodFailure> {
        self.pod_failure.as_ref().map(|(_, pod_failure)| pod_failure)
    }

    /// As [`pod_failure`](Self::pod_failure), with the object whose pods those are.
    pub(crate) fn failing_object(&self) -> Option<&(Address, PodFailure)> {
        self.pod_failure.as_ref()
    }

    /// How long it is until the pods should be read again.
    pub(crate) fn until_due(&self) -> Duration {
        self.next_poll.saturating_duration_since(self.clock.instant())
    }

    pub(crate) fn is_due(&self) -> bool {
        self.until_due().is_zero()
    }

    /// Most changes come through watches. Pods are not watched, so they are polled, less and less often.
    fn poll_interval(&self) -> Duration {
        (self.elapsed() / 3).clamp(QUIET_PERIOD, MAX_POLL_INTERVAL)
    }
}

impl ReleaseContext {
    /// Waits for objects that are not ready. Fails with `reason` as soon as it is clear that one of them never will be.
    pub(crate) async fn wait_until_ready(
        &self,
        readiness_wait: &mut ReadinessWait,
        unready: &[(Address, Health)],
        (scope, reason): (Scope, Reason),
        secrets: &mut Secrets,
    ) -> Result<Waiting, ReconcileError> {
        let is_queued = |(address, health): &(Address, Health)| {
            health.is_unseen() && self.objects.cached(address, scope).is_some()
        };
        // Half of the timeout is left for reading the objects, in case it is the watch that lags.
        if unready.iter().all(is_queued)
            && readiness_wait.elapsed() < QUIET_PERIOD_IF_UNSEEN.min(self.policy.timeout / 2)
        {
            if readiness_wait.is_due() {
                readiness_wait.next_poll = self.clock.instant() + readiness_wait.poll_interval();
            }
            return Ok(Waiting {
                what: None,
                requeue_after: readiness_wait.until_due().min(self.policy.timeout / 2),
            });
        }
        readiness_wait.pod_failure.take_if(|(address, _)| unready.iter().all(|(other, _)| other != address));
        for (address, health) in unready {
            let (Health::Failed(why) | Health::Stalled(why)) = health else { continue };
            self.examine_pods(readiness_wait, [address].into_iter(), scope, secrets).await?;
            let cause = match readiness_wait.pod_failure.as_ref().filter(|(failing, _)| failing == address) {
                Some((_, PodFailure { cause, log, .. })) => format!("{cause}{log}"),
                None => why.clone(),
            };
            return Err(ReconcileError {
                reason,
                message: format!("{address}: {cause}"),
                transient: matches!(health, Health::Stalled(_)),
            });
        }
        if readiness_wait.is_due() || readiness_wait.elapsed() >= self.policy.timeout {
            readiness_wait.next_poll = self.clock.instant() + readiness_wait.poll_interval();
            let addresses = || unready.iter().map(|(address, _)| address);
            let known_ready = || addresses().filter(|address| self.is_known_ready(address, scope)).count();
            let before = known_ready();
            self.examine_pods(readiness_wait, addresses(), scope, secrets).await?;
            if known_ready() > before {
                // The watch was behind, so `unready` is out of date.
                return Ok(Waiting { what: None, requeue_after: Duration::ZERO });
            }
        }
        let Some((address, PodFailure { recoverability, cause, log, .. })) = &readiness_wait.pod_failure
        else {
            let described = unready.iter().map(|(address, health)| match health {
                Health::Waiting(why) => format!("{address}: {why}"),
                _ => address.to_string(),
            });
            return readiness_wait
                .wait(&some_of(&described.collect::<Vec<_>>(), 3, "; "), self.policy.timeout);
        };
        if *recoverability >= Recoverability::Missing {
            return Err(ReconcileError {
                reason,
                message: format!("{address}: {cause}{log}"),
                transient: *recoverability == Recoverability::Missing,
            });
        }
        let waiting = readiness_wait.wait(&format!("{address}: {cause}"), self.policy.timeout);
        waiting.map_err(|error| ReconcileError { message: error.message + log, ..error })
    }

    /// Reads a workload's pods, only to report what is wrong with them.
    pub(crate) async fn diagnose(
        &self,
        readiness_wait: &mut ReadinessWait,
        address: &Address,
        secrets: &mut Secrets,
    ) -> Result<(), ReconcileError> {
        readiness_wait.next_poll = self.clock.instant() + readiness_wait.poll_interval();
        let Some(workload) = self.get(address).await? else { return Ok(()) };
        readiness_wait.pod_failure =
            self.pod_failure(&workload, secrets).await.map(|pod_failure| (address.clone(), pod_failure));
        Ok(())
    }

    fn is_known_ready(&self, address: &Address, scope: Scope) -> bool {
        let seen = self.objects.cached(address, scope).filter(|seen| !seen.gone);
        seen.is_some_and(|seen| matches!(seen.summary.health, Health::Ready | Health::Completed))
    }

    async fn examine_pods(
        &self,
        readiness_wait: &mut ReadinessWait,
        addresses: impl Iterator<Item = &Address>,
        scope: Scope,
        secrets: &mut Secrets,
    ) -> Result<(), ReconcileError> {
        let mut found = Vec::new();
        let mut addresses: Vec<_> = addresses.collect();
        addresses.sort_by_key(|address| !has_pods(address));
        for address in addresses.into_iter().take(MAX_EXAMINED) {
            // Objects without pods are read too, so that a watch which lags cannot fail a revision.
            let live = self.get_and_watch(address, scope).await?;
            let Some((workload, _)) = live.filter(|_| has_pods(address)) else { continue };
            if address.resource.kind == "StatefulSet" {
                self.delete_stuck_pods(&workload).await;
            }
            found.extend(
                self.pod_failure(&workload, secrets).await.map(|pod_failure| (address.clone(), pod_failure)),
            );
        }
        let last_exit = readiness_wait.pod_failure.take().filter(|(address, failure)| {
            super::is_job(address) && failure.recoverability == Recoverability::Exited
        });
        readiness_wait.pod_failure = found
            .into_iter()
            .chain(last_exit)
            .rev()
            .max_by_key(|(_, pod_failure)| pod_failure.recoverability);
        Ok(())
    }
}
