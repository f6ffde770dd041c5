//! What there is to read about one version of a chart.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use futures::FutureExt;
use windlass_api::chart::ChartVersion;
use windlass_client::Session;
use windlass_client::catalogue::Offer;
use windlass_source::index::Wanted;
use windlass_source::store::Preview;

use crate::reply::{Problem, Result};
use crate::shelf::TtlCache;

/// A page has other things to show, and waits no longer than this.
const PATIENCE: Duration = Duration::from_secs(15);

pub(crate) struct ChartDetails {
    pub(crate) files: Preview,
    /// All of the chart's, newest first.
    pub(crate) versions: Vec<ChartVersion>,
}

/// Opening a chart downloads a whole index, so both are kept.
pub(crate) struct ChartDetailsCache {
    session: Session,
    offers: Arc<TtlCache<Arc<Offer>>>,
    opened: TtlCache<Arc<ChartDetails>>,
}

impl ChartDetailsCache {
    pub(crate) fn new(session: Session) -> Self {
        Self { session, offers: Arc::new(TtlCache::new(4)), opened: TtlCache::new(16) }
    }

    /// `reference` is `REPOSITORY/CHART`, or the name alone for a chart made of Packages.
    pub(crate) async fn open(
        &self,
        namespace: &str,
        reference: &str,
        version: &str,
    ) -> Result<Arc<ChartDetails>> {
        let session = self.session.clone();
        let offers = Arc::clone(&self.offers);
        let wanted = Wanted::new(Some(version), None);
        let chart = format!("{namespace}/{reference}");
        let [namespace, reference] = [namespace, reference].map(String::from);
        let leaflet = self.opened.get(format!("{chart} {version}"), async move {
            let fetch = async move { Ok(Arc::new(session.offer(&namespace, &reference).await?)) }.shared();
            let mut offer = offers.get(chart, fetch.clone()).await?;
            if !offer.versions()?.iter().any(|it| wanted.admits(&it.version)) {
                // It may be newer than the index that was kept.
                offer = fetch.await?;
            }
            Ok(Arc::new(ChartDetails { files: offer.preview(&wanted).await?, versions: offer.versions()? }))
        });
        tokio::time::timeout(PATIENCE, leaflet).await.unwrap_or_else(|_| {
            Err(Problem::new(StatusCode::BAD_GATEWAY, "It is still being downloaded.")
                .hint("Look again in a moment."))
        })
    }
}
