//! Converts Erda's `dice.yml`.

mod environment;
mod service;
mod storage;
mod workspace;

use std::path::Path;

use windlass_api::service_group::{Application, Discovery, Workload};

use self::service::Converter;
pub use self::workspace::Workspace;
use super::field::Field;
use super::node::Node;
use super::{Diagnostic, ImportContext, common};

/// Whether a file has one of Erda's file names, or a key that Compose does not have.
pub(super) fn is_recognised(path: &Path, documents: &[Node]) -> bool {
    const OF_FILES: [&str; 6] = ["envs", "meta", "jobs", "addons", "environments", "values"];
    const OF_SERVICES: [&str; 6] = ["envs", "cmd", "deployments", "resources", "health_check", "binds"];
    let has_any = |node: &Node, keys: [&str; 6]| keys.iter().any(|key| node.get(key).is_some());
    let mut services =
        documents.iter().filter_map(|document| document.get("services")).flat_map(Node::entries);
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    // A Compose file with one misplaced key must not be mistaken for a `dice.yml`.
    let is_compose =
        services.clone().any(|(_, service)| service.get("build").or(service.get("environment")).is_some());
    matches!(stem.rsplit('.').next(), Some("dice" | "erda"))
        || (!is_compose
            && (documents.iter().any(|document| has_any(document, OF_FILES))
                || services.any(|(_, service)| has_any(service, OF_SERVICES))))
}

pub(super) fn convert(context: &ImportContext, documents: Vec<Node>) -> Result<Application, Diagnostic> {
    let mut documents = documents.into_iter();
    let Some(mut file) = documents.next() else { return Ok(Application::default()) };
    if let Some(second) = documents.next() {
        return Err(second.diagnostic("a dice.yml holds one document"));
    }
    context.options.workspace.apply(&mut file, &context.warnings)?;
    let root = Field::root(&file, &context.warnings);
    let services = root.entries_of("services")?;
    let jobs = root.entries_of("jobs")?;
    let names: Vec<_> = services.iter().chain(&jobs).map(|(name, _)| *name).collect();
    common::check_services(&root, &names, context.options)?;
    if let Some(version) = root.get("version")
        && !matches!(version.text()?, "2" | "2.0")
    {
        version.warn("it is read as version 2.0");
    }

    let mut application = Application::default();
    for (key, value) in root.entries_of("meta")? {
        match (key, value.text()?) {
            ("SERVICE_DISCOVERY_MODE", "GLOBAL") => application.discovery = Discovery::All,
            ("SERVICE_DISCOVERY_MODE", "DEPEND") => {}
            ("SERVICE_DISCOVERY_MODE", _) => return Err(value.diagnostic("expected DEPEND or GLOBAL")),
            (key, text) if common::can_be_label(key, text) => {
                application.labels.insert(key.into(), text.into());
            }
            _ => value.warn_unsupported("it cannot be a label in Kubernetes"),
        }
    }
    let mut converter =
        Converter { options: context.options, envs: root.entries_of("envs")?, claims: Vec::new() };
    for (sources, workload) in [(services, Workload::Deployment), (jobs, Workload::Job)] {
        for (name, source) in sources {
            application.services.push(converter.service(name, &source, workload)?);
        }
    }
    application.claims = converter.claims;
    environment::add_urls(&mut application.services);
    for (_, addon) in root.entries_of("addons")? {
        addon.warn_unsupported("install it as a Release, and give its address to the services in env");
    }
    root.report_unread(advice);
    Ok(application)
}

/// The advice that accompanies the warning about a key that is not converted.
fn advice(key: &str) -> Option<&'static str> {
    Some(match key {
        "expose" | "endpoints" => "add an ingress with the host names that you want",
        "image_username" | "image_password" => "put them in a pull Secret, and name it in imagePullSecrets",
        "disk" | "network" => "Erda does not act on it either",
        "development" | "test" | "staging" | "production" => "it is for another --workspace",
        _ => return None,
    })
}
