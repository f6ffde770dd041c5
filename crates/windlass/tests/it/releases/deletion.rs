//! Deleting Releases: when the operator uninstalls, orphans, hands over or abandons one.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_api::annotations::APPROVE;
use windlass_cluster::Object;
use windlass_testkit::objects::*;

use super::steps::{condition, retained};
use crate::harness::{DedicatedSandbox, TestEnv, eventually};

#[tokio::test]
async fn taking_an_object_from_a_release_with_manual_approval_waits_for_approval() {
    let env = TestEnv::shared().await;
    let spec = manifests(&[config_map("a", "1")]);
    env.deploy("first", spec.clone()).await;
    env.deploy("first", with(spec.clone(), json!({"approval": "Manual"}))).await;

    let message =
        env.refused("second", with(spec, json!({"takeOwnership": true})), Reason::AwaitingApproval).await;

    assert!(message.contains("takes objects from a release that has manual approval"), "{message}");
    assert_eq!(env.get("ConfigMap", "a").await.annotation("meta.helm.sh/release-name"), Some("first"));
}

#[tokio::test]
async fn an_orphaned_or_suspended_release_leaves_everything_for_the_next() {
    let env = TestEnv::shared().await;
    let spec = manifests(&[config_map("a", "1")]);
    env.deploy("web", with(spec.clone(), json!({"deletionPolicy": "Orphan"}))).await;
    env.uninstall("web").await;

    assert_eq!(condition(&env.deploy("web", spec).await, "Ready")["reason"], "TakenOver");
    env.suspend("web").await;
    env.uninstall("web").await;

    assert_eq!(
        (env.managed("ConfigMap").await, env.history("web").await),
        (vec!["a".into()], vec!["deployed".into()])
    );
}

#[tokio::test]
async fn cascade_orphan_orphans_even_while_the_operator_is_down() {
    let mut env = TestEnv::start().await;
    env.deploy("web", manifests(&[config_map("a", "1")])).await;
    env.stop().await;
    env.delete_orphaning("Release", "web").await;
    env.garbage_collector_has_run().await;

    env.restart().await;

    env.gone("Release", "web").await;
    assert!(env.event(Reason::Orphaned).await.ends_with("--cascade=orphan"));
    assert_eq!(env.managed("ConfigMap").await, ["a"]);
}

#[tokio::test]
async fn a_renamed_release_is_handed_over_with_what_it_has_retained() {
    let env = TestEnv::shared().await;
    let spec = |value, more: &[Value]| {
        let objects = [&[claim("data", "standard"), config_map("a", value)], more].concat();
        with(manifests(&objects), json!({"releaseName": "db"}))
    };
    env.deploy("old", spec("1", &[claim("spare", "standard"), set_with_claims("db", 1, json!({}))])).await;
    env.deploy("old", spec("1", &[])).await;
    let data = env.get("PersistentVolumeClaim", "data").await;
    env.refused("new", spec("2", &[]), Reason::NameConflict).await;

    env.uninstall("old").await;

    assert_eq!(retained(&env.at_revision("new", 3).await["status"]), ["data-db-0", "spare"]);
    assert_eq!(env.value_of("a").await, "2");
    env.still_has(&[data]).await;
}

#[tokio::test]
async fn a_rename_does_not_carry_out_the_change_that_awaited_approval_under_the_old_name() {
    let env = TestEnv::shared().await;
    let spec = |value| with(manifests(&[config_map("a", value)]), json!({"releaseName": "db"}));
    env.deploy("old", spec("1")).await;
    env.refused("old", with(spec("2"), json!({"approval": "Manual"})), Reason::AwaitingApproval).await;
    env.refused("new", spec("2"), Reason::NameConflict).await;

    env.uninstall("old").await;

    assert!(env.reason("Release", "new", Reason::AwaitingApproval).await.contains("has manual approval"));
    assert_eq!(env.value_of("a").await, "1");
    let held = env.get("Release", "new").await;
    env.annotate("Release", "new", APPROVE, held.text("/status/plan/digest")).await;
    env.at_revision("new", 2).await;
    env.deploy("new", spec("3")).await;
}

#[tokio::test]
async fn a_forbidden_uninstall_is_abandoned_with_a_list_and_no_stronger_identity() {
    let env = TestEnv::start_with(&["--max-backoff", "1s"]).await;
    let tenant = env.tenant().await;
    tenant.deploy("web", with(manifests(&[config_map("a", "1")]), json!({"abandonAfter": "1h"}))).await;
    env.delete("RoleBinding", &format!("tenant-of-{}", env.namespace)).await;
    let map = env.address("ConfigMap", "a").await;
    eventually(async || tenant.client.get(&map).await.err().ok_or("it is still allowed".to_owned())).await;

    env.delete("Release", "web").await;
    let message = env.reason("Release", "web", Reason::Forbidden).await;
    assert!(
        message.contains("tenant-of-") && message.contains("abandoned if this lasts 1h\nhint: "),
        "{message}"
    );
    env.patch("Release", "web", json!({"spec": {"abandonAfter": "1ms"}})).await;

    env.gone("Release", "web").await;
    assert!(env.event(Reason::Abandoned).await.contains(&format!("leaving ConfigMap {}/a", env.namespace)));
    assert_eq!(env.managed("ConfigMap").await, ["a"]);
}

#[tokio::test]
async fn deleting_our_crds_removes_no_workload() {
    let sandbox = DedicatedSandbox::take();
    let mut env = TestEnv::idle(&sandbox).await;
    env.operator.start(sandbox.kubeconfig(), &[]);
    env.deploy("web", manifests(&[deployment("web", "v1")])).await;

    let names: Vec<_> = windlass_api::crds().iter().map(|crd| crd.name().to_owned()).collect();
    for name in &names {
        env.delete("CustomResourceDefinition", name).await;
    }
    for name in &names {
        env.gone("CustomResourceDefinition", name).await;
    }

    assert_eq!(
        (env.managed("Deployment").await, env.history("web").await),
        (vec!["web".into()], vec!["deployed".into()])
    );
    env.operator.kill();
    sandbox.reinstall_api();
}
