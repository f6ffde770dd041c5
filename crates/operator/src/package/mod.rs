//! The Package reconciler: checks an upload, moves it into the store, and lists it in the catalogue.

mod inspect;
mod listing;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kube::api::ObjectMeta;
use parking_lot::Mutex;
use tokio::sync::Notify;
use windlass_api::package::{PackageStatus, Stored};
use windlass_api::{Conditions, Package, Progress, Reason, ReconcileError};
use windlass_cluster::Client;
use windlass_release::Outcome;
use windlass_source::store::{Blob, Key};
use windlass_source::{Digest, schedule};
use windlass_task::{Backoff, Priority, Workers};

use crate::Context;
use crate::catalogue::SourceKey;
use crate::runtime::{Action, Kind, Reconciler, Request, Transition};

/// Each worker may hold one upload in memory. One of them is reserved for a namespace that has no other.
const WORKERS: u16 = 3;

const STORE_POLL: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));

impl Kind for Package {
    type Status = PackageStatus;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn status(&self) -> Option<&PackageStatus> {
        self.status.as_ref()
    }

    fn conditions(status: &PackageStatus) -> Cow<'_, Conditions> {
        Cow::Borrowed(&status.conditions)
    }

    fn is_ready_event(transition: &Transition<'_, Self>) -> bool {
        transition.ready_reason() != Some(Reason::Uploading)
            && (transition.has_new_reason("Ready") || transition.has_new_failure())
    }
}

pub(crate) struct PackageReconciler {
    context: Arc<Context>,
    client: Client,
    workers: Workers,
    /// The namespaces whose Charts may be out of date.
    stale_namespaces: Mutex<BTreeSet<String>>,
    publish_requested: Notify,
}

impl Reconciler for PackageReconciler {
    type Kind = Package;
    /// How many reconciles in a row have found no bytes.
    type State = u32;

    async fn reconcile(
        &self,
        request: &Request<'_, Package>,
        misses: &mut u32,
    ) -> Result<Action, ReconcileError> {
        let package = request.object();
        if package.is_deleted() {
            return Ok(Action::AwaitChange);
        }
        let upload = Blob::upload(&self.client, package);
        let uploaded = upload.read().await?;
        let has_upload = uploaded.is_some();
        let stored = self.store(package, uploaded).await;
        let outcome = outcome(package, &stored);
        let generation = package.metadata.generation;
        let edit = |status: &mut PackageStatus| {
            status.observed_generation = generation;
            status.conditions.report(
                outcome.progress,
                outcome.reason,
                &schedule::truncate(&outcome.message),
                generation,
            );
            if let Ok(stored) = &stored {
                status.stored.clone_from(stored);
            }
        };
        request.patcher.patch_status(outcome.severity, edit).await?;
        match stored {
            Ok(_) if has_upload => upload.delete().await?,
            Err(error) if error.transient => return Err(error),
            // A restore from backup may bring the store's Chunks back later, and no watch shows that.
            Ok(None) => {
                *misses = misses.saturating_add(1);
                return Ok(Action::RequeueAfter(STORE_POLL.delay_after(*misses)));
            }
            _ => {}
        }
        Ok(Action::AwaitChange)
    }

    fn workers(&self, _: &Package) -> Option<(Workers, Priority)> {
        Some((self.workers.clone(), Priority::New))
    }

    fn changed(&self, old: Option<&Package>, new: Option<&Package>) {
        let Some(package) = new.or(old) else { return };
        let catalogue = &self.context.catalogue;
        catalogue.subscribers.enqueue(&SourceKey::package(package));
        if old.is_some_and(|old| new.is_none_or(|new| new.metadata.uid != old.metadata.uid)) {
            catalogue.request_collection();
        }
        self.stale_namespaces.lock().insert(package.key().namespace);
        self.publish_requested.notify_one();
    }
}

fn outcome(package: &Package, stored: &Result<Option<Stored>, ReconcileError>) -> Outcome {
    match stored {
        Ok(Some(_)) if package.spec.withdrawn => Outcome::new(
            Progress::Stalled,
            Reason::Withdrawn,
            "releases that run it go on, and no other may start to",
        ),
        Ok(Some(_)) => {
            Outcome::new(Progress::Ready, Reason::Stored, "its bytes are checked and in the store")
        }
        Ok(None) => Outcome::new(
            Progress::Reconciling,
            Reason::Uploading,
            "its bytes have not arrived: `windlass push` sends them",
        ),
        Err(error) => error.clone().into(),
    }
}

impl PackageReconciler {
    pub(crate) fn new(context: &Arc<Context>) -> Arc<Self> {
        Arc::new(Self {
            context: Arc::clone(context),
            client: context.cluster.own(),
            workers: Workers::new(WORKERS),
            stale_namespaces: Mutex::default(),
            publish_requested: Notify::new(),
        })
    }

    /// Makes sure that the store has the Package's bytes, if they have arrived.
    async fn store(
        &self,
        package: &Package,
        uploaded: Option<Bytes>,
    ) -> Result<Option<Stored>, ReconcileError> {
        let store = &self.context.catalogue.store;
        let digest = Digest::parse(&package.spec.digest);
        let key = SourceKey::package(package).store_key(
            digest.ok_or_else(|| ReconcileError::terminal(Reason::InvalidChart, "it has no digest"))?,
        );
        let earlier = package.status.as_ref().and_then(|status| status.stored.clone());
        // The preview is named for the Package's UID, so a Package that is restored with its status has none.
        let is_whole = earlier.is_some()
            && store.contains(&key).await?
            && Blob::preview(&self.client, package).read().await?.is_some();
        let earlier = earlier.filter(|_| is_whole);
        let verified = match uploaded {
            Some(bytes) => Some(key.digest.verified(bytes, "the upload").await),
            None => None,
        };
        match verified {
            Some(Ok(bytes)) => self.accept(package, &key, bytes).await.map(Some),
            _ if earlier.is_some() => Ok(earlier),
            Some(Err(mismatch)) => Err(ReconcileError { transient: false, ..mismatch.into() }),
            // After a restore from backup, the store may have what the status has lost.
            None => match store.get(&key).await {
                Ok(Some(bytes)) => self.accept(package, &key, bytes).await.map(Some),
                Err(error) if store.contains(&key).await? => Err(error),
                _ => Ok(None),
            },
        }
    }

    async fn accept(&self, package: &Package, key: &Key, bytes: Bytes) -> Result<Stored, ReconcileError> {
        let (stored, preview) = inspect::inspect(package, bytes.clone()).await?;
        self.context.catalogue.store.put(key, bytes.clone()).await?;
        if bytes.len() <= Blob::LARGEST_COPY {
            Blob::copy(&self.client, package).write(&bytes).await?;
        }
        Blob::preview(&self.client, package).write(serde_json::json!(preview).to_string().as_bytes()).await?;
        Ok(stored)
    }
}
