//! Marks of the caller's own. They are added to objects as those are sent, and never reach the stored manifest.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use windlass_cluster::{Address, Object};

use super::ownership::is_kept;
use super::{Target, is_crd};
use crate::Owner;

/// What a release's objects, hooks and CRDs are marked with, besides Helm's marks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CommonMetadata {
    /// Labels for all of them, and for the records.
    pub labels: BTreeMap<String, String>,
    /// Whether they, and the records, get an owner reference. None is given to an object that the garbage
    /// collector would not link to the owner, that asks to be kept, or that is a CRD, which others may use too.
    pub owner_references: bool,
    /// Annotations for those that get no owner reference.
    pub unowned_annotations: BTreeMap<String, String>,
}

impl CommonMetadata {
    pub(super) fn mark(&self, Target { address, body }: &mut Target, owner: &Owner) {
        let is_owned = self.may_own(address, owner) && !is_kept(body) && !is_crd(body);
        let metadata = &mut body["metadata"];
        self.label(metadata);
        if is_owned {
            refer(metadata, owner);
        }
        for (key, value) in self.unowned_annotations.iter().filter(|_| !is_owned) {
            metadata["annotations"][key] = json!(value);
        }
    }

    pub(crate) fn mark_record(&self, address: &Address, metadata: &mut Value, owner: &Owner) {
        self.label(metadata);
        if self.may_own(address, owner) {
            refer(metadata, owner);
        } else if let Some(references) = metadata.get_mut("ownerReferences").and_then(Value::as_array_mut) {
            references.retain(|it| it["uid"] != owner.uid);
        }
    }

    /// Where the marks are in an object, as the segments of JSON Pointers.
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

/// Keeps the references that are there. An object can have only one controller.
fn refer(metadata: &mut Value, Owner { address, uid }: &Owner) {
    let mut references = metadata.items("/ownerReferences").to_vec();
    references.retain(|it| it["kind"] != address.resource.kind || it["name"] != address.name);
    let is_controller = references.iter().all(|it| it["controller"] != true);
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
