//! Claims, a pod's volumes, and their mounts.

use std::collections::HashSet;

use serde_json::{Value, json};
use windlass_api::service_group::{AccessMode, Claim, ExtraContainer, Retention, Service, Volume, Workload};

use super::KEEP;
use crate::Group;
use crate::names::pod_volume;

impl Group<'_> {
    /// The claims that a service mounts, each once, by name.
    pub(crate) fn claims_of(&self, service: &Service) -> Vec<&Claim> {
        let mounted = service.volumes.iter().filter_map(|it| self.claims.get(it.claim.as_deref()?).copied());
        let mut claims: Vec<_> = mounted.collect();
        claims.sort_unstable_by_key(|claim| &claim.name);
        claims.dedup_by_key(|claim| &claim.name);
        claims
    }

    /// Whether two of its pods, an old and a new one, could ruin its data by running at once.
    pub(super) fn needs_storage_to_itself(&self, service: &Service) -> bool {
        let is_unknown =
            |it: &Volume| !it.read_only && (it.existing_claim.is_some() || it.host_path.is_some());
        self.claims_of(service).iter().any(|claim| claim.access_mode == AccessMode::ReadWriteOnce)
            || (service.size() == 1 && service.volumes.iter().any(is_unknown))
    }

    /// One that nothing mounts is among them, so that taking a mount away for a while loses no data.
    pub(super) fn common_claims(&self) -> impl Iterator<Item = Value> {
        let mounted = |by_sets: bool| -> HashSet<_> {
            let services = self.order.iter().filter(|it| (it.workload == Workload::StatefulSet) == by_sets);
            services.flat_map(|it| &it.volumes).filter_map(|it| it.claim.as_ref()).collect()
        };
        let by_sets = mounted(true);
        let by_others = mounted(false);
        let claims = self.application.claims.iter();
        claims
            .filter(move |claim| by_others.contains(&claim.name) || !by_sets.contains(&claim.name))
            .map(|claim| self.claim(&self.own(&claim.name), claim))
    }

    /// The StatefulSet would create these itself. As objects of the release, they follow its rules instead of
    /// that controller's, which would delete them along with a set that failed.
    pub(super) fn member_claims(&self, set: &Service) -> Vec<Value> {
        let members = if set.workload == Workload::StatefulSet { set.size() } else { 0 };
        let mut objects = Vec::new();
        for claim in self.claims_of(set) {
            for number in 0..members {
                objects.push(self.claim(&self.member_claim(&claim.name, set, number), claim));
            }
        }
        objects
    }

    pub(super) fn claim_templates(&self, set: &Service) -> Value {
        let template = |claim: &Claim| json!({"metadata": {"name": claim.name}, "spec": claim_spec(claim)});
        self.claims_of(set).into_iter().map(template).collect()
    }

    fn claim(&self, name: &str, claim: &Claim) -> Value {
        let mut object = self.object("v1", "PersistentVolumeClaim", name);
        if claim.retention == Retention::Keep {
            object["metadata"]["annotations"][KEEP.0] = KEEP.1.into();
        }
        object["spec"] = claim_spec(claim);
        object
    }

    pub(super) fn volumes(&self, service: &Service) -> Value {
        let is_templated = |it: &Volume| it.claim.is_some() && service.workload == Workload::StatefulSet;
        let mut seen = HashSet::new();
        let named = service.volumes.iter().enumerate().map(|(index, it)| (pod_volume(service, index), it));
        named
            .filter(|(name, it)| !is_templated(it) && seen.insert(name.clone()))
            .map(|(name, it)| {
                let mut volume = self.source(it);
                volume["name"] = name.into();
                volume
            })
            .collect()
    }

    fn source(&self, volume: &Volume) -> Value {
        let claimed = |name: &str| json!({"persistentVolumeClaim": {"claimName": name}});
        match volume {
            Volume { claim: Some(claim), .. } => claimed(&self.own(claim)),
            Volume { existing_claim: Some(claim), .. } => claimed(claim),
            Volume { host_path: Some(path), .. } => json!({"hostPath": {"path": path}}),
            Volume { config_map: Some(name), .. } => json!({"configMap": {"name": name}}),
            Volume { secret: Some(name), .. } => json!({"secret": {"secretName": name}}),
            Volume { memory, size_limit, .. } => {
                json!({"emptyDir": {"medium": memory.then_some("Memory"), "sizeLimit": size_limit}})
            }
        }
    }
}

fn claim_spec(claim: &Claim) -> Value {
    json!({
        "accessModes": [claim.access_mode],
        "storageClassName": claim.storage_class_name,
        "resources": {"requests": {"storage": claim.size.as_ref().map_or("1Gi", |size| &size.0)}},
    })
}

pub(super) fn main_mounts(service: &Service) -> Value {
    let mounts = service.volumes.iter().enumerate().filter_map(|(index, it)| {
        Some(mount(
            &pod_volume(service, index),
            it.mount_path.as_ref()?,
            it.sub_path.as_deref(),
            it.read_only,
        ))
    });
    mounts.collect()
}

pub(super) fn companion_mounts(service: &Service, companion: &ExtraContainer) -> Value {
    let mounts = companion.volume_mounts.iter().filter_map(|it| {
        let index = service.volumes.iter().position(|volume| volume.is_named(&it.name))?;
        let volume = pod_volume(service, index);
        Some(mount(&volume, &it.mount_path, it.sub_path.as_deref(), it.read_only))
    });
    mounts.collect()
}

fn mount(volume: &str, path: &str, sub_path: Option<&str>, read_only: bool) -> Value {
    json!({"name": volume, "mountPath": path, "subPath": sub_path, "readOnly": read_only.then_some(true)})
}
