//! Upgrades that reach their end.

use serde_json::json;
use windlass_api::Reason;
use windlass_api::annotations::SUSPEND;
use windlass_cluster::Object;
use windlass_testkit::ProxyAction;

use super::hosts::PASSWORD;
use super::{KIND, LEFTOVER, NEW, NODES, UpgradeEnv, place_pod, report_version};
use crate::harness::{eventually, resource};

#[tokio::test]
async fn each_step_is_taken_once_and_in_order_through_an_outage_and_a_crash() {
    let (mut cluster, proxy) = UpgradeEnv::proxied().await;
    report_version(&cluster, "node-3", "v1.34.3+vendor.1").await;
    cluster.patch("Node", "node-2", json!({"spec": {"unschedulable": true}})).await;
    cluster.apply(resource("NodeUpgrade", "stray", json!({"node": "node-3", "version": "v1.35.0"}))).await;
    cluster.host_state.lock().held.insert("cp-1 kubeadm");
    let command = cluster.command("upgrade", json!({})).spawn().unwrap();
    let name = "to-v1.34.3";

    cluster.started("cp-1 kubeadm").await;
    cluster.upgrade("rival", json!({})).await;
    assert!(cluster.reason(KIND, "rival", Reason::Locked).await.contains(name));
    cluster.delete(KIND, "rival").await;
    cluster.gone(KIND, "rival").await;
    let change = cluster.try_patch(KIND, name, json!({"spec": {"version": "v1.34.4"}})).await.unwrap_err();
    assert!(change.to_string().contains("cannot change"), "{change}");
    let (refused, mut refusals) = tokio::sync::mpsc::unbounded_channel();
    proxy.set_rule(move |request| {
        if request.path.ends_with(name) {
            let _ = refused.send(());
        }
        ProxyAction::Fail(503, "away".into())
    });
    refusals.recv().await;
    cluster.host_state.lock().held.clear();
    cluster.replace_operator().await;

    let done = cluster.ready(KIND, name).await;
    let mut expected =
        vec!["cp-1 snapshot 600".into(), format!("cp-1 kubeadm apply {NEW} --yes"), "cp-1 kubelet".into()];
    expected.extend(
        ["cp-2", "node-1", "node-2"]
            .iter()
            .flat_map(|node| [format!("{node} kubeadm node"), format!("{node} kubelet")]),
    );
    assert_eq!(cluster.jobs(), expected);
    assert_eq!(cluster.cordoned().await, ["node-2"], "a person's cordon stays");
    assert_eq!(done["status"]["snapshot"]["size"], 4096);
    assert!(!cluster.is_locked().await);
    assert_eq!(cluster.mirror.count("/prefix/v1.34.3/bin/linux/amd64/kubelet"), 2, "once for each process");
    let node_upgrade = cluster.ready("NodeUpgrade", &format!("{name}.node-1")).await;
    assert_eq!(node_upgrade["status"]["finished"].as_object().unwrap().len(), 6);
    assert!(cluster.list("Event", "").await.iter().all(|event| event["type"] == "Normal"));
    assert!(!cluster.env.operator.log().contains(PASSWORD));
    let output = command.wait_with_output().await.unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success() && printed.contains("node-1   done      done"), "{printed}");
}

#[tokio::test]
async fn nothing_starts_while_restored_outside_the_window_or_suspended() {
    let cluster = UpgradeEnv::start().await;
    let in_hours = |hours| {
        (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(hours)).strftime("%H:%M").to_string()
    };
    let spec = cluster
        .spec(json!({"window": {"start": in_hours(2), "end": in_hours(3)}, "nodeSelector": "pool=node-2"}));
    let mut copy = resource(KIND, "up", spec);
    copy["metadata"]["annotations"] =
        json!({"windlass.dev/first-uid": "another", "windlass.dev/retry": "old"});
    cluster.apply(copy).await;

    cluster.reason(KIND, "up", Reason::Restored).await;
    assert_eq!(cluster.host_state.lock().logins, 0);
    cluster.retry("up").await;
    cluster.reason(KIND, "up", Reason::OutsideWindow).await;
    assert!(cluster.jobs().is_empty() && !cluster.is_locked().await);

    cluster.host_state.lock().held.insert("cp-1 kubeadm");
    cluster.patch(KIND, "up", json!({"spec": {"window": {"start": in_hours(-1)}}})).await;
    cluster.started("cp-1 kubeadm").await;
    cluster.annotate(KIND, "up", SUSPEND, "true").await;
    cluster.host_state.lock().held.clear();
    cluster.reason(KIND, "up", Reason::Suspended).await;
    assert_eq!(cluster.get(KIND, "up").await["status"]["progress"], "1/3", "the node under way is finished");

    cluster.annotate(KIND, "up", SUSPEND, "false").await;
    cluster.ready(KIND, "up").await;
    assert!(!cluster.jobs().iter().any(|job| job.starts_with("node-1") || job.starts_with("node-3")));
}

#[tokio::test]
async fn an_operator_drains_its_own_node_and_is_there_to_uncordon_it() {
    let mut cluster = UpgradeEnv::idle(0).await;
    for name in ["leader", "standby"] {
        place_pod(&cluster, "node-1", json!({"name": name})).await;
    }
    // Each time that this is evicted, it comes back on the same node.
    let labels = json!({"app": "pinned"});
    let containers = json!([{"name": "main", "image": "main:1"}]);
    let template =
        json!({"metadata": {"labels": labels}, "spec": {"nodeName": "node-1", "containers": containers}});
    cluster.apply(json!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "pinned", "labels": {LEFTOVER: ""}},
        "spec": {"selector": {"matchLabels": labels}, "template": template},
    }))
    .await;
    cluster.env.operator.env.push(("HOSTNAME", "leader".into()));
    cluster.start_operator();
    cluster.host_state.lock().held.insert("node-1 kubelet");

    cluster.upgrade("up", json!({"nodeSelector": "pool=node-1"})).await;

    cluster.started("node-1 kubelet").await;
    cluster.assert_evicted("standby").await;
    assert!(!cluster.get("Pod", "leader").await.is_terminating(), "it has no other node to go to");
    assert_eq!(cluster.cordoned().await, ["node-1"]);
    // A new kubelet may restart every container.
    cluster.replace_operator().await;
    cluster.host_state.lock().held.clear();
    cluster.ready(KIND, "up").await;
    assert!(cluster.cordoned().await.is_empty());
    assert_eq!(cluster.jobs()[5..], ["node-1 kubeadm node", "node-1 kubelet"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn many_nodes_never_exceed_their_concurrency() {
    let nodes = windlass_testkit::testing::size(25, 200);
    let concurrency = nodes / 5;
    let mut cluster = UpgradeEnv::idle(nodes - NODES.len()).await;
    cluster.start_operator();

    cluster.upgrade("up", json!({"concurrency": concurrency})).await;

    // One wait for each wave, so that the timeout does not depend on the number of nodes.
    let mut most = 0;
    let mut finished = 0;
    while finished < nodes {
        finished = eventually(async || {
            assert!(cluster.cordoned().await.len() <= concurrency);
            let upgrade = cluster.get(KIND, "up").await;
            let count =
                |phase| upgrade.items("/status/nodes").iter().filter(|node| node["phase"] == phase).count();
            most = most.max(count("Running"));
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            Some(count("Done"))
                .filter(|done| *done > finished)
                .ok_or(upgrade["status"]["conditions"].to_string())
        })
        .await;
    }
    cluster.ready(KIND, "up").await;
    let mut between = 0_usize;
    for job in cluster.jobs().iter().skip(1) {
        between = if job.ends_with("kubelet") { between - 1 } else { between + 1 };
        most = most.max(between);
    }
    assert_eq!((most, cluster.jobs().len()), (concurrency, 1 + 2 * nodes));
}
