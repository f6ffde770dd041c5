//! The lock is released when nothing more can happen on a host, and no sooner.

use serde_json::json;
use windlass_api::Reason;
use windlass_api::annotations::SUSPEND;
use windlass_api::cluster_upgrade::{CANCEL, FIRST_UID};
use windlass_cluster::Object;

use super::{KIND, LOCK, UpgradeEnv};
use crate::harness::resource;

#[tokio::test]
async fn a_kubeadm_that_outlives_its_step_holds_back_a_cancel_and_any_other_upgrade() {
    let cluster = UpgradeEnv::start().await;
    cluster.host_state.lock().held.insert("cp-1 kubeadm");
    cluster.upgrade("up", json!({"stepTimeout": "1s"})).await;
    assert!(
        cluster.reason(KIND, "up", Reason::Halted).await.starts_with("cp-1 failed at Kubeadm: not finished")
    );

    cluster.annotate(KIND, "up", CANCEL, "true").await;

    cluster.says("up", "cancelling, once the unit windlass-upgrade has ended on cp-1").await;
    assert!(cluster.is_locked().await);
    let plan = cluster.command("plan", json!({})).output().await.unwrap();
    assert!(String::from_utf8_lossy(&plan.stdout).contains("cp-1: its host still runs an earlier job"));

    cluster.host_state.lock().held.clear();
    assert!(cluster.reason(KIND, "up", Reason::Cancelled).await.contains("cp-1 has had kubeadm run"));
    assert!(!cluster.is_locked().await);
    assert_eq!(cluster.jobs().len(), 2);
}

#[tokio::test]
async fn a_restored_copy_finishes_its_originals_node_and_takes_its_lock_only_when_asked() {
    let mut cluster = UpgradeEnv::start().await;
    let spec = json!({"nodeSelector": "pool=node-1"});
    cluster.host_state.lock().held.insert("node-1 kubelet");
    cluster.upgrade("up", spec.clone()).await;
    cluster.started("node-1 kubelet").await;
    cluster.env.operator.kill();
    let original = cluster.patch(KIND, "up", json!({"metadata": {"finalizers": null}})).await;
    let mut copy = resource(KIND, "up", cluster.spec(spec));
    copy["metadata"]["annotations"] = json!({FIRST_UID: original.uid()});
    let restore = async |cluster: &UpgradeEnv| {
        cluster.delete(KIND, "up").await;
        cluster.gone(KIND, "up").await;
        cluster.apply(copy.clone()).await;
    };
    restore(&cluster).await;
    cluster.host_state.lock().held.clear();
    cluster.replace_operator().await;
    let system = cluster.within("kube-system");
    let jobs = cluster.jobs();
    let lease = system.get("Lease", LOCK).await;

    cluster.reason(KIND, "up", Reason::Restored).await;
    assert_eq!((cluster.jobs(), cluster.cordoned().await), (jobs, vec!["node-1".to_owned()]));
    cluster.retry("up").await;
    cluster.ready(KIND, "up").await;
    assert!(cluster.cordoned().await.is_empty(), "its kubelet was new, but it had not been handed back");

    system.apply(json!({"apiVersion": lease["apiVersion"], "kind": "Lease", "metadata": {"name": LOCK}, "spec": lease["spec"]})).await;
    restore(&cluster).await;
    cluster.reason(KIND, "up", Reason::Restored).await;
    cluster.annotate(KIND, "up", CANCEL, "true").await;
    assert!(cluster.reason(KIND, "up", Reason::Cancelled).await.contains("its original holds Lease"));
    assert!(cluster.is_locked().await, "the original may be at work on another hub");

    restore(&cluster).await;
    cluster.reason(KIND, "up", Reason::Restored).await;
    cluster.annotate(KIND, "up", SUSPEND, "true").await;
    cluster.retry("up").await;
    assert_ne!(system.get("Lease", LOCK).await["spec"], lease["spec"]);
    cluster.annotate(KIND, "up", CANCEL, "true").await;
    assert!(
        cluster.reason(KIND, "up", Reason::Cancelled).await.contains("in an earlier run is left unchanged")
    );
    assert!(!cluster.is_locked().await);
}

#[tokio::test]
async fn a_lost_lock_means_a_new_preflight_and_a_cancel_starts_no_kubeadm() {
    let cluster = UpgradeEnv::start().await;
    cluster.host_state.lock().deaf.insert("cp-1 kubeadm");
    cluster.upgrade("up", json!({})).await;
    let first = cluster.says("up", "cp-1 is at Kubeadm").await;
    cluster.within("kube-system").delete("Lease", LOCK).await;
    assert!(cluster.reason(KIND, "up", Reason::Halted).await.contains("was taken from this upgrade"));
    cluster.retry("up").await;
    let second = cluster.says("up", "cp-1 is at Kubeadm").await;
    assert_ne!(first["status"]["run"], second["status"]["run"]);

    cluster.annotate(KIND, "up", CANCEL, "true").await;

    assert!(!cluster.reason(KIND, "up", Reason::Cancelled).await.contains("has had kubeadm run"));
    assert_eq!(cluster.jobs(), ["cp-1 snapshot 600"; 2]);
}
