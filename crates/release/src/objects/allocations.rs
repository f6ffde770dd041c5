//! The node ports and cluster IPs that pass from a Service which leaves a release to one that stays.

use std::collections::BTreeSet;

use serde_json::Value;
use windlass_api::ReconcileError;
use windlass_cluster::{Address, ApiError, Object};

use super::{DeleteResult, Key, Manifest, ReleaseContext};

/// Whether a Service was refused only because a port or an address that it asks for is in use.
pub(crate) fn is_allocation_refused(error: &ApiError) -> bool {
    error.causes().next().is_some() && error.causes().all(|(_, why)| why.contains("already allocated"))
}

impl ReleaseContext {
    /// The Services of the inventory that a manifest no longer has, and that hold what one of its Services asks for.
    pub(crate) async fn blocking_services(
        &self,
        inventory: &BTreeSet<Key>,
        manifest: &Manifest,
    ) -> Result<Vec<Address>, ReconcileError> {
        let services = manifest.targets.iter().filter(|target| is_service(&Key::of(&target.address)));
        let wanted: Vec<_> = services.flat_map(|target| allocations(&target.body)).collect();
        let mut blocking = Vec::new();
        for key in inventory.difference(&manifest.keys).filter(|key| is_service(key) && !wanted.is_empty()) {
            if let DeleteResult::Deleted(address, live) = self.plan_removal(key, &[]).await?
                && allocations(&live).any(|held| wanted.contains(&held))
            {
                blocking.push(address);
            }
        }
        Ok(blocking)
    }
}

fn is_service(key: &Key) -> bool {
    (&*key.group, &*key.kind) == ("", "Service")
}

fn allocations(service: &Value) -> impl Iterator<Item = &Value> {
    let spec = &service["spec"];
    let ports = spec.items("/ports").iter().map(|port| &port["nodePort"]);
    let all =
        ports.chain([&spec["healthCheckNodePort"], &spec["clusterIP"]]).chain(spec.items("/clusterIPs"));
    all.filter(|value| {
        value.as_u64() > Some(0) || value.as_str().is_some_and(|ip| !["", "None"].contains(&ip))
    })
}
