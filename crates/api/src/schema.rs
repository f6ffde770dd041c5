//! The CustomResourceDefinitions, derived from the types.

use kube::CustomResourceExt;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::cluster_upgrade::{ClusterUpgrade, NodeUpgrade};
use crate::package::Chunk;
use crate::{Chart, ChartOperator, MemberCluster, Package, Release, Repository, ServiceGroup};

/// Every CustomResourceDefinition, ready to apply.
pub fn crds() -> Vec<Value> {
    vec![
        crd::<Release>(),
        crd::<ServiceGroup>(),
        crd::<ChartOperator>(),
        crd::<Repository>(),
        crd::<MemberCluster>(),
        crd::<ClusterUpgrade>(),
        crd::<NodeUpgrade>(),
        crd::<Chart>(),
        crd::<Package>(),
        crd::<Chunk>(),
    ]
}

fn crd<K: CustomResourceExt + JsonSchema>() -> Value {
    let mut crd = json!(K::crd());
    let generator =
        SchemaSettings::default().with(|settings| settings.inline_subschemas = true).into_generator();
    let as_written = generator.into_root_schema_for::<K>().to_value();
    restore_descriptions(&mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"], &as_written);
    tidy(&mut crd);
    start_unobserved(&mut crd);
    crd
}

/// `kube` describes an optional enum field in the words of its type, and only the field's own give its default.
fn restore_descriptions(schema: &mut Value, as_written: &Value) {
    if let Some(items) = schema.get_mut("items") {
        restore_descriptions(items, &as_written["items"]);
    }
    for (name, field) in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        let as_written = &as_written["properties"][name];
        if field.get("enum").is_some() && as_written["description"].is_string() {
            field["description"] = as_written["description"].clone();
        }
        restore_descriptions(field, as_written);
    }
}

/// To kstatus, an object with no status is ready. One that the operator has yet to see must not pass for that.
fn start_unobserved(crd: &mut Value) {
    let status = crd.pointer_mut("/spec/versions/0/schema/openAPIV3Schema/properties/status");
    if let Some(status) = status.filter(|status| status.pointer("/properties/conditions").is_some()) {
        status["default"] = json!({"observedGeneration": -1});
    }
}

/// Rewrites what `schemars` emits into what Kubernetes knows and `kubectl explain` wraps well.
fn tidy(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(tidy),
        Value::Object(fields) => {
            for (key, value) in fields {
                match (key.as_str(), value.as_str()) {
                    ("format", Some("uint8" | "uint16" | "uint32")) => *value = json!("int32"),
                    ("format", Some("uint" | "uint64")) => *value = json!("int64"),
                    ("description", Some(text)) => *value = json!(text.replace('\n', " ")),
                    _ => tidy(value),
                }
            }
        }
        _ => {}
    }
}

/// A field that holds any JSON, nulls included.
pub(crate) fn anything(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"x-kubernetes-preserve-unknown-fields": true})
}

/// For leaving a switch that is off out of the JSON.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A SHA-256 digest.
pub(crate) const DIGEST: &str = "^(sha256:)?[0-9a-fA-F]{64}$";
/// A namespace's name.
pub(crate) const DNS_LABEL: &str = "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$";
/// Most other objects' names.
pub(crate) const DNS_SUBDOMAIN: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";
