//! Comparing two objects, without the values that the API server generates or allocates for each.

use serde_json::{Value, json};
use windlass_cluster::Object;

/// The keys whose values are allocated to an object or made from its UID, and those that say which release it is of.
const INCIDENTAL: [&str; 13] = [
    "clusterIP",
    "clusterIPs",
    "nodePort",
    "healthCheckNodePort",
    "volumeName",
    "controller-uid",
    "batch.kubernetes.io/controller-uid",
    "app.kubernetes.io/managed-by",
    "meta.helm.sh/release-name",
    "meta.helm.sh/release-namespace",
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    "kubernetes.io/metadata.name",
];
/// The prefixes of the annotations that controllers add to claims.
const OF_VOLUME_CONTROLLERS: [&str; 3] =
    ["pv.kubernetes.io/", "volume.kubernetes.io/", "volume.beta.kubernetes.io/"];

/// The path of a field in which two objects differ. An absent field equals an empty one.
pub(super) fn first_difference(one: &Value, other: &Value, is_autoscaled: bool) -> Option<String> {
    let [one, other] = [one, other].map(|object| {
        let mut object = object.clone();
        let metadata = &object["metadata"];
        object["metadata"] = json!({"labels": metadata["labels"], "annotations": metadata["annotations"]});
        object["status"] = Value::Null;
        if is_autoscaled && object["spec"].is_object() {
            object["spec"]["replicas"] = Value::Null;
        }
        if object.kind() == "ClusterRole" && object["aggregationRule"].is_object() {
            object["rules"] = Value::Null;
        }
        object
    });
    difference("", &one, &other)
}

fn difference(path: &str, one: &Value, other: &Value) -> Option<String> {
    match (one, other) {
        (Value::Object(_) | Value::Null, Value::Object(_) | Value::Null) => {
            let keys = [one, other].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
            let is_incidental = |key: &str| {
                INCIDENTAL.contains(&key)
                    || OF_VOLUME_CONTROLLERS.iter().any(|prefix| key.starts_with(prefix))
            };
            let mut keys = keys.filter(|key| !is_incidental(key));
            keys.find_map(|key| difference(&format!("{path}/{key}"), &one[key], &other[key]))
        }
        (Value::Array(_) | Value::Null, Value::Array(_) | Value::Null) => {
            let mut indices = 0..one.items("").len().max(other.items("").len());
            indices.find_map(|index| difference(&format!("{path}/{index}"), &one[index], &other[index]))
        }
        _ => (one != other)
            .then(|| format!("{path}: {:.80} against {:.80}", one.to_string(), other.to_string())),
    }
}
