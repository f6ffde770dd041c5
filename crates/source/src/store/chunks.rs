//! Bytes of any size, as `Chunk` objects in one namespace.

use bytes::Bytes;
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};
use windlass_api::Package;
use windlass_api::package::Chunk;
use windlass_cluster::{Address, ApiError, Apply, Client, Object, Propagation, Resource};
use windlass_task::blocking;

use crate::{Digest, MAX_ARCHIVE};

/// The size of one piece. Even in base64, this is well within etcd's limit for an object.
const PIECE: usize = 512 << 10;
/// The label that the Chunks of one blob share.
pub(super) const BLOB_LABEL: &str = "windlass.dev/blob";
pub(super) const KEY_ANNOTATION: &str = "windlass.dev/key";
/// The name suffix of the piece that is written last and deleted first. If it exists, so do all the others.
const HEAD: &str = "0";
/// The name suffix of the empty Chunk that records a copy in object storage.
const BUCKET_MARKER: &str = "s3";

/// The Chunks that together hold one sequence of bytes.
pub struct Blob<'a> {
    client: &'a Client,
    namespace: String,
    key: String,
    id: String,
    owners: Vec<Value>,
}

/// Which parts of a blob exist.
pub(super) struct Presence {
    pub(super) pieces: bool,
    pub(super) bucket_marker: bool,
}

impl<'a> Blob<'a> {
    /// The size of the largest Package that has a [`copy`](Self::copy).
    pub const LARGEST_COPY: usize = 2 * PIECE;

    pub(super) fn new(client: &'a Client, namespace: &str, key: String) -> Self {
        let id = Digest::of(&key).hex()[..40].to_owned();
        Self { client, namespace: namespace.to_owned(), key, id, owners: Vec::new() }
    }

    /// The blob that a Package is uploaded to. It is in the Package's namespace, so that its owner can write it.
    pub fn upload(client: &'a Client, package: &Package) -> Self {
        Self::of_package(client, package, "upload")
    }

    /// The blob in which the operator leaves a Package's [`Preview`](super::Preview) for readers of that namespace.
    pub fn preview(client: &'a Client, package: &Package) -> Self {
        Self::of_package(client, package, "preview")
    }

    /// The blob in which the operator leaves a copy of a Package of up to [`LARGEST_COPY`](Self::LARGEST_COPY) bytes,
    /// so that users who may install the Package can also plan it.
    pub fn copy(client: &'a Client, package: &Package) -> Self {
        Self::of_package(client, package, "copy")
    }

    fn of_package(client: &'a Client, package: &Package, purpose: &str) -> Self {
        let [namespace, name, uid] =
            [&package.metadata.namespace, &package.metadata.name, &package.metadata.uid]
                .map(|text| text.as_deref().unwrap_or_default());
        let api_version = Resource::of::<Package>().api_version();
        let owner = json!({"apiVersion": api_version, "kind": "Package", "name": name, "uid": uid});
        Self { owners: vec![owner], ..Self::new(client, namespace, format!("{purpose}/{name}/{uid}")) }
    }

    /// Writes the bytes. This is idempotent, also after a failure.
    pub async fn write(&self, bytes: &[u8]) -> Result<(), ApiError> {
        let count = bytes.len().div_ceil(PIECE).max(1);
        for number in (0..count).rev() {
            let piece = &bytes[number * PIECE..bytes.len().min((number + 1) * PIECE)];
            self.put(&number.to_string(), count, piece).await?;
        }
        Ok(())
    }

    /// The bytes, if every piece is there and they are within the size limit.
    pub async fn read(&self) -> Result<Option<Bytes>, ApiError> {
        let mut bytes = Vec::new();
        let mut number = 0;
        loop {
            let chunk = self.client.get(&self.address(&number.to_string())).await?;
            let piece = blocking(move || Some(Chunk::deserialize(chunk?).ok()?.spec)).await;
            let Some(piece) = piece.filter(|piece| bytes.len() + piece.data.0.len() <= MAX_ARCHIVE) else {
                return Ok(None);
            };
            bytes.extend(piece.data.0);
            number += 1;
            if number >= piece.count {
                return Ok(Some(bytes.into()));
            }
        }
    }

    /// The same blob, in a namespace that has it. Listing every namespace needs a cluster-wide right.
    pub(super) async fn in_any_namespace(client: &'a Client, key: String) -> Option<Self> {
        let anywhere = Self::new(client, "", key);
        let namespace = anywhere.list().await.ok()?.first()?.namespace().to_owned();
        Some(Self { namespace, ..anywhere })
    }

    /// Deletes the pieces, if there are any.
    pub async fn delete(&self) -> Result<(), ApiError> {
        self.delete_where(|part| part != BUCKET_MARKER).await
    }

    pub(super) async fn write_bucket_marker(&self) -> Result<(), ApiError> {
        self.put(BUCKET_MARKER, 0, &[]).await
    }

    pub(super) async fn delete_bucket_marker(&self) -> Result<(), ApiError> {
        self.delete_where(|part| part == BUCKET_MARKER).await
    }

    pub(super) async fn presence(&self) -> Result<Presence, ApiError> {
        let chunks = self.list().await?;
        let has = |part| chunks.iter().any(|chunk| part_of(chunk) == part);
        Ok(Presence { pieces: has(HEAD), bucket_marker: has(BUCKET_MARKER) })
    }

    async fn delete_where(&self, is_selected: impl Fn(&str) -> bool) -> Result<(), ApiError> {
        let mut chunks = self.list().await?;
        chunks.retain(|chunk| is_selected(part_of(chunk)));
        chunks.sort_by_key(|chunk| part_of(chunk) != HEAD);
        for chunk in chunks {
            self.client.delete(&self.address(part_of(&chunk)), &chunk, Propagation::Background).await?;
        }
        Ok(())
    }

    async fn list(&self) -> Result<Vec<Value>, ApiError> {
        let selector = format!("{BLOB_LABEL}={}", self.id);
        let list = self.client.list_metadata(&Resource::of::<Chunk>(), &self.namespace, &selector).await?;
        Ok(list.items("/items").to_vec())
    }

    async fn put(&self, part: &str, count: usize, data: &[u8]) -> Result<(), ApiError> {
        let address = self.address(part);
        let data = ByteString(data.to_vec());
        let encoded = blocking(move || json!(data)).await;
        let mut chunk = json!({
            "apiVersion": address.resource.api_version(),
            "kind": address.resource.kind,
            "metadata": {
                "name": address.name,
                "labels": {BLOB_LABEL: self.id},
                "annotations": {KEY_ANNOTATION: self.key},
                "ownerReferences": self.owners,
            },
            "spec": {"count": count},
        });
        chunk["spec"]["data"] = encoded;
        // Creating is cheaper for the API server than applying, and needs fewer rights.
        match self.client.create(&address, &chunk, "windlass").await {
            Err(error) if error.is_conflict() => self
                .client
                .apply(&address, &chunk, Apply { manager: "windlass", dry_run: false })
                .await
                .map(drop),
            other => other.map(drop),
        }
    }

    fn address(&self, part: &str) -> Address {
        Resource::of::<Chunk>().at(&self.namespace, &format!("{}-{part}", self.id))
    }
}

fn part_of(chunk: &Value) -> &str {
    chunk.name().rsplit('-').next().unwrap_or_default()
}
