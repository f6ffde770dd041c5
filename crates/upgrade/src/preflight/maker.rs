//! Whether kubeadm built the cluster.

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::Value;
use windlass_api::ReconcileError;
use windlass_cluster::{Object, Resource};

use super::{Check, Checks};
use crate::api::{self, SYSTEM};

/// What other makers add to a version, and their names.
const MARKS: [(&str, &str); 5] =
    [("-eks", "EKS"), ("-gke", "GKE"), ("+k3s", "k3s"), ("+rke2", "RKE2"), ("+k0s", "k0s")];

impl Checks<'_> {
    /// The version in kubeadm's own configuration, if it built this cluster.
    pub(super) async fn maker(
        &mut self,
        server: &str,
        nodes: &[&Value],
    ) -> Result<Option<String>, ReconcileError> {
        let address = Resource::of::<ConfigMap>().at(SYSTEM, "kubeadm-config");
        let why = match other_maker(server, nodes) {
            Some(why) => why,
            None => match self.site.target.get(&address).await? {
                Some(config) => return Ok(Some(version_in(config.text("/data/ClusterConfiguration")))),
                None => format!("there is no {address}"),
            },
        };
        self.decline(
            Check::Kubeadm,
            format!("{why}, and Windlass upgrades only clusters that kubeadm built"),
        );
        Ok(None)
    }
}

fn other_maker(server: &str, nodes: &[&Value]) -> Option<String> {
    let maker_of = |version: &str| MARKS.iter().find(|(mark, _)| version.contains(mark)).map(|it| it.1);
    let of_node = |node: &&Value| {
        Some(format!("the node {} is of {}", node.name(), maker_of(api::kubelet_version(node))?))
    };
    maker_of(server)
        .map(|maker| format!("this is a cluster of {maker}"))
        .or_else(|| nodes.iter().find_map(of_node))
}

fn version_in(configuration: &str) -> String {
    let version = configuration.lines().find_map(|line| line.strip_prefix("kubernetesVersion:"));
    version.unwrap_or_default().trim().trim_matches(['"', '\'']).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_maker_is_known_by_its_api_server() {
        for (version, maker) in
            [("v1.33.4-eks-a737599", "EKS"), ("v1.33.4-gke.1245000", "GKE"), ("v1.33.4+k3s1", "k3s")]
        {
            assert_eq!(other_maker(version, &[]), Some(format!("this is a cluster of {maker}")));
        }
        assert_eq!(other_maker("v1.33.4+vendor.1", &[]), None);
    }
}
