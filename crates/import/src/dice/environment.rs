//! Converts a container's environment variables, resolves `${env.NAME}`, and adds those that Erda would inject.

use std::collections::{BTreeMap, HashSet};

use k8s_openapi::api::core::v1::{EnvVar, EnvVarSource, ObjectFieldSelector};
use windlass_api::service_group::Service;
use windlass_services::variable_prefix;

use super::workspace::{self, Workspace};
use crate::Diagnostic;
use crate::common::{self, Amounts};
use crate::field::Field;

/// Erda's limit on the length of a value.
const MAX_VALUE_BYTES: usize = 20_000;
const MAX_DEPTH: usize = 32;

/// Resolves references between the variables of a file.
struct Resolver<'a> {
    given: BTreeMap<&'a str, &'a Field<'a>>,
    resolved: BTreeMap<&'a str, String>,
}

/// Later entries of `given` take precedence over earlier ones, and all of them over those in `added`.
pub(super) fn variables<'a>(
    added: Vec<EnvVar>,
    given: impl IntoIterator<Item = &'a (&'a str, Field<'a>)>,
) -> Result<Vec<EnvVar>, Diagnostic> {
    let given: BTreeMap<_, _> = given.into_iter().map(|(name, value)| (*name, value)).collect();
    let mut variables: Vec<_> =
        added.into_iter().filter(|variable| !given.contains_key(variable.name.as_str())).collect();
    let mut resolver = Resolver { given: given.clone(), resolved: BTreeMap::new() };
    for (name, field) in given {
        variables.push(common::variable(name, resolver.resolve(name, field, 0)?));
    }
    Ok(variables)
}

impl<'a> Resolver<'a> {
    fn resolve(&mut self, name: &'a str, field: &Field, depth: usize) -> Result<String, Diagnostic> {
        if let Some(value) = self.resolved.get(name) {
            return Ok(value.clone());
        }
        if depth == MAX_DEPTH {
            return Err(
                field.diagnostic(format!("${{env.…}} forms a cycle, or goes more than {MAX_DEPTH} deep"))
            );
        }
        let too_long = || field.diagnostic(format!("a value may have {MAX_VALUE_BYTES} bytes"));
        let mut inserted = 0;
        let value = workspace::fill(field.text()?, common::literal, |reference, default| {
            let Some(other) = reference.strip_prefix("env.") else { return Ok(None) };
            let value = match (self.given.get_key_value(other), default) {
                (Some((&other, &field)), _) => self.resolve(other, field, depth + 1)?,
                (None, Some(default)) => common::literal(default),
                (None, None) => {
                    field.warn(format!("the file does not set {other}, so it must be an injected variable"));
                    format!("$({other})")
                }
            };
            inserted += value.len();
            if inserted > MAX_VALUE_BYTES { Err(too_long()) } else { Ok(Some(value)) }
        })?;
        if value.len() > MAX_VALUE_BYTES {
            return Err(too_long());
        }
        self.resolved.insert(name, value.clone());
        Ok(value)
    }
}

/// The variables that images built for Erda read, for example to size a heap by the memory limit.
pub(super) fn erda_variables(workspace: Workspace, request: Amounts, limit: Amounts) -> Vec<EnvVar> {
    let mut variables = vec![
        common::variable("IS_K8S", "true".to_owned()),
        common::variable("DICE_WORKSPACE", workspace.names().1.to_owned()),
        field_ref("DICE_NAMESPACE", "metadata.namespace"),
        field_ref("POD_NAME", "metadata.name"),
        field_ref("POD_UUID", "metadata.uid"),
        field_ref("POD_IP", "status.podIP"),
        field_ref("HOST_IP", "status.hostIP"),
    ];
    for (suffix, Amounts { millicores, bytes }) in
        [("ORIGIN", request), ("REQUEST", request), ("LIMIT", limit)]
    {
        let cores = format!("{}.{:03}", millicores / 1000, millicores % 1000);
        let cores = cores.trim_end_matches('0').trim_end_matches('.').to_owned();
        variables.extend((millicores > 0).then(|| common::variable(&format!("DICE_CPU_{suffix}"), cores)));
        variables.extend(
            (bytes > 0).then(|| common::variable(&format!("DICE_MEM_{suffix}"), (bytes >> 20).to_string())),
        );
    }
    variables
}

fn field_ref(name: &str, field: &str) -> EnvVar {
    let field_ref = Some(ObjectFieldSelector { field_path: field.to_owned(), api_version: None });
    EnvVar {
        name: name.to_owned(),
        value: None,
        value_from: Some(EnvVarSource { field_ref, ..EnvVarSource::default() }),
    }
}

/// Adds `SELF_URL`. An endpoint service also gets `BACKEND_URL`, which points to its last dependency that has
/// ports.
pub(super) fn add_urls(services: &mut [Service]) {
    let listening: HashSet<_> = services
        .iter()
        .filter(|service| !service.ports.is_empty())
        .filter_map(|service| service.name.clone())
        .collect();
    for service in services {
        let is_endpoint = service.labels.get("IS_ENDPOINT").is_some_and(|value| value == "true");
        let backend =
            service.depends_on.iter().rfind(|dependency| is_endpoint && listening.contains(&dependency.name));
        let backend = backend.map(|dependency| {
            ("BACKEND_URL", format!("$({0}_HOST):$({0}_PORT)", variable_prefix(&dependency.name)))
        });
        let own =
            (!service.ports.is_empty()).then(|| ("SELF_URL", "http://$(SELF_HOST):$(SELF_PORT)".to_owned()));
        for (name, value) in backend.into_iter().chain(own) {
            if service.program.env.iter().all(|given| given.name != name) {
                service.program.env.insert(0, common::variable(name, value));
            }
        }
    }
}
