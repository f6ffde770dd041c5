//! Writing to one object of a kind that others write to as well.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use windlass_api::{Reason, ReconcileError};
use windlass_cluster::{Address, ApiError, Client, Object, Severity};
use windlass_release::Owner;

use crate::controller::MANAGER;

/// How often a write is made again from a fresh copy, when someone else has written first.
const CONFLICTS: usize = 4;

pub(crate) struct Instance {
    pub(crate) address: Address,
    own: Client,
    /// As the pass found it. The answer to a write may have a newer spec, of which this pass says nothing.
    object: Arc<Value>,
    /// `None` after a write that failed, and may have landed.
    latest: Mutex<Option<Arc<Value>>>,
}

impl Instance {
    pub(crate) fn new(own: Client, address: Address, object: Arc<Value>) -> Self {
        Self { address, own, latest: Mutex::new(Some(Arc::clone(&object))), object }
    }

    /// Starts a pass from the watch's copy, unless that lags behind our own writes.
    pub(super) async fn catch_up(&mut self, cached: Arc<Value>) -> Result<(), ReconcileError> {
        let version = |object: &Value| object.version().parse::<u64>().ok();
        let latest = self.latest().await?;
        self.object = if version(&latest) >= version(&cached) { latest } else { cached };
        *self.latest.get_mut() = Some(Arc::clone(&self.object));
        Ok(())
    }

    pub(crate) fn object(&self) -> &Arc<Value> {
        &self.object
    }

    pub(crate) fn owner(&self) -> Owner {
        Owner { address: self.address.clone(), uid: self.object.uid().to_owned() }
    }

    pub(crate) async fn latest(&self) -> Result<Arc<Value>, ReconcileError> {
        if let Some(latest) = self.latest.lock().clone() {
            return Ok(latest);
        }
        let gone = || ReconcileError::transient(Reason::ApiUnavailable, format!("{} has gone", self.address));
        Ok(self.keep(self.live().await?.ok_or_else(gone)?))
    }

    /// The object as the API server has it, unless it has been deleted, or deleted and made again.
    pub(crate) async fn live(&self) -> Result<Option<Value>, ApiError> {
        Ok(self.own.get(&self.address).await?.filter(|live| live.uid() == self.object.uid()))
    }

    pub(crate) fn has_finalizer(&self, names: &[&str]) -> bool {
        self.object.items("/metadata/finalizers").iter().any(|it| names.iter().any(|name| it == name))
    }

    pub(crate) async fn add_finalizer(&self, name: &str) -> Result<(), ReconcileError> {
        let add = |all: &mut Vec<Value>| {
            if !all.contains(&json!(name)) {
                all.push(json!(name));
            }
        };
        self.edit_finalizers(add).await
    }

    pub(crate) async fn add_label(&self, key: &str) -> Result<(), ReconcileError> {
        self.edit("/metadata/labels", |latest| {
            let mut labels = latest["metadata"]["labels"].as_object().cloned().unwrap_or_default();
            labels.insert(key.to_owned(), json!("true")).is_none().then(|| labels.into())
        })
        .await
    }

    pub(crate) async fn remove_finalizers(&self, names: &[&str]) -> Result<(), ReconcileError> {
        self.edit_finalizers(|all| all.retain(|it| names.iter().all(|name| it != name))).await
    }

    async fn edit_finalizers(&self, edit: impl Fn(&mut Vec<Value>)) -> Result<(), ReconcileError> {
        self.edit("/metadata/finalizers", |latest| {
            let before = latest.items("/metadata/finalizers");
            let mut after = before.to_vec();
            edit(&mut after);
            (after != before).then(|| after.into())
        })
        .await
    }

    /// Writes the status if `edit` changes it. `edit` is given an object, and is called again after a conflict.
    pub(crate) async fn edit_status(&self, edit: impl Fn(&mut Value)) -> Result<(), ReconcileError> {
        self.edit("/status", |latest| {
            let mut status =
                Some(&latest["status"]).filter(|it| it.is_object()).cloned().unwrap_or(json!({}));
            edit(&mut status);
            (status != latest["status"]).then_some(status)
        })
        .await
    }

    pub(crate) async fn record_event(&self, severity: Severity, reason: Reason, message: &str) {
        self.own.record_event(&self.address, self.object.uid(), severity, reason, message).await;
    }

    async fn edit(&self, path: &str, edited: impl Fn(&Value) -> Option<Value>) -> Result<(), ReconcileError> {
        let mut conflicts = 0;
        loop {
            let latest = self.latest().await?;
            let Some(value) = edited(&latest) else { return Ok(()) };
            let operations = json!([
                {"op": "replace", "path": "/metadata/resourceVersion", "value": latest.version()},
                {"op": "add", "path": path, "value": value},
            ]);
            *self.latest.lock() = None;
            let written = if path == "/status" {
                self.own.patch_status(&self.address, &operations, MANAGER).await
            } else {
                self.own.patch(&self.address, &operations, MANAGER).await
            };
            match written {
                Ok(object) => {
                    self.keep(object);
                    return Ok(());
                }
                Err(error) if error.is_conflict() && conflicts < CONFLICTS => conflicts += 1,
                Err(error) => {
                    let message = format!("cannot update {path} of {}: {error}", self.address);
                    return Err(ReconcileError::transient(Reason::ApiUnavailable, message));
                }
            }
        }
    }

    fn keep(&self, mut object: Value) -> Arc<Value> {
        object["metadata"].as_object_mut().map(|metadata| metadata.remove("managedFields"));
        Arc::clone(self.latest.lock().insert(Arc::new(object)))
    }
}
