//! Keeping a chart's older copy of a CRD from replacing a newer one, whose objects would lose fields.

use std::collections::BTreeSet;

use serde_json::Value;
use windlass_cluster::{Address, Object};

use super::is_crd;
use super::owners::Owners;
use super::ownership::Ownership;
use crate::ReleaseName;

/// The annotation that names the release which last wrote an object, where Helm's annotations do not. On a CRD it is
/// empty if someone else wrote the versions.
const WRITER: &str = "windlass.dev/written-by";
/// The keys of a schema that describe the entries of a list or a map.
pub(super) const NESTED: [&str; 2] = ["items", "additionalProperties"];

impl ReleaseName {
    /// Whether `body` is an older copy of a live CRD that this release did not write.
    pub(crate) fn would_downgrade(&self, body: &Value, live: &Value) -> bool {
        is_crd(body) && !self.wrote(live) && is_older(body, live)
    }

    /// Rewrites `body` so that applying it keeps such a CRD as it is.
    pub(super) fn keep_newer_crd(&self, body: &mut Value, live: &Value) {
        if self.would_downgrade(body, live) {
            body["spec"] = live["spec"].clone();
            body["metadata"]["annotations"][WRITER] = "".into();
        }
    }

    /// Annotates a hook, or an object of `crds/`, with the release that writes it.
    pub(crate) fn sign(&self, body: &mut Value) {
        body["metadata"]["annotations"][WRITER] = self.signature().into();
    }

    /// Whether this release made an object as a hook, or from `crds/`.
    pub(crate) fn has_signed(&self, live: &Value) -> bool {
        live.annotation(WRITER) == Some(&self.signature())
    }

    fn wrote(&self, live: &Value) -> bool {
        let is_ours = match live.annotation(WRITER) {
            Some(writer) => writer == self.signature(),
            None => self.ownership(live) == Ownership::Ours,
        };
        is_ours && !Owners::of(live).field("spec").field("versions").has_others()
    }
}

/// The versions in which objects are stored, and which `body` lacks.
pub(crate) fn dropped_stored_versions<'a>(body: &Value, live: &'a Value) -> Vec<&'a Value> {
    let versions = body.items("/spec/versions");
    let is_dropped = |stored: &&Value| versions.iter().all(|version| version["name"] != **stored);
    live.items("/status/storedVersions").iter().filter(is_dropped).collect()
}

/// Gives `body` the live CRD's writer, so that a new writer alone is no change.
pub(crate) fn copy_writer(body: &mut Value, live: &Value) {
    if let Some(writer) = live.annotation(WRITER) {
        body["metadata"]["annotations"][WRITER] = writer.into();
    }
}

pub(crate) fn downgrade_warning(address: &Address) -> String {
    format!("{address} has versions or fields that the chart's copy lacks, so it is left as it is")
}

/// Whether a CRD lacks versions or fields of another, and adds none.
fn is_older(crd: &Value, other: &Value) -> bool {
    let [own, others] = [crd, other].map(|crd| {
        let mut paths = BTreeSet::new();
        for version in crd.items("/spec/versions") {
            add_paths(version.text("/name").to_owned(), &version["schema"]["openAPIV3Schema"], &mut paths);
        }
        paths
    });
    own.len() < others.len() && own.is_subset(&others)
}

fn add_paths(path: String, schema: &Value, paths: &mut BTreeSet<String>) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        add_paths(format!("{path}/{name}"), field, paths);
    }
    for nested in NESTED.map(|key| &schema[key]) {
        if nested.is_object() {
            add_paths(format!("{path}/*"), nested, paths);
        }
    }
    paths.insert(path);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A CRD whose versions each have a list of objects with these fields.
    fn crd(versions: &[&str], fields: &[&str]) -> Value {
        let fields: Value = fields.iter().map(|field| (*field, json!({}))).collect();
        let schema = json!({"openAPIV3Schema": {"properties": {"rules": {"items": {"properties": fields}}}}});
        let versions: Vec<_> = versions.iter().map(|name| json!({"name": name, "schema": schema})).collect();
        json!({"spec": {"versions": versions}})
    }

    #[test]
    fn a_copy_is_older_if_it_lacks_a_version_or_a_field_and_adds_none() {
        let live = crd(&["v1", "v2"], &["host", "cors"]);

        assert!(is_older(&crd(&["v1"], &["host", "cors"]), &live));
        assert!(is_older(&crd(&["v1", "v2"], &["host"]), &live));
        assert!(!is_older(&live, &live));
        assert!(!is_older(&crd(&["v1"], &["host", "tls"]), &live));
        assert!(!is_older(&crd(&["v3"], &["host"]), &live));
    }
}
