//! The environment variables of each container. The user's variables take precedence over the injected ones.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::{EnvVar, EnvVarSource, ObjectFieldSelector};
use windlass_api::service_group::{Discovery, ExtraContainer, Member, Port, Service, Workload};

use crate::Group;
use crate::names::variable_prefix;

impl Group<'_> {
    /// The variables of a service's main container.
    pub(crate) fn variables(&self, service: &Service) -> Vec<EnvVar> {
        let members =
            service.members.iter().enumerate().flat_map(|(number, member)| member_variables(number, member));
        let given = self.application.env.iter().chain(&service.program.env).cloned().chain(members);
        keep_last_of_each_name(self.injected(service).into_iter().chain(given).collect())
    }

    pub(crate) fn extra_container_variables(&self, service: &Service, extra: &ExtraContainer) -> Vec<EnvVar> {
        keep_last_of_each_name([self.injected(service), extra.program.env.clone()].concat())
    }

    /// A service gets its own address only as `SELF_HOST`. Its own name is avoided because some images, such as
    /// MySQL's, take `MYSQL_HOST` to mean another server.
    fn injected(&self, service: &Service) -> Vec<EnvVar> {
        let mut variables = address("SELF", self.host(service), &service.ports);
        if service.workload == Workload::StatefulSet {
            variables.push(member_number());
        }
        let mut visible = self.visible_to(service);
        visible.sort_unstable_by_key(|other| other.name());
        visible.dedup_by_key(|other| other.name());
        for other in visible {
            if other.name() != service.name() {
                variables.extend(address(&variable_prefix(other.name()), self.host(other), &other.ports));
            }
            for (number, member) in other.members.iter().enumerate() {
                let host = self.member_host(other, number);
                variables.extend(address(&variable_prefix(&member.name), host, &other.ports));
            }
        }
        variables
    }

    /// The services whose addresses are injected into this one. StatefulSets see each other without a dependency,
    /// because members that must find each other cannot all start first.
    pub(crate) fn visible_to(&self, service: &Service) -> Vec<&Service> {
        let all = self.application.services.iter();
        if self.application.discovery == Discovery::All {
            return all.collect();
        }
        let mut visible: Vec<_> = service
            .depends_on
            .iter()
            .filter_map(|dependency| self.services.get(&*dependency.name).copied())
            .collect();
        if service.workload == Workload::StatefulSet {
            visible.extend(all.filter(|other| other.workload == Workload::StatefulSet));
        }
        visible
    }
}

/// A member's variables with their `N<number>_` prefix. References between them are rewritten to the prefixed
/// names.
fn member_variables(number: usize, member: &Member) -> Vec<EnvVar> {
    let names: HashSet<_> = member.env.iter().map(|variable| &*variable.name).collect();
    let renamed = |rest: &str| match rest.split_once(')') {
        Some((name, _)) if names.contains(name) => format!("$(N{number}_{rest}"),
        _ => format!("$({rest}"),
    };
    let in_piece = |piece: &str| {
        let mut parts = piece.split("$(");
        parts.next().map(String::from).into_iter().chain(parts.map(renamed)).collect::<String>()
    };
    let numbered = member.env.iter().map(|variable| EnvVar {
        name: format!("N{number}_{}", variable.name),
        value: variable
            .value
            .as_ref()
            .map(|text| text.split("$$").map(in_piece).collect::<Vec<_>>().join("$$")),
        value_from: variable.value_from.clone(),
    });
    [variable(format!("N{number}_NAME"), &member.name)].into_iter().chain(numbered).collect()
}

fn address(prefix: &str, host: Option<String>, ports: &[Port]) -> Vec<EnvVar> {
    let Some(host) = host else { return Vec::new() };
    let first = ports.first().map(|port| variable(format!("{prefix}_PORT"), &port.port));
    let each =
        ports.iter().enumerate().map(|(index, port)| variable(format!("{prefix}_PORT{index}"), &port.port));
    [variable(format!("{prefix}_HOST"), &host)].into_iter().chain(first).chain(each).collect()
}

fn variable(name: String, value: &impl ToString) -> EnvVar {
    EnvVar { name, value: Some(value.to_string()), value_from: None }
}

fn member_number() -> EnvVar {
    let field_path = "metadata.labels['apps.kubernetes.io/pod-index']".to_owned();
    let field_ref = Some(ObjectFieldSelector { api_version: Some("v1".into()), field_path });
    let value_from = Some(EnvVarSource { field_ref, ..EnvVarSource::default() });
    EnvVar { name: "MEMBER_NUMBER".into(), value: None, value_from }
}

fn keep_last_of_each_name(variables: Vec<EnvVar>) -> Vec<EnvVar> {
    let mut seen = HashSet::new();
    let mut kept: Vec<_> =
        variables.into_iter().rev().filter(|variable| seen.insert(variable.name.clone())).collect();
    kept.reverse();
    kept
}
