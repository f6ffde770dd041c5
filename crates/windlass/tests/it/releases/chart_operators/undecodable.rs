//! Instances and ChartOperators that cannot be decoded.

use serde_json::json;
use windlass_api::Reason;

use crate::harness::Lab;
use crate::releases::objects::config_map;
use crate::releases::undecodable::{TOO_DEEP, deep};

#[tokio::test]
async fn an_instance_fails_alone_and_its_deletion_removes_nothing() {
    let mut lab = Lab::with_offers().await;
    let offer = lab.offer("Deep");
    offer.serve(json!({})).await;
    offer.deploy("web", json!({"objects": [config_map("a", "1")]})).await;
    lab.patch(&offer.kind, "web", json!({"spec": {"extra": deep()}})).await;
    assert!(lab.reason(&offer.kind, "web", Reason::InvalidSpec).await.contains(TOO_DEEP));
    lab.event(Reason::InvalidSpec).await;

    lab.restart().await;

    let offer = lab.offer("Deep");
    offer.deploy("other", json!({"objects": [config_map("b", "1")]})).await;
    lab.delete(&offer.kind, "web").await;
    lab.gone(&offer.kind, "web").await;
    assert_eq!(lab.value_of("a").await, "1");
}

#[tokio::test]
async fn a_chart_operator_holds_its_instances_until_it_is_corrected_or_deleted() {
    let lab = Lab::with_offers().await;
    let offer = lab.offer("Held");
    offer.serve(json!({})).await;
    offer.deploy("web", json!({"objects": [config_map("a", "1")]})).await;
    let set_values =
        async |values| lab.patch("ChartOperator", &offer.name, json!({"spec": {"values": values}})).await;

    set_values(deep()).await;

    assert!(offer.says(Reason::InvalidSpec).await.contains(TOO_DEEP));
    assert!(lab.reason(&offer.kind, "web", Reason::InvalidSpec).await.contains(&offer.name));
    set_values(json!(null)).await;
    lab.ready(&offer.kind, "web").await;

    set_values(deep()).await;
    lab.delete("ChartOperator", &offer.name).await;
    lab.gone("ChartOperator", &offer.name).await;
    assert!(lab.get(&offer.kind, "web").await["metadata"]["finalizers"].is_null());
    assert_eq!(lab.value_of("a").await, "1");
}
