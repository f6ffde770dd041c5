//! A chart's copy of a CRD that is older than the one in the cluster.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_cluster::Object;
use windlass_testkit::objects::*;

use crate::harness::Lab;

fn routes(lab: &Lab, fields: &[&str]) -> Value {
    crd(&lab.group(), "Route", &["v1"], fields)
}

async fn live_fields(lab: &Lab) -> Vec<String> {
    let live = lab.get("CustomResourceDefinition", routes(lab, &[]).name()).await;
    let fields = live.pointer("/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties");
    fields.unwrap().as_object().unwrap().keys().cloned().collect()
}

#[tokio::test]
async fn only_the_release_that_wrote_a_crd_takes_fields_out_of_it() {
    let lab = Lab::start().await;
    let mut writer = lab.release("writer");
    let mut other = lab.release("other");
    lab.publish("old", "1.0.0", &[("crds/route.yaml", &routes(&lab, &["host"]).to_string())]);
    lab.publish("new", "1.0.0", &[("crds/route.yaml", &routes(&lab, &["cors", "host"]).to_string())]);
    writer.deploy(from_chart("new", json!({}))).await;

    other.deploy(from_chart("old", json!({}))).await;
    assert!(other.event(Reason::Caution).contains("has versions or fields that the chart's copy lacks"));
    assert_eq!(live_fields(&lab).await, ["cors", "host"]);

    writer.deploy(from_chart("old", json!({}))).await;
    assert_eq!(live_fields(&lab).await, ["host"]);
}

#[tokio::test]
async fn neither_a_template_nor_a_hook_nor_a_repair_downgrades_a_crd() {
    let lab = Lab::start().await;
    let mut hooked = lab.release("hooked");
    let mut adopter = lab.release("adopter");
    lab.apply(routes(&lab, &["cors", "host"])).await;
    let older = routes(&lab, &["host"]);

    hooked.deploy(manifests(&[hook(older.clone(), "pre-install")])).await;
    adopter.deploy(with(manifests(&[older]), json!({"takeOwnership": true}))).await;
    adopter.retry().await;

    assert_eq!(live_fields(&lab).await, ["cors", "host"]);
    assert_eq!([hooked, adopter].map(|release| release.events(Reason::Caution).len()), [1, 1]);
}

#[tokio::test]
async fn an_automatic_rollback_keeps_the_fields_that_the_failed_upgrade_added() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    web.deploy(manifests(&[routes(&lab, &["cors", "host"])])).await;
    let failing = manifests(&[routes(&lab, &["host", "tls"]), doomed(deployment("web", "v2"))]);

    web.apply(failing);

    web.until_message("was rolled back to revision 1").await;
    assert_eq!(live_fields(&lab).await, ["cors", "host", "tls"]);
    let unlabelled = json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "hand"}}});
    lab.patch("CustomResourceDefinition", routes(&lab, &[]).name(), unlabelled).await;
    web.until_event(Reason::DriftRepaired).await;
    assert_eq!(live_fields(&lab).await, ["cors", "host", "tls"]);
    let mut corrected = routes(&lab, &["cors", "host"]);
    corrected["spec"]["names"]["shortNames"] = json!(["rt"]);
    web.deploy(manifests(&[corrected.clone()])).await;
    assert_eq!(live_fields(&lab).await, ["cors", "host", "tls"]);
    assert_eq!(lab.get(corrected.kind(), corrected.name()).await["spec"]["names"]["shortNames"][0], "rt");

    // Once the manifest has caught up, the release may take its own fields out again.
    web.deploy(manifests(&[routes(&lab, &["cors", "host", "tls"])])).await;
    web.deploy(manifests(&[routes(&lab, &["host"])])).await;
    assert_eq!(live_fields(&lab).await, ["host"]);
}

#[tokio::test]
async fn a_stored_version_that_a_failed_upgrade_added_outlasts_the_rollback_a_repair_and_an_upgrade() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let first = routes(&lab, &["cors", "host"]);
    let mut second = crd(first.text("/spec/group"), "Route", &["v2", "v1"], &["host"]);
    second["spec"]["versions"][0]["schema"] =
        routes(&lab, &["host", "tls"])["spec"]["versions"][0]["schema"].take();
    let versions = async || {
        let live = lab.get("CustomResourceDefinition", first.name()).await;
        json!(
            live.items("/spec/versions")
                .iter()
                .map(|version| [&version["name"], &version["storage"]])
                .collect::<Vec<_>>()
        )
    };
    web.deploy(manifests(std::slice::from_ref(&first))).await;

    web.apply(manifests(&[second, doomed(deployment("web", "v2"))]));

    web.until_message("was rolled back to revision 1").await;
    let unlabelled = json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "hand"}}});
    lab.patch("CustomResourceDefinition", first.name(), unlabelled).await;
    web.until_event(Reason::DriftRepaired).await;
    web.deploy(manifests(&[first.clone(), config_map("a", "1")])).await;
    assert_eq!(versions().await, json!([["v1", true], ["v2", false]]));
    assert_eq!(live_fields(&lab).await, ["cors", "host", "tls"]);
}
