//! The Package controller: checks an upload, moves it into the store, and lists it in the catalogue.

mod inspect;
mod listing;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::sync::Notify;
use windlass_api::package::Stored;
use windlass_api::{Conditions, Package, Progress, Reason, ReconcileError};
use windlass_cluster::{Client, Severity};
use windlass_source::store::{Blob, Key};
use windlass_source::{Digest, schedule};

use crate::Context;
use crate::catalogue::Source;
use crate::controller::{Kind, Reconciler, write_status};

/// Each may hold one upload in memory.
pub(crate) const WORKERS: u16 = 2;

pub(crate) struct Packages {
    context: Arc<Context>,
    own: Client,
    /// The namespaces whose Charts may be out of date.
    unlisted: Mutex<BTreeSet<String>>,
    relist: Notify,
}

impl Reconciler for Packages {
    type Kind = Package;

    fn conditions(package: &Package) -> Option<&Conditions> {
        Some(&package.status.as_ref()?.conditions)
    }

    async fn reconcile(&self, package: Arc<Package>) -> Option<Duration> {
        if package.metadata.deletion_timestamp.is_some() {
            return None;
        }
        let is_settled = self.look_after(&package).await.unwrap_or(false);
        (!is_settled).then(|| self.context.settings.pace.shortest())
    }

    fn changed(&self, old: Option<&Package>, new: Option<&Package>) {
        let Some(package) = new.or(old) else { return };
        let catalogue = &self.context.catalogue;
        let source = Source::package(package);
        catalogue.interests.wake(&source);
        if old.is_some_and(|old| new.is_none_or(|new| new.uid() != old.uid())) {
            catalogue.sweep_soon();
        }
        self.unlisted.lock().insert(source.namespace);
        self.relist.notify_one();
    }
}

impl Packages {
    pub(crate) fn new(context: &Arc<Context>) -> Arc<Self> {
        let own = context.cluster.own();
        let unlisted = Mutex::default();
        let relist = Notify::new();
        Arc::new(Self { context: Arc::clone(context), own, unlisted, relist })
    }

    /// Says whether there is nothing to try again.
    async fn look_after(&self, package: &Package) -> Result<bool, ReconcileError> {
        let upload = Blob::upload(&self.own, package);
        let uploaded = upload.read().await?;
        let has_upload = uploaded.is_some();
        let stored = self.store(package, uploaded).await;
        let (progress, reason, message) = match &stored {
            Ok(Some(_)) if package.spec.withdrawn => (
                Progress::Stalled,
                Reason::Withdrawn,
                "releases that run it go on, and no other may start to",
            ),
            Ok(Some(_)) => (Progress::Ready, Reason::Stored, "its bytes are checked and in the store"),
            Ok(None) => (
                Progress::Reconciling,
                Reason::Uploading,
                "its bytes have not arrived: `windlass push` sends them",
            ),
            Err(fault) if fault.transient => (Progress::Reconciling, fault.reason, fault.message.as_str()),
            Err(fault) => (Progress::Stalled, fault.reason, fault.message.as_str()),
        };
        let mut status = package.status.clone().unwrap_or_default();
        let message = schedule::cut(message);
        status.observed_generation = package.metadata.generation;
        status.conditions.report(progress, reason, &message, package.metadata.generation);
        status.stored = stored.clone().unwrap_or(status.stored);
        if package.status.as_ref() != Some(&status) {
            write_status(&self.own, package, &status).await?;
            if reason != Reason::Uploading {
                let severity = if stored.is_ok() { Severity::Normal } else { Severity::Warning };
                let uid = package.uid().unwrap_or_default();
                self.own.record_event(&package.address(), &uid, severity, reason, &message).await;
            }
        }
        if has_upload && stored.is_ok() {
            upload.delete().await?;
        }
        Ok(!stored.is_err_and(|fault| fault.transient))
    }

    /// Makes sure that the store has the Package's bytes, if they have arrived.
    async fn store(
        &self,
        package: &Package,
        uploaded: Option<Bytes>,
    ) -> Result<Option<Stored>, ReconcileError> {
        let store = &self.context.catalogue.store;
        let digest = Digest::parse(&package.spec.digest);
        let key = Source::package(package)
            .key(digest.ok_or_else(|| ReconcileError::terminal(Reason::InvalidChart, "it has no digest"))?);
        let earlier = package.status.as_ref().and_then(|status| status.stored.clone());
        let earlier = if earlier.is_some() && store.contains(&key).await? { earlier } else { None };
        match uploaded.map(|bytes| key.digest.verify(&bytes, "the upload").map(|()| bytes)) {
            Some(Ok(bytes)) => self.accept(package, &key, bytes).await.map(Some),
            _ if earlier.is_some() => Ok(earlier),
            Some(Err(mismatch)) => Err(ReconcileError { transient: false, ..mismatch }),
            // After a restore from backup, the store may have what the status has lost.
            None => match store.get(&key).await {
                Ok(Some(bytes)) => self.accept(package, &key, bytes).await.map(Some),
                Err(fault) if store.contains(&key).await? => Err(fault),
                _ => Ok(None),
            },
        }
    }

    async fn accept(&self, package: &Package, key: &Key, bytes: Bytes) -> Result<Stored, ReconcileError> {
        let (stored, preview) = inspect::inspect(&package.spec, bytes.clone()).await?;
        self.context.catalogue.store.put(key, bytes.clone()).await?;
        if bytes.len() <= Blob::LARGEST_COPY {
            Blob::copy(&self.own, package).write(&bytes).await?;
        }
        Blob::preview(&self.own, package).write(serde_json::json!(preview).to_string().as_bytes()).await?;
        Ok(stored)
    }
}
