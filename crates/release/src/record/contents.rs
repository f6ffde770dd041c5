//! What a record holds, for a reader that is not its release's engine.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;
use windlass_cluster::{Actor, ApiError, Object};

use super::{Record, chunks, codec};
use crate::off_thread;

/// The chart and the objects of one revision, whichever tool wrote it.
pub struct Contents {
    /// The chart's name and version, such as `podinfo-6.9.1`.
    pub chart: String,
    /// The chart's `kubeVersion`, or nothing.
    pub kube_version: String,
    /// The manifest's objects and the hooks', unmasked.
    pub objects: Vec<Value>,
}

impl Contents {
    /// Reads a record's Secret, and its chunks if it has any. `None` if it is damaged.
    pub async fn read(actor: &Actor, secret: &Value) -> Result<Option<Self>, ApiError> {
        let bytes = match secret.annotation(chunks::SET) {
            Some(set) => Some(chunks::read(actor, secret.namespace(), set).await?),
            None => codec::secret_bytes(secret, "release").and_then(|text| BASE64_STANDARD.decode(text).ok()),
        };
        Ok(off_thread(move || Self::of(&codec::decompress(&bytes?)?)).await)
    }

    fn of(record: &Record) -> Option<Self> {
        let (name, version) = record.chart_name();
        Some(Self {
            chart: format!("{name}-{version}"),
            kube_version: record.chart.text("/metadata/kubeVersion").to_owned(),
            objects: [record.objects().ok()?, record.hook_objects().ok()?].concat(),
        })
    }
}
