//! A stored release as bytes: gzipped JSON, in base64.

use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use windlass_api::release::Storage;

use super::{StoredChart, StoredRelease};

/// A Secret holds 1 MiB. The rest is room for Helm, which may make a release longer when it rewrites it.
const MAX_ENCODED_BYTES: usize = 1_000_000;
/// Anyone who may edit Secrets can plant a megabyte that unpacks to a gigabyte.
const MAX_JSON_BYTES: u64 = 256 << 20;

/// A stored release, compressed.
pub(crate) struct Packed {
    pub(crate) gzip: Vec<u8>,
    /// How the release was made to fit, if it did not fit as it was.
    pub(crate) storage: Option<Storage>,
}

impl Packed {
    pub(crate) fn of(stored: &StoredRelease) -> Self {
        let fits = |gzip: &[u8]| gzip.len().div_ceil(3) * 4 <= MAX_ENCODED_BYTES;
        let gzip = compress_release(stored, &stored.chart);
        if fits(&gzip) {
            return Self { gzip, storage: None };
        }
        // Helm reads a chart's files back only to render it again, which it does from a fresh copy.
        let chart = json!({"metadata": stored.chart["metadata"], "values": stored.chart["values"]});
        let gzip = compress_release(stored, &chart.into());
        let storage = if fits(&gzip) { Storage::WithoutChartFiles } else { Storage::Chunked };
        Self { gzip, storage: Some(storage) }
    }

    /// The value of the Secret's key `release`: Helm's base64 inside the API's.
    pub(crate) fn secret_value(&self) -> String {
        BASE64_STANDARD.encode(BASE64_STANDARD.encode(&self.gzip))
    }
}

/// The chart comes first in the JSON, so that it is compressed once for all the revisions that have it.
fn compress_release(stored: &StoredRelease, chart: &StoredChart) -> Vec<u8> {
    let mut other_fields = to_json(&StoredRelease { chart: StoredChart::default(), ..stored.clone() });
    other_fields[0] = b',';
    chart.prefix().followed_by(&other_fields)
}

fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("JSON values and their like serialise")
}

pub(crate) fn compress(value: &impl Serialize) -> Vec<u8> {
    let json = to_json(value);
    let mut gzip = Vec::new();
    GzEncoder::new(&json[..], Compression::default()).read_to_end(&mut gzip).expect("memory does not fail");
    gzip
}

/// Gives no reason for a failure, since a parser's message may quote what it read.
pub(crate) fn decompress<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    if !bytes.starts_with(&[0x1f, 0x8b]) {
        return serde_json::from_slice(bytes).ok();
    }
    let mut json = Vec::new();
    GzDecoder::new(bytes).take(MAX_JSON_BYTES).read_to_end(&mut json).ok()?;
    serde_json::from_slice(&json).ok()
}

/// The bytes at one key of a Secret.
pub(crate) fn secret_bytes(secret: &Value, key: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()
}

/// The reverse of [`Packed::secret_value`], for a release that is not chunked.
pub(super) fn release_bytes(secret: &Value) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(secret_bytes(secret, "release")?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::digest::sha256;

    /// Text that compresses to about half its length.
    fn noise(length: usize) -> String {
        (0..length / 64).map(|index| sha256(&index.to_be_bytes())).collect()
    }

    #[test]
    fn the_charts_files_go_before_the_record_is_chunked() {
        let chart = json!({"metadata": {"name": "web"}, "files": [{"data": noise(1_600_000)}]});
        let mut stored = StoredRelease {
            chart: chart.into(),
            manifest: "kind: Service".into(),
            ..StoredRelease::default()
        };

        let packed = Packed::of(&stored);
        let read: StoredRelease = decompress(&packed.gzip).unwrap();

        assert_eq!(packed.storage, Some(Storage::WithoutChartFiles));
        assert_eq!(read.digest("salt"), stored.digest("salt"));
        stored.manifest = noise(1_600_000);
        assert_eq!(Packed::of(&stored).storage, Some(Storage::Chunked));
    }

    #[test]
    fn plain_json_is_read_and_a_cut_archive_is_not() {
        assert_eq!(decompress::<StoredRelease>(br#"{"version": 7}"#).unwrap().revision, 7);
        assert!(decompress::<StoredRelease>(&compress(&StoredRelease::default())[..20]).is_none());
    }
}
