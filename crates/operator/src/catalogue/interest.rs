//! What each Release wants from the catalogue.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use kube::runtime::reflector::ObjectRef;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use windlass_api::{Identity, ReconcileError, Release};
use windlass_cluster::Wake;
use windlass_source::Digest;

use super::{Source, pins};

#[derive(Default)]
pub(crate) struct Subscribers(Mutex<Followers>);

#[derive(Default)]
struct Followers {
    sources: HashMap<ObjectRef<Release>, Source>,
    by_source: HashMap<Source, Following>,
}

#[derive(Default)]
struct Following {
    /// Whether the API server has said that the source does not exist. The cache overrules it.
    missing: bool,
    releases: HashMap<ObjectRef<Release>, Subscriber>,
}

pub(super) struct Subscriber {
    wake: Wake,
    timer: Option<AbortOnDropHandle<()>>,
    /// From its status.
    pub(super) pins: Vec<Digest>,
    /// What it was last told to run, which its status may not show yet.
    pub(super) offered: Option<Digest>,
    /// The identity that was last seen to have the right to use the source.
    pub(super) admitted: Option<Identity>,
    /// Its chart, with the versions that it runs or is offered. Set only once it is admitted.
    pub(super) chart: Option<(String, BTreeSet<String>)>,
    /// What it last asked a sync for, so that it asks only once.
    pub(super) lacked: Option<String>,
    pub(super) caution: Option<ReconcileError>,
}

impl Subscriber {
    pub(super) fn wake_after(&mut self, pause: Duration) {
        let wake = Arc::clone(&self.wake);
        self.timer = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::time::sleep(pause).await;
            wake();
        })));
    }
}

impl Followers {
    fn remove(&mut self, release: &ObjectRef<Release>) {
        let Some(source) = self.sources.remove(release) else { return };
        let Some(following) = self.by_source.get_mut(&source) else { return };
        following.releases.remove(release);
        if following.releases.is_empty() {
            self.by_source.remove(&source);
        }
    }
}

impl Subscribers {
    /// Notes that a Release follows a source, and says whether it has let go of any bytes.
    pub(super) fn follow(&self, release: &Release, source: &Source, wake: &Wake) -> bool {
        let mut followers = self.0.lock();
        let name = ObjectRef::from_obj(release);
        let moved = followers.sources.get(&name).is_some_and(|followed| followed != source);
        if moved {
            followers.remove(&name);
        }
        followers.sources.insert(name.clone(), source.clone());
        let releases = &mut followers.by_source.entry(source.clone()).or_default().releases;
        let interest = releases.entry(name).or_insert_with(|| Subscriber {
            wake: Arc::clone(wake),
            timer: None,
            pins: Vec::new(),
            offered: None,
            admitted: None,
            chart: None,
            lacked: None,
            caution: None,
        });
        interest.wake = Arc::clone(wake);
        let before = std::mem::replace(&mut interest.pins, pins(release));
        moved || before.iter().any(|pin| !interest.pins.contains(pin))
    }

    /// Says whether the Release was following anything.
    pub(super) fn forget(&self, release: &Release) -> bool {
        let mut followers = self.0.lock();
        let name = ObjectRef::from_obj(release);
        let was_following = followers.sources.contains_key(&name);
        followers.remove(&name);
        was_following
    }

    pub(super) fn with<T>(&self, release: &Release, act: impl FnOnce(&mut Subscriber) -> T) -> Option<T> {
        let Followers { sources, by_source } = &mut *self.0.lock();
        let name = ObjectRef::from_obj(release);
        by_source.get_mut(sources.get(&name)?)?.releases.get_mut(&name).map(act)
    }

    /// Wakes every Release that follows a source.
    pub(crate) fn wake(&self, source: &Source) {
        self.each(source, |interest| (interest.wake)());
    }

    /// The charts that Releases want from a Repository, with the versions that they run or are offered.
    pub(crate) fn wanted(&self, source: &Source) -> BTreeMap<String, BTreeSet<String>> {
        let mut wanted = BTreeMap::<_, BTreeSet<_>>::new();
        self.each(source, |interest| {
            if let Some((chart, versions)) = interest.chart.clone() {
                wanted.entry(chart).or_default().extend(versions);
            }
        });
        wanted
    }

    /// Whether any Release runs these bytes, or has just been told to.
    pub(super) fn is_in_use(&self, source: &Source, digest: Digest) -> bool {
        let mut held = false;
        self.each(source, |interest| {
            held |= interest.offered == Some(digest) || interest.pins.contains(&digest);
        });
        held
    }

    pub(super) fn is_missing(&self, source: &Source) -> bool {
        self.0.lock().by_source.get(source).is_some_and(|following| following.missing)
    }

    pub(super) fn note_missing(&self, source: &Source, missing: bool) {
        if let Some(following) = self.0.lock().by_source.get_mut(source) {
            following.missing = missing;
        }
    }

    fn each(&self, source: &Source, act: impl FnMut(&Subscriber)) {
        self.0.lock().by_source.get(source).into_iter().flat_map(|it| it.releases.values()).for_each(act);
    }
}
