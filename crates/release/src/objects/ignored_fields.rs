//! Which fields of an object are left to other field managers, and whether a live object has the rest.

use serde_json::Value;

use super::diff::counterpart;
use super::fields::OtherManagers;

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

/// Rewrites `wanted` so that applying it keeps what others have put in its empty and its ignored fields. The ignored
/// fields are given as the segments of JSON Pointers.
pub(super) fn ignore_fields(wanted: &mut Value, live: &Value, ignored: &[Vec<String>], purpose: Purpose) {
    let ignored: Vec<_> = ignored.iter().map(Vec::as_slice).collect();
    ignore_within(wanted, Some(live), &OtherManagers::of(live), &ignored, purpose);
}

/// Does the same within one field, and returns whether the field is to be applied at all.
fn ignore_within(
    wanted: &mut Value,
    live: Option<&Value>,
    others: &OtherManagers,
    ignored: &[&[String]],
    purpose: Purpose,
) -> bool {
    let is_ignored =
        ignored.iter().any(|rest| rest.is_empty()) && (purpose != Purpose::Change || others.own_any());
    let Some(live) = live else { return !is_ignored };
    if is_ignored || (is_empty(wanted) && others.own_all()) {
        wanted.clone_from(live);
        return true;
    }
    let within = |segment: &str| -> Vec<&[String]> {
        let paths = ignored.iter().filter_map(|path| path.split_first());
        paths.filter(|(first, _)| *first == "*" || *first == segment).map(|(_, rest)| rest).collect()
    };
    match wanted {
        // Applying a null would wipe what the API server has filled in.
        Value::Null => return is_empty(live),
        Value::Object(fields) => {
            fields.retain(|key, field| {
                ignore_within(field, live.get(key), &others.field(key), &within(key), purpose)
            });
        }
        Value::Array(items) => {
            let mut indices = 0..;
            items.retain_mut(|item| {
                let index = indices.next().unwrap_or_default();
                let live = counterpart(item, index, live);
                let others = live.map(|live| others.item(live)).unwrap_or_default();
                ignore_within(item, live, &others, &within(&index.to_string()), purpose)
            });
        }
        _ => {}
    }
    true
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

/// Whether applying `wanted` would surely change nothing. If not, only a dry run can tell, since the API server may
/// spell a value another way.
pub(crate) fn is_in_effect(wanted: &Value, live: &Value) -> bool {
    holds(wanted, live, &OtherManagers::of(live))
}

fn holds(wanted: &Value, live: &Value, others: &OtherManagers) -> bool {
    match (wanted, live) {
        _ if others.own_all() => wanted == live,
        (Value::Object(fields), Value::Object(_)) => {
            fields.iter().all(|(key, field)| holds(field, &live[key], &others.field(key)))
        }
        (Value::Array(items), Value::Array(live)) => {
            items.len() == live.len()
                && items.iter().zip(live).all(|(item, live)| holds(item, live, &others.item(live)))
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
        ignore_fields(&mut wanted, live, &ignored, purpose);
        wanted
    }

    #[test]
    fn an_empty_field_keeps_what_another_put_there() {
        let live = json!({"hooks": [{"name": "b", "ca": "ours"}, {"name": "a", "ca": "theirs"}]});
        let live = set_by_injector(live, &json!({"f:hooks": {r#"k:{"name":"a"}"#: {"f:ca": {}}}}));
        let wanted = json!({"hooks": [{"name": "a", "ca": ""}, {"name": "b", "ca": ""}]});

        let applied = with_ignored(wanted, &live, &[], Purpose::Change);

        assert_eq!(applied, json!({"hooks": [{"name": "a", "ca": "theirs"}, {"name": "b", "ca": ""}]}));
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
