//! Recording core `v1` Events. A repeat raises the count of the earlier Event, as client-go's recorder does.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use parking_lot::Mutex;
use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_cluster::{Address, Client, EVENT_LAST_SEEN, Resource, Severity};

use super::MANAGER;
use super::metrics::Counters;

/// By default the API server deletes an Event an hour after its last write.
const EVENT_TTL: Duration = Duration::from_hours(1);
const MAX_REMEMBERED: usize = 4096;

pub(super) struct EventRecorder {
    client: Client,
    counters: Counters,
    hasher: RandomState,
    /// By a hash of the object's UID, the severity, the reason and the message.
    recent: Mutex<HashMap<u64, Series>>,
}

/// One Event with its repeats.
#[derive(Clone)]
struct Series {
    name: String,
    count: u32,
    last_seen: Instant,
}

impl EventRecorder {
    pub(super) fn new(client: Client, counters: Counters) -> Self {
        Self { client, counters, hasher: RandomState::new(), recent: Mutex::default() }
    }

    /// Logs what happened to an object, counts it, and records it as an Event. `message` must hold no secret.
    ///
    /// An Event that cannot be written is dropped, since that is no reason to fail the work that it reports.
    pub(super) async fn record(
        &self,
        about: &Address,
        uid: &str,
        severity: Severity,
        reason: Reason,
        message: &str,
    ) {
        // A message may hold line breaks, and must still take one line of the log.
        let line = message.replace(char::is_control, " ");
        match severity {
            Severity::Normal => tracing::info!(object = %about, %reason, "{line}"),
            Severity::Warning => tracing::warn!(object = %about, %reason, "{line}"),
        }
        let kind = about.resource.kind.clone();
        let labels = vec![("kind", kind), ("type", format!("{severity:?}")), ("reason", reason.to_string())];
        self.counters.get_or_create(&labels).inc();

        let now = Timestamp::now();
        let key = self.hasher.hash_one((uid, severity, reason.to_string(), message));
        // The API server wants the Events of cluster-scoped objects in this namespace.
        let namespace = if about.resource.namespaced { &about.namespace } else { "default" };
        let address = |name: &str| Resource::of::<Event>().at(namespace, name);
        let earlier = self.recent.lock().get(&key).cloned();
        if let Some(Series { name, count, .. }) = earlier
            && self.client.patch(&address(&name), &occurrence(count + 1, now), MANAGER).await.is_ok()
        {
            return self.remember(key, name, count + 1);
        }
        // The earlier Event may have expired, and operator-sdk's scaffolded role may only create Events.
        let prefix: String = about.name.chars().take(200).collect();
        let name = format!("{}.{:x}", prefix.trim_end_matches(['-', '.']), now.as_nanosecond());
        let mut event = occurrence(1, now);
        event["metadata"]["name"] = json!(name);
        event["firstTimestamp"] = event["lastTimestamp"].clone();
        event["involvedObject"] = json!({
            "apiVersion": about.resource.api_version(),
            "kind": about.resource.kind,
            "namespace": about.namespace,
            "name": about.name,
            "uid": uid,
        });
        event["type"] = json!(format!("{severity:?}"));
        event["reason"] = json!(reason);
        event["message"] = json!(message);
        event["source"] = json!({"component": "windlass"});
        match self.client.create(&address(&name), &event, MANAGER).await {
            Ok(_) => self.remember(key, name, 1),
            Err(error) => tracing::debug!(object = %about, code = error.code(), "an Event was dropped"),
        }
    }

    fn remember(&self, key: u64, name: String, count: u32) {
        let mut recent = self.recent.lock();
        let mut max_age = EVENT_TTL;
        while recent.len() >= MAX_REMEMBERED {
            recent.retain(|_, series| series.last_seen.elapsed() < max_age);
            max_age /= 2;
        }
        recent.insert(key, Series { name, count, last_seen: Instant::now() });
    }
}

/// The fields of an Event that each repeat changes.
fn occurrence(count: u32, time: Timestamp) -> Value {
    json!({
        "metadata": {"annotations": {EVENT_LAST_SEEN: format!("{time:.9}")}},
        "lastTimestamp": format!("{time:.0}"),
        "count": count,
    })
}
