//! One upgrade at a time: a Lease in the cluster that is upgraded. It never expires, since an upgrade that has
//! halted, or whose operator is away, still has nodes half done.

use k8s_openapi::api::coordination::v1::Lease;
use serde_json::json;
use windlass_cluster::{Address, ApiError, Client, Object, Propagation, Resource};

use crate::MANAGER;
use crate::api::SYSTEM;

pub(crate) fn address() -> Address {
    Resource::of::<Lease>().at(SYSTEM, "windlass-cluster-upgrade")
}

pub(crate) async fn holder(actor: &Client) -> Result<Option<String>, ApiError> {
    Ok(actor.get(&address()).await?.map(|lease| lease.text("/spec/holderIdentity").to_owned()))
}

/// Takes the lock if it is free, and says whether `name` has it.
pub(crate) async fn take(actor: &Client, name: &str) -> Result<bool, ApiError> {
    if let Some(holder) = holder(actor).await? {
        return Ok(holder == name);
    }
    let lease = json!({"metadata": {"name": address().name}, "spec": {"holderIdentity": name}});
    actor.create(&address(), &lease, MANAGER).await.map(|_| true)
}

/// Takes the lock from the `original` of a copy, or from another copy of that, and says whether `name` has it.
pub(crate) async fn take_over(actor: &Client, original: &str, name: &str) -> Result<bool, ApiError> {
    let Some(kin) = holder(actor).await?.filter(|holder| holder.starts_with(original)) else {
        return Ok(false);
    };
    if kin != name {
        release(actor, &kin).await?;
    }
    take(actor, name).await
}

pub(crate) async fn release(actor: &Client, name: &str) -> Result<(), ApiError> {
    match actor.get(&address()).await?.filter(|lease| lease.text("/spec/holderIdentity") == name) {
        Some(lease) => actor.delete(&address(), &lease, Propagation::Background).await,
        None => Ok(()),
    }
}
