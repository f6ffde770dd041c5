//! Steps that fail, and what an administrator can do then.

use serde_json::json;
use windlass_api::Reason;
use windlass_api::annotations::{RETRY, SUSPEND};
use windlass_api::cluster_upgrade::CANCEL;

use super::{KIND, LEFTOVER, NEW, OLD, Rig, report_version};
use crate::harness::ready_condition;

#[tokio::test]
async fn a_failing_kubeadm_halts_until_it_is_retried_and_a_lost_kubelet_stays_cordoned() {
    let rig = Rig::start().await;
    rig.world.lock().failing.insert("cp-2 kubeadm");
    rig.world.lock().silent.insert("node-1");

    rig.upgrade("up", json!({})).await;

    let message = rig.reason(KIND, "up", Reason::Halted).await;
    assert!(
        message.starts_with(
            "cp-2 failed at Kubeadm: it exited with status 1:\n[ERROR ImagePull]: no luck with ***"
        ),
        "{message}"
    );
    assert_eq!(rig.jobs()[3..], ["cp-2 kubeadm node"; 3]);
    assert!(rig.is_locked().await);

    rig.world.lock().failing.clear();
    rig.annotate(KIND, "up", SUSPEND, "true").await;
    rig.annotate(KIND, "up", RETRY, "once it may").await;
    rig.reason(KIND, "up", Reason::Suspended).await;
    assert_eq!(rig.jobs().len(), 6, "a retry waits like any start");
    rig.annotate(KIND, "up", SUSPEND, "false").await;
    rig.started("node-1 kubelet").await;
    rig.wait(KIND, "up", |it| it["status"]["nodes"][2]["step"] == "Verify").await;
    rig.patch(KIND, "up", json!({"spec": {"stepTimeout": "1s"}})).await;

    let message = rig.reason(KIND, "up", Reason::Halted).await;
    assert!(message.starts_with("node-1 failed at Verify") && message.contains("v1.33.4"), "{message}");
    rig.annotate(KIND, "up", CANCEL, "true").await;
    assert!(rig.reason(KIND, "up", Reason::Cancelled).await.contains("node-1 is half upgraded"));
    assert_eq!(rig.cordoned().await, ["node-1"]);
    assert_eq!(rig.jobs().last().unwrap(), "node-1 kubelet");
    assert!(!rig.is_locked().await);
}

#[tokio::test]
async fn a_budget_is_respected_and_named_and_the_untouched_node_is_uncordoned() {
    let rig = Rig::start().await;
    let spec = json!({"nodeName": "node-1", "containers": [{"name": "db", "image": "db:1"}]});
    rig.apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}})).await;
    rig.apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "db", "labels": {"app": "db"}}, "spec": spec})).await;
    rig.apply(json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
        "metadata": {"name": "keep-db", "labels": {LEFTOVER: ""}},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}},
    }))
    .await;
    rig.wait("PodDisruptionBudget", "keep-db", |it| it["status"]["currentHealthy"] == 1).await;
    rig.patch("Node", "node-3", json!({"spec": {"unschedulable": true}})).await;
    assert!(rig.refusal("up", json!({})).await.contains("keep-db allows no eviction"));

    rig.upgrade("up", json!({"ignore": ["DisruptionBudgets"], "drain": {"timeout": "1s"}})).await;

    let message = rig.reason(KIND, "up", Reason::Halted).await;
    assert!(
        message.contains(&format!("{}/db cannot be evicted", rig.namespace)) && message.contains("keep-db"),
        "{message}"
    );
    assert_eq!(rig.cordoned().await, ["node-3"]);

    rig.patch(KIND, "up", json!({"spec": {"drain": {"timeout": "1h"}}})).await;
    rig.retry("up").await;
    rig.wait(KIND, "up", |it| ready_condition(it)["message"].to_string().contains("keep-db")).await;
    assert_eq!(rig.cordoned().await, ["node-1", "node-3"]);
    rig.delete(KIND, "up").await;
    rig.gone(KIND, "up").await;
    assert_eq!(rig.cordoned().await, ["node-3"]);
    assert_eq!(rig.jobs().last().unwrap(), "node-1 kubeadm node");
    assert!(rig.get("Pod", "db").await["metadata"]["deletionTimestamp"].is_null());

    rig.delete("PodDisruptionBudget", "keep-db").await;
    rig.upgrade("again", json!({"concurrency": 3})).await;
    rig.ready(KIND, "again").await;
    assert!(rig.find("Pod", "db").await.is_none());
}

#[tokio::test]
async fn nodes_that_relapse_rejoin_or_are_uncordoned_meanwhile_are_not_taken_on_trust() {
    let rig = Rig::start().await;
    report_version(&rig, "cp-2", NEW).await;
    rig.world.lock().held.insert("node-2 kubeadm");
    rig.world.lock().failing.insert("node-3 kubelet");
    rig.upgrade("up", json!({})).await;
    rig.started("node-2 kubeadm").await;
    assert!(rig.jobs().contains(&"cp-2 kubeadm node".into()), "a new kubelet is not a new control plane");

    report_version(&rig, "node-1", OLD).await;
    rig.delete("Node", "node-2").await;
    rig.wait(KIND, "up", |it| ready_condition(it)["message"].to_string().contains("waiting for node-1"))
        .await;
    assert_eq!(rig.jobs().last().unwrap(), "node-2 kubeadm node");

    rig.apply(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node-2"}})).await;
    report_version(&rig, "node-2", OLD).await;
    report_version(&rig, "node-1", NEW).await;
    assert!(rig.reason(KIND, "up", Reason::Halted).await.starts_with("node-3 failed at Kubelet"));
    rig.patch("Node", "node-3", json!({"spec": {"unschedulable": null}})).await;
    rig.world.lock().failing.clear();
    rig.world.lock().held.insert("node-3 kubelet");
    rig.retry("up").await;
    rig.wait("Node", "node-3", |node| node["spec"]["unschedulable"] == true).await;

    rig.world.lock().held.clear();
    rig.ready(KIND, "up").await;
    assert_eq!(rig.jobs().last().unwrap(), "node-2 kubelet");
}
