//! What a release Secret holds, for a reader that is not the release's engine.

use serde_json::Value;
use windlass_chart::Chart;
use windlass_cluster::{ApiError, Client, Object};
use windlass_task::blocking;

use super::{StoredRelease, chart_difference, chunks, codec};

/// The chart and the objects of one revision, whichever tool wrote it.
pub struct StoredContents {
    /// The chart's name and version, such as `podinfo-6.9.1`.
    pub chart: String,
    /// The chart's `kubeVersion`, or nothing.
    pub kube_version: String,
    /// The manifest's objects and the hooks', unmasked.
    pub objects: Vec<Value>,
    /// The namespace of objects that name none.
    pub namespace: String,
    /// The user's values, unmasked.
    pub values: Value,
    /// The manifest's text, unmasked.
    pub manifest: String,
    /// The chart as [`Chart::stored`] gives it.
    pub stored_chart: Value,
    /// Whether Helm 4 wrote the revision, or a tool that applies objects as Helm 4 does.
    pub is_of_helm4: bool,
    /// Whether Windlass made or adopted the revision.
    pub is_ours: bool,
}

impl StoredContents {
    /// Reads a release Secret, and its chunks if it has any. Returns `None` if it is damaged.
    pub async fn read(client: &Client, secret: &Value) -> Result<Option<Self>, ApiError> {
        let chunked = chunks::read_referenced(client, secret).await?;
        let secret = secret.clone();
        Ok(blocking(move || {
            Self::of(codec::decompress(&chunked.or_else(|| codec::release_bytes(&secret))?)?)
        })
        .await)
    }

    /// Names a part in which `chart` differs from the revision's chart, as far as the release Secret shows.
    pub fn chart_difference(&self, chart: &Chart) -> Option<&'static str> {
        chart_difference::chart_difference(&self.stored_chart, &chart.record())
    }

    pub(crate) fn of(stored: StoredRelease) -> Option<Self> {
        let (name, version) = stored.chart_name();
        Some(Self {
            chart: format!("{name}-{version}"),
            kube_version: stored.chart.text("/metadata/kubeVersion").to_owned(),
            objects: [stored.objects().ok()?, stored.hook_objects().ok()?].concat(),
            is_of_helm4: stored.apply_method.is_some(),
            is_ours: stored.windlass.is_some(),
            namespace: stored.namespace,
            values: stored.config,
            manifest: stored.manifest,
            stored_chart: Value::clone(&stored.chart),
        })
    }
}
