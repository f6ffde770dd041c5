//! Deleting one object, if it is the release's to delete.

use serde_json::Value;
use windlass_api::Fault;
use windlass_cluster::{Address, Object, Propagation};

use super::ownership::{Ownership, is_kept};
use super::{Key, Site, about};

/// What becomes of an object that leaves its release.
pub(crate) enum Fate {
    /// It is gone already, is no longer the release's, or asks to be kept.
    Left,
    /// The cluster no longer has its kind.
    KindGone,
    /// It is deleted. This is how it was last seen.
    Deleted(Address, Value),
}

impl Site {
    /// Whether an object exists and says that it is the release's. One that may not be read does not.
    pub(crate) async fn bears_our_marks(&self, key: &Key) -> Result<bool, Fault> {
        let Some(address) = self.locate(key).await? else { return Ok(false) };
        match self.actor.get(&address).await {
            Ok(live) => Ok(live.is_some_and(|live| self.name.ownership(&live) == Ownership::Ours)),
            Err(error) if matches!(error.code(), Some(400 | 403 | 405)) => Ok(false),
            Err(error) => Err(about(&address)(error)),
        }
    }

    /// Says what would become of a listed object, while those of `staying` stay.
    pub(crate) async fn fate(&self, key: &Key, staying: &[Address]) -> Result<Fate, Fault> {
        let Some(address) = self.locate(key).await? else { return Ok(Fate::KindGone) };
        let Some(live) = self.get(&address).await? else { return Ok(Fate::Left) };
        if self.name.ownership(&live) != Ownership::Ours || is_kept(&live) {
            return Ok(Fate::Left);
        }
        // One object can be served in two API groups, as Ingress once was.
        let is_namesake = |it: &&Address| {
            (&it.resource.kind, &it.namespace, &it.name) == (&key.kind, &address.namespace, &key.name)
        };
        for namesake in staying.iter().filter(is_namesake) {
            if self.get(namesake).await?.is_some_and(|other| other.uid() == live.uid()) {
                return Ok(Fate::Left);
            }
        }
        Ok(Fate::Deleted(address, live))
    }

    /// Brings about an object's [`fate`](Self::fate).
    pub(crate) async fn remove(&self, key: &Key, staying: &[Address]) -> Result<Fate, Fault> {
        let mut tries = 0;
        loop {
            let fate = self.fate(key, staying).await?;
            let Fate::Deleted(address, live) = &fate else { return Ok(fate) };
            if live.is_terminating() {
                return Ok(fate);
            }
            match self.actor.delete(address, live, Propagation::Background).await {
                // It changed after its owner was checked, most likely in its status.
                Err(error) if error.is_conflict() && tries < 3 => tries += 1,
                deleted => {
                    return deleted
                        .map_err(about(address))
                        .map(|()| Fate::Deleted(address.clone(), live.clone()));
                }
            }
        }
    }

    /// Deletes the object as it was seen, unless it is on its way already.
    pub(crate) async fn delete(&self, address: &Address, live: &Value) -> Result<(), Fault> {
        if live.is_terminating() {
            return Ok(());
        }
        self.actor.delete(address, live, Propagation::Background).await.map_err(about(address))
    }
}
