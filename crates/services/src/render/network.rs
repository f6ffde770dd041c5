//! How a service is reached: its Services and its Ingress.

use serde_json::{Value, json};
use windlass_api::service_group::{Port, Protocol, Service, Workload};

use super::{SERVICE, shared_object};
use crate::Group;

/// Every group must give a port the same name, since they all add theirs to the shared Service.
pub(super) fn port_name(port: Port) -> String {
    format!("{}-{}", port.protocol.transport().to_ascii_lowercase(), port.port)
}

/// The target is the name, so that a port leads only to those pods behind a Service that have it.
fn service_port(port: Port) -> Value {
    let name = port_name(port);
    let transport = port.protocol.transport();
    let carried = match port.protocol {
        Protocol::Http => Some("http"),
        Protocol::Https => Some("https"),
        Protocol::Grpc => Some("grpc"),
        Protocol::Tcp | Protocol::Udp | Protocol::Sctp => None,
    };
    json!({"name": name, "port": port.port, "protocol": transport, "appProtocol": carried, "targetPort": name})
}

impl Group<'_> {
    pub(super) fn own_service(&self, service: &Service) -> Option<Value> {
        if service.workload == Workload::Job {
            return None;
        }
        // These names stand for hosts rather than for an endpoint, and a host has a name before it is ready.
        let names_hosts =
            service.headless || service.ports.is_empty() || service.workload == Workload::StatefulSet;
        let mut selector = self.selector(service);
        selector[SERVICE] = service.name().into();
        let mut object = self.object("v1", "Service", &self.own(service.name()));
        object["spec"] = json!({
            "selector": selector,
            "ports": service.ports.iter().copied().map(service_port).collect::<Vec<_>>(),
            "clusterIP": names_hosts.then_some("None"),
            "publishNotReadyAddresses": names_hosts.then_some(true),
        });
        Some(object)
    }

    pub(super) fn shared_service(&self, service: &Service) -> Option<Value> {
        (self.is_shared() && service.workload != Workload::Job).then(|| {
            let ports: Vec<_> = service.ports.iter().copied().map(service_port).collect();
            let mut object = shared_object("v1", "Service", service.name());
            object["spec"] = json!({"selector": {SERVICE: service.name()}, "ports": ports});
            object
        })
    }

    pub(super) fn ingress(&self, service: &Service) -> Option<Value> {
        let ingress = service.ingress.as_ref()?;
        let name = self.own(service.name());
        let port = ingress.port.or_else(|| service.tcp_ports().next())?;
        let backend = json!({"service": {"name": name, "port": {"number": port}}});
        let path =
            json!({"path": ingress.path.as_deref().unwrap_or("/"), "pathType": "Prefix", "backend": backend});
        let rule = |host: Option<&String>| json!({"host": host, "http": {"paths": [path]}});
        let any_host = ingress.hosts.is_empty().then_some(None);
        let rules: Vec<_> = ingress.hosts.iter().map(Some).chain(any_host).map(rule).collect();
        let tls = ingress
            .tls_secret_name
            .as_ref()
            .map(|secret| json!([{"hosts": ingress.hosts, "secretName": secret}]));

        let mut object = self.object("networking.k8s.io/v1", "Ingress", &name);
        object["metadata"]["annotations"] = json!(ingress.annotations);
        object["spec"] = json!({"ingressClassName": ingress.class_name, "rules": rules, "tls": tls});
        Some(object)
    }
}
