//! Finding the resource that a release Secret names as its owner, for a reader that has no cache of resources.

use std::sync::Arc;

use serde_json::Value;
use windlass_api::GROUP;
use windlass_cluster::{Address, ApiError, Cluster, Object, Resource, Served};

use crate::objects::ReleaseContext;
use crate::{Owner, ReleaseName, together};

/// The result of a search for an owner.
pub(crate) enum OtherOwner {
    Found(Address),
    /// No such resource exists, so the release may be adopted.
    Gone,
    /// The reader may not list every resource that could be the owner.
    Unknown,
}

/// Where to search for the resource that has a release's name.
pub struct OwnerSearch {
    /// The cluster that holds the resources, which need not be the one that the release is installed on.
    pub cluster: Cluster,
    /// The name of a resource's release, if its kind tells.
    pub release_of: fn(Address, Value) -> Option<ReleaseName>,
}

impl OwnerSearch {
    pub(crate) async fn find(&self, context: &ReleaseContext, token: &str) -> OtherOwner {
        let address = match find_by_token(&self.cluster, context, token).await {
            OtherOwner::Found(address) => address,
            other => return other,
        };
        // The owner may have been deleted, and a resource of the same name made for another release.
        let resource = self.cluster.own().get(&address).await.ok().flatten();
        match resource.and_then(|resource| (self.release_of)(address.clone(), resource)) {
            Some(name) if name.signature() != context.name.signature() => OtherOwner::Gone,
            _ => OtherOwner::Found(address),
        }
    }
}

/// Searches Windlass's own kinds for the resource that has an [`Owner::token`]. A token is a digest, so it cannot be
/// turned back into an address.
async fn find_by_token(cluster: &Cluster, context: &ReleaseContext, token: &str) -> OtherOwner {
    let Ok(kinds) = owner_kinds(cluster, &context.owner).await else { return OtherOwner::Unknown };
    let mut result = OtherOwner::Gone;
    for found in
        together(kinds.iter().map(|kind| find_in_kind(cluster, context, kind, token)).collect()).await
    {
        match found {
            OtherOwner::Found(_) => return found,
            OtherOwner::Unknown => result = found,
            OtherOwner::Gone => {}
        }
    }
    result
}

async fn owner_kinds(cluster: &Cluster, owner: &Owner) -> Result<Vec<Arc<Resource>>, ApiError> {
    let apis = cluster.discovery().current().await?;
    let mut kinds = vec![Arc::clone(&owner.address.resource)];
    for name in apis.names() {
        if let [GROUP, _version, kind] = name.split('/').collect::<Vec<_>>()[..]
            && let Served::Yes(resource) = apis.preferred(GROUP, kind)
            && resource.namespaced
            && !kinds.contains(&resource)
        {
            kinds.push(resource);
        }
    }
    Ok(kinds)
}

/// A reader that may not list a kind across the cluster still searches the release's own namespaces.
async fn find_in_kind(
    cluster: &Cluster,
    context: &ReleaseContext,
    kind: &Arc<Resource>,
    token: &str,
) -> OtherOwner {
    let mut namespaces = vec!["", &context.owner.address.namespace, &context.name.storage_namespace];
    namespaces.dedup();
    for namespace in namespaces {
        let Ok(list) = cluster.own().list_metadata(kind, namespace, "").await else { continue };
        let living = list.items("/items").iter().filter(|resource| !has_let_go(resource));
        let mut addresses = living.map(|resource| kind.at(resource.namespace(), resource.name()));
        match addresses.find(|address| Owner::token(address) == token) {
            Some(address) => return OtherOwner::Found(address),
            None if namespace.is_empty() => return OtherOwner::Gone,
            None => {}
        }
    }
    OtherOwner::Unknown
}

/// A resource whose finalizer has run owns nothing, even while it waits for the garbage collector.
fn has_let_go(resource: &Value) -> bool {
    let mut finalizers = resource.items("/metadata/finalizers").iter().filter_map(Value::as_str);
    resource.is_terminating() && !finalizers.any(|finalizer| finalizer.starts_with(GROUP))
}
