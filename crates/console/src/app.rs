//! What every page is made from.

use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::watch;
use windlass_api::{Chart, ClusterUpgrade, Release, Repository, ServiceGroup};
use windlass_client::{Session, Summary};
use windlass_cluster::Resource;

use crate::Settings;
use crate::mirror::{Mirror, Source};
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
    pub(crate) shelf: Shelf,
    changes: watch::Sender<()>,
}

impl App {
    pub(crate) fn new(session: Session, settings: Settings) -> Self {
        let source = Source { session, namespace: settings.namespace, changes: watch::Sender::new(()) };
        let summary = |object| Some(summary(&object));
        Self {
            cluster: settings.cluster,
            releases: Mirror::new(&source, Resource::of::<Release>(), summary),
            groups: Mirror::new(&source, Resource::of::<ServiceGroup>(), summary),
            charts: Mirror::new(&source, Resource::of::<Chart>(), typed),
            repositories: Mirror::new(&source, Resource::of::<Repository>(), typed),
            upgrades: Mirror::new(&source, Resource::of::<ClusterUpgrade>(), typed),
            shelf: Shelf::new(source.session.clone()),
            session: source.session,
            changes: source.changes,
        }
    }

    /// Tells when any mirror has changed.
    pub(crate) fn changes(&self) -> watch::Receiver<()> {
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
    serde_json::from_value(object).ok()
}
