//! What every page is made from.

use std::collections::HashMap;

use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::broadcast;
use windlass_api::{Chart, ClusterUpgrade, Release, Repository, ServiceGroup};
use windlass_client::{Comparison, Session, Summary};
use windlass_cluster::{Cluster, Resource};

use crate::Settings;
use crate::leaflet::ChartDetailsCache;
use crate::mirror::{Change, Reflector, Source};
use crate::shelf::TtlCache;

/// As a handler's argument.
pub(crate) type Shared = axum::extract::State<std::sync::Arc<App>>;

pub(crate) struct App {
    pub(crate) session: Session,
    pub(crate) cluster: String,
    pub(crate) releases: Reflector<Summary>,
    pub(crate) groups: Reflector<Summary>,
    pub(crate) charts: Reflector<Chart>,
    pub(crate) repositories: Reflector<Repository>,
    pub(crate) upgrades: Reflector<ClusterUpgrade>,
    pub(crate) leaflets: ChartDetailsCache,
    /// A revision's record does not change, and live pages would read it again and again.
    pub(crate) notes: TtlCache<String>,
    pub(crate) comparisons: TtlCache<Comparison>,
    members: HashMap<String, Cluster>,
    changes: broadcast::Sender<Change>,
}

impl App {
    pub(crate) fn new(session: Session, settings: Settings) -> Self {
        let source = Source { session, namespace: settings.namespace, changes: broadcast::Sender::new(256) };
        let summary = |object| Some(summary(&object));
        Self {
            cluster: settings.cluster,
            releases: Reflector::new(&source, Resource::of::<Release>(), summary),
            groups: Reflector::new(&source, Resource::of::<ServiceGroup>(), summary),
            charts: Reflector::new(&source, Resource::of::<Chart>(), typed),
            repositories: Reflector::new(&source, Resource::of::<Repository>(), typed),
            upgrades: Reflector::new(&source, Resource::of::<ClusterUpgrade>(), typed),
            leaflets: ChartDetailsCache::new(source.session.clone()),
            notes: TtlCache::new(16),
            comparisons: TtlCache::new(16),
            members: settings.members,
            session: source.session,
            changes: source.changes,
        }
    }

    /// The session in which to read a resource's release, on whichever cluster that is.
    pub(crate) fn session_for(&self, resource: &Value) -> Session {
        match resource["spec"]["cluster"]["name"].as_str().and_then(|name| self.members.get(name)) {
            Some(member) => self.session.clone().with_member(member.clone()),
            None => self.session.clone(),
        }
    }

    /// Tells of each change to a mirror.
    pub(crate) fn changes(&self) -> broadcast::Receiver<Change> {
        self.changes.subscribe()
    }
}

/// A release that has no revision yet is listed with the chart that it asks for.
fn summary(object: &Value) -> Summary {
    let summary = Summary::of(object);
    let asked = object["spec"]["chart"]["name"].as_str();
    Summary { chart: summary.chart.or(asked.map(String::from)), ..summary }
}

fn typed<K: DeserializeOwned>(mut object: Value) -> Option<K> {
    object["metadata"].as_object_mut()?.remove("managedFields");
    // A resource that cannot be decoded is still listed, with the condition that says so.
    windlass_api::decode::readable_part(&object)
}
