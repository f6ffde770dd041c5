//! The fields that are left to controllers although a manifest sets them. A field is left if a known controller has set
//! it and the field is one that controllers manage, or if it is an empty place for a credential.

use serde_json::Value;

use super::diff::{includes, is_empty};
use super::owners::{Field, Manager};

/// Field managers of controllers. Each also stands for the names that continue it after a hyphen.
const CONTROLLERS: [&str; 22] = [
    "admissionsenforcer",
    "cainjector",
    "cert-manager",
    "cloud-controller-manager",
    "clusterrole-aggregation-controller",
    "external-secrets",
    "flagger",
    "gatekeeper",
    "istiod",
    "keda",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kube-webhook-certgen",
    "kubelet",
    "kyverno",
    // Kubebuilder gives every program this name.
    "manager",
    "pilot-discovery",
    "rollouts-controller",
    "service-ca-operator",
    "vault-k8s",
    // Knative's webhooks complete their own configurations under this name.
    "webhook",
];
/// A line break in base64, which Kubebuilder's manifests have in place of a CA.
const PLACEHOLDER_CA: &str = "Cg==";

/// Whether a field manager is a well-known controller, or reports this object's status.
pub(super) fn is_controller(manager: &str, managed_fields: &[Value]) -> bool {
    let continues = |known: &&str| {
        manager.strip_prefix(known).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
    };
    let writes_status = |entry: &Value| entry["manager"] == manager && entry["subresource"] == "status";
    CONTROLLERS.iter().any(continues)
        || (!manager.starts_with("kubectl") && managed_fields.iter().any(writes_status))
}

/// Whether a field keeps its live value in place of the `wanted` one. `path` has the names of its parent and of itself.
pub(super) fn keeps_live_value(kind: &str, path: [&str; 2], wanted: &Value, field: &Field<'_>) -> bool {
    if !field.owners.is_atomic() || !field.owners.has_others() {
        return false;
    }
    let is_controllers = field.owners.has(Manager::Controller);
    let is_new_value = !field.previous.is_null() && field.previous != wanted;
    if is_empty(wanted) || (path[1] == "caBundle" && wanted == PLACEHOLDER_CA) {
        // Often a hook's Job fills these in with kubectl, and what it has generated could not be restored.
        let is_credential = matches!((kind, path), (_, [_, "caBundle"]) | ("Secret", ["data", _]));
        return is_controllers || (is_credential && !is_new_value);
    }
    let is_webhook = matches!(kind, "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration");
    is_controllers
        && !is_new_value
        && match path {
            [_, "caBundle"] => true,
            ["data", "tls.crt" | "tls.key" | "ca.crt"] => kind == "Secret",
            ["webhooks", "failurePolicy" | "rules"] => is_webhook,
            ["webhooks", "namespaceSelector" | "objectSelector"] => {
                is_webhook && includes(field.live, wanted)
            }
            ["spec", "selector"] => kind == "Service" && includes(field.live, wanted),
            _ => false,
        }
}
