//! Small objects for the tests to release.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use windlass_cluster::Object;
use windlass_testkit::script;

/// The `spec` of a Release of these objects.
pub(super) fn manifests(objects: &[Value]) -> Value {
    json!({"manifests": objects.iter().map(Value::to_string).collect::<Vec<_>>().join("\n---\n")})
}

/// `value` with a JSON merge patch applied.
#[expect(clippy::needless_pass_by_value, reason = "callers write the patch in place")]
pub(super) fn with(mut value: Value, patch: Value) -> Value {
    json_patch::merge(&mut value, &patch);
    value
}

pub(super) fn annotated(object: Value, key: &str, value: &str) -> Value {
    with(object, json!({"metadata": {"annotations": {key: value}}}))
}

pub(super) fn object(api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
    with(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}), rest)
}

pub(super) fn config_map(name: &str, value: &str) -> Value {
    object("v1", "ConfigMap", name, json!({"data": {"key": value}}))
}

pub(super) fn secret(name: &str, key: &str, value: &str) -> Value {
    object("v1", "Secret", name, json!({"stringData": {key: value}}))
}

/// The text at one key of a live Secret.
pub(super) fn revealed(secret: &Value, key: &str) -> String {
    String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str().unwrap()).unwrap()).unwrap()
}

fn pod_template(name: &str, image: &str) -> Value {
    json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "image": image}]}})
}

/// A Deployment or a StatefulSet with one replica.
pub(super) fn workload(kind: &str, name: &str, image: &str) -> Value {
    let spec = json!({"replicas": 1, "selector": {"matchLabels": {"app": name}}, "template": pod_template(name, image)});
    object("apps/v1", kind, name, json!({"spec": spec}))
}

pub(super) fn deployment(name: &str, image: &str) -> Value {
    workload("Deployment", name, image)
}

pub(super) fn image_of(workload: &Value) -> &str {
    workload.text("/spec/template/spec/containers/0/image")
}

pub(super) fn job(name: &str, image: &str) -> Value {
    let template = with(pod_template(name, image), json!({"spec": {"restartPolicy": "Never"}}));
    object("batch/v1", "Job", name, json!({"spec": {"backoffLimit": 0, "template": template}}))
}

/// A pod that runs once.
pub(super) fn pod(name: &str) -> Value {
    object("v1", "Pod", name, with(pod_template(name, "task"), json!({"spec": {"restartPolicy": "Never"}})))
}

pub(super) fn claim(name: &str, class: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": class, "resources": {"requests": {"storage": "1Gi"}}});
    object("v1", "PersistentVolumeClaim", name, json!({"spec": spec}))
}

/// A StatefulSet with the claims `data-NAME-N`, and this policy for them.
#[expect(clippy::needless_pass_by_value, reason = "callers write the policy in place")]
pub(super) fn set_with_claims(name: &str, replicas: u32, policy: Value) -> Value {
    let template = json!({"metadata": {"name": "data"}, "spec": claim("data", "standard")["spec"]});
    let spec = json!({"replicas": replicas, "volumeClaimTemplates": [template], "persistentVolumeClaimRetentionPolicy": policy});
    with(workload("StatefulSet", name, "v1"), json!({"spec": spec}))
}

pub(super) fn namespace(name: &str) -> Value {
    object("v1", "Namespace", name, json!({}))
}

pub(super) fn owned_by(object: Value, owner: &Value) -> Value {
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner.kind(), "name": owner.name(), "uid": owner.uid()});
    with(object, json!({"metadata": {"ownerReferences": [reference]}}))
}

pub(super) fn kept(object: Value) -> Value {
    annotated(object, "helm.sh/resource-policy", "keep")
}

/// A Secret whose password differs in each render of the chart `any`.
pub(super) fn generated(name: &str) -> Value {
    secret(name, "password", "x{{ randAlphaNum 16 }}")
}

pub(super) fn hook(object: Value, events: &str) -> Value {
    annotated(object, "helm.sh/hook", events)
}

pub(super) fn deleted_when(hook: Value, policies: &str) -> Value {
    annotated(hook, "helm.sh/hook-delete-policy", policies)
}

/// Tells the simulated nodes what becomes of a pod, or of a workload's pods.
pub(super) fn scripted(object: Value, key: &str, value: &str) -> Value {
    if object.kind() == "Pod" {
        return annotated(object, key, value);
    }
    with(object, json!({"spec": {"template": {"metadata": {"annotations": {key: value}}}}}))
}

pub(super) fn never_ready(workload: Value) -> Value {
    scripted(workload, script::OUTCOME, "never-ready")
}

/// Its pods fail in a way that waiting cannot fix.
pub(super) fn doomed(workload: Value) -> Value {
    scripted(workload, script::OUTCOME, "invalid-image-name")
}

/// A namespaced CRD whose `spec` has these text fields. The first version is the stored one.
pub(super) fn crd(group: &str, kind: &str, versions: &[&str], fields: &[&str]) -> Value {
    let fields: Value = fields.iter().map(|field| (*field, json!({"type": "string"}))).collect();
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
    let version = |name| json!({"name": name, "served": true, "storage": name == &versions[0], "schema": {"openAPIV3Schema": schema}});
    let plural = format!("{}s", kind.to_lowercase());
    let versions: Vec<_> = versions.iter().map(version).collect();
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions});
    object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &format!("{plural}.{group}"),
        json!({"spec": spec}),
    )
}
