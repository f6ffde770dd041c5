//! Retention and pruning where they need the operator: a nested Release, and requests in annotations.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_api::annotations::PRUNE;
use windlass_cluster::Object;
use windlass_testkit::objects::*;

use super::steps::retained;
use crate::harness::{TestEnv, resource};

const CLAIM: &str = "PersistentVolumeClaim";

/// A ConfigMap and these objects.
fn beside_config(objects: &[Value]) -> Value {
    manifests(&[&[config_map("config", "1")], objects].concat())
}

#[tokio::test]
async fn a_custom_resource_is_pruned_only_if_its_claims_can_be_detached() {
    let env = TestEnv::shared().await;
    let group = format!("{}.example.com", env.namespace);
    let kind = format!("Db{}", env.namespace.replace('-', ""));
    env.apply(crd(&group, &kind, &["v1"], &[])).await;
    env.address(&kind, "").await;
    let databases = ["direct", "indirect", "stateless"]
        .map(|name| object(&format!("{group}/v1"), &kind, name, json!({})));
    let nested = resource("Release", "nested", manifests(&[claim("of-nested", "standard")]));
    env.deploy("web", beside_config(&[&databases[..], &[nested]].concat())).await;
    let between = env.apply(owned_by(config_map("between", ""), &env.get(&kind, "indirect").await)).await;
    let claims = [
        env.apply(owned_by(claim("of-direct", "standard"), &env.get(&kind, "direct").await)).await,
        env.apply(owned_by(claim("of-indirect", "standard"), &between)).await,
        env.wait(CLAIM, "of-nested", |_| true).await,
    ];

    let release = env.deploy("web", beside_config(&[])).await;

    assert_eq!(retained(&release["status"]), ["indirect", "nested", "of-direct"]);
    assert_eq!(env.list(&kind, "").await.iter().map(Object::name).collect::<Vec<_>>(), ["indirect"]);
    assert!(env.get(CLAIM, "of-direct").await.items("/metadata/ownerReferences").is_empty());
    env.still_has(&claims).await;
}

#[tokio::test]
async fn a_request_to_prune_that_comes_back_or_comes_from_a_file_deletes_nothing() {
    let env = TestEnv::shared().await;
    let with_claim = |name| beside_config(&[claim(name, "standard")]);
    let is_handled = |request: &'static str| {
        move |release: &Value| release.items("/status/handled/prune").contains(&json!(request))
    };
    env.deploy("web", with_claim("data")).await;
    for request in ["first", "second"] {
        env.annotate("Release", "web", PRUNE, request).await;
        env.wait("Release", "web", is_handled(request)).await;
    }
    let data = env.get(CLAIM, "data").await;
    env.deploy("web", with_claim("slip")).await;

    env.annotate("Release", "web", PRUNE, "first").await;
    env.reconcile("web").await;
    let export = json!({"metadata": {"annotations": {PRUNE: "forgotten"}}, "spec": with_claim("data")});
    env.patch("Release", "web", export).await;

    assert_eq!(retained(&env.at_revision("web", 3).await["status"]), ["slip"]);
    assert!(env.event(Reason::PruneRefused).await.contains("came with a change to the spec"));
    env.still_has(&[data]).await;
}

#[tokio::test]
async fn the_annotation_prunes_what_is_retained_and_events_name_it() {
    let env = TestEnv::shared().await;
    env.deploy("web", beside_config(&[claim("data", "standard"), kept(claim("kept", "standard"))])).await;
    env.deploy("web", beside_config(&[])).await;
    assert!(env.event(Reason::Retained).await.contains(&format!("{CLAIM} {}/data", env.namespace)));

    assert_eq!(retained(&env.prune("Release", "web").await["status"]), ["kept"]);
    env.uninstall("web").await;

    env.gone(CLAIM, "data").await;
    let left = format!("uninstalled; left in place: {CLAIM} {}/kept", env.namespace);
    assert_eq!(env.event(Reason::Uninstalled).await, left);
}
