//! Renders the Istio objects of a service in the mesh.

use serde_json::{Map, Value, json};
use windlass_api::service_group::{Mesh, Protocol, Service, Workload};

use super::shared_object;
use crate::Group;

const NETWORKING: &str = "networking.istio.io/v1";

fn mesh_of(service: &Service) -> Option<Mesh> {
    service.mesh.filter(|_| service.workload != Workload::Job)
}

impl Group<'_> {
    pub(super) fn mesh_rules(&self, service: &Service) -> Vec<Value> {
        let Some(mesh) = mesh_of(service) else { return Vec::new() };
        let name = self.object_name(service.name());
        let mut rule = self.object(NETWORKING, "DestinationRule", &name);
        rule["spec"] = json!({"host": self.host(service)});
        if !mesh.mutual_tls {
            return vec![rule];
        }
        let ports =
            service.ports.iter().filter(|port| matches!(port.protocol, Protocol::Tcp | Protocol::Https));
        let plain: Vec<_> = ports.map(|port| port.port).collect();
        let off = json!({"mode": "DISABLE"});
        let exceptions: Vec<_> =
            plain.iter().map(|port| json!({"port": {"number": port}, "tls": off})).collect();
        rule["spec"]["trafficPolicy"] =
            json!({"tls": {"mode": "ISTIO_MUTUAL"}, "portLevelSettings": exceptions});

        let exceptions: Map<_, _> = plain.iter().map(|port| (port.to_string(), off.clone())).collect();
        let mut peers = self.object("security.istio.io/v1", "PeerAuthentication", &name);
        peers["spec"] = json!({
            "selector": {"matchLabels": self.selector(service)},
            "mtls": {"mode": "STRICT"},
            "portLevelMtls": (!exceptions.is_empty()).then_some(exceptions),
        });
        vec![rule, peers]
    }

    /// The DestinationRule for the Service that groups share. It has no TLS settings, because the groups' settings
    /// may differ. Without any, Istio follows each pod's own.
    pub(super) fn shared_mesh_rule(&self, service: &Service) -> Option<Value> {
        mesh_of(service).filter(|_| self.is_shared())?;
        let mut rule = shared_object(NETWORKING, "DestinationRule", service.name());
        rule["spec"] = json!({"host": service.name()});
        Some(rule)
    }
}
