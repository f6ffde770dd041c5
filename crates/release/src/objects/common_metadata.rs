//! Metadata that the caller adds to a release's objects as they are sent. It never reaches the stored manifest.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use windlass_cluster::{Address, Object};

use super::ownership::is_kept;
use super::{Target, is_crd};
use crate::Owner;

/// What a release's objects, hooks and CRDs get besides Helm's ownership labels and annotations.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CommonMetadata {
    /// Labels for all of those objects, and for the release Secrets.
    pub labels: BTreeMap<String, String>,
    /// Whether the objects and the release Secrets get an owner reference. An object gets none if the garbage collector
    /// would not link it to the owner, if it asks to be kept, or if it is a CRD, which others may use too.
    pub owner_references: bool,
    /// Annotations for the objects that get no owner reference.
    pub unowned_annotations: BTreeMap<String, String>,
}

impl CommonMetadata {
    pub(super) fn apply_to(&self, Target { address, body, .. }: &mut Target, owner: &Owner) {
        let is_owned = self.may_own(address, owner) && !is_kept(body) && !is_crd(body);
        let metadata = &mut body["metadata"];
        self.label(metadata);
        if is_owned {
            add_owner_reference(metadata, owner);
        }
        for (key, value) in self.unowned_annotations.iter().filter(|_| !is_owned) {
            metadata["annotations"][key] = json!(value);
        }
    }

    pub(crate) fn apply_to_release_secret(&self, address: &Address, metadata: &mut Value, owner: &Owner) {
        self.label(metadata);
        if self.may_own(address, owner) {
            add_owner_reference(metadata, owner);
        } else if let Some(references) = metadata.get_mut("ownerReferences").and_then(Value::as_array_mut) {
            references.retain(|reference| reference["uid"] != owner.uid);
        }
    }

    /// Where this metadata is in an object, as the segments of JSON Pointers.
    pub(super) fn paths(&self) -> Vec<Vec<String>> {
        let labels = self.labels.keys().map(|key| vec!["metadata", "labels", key]);
        let annotations = self.unowned_annotations.keys().map(|key| vec!["metadata", "annotations", key]);
        let references = self.owner_references.then(|| vec!["metadata", "ownerReferences"]);
        let paths = labels.chain(annotations).chain(references);
        paths.map(|path| path.into_iter().map(String::from).collect()).collect()
    }

    fn label(&self, metadata: &mut Value) {
        for (key, value) in &self.labels {
            metadata["labels"][key] = json!(value);
        }
    }

    fn may_own(&self, address: &Address, owner: &Owner) -> bool {
        self.owner_references && ["", &address.namespace].contains(&&*owner.address.namespace)
    }
}

/// Adds an owner reference to those that are there. It is the controller reference only if the object has no other.
fn add_owner_reference(metadata: &mut Value, Owner { address, uid }: &Owner) {
    let mut references = metadata.items("/ownerReferences").to_vec();
    references
        .retain(|reference| reference["kind"] != address.resource.kind || reference["name"] != address.name);
    let is_controller = references.iter().all(|reference| reference["controller"] != true);
    references.push(json!({
        "apiVersion": address.resource.api_version(),
        "kind": address.resource.kind,
        "name": address.name,
        "uid": uid,
        "controller": is_controller,
        "blockOwnerDeletion": true,
    }));
    metadata["ownerReferences"] = references.into();
}
