//! `dependsOn`: a release changes after those that it names, and is removed before them.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use kube::ResourceExt;
use kube::runtime::reflector::ObjectRef;
use parking_lot::Mutex;
use windlass_api::{Fault, Progress, Reason, Release};
use windlass_cluster::{Actor, Address, Resource};
use windlass_release::Outcome;

use super::Releases;
use crate::controller::{Kind, typed};

/// The files of one `kubectl apply` arrive one by one, in any order. A release gives the others
/// this long to arrive, or it would go by a dependency's old spec.
const SETTLE: Duration = Duration::from_secs(1);
/// A dependency outside the watched namespace wakes nobody.
const RECHECK: Duration = Duration::from_secs(10);

type Key = ObjectRef<Release>;

/// Since when a generation of a release has wanted to go ahead.
#[derive(Default)]
pub(super) struct Settling(Mutex<Option<(Option<i64>, Instant)>>);

impl Settling {
    fn left(&self, release: &Release) -> Option<Duration> {
        let (mut since, generation) = (self.0.lock(), release.metadata.generation);
        since.take_if(|(earlier, _)| *earlier != generation);
        SETTLE.checked_sub(since.get_or_insert_with(|| (generation, Instant::now())).1.elapsed())
    }
}

fn dependencies(release: &Release) -> impl Iterator<Item = Key> {
    let own = release.metadata.namespace.as_deref().unwrap_or_default();
    release
        .spec
        .depends_on
        .iter()
        .map(move |it| Key::new(&it.name).within(it.namespace.as_deref().unwrap_or(own)))
}

fn address(key: &Key) -> Address {
    Resource::of::<Release>().at(key.namespace.as_deref().unwrap_or_default(), &key.name)
}

fn waiting(reason: Reason, message: String) -> Outcome {
    Outcome::new(Progress::Reconciling, reason, message).again_in(RECHECK)
}

impl Releases {
    pub(super) async fn wait_for_dependencies(
        &self,
        release: &Release,
        actor: &Actor,
        settling: &Settling,
    ) -> Option<Outcome> {
        let first = dependencies(release).next()?;
        let settle = settling.left(release);
        for key in dependencies(release) {
            let problem = match self.is_ready(&key, release, actor).await {
                Ok(Some(true)) => continue,
                Ok(Some(false)) => "is not ready",
                Ok(None) => "does not exist",
                Err(fault) => return Some(Outcome::from(fault.within(address(&key))).again_in(RECHECK)),
            };
            return Some(waiting(Reason::DependencyNotReady, format!("{} {problem}", address(&key))));
        }
        if let Some(left) = settle {
            return Some(
                waiting(Reason::DependencyNotReady, format!("{} may be about to change", address(&first)))
                    .again_in(left),
            );
        }
        *settling.0.lock() = None;
        None
    }

    async fn is_ready(&self, key: &Key, dependant: &Release, actor: &Actor) -> Result<Option<bool>, Fault> {
        if key.namespace == dependant.metadata.namespace {
            return Ok(self.handle.cache.get(key).map(|dependency| dependency.is_ready()));
        }
        let live = actor.get(&address(key)).await?.map(typed::<Release>).transpose()?;
        Ok(live.map(|dependency| dependency.is_ready()))
    }

    pub(super) fn check_for_cycle(&self, release: &Release) -> Result<(), Fault> {
        let Some(path) = self.path(release, &Key::from_obj(release)) else { return Ok(()) };
        let names = [Key::from_obj(release)].into_iter().chain(path).map(|key| match &key.namespace {
            Some(other) if key.namespace != release.metadata.namespace => format!("{other}/{}", key.name),
            _ => key.name,
        });
        let message = format!("dependsOn forms a cycle: {}", names.collect::<Vec<_>>().join(" -> "));
        Err(Fault::lasting(Reason::DependencyCycle, message))
    }

    /// A chain of dependencies that leads from a release to `goal`.
    fn path(&self, from: &Release, goal: &Key) -> Option<Vec<Key>> {
        let mut paths: Vec<_> = dependencies(from).map(|key| vec![key]).collect();
        let mut seen = HashSet::new();
        while let Some(path) = paths.pop() {
            let last = path.last()?;
            if last == goal {
                return Some(path);
            }
            if let Some(next) = self.handle.cache.get(last).filter(|_| seen.insert(last.clone())) {
                paths.extend(dependencies(&next).map(|key| [&path[..], &[key]].concat()));
            }
        }
        None
    }

    pub(super) async fn wait_for_dependants(&self, release: &Release) -> Result<Option<Outcome>, Fault> {
        let key = Key::from_obj(release);
        let is_installed =
            |other: &Release| other.status.as_ref().is_some_and(|it| !it.state.history.is_empty());
        for dependant in
            self.handle.cache.state_filter(|it| is_installed(it) && dependencies(it).any(|it| it == key))
        {
            if self.path(release, &Key::from_obj(&*dependant)).is_none()
                && self.may_hold_up(&dependant, release).await?
            {
                let message = format!("{} depends on it, and must be removed first", dependant.address());
                return Ok(Some(waiting(Reason::DependantsRemain, message)));
            }
        }
        Ok(None)
    }

    /// A stranger cannot block a deletion by naming the release.
    async fn may_hold_up(&self, dependant: &Release, release: &Release) -> Result<bool, Fault> {
        if dependant.namespace() == release.namespace() {
            return Ok(true);
        }
        let Some(identity) = dependant.identity() else { return Ok(false) };
        match self.context.cluster.acting_as(&identity).get(&release.address()).await {
            Err(error) if error.is_forbidden() => Ok(false),
            other => Ok(other?.is_some()),
        }
    }

    pub(super) fn wake_related(&self, old: Option<&Release>, new: Option<&Release>) {
        let Some(key) = old.or(new).map(Key::from_obj) else { return };
        let edges =
            |release: Option<&Release>| release.into_iter().flat_map(dependencies).collect::<Vec<_>>();
        if edges(old) != edges(new) {
            // A cycle may have opened or closed anywhere along the chain.
            self.handle.wake_where(|other| !other.spec.depends_on.is_empty());
            for dependency in edges(old) {
                self.handle.wake(dependency);
            }
        } else if old.map(Release::is_ready) != new.map(Release::is_ready) {
            self.handle.wake_where(|other| dependencies(other).any(|it| it == key));
        }
    }
}
