//! Objects that several releases contribute to, such as a Service that spans groups.
//!
//! No release labels such an object as its own. Each applies its part under a field manager of its own, with an owner
//! reference to its workload. The object is therefore the union of the parts, and is deleted with the last workload.

use serde_json::{Value, json};
use windlass_api::{Reason, ReconcileError};
use windlass_bundle::step::SHARED;
use windlass_cluster::{Address, ApiError, Apply, Object, Scope};

use super::diff::includes;
use super::ownership::Ownership;
use super::steps::StepLayout;
use super::{Drift, MANAGED, Put, ReleaseContext, Target, about};
use crate::Owner;

/// The watch that sees every shared object.
pub(crate) const CONTRIBUTED: Scope = Scope::Labelled(SHARED);

const OWNERS: &str = "/metadata/ownerReferences";

/// How much of a live shared object a release owns.
pub(super) enum SharedOwnership {
    None,
    /// Other releases' workloads own it too.
    Part,
    Whole,
}

impl ReleaseContext {
    pub(crate) fn is_shared(&self, object: &Value) -> bool {
        self.policy.in_steps && object.label(SHARED).is_some()
    }

    /// The watch that sees an object of the manifest.
    pub(crate) fn scope_of(&self, object: &Value) -> Scope {
        if self.is_shared(object) { CONTRIBUTED } else { MANAGED }
    }

    /// Names each shared object's owner. Its UID is filled in when the object is applied.
    pub(super) fn name_owners(&self, targets: &mut [Target], steps: &[StepLayout]) {
        for StepLayout { targets: range, workload, .. } in steps {
            let api_version = workload.resource.api_version();
            let kind = &workload.resource.kind;
            for Target { body, .. } in
                targets[range.clone()].iter_mut().filter(|target| self.is_shared(&target.body))
            {
                body["metadata"]["ownerReferences"] =
                    json!([{"apiVersion": api_version, "kind": kind, "name": workload.name}]);
            }
        }
    }

    /// Fails if the live object of that name is not a shared one. It is never adopted, since it would then be deleted
    /// with the workload.
    pub(crate) fn may_join(&self, address: &Address, live: &Value) -> Result<(), ReconcileError> {
        if self.is_shared(live) {
            return Ok(());
        }
        let message =
            format!("{address} exists and is not one that groups share: remove it, or rename the service");
        Err(ReconcileError::transient(Reason::OwnershipConflict, message))
    }

    /// Applies this release's part.
    pub(crate) async fn contribute(&self, target: &Target) -> Result<Put, ReconcileError> {
        let address = &target.address;
        let live = self.get_and_watch(address, CONTRIBUTED).await?.map(|(live, _)| live);
        if let Some(live) = &live {
            self.may_join(address, live)?;
            if live.is_terminating() {
                return Ok(Put::Occupied);
            }
        }
        let gone = || {
            ReconcileError::transient(
                Reason::ApiUnavailable,
                format!("{address}: its workload has just gone"),
            )
        };
        let part = self.with_owner(target).await?.ok_or_else(gone)?;
        let applied = self.apply_part(address, part, live.as_ref()).await.map_err(about(address))?;
        Ok(Put::Applied(self.objects.observe(address, CONTRIBUTED, &applied)))
    }

    pub(super) async fn drift_of_part(&self, target: &Target) -> Result<Drift, ReconcileError> {
        let Some((live, summary)) = self.get_and_watch(&target.address, CONTRIBUTED).await? else {
            return Ok(Drift::Missing);
        };
        if let Ownership::Other(release) = self.name.ownership(&live) {
            return Ok(Drift::Taken(release));
        }
        Ok(match self.with_owner(target).await? {
            Some(part) if live.is_terminating() || has_part(&live, &part) => Drift::None(Some(summary)),
            _ => Drift::Changed { fields: vec!["this release's part".into()], repair: None },
        })
    }

    pub(super) fn shared_ownership(&self, live: &Value) -> SharedOwnership {
        let manager = self.part_manager();
        let Some(entry) =
            live.items("/metadata/managedFields").iter().find(|entry| entry["manager"] == manager)
        else {
            return SharedOwnership::None;
        };
        let ours = &entry["fieldsV1"]["f:metadata"]["f:ownerReferences"];
        let is_ours = |owner: &Value| ours.get(format!("k:{}", json!({"uid": owner["uid"]}))).is_some();
        if live.items(OWNERS).iter().all(is_ours) { SharedOwnership::Whole } else { SharedOwnership::Part }
    }

    /// Takes this release's part out. Fails with a conflict if another release has done the same since `live`
    /// was read, or the two would leave an object without owners behind.
    pub(super) async fn withdraw(&self, address: &Address, live: &Value) -> Result<(), ApiError> {
        let metadata = json!({"name": address.name, "resourceVersion": live.version()});
        let nothing = json!({"apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": metadata});
        self.apply_part(address, nothing, Some(live)).await.map(drop)
    }

    /// A Service with a cluster IP must have a port. A Service that starts without ports is therefore headless for
    /// good, and one that would lose its last port keeps its present ports, which lead to no pod.
    async fn apply_part(
        &self,
        address: &Address,
        mut part: Value,
        live: Option<&Value>,
    ) -> Result<Value, ApiError> {
        let manager = self.part_manager();
        if live.is_some_and(|live| live["spec"]["clusterIP"] == "None") {
            part["spec"]["clusterIP"] = "None".into();
        }
        let how = Apply { manager: &manager, dry_run: false };
        match self.client.apply(address, &part, how).await {
            Err(error)
                if error
                    .causes()
                    .any(|(field, why)| field == "spec.ports" && why.starts_with("Required")) =>
            {
                match live {
                    Some(live) => part["spec"]["ports"] = live["spec"]["ports"].clone(),
                    None => part["spec"]["clusterIP"] = "None".into(),
                }
                Ok(self.client.apply(address, &part, how).await?.object)
            }
            other => Ok(other?.object),
        }
    }

    /// The part with its owner's UID filled in, or `None` if that workload is missing.
    async fn with_owner(
        &self,
        Target { address, body, .. }: &Target,
    ) -> Result<Option<Value>, ReconcileError> {
        let mut part = body.clone();
        let Some(owner) = part.pointer_mut(&format!("{OWNERS}/0")) else { return Ok(None) };
        let resource = self.kinds_for(&[], &[]).await?.resource_of(owner)?;
        let workload = self.get(&resource.at(&address.namespace, owner.text("/name"))).await?;
        let Some(workload) = workload.filter(|workload| !workload.is_terminating()) else { return Ok(None) };
        owner["uid"] = workload.uid().into();
        Ok(Some(part))
    }

    fn part_manager(&self) -> String {
        format!("windlass-{}", Owner::token(&self.owner.address))
    }
}

/// Whether a live object has all that a part sets. A selector that has more picks fewer pods, so it must be equal.
pub(crate) fn has_part(live: &Value, part: &Value) -> bool {
    let mut part = part.clone();
    // Two releases may disagree on a port's `appProtocol`, and must not keep overwriting each other.
    for port in part.pointer_mut("/spec/ports").and_then(Value::as_array_mut).into_iter().flatten() {
        port.as_object_mut().map(|fields| fields.remove("appProtocol"));
    }
    includes(live, &part) && live["spec"]["selector"] == part["spec"]["selector"]
}
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_is_in_place_among_the_parts_of_others() {
        let service = |selector, ports: &[u16]| json!({"spec": {"selector": selector, "ports": ports.iter().map(|port| json!({"port": port})).collect::<Vec<_>>()}});
        let part = service(json!({"a": "b"}), &[81, 80]);

        assert!(has_part(&service(json!({"a": "b"}), &[80, 443, 81]), &part));
        assert!(!has_part(&service(json!({"a": "b"}), &[80, 443]), &part));
        assert!(!has_part(&service(json!({"a": "b", "c": "d"}), &[80, 81]), &part));
    }
}
