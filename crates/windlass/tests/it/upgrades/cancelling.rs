//! The lock goes when nothing more can happen on a host, and no sooner.

use serde_json::json;
use windlass_api::Reason;
use windlass_api::annotations::SUSPEND;
use windlass_api::cluster_upgrade::{CANCEL, FIRST_UID};
use windlass_cluster::Object;

use super::{KIND, LOCK, Rig};
use crate::harness::resource;

#[tokio::test]
async fn a_kubeadm_that_outlives_its_step_holds_back_a_cancel_and_any_other_upgrade() {
    let rig = Rig::start().await;
    rig.world.lock().held.insert("cp-1 kubeadm");
    rig.upgrade("up", json!({"stepTimeout": "1s"})).await;
    assert!(rig.reason(KIND, "up", Reason::Halted).await.starts_with("cp-1 failed at Kubeadm: not finished"));

    rig.annotate(KIND, "up", CANCEL, "true").await;

    rig.says("up", "cancelling, once the unit windlass-upgrade has ended on cp-1").await;
    assert!(rig.is_locked().await);
    let plan = rig.command("plan", json!({})).output().await.unwrap();
    assert!(String::from_utf8_lossy(&plan.stdout).contains("cp-1: its host still runs an earlier job"));

    rig.world.lock().held.clear();
    assert!(rig.reason(KIND, "up", Reason::Cancelled).await.contains("cp-1 has had kubeadm run"));
    assert!(!rig.is_locked().await);
    assert_eq!(rig.jobs().len(), 2);
}

#[tokio::test]
async fn a_restored_copy_finishes_its_originals_node_and_takes_its_lock_only_when_asked() {
    let mut rig = Rig::start().await;
    let spec = json!({"nodeSelector": "pool=node-1"});
    rig.world.lock().held.insert("node-1 kubelet");
    rig.upgrade("up", spec.clone()).await;
    rig.started("node-1 kubelet").await;
    rig.lab.operator.kill();
    let original = rig.patch(KIND, "up", json!({"metadata": {"finalizers": null}})).await;
    let mut copy = resource(KIND, "up", rig.spec(spec));
    copy["metadata"]["annotations"] = json!({FIRST_UID: original.uid()});
    let restore = async |rig: &Rig| {
        rig.delete(KIND, "up").await;
        rig.gone(KIND, "up").await;
        rig.apply(copy.clone()).await;
    };
    restore(&rig).await;
    rig.world.lock().held.clear();
    rig.replace_operator().await;
    let system = rig.within("kube-system");
    let jobs = rig.jobs();
    let lease = system.get("Lease", LOCK).await;

    rig.reason(KIND, "up", Reason::Restored).await;
    assert_eq!((rig.jobs(), rig.cordoned().await), (jobs, vec!["node-1".to_owned()]));
    rig.retry("up").await;
    rig.ready(KIND, "up").await;
    assert!(rig.cordoned().await.is_empty(), "its kubelet was new, but it had not been handed back");

    system.apply(json!({"apiVersion": lease["apiVersion"], "kind": "Lease", "metadata": {"name": LOCK}, "spec": lease["spec"]})).await;
    restore(&rig).await;
    rig.reason(KIND, "up", Reason::Restored).await;
    rig.annotate(KIND, "up", CANCEL, "true").await;
    assert!(rig.reason(KIND, "up", Reason::Cancelled).await.contains("its original holds Lease"));
    assert!(rig.is_locked().await, "the original may be at work on another hub");

    restore(&rig).await;
    rig.reason(KIND, "up", Reason::Restored).await;
    rig.annotate(KIND, "up", SUSPEND, "true").await;
    rig.retry("up").await;
    assert_ne!(system.get("Lease", LOCK).await["spec"], lease["spec"]);
    rig.annotate(KIND, "up", CANCEL, "true").await;
    assert!(rig.reason(KIND, "up", Reason::Cancelled).await.contains("in an earlier run stays so"));
    assert!(!rig.is_locked().await);
}

#[tokio::test]
async fn a_lost_lock_means_a_new_preflight_and_a_cancel_starts_no_kubeadm() {
    let rig = Rig::start().await;
    rig.world.lock().deaf.insert("cp-1 kubeadm");
    rig.upgrade("up", json!({})).await;
    let first = rig.says("up", "cp-1 is at Kubeadm").await;
    rig.within("kube-system").delete("Lease", LOCK).await;
    assert!(rig.reason(KIND, "up", Reason::Halted).await.contains("was taken from this upgrade"));
    rig.retry("up").await;
    let second = rig.says("up", "cp-1 is at Kubeadm").await;
    assert_ne!(first["status"]["run"], second["status"]["run"]);

    rig.annotate(KIND, "up", CANCEL, "true").await;

    assert!(!rig.reason(KIND, "up", Reason::Cancelled).await.contains("has had kubeadm run"));
    assert_eq!(rig.jobs(), ["cp-1 snapshot 600"; 2]);
}
