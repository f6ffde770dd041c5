//! The records of one release: listed, read and written as its identity, and cached while the watch agrees.

use std::collections::HashMap;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use serde::Deserialize;
use serde_json::{Value, json};
use windlass_api::release::{Origin, Revision, Storage};
use windlass_api::{Reason, ReconcileError};
use windlass_cluster::{Address, ApiError, Object, Propagation, Resource, Scope, Store};
use windlass_task::blocking;

use super::codec::{self, Packed};
use super::{Record, RevisionPayload, Status, chunks, just_changed};
use crate::Owner;
use crate::objects::{MANAGER, ReleaseContext};

const SALT: &str = "windlass.dev/salt";
/// Not base64, so Helm skips the record rather than take it for an empty release.
const CHUNKED: &str = "This record is too large for Helm: Windlass keeps it in chunks.";

/// What a record's Secret says without its data.
#[derive(Clone)]
pub(crate) struct Head {
    pub(crate) revision: u32,
    pub(crate) status: Status,
    /// When the API server last saw it written.
    pub(crate) written: Timestamp,
    secret: Value,
}

impl Head {
    fn of(mut secret: Value, release: &str) -> Option<Self> {
        let revision: u32 = secret.name().rsplit_once(".v")?.1.parse().ok()?;
        if secret.name() != secret_name(release, revision) {
            return None;
        }
        let times = secret.items("/metadata/managedFields").iter().map(|entry| entry.text("/time"));
        let times = times.chain([secret.text("/metadata/creationTimestamp")]);
        let written = times.filter_map(|time| time.parse().ok()).max()?;
        let status = Status::deserialize(&secret["metadata"]["labels"]["status"]).unwrap_or_default();
        secret["metadata"].as_object_mut()?.remove("managedFields");
        Some(Self { revision, status, written, secret: json!({"metadata": secret["metadata"].take()}) })
    }

    /// For another tool's record, its UID serves: that too is known only to those who can read the Secret.
    pub(crate) fn salt(&self) -> &str {
        self.secret.label(SALT).unwrap_or(self.secret.uid())
    }

    pub(crate) fn storage(&self) -> Option<Storage> {
        self.secret.annotation(chunks::SET).map(|_| Storage::Chunked)
    }

    pub(crate) fn owner(&self) -> Option<&str> {
        self.secret.label(Owner::LABEL)
    }

    pub(crate) fn labels(&self) -> &Value {
        &self.secret["metadata"]["labels"]
    }

    pub(crate) fn owner_references(&self) -> &[Value] {
        self.secret.items("/metadata/ownerReferences")
    }
}

#[derive(Default)]
pub(crate) struct ReleaseStorage {
    /// Oldest first.
    heads: Vec<Head>,
    chunks: Vec<Value>,
    listed: bool,
    /// Whether it starts no watch, and so lists the records each time.
    is_unwatched: bool,
    /// By revision, with the resource version that they were read at. `None` for one that cannot be read.
    bodies: HashMap<u32, (String, Option<Arc<Record>>)>,
    /// Likewise. They outlast the bodies, so that a pass at rest reads nothing.
    digests: HashMap<u32, (String, Option<String>)>,
    /// Stands in for the first read of its record, unless that has changed since.
    received: Option<RevisionPayload>,
}

impl ReleaseStorage {
    pub(crate) fn unwatched() -> Self {
        Self { is_unwatched: true, ..Self::default() }
    }

    pub(crate) fn heads(&self) -> &[Head] {
        &self.heads
    }

    pub(crate) fn head(&self, revision: u32) -> Option<&Head> {
        self.heads.iter().find(|head| head.revision == revision)
    }

    pub(crate) fn newest(&self) -> Option<&Head> {
        self.heads.last()
    }

    /// The revisions whose status is `wanted`, oldest first.
    pub(crate) fn revisions(&self, wanted: impl Fn(Status) -> bool) -> Vec<u32> {
        self.heads.iter().filter(|head| wanted(head.status)).map(|head| head.revision).collect()
    }

    pub(crate) fn next_revision(&self) -> u32 {
        self.newest().map_or(1, |head| head.revision.saturating_add(1))
    }

    /// Has the next [`refresh`](Self::refresh) ask the API server.
    pub(crate) fn doubt(&mut self) {
        self.listed = false;
    }

    /// Frees the records' bodies.
    pub(crate) fn shed(&mut self) {
        self.bodies = HashMap::new();
    }

    pub(crate) async fn refresh(&mut self, site: &ReleaseContext) -> Result<(), ReconcileError> {
        if self.listed && !self.is_unwatched && self.agrees_with_watch(site) {
            return Ok(());
        }
        self.listed = false;
        let selector = format!("name={},owner in (helm,windlass)", site.name.name);
        let list = site
            .actor
            .list_metadata(&Resource::of::<Secret>(), &site.name.storage_namespace, &selector)
            .await;
        let list =
            list.map_err(|error| ReconcileError::from(error).within("cannot list the release's records"))?;
        let (heads, chunks): (Vec<_>, _) =
            list.items("/items").iter().cloned().partition(|secret| secret.label("owner") == Some("helm"));
        self.heads = heads.into_iter().filter_map(|secret| Head::of(secret, &site.name.name)).collect();
        self.heads.sort_unstable_by_key(|head| head.revision);
        self.chunks = chunks;
        self.digests.retain(|revision, _| self.heads.iter().any(|head| head.revision == *revision));
        self.listed = true;
        self.follow(site);
        Ok(())
    }

    /// A record, unless it is missing or cannot be read.
    pub(crate) async fn read(
        &mut self,
        site: &ReleaseContext,
        revision: u32,
    ) -> Result<Option<Arc<Record>>, ReconcileError> {
        let Some(head) = self.head(revision).cloned() else { return Ok(None) };
        if let Some((_, body)) = self.bodies.get(&revision).filter(|(at, _)| at == head.secret.version()) {
            return Ok(body.clone());
        }
        if let Some(parcel) =
            self.received.take_if(|it| it.revision == revision && it.version == head.secret.version())
        {
            let record = blocking(move || parcel.unpack().map(Arc::new)).await;
            self.remember(&head, record.clone());
            return Ok(record);
        }
        let failed =
            |error: ApiError| ReconcileError::from(error).within(format!("cannot read revision {revision}"));
        let secret = site.actor.get(&address(site, revision)).await.map_err(failed)?;
        let Some(secret) = secret.filter(|secret| secret.version() == head.secret.version()) else {
            self.doubt();
            return Err(just_changed(revision));
        };
        let bytes = match secret.annotation(chunks::SET) {
            Some(set) => {
                Some(chunks::read(&site.actor, &site.name.storage_namespace, set).await.map_err(failed)?)
            }
            None => codec::record_bytes(&secret),
        };
        let record = blocking(move || codec::decompress(&bytes?).map(Arc::new)).await;
        self.remember(&head, record.clone());
        Ok(record)
    }

    /// The chart and version of the deployed record. A record has no digest of its chart.
    pub(crate) async fn installed_chart(
        &mut self,
        site: &ReleaseContext,
    ) -> Result<Option<Origin>, ReconcileError> {
        self.refresh(site).await?;
        let Some(revision) = self.revisions(|status| status == Status::Deployed).pop() else {
            return Ok(None);
        };
        Ok(self.read(site, revision).await?.map(|record| record.origin()))
    }

    /// Whether the record is the one that the entry was written for.
    pub(crate) async fn matches(
        &mut self,
        site: &ReleaseContext,
        entry: &Revision,
    ) -> Result<bool, ReconcileError> {
        let Some(head) = self.head(entry.revision) else { return Ok(false) };
        if self.digests.get(&entry.revision).is_none_or(|(at, _)| at != head.secret.version()) {
            self.read(site, entry.revision).await?;
        }
        Ok(self.digests.get(&entry.revision).is_some_and(|(_, it)| it.as_ref() == Some(&entry.record_digest)))
    }

    /// The record of an entry for another process, if it is the one that the entry was written for.
    pub(crate) async fn parcel(
        &mut self,
        site: &ReleaseContext,
        entry: &Revision,
    ) -> Result<Option<RevisionPayload>, ReconcileError> {
        let revision = entry.revision;
        let record = self.read(site, entry.revision).await?;
        let version = self.head(revision).map(|head| head.secret.version().to_owned());
        Ok(match record.zip(version) {
            Some((record, version)) if self.matches(site, entry).await? => {
                Some(blocking(move || RevisionPayload::of(revision, version, &record)).await)
            }
            _ => None,
        })
    }

    pub(crate) fn receive(&mut self, parcel: RevisionPayload) {
        self.received = Some(parcel);
    }

    /// Creates a record, which is Helm's lock too: it fails if another writer has taken the revision.
    pub(crate) async fn create(
        &mut self,
        site: &ReleaseContext,
        record: Record,
        packed: Packed,
        salt: &str,
    ) -> Result<(), ReconcileError> {
        let mut labels = self.newest().map_or(json!({}), |head| head.secret["metadata"]["labels"].clone());
        labels.as_object_mut().map(|labels| labels.remove("modifiedAt"));
        labels["createdAt"] = json!(site.clock.now().as_second().to_string());
        labels[SALT] = json!(salt);
        let metadata = json!({"name": secret_name(&site.name.name, record.revision), "labels": labels});
        self.write(site, metadata, record, packed).await
    }

    /// Rewrites a record, unless it has changed since it was listed.
    pub(crate) async fn update(
        &mut self,
        site: &ReleaseContext,
        revision: u32,
        mut record: Record,
    ) -> Result<(), ReconcileError> {
        let Some(head) = self.head(revision) else {
            return Err(ReconcileError::transient(
                Reason::ApiUnavailable,
                format!("revision {revision} has gone"),
            ));
        };
        let mut metadata = head.secret["metadata"].clone();
        metadata["labels"]["modifiedAt"] = json!(site.clock.now().as_second().to_string());
        metadata["labels"][SALT] = json!(head.salt());
        record.revision = revision;
        let (packed, record) = blocking(move || (Packed::of(&record), record)).await;
        self.write(site, metadata, record, packed).await
    }

    /// Ends a revision that is not ours to finish, or no longer the deployed one. Its content stays as it is.
    pub(crate) async fn close(
        &mut self,
        site: &ReleaseContext,
        revision: u32,
        status: Status,
        why: Option<&str>,
    ) -> Result<(), ReconcileError> {
        if let Some(record) = self.read(site, revision).await? {
            let mut record = Arc::unwrap_or_clone(record);
            let description = why.map_or_else(|| record.info.description.clone(), str::to_owned);
            record.set_status(status, description);
            return self.update(site, revision, record).await;
        }
        let patch = json!({"metadata": {"labels": {"status": status}}});
        let secret = site.actor.patch(&address(site, revision), &patch, MANAGER).await?;
        self.place(site, secret);
        Ok(())
    }

    pub(crate) async fn delete(
        &mut self,
        site: &ReleaseContext,
        revision: u32,
    ) -> Result<(), ReconcileError> {
        if let Some(head) = self.head(revision) {
            let deleted =
                site.actor.delete(&address(site, revision), &head.secret, Propagation::Background).await;
            // Older records are not watched, and this one may have changed since it was listed.
            self.listed &= deleted.is_ok();
            deleted.map_err(|error| {
                ReconcileError::from(error).within(format!("cannot delete revision {revision}"))
            })?;
        }
        self.heads.retain(|head| head.revision != revision);
        self.bodies.remove(&revision);
        self.digests.remove(&revision);
        Ok(())
    }

    /// Deletes the chunks that no record refers to.
    pub(crate) async fn sweep(&mut self, site: &ReleaseContext) -> Result<(), ReconcileError> {
        if self.chunks.is_empty()
            && self.heads.iter().all(|head| head.secret.annotation(chunks::SET).is_none())
        {
            return Ok(());
        }
        self.doubt();
        self.refresh(site).await?;
        let in_use = |chunk: &&Value| {
            self.heads.iter().any(|head| head.secret.annotation(chunks::SET) == chunk.label(chunks::SET))
        };
        for chunk in self.chunks.iter().filter(|chunk| !in_use(chunk)) {
            let address = Resource::of::<Secret>().at(chunk.namespace(), chunk.name());
            site.actor.delete(&address, chunk, Propagation::Background).await?;
        }
        Ok(())
    }

    async fn write(
        &mut self,
        site: &ReleaseContext,
        mut metadata: Value,
        record: Record,
        packed: Packed,
    ) -> Result<(), ReconcileError> {
        let revision = record.revision;
        let how = if metadata.get("uid").is_some() { Store::Replace } else { Store::Create };
        let failed =
            |error: ApiError| ReconcileError::from(error).within(format!("cannot write revision {revision}"));
        let labels = [
            ("owner", json!("helm")),
            ("name", json!(site.name.name)),
            ("version", json!(revision.to_string())),
            ("status", json!(record.info.status)),
            (Owner::LABEL, json!(Owner::token(&site.owner.address))),
        ];
        for (key, value) in labels {
            metadata["labels"][key] = value;
        }
        let address = address(site, revision);
        site.policy.common_metadata.mark_record(&address, &mut metadata, &site.owner);
        // A write that fails may have landed.
        let was_listed = std::mem::take(&mut self.listed);
        let release = if packed.storage == Some(Storage::Chunked) {
            let chunk = json!({"labels": {"owner": "windlass", "name": site.name.name}});
            let set = chunks::write(&site.actor, &site.name.storage_namespace, &chunk, &packed.gzip).await;
            metadata["annotations"][chunks::SET] = json!(set.map_err(failed)?);
            BASE64_STANDARD.encode(CHUNKED)
        } else {
            metadata["annotations"].as_object_mut().map(|annotations| annotations.remove(chunks::SET));
            packed.secret_value()
        };
        let secret =
            json!({"metadata": metadata, "type": "helm.sh/release.v1", "data": {"release": release}});
        let written = site.actor.store(&address, &secret, how, MANAGER).await;
        if let Some(head) = self.place(site, written.map_err(failed)?) {
            self.remember(&head, Some(Arc::new(record)));
        }
        self.listed = was_listed;
        Ok(())
    }

    fn place(&mut self, site: &ReleaseContext, secret: Value) -> Option<Head> {
        let head = Head::of(secret, &site.name.name)?;
        match self.heads.binary_search_by_key(&head.revision, |it| it.revision) {
            Ok(index) => self.heads[index] = head.clone(),
            Err(index) => self.heads.insert(index, head.clone()),
        }
        self.follow(site);
        Some(head)
    }

    fn remember(&mut self, head: &Head, record: Option<Arc<Record>>) {
        let version = head.secret.version().to_owned();
        self.digests
            .insert(head.revision, (version.clone(), record.as_ref().map(|it| it.digest(head.salt()))));
        self.bodies.insert(head.revision, (version, record));
    }

    /// Whatever another writer does starts with the newest record or the one after it.
    fn follow(&self, site: &ReleaseContext) {
        if self.is_unwatched {
            return;
        }
        let next = address(site, self.next_revision());
        let newest = self.newest().map(|head| (address(site, head.revision), &head.secret));
        site.records.follow(&next, Scope::Metadata);
        if let Some((address, secret)) = &newest {
            site.records.follow(address, Scope::Metadata);
            site.records.saw(address, Scope::Metadata, secret);
        }
        site.records
            .retain(|address, _| *address == next || newest.as_ref().is_some_and(|it| it.0 == *address));
    }

    fn agrees_with_watch(&self, site: &ReleaseContext) -> bool {
        let seen =
            |revision| site.records.cached(&address(site, revision), Scope::Metadata).filter(|it| !it.gone);
        let is_unchanged = |head: &Head| {
            seen(head.revision).is_some_and(|it| it.version.to_string() == head.secret.version())
        };
        seen(self.next_revision()).is_none() && self.newest().is_none_or(is_unchanged)
    }
}

fn secret_name(release: &str, revision: u32) -> String {
    format!("sh.helm.release.v1.{release}.v{revision}")
}

fn address(site: &ReleaseContext, revision: u32) -> Address {
    Resource::of::<Secret>().at(&site.name.storage_namespace, &secret_name(&site.name.name, revision))
}
