//! Reading and rewriting `metadata.managedFields`, in which the API server records who set each field.

use serde_json::{Map, Value, json};
use windlass_cluster::Object;

use super::MANAGER;

/// The field managers of Helm, Flux and operator-sdk, whose work a release carries on.
const PREDECESSORS: [&str; 3] = [MANAGER, "helm-controller", "helm-operator"];

fn is_ours(entry: &Value) -> bool {
    PREDECESSORS.contains(&entry.text("/manager")) && entry.text("/subresource").is_empty()
}

/// Whether fields that an earlier revision set would survive being left out of an apply.
pub(crate) fn is_held_by_old_manager(live: &Value) -> bool {
    live.items("/metadata/managedFields").iter().filter(|entry| is_ours(entry)).any(|entry| {
        entry["manager"] != MANAGER
            || entry["operation"] != "Apply"
            || entry["fieldsV1"].get("f:stringData").is_some()
    })
}

/// Whether an object is a Secret or a ConfigMap whose data nobody else has written.
pub(crate) fn has_only_our_data(live: &Value) -> bool {
    matches!((live.group(), live.kind()), ("", "Secret" | "ConfigMap"))
        && ["data", "stringData", "binaryData"]
            .iter()
            .all(|part| !OtherManagers::of(live).field(part).own_any())
}

/// The managed fields, with all that those earlier managers set merged into the entry that our applies use.
pub(super) fn inherited(live: &Value) -> Vec<Value> {
    let (ours, mut entries): (Vec<_>, Vec<_>) =
        live.items("/metadata/managedFields").iter().cloned().partition(is_ours);
    let Some(mut merged) = ours.last().cloned() else { return entries };
    let mut fields = json!({});
    for entry in &ours {
        unite(&mut fields, &entry["fieldsV1"]);
    }
    if let Some(keys) = fields.as_object_mut().and_then(|fields| fields.remove("f:stringData")) {
        unite(&mut fields, &json!({"f:data": keys}));
    }
    merged["manager"] = json!(MANAGER);
    merged["operation"] = json!("Apply");
    merged["fieldsV1"] = fields;
    entries.push(merged);
    entries
}

/// The managed fields, as if all had been written in the version that the object was read in.
pub(super) fn in_own_version(live: &Value) -> Vec<Value> {
    let mut entries = live.items("/metadata/managedFields").to_vec();
    for entry in &mut entries {
        entry["apiVersion"] = live["apiVersion"].clone();
    }
    entries
}

fn unite(fields: &mut Value, more: &Value) {
    let (Some(fields), Some(more)) = (fields.as_object_mut(), more.as_object()) else { return };
    for (key, inner) in more {
        unite(fields.entry(key).or_insert(json!({})), inner);
    }
}

/// What other managers own at one place in an object.
#[derive(Default)]
pub(super) struct OtherManagers<'a> {
    sets: Vec<&'a Map<String, Value>>,
    whole: bool,
}

impl<'a> OtherManagers<'a> {
    pub(super) fn of(live: &'a Value) -> Self {
        let entries = live.items("/metadata/managedFields").iter().filter(|entry| !is_ours(entry));
        Self { sets: entries.filter_map(|entry| entry["fieldsV1"].as_object()).collect(), whole: false }
    }

    /// Whether another manager set this place as a whole: a scalar, or a list or map that is not merged.
    pub(super) fn own_all(&self) -> bool {
        self.whole
    }

    pub(super) fn own_any(&self) -> bool {
        self.whole || !self.sets.is_empty()
    }

    pub(super) fn field(&self, name: &str) -> Self {
        let key = format!("f:{name}");
        self.step(|set| set.get(&key))
    }

    pub(super) fn item(&self, live: &Value) -> Self {
        let names_it = |key: &str| {
            let fields = key.strip_prefix("k:").and_then(|json| serde_json::from_str::<Map<_, _>>(json).ok());
            fields.is_some_and(|fields| fields.iter().all(|(name, value)| live[name] == *value))
        };
        self.step(|set| set.iter().find(|(key, _)| names_it(key)).map(|(_, inner)| inner))
    }

    fn step(&self, inner: impl Fn(&'a Map<String, Value>) -> Option<&'a Value>) -> Self {
        let sets: Vec<_> = self.sets.iter().filter_map(|set| inner(set)?.as_object()).collect();
        Self { whole: self.whole || sets.iter().any(|set| set.is_empty()), sets }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn predecessors_merge_into_one_apply_and_others_stay() {
        let editor = json!({"manager": "kubectl", "operation": "Update", "fieldsV1": {"f:type": {}}});
        let live = json!({"metadata": {"managedFields": [
            {"manager": "helm", "operation": "Update", "fieldsV1": {"f:data": {"f:a": {}}}},
            editor,
            {"manager": "helm-controller", "operation": "Apply", "fieldsV1": {"f:stringData": {"f:b": {}}}},
        ]}});

        let entries = inherited(&live);

        let ours =
            json!({"manager": "helm", "operation": "Apply", "fieldsV1": {"f:data": {"f:a": {}, "f:b": {}}}});
        assert_eq!(entries, [editor, ours]);
        assert!(is_held_by_old_manager(&live));
        assert!(!is_held_by_old_manager(&json!({"metadata": {"managedFields": entries}})));
    }
}
