//! Removing the objects that a revision no longer has. Data is retained instead.

use std::collections::BTreeSet;

use windlass_api::ReconcileError;
use windlass_api::release::Revision;
use windlass_bundle::uninstall_rank;
use windlass_cluster::Address;

use super::{planning, retained};
use crate::managed_release::ManagedRelease;
use crate::objects::{DeleteResult, Departure, Disposal, Key, Manifest};
use crate::status::StatusWriter;

/// Prunes on behalf of one revision.
pub(crate) struct Pruner<'a> {
    pub(crate) status: &'a StatusWriter<'a>,
    pub(crate) entry: &'a Revision,
}

impl Pruner<'_> {
    /// Removes the objects of the inventory that are not among `keys`, except those that affect data. Those stay in the
    /// inventory, so that a failure of the revision costs nothing that a rollback could not bring back.
    pub(crate) async fn before_success(
        &self,
        release: &mut ManagedRelease<'_>,
        keys: &BTreeSet<Key>,
        staying: &[Address],
    ) -> Result<(), ReconcileError> {
        for Departure { key, disposal, leaves } in departures(release, keys, staying, |_| true).await? {
            let Disposal::Remove(planned) = disposal else { continue };
            // Once the object has gone, nothing says which claims were its own, so the claims are saved first.
            if !leaves.is_empty() {
                if !self.status.caller.stores_state() {
                    continue;
                }
                retained::add_claims(release, self.entry.revision, leaves, Some(&key)).await;
                self.status.checkpoint(release, self.entry).await?;
            }
            remove(release, &key, planned, staying).await?;
        }
        Ok(())
    }

    /// Removes or retains all remaining objects that the revision does not have, if they are `chosen`.
    pub(crate) async fn after_success(
        &self,
        release: &mut ManagedRelease<'_>,
        manifest: &Manifest,
        chosen: impl Fn(&Key) -> bool,
    ) -> Result<(), ReconcileError> {
        let entry = self.entry;
        let staying = manifest.addresses();
        let mut departures = departures(release, &manifest.keys, &staying, chosen).await?;
        // An object is listed as retained before any workload that refers to it is deleted.
        departures.sort_by_key(|departure| !matches!(departure.disposal, Disposal::Retain(..)));
        for Departure { key, disposal, leaves } in departures {
            match disposal {
                Disposal::Retain(address, live) => {
                    retained::add_object(release, entry, &address, &live).await?;
                }
                Disposal::Remove(planned) => {
                    remove(release, &key, planned, &staying).await?;
                    retained::add_claims(release, entry.revision, leaves, Some(&key)).await;
                }
                Disposal::RemoveLast(address, live) => {
                    retained::add_claims(release, entry.revision, leaves, Some(&key)).await;
                    self.status.checkpoint(release, entry).await?;
                    if release.context.delete_without_data(&address, &live).await? {
                        release.remove_from_inventory([&key]);
                    } else {
                        retained::add_object(release, entry, &address, &live).await?;
                    }
                }
            }
        }
        self.retain_surplus_claims(release, manifest).await
    }

    /// A StatefulSet keeps its claims while it is scaled down, whatever its manifest says. This lists those claims as
    /// retained, and gives the StatefulSet its own retention policy back.
    async fn retain_surplus_claims(
        &self,
        release: &mut ManagedRelease<'_>,
        manifest: &Manifest,
    ) -> Result<(), ReconcileError> {
        for set in &manifest.sets_deleting_claims {
            let claims = release.context.surplus_claims(set).await?;
            if !claims.is_empty() {
                retained::add_claims(release, self.entry.revision, claims, None).await;
                release.context.put(set, self.entry, false).await?;
            }
        }
        Ok(())
    }
}

/// What becomes of the inventory's objects that are `chosen` and not among `keys`, in the order to remove them.
async fn departures(
    release: &mut ManagedRelease<'_>,
    keys: &BTreeSet<Key>,
    staying: &[Address],
    chosen: impl Fn(&Key) -> bool,
) -> Result<Vec<Departure>, ReconcileError> {
    let mut leaving: Vec<_> =
        release.inventory().difference(keys).filter(|key| chosen(key)).cloned().collect();
    leaving.sort_by(|one, other| uninstall_rank(&one.kind).cmp(&uninstall_rank(&other.kind)));
    let deployed = release.state.deployed().filter(|_| leaving.iter().any(|key| key.kind == "Secret"));
    let previous = planning::objects_of_revision(release, deployed.map(|entry| entry.revision)).await?;
    release.context.departures(&leaving, staying, &previous.passwords).await
}

async fn remove(
    release: &mut ManagedRelease<'_>,
    key: &Key,
    planned: DeleteResult,
    staying: &[Address],
) -> Result<(), ReconcileError> {
    if let DeleteResult::KindGone = release.context.remove(key, planned, staying).await? {
        release
            .warn(&format!("{key} is dropped from the release: the cluster no longer serves its kind"))
            .await;
    }
    release.remove_from_inventory([key]);
    Ok(())
}
