//! What the CRD of a ChartOperator's kind is called and holds, and what someone else's must have to serve.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;
use kube::core::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};
use windlass_api::ChartOperator;
use windlass_api::chart_operator::Api;
use windlass_chart::Chart;
use windlass_cluster::{Address, Object, Resource};

use super::values::AllowedValues;

/// Names the ChartOperator that made a CRD. An owner reference would let the garbage collector delete it, and with
/// it every instance.
pub(super) const CREATED_BY: &str = "windlass.dev/chart-operator";
const OPEN: &str = "x-kubernetes-preserve-unknown-fields";

pub(super) fn address(plural: &str, group: &str) -> Address {
    Resource::of::<CustomResourceDefinition>().at("", &format!("{plural}.{group}"))
}

pub(super) fn plural(api: &Api) -> String {
    let guess = || ApiResource::from_gvk(&GroupVersionKind::gvk(&api.group, &api.version, &api.kind)).plural;
    api.plural.clone().unwrap_or_else(guess)
}

/// Why a CRD's instances cannot be served, if they cannot.
pub(super) fn incompatibility(crd: &Value, version: &str) -> Option<String> {
    let mut conditions = crd.items("/status/conditions").iter();
    if let Some(refusal) =
        conditions.find(|item| item["type"] == "NamesAccepted" && item["status"] == "False")
    {
        return Some(format!("is refused its names: {}", refusal.text("/message")));
    }
    let version =
        crd.items("/spec/versions").iter().find(|item| item["name"] == version).unwrap_or(&Value::Null);
    let root = &version["schema"]["openAPIV3Schema"];
    let problem = if crd.text("/spec/scope") != "Namespaced" {
        "is cluster-scoped, and a release is confined to its instance's namespace"
    } else if version.pointer("/subresources/status").is_none() {
        "lacks the status subresource"
    } else if root["properties"].get("status").unwrap_or(root)[OPEN] != true {
        "would prune the status of instances: give that x-kubernetes-preserve-unknown-fields"
    } else {
        return None;
    };
    Some(problem.to_owned())
}

/// A CRD whose `spec` documents those of the chart's values that an instance may set.
pub(super) fn generate(operator: &ChartOperator, chart: &Chart, pinned: &Value) -> Value {
    let api = &operator.spec.api;
    let metadata = chart.metadata();
    let mut spec = chart.values_openapi();
    AllowedValues::new(&operator.spec.allowed_values).trim(&mut spec, Some(pinned));
    spec["description"] = json!(format!("The values of the chart {} {}.", metadata.name, metadata.version));
    let described = |kind: &str, text: &str| json!({"type": kind, "description": text});
    let schema = json!({"type": "object", "description": metadata.description, "properties": {
        "spec": spec,
        "status": {"type": "object", "description": "The state of the Helm release.", OPEN: true, "properties": {
            "observedGeneration": described("integer", "The generation of the spec that this status describes."),
            "releaseName": described("string", "The name of the Helm release."),
            "notes": described("string", "The chart's notes."),
        }},
    }});
    let ready = |field: &str| format!(".status.conditions[?(@.type==\"Ready\")].{field}");
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": address(&plural(api), &api.group).name, "annotations": {CREATED_BY: operator.name_any()}},
        "spec": {
            "group": api.group,
            "scope": "Namespaced",
            "names": {"kind": api.kind, "plural": plural(api), "shortNames": api.short_names},
            "versions": [{
                "name": api.version,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": schema},
                "additionalPrinterColumns": [
                    {"name": "Version", "type": "string", "jsonPath": ".status.deployed.version"},
                    {"name": "Revision", "type": "integer", "jsonPath": ".status.deployed.revision"},
                    {"name": "Ready", "type": "string", "jsonPath": ready("status")},
                    {"name": "Reason", "type": "string", "jsonPath": ready("reason")},
                    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
                    {"name": "Message", "type": "string", "jsonPath": ready("message"), "priority": 1},
                ],
            }],
        },
    })
}
