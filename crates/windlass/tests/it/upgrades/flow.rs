//! Upgrades that reach their end.

use serde_json::json;
use windlass_api::Reason;
use windlass_api::annotations::SUSPEND;
use windlass_cluster::Object;
use windlass_testkit::Verdict;

use super::hosts::PASSWORD;
use super::{KIND, LEFTOVER, NEW, Rig, place_pod, report_version};
use crate::harness::{eventually, resource};

#[tokio::test]
async fn each_step_is_taken_once_and_in_order_through_an_outage_and_a_crash() {
    let (mut rig, proxy) = Rig::proxied().await;
    report_version(&rig, "node-3", "v1.34.3+vendor.1").await;
    rig.patch("Node", "node-2", json!({"spec": {"unschedulable": true}})).await;
    rig.apply(resource("NodeUpgrade", "stray", json!({"node": "node-3", "version": "v1.35.0"}))).await;
    rig.world.lock().held.insert("cp-1 kubeadm");
    let command = rig.command("upgrade", json!({})).spawn().unwrap();
    let name = "to-v1.34.3";

    rig.started("cp-1 kubeadm").await;
    rig.upgrade("rival", json!({})).await;
    assert!(rig.reason(KIND, "rival", Reason::Locked).await.contains(name));
    rig.delete(KIND, "rival").await;
    rig.gone(KIND, "rival").await;
    let change = rig.try_patch(KIND, name, json!({"spec": {"version": "v1.34.4"}})).await.unwrap_err();
    assert!(change.to_string().contains("cannot change"), "{change}");
    let (refused, mut refusals) = tokio::sync::mpsc::unbounded_channel();
    proxy.set_rule(move |request| {
        if request.path.ends_with(name) {
            let _ = refused.send(());
        }
        Verdict::Fail(503, "away".into())
    });
    refusals.recv().await;
    rig.world.lock().held.clear();
    rig.replace_operator().await;

    let done = rig.ready(KIND, name).await;
    let mut expected =
        vec!["cp-1 snapshot 600".into(), format!("cp-1 kubeadm apply {NEW} --yes"), "cp-1 kubelet".into()];
    expected.extend(
        ["cp-2", "node-1", "node-2"]
            .iter()
            .flat_map(|it| [format!("{it} kubeadm node"), format!("{it} kubelet")]),
    );
    assert_eq!(rig.jobs(), expected);
    assert_eq!(rig.cordoned().await, ["node-2"], "a person's cordon stays");
    assert_eq!(done["status"]["snapshot"]["size"], 4096);
    assert!(!rig.is_locked().await);
    assert_eq!(rig.mirror.count("/prefix/v1.34.3/bin/linux/amd64/kubelet"), 2, "once for each process");
    let record = rig.ready("NodeUpgrade", &format!("{name}.node-1")).await;
    assert_eq!(record["status"]["finished"].as_object().unwrap().len(), 6);
    assert!(rig.list("Event", "").await.iter().all(|event| event["type"] == "Normal"));
    assert!(!rig.lab.operator.log().contains(PASSWORD));
    let output = command.wait_with_output().await.unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success() && printed.contains("node-1   done      done"), "{printed}");
}

#[tokio::test]
async fn nothing_starts_while_restored_outside_the_window_or_suspended() {
    let rig = Rig::start().await;
    let in_hours = |hours| {
        (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(hours)).strftime("%H:%M").to_string()
    };
    let spec = rig
        .spec(json!({"window": {"start": in_hours(2), "end": in_hours(3)}, "nodeSelector": "pool=node-2"}));
    let mut copy = resource(KIND, "up", spec);
    copy["metadata"]["annotations"] =
        json!({"windlass.dev/first-uid": "another", "windlass.dev/retry": "old"});
    rig.apply(copy).await;

    rig.reason(KIND, "up", Reason::Restored).await;
    assert_eq!(rig.world.lock().logins, 0);
    rig.retry("up").await;
    rig.reason(KIND, "up", Reason::OutsideWindow).await;
    assert!(rig.jobs().is_empty() && !rig.is_locked().await);

    rig.world.lock().held.insert("cp-1 kubeadm");
    rig.patch(KIND, "up", json!({"spec": {"window": {"start": in_hours(-1)}}})).await;
    rig.started("cp-1 kubeadm").await;
    rig.annotate(KIND, "up", SUSPEND, "true").await;
    rig.world.lock().held.clear();
    rig.reason(KIND, "up", Reason::Suspended).await;
    assert_eq!(rig.get(KIND, "up").await["status"]["progress"], "1/3", "the node under way is finished");

    rig.annotate(KIND, "up", SUSPEND, "false").await;
    rig.ready(KIND, "up").await;
    assert!(!rig.jobs().iter().any(|job| job.starts_with("node-1") || job.starts_with("node-3")));
}

#[tokio::test]
async fn an_operator_drains_its_own_node_and_is_there_to_uncordon_it() {
    let mut rig = Rig::idle(0).await;
    for name in ["leader", "standby"] {
        place_pod(&rig, "node-1", json!({"name": name})).await;
    }
    // Each time that this is evicted, it comes back on the same node.
    let labels = json!({"app": "pinned"});
    let containers = json!([{"name": "main", "image": "main:1"}]);
    let template =
        json!({"metadata": {"labels": labels}, "spec": {"nodeName": "node-1", "containers": containers}});
    rig.apply(json!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "pinned", "labels": {LEFTOVER: ""}},
        "spec": {"selector": {"matchLabels": labels}, "template": template},
    }))
    .await;
    rig.lab.operator.env.push(("HOSTNAME", "leader".into()));
    rig.start_operator();
    rig.world.lock().held.insert("node-1 kubelet");

    rig.upgrade("up", json!({"nodeSelector": "pool=node-1"})).await;

    rig.started("node-1 kubelet").await;
    rig.assert_evicted("standby").await;
    assert!(!rig.get("Pod", "leader").await.is_terminating(), "it has no other node to go to");
    assert_eq!(rig.cordoned().await, ["node-1"]);
    // A new kubelet may restart every container.
    rig.replace_operator().await;
    rig.world.lock().held.clear();
    rig.ready(KIND, "up").await;
    assert!(rig.cordoned().await.is_empty());
    assert_eq!(rig.jobs()[5..], ["node-1 kubeadm node", "node-1 kubelet"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn two_hundred_nodes_never_exceed_their_concurrency() {
    const CONCURRENCY: usize = 40;
    let mut rig = Rig::idle(195).await;
    rig.start_operator();

    rig.upgrade("up", json!({"concurrency": CONCURRENCY})).await;

    // One wait for each wave, so that patience does not depend on the number of nodes.
    let mut most = 0;
    let mut finished = 0;
    while finished < 200 {
        finished = eventually(async || {
            assert!(rig.cordoned().await.len() <= CONCURRENCY);
            let upgrade = rig.get(KIND, "up").await;
            let count =
                |phase| upgrade.items("/status/nodes").iter().filter(|it| it["phase"] == phase).count();
            most = most.max(count("Running"));
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            Some(count("Done"))
                .filter(|done| *done > finished)
                .ok_or(upgrade["status"]["conditions"].to_string())
        })
        .await;
    }
    rig.ready(KIND, "up").await;
    let mut between = 0_usize;
    for job in rig.jobs().iter().skip(1) {
        between = if job.ends_with("kubelet") { between - 1 } else { between + 1 };
        most = most.max(between);
    }
    assert_eq!((most, rig.jobs().len()), (CONCURRENCY, 1 + 2 * 200));
}
