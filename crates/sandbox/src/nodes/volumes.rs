//! An external provisioner. The real controller manager does the binding and releasing.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::api::DeleteParams;
use kube::runtime::controller::Action;
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};

const PROVISIONER: &str = "sandbox.windlass.dev/volumes";
const WANTED_FROM: &str = "volume.kubernetes.io/storage-provisioner";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";

pub(super) fn default_class() -> Value {
    json!({
        "metadata": {"name": "standard", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": PROVISIONER,
        "allowVolumeExpansion": true,
    })
}

/// Serves the claims of every class that exists, whichever provisioner it names.
pub(super) async fn provision(
    claim: Arc<PersistentVolumeClaim>,
    client: Arc<Client>,
) -> kube::Result<Action> {
    let wanted = claim.annotations().contains_key(WANTED_FROM) && claim.meta().deletion_timestamp.is_none();
    if let Some(spec) = claim.spec.as_ref().filter(|spec| wanted && spec.volume_name.is_none()) {
        let name = format!("pvc-{}", claim.uid().unwrap_or_default());
        let volume = json!({
            "metadata": {"name": name, "annotations": {PROVISIONED_BY: PROVISIONER}},
            "spec": {
                "capacity": spec.resources.as_ref().map(|resources| &resources.requests),
                "accessModes": spec.access_modes,
                "volumeMode": spec.volume_mode,
                "storageClassName": spec.storage_class_name,
                "claimRef": claim.object_ref(&()),
                "persistentVolumeReclaimPolicy": "Delete",
                "hostPath": {"path": format!("/nonexistent/{name}")},
            },
        });
        super::create::<PersistentVolume>(&client, volume).await?;
    }
    Ok(Action::await_change())
}

pub(super) async fn reclaim(volume: Arc<PersistentVolume>, client: Arc<Client>) -> kube::Result<Action> {
    let ours = volume.annotations().get(PROVISIONED_BY).is_some_and(|provisioner| provisioner == PROVISIONER);
    let released = volume.status.as_ref().and_then(|status| status.phase.as_deref()) == Some("Released");
    let policy = volume.spec.as_ref().and_then(|spec| spec.persistent_volume_reclaim_policy.as_deref());
    if ours && released && policy == Some("Delete") && volume.meta().deletion_timestamp.is_none() {
        let volumes = Api::<PersistentVolume>::all(Client::clone(&client));
        volumes.delete(&volume.name_any(), &DeleteParams::default()).await?;
    }
    Ok(Action::await_change())
}
