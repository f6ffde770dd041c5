//! Every name that is derived from a spec.

use serde::Serialize;
use serde_json::json;
use sha2::{Digest, Sha256};
use windlass_api::service_group::{Application, Placement, Service, Volume, Workload};

use crate::Group;

/// The namespace that the services run in, for the group `name` in the namespace `home`.
pub fn namespace_of(name: &str, home: &str, application: &Application) -> String {
    match (application.placement, &application.target_namespace) {
        (Placement::Dedicated, _) => format!("{home}--{name}"),
        (Placement::Shared, Some(target)) => target.clone(),
        (Placement::Shared, None) => home.to_owned(),
    }
}

/// The SHA-256 of a part of a spec. It is a stored format: if it changed, every Job would run again.
pub fn digest(part: &impl Serialize) -> String {
    let mut tree = json!(part);
    tree.sort_all_objects();
    hex::encode(Sha256::digest(tree.to_string()))
}

/// What the variables with the address of a service or a member start with.
pub fn variable_prefix(name: &str) -> String {
    name.to_ascii_uppercase().replace('-', "_")
}

/// What the pod knows one of a service's volumes by. A claim that is mounted twice is still one volume, or a
/// kubelet would wait for ever for the second.
pub(crate) fn pod_volume(service: &Service, index: usize) -> String {
    let first = first_of_its_claim(service, index);
    let Volume { claim, name, .. } = &service.volumes[first];
    claim.clone().or_else(|| name.clone()).unwrap_or_else(|| format!("volume-{first}"))
}

/// The index of the first volume that has the same claim as this one, or its own if it has none.
pub(crate) fn first_of_its_claim(service: &Service, index: usize) -> usize {
    let claim = |at: usize| (&service.volumes[at].claim, &service.volumes[at].existing_claim);
    (0..index)
        .find(|&earlier| claim(earlier) == claim(index) && claim(index) != (&None, &None))
        .unwrap_or(index)
}

impl Group<'_> {
    pub(crate) fn is_shared(&self) -> bool {
        self.application.placement == Placement::Shared
    }

    /// The name of the group's own object for a service or a claim.
    pub(crate) fn own(&self, name: &str) -> String {
        if self.is_shared() { format!("{name}-{}", self.name) } else { name.to_owned() }
    }

    /// A Job's comes from its spec and not from its rendering, so that no upgrade of Windlass runs it again.
    pub(crate) fn workload_name(&self, service: &Service) -> String {
        let name = self.own(service.name());
        if service.workload != Workload::Job {
            return name;
        }
        format!("{name}-{}", &digest(&(service, &self.application.env))[..8])
    }

    /// A Job has none.
    pub(crate) fn host(&self, service: &Service) -> Option<String> {
        let domain = self.application.cluster_domain.as_deref().unwrap_or("cluster.local");
        let host = || format!("{}.{}.svc.{domain}", self.own(service.name()), self.namespace);
        (service.workload != Workload::Job).then(host)
    }

    pub(crate) fn member_host(&self, set: &Service, number: usize) -> Option<String> {
        Some(format!("{}-{number}.{}", self.own(set.name()), self.host(set)?))
    }

    /// As the StatefulSet's controller derives it from the template.
    pub(crate) fn member_claim(&self, claim: &str, set: &Service, number: usize) -> String {
        format!("{claim}-{}-{number}", self.own(set.name()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_digest_is_the_one_that_earlier_versions_stored() {
        let text = r#"{"services":[{"image":"nginx","name":"web","ports":[{"port":80}]}]}"#;
        let application: Application = serde_json::from_str(text).unwrap();

        assert_eq!(digest(&application), hex::encode(Sha256::digest(text)));
    }
}
