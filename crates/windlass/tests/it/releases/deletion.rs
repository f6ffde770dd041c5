//! Deleting Releases: when the operator uninstalls, orphans, hands over or abandons one.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_api::annotations::APPROVE;
use windlass_cluster::Object;
use windlass_testkit::objects::*;

use super::steps::{condition, retained};
use crate::harness::{DedicatedSandbox, Lab, eventually};

#[tokio::test]
async fn taking_an_object_from_a_release_with_manual_approval_waits_for_approval() {
    let lab = Lab::start().await;
    let spec = manifests(&[config_map("a", "1")]);
    lab.deploy("first", spec.clone()).await;
    lab.deploy("first", with(spec.clone(), json!({"approval": "Manual"}))).await;

    let message =
        lab.refused("second", with(spec, json!({"takeOwnership": true})), Reason::AwaitingApproval).await;

    assert!(message.contains("takes objects from a release that has manual approval"), "{message}");
    assert_eq!(lab.get("ConfigMap", "a").await.annotation("meta.helm.sh/release-name"), Some("first"));
}

#[tokio::test]
async fn an_orphaned_or_suspended_release_leaves_everything_for_the_next() {
    let lab = Lab::start().await;
    let spec = manifests(&[config_map("a", "1")]);
    lab.deploy("web", with(spec.clone(), json!({"deletionPolicy": "Orphan"}))).await;
    lab.uninstall("web").await;

    assert_eq!(condition(&lab.deploy("web", spec).await, "Ready")["reason"], "TakenOver");
    lab.suspend("web").await;
    lab.uninstall("web").await;

    assert_eq!(
        (lab.managed("ConfigMap").await, lab.history("web").await),
        (vec!["a".into()], vec!["deployed".into()])
    );
}

#[tokio::test]
async fn cascade_orphan_orphans_even_while_the_operator_is_down() {
    let mut lab = Lab::start().await;
    lab.deploy("web", manifests(&[config_map("a", "1")])).await;
    lab.stop().await;
    lab.delete_orphaning("Release", "web").await;
    lab.garbage_collector_has_run().await;

    lab.restart().await;

    lab.gone("Release", "web").await;
    assert!(lab.event(Reason::Orphaned).await.ends_with("--cascade=orphan"));
    assert_eq!(lab.managed("ConfigMap").await, ["a"]);
}

#[tokio::test]
async fn a_renamed_release_is_handed_over_with_what_it_has_retained() {
    let lab = Lab::start().await;
    let spec = |value, more: &[Value]| {
        let objects = [&[claim("data", "standard"), config_map("a", value)], more].concat();
        with(manifests(&objects), json!({"releaseName": "db"}))
    };
    lab.deploy("old", spec("1", &[claim("spare", "standard"), set_with_claims("db", 1, json!({}))])).await;
    lab.deploy("old", spec("1", &[])).await;
    let data = lab.get("PersistentVolumeClaim", "data").await;
    lab.refused("new", spec("2", &[]), Reason::NameConflict).await;

    lab.uninstall("old").await;

    assert_eq!(retained(&lab.at_revision("new", 3).await["status"]), ["data-db-0", "spare"]);
    assert_eq!(lab.value_of("a").await, "2");
    lab.still_has(&[data]).await;
}

#[tokio::test]
async fn a_rename_does_not_carry_out_the_change_that_awaited_approval_under_the_old_name() {
    let lab = Lab::start().await;
    let spec = |value| with(manifests(&[config_map("a", value)]), json!({"releaseName": "db"}));
    lab.deploy("old", spec("1")).await;
    lab.refused("old", with(spec("2"), json!({"approval": "Manual"})), Reason::AwaitingApproval).await;
    lab.refused("new", spec("2"), Reason::NameConflict).await;

    lab.uninstall("old").await;

    assert!(lab.reason("Release", "new", Reason::AwaitingApproval).await.contains("has manual approval"));
    assert_eq!(lab.value_of("a").await, "1");
    let held = lab.get("Release", "new").await;
    lab.annotate("Release", "new", APPROVE, held.text("/status/plan/digest")).await;
    lab.at_revision("new", 2).await;
    lab.deploy("new", spec("3")).await;
}

#[tokio::test]
async fn a_forbidden_uninstall_is_abandoned_with_a_list_and_no_stronger_identity() {
    let lab = Lab::start_with(&["--max-backoff", "1s"]).await;
    let tenant = lab.tenant().await;
    tenant.deploy("web", with(manifests(&[config_map("a", "1")]), json!({"abandonAfter": "1h"}))).await;
    lab.delete("RoleBinding", &format!("tenant-of-{}", lab.namespace)).await;
    let map = lab.address("ConfigMap", "a").await;
    eventually(async || tenant.client.get(&map).await.err().ok_or("it is still allowed".to_owned())).await;

    lab.delete("Release", "web").await;
    let message = lab.reason("Release", "web", Reason::Forbidden).await;
    assert!(message.contains("tenant-of-") && message.ends_with("abandoned if this lasts 1h"), "{message}");
    lab.patch("Release", "web", json!({"spec": {"abandonAfter": "1ms"}})).await;

    lab.gone("Release", "web").await;
    assert!(lab.event(Reason::Abandoned).await.contains(&format!("leaving ConfigMap {}/a", lab.namespace)));
    assert_eq!(lab.managed("ConfigMap").await, ["a"]);
}

#[tokio::test]
async fn deleting_our_crds_removes_no_workload() {
    let sandbox = DedicatedSandbox::take();
    let mut lab = Lab::idle(&sandbox).await;
    lab.operator.start(sandbox.kubeconfig(), &[]);
    lab.deploy("web", manifests(&[deployment("web", "v1")])).await;

    let names: Vec<_> = windlass_api::crds().iter().map(|crd| crd.name().to_owned()).collect();
    for name in &names {
        lab.delete("CustomResourceDefinition", name).await;
    }
    for name in &names {
        lab.gone("CustomResourceDefinition", name).await;
    }

    assert_eq!(
        (lab.managed("Deployment").await, lab.history("web").await),
        (vec!["web".into()], vec!["deployed".into()])
    );
    lab.operator.kill();
    sandbox.reinstall_api();
}
