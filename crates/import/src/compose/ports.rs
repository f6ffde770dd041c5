//! Converts `ports` and `expose`.

use std::ops::RangeInclusive;

use windlass_api::service_group::{Port, Protocol};

use crate::Diagnostic;
use crate::field::Field;

/// The limit that the ServiceGroup schema sets on a service's ports.
const MAX_PORTS: usize = 1000;
const NOT_PUBLISHED: &str =
    "it is not published outside the cluster: add an ingress, or use kubectl port-forward";

/// The container's ports, without duplicates and in the file's order.
pub(super) fn of(source: &Field) -> Result<Vec<Port>, Diagnostic> {
    let mut ports: Vec<Port> = Vec::new();
    for key in ["ports", "expose"] {
        for entry in source.items_of(key) {
            let (numbers, protocol) = if entry.is_mapping() { long(&entry)? } else { short(&entry)? };
            if ports.len() + numbers.len() > MAX_PORTS {
                entry.warn_unsupported(format!(
                    "a service lists up to {MAX_PORTS} ports, and is reached on others too"
                ));
                continue;
            }
            if key == "ports" {
                entry.warn(NOT_PUBLISHED);
            }
            for port in numbers.map(i32::from) {
                if !ports
                    .iter()
                    .any(|known| known.port == port && known.protocol.transport() == protocol.transport())
                {
                    ports.push(Port { port, protocol });
                }
            }
        }
    }
    Ok(ports)
}

/// `[[ADDRESS:]HOST:]CONTAINER[/PROTOCOL]`
fn short(entry: &Field) -> Result<(RangeInclusive<u16>, Protocol), Diagnostic> {
    let text = entry.text()?;
    let (mapping, protocol) = text.split_once('/').unwrap_or((text, "tcp"));
    Ok((range(mapping.rsplit(':').next().unwrap_or_default(), entry)?, transport(protocol, entry)?))
}

fn long(entry: &Field) -> Result<(RangeInclusive<u16>, Protocol), Diagnostic> {
    let numbers = range(entry.require("target")?.text()?, entry)?;
    let mut protocol = transport(entry.read("protocol", Field::text)?.unwrap_or("tcp"), entry)?;
    if let Some(carried) = entry.get("app_protocol").filter(|_| protocol == Protocol::Tcp) {
        match carried.text()?.to_ascii_lowercase().as_str() {
            "http" => protocol = Protocol::Http,
            "https" => protocol = Protocol::Https,
            "grpc" => protocol = Protocol::Grpc,
            _ => carried.warn_unsupported("only http, https and grpc are recognised"),
        }
    }
    // These keys are marked as read, because the warning that the port is not published covers them.
    for key in ["published", "host_ip", "mode"] {
        entry.get(key);
    }
    Ok((numbers, protocol))
}

fn range(text: &str, entry: &Field) -> Result<RangeInclusive<u16>, Diagnostic> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first), Ok(last)) if 0 < first && first <= last => Ok(first..=last),
        _ => Err(entry.diagnostic("expected a container port from 1 to 65535, or a range of them")),
    }
}

fn transport(text: &str, entry: &Field) -> Result<Protocol, Diagnostic> {
    match text.trim().to_ascii_lowercase().as_str() {
        "tcp" => Ok(Protocol::Tcp),
        "udp" => Ok(Protocol::Udp),
        "sctp" => Ok(Protocol::Sctp),
        _ => Err(entry.diagnostic("expected the protocol tcp, udp or sctp")),
    }
}
