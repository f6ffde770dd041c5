//! Downloads and caches the README, default values and version list of a chart.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use futures::FutureExt;
use windlass_api::chart::ChartVersion;
use windlass_client::Session;
use windlass_client::catalogue::Offer;
use windlass_source::index::VersionConstraint;
use windlass_source::store::Preview;

use crate::reply::{Problem, Result};
use crate::ttl_cache::TtlCache;

/// How long a page waits for the download before it shows its other content.
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(15);

pub(crate) struct ChartDetails {
    pub(crate) files: Preview,
    /// All versions of the chart, newest first.
    pub(crate) versions: Vec<ChartVersion>,
}

/// Caches the indexes as well as the details, because opening a chart downloads its repository's whole index.
pub(crate) struct ChartDetailsCache {
    session: Session,
    offers: Arc<TtlCache<Arc<Offer>>>,
    details: TtlCache<Arc<ChartDetails>>,
}

impl ChartDetailsCache {
    pub(crate) fn new(session: Session) -> Self {
        Self { session, offers: Arc::new(TtlCache::new(4)), details: TtlCache::new(16) }
    }

    /// `reference` is `REPOSITORY/CHART`, or the name alone for a chart made of Packages.
    pub(crate) async fn get(
        &self,
        namespace: &str,
        reference: &str,
        version: &str,
    ) -> Result<Arc<ChartDetails>> {
        let session = self.session.clone();
        let offers = Arc::clone(&self.offers);
        let wanted = VersionConstraint::new(Some(version), None);
        let chart = format!("{namespace}/{reference}");
        let [namespace, reference] = [namespace, reference].map(String::from);
        let details = self.details.get(format!("{chart} {version}"), async move {
            let fetch = async move { Ok(Arc::new(session.offer(&namespace, &reference).await?)) }.shared();
            let mut offer = offers.get(chart, fetch.clone()).await?;
            if !offer.versions()?.iter().any(|entry| wanted.admits(&entry.version)) {
                // The version may have been published after the cached index was downloaded.
                offer = fetch.await?;
            }
            Ok(Arc::new(ChartDetails { files: offer.preview(&wanted).await?, versions: offer.versions()? }))
        });
        tokio::time::timeout(DOWNLOAD_TIMEOUT, details).await.unwrap_or_else(|_| {
            Err(Problem::new(StatusCode::BAD_GATEWAY, "The chart is still being downloaded.")
                .hint("Reload the page in a moment."))
        })
    }
}
