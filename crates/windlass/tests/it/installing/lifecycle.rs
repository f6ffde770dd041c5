//! Installing and removing Windlass with its own commands, with Helm, and with printed manifests.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use windlass_cluster::Object;
use windlass_testkit::{script, tools};

use super::{BareCluster, HOME, IMAGE, assert_workload_stays};
use crate::harness::{program, succeed, windlass};

#[tokio::test]
async fn install_upgrades_only_on_a_change_keeps_earlier_settings_and_rolls_back() {
    let cluster = BareCluster::new();
    assert!(cluster.windlass(&["install"]).unwrap_err().contains("hint: give --image"));
    assert!(cluster.windlass(&["install", IMAGE, "--set=replica=1"]).unwrap_err().contains("replica"));
    assert_eq!(cluster.find("Namespace", HOME).await, None);

    let first =
        ["install", IMAGE, "--image-pull-secret=login", "--https-proxy=http://me:hunter2@proxy.invalid"];
    let said = cluster.windlass(&first).unwrap();
    assert!(said.ends_with("as revision 1\n") && !said.contains("hunter2"), "{said}");
    assert_eq!(cluster.get("Deployment", "windlass").await["status"]["readyReplicas"], 2);
    assert_eq!(
        cluster.get("Namespace", HOME).await.label("pod-security.kubernetes.io/enforce"),
        Some("restricted")
    );

    cluster.delete("Role", "windlass").await;
    assert!(cluster.windlass(&first).unwrap().ends_with("as revision 1\n"));
    cluster.get("Role", "windlass").await;

    assert!(cluster.windlass(&["install", "--replicas=1"]).unwrap().ends_with("as revision 2\n"));
    assert_eq!(cluster.pod_spec().await["imagePullSecrets"], json!([{"name": "login"}]));
    assert_eq!(cluster.find("PodDisruptionBudget", "windlass").await, None);
    assert!(cluster.windlass(&["install", "-n", "other"]).unwrap_err().contains("can have only one"));

    let doomed = format!("--set-json=podAnnotations={}", json!({script::OUTCOME: "invalid-image-name"}));
    let refusal = cluster.windlass(&["install", "--image=other:2", &doomed]).unwrap_err();
    assert!(refusal.contains("was rolled back to revision 2"), "{refusal}");
    assert_eq!(cluster.pod_spec().await.text("/containers/0/image"), "registry.invalid/windlass:1");

    cluster.windlass(&["install", IMAGE, "--reset-values"]).unwrap();
    assert_eq!(cluster.find("Secret", "windlass").await, None);
}

#[tokio::test]
async fn a_first_install_that_fails_or_is_interrupted_is_finished_by_the_next() {
    let cluster = BareCluster::new();
    let scripted = |outcome| format!("--set-json=podAnnotations={}", json!({script::OUTCOME: outcome}));
    let failed =
        cluster.windlass(&["install", IMAGE, "--service-accounts-only", &scripted("invalid-image-name")]);
    assert!(failed.unwrap_err().contains("InvalidImageName"));

    let mut install =
        windlass(cluster.sandbox.kubeconfig()).args(["install", &scripted("never-ready")]).spawn().unwrap();
    cluster.wait("Deployment", "windlass", |deployment| deployment["metadata"]["generation"] == 2).await;
    kill_process(Pid::from_child(&install), Signal::INT).unwrap();
    assert_eq!(install.wait().unwrap().code(), Some(1));

    let said = cluster.windlass(&["install", "--set=podAnnotations=null"]).unwrap();
    assert!(said.ends_with("as revision 3\n") && !said.contains("another install"), "{said}");
    assert!(!cluster.get("ClusterRole", "windlass").await["rules"].to_string().contains("users"));
}

#[tokio::test]
async fn uninstall_needs_no_operator_and_leaves_workloads() {
    let cluster = BareCluster::new();
    cluster.windlass(&["install", IMAGE]).unwrap();
    let operator = cluster.operator();
    let kept = cluster.tenant_with_workload().await;
    let stuck = cluster.tenant_with_workload().await;
    drop(operator);
    stuck.delete("Release", "web").await;
    let finalizers = json!([{"op": "add", "path": "/metadata/finalizers/-", "value": "example.com/backup"}]);
    kept.patch("Release", "web", finalizers).await;
    let another = json!({"spec": {"holderIdentity": "another", "leaseDurationSeconds": 2}});
    cluster.patch("Lease", "windlass-install", another).await;

    assert!(cluster.windlass(&["uninstall"]).unwrap().contains("waiting for another install"));

    assert_eq!(cluster.remains(), "");
    assert_eq!(stuck.find("Release", "web").await, None);
    assert_eq!(kept.get("Release", "web").await["metadata"]["finalizers"], json!(["example.com/backup"]));

    // A new installation carries on where the old one stopped.
    kept.patch("Release", "web", json!({"metadata": {"finalizers": null}})).await;
    cluster.windlass(&["install", IMAGE]).unwrap();
    let operator = cluster.operator();
    kept.annotate("Release", "web", windlass_api::annotations::RETRY, "1").await;
    kept.wait("Release", "web", |release| release["status"]["handled"]["retry"] == "1").await;
    drop(operator);

    cluster.windlass(&["uninstall", "--purge"]).unwrap();

    assert_eq!(cluster.remains(), "");
    for kind in ["CustomResourceDefinition", "ValidatingAdmissionPolicy", "MutatingAdmissionPolicy"] {
        assert!(cluster.list(kind, "").await.is_empty(), "{kind}");
    }
    assert_workload_stays(&kept).await;
    assert_workload_stays(&stuck).await;
    cluster.windlass(&["uninstall", "--purge"]).unwrap();
}

#[tokio::test]
async fn real_helm_installs_the_chart_and_its_uninstall_leaves_resources_guarded() {
    let cluster = BareCluster::new();
    let chart = cluster.sandbox.folder().join("windlass.tgz");
    succeed(windlass(cluster.sandbox.kubeconfig()).args(["manifests", "--chart"]).arg(&chart));
    let chart = chart.to_str().unwrap();

    for helm in [tools::helm3().unwrap(), tools::helm4().unwrap()] {
        let helm = |arguments: &[&str]| {
            succeed(program(&helm, cluster.sandbox.kubeconfig()).args(["-n", HOME]).args(arguments))
        };
        helm(&["lint", "--strict", chart, "--set=image=windlass:1", "--kube-version=1.34.3"]);
        helm(&["install", "ours", chart, "--create-namespace", "--wait", "--set=image=windlass:1"]);
        let operator = cluster.operator();
        let tenant = cluster.tenant_with_workload().await;

        assert!(cluster.windlass(&["install", "--replicas=3"]).unwrap().ends_with("as revision 2\n"));
        helm(&["upgrade", "ours", chart, "--reuse-values", "--wait", "--set=log.level=debug"]);
        assert_eq!(cluster.get("Deployment", "windlass").await["spec"]["replicas"], 3);
        helm(&["uninstall", "ours", "--wait"]);

        assert!(!tenant.get("Release", "web").await.is_terminating());
        cluster.get("ValidatingAdmissionPolicyBinding", "windlass-guard").await;
        assert_workload_stays(&tenant).await;
        drop(operator);
        cluster.delete("Lease", "windlass").await;
    }
}

#[tokio::test]
async fn deleting_the_printed_manifests_leaves_workloads() {
    let cluster = BareCluster::new();
    let file = cluster.sandbox.folder().join("windlass.yaml");
    let manifests = succeed(windlass(cluster.sandbox.kubeconfig()).args(["manifests", IMAGE]));
    assert!(
        manifests.find("kind: ValidatingAdmissionPolicyBinding")
            < manifests.find("kind: CustomResourceDefinition")
    );
    assert!(!manifests.contains("\nkind: Namespace"));
    std::fs::write(&file, manifests).unwrap();
    succeed(cluster.kubectl().args(["create", "namespace", HOME]));
    succeed(cluster.kubectl().args(["apply", "--server-side", "-f"]).arg(&file));
    let operator = cluster.operator();
    let tenant = cluster.tenant_with_workload().await;

    succeed(cluster.kubectl().args(["delete", "--wait=false", "-f"]).arg(&file));
    drop(operator);
    cluster.windlass(&["uninstall", "--purge"]).unwrap();

    assert!(cluster.list("CustomResourceDefinition", "").await.is_empty());
    assert_workload_stays(&tenant).await;
}

#[tokio::test]
async fn an_older_version_is_installed_only_on_request() {
    let cluster = BareCluster::new();
    cluster.windlass(&["install", IMAGE, "--no-wait"]).unwrap();
    let stored_release = json!({"chart": {"metadata": {"name": "windlass", "version": "99.0.0"}}});
    let text = BASE64_STANDARD.encode(stored_release.to_string());
    cluster.patch("Secret", "sh.helm.release.v1.windlass.v1", json!({"stringData": {"release": text}})).await;

    let refusal = cluster.windlass(&["install", IMAGE, "--reset-values"]).unwrap_err();

    assert!(refusal.contains("Windlass 99.0.0 is installed"), "{refusal}");
    cluster.windlass(&["install", IMAGE, "--no-wait", "--allow-downgrade"]).unwrap();
}
