//! The charts that were last opened, since opening one may download a whole index.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use windlass_api::chart::ChartVersion;
use windlass_client::Session;
use windlass_source::index::Wanted;
use windlass_source::store::Preview;

use crate::reply::Result;

const KEPT: usize = 16;
const KEPT_FOR: Duration = Duration::from_mins(2);

/// What there is to read about one version of a chart.
pub(crate) struct Leaflet {
    pub(crate) files: Preview,
    /// All of the chart's, newest first.
    pub(crate) versions: Vec<ChartVersion>,
}

struct Entry {
    key: [String; 3],
    opened: Instant,
    leaflet: Arc<Leaflet>,
}

pub(crate) struct Shelf {
    session: Session,
    entries: Mutex<VecDeque<Entry>>,
}

impl Shelf {
    pub(crate) fn new(session: Session) -> Self {
        Self { session, entries: Mutex::default() }
    }

    /// `reference` is `REPOSITORY/CHART`, or the name alone for a chart made of Packages.
    pub(crate) async fn open(&self, namespace: &str, reference: &str, version: &str) -> Result<Arc<Leaflet>> {
        let key = [namespace, reference, version].map(String::from);
        let is_it = |entry: &&Entry| entry.key == key && entry.opened.elapsed() < KEPT_FOR;
        if let Some(entry) = self.entries.lock().iter().find(is_it) {
            return Ok(Arc::clone(&entry.leaflet));
        }
        let offer = self.session.offer(namespace, reference).await?;
        let files = offer.preview(&Wanted::new(Some(version), None)).await?;
        let leaflet = Arc::new(Leaflet { files, versions: offer.versions()? });
        let mut entries = self.entries.lock();
        entries.push_front(Entry { key, opened: Instant::now(), leaflet: Arc::clone(&leaflet) });
        entries.truncate(KEPT);
        Ok(leaflet)
    }
}
