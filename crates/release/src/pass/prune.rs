//! Removing the objects that a revision no longer has. Data is retained instead.

use std::collections::BTreeSet;

use windlass_api::ReconcileError;
use windlass_api::release::Revision;
use windlass_bundle::uninstall_rank;
use windlass_cluster::Address;

use super::Pass;
use crate::objects::{DeleteResult, Departure, Disposal, Key, Manifest};

impl Pass<'_> {
    /// Removes the listed objects that are not among `keys`, but for those that bear on data. These stay in the
    /// inventory, so that a failure of the revision costs nothing that a rollback could not bring back.
    pub(super) async fn prune_before_success(
        &mut self,
        entry: &Revision,
        keys: &BTreeSet<Key>,
        staying: &[Address],
    ) -> Result<(), ReconcileError> {
        for Departure { key, disposal, leaves } in self.departures(keys, staying, |_| true).await? {
            let Disposal::Remove(fate) = disposal else { continue };
            // Once the object has gone, nothing says which claims were its own, so they are stored first.
            if !leaves.is_empty() {
                if !self.host.stores_state() {
                    continue;
                }
                self.retain_claims(entry.revision, leaves, Some(&key)).await;
                self.save(self.under_way(entry, None)).await?;
            }
            self.remove_leaving(&key, fate, staying).await?;
        }
        Ok(())
    }

    /// Removes or retains all that is left of the objects that a revision does not have, if they are `chosen`.
    pub(super) async fn prune_after_success(
        &mut self,
        entry: &Revision,
        manifest: &Manifest,
        chosen: impl Fn(&Key) -> bool,
    ) -> Result<(), ReconcileError> {
        let staying = manifest.addresses();
        let mut departures = self.departures(&manifest.keys, &staying, chosen).await?;
        // What is to be retained is recorded before anything that names it is deleted.
        departures.sort_by_key(|departure| !matches!(departure.disposal, Disposal::Retain(..)));
        for Departure { key, disposal, leaves } in departures {
            match disposal {
                Disposal::Retain(address, live) => self.retain(entry, &address, &live).await?,
                Disposal::Remove(fate) => {
                    self.remove_leaving(&key, fate, &staying).await?;
                    self.retain_claims(entry.revision, leaves, Some(&key)).await;
                }
                Disposal::RemoveLast(address, live) => {
                    self.retain_claims(entry.revision, leaves, Some(&key)).await;
                    self.save(self.under_way(entry, None)).await?;
                    if self.site.delete_without_data(&address, &live).await? {
                        self.strike_off(&key);
                    } else {
                        self.retain(entry, &address, &live).await?;
                    }
                }
            }
        }
        self.retain_surplus_claims(entry, manifest).await
    }

    /// A StatefulSet that has been scaled down kept its claims, whatever its manifest says. It now gets that policy back.
    async fn retain_surplus_claims(
        &mut self,
        entry: &Revision,
        manifest: &Manifest,
    ) -> Result<(), ReconcileError> {
        for set in &manifest.sets_deleting_claims {
            let claims = self.site.surplus_claims(set).await?;
            if !claims.is_empty() {
                self.retain_claims(entry.revision, claims, None).await;
                self.site.put(set, entry, false).await?;
            }
        }
        Ok(())
    }

    /// What becomes of the listed objects that are `chosen` and not among `keys`, in the order to remove them.
    async fn departures(
        &mut self,
        keys: &BTreeSet<Key>,
        staying: &[Address],
        chosen: impl Fn(&Key) -> bool,
    ) -> Result<Vec<Departure>, ReconcileError> {
        let mut leaving: Vec<_> =
            self.inventory().difference(keys).filter(|key| chosen(key)).cloned().collect();
        leaving.sort_by(|a, b| uninstall_rank(&a.kind).cmp(&uninstall_rank(&b.kind)));
        let deployed = self.state.deployed().filter(|_| leaving.iter().any(|key| key.kind == "Secret"));
        let previous = self.as_previous(deployed.map(|entry| entry.revision)).await?;
        self.site.departures(&leaving, staying, &previous.passwords).await
    }

    async fn remove_leaving(
        &mut self,
        key: &Key,
        fate: DeleteResult,
        staying: &[Address],
    ) -> Result<(), ReconcileError> {
        if let DeleteResult::KindGone = self.site.remove(key, fate, staying).await? {
            self.caution(&format!(
                "{key} is dropped from the release: the cluster no longer serves its kind"
            ))
            .await;
        }
        self.strike_off(key);
        Ok(())
    }
}
