//! What every page is made from.

use std::collections::HashMap;

use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::broadcast;
use windlass_api::{Chart, ClusterUpgrade, Release, Repository, ServiceGroup};
use windlass_client::{Comparison, Session, Summary};
use windlass_cluster::{Cluster, Resource};

use crate::Settings;
use crate::leaflet::Leaflets;
use crate::mirror::{Change, Mirror, Source};
use crate::shelf::Shelf;

/// As a handler's argument.
pub(crate) type Shared = axum::extract::State<std::sync::Arc<App>>;

pub(crate) struct App {
    pub(crate) session: Session,
    pub(crate) cluster: String,
    pub(crate) releases: Mirror<Summary>,
    pub(crate) groups: Mirror<Summary>,
    pub(crate) charts: Mirror<Chart>,
    pub(crate) repositories: Mirror<Repository>,
    pub(crate) upgrades: Mirror<ClusterUpgrade>,
    pub(crate) leaflets: Leaflets,
    /// A revision's record does not change, and live pages would read it again and again.
    pub(crate) notes: Shelf<String>,
    pub(crate) comparisons: Shelf<Comparison>,
    members: HashMap<String, Cluster>,
    changes: broadcast::Sender<Change>,
}

impl App {
    pub(crate) fn new(session: Session, settings: Settings) -> Self {
        let source = Source { session, namespace: settings.namespace, changes: broadcast::Sender::new(256) };
        let summary = |object| Some(summary(&object));
        Self {
            cluster: settings.cluster,
            releases: Mirror::new(&source, Resource::of::<Release>(), summary),
            groups: Mirror::new(&source, Resource::of::<ServiceGroup>(), summary),
            charts: Mirror::new(&source, Resource::of::<Chart>(), typed),
            repositories: Mirror::new(&source, Resource::of::<Repository>(), typed),
            upgrades: Mirror::new(&source, Resource::of::<ClusterUpgrade>(), typed),
            leaflets: Leaflets::new(source.session.clone()),
            notes: Shelf::new(16),
            comparisons: Shelf::new(16),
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
    let (summary, asked) = (Summary::of(object), object["spec"]["chart"]["name"].as_str());
    Summary { chart: summary.chart.or(asked.map(String::from)), ..summary }
}

fn typed<K: DeserializeOwned>(mut object: Value) -> Option<K> {
    object["metadata"].as_object_mut()?.remove("managedFields");
    // A resource that cannot be decoded is still listed, with the condition that says so.
    windlass_api::decode::readable_part(&object)
}
