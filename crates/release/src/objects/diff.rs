//! The difference between two states of an object, field by field.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;
use windlass_cluster::Object;

/// The fields that change with every write, or that say nothing of what a release asked for.
const NOISE: [&str; 4] =
    ["status", "metadata.managedFields", "metadata.resourceVersion", "metadata.generation"];

/// One field that differs. The values may be secret.
#[derive(Clone, PartialEq)]
pub(crate) struct FieldChange {
    /// A path such as `spec.containers[web].image`.
    pub(crate) path: String,
    /// Either value is null where the field is absent.
    pub(crate) before: Value,
    pub(crate) after: Value,
}

pub(crate) fn changes(before: &Value, after: &Value) -> Vec<FieldChange> {
    let mut found = Vec::new();
    compare("", before, after, &mut found);
    found
}

fn compare(path: &str, before: &Value, after: &Value, found: &mut Vec<FieldChange>) {
    if before == after || NOISE.contains(&path) {
        return;
    }
    let already = found.len();
    match (before, after) {
        (Value::Object(_) | Value::Null, Value::Object(_) | Value::Null) => {
            let keys =
                [before, after].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
            for key in keys.collect::<BTreeSet<_>>() {
                compare(&child(path, key), &before[key], &after[key], found);
            }
            if !before.is_null() && !after.is_null() {
                return;
            }
        }
        (Value::Array(old), Value::Array(new))
            if old.iter().chain(new).all(|item| item["name"].is_string()) =>
        {
            let [old_by_name, new_by_name] = [old, new].map(|list| by_name(list));
            let added = new.iter().filter(|item| !old_by_name.contains_key(item.text("/name")));
            for name in old.iter().chain(added).map(|item| item.text("/name")) {
                let [old, new] = [&old_by_name, &new_by_name]
                    .map(|items| items.get(name).copied().unwrap_or(&Value::Null));
                compare(&format!("{path}[{name}]"), old, new, found);
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                compare(&format!("{path}[{index}]"), old, new, found);
            }
        }
        _ => {}
    }
    // The values can differ although no field in them does: a list may be in another order, or an empty map may come or
    // go.
    if found.len() == already {
        found.push(FieldChange { path: path.to_owned(), before: before.clone(), after: after.clone() });
    }
}

/// The first item of each name.
fn by_name(list: &[Value]) -> HashMap<&str, &Value> {
    list.iter().rev().map(|item| (item.text("/name"), item)).collect()
}

fn child(path: &str, key: &str) -> String {
    if !key.chars().all(|character| character.is_ascii_alphanumeric() || matches!(character, '-' | '_')) {
        format!("{path}[{key:?}]")
    } else if path.is_empty() {
        key.to_owned()
    } else {
        format!("{path}.{key}")
    }
}

/// The item of `list` that corresponds to `item`: the one with the same name, or else the one at the same index.
pub(crate) fn counterpart<'a>(item: &Value, index: usize, list: &'a Value) -> Option<&'a Value> {
    let same_name = |other: &&Value| other["name"] == item["name"];
    // Names can repeat, as in the mounts of one volume.
    list.get(index)
        .filter(same_name)
        .or_else(|| list.as_array()?.iter().find(same_name).filter(|_| item["name"].is_string()))
}

/// Whether `whole` has all that `part` sets. Lists count as sets.
pub(super) fn includes(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().all(|(key, field)| includes(&whole[key], field))
        }
        (Value::Array(all), Value::Array(items)) => {
            items.iter().all(|item| all.iter().any(|candidate| includes(candidate, item)))
        }
        _ => part.is_null() || whole == part,
    }
}

pub(super) fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

/// Takes out of `result` what the `old` manifest set and the `new` one does not. A dry run cannot show that
/// while an earlier field manager still holds those fields.
pub(crate) fn drop_removed(result: &mut Value, old: &Value, new: &Value) {
    match result {
        Value::Object(fields) => fields.retain(|key, field| {
            drop_removed(field, &old[key], &new[key]);
            old[key].is_null()
                || !new[key].is_null()
                || field.as_object().is_some_and(|rest| !rest.is_empty())
                || field[0]["name"].is_string()
        }),
        Value::Array(items) => items.retain_mut(|item| {
            let [old, new] = [old, new].map(|list| counterpart(item, usize::MAX, list));
            if let Some((old, new)) = old.zip(new) {
                drop_removed(item, old, new);
            }
            old.is_none() || new.is_some()
        }),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn paths(before: &Value, after: &Value) -> Vec<String> {
        changes(before, after).into_iter().map(|change| change.path).collect()
    }

    #[test]
    fn changes_are_named_by_path_and_items_by_name() {
        let before =
            json!({"status": 1, "pods": [{"name": "a", "image": "1"}], "ports": [80], "data": {"a.b": "1"}});
        let after = json!({"status": 2, "pods": [{"name": "b"}, {"name": "a", "image": "2"}], "ports": [81], "dir": {}});

        assert_eq!(
            paths(&before, &after),
            [r#"data["a.b"]"#, "dir", "pods[a].image", "pods[b].name", "ports[0]"]
        );
    }

    #[test]
    fn a_new_order_is_a_change() {
        let a = json!({"name": "a"});
        let b = json!({"name": "b"});
        assert_eq!(paths(&json!({"init": [a, b]}), &json!({"init": [b, a]})), ["init"]);
    }

    #[test]
    fn fields_that_left_the_manifest_are_dropped_and_others_fields_are_not() {
        let old = json!({"labels": {"old": "1"}, "env": [{"name": "A"}, {"name": "B", "value": "1"}]});
        let mut result = json!({"labels": {"old": "1", "theirs": "1"}, "env": old["env"]});

        drop_removed(&mut result, &old, &json!({"env": [{"name": "B"}]}));

        assert_eq!(result, json!({"labels": {"theirs": "1"}, "env": [{"name": "B"}]}));
    }
}
