//! Helm storage: one release Secret for each revision.

mod chart_difference;
pub(crate) mod chunks;
pub(crate) mod codec;
mod contents;
mod gzip;
mod payload;
mod release_storage;
mod stored_chart;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};
use windlass_api::release::{Origin, Retained};
use windlass_api::{Reason, ReconcileError};
use windlass_bundle::{Bundle, DeletePolicy, Document, Hook, HookEvent, OutputLogPolicy};
use windlass_cluster::Object;

pub use self::contents::StoredContents;
pub use self::payload::RevisionPayload;
pub(crate) use self::release_storage::{PackedRelease, ReleaseSecret, ReleaseStorage};
use self::stored_chart::StoredChart;
use crate::digest::Digest;
use crate::render::LookupResult;

/// The chart's version and the user's values, unmasked, from a release Secret that is not chunked.
pub fn made_from(secret: &Value) -> Option<(String, Map<String, Value>)> {
    let stored: StoredRelease = codec::decompress(&codec::release_bytes(secret)?)?;
    Some((stored.chart_name().1.to_owned(), stored.config.as_object().cloned().unwrap_or_default()))
}

/// One revision, as Helm stores it. Fields that are not known here are kept.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StoredRelease {
    pub(crate) name: String,
    pub(crate) namespace: String,
    #[serde(rename = "version")]
    pub(crate) revision: u32,
    pub(crate) info: Info,
    #[serde(skip_serializing_if = "StoredChart::is_absent")]
    pub(crate) chart: StoredChart,
    /// The user's values.
    pub(crate) config: Value,
    pub(crate) manifest: String,
    #[serde(deserialize_with = "or_default")]
    pub(crate) hooks: Vec<StoredHook>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) apply_method: Option<String>,
    /// This is a JSON field rather than labels, since Helm would copy labels into its own next revision.
    #[serde(rename = "windlass", skip_serializing_if = "Option::is_none")]
    pub(crate) windlass: Option<WindlassMetadata>,
    #[serde(flatten)]
    pub(crate) unknown: Map<String, Value>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Info {
    /// Helm 3 and Helm 4 spell an unset time differently, so times are passed on as they are.
    pub(crate) first_deployed: Value,
    pub(crate) last_deployed: Value,
    pub(crate) description: String,
    pub(crate) status: Status,
    pub(crate) notes: String,
    #[serde(flatten)]
    pub(crate) unknown: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Status {
    PendingInstall,
    PendingUpgrade,
    PendingRollback,
    Deployed,
    Superseded,
    Failed,
    Uninstalling,
    Uninstalled,
    #[default]
    #[serde(other)]
    Unknown,
}

impl Status {
    pub(crate) fn is_pending(self) -> bool {
        matches!(self, Self::PendingInstall | Self::PendingUpgrade | Self::PendingRollback)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StoredHook {
    pub(crate) name: String,
    pub(crate) kind: String,
    pub(crate) path: String,
    pub(crate) manifest: String,
    #[serde(deserialize_with = "or_default")]
    pub(crate) events: Vec<HookEvent>,
    pub(crate) weight: i64,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub(crate) delete_policies: Vec<DeletePolicy>,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub(crate) output_log_policies: Vec<OutputLogPolicy>,
    pub(crate) last_run: Value,
}

impl From<&Hook> for StoredHook {
    fn from(hook: &Hook) -> Self {
        Self {
            name: hook.name.clone(),
            kind: hook.document.kind.clone(),
            path: hook.document.source.clone(),
            manifest: hook.document.text.clone(),
            events: hook.events.clone(),
            weight: hook.weight,
            delete_policies: hook.delete_policies.clone(),
            output_log_policies: hook.output_log_policies.clone(),
            last_run: json!({"phase": ""}),
        }
    }
}

impl StoredHook {
    pub(crate) fn objects(&self) -> Result<Vec<Value>, ReconcileError> {
        objects_of(&[Document {
            source: self.path.clone(),
            text: self.manifest.clone(),
            kind: self.kind.clone(),
        }])
    }
}

/// What Windlass adds to a stored release. It is not authenticated, so it can delay an action but must never trigger
/// one.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct WindlassMetadata {
    /// The salted digest of the inputs that the manifest was made from.
    pub(crate) inputs: Option<String>,
    pub(crate) writer: Option<Writer>,
    /// Why the revision failed.
    #[serde(rename = "fault", skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<ReconcileError>,
    /// Secret values that show in the manifest, to be masked long after their Secret has changed or gone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) secrets: Vec<String>,
    /// The results of the render's `lookup` calls.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) lookups: Vec<LookupResult>,
    /// A copy of the list in status, for a resource that adopts the release.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) retained: Vec<Retained>,
}

/// The process that writes a pending revision.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Writer {
    /// The Lease, as `namespace/name`. Whoever holds it next knows that this writer is dead.
    pub lease: String,
    /// The Lease's holder.
    pub holder: String,
}

impl StoredRelease {
    /// The digest covers all that can be applied or run, and nothing that Helm changes when it rewrites a release
    /// Secret.
    pub(crate) fn digest(&self, salt: &str) -> String {
        let (chart, version) = self.chart_name();
        let mut digest = Digest::new(salt)
            .text(chart)
            .text(version)
            .json(&as_helm_reads(&self.config))
            .text(&self.manifest);
        for hook in &self.hooks {
            let how = json!([hook.name, hook.events, hook.weight, hook.delete_policies]);
            digest = digest.text(&hook.manifest).json(&how);
        }
        digest.versioned()
    }

    /// The chart's name and version.
    pub(crate) fn chart_name(&self) -> (&str, &str) {
        let field = |name| self.chart["metadata"][name].as_str().unwrap_or_default();
        (field("name"), field("version"))
    }

    /// The chart's name and version, cut to what status can hold.
    pub(crate) fn origin(&self) -> Origin {
        let (chart, version) = self.chart_name();
        Origin { chart: format!("{chart:.253}"), version: format!("{version:.253}"), digest: String::new() }
    }

    pub(crate) fn has_values(&self, values: &Value) -> bool {
        as_helm_reads(&self.config) == as_helm_reads(values)
    }

    /// The objects of the manifest.
    pub(crate) fn objects(&self) -> Result<Vec<Value>, ReconcileError> {
        objects_of(&Bundle::parse_manifest(&self.manifest).map_err(|error| invalid_manifest(&error))?)
    }

    pub(crate) fn hook_objects(&self) -> Result<Vec<Value>, ReconcileError> {
        Ok(self.hooks.iter().map(StoredHook::objects).collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// Whether the chart's own `crds/` folder has a CRD of this name. The release Secret has no subcharts.
    pub(crate) fn has_crd(&self, name: &str) -> bool {
        let files = self.chart.items("/files").iter().filter(|file| file.text("/name").starts_with("crds/"));
        let texts =
            files.filter_map(|file| String::from_utf8(BASE64_STANDARD.decode(file.text("/data")).ok()?).ok());
        let documents = texts.flat_map(|text| Bundle::parse_manifest(&text).unwrap_or_default());
        documents
            .flat_map(|document| document.objects().unwrap_or_default())
            .any(|object| object.name() == name)
    }

    pub(crate) fn has_delete_hooks(&self) -> bool {
        let mut events = self.hooks.iter().flat_map(|hook| &hook.events);
        events.any(|event| matches!(event, HookEvent::PreDelete | HookEvent::PostDelete))
    }

    pub(crate) fn windlass_mut(&mut self) -> &mut WindlassMetadata {
        self.windlass.get_or_insert_default()
    }

    pub(crate) fn set_status(&mut self, status: Status, description: impl Into<String>) {
        self.info.status = status;
        self.info.description = description.into();
    }
}

pub(crate) fn objects_of(documents: &[Document]) -> Result<Vec<Value>, ReconcileError> {
    let mut objects = Vec::new();
    for document in documents {
        objects.extend(document.objects().map_err(|error| invalid_manifest(&error))?);
    }
    Ok(objects)
}

pub(crate) fn invalid_manifest(error: &windlass_bundle::Error) -> ReconcileError {
    ReconcileError::terminal(Reason::InvalidManifest, error.to_string())
}

/// The error for a release Secret that was rewritten between two reads. The next reconcile sees its new content.
pub(crate) fn just_changed(revision: u32) -> ReconcileError {
    ReconcileError::transient(Reason::ApiUnavailable, format!("revision {revision} has just changed"))
}

/// Helm holds every number as a float, and leaves out values that are empty.
fn as_helm_reads(values: &Value) -> Value {
    fn floats(value: &Value) -> Value {
        match value {
            Value::Number(number) => json!(number.as_f64()),
            Value::Array(items) => items.iter().map(floats).collect(),
            Value::Object(fields) => fields.iter().map(|(key, field)| (key.clone(), floats(field))).collect(),
            other => other.clone(),
        }
    }
    if values.is_null() { json!({}) } else { floats(values) }
}

/// Go writes an empty list as null.
fn or_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(from: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored() -> Value {
        json!({
            "name": "web", "version": 3, "manifest": "kind: Service", "config": {"replicas": 2},
            "chart": {"metadata": {"name": "web", "version": "1.0.0"}},
            "info": {"status": "deployed", "deleted": ""},
            "hooks": [{"name": "migrate", "manifest": "kind: Job", "events": ["pre-upgrade"], "last_run": {}}],
            "added_by_helm_5": true,
        })
    }

    fn digest_after(change: impl FnOnce(&mut Value)) -> String {
        let mut stored = stored();
        change(&mut stored);
        StoredRelease::deserialize(stored).unwrap().digest("salt")
    }

    #[test]
    fn the_digest_is_the_one_that_earlier_versions_stored() {
        assert_eq!(digest_after(|_| {}), "v1:cbcd252df36505e09cd49400555aa74a62f54a23");
    }

    #[test]
    fn helms_own_rewriting_keeps_the_digest() {
        let rewritten = digest_after(|stored| {
            stored["info"]["status"] = json!("superseded");
            stored["config"]["replicas"] = json!(2.0);
            stored["hooks"][0]["last_run"]["phase"] = json!("Succeeded");
            stored["hooks"][0]["delete_policies"] = Value::Null;
        });
        assert_eq!(rewritten, digest_after(|_| {}));
    }

    #[test]
    fn any_change_to_what_would_be_done_changes_the_digest() {
        let changes = [
            ("/manifest", json!("kind: Pod")),
            ("/config/replicas", json!(3)),
            ("/hooks/0/manifest", json!("kind: Pod")),
            ("/hooks/0/events/0", json!("pre-delete")),
        ];
        for (pointer, value) in changes {
            assert_ne!(
                digest_after(|stored| *stored.pointer_mut(pointer).unwrap() = value),
                digest_after(|_| {})
            );
        }
    }

    #[test]
    fn unknown_fields_are_kept() {
        let written = json!(StoredRelease::deserialize(stored()).unwrap());
        assert_eq!((&written["added_by_helm_5"], &written["info"]["deleted"]), (&json!(true), &json!("")));
    }
}
