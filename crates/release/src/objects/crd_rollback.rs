//! Rolling a CRD back automatically, so that its objects keep what has been written to them since the upgrade.

use serde_json::Value;
use windlass_cluster::Object;

use super::crd_version::{NESTED, dropped_stored_versions};
use super::is_crd;

/// The annotation on a CRD that has more fields or versions than its manifest, because a rollback has kept them.
const ROLLED_BACK: &str = "windlass.dev/rolled-back";
const SCHEMA: &str = "/schema/openAPIV3Schema";
const FREE_FORM: &str = "x-kubernetes-preserve-unknown-fields";

/// Adds to a CRD's `body` the fields and the stored versions that only the live one has.
pub(super) fn keep_additions(body: &mut Value, live: &Value) {
    if !is_crd(body) {
        return;
    }
    let restored = body["spec"].clone();
    let stored = dropped_stored_versions(body, live);
    let Some(versions) = body.pointer_mut("/spec/versions").and_then(Value::as_array_mut) else { return };
    let later_versions = live.items("/spec/versions");
    for later in later_versions.iter().filter(|later| stored.contains(&&later["name"])) {
        let mut kept = later.clone();
        kept["storage"] = false.into();
        versions.push(kept);
    }
    // Without a conversion webhook, an object loses each field that any version it is converted through lacks.
    let shares_fields = !stored.is_empty() && live["spec"]["conversion"]["strategy"] != "Webhook";
    for version in versions {
        let name = version["name"].clone();
        let Some(schema) = version.pointer_mut(SCHEMA) else { continue };
        let others = later_versions.iter().chain(restored.items("/versions"));
        for other in others.filter(|other| shares_fields || other["name"] == name) {
            add_fields(schema, other.pointer(SCHEMA).unwrap_or_default());
        }
    }
    // Without the later conversion, an object that is stored in a later version would be read with fields missing.
    if !stored.is_empty() {
        body["spec"]["conversion"] = live["spec"]["conversion"].clone();
    }
    if body["spec"] != restored {
        body["metadata"]["annotations"][ROLLED_BACK] = "true".into();
    }
}

/// What a rollback has kept survives repairs and later revisions, until the manifest has all of it.
pub(super) fn keep_earlier_additions(body: &mut Value, live: &Value) {
    if live.annotation(ROLLED_BACK).is_some() {
        keep_additions(body, live);
    }
}

fn add_fields(schema: &mut Value, later: &Value) {
    if schema["type"] != later["type"] || !schema.is_object() {
        return;
    }
    if later[FREE_FORM] == true {
        schema[FREE_FORM] = true.into();
    }
    // A free-form object keeps every field already, and naming one would have unknown fields pruned below it.
    let takes_any_field = schema[FREE_FORM] == true || !schema["additionalProperties"].is_null();
    for (name, field) in later["properties"].as_object().into_iter().flatten() {
        match schema.get_mut("properties").and_then(|fields| fields.get_mut(name)) {
            Some(present) => add_fields(present, field),
            None if takes_any_field => {}
            None => schema["properties"][name] = field.clone(),
        }
    }
    for key in NESTED {
        if let Some(nested) = schema.get_mut(key) {
            add_fields(nested, &later[key]);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn merged(mut schema: Value, later: &Value) -> Value {
        add_fields(&mut schema, later);
        schema
    }

    #[test]
    fn fields_are_added_within_lists_and_keep_their_restored_definitions() {
        let list = |fields: Value| json!({"items": {"properties": fields}});
        let restored = list(json!({"cors": {}, "host": {"maxLength": 1}}));

        let schema = merged(restored, &list(json!({"host": {"maxLength": 2}, "tls": {}})));

        assert_eq!(schema, list(json!({"cors": {}, "host": {"maxLength": 1}, "tls": {}})));
    }

    #[test]
    fn an_object_that_is_free_form_in_either_revision_stays_so() {
        let free = json!({FREE_FORM: true});
        let typed = json!({"properties": {"db": {"type": "object"}}});

        assert_eq!(merged(free.clone(), &typed), free);
        assert_eq!(merged(typed, &free)[FREE_FORM], true);
    }
}
