//! A resource that the operator manages, of any kind.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use windlass_api::annotations::{SUSPEND, is_on};
use windlass_api::decode::{DecodeError, decode, readable_part};
use windlass_api::member_cluster::ClusterRef;
use windlass_api::release::{Dependency, DependencyKind, Phase, State};
use windlass_api::{
    ChartOperator, ClusterUpgrade, GROUP, Identity, MemberCluster, Package, Release, Repository, ServiceGroup,
};
use windlass_cluster::{Address, Object, Resource};
use windlass_release::{Policy, ReleaseName};
use windlass_terms::{group, release};

use crate::{Error, Summary};

/// The kinds that commands work on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the resource types describe each")]
pub enum Kind {
    Release,
    ServiceGroup,
    Repository,
    MemberCluster,
    ChartOperator,
    ClusterUpgrade,
    Package,
    /// Any other, such as one that a ChartOperator serves.
    Other,
}

impl Kind {
    /// The kinds of `windlass.dev` that have a status.
    pub const OURS: &[Self] = &[
        Self::Release,
        Self::ServiceGroup,
        Self::Repository,
        Self::MemberCluster,
        Self::ChartOperator,
        Self::ClusterUpgrade,
        Self::Package,
    ];
    /// The kinds that stand for one release.
    pub const RELEASES: &[Self] = &[Self::Release, Self::ServiceGroup];

    /// The kind of a resource.
    pub fn of(resource: &Resource) -> Self {
        Self::named(&resource.group, &resource.kind)
    }

    pub(crate) fn named(group: &str, kind: &str) -> Self {
        let ours = Self::OURS.iter().find(|it| group == GROUP && format!("{it:?}") == kind);
        ours.copied().unwrap_or(Self::Other)
    }

    /// The kind's API resource. [`Other`](Self::Other) has none.
    pub fn resource(self) -> Option<Arc<Resource>> {
        Some(match self {
            Self::Release => Resource::of::<Release>(),
            Self::ServiceGroup => Resource::of::<ServiceGroup>(),
            Self::Repository => Resource::of::<Repository>(),
            Self::MemberCluster => Resource::of::<MemberCluster>(),
            Self::ChartOperator => Resource::of::<ChartOperator>(),
            Self::ClusterUpgrade => Resource::of::<ClusterUpgrade>(),
            Self::Package => Resource::of::<Package>(),
            Self::Other => return None,
        })
    }
}

/// A resource as it was last read. It is not masked.
#[derive(Clone)]
pub struct Subject {
    /// The resource's kind, namespace and name.
    pub address: Address,
    /// The whole object.
    pub object: Value,
}

impl Subject {
    /// The resource's kind.
    pub fn kind(&self) -> Kind {
        Kind::of(&self.address.resource)
    }

    /// The resource's state in one line.
    pub fn summary(&self) -> Summary {
        Summary::of(&self.object)
    }

    /// The release engine's state, which is empty for a kind that has no release.
    pub fn state(&self) -> State {
        State::deserialize(state_in(&self.object)).unwrap_or_default()
    }

    /// The newest revision that is not pending.
    pub(crate) fn settled_revision(&self) -> Option<u32> {
        self.state().history.iter().rfind(|entry| entry.phase != Phase::Pending).map(|entry| entry.revision)
    }

    /// Whether the resource has the suspend annotation, whether or not the operator has seen it yet.
    pub fn is_suspended(&self) -> bool {
        has_switch(&self.object, SUSPEND)
    }

    /// The releases and service groups that `spec.dependsOn` names.
    pub fn dependencies(&self) -> Vec<Address> {
        let named: Vec<Dependency> =
            Deserialize::deserialize(&self.object["spec"]["dependsOn"]).unwrap_or_default();
        let address = |Dependency { kind, name, namespace }| {
            let resource = match kind {
                Some(DependencyKind::Release) => Resource::of::<Release>(),
                Some(DependencyKind::ServiceGroup) => Resource::of::<ServiceGroup>(),
                None => Arc::clone(&self.address.resource),
            };
            resource.at(namespace.as_ref().unwrap_or(&self.address.namespace), &name)
        };
        named.into_iter().filter(|_| Kind::RELEASES.contains(&self.kind())).map(address).collect()
    }

    /// The identity that the resource acts as. For an instance, its ChartOperator decides that instead.
    pub fn identity(&self) -> Option<Identity> {
        Identity::of(&Deserialize::deserialize(&self.object["metadata"]).ok()?, self.service_account())
    }

    pub(crate) fn service_account(&self) -> Option<&str> {
        self.object["spec"]["serviceAccountName"].as_str().filter(|_| self.kind() != Kind::Other)
    }

    /// The MemberCluster that the release is installed on, if it is not on the hub.
    pub(crate) fn member(&self) -> Option<Address> {
        let ClusterRef { name, namespace } = Deserialize::deserialize(&self.object["spec"]["cluster"])
            .ok()
            .filter(|_| self.kind() != Kind::Other)?;
        Some(Resource::of::<MemberCluster>().at(namespace.as_ref().unwrap_or(&self.address.namespace), &name))
    }

    /// Decodes the resource as one of our types.
    pub fn typed<K: DeserializeOwned>(&self) -> Result<K, Error> {
        decode(&self.object).map_err(|error| self.undecodable(&error))
    }

    /// As [`typed`](Self::typed), without the fields that cannot be decoded. It serves only to show the resource.
    fn readable_part<K: DeserializeOwned>(&self) -> Result<K, Error> {
        readable_part(&self.object).map_or_else(|| self.typed(), Ok)
    }

    fn undecodable(&self, error: &DecodeError) -> Error {
        let kind = self.address.resource.kind.to_lowercase();
        let hint = format!("correct it; `kubectl explain {kind}.spec` describes its fields");
        Error::invalid(error.to_string()).within(&self.address).hint(hint)
    }

    /// The name and the policy of the resource's Helm release, if it has one.
    pub(crate) fn terms(&self) -> Result<Option<(ReleaseName, Policy)>, Error> {
        let usual = Policy::default();
        let namespace = &self.address.namespace;
        Ok(match (self.kind(), self.object.text("/status/releaseName")) {
            (Kind::Release, _) => {
                Some(self.readable_part().map(|it| (release::name(&it), release::policy(&it, usual)))?)
            }
            (Kind::ServiceGroup, _) => {
                Some(self.readable_part().map(|it| (group::name(&it), group::policy(&it, usual)))?)
            }
            (_, "") => None,
            (_, name) => Some((
                ReleaseName {
                    name: name.to_owned(),
                    namespace: namespace.clone(),
                    storage_namespace: namespace.clone(),
                },
                usual,
            )),
        })
    }
}

/// Where an object has the engine's state. An instance keeps it apart from the fields that others write.
pub(crate) fn state_in(object: &Value) -> &Value {
    if object.group() == GROUP { &object["status"] } else { &object["status"]["windlass"] }
}

/// One of an object's conditions.
pub(crate) fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    object.items("/status/conditions").iter().find(|condition| condition["type"] == kind)
}

/// Whether an annotation such as [`SUSPEND`] is on.
pub(crate) fn has_switch(object: &Value, switch: &str) -> bool {
    is_on(&Deserialize::deserialize(&object["metadata"]["annotations"]).unwrap_or_default(), switch)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_dependency_has_its_dependants_kind_and_namespace_unless_it_names_others() {
        let named = json!([{"name": "db"}, {"kind": "Release", "namespace": "infra", "name": "mesh"}]);
        let address = Resource::of::<ServiceGroup>().at("shop", "web");

        let found = Subject { address, object: json!({"spec": {"dependsOn": named}}) }.dependencies();

        let found: Vec<_> = found.iter().map(Address::to_string).collect();
        assert_eq!(found, ["ServiceGroup shop/db", "Release infra/mesh"]);
    }
}
