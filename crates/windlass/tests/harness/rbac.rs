//! Identities for releases to act as.

use serde_json::json;

use super::Client;

impl Client {
    /// Creates the service account `deployer`, which may do anything in the namespace except watch.
    pub(crate) async fn add_deployer(&self) {
        let api = "rbac.authorization.k8s.io/v1";
        let metadata = json!({"name": "deployer"});
        let verbs = ["get", "list", "create", "patch", "update", "delete"];
        let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": verbs}]);
        let role = json!({"kind": "Role", "name": "deployer"});
        let subjects = json!([{"kind": "ServiceAccount", "name": "deployer", "namespace": self.namespace}]);
        for object in [
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
            json!({"apiVersion": api, "kind": "Role", "metadata": metadata, "rules": rules}),
            json!({"apiVersion": api, "kind": "RoleBinding", "metadata": metadata, "roleRef": role, "subjects": subjects}),
        ] {
            self.apply(object).await;
        }
    }
}
