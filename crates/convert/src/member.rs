//! Reads a MemberCluster's kubeconfig, and chooses the identity to act as on that cluster.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;
use windlass_api::member_cluster::Impersonation;
use windlass_api::{Identity, ReconcileError};
use windlass_cluster::{Client, Cluster};

/// The key that Cluster API uses, and the other common one.
const DEFAULT_KEYS: [&str; 2] = ["value", "kubeconfig"];

/// Returns the kubeconfig in a MemberCluster's Secret, or a message that says why there is none.
pub fn kubeconfig(secret: &Value, key: Option<&str>) -> Result<String, String> {
    let data = &secret["data"];
    let encoded = if let Some(key) = key {
        data.get(key).ok_or_else(|| format!("it has no key {key}"))?
    } else {
        let only = data.as_object().filter(|data| data.len() == 1).and_then(|data| data.values().next());
        let default = DEFAULT_KEYS.iter().find_map(|key| data.get(key));
        default.or(only).ok_or("it has neither the key value nor kubeconfig: set spec.secretRef.key")?
    };
    let bytes = BASE64_STANDARD.decode(encoded.as_str().unwrap_or_default()).unwrap_or_default();
    windlass_template::yaml::decode(&bytes).map(String::from).map_err(|error| error.to_string())
}

/// A client that acts on a member cluster for an identity of the hub. A service account maps to the member's service
/// account of the same name.
pub fn client(
    member: &Cluster,
    rules: &Impersonation,
    identity: &Identity,
    is_service_account: bool,
) -> Result<Client, ReconcileError> {
    Ok(if rules.disabled {
        member.own()
    } else if is_service_account {
        member.acting_as(identity)
    } else {
        member.acting_as(&rules.translate(identity)?)
    })
}
