//! Checks environment variables and `$(NAME)` references. The kubelet would silently leave a bad reference
//! unexpanded.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::EnvVar;
use serde_json::json;
use windlass_api::service_group::{ContainerSpec, Service};

use super::{Duplicates, FieldCheck};
use crate::Group;

/// Common and injected variables are repeated in many containers, so a small spec could render to a huge manifest.
const MAX_REPEATED_BYTES: usize = 32 << 20;
/// The approximate size of one injected variable in a manifest.
const BYTES_PER_ADDRESS: usize = 100;

impl Group<'_> {
    pub(super) fn check_variables(&self, spec: &mut FieldCheck) {
        check_list(&self.application.env, spec);
        let is_small = self.repeated_bytes() <= MAX_REPEATED_BYTES;
        spec.require(is_small, || {
            let most = MAX_REPEATED_BYTES >> 20;
            format!(
                "the common and injected variables and labels of all containers may take {most} MiB together"
            )
        });
        for (index, service) in self.application.services.iter().enumerate() {
            let at = &mut spec.item("services", index);
            check_list(&service.program.env, at);
            for (number, member) in service.members.iter().enumerate() {
                check_list(&member.env, &mut at.item("members", number));
            }
            if is_small {
                check_references(&service.program, &self.variables(service), at);
            }
            for (list, index, extra) in service.extra_containers() {
                let at = &mut at.item(list, index);
                check_list(&extra.program.env, at);
                if is_small {
                    check_references(&extra.program, &self.extra_container_variables(service, extra), at);
                }
            }
        }
    }

    fn repeated_bytes(&self) -> usize {
        let common = json!([self.application.env, self.application.labels]).to_string().len();
        let addresses = |other: &Service| (other.members.len() + 1) * (other.ports.len() + 2);
        let of_service = |service: &Service| {
            let injected: usize = self.visible_to(service).into_iter().chain([service]).map(addresses).sum();
            (injected * BYTES_PER_ADDRESS)
                .saturating_mul(service.extra_containers().count() + 1)
                .saturating_add(common)
        };
        self.application.services.iter().map(of_service).fold(0, usize::saturating_add)
    }
}

fn check_list(variables: &[EnvVar], at: &mut FieldCheck) {
    let mut seen = Duplicates::default();
    for (index, EnvVar { name, value, value_from }) in variables.iter().enumerate() {
        let at = &mut at.item("env", index);
        at.at_most_one(&[("value", value.is_some()), ("valueFrom", value_from.is_some())]);
        // The name is not quoted, because the most likely mistake is `NAME=value`, and the value may be a secret.
        if name.is_empty() || name.contains(|c| c == '=' || !matches!(c, ' '..='~')) {
            at.field("name").refuse("it must be printable ASCII without =");
        } else {
            seen.once(name, &mut at.field("name"));
        }
    }
}

/// Refuses only references that are clearly mistakes. Other names may come from `envFrom`, or be meant for a shell.
fn check_references(program: &ContainerSpec, variables: &[EnvVar], at: &mut FieldCheck) {
    if !program.env_from.is_empty() {
        return;
    }
    let all: HashSet<_> = variables.iter().map(|variable| &*variable.name).collect();
    let is_unknown_address = |name: &str| {
        !all.contains(name)
            && !name.starts_with("KUBERNETES_")
            && (name.ends_with("_HOST")
                || name.trim_end_matches(|c: char| c.is_ascii_digit()).ends_with("_PORT"))
    };
    let unknown =
        |name| format!("$({name}) is not the address of a dependency or a member, nor another variable");
    let mut earlier = HashSet::new();
    for EnvVar { name, value, .. } in variables {
        for used in references(value.as_deref().unwrap_or_default()).filter(|used| !earlier.contains(used)) {
            if all.contains(used) {
                at.field("env").refuse(format!("{name} uses $({used}), which is not set before it"));
            } else if is_unknown_address(used) {
                at.field("env").refuse(format!("in {name}, {}", unknown(used)));
            }
        }
        earlier.insert(&**name);
    }
    for (list, words) in [("command", &program.command), ("args", &program.args)] {
        for (index, word) in words.iter().enumerate() {
            for used in references(word).filter(|used| is_unknown_address(used)) {
                at.item(list, index).refuse(unknown(used));
            }
        }
    }
}

/// The variable names that `$(…)` refers to. The kubelet reads `$$` as an escaped dollar sign.
fn references(text: &str) -> impl Iterator<Item = &str> {
    let openings = text.split("$$").flat_map(|piece| piece.split("$(").skip(1));
    let names = openings.filter_map(|rest| Some(rest.split_once(')')?.0));
    names.filter(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_are_found_as_a_kubelet_finds_them() {
        let found: Vec<_> = references("$(A):$(B) $$(ESCAPED) $$$(C) $(ls -l) ${SHELL} $(OPEN").collect();
        assert_eq!(found, ["A", "B", "C"]);
    }
}
