//! What a record holds, for a reader that is not its release's engine.

use serde_json::Value;
use windlass_chart::Chart;
use windlass_cluster::{ApiError, Client, Object};
use windlass_task::blocking;

use super::{Record, chunks, codec, likeness};

/// The chart and the objects of one revision, whichever tool wrote it.
pub struct Contents {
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
    /// The chart as [`Chart::record`] gives it.
    pub stored_chart: Value,
    /// Whether Helm 4 wrote it, or a tool that applies objects as that does.
    pub is_of_helm4: bool,
    /// Whether Windlass made it or took it over.
    pub is_ours: bool,
}

impl Contents {
    /// Reads a record's Secret, and its chunks if it has any. `None` if it is damaged.
    pub async fn read(actor: &Client, secret: &Value) -> Result<Option<Self>, ApiError> {
        let bytes = match secret.annotation(chunks::SET) {
            Some(set) => Some(chunks::read(actor, secret.namespace(), set).await?),
            None => codec::record_bytes(secret),
        };
        Ok(blocking(move || Self::of(codec::decompress(&bytes?)?)).await)
    }

    /// Names a part in which `chart` is not the one that the revision was made from, as far as its record tells.
    pub fn chart_difference(&self, chart: &Chart) -> Option<&'static str> {
        likeness::chart_difference(&self.stored_chart, &chart.record())
    }

    fn of(record: Record) -> Option<Self> {
        let (name, version) = record.chart_name();
        Some(Self {
            chart: format!("{name}-{version}"),
            kube_version: record.chart.text("/metadata/kubeVersion").to_owned(),
            objects: [record.objects().ok()?, record.hook_objects().ok()?].concat(),
            is_of_helm4: record.apply_method.is_some(),
            is_ours: record.marks.is_some(),
            namespace: record.namespace,
            values: record.config,
            manifest: record.manifest,
            stored_chart: Value::clone(&record.chart),
        })
    }
}
