//! The data that the garbage collector would delete together with an object, and detaching it from that object.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Namespace, PersistentVolume, PersistentVolumeClaim};
use serde_json::{Value, json};
use windlass_api::release::Retained;
use windlass_api::{GROUP, ReconcileError};
use windlass_cluster::{Address, Object, Propagation, Resource, Served};

use super::stateful_set::deletes_claims_when_deleted;
use super::{Key, MANAGER, ReleaseContext, about, is_built_in};
use crate::error::{Classify, ErrorClass};

const OWNERS: &str = "/metadata/ownerReferences";
/// Owner references may form a cycle, and no real chain is as long as this.
const MAX_OWNER_DEPTH: usize = 8;
/// How long the StatefulSet controller has to take note of a new retention policy.
const POLICY_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a custom resource's controller has to put an owner reference back.
const CONTROLLER_DELAY: Duration = Duration::from_secs(1);

/// What deleting an object would do to data.
pub(crate) enum OwnedData {
    /// No data would be deleted.
    Nothing,
    /// These would be deleted, since they name the object as their owner. Each is given with its metadata.
    Direct(Vec<(Address, Value)>),
    /// Data would be deleted that cannot be detached from the object.
    Attached,
    /// Neither the release's identity nor the operator may list what the object owns.
    Unknown,
}

type List = Arc<[Value]>;

/// Finds owned data, and lists each kind only once. A list that may not be read is cached as `None`.
pub(crate) struct DataFinder<'a> {
    context: &'a ReleaseContext,
    lists: HashMap<(Arc<Resource>, String), Option<List>>,
}

impl<'a> DataFinder<'a> {
    pub(crate) fn new(context: &'a ReleaseContext) -> Self {
        Self { context, lists: HashMap::new() }
    }

    pub(crate) async fn owned_by(&mut self, live: &Value) -> Result<OwnedData, ReconcileError> {
        if uninstalls_data(live) {
            return Ok(OwnedData::Attached);
        }
        let is_custom = !is_built_in(live.group());
        let kinds = match live.namespace() {
            "" if is_custom => {
                vec![claims(), Resource::of::<PersistentVolume>(), Resource::of::<Namespace>()]
            }
            "" => Vec::new(),
            _ if live.kind() == "Pod" => Vec::new(),
            _ => vec![claims()],
        };
        let mut direct = Vec::new();
        for resource in kinds {
            let Some(objects) = self.list(&resource, live.namespace()).await? else {
                return Ok(match is_custom {
                    _ if deletes_claims_when_deleted(live) => OwnedData::Attached,
                    true => OwnedData::Unknown,
                    false => OwnedData::Nothing,
                });
            };
            for object in objects.iter().filter(|object| !object.is_terminating()) {
                if is_owned_by(object, live.uid()) {
                    direct.push((resource.at(object.namespace(), object.name()), object.clone()));
                } else if is_custom && let Some(owned) = self.through_others(object, live).await? {
                    return Ok(owned);
                }
            }
        }
        // The StatefulSet controller may not have marked its claims yet.
        let is_owner = !direct.is_empty() || deletes_claims_when_deleted(live);
        Ok(if is_owner { OwnedData::Direct(direct) } else { OwnedData::Nothing })
    }

    /// The metadata of a namespace's claims, or nothing if nobody may list them.
    pub(crate) async fn claims_in(
        &mut self,
        namespace: &str,
    ) -> Result<Vec<(Address, Value)>, ReconcileError> {
        let listed = self.list(&claims(), namespace).await?.unwrap_or_default();
        let alive = listed.iter().filter(|claim| !claim.is_terminating());
        Ok(alive.map(|claim| (claims().at(namespace, claim.name()), claim.clone())).collect())
    }

    /// Follows an object's owners upwards. A pod's ephemeral volume is meant to go with the pod, and is no data.
    async fn through_others(
        &mut self,
        object: &Value,
        root: &Value,
    ) -> Result<Option<OwnedData>, ReconcileError> {
        let apis = self.context.apis(|_| true).await?;
        let mut references = object.items(OWNERS).to_vec();
        for _ in 0..MAX_OWNER_DEPTH {
            for reference in std::mem::take(&mut references).iter().filter(|owner| owner.kind() != "Pod") {
                if reference["uid"] == root.uid() {
                    return Ok(Some(OwnedData::Attached));
                }
                let Served::Yes(resource) = apis.preferred(reference.group(), reference.kind()) else {
                    continue;
                };
                let Some(owners) = self.list(&resource, root.namespace()).await? else {
                    return Ok(Some(OwnedData::Unknown));
                };
                let owner = owners.iter().find(|owner| reference["uid"] == owner.uid());
                references.extend_from_slice(owner.map_or(&[], |owner| owner.items(OWNERS)));
            }
        }
        Ok(None)
    }

    /// An identity need not be allowed to list claims, so the operator's own right is used instead. What that finds can
    /// only keep something from being deleted.
    async fn list(
        &mut self,
        resource: &Arc<Resource>,
        namespace: &str,
    ) -> Result<Option<List>, ReconcileError> {
        let key = (Arc::clone(resource), namespace.to_owned());
        if let Some(known) = self.lists.get(&key) {
            return Ok(known.clone());
        }
        let mut found = None;
        for client in [self.context.client.clone(), self.context.cluster.own()] {
            match client.list_metadata(resource, namespace, "").await {
                Err(error) if error.is_forbidden() => continue,
                list => found = Some(list?.items("/items").into()),
            }
            break;
        }
        self.lists.insert(key, found.clone());
        Ok(found)
    }
}

impl ReleaseContext {
    /// Whether an object is data, or may take data with it.
    pub(crate) async fn has_data(&self, address: &Address, live: &Value) -> Result<bool, ReconcileError> {
        let key = Key::of(address);
        Ok(key.holds_data()
            || (key.may_own_data()
                && !matches!(DataFinder::new(self).owned_by(live).await?, OwnedData::Nothing)))
    }

    /// Deletes an object and none of the data that it owns. Returns false, and leaves it, if that cannot be done.
    pub(crate) async fn delete_without_data(
        &self,
        address: &Address,
        live: &Value,
    ) -> Result<bool, ReconcileError> {
        let dependents = match DataFinder::new(self).owned_by(live).await? {
            OwnedData::Nothing => Propagation::Background,
            OwnedData::Unknown => Propagation::Orphan,
            OwnedData::Attached => return Ok(false),
            OwnedData::Direct(_) => match self.detach_data(address, live).await {
                Ok(true) => Propagation::Background,
                Err(error) if error.class() == ErrorClass::Unavailable => return Err(error),
                Ok(false) | Err(_) => return Ok(false),
            },
        };
        if let Some(now) = self.get(address).await?.filter(|now| now.uid() == live.uid()) {
            self.client.delete(address, &now, dependents).await.map_err(about(address))?;
        }
        Ok(true)
    }

    /// A retained claim may still name a StatefulSet that an uninstall is about to delete.
    pub(crate) async fn detach_claims(&self, retained: &[Retained]) -> Result<(), ReconcileError> {
        let mut finder = DataFinder::new(self);
        for Retained { object, uid, .. } in retained {
            let Some(key) = Key::parse(object).filter(Key::is_claim) else { continue };
            for (address, claim) in finder.claims_in(&key.namespace).await? {
                if claim.uid() == uid && !claim.items(OWNERS).is_empty() {
                    self.remove_owner(&address, |_| true).await?;
                }
            }
        }
        Ok(())
    }

    /// Returns whether the data has stayed detached.
    async fn detach_data(&self, address: &Address, live: &Value) -> Result<bool, ReconcileError> {
        let mut owner = live.clone();
        if deletes_claims_when_deleted(live) {
            let Some(retaining) = self.retain_claims_of_set(address).await? else { return Ok(false) };
            owner = retaining;
        }
        if let OwnedData::Direct(data) = DataFinder::new(self).owned_by(&owner).await? {
            for (address, _) in &data {
                self.remove_owner(address, |uid| uid == owner.uid()).await?;
            }
        }
        if !is_built_in(&address.resource.group) {
            tokio::time::sleep(CONTROLLER_DELAY).await;
        }
        Ok(matches!(DataFinder::new(self).owned_by(&owner).await?, OwnedData::Nothing))
    }

    /// Changes a StatefulSet's policy, and returns the set once its controller has seen that.
    async fn retain_claims_of_set(&self, address: &Address) -> Result<Option<Value>, ReconcileError> {
        let policy = json!({"whenDeleted": "Retain", "whenScaled": "Retain"});
        let patch = json!({"spec": {"persistentVolumeClaimRetentionPolicy": policy}});
        let patched = self.client.patch(address, &patch, MANAGER).await.map_err(about(address))?;
        let generation = patched["metadata"]["generation"].as_u64();
        let started = self.clock.instant();
        while self.clock.since(started) < POLICY_TIMEOUT {
            let Some(set) = self.get(address).await? else { break };
            if set["status"]["observedGeneration"].as_u64() >= generation {
                return Ok(Some(set));
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(None)
    }

    /// Removes an object's references to the owners whose UIDs are `unwanted`.
    pub(crate) async fn remove_owner(
        &self,
        address: &Address,
        unwanted: impl Fn(&str) -> bool,
    ) -> Result<(), ReconcileError> {
        let Some(live) = self.get(address).await? else { return Ok(()) };
        let references = live.items(OWNERS);
        let others: Vec<_> = references.iter().filter(|owner| !unwanted(owner.text("/uid"))).collect();
        if others.len() < references.len() {
            let patch = json!({"metadata": {"resourceVersion": live.version(), "ownerReferences": others}});
            self.client.patch(address, &patch, MANAGER).await.map_err(about(address))?;
        }
        Ok(())
    }
}

fn claims() -> Arc<Resource> {
    Resource::of::<PersistentVolumeClaim>()
}

fn is_owned_by(object: &Value, uid: &str) -> bool {
    object.items(OWNERS).iter().any(|owner| owner["uid"] == uid)
}

/// Whether an object stands for a release of its own, whose uninstall may delete data.
fn uninstalls_data(live: &Value) -> bool {
    let inventory = if live.group() == GROUP { "/status/inventory" } else { "/status/windlass/inventory" };
    let mut keys = live.items(inventory).iter().filter_map(|entry| Key::parse(entry.as_str()?));
    keys.any(|key| key.holds_data() || key.may_own_data())
}
