//! Which fields of an object are left to other field managers, and whether a live object has the rest.

use serde_json::Value;
use windlass_cluster::Object;

use super::controllers::keeps_live_value;
use super::diff::{counterpart, is_empty};
use super::owners::{Field, Owners};

/// Why an object is applied.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// A new revision is rolled out. It may bring a new value for an ignored field that nobody else has set.
    Change,
    /// Drift is corrected.
    Repair,
    /// A dry run checks another tool's revision, for which no field is ignored.
    Verify,
}

/// Rewrites `wanted` so that applying it keeps the ignored fields, and those that are left to controllers. The ignored
/// fields are given as the segments of JSON Pointers.
pub(super) fn ignore_fields(
    wanted: &mut Value,
    object: &Field<'_>,
    ignored: &[Vec<String>],
    purpose: Purpose,
) {
    let ignored: Vec<_> = ignored.iter().map(Vec::as_slice).collect();
    Ignoring { kind: object.live.kind(), purpose }.within(wanted, object, ["", ""], &ignored);
}

/// Sets the ignored fields of a manifest to null, as if it did not have them.
pub(super) fn clear_fields(manifest: &mut Value, ignored: &[&[String]]) {
    match manifest {
        _ if ignored.is_empty() => {}
        _ if ignored.iter().any(|rest| rest.is_empty()) => *manifest = Value::Null,
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(key, field)| clear_fields(field, &below(ignored, key)));
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                clear_fields(item, &below(ignored, &index.to_string()));
            }
        }
        _ => {}
    }
}

/// The rest of each path that starts with this segment.
fn below<'p>(paths: &[&'p [String]], segment: &str) -> Vec<&'p [String]> {
    let paths = paths.iter().filter_map(|path| path.split_first());
    paths.filter(|(first, _)| *first == "*" || *first == segment).map(|(_, rest)| rest).collect()
}

struct Ignoring<'a> {
    kind: &'a str,
    purpose: Purpose,
}

impl Ignoring<'_> {
    /// Rewrites one field, and returns whether it is to be applied at all. `path` has the last two names of its path.
    fn within(&self, wanted: &mut Value, field: &Field<'_>, path: [&str; 2], ignored: &[&[String]]) -> bool {
        let is_ignored = ignored.iter().any(|rest| rest.is_empty())
            && (self.purpose != Purpose::Change || field.owners.has_others());
        if field.live.is_null() {
            return !is_ignored;
        }
        if is_ignored || keeps_live_value(self.kind, path, wanted, field) {
            wanted.clone_from(field.live);
            return true;
        }
        match wanted {
            // Applying a null would wipe what the API server has filled in.
            Value::Null => return is_empty(field.live),
            Value::Object(fields) => {
                fields.retain(|key, inner| {
                    self.within(inner, &field.field(key), [path[1], key], &below(ignored, key))
                });
            }
            Value::Array(items) => {
                let mut indices = 0..;
                items.retain_mut(|item| {
                    let index = indices.next().unwrap_or_default();
                    let [live, previous] =
                        [field.live, field.previous].map(|list| counterpart(item, index, list));
                    self.within(
                        item,
                        &field.item(live, previous),
                        ["", path[1]],
                        &below(ignored, &index.to_string()),
                    )
                });
            }
            _ => {}
        }
        true
    }
}

/// Whether applying `wanted` would surely change nothing. If not, only a dry run can tell, since the API server may
/// spell a value another way.
pub(crate) fn is_in_effect(wanted: &Value, live: &Value) -> bool {
    holds(wanted, live, &Owners::of(live))
}

fn holds(wanted: &Value, live: &Value, owners: &Owners) -> bool {
    match (wanted, live) {
        _ if owners.is_atomic() && owners.has_others() => wanted == live,
        (Value::Object(fields), Value::Object(_)) => {
            fields.iter().all(|(key, field)| holds(field, &live[key], &owners.field(key)))
        }
        (Value::Array(items), Value::Array(live)) => {
            items.len() == live.len()
                && items.iter().zip(live).all(|(item, live)| holds(item, live, &owners.item(live)))
        }
        (Value::Array(items), Value::Null) => items.is_empty(),
        _ => wanted == live,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn set_by_injector(mut live: Value, fields: &Value) -> Value {
        live["metadata"]["managedFields"] = json!([{"manager": "injector", "fieldsV1": fields}]);
        live
    }

    fn with_ignored(mut wanted: Value, live: &Value, ignored: &[&str], purpose: Purpose) -> Value {
        let ignored: Vec<_> =
            ignored.iter().map(|path| path.split('/').map(String::from).collect()).collect();
        ignore_fields(&mut wanted, &Field::root(live, &Value::Null, true), &ignored, purpose);
        wanted
    }

    #[test]
    fn an_empty_field_keeps_what_a_person_put_there_only_if_it_is_for_a_credential() {
        let live = json!({"hooks": [{"name": "b", "caBundle": "ours"}, {"name": "a", "caBundle": "theirs", "path": "/"}]});
        let live = set_by_injector(
            live,
            &json!({"f:hooks": {r#"k:{"name":"a"}"#: {"f:caBundle": {}, "f:path": {}}}}),
        );
        let hooks =
            |ca| json!({"hooks": [{"name": "a", "caBundle": ca, "path": ""}, {"name": "b", "caBundle": ""}]});

        assert_eq!(with_ignored(hooks(""), &live, &[], Purpose::Change), hooks("theirs"));
    }

    #[test]
    fn a_null_does_not_wipe_a_default() {
        let applied =
            with_ignored(json!({"port": null, "new": null}), &json!({"port": 30_000}), &[], Purpose::Change);
        assert_eq!(applied, json!({"new": null}));
    }

    #[test]
    fn an_ignored_field_is_never_repaired_and_is_upgraded_until_another_sets_it() {
        let live =
            set_by_injector(json!({"data": {"a": "theirs", "b": "old"}}), &json!({"f:data": {"f:a": {}}}));
        let wanted = json!({"data": {"a": "new", "b": "new", "c": "new"}});
        let applied = |purpose| with_ignored(wanted.clone(), &live, &["data/*"], purpose);

        assert_eq!(applied(Purpose::Repair), json!({"data": {"a": "theirs", "b": "old"}}));
        assert_eq!(applied(Purpose::Change), json!({"data": {"a": "theirs", "b": "new", "c": "new"}}));
    }

    #[test]
    fn additions_are_no_drift_unless_they_replace_a_whole() {
        let wanted = json!({"selector": {"app": "web"}});
        let live = json!({"selector": {"app": "web", "x": "y"}});

        assert!(is_in_effect(&wanted, &set_by_injector(live.clone(), &json!({"f:selector": {"f:x": {}}}))));
        assert!(!is_in_effect(&wanted, &set_by_injector(live, &json!({"f:selector": {}}))));
    }
}
