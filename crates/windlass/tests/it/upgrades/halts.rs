//! Steps that fail, and what an administrator can do then.

use serde_json::json;
use windlass_api::Reason;
use windlass_api::annotations::{RETRY, SUSPEND};
use windlass_api::cluster_upgrade::CANCEL;
use windlass_cluster::Object;
use windlass_testkit::Verdict;

use super::{KIND, NEW, OLD, Rig, report_version};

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
    let mut rig = Rig::start().await;
    rig.guard_pod("node-1").await;
    rig.patch("Node", "node-3", json!({"spec": {"unschedulable": true}})).await;
    assert!(rig.refusal("up", json!({})).await.contains("keep-db allows no eviction"));

    rig.upgrade("up", json!({"ignore": ["DisruptionBudgets"]})).await;
    let draining = rig.says("up", "cannot be evicted").await;
    rig.replace_operator().await;
    rig.patch(KIND, "up", json!({"spec": {"drain": {"timeout": "1s"}}})).await;

    let message = rig.reason(KIND, "up", Reason::Halted).await;
    let since = "/status/nodes/2/since";
    assert_eq!(rig.get(KIND, "up").await.text(since), draining.text(since), "a restart resets no clock");
    assert!(
        message.contains(&format!("{}/db cannot be evicted", rig.namespace)) && message.contains("keep-db"),
        "{message}"
    );
    assert_eq!(rig.cordoned().await, ["node-3"]);

    rig.patch(KIND, "up", json!({"spec": {"drain": {"timeout": "1h"}}})).await;
    rig.retry("up").await;
    rig.says("up", "keep-db").await;
    assert_eq!(rig.cordoned().await, ["node-1", "node-3"]);
    rig.delete(KIND, "up").await;
    rig.gone(KIND, "up").await;
    assert_eq!(rig.cordoned().await, ["node-3"]);
    assert_eq!(rig.jobs().last().unwrap(), "node-1 kubeadm node");
    assert!(rig.get("Pod", "db").await["metadata"]["deletionTimestamp"].is_null());

    rig.delete("PodDisruptionBudget", "keep-db").await;
    rig.upgrade("again", json!({"concurrency": 3})).await;
    rig.ready(KIND, "again").await;
    rig.assert_evicted("db").await;
    assert!(rig.events(Reason::Upgrading).await.iter().any(|it| it.starts_with("node-1: at Drain: the pod")));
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
    let awaited = rig.reason(KIND, "up", Reason::AwaitingNodes).await;
    assert_eq!(awaited, format!("waiting for node-1: its kubelet reports {OLD:?}"));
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
    assert_eq!(rig.events(Reason::AwaitingNodes).await, [awaited], "a wait is told once");
}

#[tokio::test]
async fn a_step_that_is_not_seen_to_succeed_halts_and_is_taken_up_again() {
    let (rig, proxy) = Rig::proxied().await;
    let halts_at = async |start: &str, cause: &str| {
        let message = rig.reason(KIND, "up", Reason::Halted).await;
        assert!(message.starts_with(start) && message.contains(cause), "{message}");
    };
    let refuse = |what: &'static str| {
        proxy.set_rule(move |request| {
            let is_meant =
                request.query.contains(what) || String::from_utf8_lossy(&request.body).contains(what);
            if is_meant { Verdict::Fail(500, "out of order".into()) } else { Verdict::Pass }
        });
    };
    rig.world.lock().held.insert("cp-1 snapshot");
    rig.world.lock().unwell.insert("cp-1");
    refuse("spec.nodeName");

    rig.upgrade(
        "up",
        json!({"stepTimeout": "1s", "drain": {"timeout": "1s"}, "nodeSelector": "pool=node-1"}),
    )
    .await;
    halts_at("cannot save etcd on cp-1", "not finished after 1s").await;
    assert_eq!(rig.jobs(), ["cp-1 snapshot 1"]);

    rig.world.lock().held.clear();
    rig.retry("up").await;
    halts_at("cp-1 failed at Drain", "out of order").await;
    assert!(rig.jobs().last().unwrap().starts_with("cp-1 kubeadm"), "pods that cannot be seen are not gone");

    proxy.set_rule(|_| Verdict::Pass);
    rig.break_etcd().await;
    rig.retry("up").await;
    halts_at("cp-1 failed at Drain", "etcd is not Ready").await;

    refuse(r#""unschedulable":null"#);
    rig.within("kube-system").delete("Pod", "etcd").await;
    rig.within("kube-system").gone("Pod", "etcd").await;
    rig.retry("up").await;
    halts_at("cp-1 failed at Verify", "it is not Ready").await;

    report_version(&rig, "cp-1", NEW).await;
    rig.retry("up").await;
    halts_at("cp-1 failed at Uncordon", "out of order").await;
    assert_eq!(rig.cordoned().await, ["cp-1"]);
    assert_eq!(rig.jobs().last().unwrap(), "cp-1 kubelet");

    proxy.set_rule(|_| Verdict::Pass);
    rig.retry("up").await;
    rig.ready(KIND, "up").await;
    assert!(rig.cordoned().await.is_empty());
}

#[tokio::test]
async fn a_failure_sends_untouched_nodes_back_to_work_and_a_stale_plan_downgrades_nothing() {
    let rig = Rig::start().await;
    rig.guard_pod("node-2").await;
    rig.world.lock().held.extend(["cp-2 kubeadm", "node-1 kubelet"]);
    rig.world.lock().failing.insert("node-1 kubelet");
    rig.upgrade("up", json!({"concurrency": 2, "ignore": ["DisruptionBudgets"]})).await;
    rig.started("cp-2 kubeadm").await;
    report_version(&rig, "node-3", "v1.34.5").await;
    rig.world.lock().held.remove("cp-2 kubeadm");
    rig.says("up", "cannot be evicted").await;

    rig.world.lock().held.clear();

    assert!(rig.reason(KIND, "up", Reason::Halted).await.starts_with("node-1 failed at Kubelet"));
    assert_eq!(rig.cordoned().await, ["node-1"]);
    assert!(!rig.jobs().contains(&"node-2 kubelet".into()));

    rig.world.lock().failing.clear();
    rig.delete("PodDisruptionBudget", "keep-db").await;
    rig.patch(KIND, "up", json!({"spec": {"concurrency": 1}})).await;
    rig.retry("up").await;
    let message = rig.reason(KIND, "up", Reason::Halted).await;
    assert!(message.starts_with("node-3 failed at Stage: its kubelet is at v1.34.5"), "{message}");
    assert!(rig.jobs().ends_with(&["node-1 kubelet".into(), "node-2 kubelet".into()]));
}
