//! The deployed revision, for callers that show it.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;
use windlass_api::ReconcileError;
use windlass_api::annotations::LAST_APPLIED;
use windlass_bundle::{Bundle, Document};
use windlass_cluster::Object;
use windlass_task::blocking;

use crate::Secrets;
use crate::objects::{ReleaseContext, objects_in};
use crate::secrets::{MASK, escape_control_characters, is_secret, occurring_in};
use crate::storage::{ReleaseStorage, Status, StoredRelease};

/// A revision as its release Secret stores it, with every secret masked.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Snapshot {
    /// Its number.
    pub revision: u32,
    /// Its manifest.
    pub manifest: String,
    /// Its rendered `NOTES.txt`.
    pub notes: String,
    /// The user's values. A text that the masked manifest does not show may be a password, and is masked too.
    pub values: Value,
}

impl Snapshot {
    pub(crate) async fn of_deployed(
        context: &ReleaseContext,
        storage: &mut ReleaseStorage,
    ) -> Result<Option<Self>, ReconcileError> {
        storage.refresh(context).await?;
        let Some(revision) = storage.revisions(|status| status == Status::Deployed).pop() else {
            return Ok(None);
        };
        let Some(stored) = storage.read(context, revision).await? else { return Ok(None) };
        storage.evict();
        let mut secrets = Secrets::default();
        for name in [&*context.name.name, &context.name.namespace, stored.chart_name().0] {
            secrets.make_public(name);
        }
        // If the manifest cannot be parsed, its secrets are unknown, so none of it is shown.
        if objects_in(&stored, &mut secrets).await.is_err() {
            return Ok(Some(Self { revision, ..Self::default() }));
        }
        Ok(Some(blocking(move || Self::of(revision, &stored, &secrets)).await))
    }

    pub(crate) fn of(revision: u32, stored: &Arc<StoredRelease>, secrets: &Secrets) -> Self {
        let documents = Bundle::parse_manifest(&stored.manifest).unwrap_or_default();
        let manifest = documents.into_iter().flat_map(without_secret_data).collect();
        let manifest = escape_control_characters(
            &secrets.mask(&Bundle { manifest, ..Bundle::default() }.manifest_text()),
        );
        let mut values = stored.config.clone();
        mask_values("", &mut values, &manifest, secrets);
        Self {
            revision,
            manifest,
            notes: escape_control_characters(&secrets.mask(&stored.info.notes)),
            values,
        }
    }
}

/// Masking by text alone would miss data that is short, or is folded over several lines.
fn without_secret_data(document: Document) -> Vec<Document> {
    let mut objects = document.objects().unwrap_or_default();
    if !objects.iter().any(is_secret) {
        return vec![document];
    }
    for secret in objects.iter_mut().filter(|object| is_secret(object)) {
        for field in ["data", "stringData"] {
            match secret.get_mut(field) {
                Some(Value::Object(data)) => data.values_mut().for_each(|value| *value = MASK.into()),
                Some(Value::Null) | None => {}
                Some(other) => *other = MASK.into(),
            }
        }
        // kubectl's copy of the object holds all its data.
        if secret.annotation(LAST_APPLIED).is_some() {
            secret["metadata"]["annotations"][LAST_APPLIED] = MASK.into();
        }
    }
    objects.iter().map(|object| Document::from_object(&document.source, object)).collect()
}

/// Masks the values at a path, which is empty for all of them.
pub(crate) fn mask_values(path: &str, value: &mut Value, manifest: &str, secrets: &Secrets) {
    secrets.hide_credentials(path, value);
    let mut texts = Vec::new();
    collect_texts(value, &mut texts);
    let in_manifest = occurring_in(manifest, &texts).into_iter().map(String::from).collect();
    mask_leaves(value, &in_manifest, secrets);
}

fn collect_texts<'a>(value: &'a Value, texts: &mut Vec<&'a str>) {
    match value {
        Value::Object(fields) => fields.values().for_each(|field| collect_texts(field, texts)),
        Value::Array(items) => items.iter().for_each(|item| collect_texts(item, texts)),
        leaf => texts.extend(leaf.as_str()),
    }
}

fn mask_leaves(value: &mut Value, in_manifest: &BTreeSet<String>, secrets: &Secrets) {
    match value {
        Value::Object(fields) => {
            fields.values_mut().for_each(|field| mask_leaves(field, in_manifest, secrets));
            *fields =
                std::mem::take(fields).into_iter().map(|(key, field)| (secrets.mask(&key), field)).collect();
        }
        Value::Array(items) => items.iter_mut().for_each(|item| mask_leaves(item, in_manifest, secrets)),
        Value::String(text) if in_manifest.contains(text) => *text = secrets.mask(text),
        Value::Number(number) if !secrets.mask(&number.to_string()).contains(MASK) => {}
        Value::String(_) | Value::Number(_) => *value = MASK.into(),
        Value::Null | Value::Bool(_) => {}
    }
}
