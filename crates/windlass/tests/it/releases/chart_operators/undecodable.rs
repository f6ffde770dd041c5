//! Instances and ChartOperators that cannot be decoded.

use serde_json::json;
use windlass_api::Reason;

use crate::harness::Lab;
use crate::releases::objects::config_map;
use crate::releases::undecodable::{TOO_DEEP, deep};

#[tokio::test]
async fn an_instance_fails_alone_and_its_deletion_removes_nothing() {
    let mut lab = Lab::with_kinds().await;
    let test_kind = lab.test_kind("Deep");
    test_kind.serve(json!({})).await;
    test_kind.deploy("web", json!({"objects": [config_map("a", "1")]})).await;
    lab.patch(&test_kind.kind, "web", json!({"spec": {"extra": deep()}})).await;
    assert!(lab.reason(&test_kind.kind, "web", Reason::InvalidSpec).await.contains(TOO_DEEP));
    lab.event(Reason::InvalidSpec).await;

    lab.restart().await;

    let test_kind = lab.test_kind("Deep");
    test_kind.deploy("other", json!({"objects": [config_map("b", "1")]})).await;
    lab.delete(&test_kind.kind, "web").await;
    lab.gone(&test_kind.kind, "web").await;
    assert_eq!(lab.value_of("a").await, "1");
}

#[tokio::test]
async fn a_chart_operator_holds_its_instances_until_it_is_corrected_or_deleted() {
    let lab = Lab::with_kinds().await;
    let test_kind = lab.test_kind("Held");
    test_kind.serve(json!({})).await;
    test_kind.deploy("web", json!({"objects": [config_map("a", "1")]})).await;
    let set_values =
        async |values| lab.patch("ChartOperator", &test_kind.name, json!({"spec": {"values": values}})).await;

    set_values(deep()).await;

    assert!(test_kind.says(Reason::InvalidSpec).await.contains(TOO_DEEP));
    assert!(lab.reason(&test_kind.kind, "web", Reason::InvalidSpec).await.contains(&test_kind.name));
    set_values(json!(null)).await;
    lab.ready(&test_kind.kind, "web").await;

    set_values(deep()).await;
    lab.delete("ChartOperator", &test_kind.name).await;
    lab.gone("ChartOperator", &test_kind.name).await;
    assert!(lab.get(&test_kind.kind, "web").await["metadata"]["finalizers"].is_null());
    assert_eq!(lab.value_of("a").await, "1");
}
