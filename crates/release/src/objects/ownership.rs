//! Helm's marks of ownership, which decide what a release may change or delete.

use serde_json::Value;
use windlass_api::{Reason, ReconcileError};
use windlass_cluster::{Address, Object};

use crate::ReleaseName;
use crate::advice::TO_ADOPT;

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const NAME: &str = "meta.helm.sh/release-name";
const NAMESPACE: &str = "meta.helm.sh/release-namespace";
/// Two releases can share Helm's marks if their records are in different namespaces. This tells them apart.
pub(super) const STORAGE: &str = "windlass.dev/storage-namespace";
/// The release that has retained an object which lacks Helm's marks, such as a StatefulSet's claim.
pub(super) const RETAINED_BY: &str = "windlass.dev/retained-by";

/// Whose a live object is.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Ownership {
    Ours,
    /// This other release's.
    Other(String),
    Nobody,
}

impl Ownership {
    /// The refusal to touch an object that has this owner. It may yet be deleted or handed over.
    pub(crate) fn conflict(&self, address: &Address) -> ReconcileError {
        let whose = match self {
            Self::Other(release) => format!("belongs to the release {release}"),
            _ => "exists and belongs to no release".to_owned(),
        };
        ReconcileError::transient(Reason::OwnershipConflict, format!("{address} {whose}{TO_ADOPT}"))
    }
}

impl ReleaseName {
    pub(crate) fn ownership(&self, live: &Value) -> Ownership {
        let Some((name, namespace)) = live.annotation(NAME).zip(live.annotation(NAMESPACE)) else {
            return Ownership::Nobody;
        };
        // Other tools do not say where their records are.
        let storage = live.annotation(STORAGE).unwrap_or(&self.storage_namespace);
        if (name, namespace, storage) != (&self.name, &self.namespace, &self.storage_namespace) {
            Ownership::Other(format!("{}/{name}", live.annotation(STORAGE).unwrap_or(namespace)))
        } else if live.label(MANAGED_BY) == Some("Helm") {
            Ownership::Ours
        } else {
            Ownership::Nobody
        }
    }

    /// Whether an object that no record of ours lists is ours all the same.
    pub(crate) fn owns_beyond_doubt(&self, live: &Value) -> bool {
        self.ownership(live) == Ownership::Ours
            && live.annotation(STORAGE).unwrap_or(&self.namespace) == self.storage_namespace
    }

    /// Whether an object's metadata names this release as its owner, or as having retained it.
    pub(crate) fn could_have_retained(&self, live: &Value) -> bool {
        self.ownership(live) == Ownership::Ours || live.annotation(RETAINED_BY) == Some(&self.signature())
    }

    /// How our own annotations name this release.
    pub(crate) fn signature(&self) -> String {
        format!("{}/{}", self.storage_namespace, self.name)
    }

    /// Marks an object whose shape has been checked.
    pub(super) fn mark(&self, object: &mut Value) {
        let metadata = &mut object["metadata"];
        metadata["labels"][MANAGED_BY] = "Helm".into();
        metadata["annotations"][NAME] = self.name.as_str().into();
        metadata["annotations"][NAMESPACE] = self.namespace.as_str().into();
        if self.storage_namespace != self.namespace {
            metadata["annotations"][STORAGE] = self.storage_namespace.as_str().into();
        }
    }
}

/// Whether an object asks to outlive its release.
pub(crate) fn is_kept(live: &Value) -> bool {
    live.annotation("helm.sh/resource-policy")
        .is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn release(name: &str, storage: &str) -> ReleaseName {
        ReleaseName { name: name.into(), namespace: "shop".into(), storage_namespace: storage.into() }
    }

    fn marked_by(release: &ReleaseName) -> Value {
        let mut object = json!({});
        release.mark(&mut object);
        object
    }

    #[test]
    fn an_object_belongs_to_the_release_that_marked_it() {
        let web = release("web", "shop");

        assert_eq!(web.ownership(&marked_by(&web)), Ownership::Ours);
        assert_eq!(web.ownership(&marked_by(&release("api", "shop"))), Ownership::Other("shop/api".into()));
        assert_eq!(web.ownership(&json!({})), Ownership::Nobody);
    }

    #[test]
    fn namesakes_with_records_elsewhere_do_not_share_objects() {
        let here = release("web", "shop");
        let elsewhere = release("web", "ops");

        assert_eq!(here.ownership(&marked_by(&elsewhere)), Ownership::Other("ops/web".into()));
        assert!(!elsewhere.owns_beyond_doubt(&marked_by(&here)));
        assert!(elsewhere.owns_beyond_doubt(&marked_by(&elsewhere)));
    }
}
