//! The order of kinds.

use windlass_template::Dialect;

const INSTALL_ORDER: [&str; 38] = [
    "PriorityClass",
    "Namespace",
    "NetworkPolicy",
    "ResourceQuota",
    "LimitRange",
    "PodSecurityPolicy",
    "PodDisruptionBudget",
    "ServiceAccount",
    "Secret",
    "SecretList",
    "ConfigMap",
    "StorageClass",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "CustomResourceDefinition",
    "ClusterRole",
    "ClusterRoleList",
    "ClusterRoleBinding",
    "ClusterRoleBindingList",
    "Role",
    "RoleList",
    "RoleBinding",
    "RoleBindingList",
    "Service",
    "DaemonSet",
    "Pod",
    "ReplicationController",
    "ReplicaSet",
    "Deployment",
    "HorizontalPodAutoscaler",
    "StatefulSet",
    "Job",
    "CronJob",
    "IngressClass",
    "Ingress",
    "APIService",
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
];

/// A sort key for a kind. The kinds that Helm lists come first, then the others by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank<'a> {
    position: usize,
    kind: &'a str,
}

impl<'a> Rank<'a> {
    const UNLISTED: usize = usize::MAX;

    pub(crate) fn of(kind: &'a str, dialect: Dialect) -> Self {
        // Helm 3 does not list the webhook configurations.
        let is_listed = dialect == Dialect::Helm4 || !kind.ends_with("WebhookConfiguration");
        let position = INSTALL_ORDER.iter().position(|&listed| listed == kind).filter(|_| is_listed);
        Self { position: position.unwrap_or(Self::UNLISTED), kind }
    }
}

/// Where a kind comes in Helm 4's install order.
pub fn install_rank(kind: &str) -> Rank<'_> {
    Rank::of(kind, Dialect::Helm4)
}

/// Where a kind comes in Helm 4's uninstall order: the reverse, but a Service goes before its workloads.
pub fn uninstall_rank(kind: &str) -> Rank<'_> {
    // Of the two kinds that then share a position, IngressClass sorts first by name, as it should.
    let position = match install_rank(if kind == "Service" { "IngressClass" } else { kind }).position {
        Rank::UNLISTED => Rank::UNLISTED,
        listed => INSTALL_ORDER.len() - listed,
    };
    Rank { position, kind }
}
