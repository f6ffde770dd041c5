//! Keeping a release within its namespace and to certain kinds, whatever its identity may do.

use windlass_api::{Reason, ReconcileError};
use windlass_bundle::HookEvent;
use windlass_cluster::{Address, Resource};

use super::{Manifest, ReleaseContext};
use crate::storage::StoredRelease;

/// The limits on a release whose values come from someone with fewer rights than the release's identity. Values can
/// reach `tpl`, and so can write any object and look up any other.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Confinement {
    /// The namespaced kinds that the release may write and look up: `Deployment.apps`, `Service`, or `*` for all.
    pub kinds: Vec<String>,
}

impl Confinement {
    /// Fails unless a release in `home` may touch the objects of a resource in `namespace`.
    pub(crate) fn admit(
        &self,
        resource: &Resource,
        namespace: &str,
        home: &str,
    ) -> Result<(), ReconcileError> {
        let kind = format!("{}.{}", resource.kind, resource.group);
        let kind = kind.trim_end_matches('.');
        let problem = if !resource.namespaced || namespace != home {
            format!("the release is confined to the namespace {home}")
        } else if self.kinds.iter().any(|allowed| allowed == "*" || allowed.eq_ignore_ascii_case(kind)) {
            return Ok(());
        } else {
            format!("{kind} is not among the allowed kinds")
        };
        Err(ReconcileError::terminal(Reason::NotAllowed, problem))
    }
}

impl ReleaseContext {
    /// Checks the only limit on a revision that is ours already. Its kinds were allowed when it was made, and it must
    /// stay possible to repair, restore and uninstall it.
    pub(super) fn keep_within_namespace(&self, address: &Address) -> Result<(), ReconcileError> {
        let any_kind = self.policy.confinement.as_ref().map(|_| Confinement { kinds: vec!["*".into()] });
        self.confine(any_kind.as_ref(), address)
    }

    pub(crate) fn admit(&self, address: &Address) -> Result<(), ReconcileError> {
        self.confine(self.policy.confinement.as_ref(), address)
    }

    /// Checks the objects of a new render, and every hook that may ever run from it.
    pub(crate) fn admit_all(
        &self,
        stored: &StoredRelease,
        manifest: &Manifest,
    ) -> Result<(), ReconcileError> {
        manifest.targets.iter().try_for_each(|target| self.admit(&target.address))?;
        let events =
            stored.hooks.iter().flat_map(|hook| &hook.events).filter(|event| **event != HookEvent::Test);
        let mut seen = Vec::new();
        for &event in events.filter(|_| self.policy.confinement.is_some()) {
            if !seen.contains(&event) {
                seen.push(event);
                let steps = self.hooks_for(stored, event, "", &manifest.kinds)?;
                steps.iter().try_for_each(|step| self.admit(&step.target.address))?;
            }
        }
        Ok(())
    }

    fn confine(&self, bounds: Option<&Confinement>, address: &Address) -> Result<(), ReconcileError> {
        let Some(bounds) = bounds else { return Ok(()) };
        let admitted = bounds.admit(&address.resource, &address.namespace, &self.name.namespace);
        admitted.map_err(|error| error.within(address))
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::apps::v1::Deployment;
    use k8s_openapi::api::core::v1::{Node, Secret};

    use super::*;

    fn admits(kinds: &[&str], resource: &Resource, namespace: &str) -> bool {
        let kinds = kinds.iter().map(ToString::to_string).collect();
        Confinement { kinds }.admit(resource, namespace, "shop").is_ok()
    }

    #[test]
    fn a_kind_is_allowed_only_in_its_own_group() {
        assert!(admits(&["Deployment.apps"], &Resource::of::<Deployment>(), "shop"));
        assert!(admits(&["secret"], &Resource::of::<Secret>(), "shop"));
        assert!(!admits(&["Deployment"], &Resource::of::<Deployment>(), "shop"));
    }

    #[test]
    fn no_list_of_kinds_reaches_beyond_the_namespace() {
        assert!(admits(&["*"], &Resource::of::<Secret>(), "shop"));
        assert!(!admits(&["*"], &Resource::of::<Secret>(), "ops"));
        assert!(!admits(&["*"], &Resource::of::<Secret>(), ""));
        assert!(!admits(&["*", "Node"], &Resource::of::<Node>(), "shop"));
    }
}
