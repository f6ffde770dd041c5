//! The Lease in the target cluster that allows only one upgrade at a time.
//!
//! The Lease never expires, because an upgrade that has halted, or whose operator is down, may still have
//! half-upgraded nodes.

use k8s_openapi::api::coordination::v1::Lease;
use serde_json::json;
use windlass_cluster::{Address, ApiError, Client, Object, Propagation, Resource};

use crate::MANAGER;
use crate::cluster_state::SYSTEM;

pub(crate) fn address() -> Address {
    Resource::of::<Lease>().at(SYSTEM, "windlass-cluster-upgrade")
}

/// The lock, as one ClusterUpgrade sees it.
pub(crate) struct Lock<'a> {
    pub(crate) client: &'a Client,
    /// The Lease's `holderIdentity` while this upgrade holds it.
    pub(crate) identity: String,
}

impl Lock<'_> {
    /// The identity of whichever upgrade holds the lock.
    pub(crate) async fn holder(&self) -> Result<Option<String>, ApiError> {
        Ok(self.client.get(&address()).await?.map(|lease| lease.text("/spec/holderIdentity").to_owned()))
    }

    /// Whether this upgrade holds the lock.
    pub(crate) async fn is_held(&self) -> Result<bool, ApiError> {
        Ok(self.holder().await?.as_ref() == Some(&self.identity))
    }

    /// Acquires the lock if it is free, and returns whether this upgrade holds it.
    pub(crate) async fn acquire(&self) -> Result<bool, ApiError> {
        if let Some(holder) = self.holder().await? {
            return Ok(holder == self.identity);
        }
        let lease = json!({"metadata": {"name": address().name}, "spec": {"holderIdentity": self.identity}});
        self.client.create(&address(), &lease, MANAGER).await.map(|_| true)
    }

    /// For an upgrade that was restored from a backup: acquires the lock if the `original` upgrade, or another
    /// restored copy of it, holds it. Returns whether that succeeded.
    pub(crate) async fn acquire_from(&self, original: &str) -> Result<bool, ApiError> {
        let Some(holder) = self.holder().await?.filter(|holder| holder.starts_with(original)) else {
            return Ok(false);
        };
        if holder != self.identity {
            self.release_for(&holder).await?;
        }
        self.acquire().await
    }

    /// Releases the lock, if this upgrade holds it.
    pub(crate) async fn release(&self) -> Result<(), ApiError> {
        self.release_for(&self.identity).await
    }

    async fn release_for(&self, holder: &str) -> Result<(), ApiError> {
        let lease = self.client.get(&address()).await?;
        match lease.filter(|lease| lease.text("/spec/holderIdentity") == holder) {
            Some(lease) => self.client.delete(&address(), &lease, Propagation::Background).await,
            None => Ok(()),
        }
    }
}
