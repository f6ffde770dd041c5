//! Bytes that are too many for one Secret, spread over several.
//!
//! Chunks are named for their content and written before the Secret that refers to them, so a crash leaves
//! the earlier content whole, and at worst some chunks that nothing refers to.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};
use windlass_cluster::{ApiError, Client, Object, Resource};
use windlass_task::blocking;

use super::codec::secret_bytes;
use crate::digest::{Digest, sha256};
use crate::objects::MANAGER;

/// As a label, this names the set that a chunk belongs to. As an annotation, it names the set that a Secret refers to.
pub(crate) const SET: &str = "windlass.dev/chunks";
pub(crate) const SIZE: usize = 750_000;

/// Writes the chunks with the labels and owners of `metadata`, and returns the name of their set.
pub(crate) async fn write(
    client: &Client,
    namespace: &str,
    metadata: &Value,
    bytes: &[u8],
) -> Result<String, ApiError> {
    let content = bytes.to_vec();
    let set = Digest::new(&blocking(move || sha256(&content)).await).json(metadata).short(32);
    for (index, chunk) in bytes.chunks(SIZE).enumerate() {
        let address = Resource::of::<Secret>().at(namespace, &format!("windlass.chunk.{set}.{index:04}"));
        let mut metadata = metadata.clone();
        metadata["name"] = json!(address.name);
        metadata["labels"][SET] = json!(set);
        let data = json!({"chunk": BASE64_STANDARD.encode(chunk)});
        let secret = json!({"metadata": metadata, "type": "windlass.dev/chunk.v1", "data": data});
        match client.create(&address, &secret, MANAGER).await {
            Err(error) if !error.is_conflict() => return Err(error),
            _ => {}
        }
    }
    Ok(set)
}

/// Lists the chunks of a set that exist, in order.
pub(crate) async fn list(client: &Client, namespace: &str, set: &str) -> Result<Vec<Value>, ApiError> {
    if set.is_empty() || !set.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Ok(Vec::new());
    }
    let mut list = client.list(&Resource::of::<Secret>(), namespace, &format!("{SET}={set}")).await?;
    let mut chunks = list["items"].as_array_mut().map(std::mem::take).unwrap_or_default();
    chunks.sort_unstable_by(|one, other| one.name().cmp(other.name()));
    Ok(chunks)
}

/// Joins the chunks of a set. If a chunk is missing, gzip's checksum will show that.
pub(crate) async fn read(client: &Client, namespace: &str, set: &str) -> Result<Vec<u8>, ApiError> {
    let chunks = list(client, namespace, set).await?;
    Ok(blocking(move || chunks.iter().filter_map(|chunk| secret_bytes(chunk, "chunk")).flatten().collect())
        .await)
}

/// Reads the set that a Secret refers to, if it refers to one.
pub(super) async fn read_referenced(client: &Client, secret: &Value) -> Result<Option<Vec<u8>>, ApiError> {
    let Some(set) = secret.annotation(SET) else { return Ok(None) };
    read(client, secret.namespace(), set).await.map(Some)
}
