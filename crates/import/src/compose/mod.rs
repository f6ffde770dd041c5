//! Converts Docker Compose files, following the Compose specification.

mod container;
mod env_file;
mod load;
mod ports;
mod service;
mod syntax;
mod variables;
mod volumes;

use std::path::Path;

use windlass_api::service_group::{Application, Service, Workload};

use self::load::Loader;
use self::volumes::Claims;
use super::field::Field;
use super::node::Node;
use super::{Diagnostic, ImportContext, common};

/// Returns the project's name, if it has one, and its services.
pub(super) fn convert(
    context: &ImportContext,
    path: &Path,
    documents: Vec<Node>,
) -> Result<(Option<String>, Application), Diagnostic> {
    let mut loader = Loader::new(context, path, &documents)?;
    let project = loader.project(path, documents)?;
    let root = Field::root(&project, &context.warnings);
    let all = root.entries_of("services")?;
    let names: Vec<_> = all.iter().map(|(name, _)| *name).collect();
    common::check_services(&root, &names, context.options)?;

    let profiles = loader.profiles();
    let mut sources = Vec::new();
    for (name, source) in all {
        if is_enabled(&source, &profiles)? {
            sources.push((name, source));
        }
    }
    let names: Vec<_> = sources.iter().map(|(name, _)| *name).collect();
    let mut services = Vec::new();
    for (name, source) in &sources {
        let depends_on = service::dependencies(source, &names)?;
        services.push(Service { depends_on, ..common::named(name, source)? });
    }
    service::find_jobs(&mut services);

    let mut claims = Claims::declared_in(&root)?;
    for (service, (name, source)) in services.iter_mut().zip(&sources) {
        service.program = container::program(name, source, &mut loader, context.options)?;
        service::fill_in(service, source)?;
        if service.workload != Workload::Job {
            service.ports = ports::of(source)?;
            // In Compose a service's name resolves to the container, so ports that are not listed are reachable
            // too.
            service.headless = !service.ports.is_empty();
            service.health_check = source.read("healthcheck", container::health_check)?;
        }
        service.volumes = claims.volumes(service, source)?;
    }
    let claims = claims.into_used();

    // Extension keys (`x-*`) only hold YAML anchors, so they need no warning.
    for (key, _) in project.entries().iter().filter(|(key, _)| key.starts_with("x-") || key == "name") {
        root.get(key).inspect(Field::mark_read);
    }
    root.report_unread(advice);
    Ok((loader.project_name(), Application { services, claims, ..Application::default() }))
}

fn is_enabled(source: &Field, wanted: &[String]) -> Result<bool, Diagnostic> {
    let profiles = source.items_of("profiles").iter().map(Field::text).collect::<Result<Vec<_>, _>>()?;
    let is_wanted = |profile: &&str| wanted.iter().any(|wanted| wanted == profile || wanted == "*");
    if profiles.iter().any(is_wanted) {
        return Ok(true);
    }
    let Some(first) = profiles.first() else { return Ok(true) };
    source.warn_unsupported(format!("it needs --profile {first}"));
    Ok(false)
}

/// The advice that accompanies the warning about a key that is not converted.
fn advice(key: &str) -> Option<&'static str> {
    Some(match key {
        "build" => "images are not built here",
        "configs" => "put the files in a ConfigMap, and add a volume with configMap",
        "secrets" => "put the files in a Secret, and add a volume with secret",
        "container_name" | "hostname" | "domainname" => "a service is reached by its own name only",
        "networks" => "all pods share one network, which a NetworkPolicy can divide",
        "network_mode" | "pid" | "ipc" | "uts" => {
            "a pod shares no namespace with its node or with another pod"
        }
        "privileged" => "if the cluster allows it, set securityContext.privileged",
        "sysctls" => "if the cluster allows them, set podSecurityContext.sysctls",
        "start_period" => "a pod that is starting has until the group's timeout to pass its check",
        "stop_signal" => "set STOPSIGNAL in the image",
        "logging" => "the cluster collects what containers print",
        "version" => "Compose ignores it too",
        _ => return None,
    })
}
