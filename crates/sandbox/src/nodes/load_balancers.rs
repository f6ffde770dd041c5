//! Gives each Service of type `LoadBalancer` an address.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Service;
use kube::api::{Patch, PatchParams};
use kube::runtime::controller::Action;
use kube::{Api, Client, ResourceExt};
use serde_json::json;

pub(super) async fn reconcile(service: Arc<Service>, client: Arc<Client>) -> kube::Result<Action> {
    let wants_address =
        service.spec.as_ref().is_some_and(|spec| spec.type_.as_deref() == Some("LoadBalancer"));
    let address = service.status.as_ref().and_then(|status| status.load_balancer.as_ref()?.ingress.as_ref());
    if wants_address && address.is_none() {
        // This range is set aside for documentation, and routed nowhere.
        let ip = format!("192.0.2.{}", super::number_of(&*service) % 254 + 1);
        let status = Patch::Merge(json!({"status": {"loadBalancer": {"ingress": [{"ip": ip}]}}}));
        Api::<Service>::namespaced(Client::clone(&client), &service.namespace().unwrap_or_default())
            .patch_status(&service.name_any(), &PatchParams::default(), &status)
            .await?;
    }
    Ok(Action::await_change())
}
