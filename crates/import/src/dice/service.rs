//! Converts one service or job of a `dice.yml`.

use k8s_openapi::api::core::v1::NodeSelectorRequirement;
use windlass_api::Duration;
use windlass_api::service_group::{
    Claim, ContainerSpec, ExecCheck, ExtraContainer, HealthCheck, HttpCheck, Mesh, NodePlacement, Port,
    Protocol, Service, ServiceDependency, Spread, Strategy, Workload,
};

use super::{Workspace, environment, storage};
use crate::common::{self, Amounts};
use crate::field::Field;
use crate::{Diagnostic, Options};

/// Erda waits at least this many seconds before it restarts a container, whatever the check's `duration` is.
const MIN_RESTART_AFTER: u32 = 420;

pub(super) struct Converter<'a> {
    pub(super) options: &'a Options,
    /// The top-level variables, which every service gets.
    pub(super) envs: Vec<(&'a str, Field<'a>)>,
    pub(super) claims: Vec<Claim>,
}

impl Converter<'_> {
    pub(super) fn service(
        &mut self,
        name: &str,
        source: &Field,
        workload: Workload,
    ) -> Result<Service, Diagnostic> {
        let mut service = Service { workload, ..common::named(name, source)? };
        if let Some(deployments) = source.get("deployments") {
            deploy(&mut service, deployments.mapping()?)?;
        }
        if service.workload != Workload::Job {
            service.ports = source.items_of("ports").iter().map(port).collect::<Result<_, _>>()?;
            service.health_check = source.read("health_check", health_check)?.flatten();
            service.mesh = mesh(source)?;
        }
        service.program = self.main_program(name, source, service.health_check.as_ref())?;
        service.strategy = self.strategy(&service);
        for dependency in source.items_of("depends_on") {
            let name = common::service_name(dependency.text()?);
            service.depends_on.push(ServiceDependency { name, condition: None });
        }
        for (key, value) in source.entries_of("labels")? {
            common::add_label(&mut service, key, value.text()?, &value);
        }
        for line in source.items_of("hosts") {
            let text = line.text()?.trim();
            // A line without a name gets the invalid name `?`, so that `add_host` reports it.
            let (address, names) = text.split_once(char::is_whitespace).unwrap_or((text, "?"));
            names.split_whitespace().for_each(|name| common::add_host(&mut service, name, address, &line));
        }
        storage::add_volumes(&mut service, source, &mut self.claims)?;
        service.sidecars = extra_containers(&mut service, source.entries_of("sidecars")?, "sidecar-")?;
        service.init_containers = extra_containers(&mut service, source.entries_of("init")?, "")?;
        Ok(service)
    }

    fn main_program(
        &self,
        name: &str,
        source: &Field,
        check: Option<&HealthCheck>,
    ) -> Result<ContainerSpec, Diagnostic> {
        let (request, limit) = amounts(source)?;
        let mut added = environment::erda_variables(self.options.workspace, request, limit);
        let path = check.and_then(|check| check.http.as_ref()?.path.as_deref());
        added.extend(path.map(|path| common::variable("DICE_HTTP_HEALTHCHECK_PATH", common::literal(path))));
        let env = environment::variables(added, self.envs.iter().chain(&source.entries_of("envs")?))?;
        Ok(ContainerSpec { env, ..program(common::image(name, source, self.options)?, source)? })
    }

    fn strategy(&self, service: &Service) -> Option<Strategy> {
        let mut variables = service.program.env.iter();
        let forces_rolling = variables.any(|variable| {
            variable.name == "FORCE_BLUE_GREEN_DEPLOY" && variable.value.as_deref() == Some("true")
        });
        let is_pre_staging = matches!(self.options.workspace, Workspace::Development | Workspace::Test);
        (is_pre_staging && !forces_rolling && service.workload == Workload::Deployment)
            .then_some(Strategy::Recreate)
    }
}

fn program(image: String, source: &Field) -> Result<ContainerSpec, Diagnostic> {
    let script = source.read("cmd", Field::text)?.filter(|script| !script.trim().is_empty());
    let (request, limit) = amounts(source)?;
    let resources = common::resources(request, limit, source)?;
    Ok(ContainerSpec {
        image,
        command: script.map(common::shell_command).unwrap_or_default(),
        resources,
        ..ContainerSpec::default()
    })
}

/// Converts sidecars or init containers, sorted by name.
fn extra_containers(
    service: &mut Service,
    mut sources: Vec<(&str, Field)>,
    prefix: &str,
) -> Result<Vec<ExtraContainer>, Diagnostic> {
    sources.sort_by_key(|(name, _)| *name);
    let convert = |(name, source): (&str, Field)| {
        let name = common::dns_label(&format!("{prefix}{name}"));
        let env = environment::variables(Vec::new(), &source.entries_of("envs")?)?;
        let program = ContainerSpec { env, ..program(source.require("image")?.text()?.to_owned(), &source)? };
        Ok(ExtraContainer { volume_mounts: storage::share(service, &name, &source)?, name, program })
    };
    sources.into_iter().map(convert).collect()
}

/// The request and the limit, which are the same unless a maximum is given.
fn amounts(source: &Field) -> Result<(Amounts, Amounts), Diagnostic> {
    let mebibytes = |field: &Field| {
        common::scaled(field.text()?, f64::from(1 << 20))
            .ok_or_else(|| field.diagnostic("expected a number of MiB"))
    };
    let read = |cpu, memory, otherwise: Amounts| {
        let given = |key| source.at(&["resources", key]);
        Ok::<_, Diagnostic>(Amounts {
            millicores: given(cpu).as_ref().map_or(Ok(otherwise.millicores), common::millicores)?,
            bytes: given(memory).as_ref().map_or(Ok(otherwise.bytes), mebibytes)?,
        })
    };
    let request = read("cpu", "mem", Amounts::default())?;
    Ok((request, read("max_cpu", "max_mem", request)?))
}

fn deploy(service: &mut Service, deployments: &Field) -> Result<(), Diagnostic> {
    if let Some(workload) = deployments.get("workload") {
        match workload.text()?.to_ascii_lowercase().as_str() {
            "" | "stateless" => {}
            "per_node" => service.workload = Workload::DaemonSet,
            "job" => service.workload = Workload::Job,
            _ => return Err(workload.diagnostic("expected per_node or JOB")),
        }
    }
    if service.workload == Workload::Deployment {
        service.replicas = deployments.read("replicas", Field::number)?;
    }
    for (key, value) in deployments.entries_of("labels")? {
        common::add_label(service, key, value.text()?, &value);
    }
    let spread =
        deployments.read("policies", |policy| match policy.text()?.to_ascii_lowercase().as_str() {
            "shuffle" => Ok(Spread::Apart),
            "affinity" => Ok(Spread::Together),
            "unique" => Ok(Spread::Unique),
            _ => Err(policy.diagnostic("expected shuffle, affinity or unique")),
        })?;
    let selectors = deployments.entries_of("selectors")?;
    let match_expressions =
        selectors.iter().map(|(key, value)| selector(key, value)).collect::<Result<_, _>>()?;
    service.placement = NodePlacement { match_expressions, spread, ..NodePlacement::default() };
    Ok(())
}

/// Converts a node selector of the form `a OR b` or `NOT a`.
fn selector(key: &str, field: &Field) -> Result<NodeSelectorRequirement, Diagnostic> {
    let text = field.text()?.trim();
    let (operator, list) = text.strip_prefix("NOT ").map_or(("In", text), |list| ("NotIn", list));
    let values: Vec<_> = list.split(" OR ").map(|value| value.trim().to_owned()).collect();
    if !values.iter().all(|value| common::can_be_label(key, value)) {
        return Err(field.diagnostic("expected a node's label, with the value `a OR b` or `NOT a`"));
    }
    Ok(NodeSelectorRequirement { key: key.to_owned(), operator: operator.to_owned(), values: Some(values) })
}

fn port(entry: &Field) -> Result<Port, Diagnostic> {
    if !entry.is_mapping() {
        return Ok(Port { port: entry.number()?, protocol: Protocol::Tcp });
    }
    let upper =
        |key| Ok::<_, Diagnostic>(entry.read(key, Field::text)?.unwrap_or_default().to_ascii_uppercase());
    let protocol = match (upper("protocol")?.as_str(), upper("l4_protocol")?.as_str()) {
        ("UDP", _) | (_, "UDP") => Protocol::Udp,
        ("SCTP", _) | (_, "SCTP") => Protocol::Sctp,
        ("HTTP", _) => Protocol::Http,
        ("HTTPS", _) => Protocol::Https,
        ("GRPC", _) => Protocol::Grpc,
        ("TCP" | "", _) => Protocol::Tcp,
        _ => {
            entry.warn("its protocol is carried over as plain TCP");
            Protocol::Tcp
        }
    };
    Ok(Port { port: entry.require("port")?.number()?, protocol })
}

/// If there is both an HTTP check and a command, the HTTP check is used.
fn health_check(checks: &Field) -> Result<Option<HealthCheck>, Diagnostic> {
    let is_complete = |kind: &&str| match *kind {
        "http" => {
            checks.node.get(kind).is_some_and(|check| check.get("port").and(check.get("path")).is_some())
        }
        _ => checks.node.get(kind).is_some_and(|check| check.get("cmd").is_some()),
    };
    checks.mapping()?;
    let Some(kind) = ["http", "exec"].into_iter().find(is_complete) else { return Ok(None) };
    let source = checks.require(kind)?;
    let seconds = |count: u32| Some(Duration(std::time::Duration::from_secs(count.into())));
    let restart_after = source.read("duration", Field::number)?.unwrap_or(0).max(MIN_RESTART_AFTER);
    let mut check =
        HealthCheck { timeout: seconds(10), restart_after: seconds(restart_after), ..HealthCheck::default() };
    if kind == "http" {
        let path = source.read("path", Field::text)?.map(str::to_owned);
        check.http = Some(HttpCheck { path, port: source.read("port", Field::number)? });
    } else {
        check.exec = Some(ExecCheck { command: common::shell_command(source.require("cmd")?.text()?) });
    }
    Ok(Some(check))
}

fn mesh(source: &Field) -> Result<Option<Mesh>, Diagnostic> {
    if !source.is_true("mesh_enable")? {
        return Ok(None);
    }
    let mode = source.at(&["traffic_security", "mode"]);
    match mode.as_ref().map(Field::text).transpose()? {
        None | Some("") => Ok(Some(Mesh { mutual_tls: false })),
        Some("https") => Ok(Some(Mesh { mutual_tls: true })),
        Some(_) => Err(source.diagnostic("traffic_security.mode must be https, or empty")),
    }
}
