//! Upgrades that are refused before anything changes.

use serde_json::json;
use windlass_api::Reason;
use windlass_sandbox::tools;

use super::{CLUSTER, KIND, LEFTOVER, Rig};
use crate::harness::{chart, resource, windlass};

#[tokio::test]
async fn a_bad_target_host_key_checksum_or_identity_changes_nothing() {
    let rig = Rig::start().await;

    assert!(rig.refusal("back", json!({"version": "1.33.0"})).await.contains("would be a downgrade"));
    assert!(rig.refusal("leap", json!({"version": "1.35.0"})).await.contains("upgrade to v1.34 first"));
    assert!(rig.refusal("none", json!({"nodeSelector": "pool=no"})).await.contains("no node is selected"));
    assert!(rig.refusal("lost", json!({"ssh": {"secretName": "lost"}})).await.contains("does not exist"));
    rig.apply(resource(KIND, "tenant", rig.spec(json!({"serviceAccountName": "default"})))).await;
    assert!(rig.reason(KIND, "tenant", Reason::Forbidden).await.contains(":default"));
    rig.trust_host_key(2).await;
    assert!(rig.refusal("key", json!({})).await.contains("is not the one in known_hosts"));
    assert_eq!(rig.world.lock().logins, 0, "no password goes to a stranger");

    rig.trust_host_key(1).await;
    let sum = "0".repeat(64);
    let message = rig.refusal("sum", json!({"binaries": {"checksums": {"amd64/kubelet": sum}}})).await;
    assert!(message.contains(&format!("should have {sum}")), "{message}");
    rig.within("kube-system").delete("ConfigMap", "kubeadm-config").await;
    assert!(rig.refusal("other", json!({})).await.contains("only clusters that kubeadm built"));
    assert!(rig.jobs().is_empty() && rig.world.lock().received.is_empty());
    assert!(rig.cordoned().await.is_empty() && !rig.is_locked().await);
}

#[tokio::test]
async fn a_plan_names_helm_releases_that_the_target_would_break_on_any_cluster() {
    let rig = Rig::idle(0).await;
    rig.within("kube-system").delete("ConfigMap", "kubeadm-config").await;
    let plan = |version| {
        let output = windlass(CLUSTER.kubeconfig()).args(["cluster", "plan", version]).output().unwrap();
        (output.status.success(), String::from_utf8(output.stdout).unwrap())
    };
    let (passes, printed) = plan("1.34.3");
    assert!(passes && printed.contains("warning Kubeadm"), "{printed}");

    // A hook that has not run is how a record gets an API that this server no longer has.
    let hook = "apiVersion: batch/v1beta1\nkind: CronJob\nmetadata:\n  name: tidy\n  annotations: {helm.sh/hook: pre-delete}\n";
    let metadata = "apiVersion: v2\nname: old\nversion: 1.0.0\nkubeVersion: '<=1.34.3'\n";
    let archives = [
        ("old", windlass_sandbox::pack_chart(&[("Chart.yaml", metadata)]).unwrap()),
        ("cron", chart("cron", "1.0.0", &[("templates/hook.yaml", hook)])),
    ];
    for (name, archive) in archives {
        let path = CLUSTER.folder().join(format!("{name}.tgz"));
        std::fs::write(&path, archive).unwrap();
        let label = format!("--labels={LEFTOVER}=yes");
        rig.lab.helm(&tools::helm3().unwrap(), &["install", name, path.to_str().unwrap(), &label]);
    }

    let ((passes, printed), namespace) = (plan("1.34.4"), &rig.namespace);
    assert!(!passes);
    assert!(
        printed.contains(&format!(
            "{namespace}/cron holds the CronJob tidy in batch/v1beta1, which v1.25 removes"
        )),
        "{printed}"
    );
    assert!(
        printed.contains(&format!("{namespace}/old has the chart old-1.0.0, whose kubeVersion")),
        "{printed}"
    );
    assert!(!plan("1.34.3").1.contains("kubeVersion"));
}
