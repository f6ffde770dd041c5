//! A container's variables: its own, with `${env.NAME}` resolved, and those that Erda would have added.

use std::collections::{BTreeMap, HashSet};

use k8s_openapi::api::core::v1::{EnvVar, EnvVarSource, ObjectFieldSelector};
use windlass_api::service_group::Service;

use super::workspace::{self, Workspace};
use crate::Remark;
use crate::field::Field;
use crate::parts::{self, Amounts};
use windlass_services::variable_prefix;

/// Erda's limit.
const LONGEST_VALUE: usize = 20_000;
const DEEPEST: usize = 32;

/// Resolves the variables that a file gives.
struct Resolver<'a> {
    given: BTreeMap<&'a str, &'a Field<'a>>,
    resolved: BTreeMap<&'a str, String>,
}

/// Later entries of `given` win, and all of them over those that are `added`.
pub(super) fn variables<'a>(
    added: Vec<EnvVar>,
    given: impl IntoIterator<Item = &'a (&'a str, Field<'a>)>,
) -> Result<Vec<EnvVar>, Remark> {
    let given: BTreeMap<_, _> = given.into_iter().map(|(name, value)| (*name, value)).collect();
    let mut variables: Vec<_> =
        added.into_iter().filter(|it| !given.contains_key(it.name.as_str())).collect();
    let mut resolver = Resolver { given: given.clone(), resolved: BTreeMap::new() };
    for (name, field) in given {
        variables.push(parts::variable(name, resolver.resolve(name, field, 0)?));
    }
    Ok(variables)
}

impl<'a> Resolver<'a> {
    fn resolve(&mut self, name: &'a str, field: &Field, depth: usize) -> Result<String, Remark> {
        if let Some(value) = self.resolved.get(name) {
            return Ok(value.clone());
        }
        if depth == DEEPEST {
            return Err(field.remark(format!("${{env.…}} forms a cycle, or goes more than {DEEPEST} deep")));
        }
        let too_long = || field.remark(format!("a value may have {LONGEST_VALUE} bytes"));
        let mut inserted = 0;
        let value = workspace::fill(field.text()?, parts::literal, |reference, default| {
            let Some(other) = reference.strip_prefix("env.") else { return Ok(None) };
            let value = match (self.given.get_key_value(other), default) {
                (Some((&other, &field)), _) => self.resolve(other, field, depth + 1)?,
                (None, Some(default)) => parts::literal(default),
                (None, None) => {
                    field.warn(format!("the file does not set {other}, so it must be an injected variable"));
                    format!("$({other})")
                }
            };
            inserted += value.len();
            if inserted > LONGEST_VALUE { Err(too_long()) } else { Ok(Some(value)) }
        })?;
        if value.len() > LONGEST_VALUE {
            return Err(too_long());
        }
        self.resolved.insert(name, value.clone());
        Ok(value)
    }
}

/// What images that were built for Erda read, such as the memory to size a heap by.
pub(super) fn of_erda(workspace: Workspace, request: Amounts, limit: Amounts) -> Vec<EnvVar> {
    let mut variables = vec![
        parts::variable("IS_K8S", "true".to_owned()),
        parts::variable("DICE_WORKSPACE", workspace.names().1.to_owned()),
        of_pod("DICE_NAMESPACE", "metadata.namespace"),
        of_pod("POD_NAME", "metadata.name"),
        of_pod("POD_UUID", "metadata.uid"),
        of_pod("POD_IP", "status.podIP"),
        of_pod("HOST_IP", "status.hostIP"),
    ];
    for (suffix, Amounts { millicores, bytes }) in
        [("ORIGIN", request), ("REQUEST", request), ("LIMIT", limit)]
    {
        let cores = format!("{}.{:03}", millicores / 1000, millicores % 1000);
        let cores = cores.trim_end_matches('0').trim_end_matches('.').to_owned();
        variables.extend((millicores > 0).then(|| parts::variable(&format!("DICE_CPU_{suffix}"), cores)));
        variables.extend(
            (bytes > 0).then(|| parts::variable(&format!("DICE_MEM_{suffix}"), (bytes >> 20).to_string())),
        );
    }
    variables
}

fn of_pod(name: &str, field: &str) -> EnvVar {
    let field_ref = Some(ObjectFieldSelector { field_path: field.to_owned(), api_version: None });
    EnvVar {
        name: name.to_owned(),
        value: None,
        value_from: Some(EnvVarSource { field_ref, ..EnvVarSource::default() }),
    }
}

/// Adds `SELF_URL`, and for an endpoint the `BACKEND_URL` of its last dependency that has ports.
pub(super) fn add_urls(services: &mut [Service]) {
    let listening: HashSet<_> =
        services.iter().filter(|it| !it.ports.is_empty()).filter_map(|it| it.name.clone()).collect();
    for service in services {
        let is_endpoint = service.labels.get("IS_ENDPOINT").is_some_and(|value| value == "true");
        let backend = service.depends_on.iter().rfind(|it| is_endpoint && listening.contains(&it.name));
        let backend =
            backend.map(|it| ("BACKEND_URL", format!("$({0}_HOST):$({0}_PORT)", variable_prefix(&it.name))));
        let own =
            (!service.ports.is_empty()).then(|| ("SELF_URL", "http://$(SELF_HOST):$(SELF_PORT)".to_owned()));
        for (name, value) in backend.into_iter().chain(own) {
            if service.program.env.iter().all(|given| given.name != name) {
                service.program.env.insert(0, parts::variable(name, value));
            }
        }
    }
}
