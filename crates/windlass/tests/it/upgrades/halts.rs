//! Steps that fail, and what an administrator can do then.

use serde_json::json;
use windlass_api::Reason;
use windlass_api::annotations::{RETRY, SUSPEND};
use windlass_api::cluster_upgrade::CANCEL;
use windlass_cluster::Object;
use windlass_testkit::ProxyAction;

use super::{KIND, NEW, OLD, UpgradeEnv, report_version};

#[tokio::test]
async fn a_failing_kubeadm_halts_until_it_is_retried_and_a_lost_kubelet_stays_cordoned() {
    let cluster = UpgradeEnv::start().await;
    cluster.host_state.lock().failing.insert("cp-2 kubeadm");
    cluster.host_state.lock().silent.insert("node-1");

    cluster.upgrade("up", json!({})).await;

    let message = cluster.reason(KIND, "up", Reason::Halted).await;
    assert!(
        message.starts_with(
            "cp-2 failed at Kubeadm: it exited with status 1:\n[ERROR ImagePull]: no luck with ***"
        ),
        "{message}"
    );
    assert_eq!(cluster.jobs()[3..], ["cp-2 kubeadm node"; 3]);
    assert!(cluster.is_locked().await);

    cluster.host_state.lock().failing.clear();
    cluster.annotate(KIND, "up", SUSPEND, "true").await;
    cluster.annotate(KIND, "up", RETRY, "once it may").await;
    cluster.reason(KIND, "up", Reason::Suspended).await;
    assert_eq!(cluster.jobs().len(), 6, "a retry waits like any start");
    cluster.annotate(KIND, "up", SUSPEND, "false").await;
    cluster.started("node-1 kubelet").await;
    cluster.wait(KIND, "up", |live| live["status"]["nodes"][2]["step"] == "Verify").await;
    cluster.patch(KIND, "up", json!({"spec": {"stepTimeout": "1s"}})).await;

    let message = cluster.reason(KIND, "up", Reason::Halted).await;
    assert!(message.starts_with("node-1 failed at Verify") && message.contains("v1.33.4"), "{message}");
    cluster.annotate(KIND, "up", CANCEL, "true").await;
    assert!(cluster.reason(KIND, "up", Reason::Cancelled).await.contains("node-1 is half upgraded"));
    assert_eq!(cluster.cordoned().await, ["node-1"]);
    assert_eq!(cluster.jobs().last().unwrap(), "node-1 kubelet");
    assert!(!cluster.is_locked().await);
}

#[tokio::test]
async fn a_budget_is_respected_and_named_and_the_untouched_node_is_uncordoned() {
    let mut cluster = UpgradeEnv::start().await;
    cluster.protect_pod("node-1").await;
    cluster.patch("Node", "node-3", json!({"spec": {"unschedulable": true}})).await;
    assert!(cluster.refusal("up", json!({})).await.contains("keep-db allows no eviction"));

    cluster.upgrade("up", json!({"ignore": ["DisruptionBudgets"]})).await;
    let draining = cluster.says("up", "cannot be evicted").await;
    cluster.replace_operator().await;
    cluster.patch(KIND, "up", json!({"spec": {"drain": {"timeout": "1s"}}})).await;

    let message = cluster.reason(KIND, "up", Reason::Halted).await;
    let since = "/status/nodes/2/since";
    assert_eq!(cluster.get(KIND, "up").await.text(since), draining.text(since), "a restart resets no clock");
    assert!(
        message.contains(&format!("{}/db cannot be evicted", cluster.namespace))
            && message.contains("keep-db"),
        "{message}"
    );
    assert_eq!(cluster.cordoned().await, ["node-3"]);

    cluster.patch(KIND, "up", json!({"spec": {"drain": {"timeout": "1h"}}})).await;
    cluster.retry("up").await;
    cluster.says("up", "keep-db").await;
    assert_eq!(cluster.cordoned().await, ["node-1", "node-3"]);
    cluster.delete(KIND, "up").await;
    cluster.gone(KIND, "up").await;
    assert_eq!(cluster.cordoned().await, ["node-3"]);
    assert_eq!(cluster.jobs().last().unwrap(), "node-1 kubeadm node");
    assert!(cluster.get("Pod", "db").await["metadata"]["deletionTimestamp"].is_null());

    cluster.delete("PodDisruptionBudget", "keep-db").await;
    cluster.upgrade("again", json!({"concurrency": 3})).await;
    cluster.ready(KIND, "again").await;
    cluster.assert_evicted("db").await;
    assert!(
        cluster
            .events(Reason::Upgrading)
            .await
            .iter()
            .any(|message| message.starts_with("node-1: at Drain: the pod"))
    );
}

#[tokio::test]
async fn nodes_that_relapse_rejoin_or_are_uncordoned_meanwhile_are_not_taken_on_trust() {
    let cluster = UpgradeEnv::start().await;
    report_version(&cluster, "cp-2", NEW).await;
    cluster.host_state.lock().held.insert("node-2 kubeadm");
    cluster.host_state.lock().failing.insert("node-3 kubelet");
    cluster.upgrade("up", json!({})).await;
    cluster.started("node-2 kubeadm").await;
    assert!(cluster.jobs().contains(&"cp-2 kubeadm node".into()), "a new kubelet is not a new control plane");

    report_version(&cluster, "node-1", OLD).await;
    cluster.delete("Node", "node-2").await;
    let awaited = cluster.reason(KIND, "up", Reason::AwaitingNodes).await;
    assert_eq!(awaited, format!("waiting for node-1: its kubelet reports {OLD:?}"));
    assert_eq!(cluster.jobs().last().unwrap(), "node-2 kubeadm node");

    cluster.apply(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node-2"}})).await;
    report_version(&cluster, "node-2", OLD).await;
    report_version(&cluster, "node-1", NEW).await;
    assert!(cluster.reason(KIND, "up", Reason::Halted).await.starts_with("node-3 failed at Kubelet"));
    cluster.patch("Node", "node-3", json!({"spec": {"unschedulable": null}})).await;
    cluster.host_state.lock().failing.clear();
    cluster.host_state.lock().held.insert("node-3 kubelet");
    cluster.retry("up").await;
    cluster.wait("Node", "node-3", |node| node["spec"]["unschedulable"] == true).await;

    cluster.host_state.lock().held.clear();
    cluster.ready(KIND, "up").await;
    assert_eq!(cluster.jobs().last().unwrap(), "node-2 kubelet");
    assert_eq!(cluster.events(Reason::AwaitingNodes).await, [awaited], "a wait is told once");
}

#[tokio::test]
async fn a_step_that_is_not_seen_to_succeed_halts_and_is_taken_up_again() {
    let (cluster, proxy) = UpgradeEnv::proxied().await;
    let halts_at = async |start: &str, cause: &str| {
        let message = cluster.reason(KIND, "up", Reason::Halted).await;
        assert!(message.starts_with(start) && message.contains(cause), "{message}");
    };
    let refuse = |what: &'static str| {
        proxy.set_rule(move |request| {
            let is_meant =
                request.query.contains(what) || String::from_utf8_lossy(&request.body).contains(what);
            if is_meant { ProxyAction::Fail(500, "out of order".into()) } else { ProxyAction::Forward }
        });
    };
    cluster.host_state.lock().held.insert("cp-1 snapshot");
    cluster.host_state.lock().unwell.insert("cp-1");
    refuse("spec.nodeName");

    cluster
        .upgrade(
            "up",
            json!({"stepTimeout": "1s", "drain": {"timeout": "1s"}, "nodeSelector": "pool=node-1"}),
        )
        .await;
    halts_at("cannot save etcd on cp-1", "not finished after 1s").await;
    assert_eq!(cluster.jobs(), ["cp-1 snapshot 1"]);

    cluster.host_state.lock().held.clear();
    cluster.retry("up").await;
    halts_at("cp-1 failed at Drain", "out of order").await;
    assert!(
        cluster.jobs().last().unwrap().starts_with("cp-1 kubeadm"),
        "pods that cannot be seen are not gone"
    );

    proxy.set_rule(|_| ProxyAction::Forward);
    cluster.break_etcd().await;
    cluster.retry("up").await;
    halts_at("cp-1 failed at Drain", "etcd is not Ready").await;

    refuse(r#""unschedulable":null"#);
    cluster.within("kube-system").delete("Pod", "etcd").await;
    cluster.within("kube-system").gone("Pod", "etcd").await;
    cluster.retry("up").await;
    halts_at("cp-1 failed at Verify", "it is not Ready").await;

    report_version(&cluster, "cp-1", NEW).await;
    cluster.retry("up").await;
    halts_at("cp-1 failed at Uncordon", "out of order").await;
    assert_eq!(cluster.cordoned().await, ["cp-1"]);
    assert_eq!(cluster.jobs().last().unwrap(), "cp-1 kubelet");

    proxy.set_rule(|_| ProxyAction::Forward);
    cluster.retry("up").await;
    cluster.ready(KIND, "up").await;
    assert!(cluster.cordoned().await.is_empty());
}

#[tokio::test]
async fn a_failure_sends_untouched_nodes_back_to_work_and_a_stale_plan_downgrades_nothing() {
    let cluster = UpgradeEnv::start().await;
    cluster.protect_pod("node-2").await;
    cluster.host_state.lock().held.extend(["cp-2 kubeadm", "node-1 kubelet"]);
    cluster.host_state.lock().failing.insert("node-1 kubelet");
    cluster.upgrade("up", json!({"concurrency": 2, "ignore": ["DisruptionBudgets"]})).await;
    cluster.started("cp-2 kubeadm").await;
    report_version(&cluster, "node-3", "v1.34.5").await;
    cluster.host_state.lock().held.remove("cp-2 kubeadm");
    cluster.says("up", "cannot be evicted").await;

    cluster.host_state.lock().held.clear();

    assert!(cluster.reason(KIND, "up", Reason::Halted).await.starts_with("node-1 failed at Kubelet"));
    assert_eq!(cluster.cordoned().await, ["node-1"]);
    assert!(!cluster.jobs().contains(&"node-2 kubelet".into()));

    cluster.host_state.lock().failing.clear();
    cluster.delete("PodDisruptionBudget", "keep-db").await;
    cluster.patch(KIND, "up", json!({"spec": {"concurrency": 1}})).await;
    cluster.retry("up").await;
    let message = cluster.reason(KIND, "up", Reason::Halted).await;
    assert!(message.starts_with("node-3 failed at Stage: its kubelet is at v1.34.5"), "{message}");
    assert!(cluster.jobs().ends_with(&["node-1 kubelet".into(), "node-2 kubelet".into()]));
}
