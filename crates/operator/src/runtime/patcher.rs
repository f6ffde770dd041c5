//! The one writer of an object's status, finalizers and Events.

use std::sync::Arc;

use kube::api::ObjectMeta;
use parking_lot::Mutex;
use serde_json::{Value, json};
use windlass_api::decode::DecodeError;
use windlass_api::{Reason, ReconcileError};
use windlass_cluster::{Address, ApiError, Severity};
use windlass_release::Owner;

use super::write_error::{Field, WriteError};
use super::{Decoded, Kind, MANAGER, Runtime, Transition};

/// How often a write is repeated from a fresh copy, when someone else has written first.
const MAX_CONFLICTS: usize = 4;

/// Writes to one object during one reconcile. A write that would change nothing is not sent.
pub(crate) struct Patcher<K> {
    runtime: Arc<Runtime>,
    address: Address,
    object: Arc<K>,
    decode_error: Option<DecodeError>,
    progress: Mutex<Progress<K>>,
}

struct Progress<K> {
    latest: Decoded<K>,
    /// Set while a write is in flight, and after one that failed or was dropped, since that may have landed.
    is_stale: bool,
    /// Why the last write failed, if it did.
    error: Option<WriteError>,
}

impl<K: Kind> Patcher<K> {
    /// `None` if the object's status cannot be decoded.
    pub(crate) fn new(runtime: &Arc<Runtime>, address: Address, decoded: &Decoded<K>) -> Option<Self> {
        Some(Self {
            runtime: Arc::clone(runtime),
            address,
            object: Arc::clone(decoded.with_whole_status()?),
            decode_error: decoded.whole().err().cloned(),
            progress: Mutex::new(Progress { latest: decoded.clone(), is_stale: false, error: None }),
        })
    }

    /// The object as the reconcile found it. The answer to a write may have a newer spec, which is left to the next.
    pub(crate) fn object(&self) -> &Arc<K> {
        &self.object
    }

    /// Why [`object`](Self::object) is only the readable part, if it is.
    pub(crate) fn decode_error(&self) -> Option<&DecodeError> {
        self.decode_error.as_ref()
    }

    pub(crate) fn address(&self) -> &Address {
        &self.address
    }

    /// The object as the owner of a Helm release.
    pub(crate) fn owner(&self) -> Owner {
        Owner { address: self.address.clone(), uid: self.uid().to_owned() }
    }

    /// The object as the last answer of the API server showed it.
    pub(crate) fn latest(&self) -> Arc<K> {
        Arc::clone(self.progress.lock().latest.with_whole_status().unwrap_or(&self.object))
    }

    /// Reads the object from the API server. Returns `None` if it has been deleted, or deleted and recreated.
    pub(crate) async fn reread(&self) -> Result<Option<Decoded<K>>, ApiError> {
        let live = self.runtime.cluster.own().get(&self.address).await?.and_then(Decoded::new);
        let live = live.filter(|live| live.metadata().uid == self.object.metadata().uid);
        Ok(live.inspect(|live| self.set_latest(live.clone())))
    }

    /// Edits the status, and records an Event for each transition of a condition.
    ///
    /// `severity` is that of the Event for `Ready`. After a conflict, `edit` is called again with a fresh status.
    pub(crate) async fn patch_status(
        &self,
        severity: Severity,
        edit: impl Fn(&mut K::Status),
    ) -> Result<(), ReconcileError> {
        let edited = |latest: &K| {
            let mut status = latest.status().cloned().unwrap_or_default();
            edit(&mut status);
            // The comparison is of JSON, because times lose their fractions of a second there.
            Some(json!(status)).filter(|status| *status != json!(latest.status()))
        };
        let Some(before) = self.patch(Field::Status, edited).await? else { return Ok(()) };
        let after = self.latest();
        for (severity, reason, message) in Transition::between(&*before, &after).events(severity) {
            self.record_event(severity, reason, &message).await;
        }
        Ok(())
    }

    pub(crate) async fn add_finalizer(&self, name: &str) -> Result<(), ReconcileError> {
        let edited = |latest: &K| {
            let finalizers = latest.metadata().finalizers.iter().flatten().map(String::as_str);
            (!latest.has_finalizer(&[name])).then(|| finalizers.chain([name]).collect())
        };
        self.patch(Field::Finalizers { is_removal: false }, edited).await.map(drop)
    }

    pub(crate) async fn remove_finalizers(&self, names: &[&str]) -> Result<(), ReconcileError> {
        let edited = |latest: &K| {
            let finalizers = latest.metadata().finalizers.iter().flatten().map(String::as_str);
            latest.has_finalizer(names).then(|| finalizers.filter(|name| !names.contains(name)).collect())
        };
        self.patch(Field::Finalizers { is_removal: true }, edited).await.map(drop)
    }

    /// Adds a label, unless the object has one with that key.
    pub(crate) async fn add_label(&self, key: &str, value: &str) -> Result<(), ReconcileError> {
        let edited = |latest: &K| {
            let mut labels = latest.metadata().labels.clone().unwrap_or_default();
            labels.insert(key.to_owned(), value.to_owned()).is_none().then(|| json!(labels))
        };
        self.patch(Field::Labels, edited).await.map(drop)
    }

    /// Adds an annotation, unless the object has one with that key.
    pub(crate) async fn add_annotation(&self, key: &str, value: &str) -> Result<(), ReconcileError> {
        let edited = |latest: &K| {
            let mut annotations = latest.metadata().annotations.clone().unwrap_or_default();
            annotations.insert(key.to_owned(), value.to_owned()).is_none().then(|| json!(annotations))
        };
        self.patch(Field::Annotations, edited).await.map(drop)
    }

    /// Records an Event for something that is not a transition of a condition. `message` must hold no secret.
    pub(crate) async fn record_event(&self, severity: Severity, reason: Reason, message: &str) {
        self.runtime.events.record(&self.address, self.uid(), severity, reason, message).await;
    }

    /// Returns the newest copy of the object unless a write may have changed it since, and the last write's error.
    pub(super) fn finish(self) -> (Option<Decoded<K>>, Option<WriteError>) {
        let Progress { latest, is_stale, error } = self.progress.into_inner();
        ((!is_stale).then_some(latest), error)
    }

    /// Replaces a field with what `edited` gives, if anything. Returns the object from before a write that was sent.
    async fn patch(
        &self,
        field: Field,
        edited: impl Fn(&K) -> Option<Value>,
    ) -> Result<Option<Arc<K>>, ReconcileError> {
        // A later, smaller status must not hide that the one which mattered did not fit.
        if let Some(error) = self.progress.lock().error.as_ref().filter(|error| error.is_too_large()) {
            return Err(error.as_retryable());
        }
        let mut conflicts = 0;
        loop {
            let error = match self.try_patch(field, &edited).await {
                Ok(before) => {
                    self.progress.lock().error = None;
                    return Ok(before);
                }
                Err(error) if error.is_conflict() && conflicts < MAX_CONFLICTS => {
                    conflicts += 1;
                    continue;
                }
                Err(error) => WriteError::new(&*self.object, &self.address, field, error),
            };
            let retryable = error.as_retryable();
            self.progress.lock().error = Some(error);
            return Err(retryable);
        }
    }

    async fn try_patch(
        &self,
        field: Field,
        edited: impl Fn(&K) -> Option<Value>,
    ) -> Result<Option<Arc<K>>, ApiError> {
        let unusable = |why: &str| ApiError::NoAnswer(format!("{} {why}", self.address));
        if self.progress.lock().is_stale {
            self.reread().await?.ok_or_else(|| unusable("has been deleted"))?;
        }
        let before = self.progress.lock().latest.with_whole_status().cloned();
        let before = before.ok_or_else(|| unusable("can no longer be decoded"))?;
        let Some(value) = edited(&before) else { return Ok(None) };
        let patch = json!([precondition::<K>(field, before.metadata()), {"op": "add", "path": field.path(), "value": value}]);
        let client = self.runtime.cluster.own();
        self.progress.lock().is_stale = true;
        let answer = match field {
            Field::Status => client.patch_status(&self.address, &patch, MANAGER).await?,
            _ => client.patch(&self.address, &patch, MANAGER).await?,
        };
        self.set_latest(Decoded::new(answer).ok_or_else(|| unusable("has no metadata"))?);
        Ok(Some(before))
    }

    fn set_latest(&self, latest: Decoded<K>) {
        let mut progress = self.progress.lock();
        progress.latest = latest;
        progress.is_stale = false;
    }

    fn uid(&self) -> &str {
        self.object.metadata().uid.as_deref().unwrap_or_default()
    }
}

/// A status that only the operator writes may be replaced whatever else has changed, as long as the object is the same.
fn precondition<K: Kind>(field: Field, seen: &ObjectMeta) -> Value {
    if field == Field::Status && !K::IS_SHARED {
        json!({"op": "test", "path": "/metadata/uid", "value": seen.uid})
    } else {
        json!({"op": "replace", "path": "/metadata/resourceVersion", "value": seen.resource_version})
    }
}
