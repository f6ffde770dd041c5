//! Which cluster a command goes to when it runs in a pod.

use crate::harness::{CommandOutput, SANDBOX, TestEnv, windlass};

const FROM_POD: &str = "cannot read the pod's service account";

/// Lists releases in a pod whose `~/.kube/config` has this text. With no port given, the pod's account cannot be
/// used, and an attempt to use it fails before any file is read.
fn list_in_pod(namespace: &str, kubeconfig: Option<&str>) -> CommandOutput {
    let home = tempfile::tempdir().unwrap();
    if let Some(text) = kubeconfig {
        std::fs::create_dir(home.path().join(".kube")).unwrap();
        std::fs::write(home.path().join(".kube/config"), text).unwrap();
    }
    let mut command = windlass(&home.path().join("unused"));
    command
        .env_remove("KUBECONFIG")
        .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        .env_remove("KUBERNETES_SERVICE_PORT");
    CommandOutput::by(command.args(["list", "-n", namespace]))
}

#[tokio::test]
async fn the_kubeconfig_in_the_home_folder_comes_before_the_pods_account() {
    let env = TestEnv::idle(&SANDBOX).await;
    env.apply(super::plain("in-the-kubeconfigs-cluster", "1", serde_json::json!({}))).await;
    let kubeconfig = std::fs::read_to_string(SANDBOX.kubeconfig()).unwrap();

    let listed = list_in_pod(&env.namespace, Some(&kubeconfig)).success();

    assert!(listed.contains("in-the-kubeconfigs-cluster"), "{listed}");
}

#[test]
fn the_pods_account_is_used_only_if_no_kubeconfig_chooses_a_cluster() {
    for kubeconfig in [None, Some(""), Some("current-context: ''")] {
        let said = list_in_pod("shop", kubeconfig);
        assert!(said.error.contains(FROM_POD), "{said}");
    }
    for broken in ["clusters: [", "current-context: gone"] {
        let said = list_in_pod("shop", Some(broken));
        assert!(
            said.status == 1 && said.error.contains("kubeconfig") && !said.error.contains(FROM_POD),
            "{said}"
        );
    }
}
