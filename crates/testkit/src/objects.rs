//! Small objects and specs for tests to release.

#![expect(clippy::unwrap_used, clippy::missing_panics_doc, reason = "a failed step should fail its test")]

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use windlass_cluster::Object;
use windlass_sandbox::script;

/// The `spec` of a Release of these objects.
pub fn manifests(objects: &[Value]) -> Value {
    json!({"manifests": objects.iter().map(Value::to_string).collect::<Vec<_>>().join("\n---\n")})
}

/// `value` with a JSON merge patch applied.
#[expect(clippy::needless_pass_by_value, reason = "callers write the patch in place")]
pub fn with(mut value: Value, patch: Value) -> Value {
    json_patch::merge(&mut value, &patch);
    value
}

/// `object` with one more annotation.
pub fn annotated(object: Value, key: &str, value: &str) -> Value {
    with(object, json!({"metadata": {"annotations": {key: value}}}))
}

/// An object with the fields of `rest`.
pub fn object(api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
    with(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}), rest)
}

/// A ConfigMap with one value, at `key`.
pub fn config_map(name: &str, value: &str) -> Value {
    object("v1", "ConfigMap", name, json!({"data": {"key": value}}))
}

/// A Secret with one value.
pub fn secret(name: &str, key: &str, value: &str) -> Value {
    object("v1", "Secret", name, json!({"stringData": {key: value}}))
}

/// The text at one key of a live Secret.
pub fn revealed(secret: &Value, key: &str) -> String {
    String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str().unwrap()).unwrap()).unwrap()
}

fn pod_template(name: &str, image: &str) -> Value {
    json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "image": image}]}})
}

/// A Deployment or a StatefulSet with one replica.
pub fn workload(kind: &str, name: &str, image: &str) -> Value {
    let spec = json!({
        "replicas": 1,
        "selector": {"matchLabels": {"app": name}},
        "template": pod_template(name, image),
    });
    object("apps/v1", kind, name, json!({"spec": spec}))
}

/// A Deployment with one replica.
pub fn deployment(name: &str, image: &str) -> Value {
    workload("Deployment", name, image)
}

/// The image of a workload's first container.
pub fn image_of(workload: &Value) -> &str {
    workload.text("/spec/template/spec/containers/0/image")
}

/// A Job that is not retried.
pub fn job(name: &str, image: &str) -> Value {
    let template = with(pod_template(name, image), json!({"spec": {"restartPolicy": "Never"}}));
    object("batch/v1", "Job", name, json!({"spec": {"backoffLimit": 0, "template": template}}))
}

/// A pod that runs once.
pub fn pod(name: &str) -> Value {
    object("v1", "Pod", name, with(pod_template(name, "task"), json!({"spec": {"restartPolicy": "Never"}})))
}

/// A PersistentVolumeClaim of this StorageClass.
pub fn claim(name: &str, class: &str) -> Value {
    let spec = json!({
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": class,
        "resources": {"requests": {"storage": "1Gi"}},
    });
    object("v1", "PersistentVolumeClaim", name, json!({"spec": spec}))
}

/// A StatefulSet with the claims `data-NAME-N`, and this policy for them.
#[expect(clippy::needless_pass_by_value, reason = "callers write the policy in place")]
pub fn set_with_claims(name: &str, replicas: u32, policy: Value) -> Value {
    let template = json!({"metadata": {"name": "data"}, "spec": claim("data", "standard")["spec"]});
    let spec = json!({
        "replicas": replicas,
        "volumeClaimTemplates": [template],
        "persistentVolumeClaimRetentionPolicy": policy,
    });
    with(workload("StatefulSet", name, "v1"), json!({"spec": spec}))
}

/// A Namespace.
pub fn namespace(name: &str) -> Value {
    object("v1", "Namespace", name, json!({}))
}

/// `object` with an owner reference to a live object.
pub fn owned_by(object: Value, owner: &Value) -> Value {
    let reference = json!({
        "apiVersion": owner["apiVersion"],
        "kind": owner.kind(),
        "name": owner.name(),
        "uid": owner.uid(),
    });
    with(object, json!({"metadata": {"ownerReferences": [reference]}}))
}

/// `object`, marked so that Helm never deletes it.
pub fn kept(object: Value) -> Value {
    annotated(object, "helm.sh/resource-policy", "keep")
}

/// A Secret whose password differs in each render of the chart `any`.
pub fn generated(name: &str) -> Value {
    secret(name, "password", "x{{ randAlphaNum 16 }}")
}

/// `object` as a hook for these comma-separated events.
pub fn hook(object: Value, events: &str) -> Value {
    annotated(object, "helm.sh/hook", events)
}

/// `hook` with these comma-separated delete policies.
pub fn deleted_when(hook: Value, policies: &str) -> Value {
    annotated(hook, "helm.sh/hook-delete-policy", policies)
}

/// Tells the simulated nodes what becomes of a pod, or of a workload's pods.
pub fn scripted(object: Value, key: &str, value: &str) -> Value {
    if object.kind() == "Pod" {
        return annotated(object, key, value);
    }
    with(object, json!({"spec": {"template": {"metadata": {"annotations": {key: value}}}}}))
}

/// A workload whose pods run and never become ready.
pub fn never_ready(workload: Value) -> Value {
    scripted(workload, script::OUTCOME, "never-ready")
}

/// A workload whose pods fail in a way that waiting cannot fix.
pub fn doomed(workload: Value) -> Value {
    scripted(workload, script::OUTCOME, "invalid-image-name")
}

/// A namespaced CRD whose `spec` has these text fields. The first version is the stored one.
pub fn crd(group: &str, kind: &str, versions: &[&str], fields: &[&str]) -> Value {
    let fields: Value = fields.iter().map(|field| (*field, json!({"type": "string"}))).collect();
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
    let version = |name| {
        json!({
            "name": name,
            "served": true,
            "storage": name == &versions[0],
            "schema": {"openAPIV3Schema": schema},
        })
    };
    let plural = format!("{}s", kind.to_lowercase());
    let versions: Vec<_> = versions.iter().map(version).collect();
    let spec = json!({
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": versions,
    });
    object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &format!("{plural}.{group}"),
        json!({"spec": spec}),
    )
}

/// A chart that renders the list `objects` of its values, each as a template.
pub const ANY: [(&str, &str); 1] =
    [("templates/all.yaml", "{{ range .Values.objects }}\n---\n{{ tpl (toYaml .) $ }}\n{{ end }}")];

/// The `spec` of a Release of a chart in the Repository `charts`.
pub fn from_chart(name: &str, values: Value) -> Value {
    let mut spec = json!({"chart": {"repository": "charts", "name": name}});
    spec["values"] = values;
    spec
}

/// The name of the Secret in which Helm stores a revision.
pub fn release_secret_name(release: &str, revision: u32) -> String {
    format!("sh.helm.release.v1.{release}.v{revision}")
}
