//! Finding all that is wrong with a group, before anything is rendered.

mod fields;
mod problems;
mod service;
mod storage;
mod variables;

use std::collections::HashMap;

use windlass_api::service_group::{Application, Awaited, Service, ServiceStatus, Workload};

use self::problems::{At, Seen};
pub use self::problems::{Problem, Problems};
use crate::order::Graph;
use crate::{Group, namespace_of, syntax};

/// The largest number of services in one group.
pub const MAX_SERVICES: usize = 500;

impl<'a> Group<'a> {
    /// Checks the group `name` of the namespace `home`.
    pub fn check(name: &'a str, home: &str, application: &'a Application) -> Result<Self, Problems> {
        let Application { services, claims, .. } = application;
        let mut group = Self {
            name,
            namespace: namespace_of(name, home, application),
            application,
            services: services.iter().map(|service| (service.name(), service)).collect(),
            claims: claims.iter().map(|claim| (&*claim.name, claim)).collect(),
            order: Vec::new(),
        };
        let mut problems = Problems::default();
        group.check_name(home, &mut problems.at("metadata.name"));
        let spec = &mut problems.at("spec");
        if services.is_empty() || services.len() > MAX_SERVICES {
            spec.field("services").refuse(format!("a group has from 1 to {MAX_SERVICES} services"));
            return Err(problems);
        }
        fields::check_labels(&application.labels, &mut spec.field("labels"));
        group.check_claims(spec);
        group.check_service_names(spec);
        for (index, service) in services.iter().enumerate() {
            let at = &mut spec.item("services", index);
            service::check(service, at);
            group.check_volumes(service, at);
            group.check_dependencies(service, at);
        }
        group.check_variables(spec);
        let graph = Graph::of(services);
        for cycle in graph.cycles() {
            let names: Vec<_> = cycle.iter().map(|&index| services[index].name()).collect();
            let message = format!("the dependencies form a cycle: {}", names.join(" -> "));
            spec.item("services", cycle[0]).field("dependsOn").refuse(message);
        }
        let mut layered: Vec<_> = graph.layers().into_iter().zip(services).collect();
        layered.sort_unstable_by_key(|(layer, service)| (*layer, service.name()));
        group.order = layered.into_iter().map(|(_, service)| service).collect();
        problems.or(group)
    }

    fn check_name(&self, home: &str, at: &mut At) {
        at.require(syntax::is_label(self.name), || fields::not_a_label(self.name));
        if self.is_shared() {
            return;
        }
        for part in [home, self.name].into_iter().filter(|part| part.contains("--")) {
            at.refuse(format!(
                "a dedicated group's namespace is <namespace>--<group>, so {part:?} may not contain --"
            ));
        }
        fields::check_length("namespace", &self.namespace, syntax::MAX_LABEL_LENGTH, at);
    }

    /// Services and members share one set of names, since each name starts some variables.
    fn check_service_names(&self, spec: &mut At) {
        let mut seen = Seen::default();
        for (index, service) in self.application.services.iter().enumerate() {
            let at = &mut spec.item("services", index);
            self.check_service_name(service, &mut seen, &mut at.field("name"));
            for (number, member) in service.members.iter().enumerate() {
                check_prefix(&member.name, &mut seen, &mut at.item("members", number).field("name"));
            }
        }
    }

    fn check_service_name(&self, service: &'a Service, seen: &mut Seen<&'a str>, at: &mut At) {
        let name = service.name();
        if !check_prefix(name, seen, at) {
            return;
        }
        // A StatefulSet's pods have a label with its name and a hash.
        let longest = if service.workload == Workload::StatefulSet { 52 } else { syntax::MAX_LABEL_LENGTH };
        fields::check_length(&format!("{:?}", service.workload), &self.workload_name(service), longest, at);
        let own = self.own(name);
        at.require(own == name || !self.services.contains_key(&*own), || {
            format!("its Service would be named {own:?}, like another service of this group")
        });
    }

    fn check_dependencies(&self, service: &Service, at: &mut At) {
        let mut seen = Seen::default();
        for (index, dependency) in service.depends_on.iter().enumerate() {
            let at = &mut at.item("dependsOn", index);
            let name = &dependency.name;
            seen.once(name, &mut at.field("name"));
            match self.services.get(&**name) {
                None => at.field("name").refuse(format!("the group has no service {name:?}")),
                Some(other)
                    if other.workload != Workload::Job
                        && dependency.condition == Some(Awaited::Completed) =>
                {
                    at.field("condition").refuse(format!("{name:?} never completes, since it is not a Job"));
                }
                Some(_) => {}
            }
        }
    }
}

/// Says whether the name is fit to derive others from.
fn check_prefix<'a>(name: &'a str, seen: &mut Seen<&'a str>, at: &mut At) -> bool {
    seen.once(name, at);
    at.require(name != "self", || "\"self\" is reserved, for SELF_HOST and SELF_PORT".into());
    let is_fit = syntax::is_label(name) && name.starts_with(|first: char| first.is_ascii_lowercase());
    at.require(is_fit, || {
        format!(
            "{name:?} must be up to 63 lower-case letters, digits and inner hyphens, and start with a letter"
        )
    });
    is_fit
}

/// Refuses a spec that would give a running member another number, and with that another member's data.
pub fn renumbered_members(application: &Application, running: &[ServiceStatus]) -> Result<(), Problems> {
    let running: HashMap<_, _> = running.iter().map(|set| (&*set.name, &set.endpoint.members)).collect();
    let mut problems = Problems::default();
    for (index, set) in application.services.iter().enumerate() {
        let Some(before) = running.get(set.name()) else { continue };
        for (number, member) in set.members.iter().enumerate() {
            let Some(was) = before.iter().position(|name| *name == member.name) else { continue };
            problems.at("spec").item("services", index).item("members", number).require(was == number, || {
                let name = &member.name;
                format!("{name:?} is member {was} and cannot become {number}: add and remove members at the end")
            });
        }
    }
    problems.or(())
}
