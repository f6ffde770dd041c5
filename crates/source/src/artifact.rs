//! Parsing the bytes that a source provides.

use std::sync::Arc;

use bytes::Bytes;
use windlass_api::{Reason, ReconcileError};
use windlass_chart::Chart;
use windlass_task::blocking;

use crate::store::ArtifactKind;

/// The largest chart archive or upload, in bytes.
pub const MAX_ARCHIVE: usize = 64 << 20;

/// The parsed content of a chart archive or a Package. Cloning a chart is cheap.
#[derive(Clone)]
pub enum Artifact {
    /// A Helm chart.
    Chart(Arc<Chart>),
    /// Plain manifests, which only a Package can hold.
    Yaml(String),
}

impl Artifact {
    /// Parses bytes, which takes time in proportion to their size.
    ///
    /// The bytes themselves show whether a Package holds a chart or YAML, because the Package may be deleted while a
    /// release still uses them.
    pub fn parse(kind: ArtifactKind, bytes: &[u8]) -> Result<Self, ReconcileError> {
        if kind == ArtifactKind::Package && !is_archive(bytes) {
            return str::from_utf8(bytes)
                .map(|text| Self::Yaml(text.to_owned()))
                .map_err(|_| ReconcileError::terminal(Reason::InvalidManifest, "it is not UTF-8"));
        }
        Chart::from_archive(bytes)
            .map(|chart| Self::Chart(Arc::new(chart)))
            .map_err(|error| ReconcileError::terminal(Reason::InvalidChart, error.to_string()))
    }

    /// As [`parse`](Self::parse), on a blocking thread.
    pub async fn load(kind: ArtifactKind, bytes: Bytes) -> Result<Self, ReconcileError> {
        blocking(move || Self::parse(kind, &bytes)).await
    }
}

/// Whether an upload is a chart archive rather than YAML. No text starts with gzip's magic number.
pub fn is_archive(bytes: &[u8]) -> bool {
    bytes.starts_with(&[0x1f, 0x8b])
}
