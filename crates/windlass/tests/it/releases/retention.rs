//! Retention and pruning where they need the operator: a nested Release, and requests in annotations.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_api::annotations::PRUNE;
use windlass_cluster::Object;
use windlass_testkit::objects::*;

use super::steps::retained;
use crate::harness::{Lab, resource};

const CLAIM: &str = "PersistentVolumeClaim";

/// A ConfigMap and these objects.
fn beside_config(objects: &[Value]) -> Value {
    manifests(&[&[config_map("config", "1")], objects].concat())
}

#[tokio::test]
async fn a_custom_resource_is_pruned_only_if_its_claims_can_be_detached() {
    let lab = Lab::start().await;
    let group = format!("{}.example.com", lab.namespace);
    let kind = format!("Db{}", lab.namespace.replace('-', ""));
    lab.apply(crd(&group, &kind, &["v1"], &[])).await;
    lab.address(&kind, "").await;
    let databases = ["direct", "indirect", "stateless"]
        .map(|name| object(&format!("{group}/v1"), &kind, name, json!({})));
    let nested = resource("Release", "nested", manifests(&[claim("of-nested", "standard")]));
    lab.deploy("web", beside_config(&[&databases[..], &[nested]].concat())).await;
    let between = lab.apply(owned_by(config_map("between", ""), &lab.get(&kind, "indirect").await)).await;
    let claims = [
        lab.apply(owned_by(claim("of-direct", "standard"), &lab.get(&kind, "direct").await)).await,
        lab.apply(owned_by(claim("of-indirect", "standard"), &between)).await,
        lab.wait(CLAIM, "of-nested", |_| true).await,
    ];

    let release = lab.deploy("web", beside_config(&[])).await;

    assert_eq!(retained(&release["status"]), ["indirect", "nested", "of-direct"]);
    assert_eq!(lab.list(&kind, "").await.iter().map(Object::name).collect::<Vec<_>>(), ["indirect"]);
    assert!(lab.get(CLAIM, "of-direct").await.items("/metadata/ownerReferences").is_empty());
    lab.still_has(&claims).await;
}

#[tokio::test]
async fn a_request_to_prune_that_comes_back_or_comes_from_a_file_deletes_nothing() {
    let lab = Lab::start().await;
    let with_claim = |name| beside_config(&[claim(name, "standard")]);
    let is_handled = |request: &'static str| {
        move |release: &Value| release.items("/status/handled/prune").contains(&json!(request))
    };
    lab.deploy("web", with_claim("data")).await;
    for request in ["first", "second"] {
        lab.annotate("Release", "web", PRUNE, request).await;
        lab.wait("Release", "web", is_handled(request)).await;
    }
    let data = lab.get(CLAIM, "data").await;
    lab.deploy("web", with_claim("slip")).await;

    lab.annotate("Release", "web", PRUNE, "first").await;
    lab.reconcile("web").await;
    let export = json!({"metadata": {"annotations": {PRUNE: "forgotten"}}, "spec": with_claim("data")});
    lab.patch("Release", "web", export).await;

    assert_eq!(retained(&lab.at_revision("web", 3).await["status"]), ["slip"]);
    assert!(lab.event(Reason::PruneRefused).await.contains("came with a change to the spec"));
    lab.still_has(&[data]).await;
}

#[tokio::test]
async fn the_annotation_prunes_what_is_retained_and_events_name_it() {
    let lab = Lab::start().await;
    lab.deploy("web", beside_config(&[claim("data", "standard"), kept(claim("kept", "standard"))])).await;
    lab.deploy("web", beside_config(&[])).await;
    assert!(lab.event(Reason::Retained).await.contains(&format!("{CLAIM} {}/data", lab.namespace)));

    assert_eq!(retained(&lab.prune("Release", "web").await["status"]), ["kept"]);
    lab.uninstall("web").await;

    lab.gone(CLAIM, "data").await;
    let left = format!("uninstalled; left in place: {CLAIM} {}/kept", lab.namespace);
    assert_eq!(lab.event(Reason::Uninstalled).await, left);
}
