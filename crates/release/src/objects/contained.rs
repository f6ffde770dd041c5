//! What else would be deleted together with a Namespace or a CustomResourceDefinition.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;
use windlass_api::ReconcileError;
use windlass_cluster::{Apis, Object, Resource, Served};

use super::ownership::is_kept;
use super::{Key, ReleaseContext, defined_by, is_crd};
use crate::together;

/// The kinds whose objects only describe other objects, or are never stored.
const DERIVED: [(&str, &str); 6] = [
    ("", "Event"),
    ("events.k8s.io", "Event"),
    ("", "Endpoints"),
    ("", "Binding"),
    ("authorization.k8s.io", "LocalSubjectAccessReview"),
    ("metrics.k8s.io", "PodMetrics"),
];
/// The objects that Kubernetes or Istio creates in every namespace.
const DEFAULTS: [(&str, &str); 3] =
    [("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt"), ("ConfigMap", "istio-ca-root-cert")];

impl ReleaseContext {
    /// Why an uninstall must leave an object, if deleting it might delete objects that are not the release's. The
    /// `hooks` count as the release's, unless they hold data or are marked `keep`.
    pub(crate) async fn reason_to_leave(
        &self,
        live: &Value,
        hooks: &BTreeSet<Key>,
    ) -> Result<Option<String>, ReconcileError> {
        let is_namespace = (live.group(), live.kind()) == ("", "Namespace");
        if live.is_terminating() || !(is_namespace || is_crd(live)) {
            return Ok(None);
        }
        if is_namespace && self.policy.create_namespace && live.name() == self.name.namespace {
            return Ok(Some("createNamespace is set".into()));
        }
        let apis = self.cluster.discovery().current().await?;
        let kinds = if is_namespace {
            namespaced_kinds(&apis)
        } else {
            defined_by(live).next().map(|resource| vec![resource]).ok_or("it serves no version".to_owned())
        };
        let kinds = match kinds {
            Ok(kinds) => kinds,
            Err(why) => return Ok(Some(format!("its contents are not known: {why}"))),
        };
        let namespace = if is_namespace { live.name() } else { "" };
        let lists =
            together(kinds.iter().map(|kind| self.client.list_metadata(kind, namespace, "")).collect()).await;
        for (resource, list) in kinds.iter().zip(lists) {
            let list = match list {
                Ok(list) => list,
                Err(error) if matches!(error.code(), Some(404 | 405)) => continue,
                // A conversion webhook that has just been uninstalled gives a 500.
                Err(error) if matches!(error.code(), Some(403 | 500)) => {
                    return Ok(Some(format!("its objects of the kind {} cannot be listed", resource.kind)));
                }
                Err(error) => return Err(error.into()),
            };
            for object in list.items("/items") {
                let key = Key::of(&resource.at(object.namespace(), object.name()));
                let is_accounted_for = object.is_terminating()
                    || (hooks.contains(&key) && !key.holds_data() && !is_kept(object))
                    || (is_namespace && self.goes_with_namespace(&key, object, &apis));
                if !is_accounted_for {
                    return Ok(Some(format!("it holds {key}")));
                }
            }
        }
        Ok(None)
    }

    /// An object whose owners are all in the namespace needs no check of its own, since those owners are listed too or
    /// have been deleted.
    fn goes_with_namespace(&self, key: &Key, object: &Value, apis: &Apis) -> bool {
        let owners = object.items("/metadata/ownerReferences");
        let is_local = |owner: &Value| matches!(apis.preferred(owner.group(), owner.kind()), Served::Yes(resource) if resource.namespaced);
        let is_release_secret = (&*key.kind, &key.namespace) == ("Secret", &self.name.storage_namespace)
            && matches!(object.label("owner"), Some("helm" | "windlass"))
            && object.label("name") == Some(&self.name.name);
        is_release_secret
            || (key.group.is_empty() && DEFAULTS.contains(&(&key.kind, &key.name)))
            || (!owners.is_empty() && owners.iter().all(is_local))
    }
}

/// Fails if an API's server is down, since nobody then knows its kinds.
fn namespaced_kinds(apis: &Apis) -> Result<Vec<Arc<Resource>>, String> {
    let mut kinds = Vec::new();
    for name in apis.names() {
        if apis.exact(&name, "") == Served::Unknown && !name.contains("metrics.k8s.io/") {
            return Err(format!("the API {name} does not answer"));
        }
        let Some((api_version, kind)) = name.rsplit_once('/') else { continue };
        let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
        if let Served::Yes(resource) = apis.preferred(group, kind)
            && resource.namespaced
            && resource.api_version() == api_version
            && !DERIVED.contains(&(group, kind))
        {
            kinds.push(resource);
        }
    }
    Ok(kinds)
}
