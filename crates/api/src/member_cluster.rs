//! `MemberCluster`: another cluster, and how to log in to it.

use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::{DNS_LABEL, DNS_SUBDOMAIN, is_default};
use crate::{Conditions, Duration, Identity, Reason, ReconcileError};

/// The RBAC verb that lets an identity install on a MemberCluster.
pub const USE: &str = "use";
/// What starts the names that Kubernetes keeps for its own users and groups.
const SYSTEM: &str = "system:";

/// Where the kubeconfig is, and who releases are on that cluster.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "windlass.dev",
    version = "v1alpha1",
    kind = "MemberCluster",
    doc = "Another cluster, on which releases and service groups can be installed.",
    namespaced,
    category = "windlass",
    shortname = "member",
    status = "MemberClusterStatus",
    attr = "allow(missing_docs)",
    printcolumn(name = "Version", type_ = "string", json_path = ".status.version"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].message",
        priority = "1"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct MemberClusterSpec {
    /// The Secret, in this namespace, that holds the kubeconfig: by default `<name>-kubeconfig`, as Cluster
    /// API names it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<KubeconfigRef>,
    /// The kubeconfig's context: by default its current one, or its only one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub context: Option<String>,
    /// The service account that reads the Secret. By default the requester does.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub service_account_name: Option<String>,
    /// Who a release is on this cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub impersonation: Impersonation,
    /// The UID that the cluster's `kube-system` namespace must have: by default the one that it had when it
    /// was first reached. Set it to accept a cluster that was built anew.
    #[serde(rename = "clusterID", skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub cluster_id: Option<String>,
    /// The time between checks that the cluster answers: 15s by default, and at least 1s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<Duration>,
    /// How long it has to answer a check: 10s by default, and from 1s to 1m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
}

/// A kubeconfig in a Secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct KubeconfigRef {
    /// The Secret's name.
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub name: String,
    /// The key: by default `value`, `kubeconfig`, or the Secret's only one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub key: Option<String>,
}

/// How the hub's users appear on a member.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Impersonation {
    /// What is put before the names of the hub's users and groups: `hub:` by default. Make it empty where
    /// both clusters know the same people.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128), pattern(r"^[!-~]*$"))]
    pub prefix: Option<String>,
    /// Pass on the hub's `system:` groups, and allow `system:` users. With no prefix, the hub's
    /// administrators are then this cluster's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keep_system_names: bool,
    /// Impersonate nobody: everyone who may use this cluster gets all the rights of its kubeconfig.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disabled: bool,
}

/// What was found at the last check.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MemberClusterStatus {
    /// The generation of the spec that this status is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// `Ready` is true while the cluster answers, and is the one that is pinned.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    /// The UID of its `kube-system` namespace. A cluster with another is refused.
    #[serde(rename = "clusterID", skip_serializing_if = "Option::is_none")]
    pub cluster_id: Option<String>,
    /// Its Kubernetes version, when it last answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}

/// A MemberCluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ClusterRef {
    /// Its name.
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub name: String,
    /// Its namespace: by default this resource's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub namespace: Option<String>,
}

impl MemberCluster {
    /// Who reads the Secret.
    pub fn identity(&self) -> Option<Identity> {
        Identity::of(&self.metadata, self.spec.service_account_name.as_deref())
    }

    /// Where the kubeconfig is.
    pub fn kubeconfig(&self) -> KubeconfigRef {
        let usual = || KubeconfigRef { name: format!("{}-kubeconfig", self.name_any()), key: None };
        self.spec.secret_ref.clone().unwrap_or_else(usual)
    }
}

impl Impersonation {
    /// Who a user of the hub is on the member.
    pub fn translate(&self, requester: &Identity) -> Result<Identity, ReconcileError> {
        let prefixed = |name: &String| format!("{}{name}", self.prefix.as_deref().unwrap_or("hub:"));
        let is_allowed = |name: &String| self.keep_system_names || !name.starts_with(SYSTEM);
        let user = prefixed(&requester.user);
        if !is_allowed(&user) {
            let message = format!("{user} is a name of the cluster's own: set spec.serviceAccountName");
            return Err(ReconcileError::terminal(Reason::NoIdentity, message));
        }
        // A prefix could also complete a name of the system's.
        let groups =
            requester.groups.iter().filter(|group| is_allowed(group)).map(prefixed).filter(is_allowed);
        // A cloud's authorizer may go by these, and would know the person in spite of the prefix.
        let extra = if user == requester.user { requester.extra.clone() } else { Vec::new() };
        Ok(Identity { user, groups: groups.collect(), extra })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn translate(
        user: &str,
        prefix: Option<&str>,
        keep_system_names: bool,
    ) -> Result<Vec<String>, ReconcileError> {
        let groups = ["system:masters", "dev", ":nodes"].map(String::from).into();
        let rules = Impersonation { prefix: prefix.map(String::from), keep_system_names, disabled: false };
        let there = rules.translate(&Identity { user: user.into(), groups, extra: Vec::new() })?;
        Ok([vec![there.user], there.groups].concat())
    }

    #[test]
    fn names_are_prefixed_and_system_groups_stay_behind() {
        assert_eq!(translate("ada", None, false).unwrap(), ["hub:ada", "hub:dev", "hub::nodes"]);
        assert_eq!(translate("ada", Some(""), false).unwrap(), ["ada", "dev", ":nodes"]);
        assert_eq!(translate("ada", Some("system"), false).unwrap(), ["systemada", "systemdev"]);
    }

    #[test]
    fn extra_attributes_cross_only_with_an_unchanged_name() {
        let ada =
            Identity { user: "ada".into(), groups: Vec::new(), extra: vec![("oid".into(), "1".into())] };
        let crossing = |prefix: &str| {
            let rules =
                Impersonation { prefix: Some(prefix.into()), keep_system_names: false, disabled: false };
            rules.translate(&ada).unwrap().extra.len()
        };

        assert_eq!([crossing("hub:"), crossing("")], [0, 1]);
    }

    #[test]
    fn system_names_cross_only_if_the_owner_says_so() {
        assert!(translate("system:admin", Some(""), false).is_err());
        assert_eq!(translate("system:admin", None, false).unwrap()[0], "hub:system:admin");
        assert_eq!(
            translate("system:admin", Some(""), true).unwrap()[..2],
            ["system:admin", "system:masters"]
        );
    }
}
