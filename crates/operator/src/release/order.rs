//! `dependsOn`: a release changes after those that it names, and is removed before them.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use windlass_api::{Progress, Reason, ReconcileError};
use windlass_cluster::Client;
use windlass_release::Outcome;

use super::ReleaseReconciler;
use super::kinds::Common;
use super::peers::Key;

/// The files of one `kubectl apply` arrive one by one, in any order. A release gives the others
/// this long to arrive, or it would go by a dependency's old spec.
const SETTLE: Duration = Duration::from_secs(1);
/// A dependency outside the watched namespace wakes nobody.
const RECHECK: Duration = Duration::from_secs(10);

/// Since when a generation of a release has wanted to go ahead.
#[derive(Default)]
pub(super) struct Settling(Mutex<Option<(Option<i64>, Instant)>>);

impl Settling {
    fn left(&self, generation: Option<i64>) -> Option<Duration> {
        let mut since = self.0.lock();
        since.take_if(|(earlier, _)| *earlier != generation);
        SETTLE.checked_sub(since.get_or_insert_with(|| (generation, Instant::now())).1.elapsed())
    }
}

fn waiting(reason: Reason, message: String) -> Outcome {
    Outcome::new(Progress::Reconciling, reason, message).requeue_after(RECHECK)
}

impl ReleaseReconciler {
    pub(super) async fn wait_for_dependencies(
        &self,
        release: &Common<'_>,
        actor: &Client,
        settling: &Settling,
    ) -> Option<Outcome> {
        let first = release.dependencies().next()?;
        let settle = settling.left(release.metadata.generation);
        for key in release.dependencies() {
            let is_local = Some(&key.namespace) == release.metadata.namespace.as_ref();
            let found = if is_local { Ok(self.peers.get(&key)) } else { key.read_as(actor).await };
            let problem = match found {
                Ok(Some(dependency)) if dependency.common().is_ready() => continue,
                Ok(Some(_)) => "is not ready",
                Ok(None) => "does not exist",
                Err(fault) => return Some(Outcome::from(fault.within(key)).requeue_after(RECHECK)),
            };
            return Some(waiting(Reason::DependencyNotReady, format!("{key} {problem}")));
        }
        if let Some(left) = settle {
            return Some(
                waiting(Reason::DependencyNotReady, format!("{first} may be about to change"))
                    .requeue_after(left),
            );
        }
        *settling.0.lock() = None;
        None
    }

    pub(super) fn check_for_cycle(&self, release: &Common) -> Result<(), ReconcileError> {
        let own = release.key();
        let Some(path) = self.path(release, &own) else { return Ok(()) };
        let names = [&own].into_iter().chain(&path).map(|key| {
            let kind = if key.kind == own.kind { String::new() } else { format!("{:?} ", key.kind) };
            let namespace =
                if key.namespace == own.namespace { String::new() } else { format!("{}/", key.namespace) };
            format!("{kind}{namespace}{}", key.name)
        });
        let message = format!("dependsOn forms a cycle: {}", names.collect::<Vec<_>>().join(" -> "));
        Err(ReconcileError::terminal(Reason::DependencyCycle, message))
    }

    /// A chain of dependencies that leads from a release to `goal`.
    fn path(&self, from: &Common, goal: &Key) -> Option<Vec<Key>> {
        let mut paths: Vec<_> = from.dependencies().map(|key| vec![key]).collect();
        let mut seen = HashSet::new();
        while let Some(path) = paths.pop() {
            let last = path.last()?;
            if last == goal {
                return Some(path);
            }
            if let Some(next) = self.peers.get(last).filter(|_| seen.insert(last.clone())) {
                paths.extend(next.common().dependencies().map(|key| [&path[..], &[key]].concat()));
            }
        }
        None
    }

    pub(super) async fn wait_for_dependants(
        &self,
        release: &Common<'_>,
    ) -> Result<Option<Outcome>, ReconcileError> {
        if !self.peers.are_known() {
            return Err(ReconcileError::transient(
                Reason::ApiUnavailable,
                "its dependants have not been listed yet",
            ));
        }
        let key = release.key();
        for dependant in self.dependants.of(&key).iter().filter_map(|it| self.peers.get(it)) {
            let dependant = dependant.common();
            if dependant.status.is_none_or(|it| it.state.history.is_empty()) {
                continue;
            }
            if self.path(release, &dependant.key()).is_none() && self.may_hold_up(&dependant, &key).await? {
                let message = format!("{} depends on it, and must be removed first", dependant.key());
                return Ok(Some(waiting(Reason::DependantsRemain, message)));
            }
        }
        Ok(None)
    }

    /// A stranger cannot block a deletion by naming the release.
    async fn may_hold_up(&self, dependant: &Common<'_>, release: &Key) -> Result<bool, ReconcileError> {
        if dependant.key().namespace == release.namespace {
            return Ok(true);
        }
        let Some(identity) = dependant.identity() else { return Ok(false) };
        match self.context.cluster.acting_as(&identity).get(&release.address()).await {
            Err(error) if error.is_forbidden() => Ok(false),
            other => Ok(other?.is_some()),
        }
    }

    pub(super) fn wake_related(&self, old: Option<&Common>, new: Option<&Common>) {
        let Some(key) = old.or(new).map(Common::key) else { return };
        let edges = |release: Option<&Common>| {
            release.map(|it| it.dependencies().collect::<Vec<_>>()).unwrap_or_default()
        };
        let before = edges(old);
        let now = edges(new);
        if before != now {
            self.dependants.update(&key, &before, &now);
            // A cycle may have opened or closed anywhere along the chain.
            self.dependants.behind(&key).iter().chain(&before).for_each(|other| self.peers.wake(other));
        } else if old.map(Common::is_ready) != new.map(Common::is_ready) {
            self.dependants.of(&key).iter().for_each(|other| self.peers.wake(other));
        }
    }
}
