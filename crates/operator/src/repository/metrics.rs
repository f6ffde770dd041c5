//! How old each repository's catalogue is, and how often it is meant to be synced.

use jiff::Timestamp;
use windlass_api::{Reason, Repository};

use crate::Settings;
use crate::monitor::{Labels, Sampled, Sampler};
use crate::runtime::{Cache, resource_labels};

pub(super) fn register(settings: &Settings, cache: &Cache<Repository>) -> [Sampler; 2] {
    let floor = settings.sync_intervals.floor;
    let age =
        |repository: &Repository| Some(Timestamp::now().duration_since(synced(repository)?).as_secs().max(0));
    let interval = move |repository: &Repository| {
        repository
            .spec
            .interval
            .filter(|interval| !interval.0.is_zero())?
            .0
            .max(floor)
            .as_secs()
            .try_into()
            .ok()
    };
    let gauge = |name, help| settings.monitor.register(name, help, Sampled::default());
    [
        gauge("repository_sync_age_seconds", "The time since the last successful sync")
            .sample(each(cache, age)),
        gauge("repository_sync_interval_seconds", "The time between scheduled syncs")
            .sample(each(cache, interval)),
    ]
}

fn each<F: Fn(&Repository) -> Option<i64>>(
    cache: &Cache<Repository>,
    read: F,
) -> impl Fn() -> Vec<(Labels, i64)> + use<F> {
    let cache = cache.clone();
    move || {
        cache
            .filter(|_| true)
            .iter()
            .filter_map(|repository| Some((resource_labels(&repository.metadata), read(repository)?)))
            .collect()
    }
}

/// Where failures have pushed the last success out of the history, this is when they began.
fn synced(repository: &Repository) -> Option<Timestamp> {
    let status = repository.status.as_ref()?;
    let success = status.history.iter().find(|sync| sync.reason == Reason::Synced);
    success.map(|sync| sync.time.0).or_else(|| Some(status.conditions.get("Ready")?.last_transition_time.0))
}
