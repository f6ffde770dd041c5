//! Where objects live in the API.

use std::fmt::{self, Write};
use std::sync::Arc;

use kube::api::{Api, ApiResource};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

/// Names come from charts, so one must never be able to add a path segment or a query.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');

pub(crate) fn escape(text: &str) -> impl fmt::Display + '_ {
    utf8_percent_encode(text, ESCAPED)
}

/// A kind, as one version of the API serves it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Resource {
    /// The API group; empty for the core group.
    pub group: String,
    /// The version.
    pub version: String,
    /// The kind.
    pub kind: String,
    /// The name in URLs.
    pub plural: String,
    /// Whether its objects live in namespaces.
    pub namespaced: bool,
}

impl Resource {
    /// The resource of a Rust type.
    pub fn of<K>() -> Arc<Self>
    where
        K: kube::Resource<DynamicType = (), Scope: 'static>,
    {
        Arc::new(Self {
            group: K::group(&()).into_owned(),
            version: K::version(&()).into_owned(),
            kind: K::kind(&()).into_owned(),
            plural: K::plural(&()).into_owned(),
            namespaced: std::any::TypeId::of::<K::Scope>()
                == std::any::TypeId::of::<kube::core::NamespaceResourceScope>(),
        })
    }

    /// What objects of this resource give as `apiVersion`.
    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.group, self.version) }
    }

    /// One object's address. The namespace is ignored for a cluster-scoped kind.
    pub fn at(self: &Arc<Self>, namespace: &str, name: &str) -> Address {
        let namespace = if self.namespaced { namespace } else { "" };
        Address { resource: Arc::clone(self), namespace: namespace.to_owned(), name: name.to_owned() }
    }

    /// The path of its objects in one namespace, or in all if that is empty.
    pub(crate) fn path(&self, namespace: &str) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        let mut path = format!("/{root}/{}", self.api_version());
        if self.namespaced && !namespace.is_empty() {
            let _ = write!(path, "/namespaces/{}", escape(namespace));
        }
        path + "/" + &self.plural
    }

    /// A `kube` API for its objects in one namespace, or in all if that is empty.
    pub fn api<K>(&self, client: kube::Client, namespace: &str) -> Api<K>
    where
        K: kube::Resource<DynamicType = ApiResource, Scope = kube::core::DynamicResourceScope>,
    {
        if self.namespaced && !namespace.is_empty() {
            Api::namespaced_with(client, namespace, &self.for_kube())
        } else {
            Api::all_with(client, &self.for_kube())
        }
    }

    pub(crate) fn for_kube(&self) -> ApiResource {
        ApiResource {
            group: self.group.clone(),
            version: self.version.clone(),
            api_version: self.api_version(),
            kind: self.kind.clone(),
            plural: self.plural.clone(),
        }
    }
}

/// Where one object lives.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    /// Its kind.
    pub resource: Arc<Resource>,
    /// Its namespace; empty if it is cluster-scoped.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

impl Address {
    pub(crate) fn path(&self) -> String {
        format!("{}/{}", self.resource.path(&self.namespace), escape(&self.name))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.resource.kind, self.namespace, self.name)
    }
}

/// The common fields of a Kubernetes object held as JSON. Text that is absent reads as empty.
pub trait Object {
    /// The text at a JSON Pointer.
    fn text(&self, pointer: &str) -> &str;
    /// The items of the list at a JSON Pointer.
    fn items(&self, pointer: &str) -> &[Value];
    /// A label's value.
    fn label(&self, key: &str) -> Option<&str>;
    /// An annotation's value.
    fn annotation(&self, key: &str) -> Option<&str>;

    /// Its kind.
    fn kind(&self) -> &str {
        self.text("/kind")
    }

    /// Its API group.
    fn group(&self) -> &str {
        self.text("/apiVersion").rsplit_once('/').map_or("", |(group, _)| group)
    }

    /// Its name.
    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    /// Its namespace.
    fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    /// Its UID.
    fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    /// Its resource version.
    fn version(&self) -> &str {
        self.text("/metadata/resourceVersion")
    }

    /// Whether it has been deleted and is waiting to go.
    fn is_terminating(&self) -> bool {
        !self.text("/metadata/deletionTimestamp").is_empty()
    }
}

impl Object for Value {
    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Secret;
    use k8s_openapi::api::rbac::v1::ClusterRole;

    use super::*;

    #[test]
    fn a_name_cannot_reach_another_path() {
        let address = Resource::of::<Secret>().at("a/../b", "c/status?dryRun=All");
        assert_eq!(address.path(), "/api/v1/namespaces/a%2F..%2Fb/secrets/c%2Fstatus%3FdryRun%3DAll");
    }

    #[test]
    fn a_cluster_scoped_object_has_no_namespace() {
        let address = Resource::of::<ClusterRole>().at("shop", "system:view");
        assert_eq!(address.path(), "/apis/rbac.authorization.k8s.io/v1/clusterroles/system:view");
        assert_eq!(address.to_string(), "ClusterRole system:view");
    }
}
