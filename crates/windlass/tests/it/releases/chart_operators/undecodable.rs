//! Instances and ChartOperators that cannot be decoded.

use serde_json::json;
use windlass_api::Reason;
use windlass_testkit::objects::config_map;

use crate::harness::TestEnv;
use crate::releases::undecodable::{TOO_DEEP, deep};

#[tokio::test]
async fn an_instance_fails_alone_and_its_deletion_removes_nothing() {
    let mut env = TestEnv::with_kinds().await;
    let test_kind = env.test_kind("Deep");
    test_kind.serve(json!({})).await;
    test_kind.deploy("web", json!({"objects": [config_map("a", "1")]})).await;
    env.patch(&test_kind.kind, "web", json!({"spec": {"extra": deep()}})).await;
    assert!(env.reason(&test_kind.kind, "web", Reason::InvalidSpec).await.contains(TOO_DEEP));
    env.event(Reason::InvalidSpec).await;

    env.restart().await;

    let test_kind = env.test_kind("Deep");
    test_kind.deploy("other", json!({"objects": [config_map("b", "1")]})).await;
    env.delete(&test_kind.kind, "web").await;
    env.gone(&test_kind.kind, "web").await;
    assert_eq!(env.value_of("a").await, "1");
}

#[tokio::test]
async fn a_chart_operator_holds_its_instances_until_it_is_corrected_or_deleted() {
    let env = TestEnv::with_kinds().await;
    let test_kind = env.test_kind("Held");
    test_kind.serve(json!({})).await;
    test_kind.deploy("web", json!({"objects": [config_map("a", "1")]})).await;
    let set_values =
        async |values| env.patch("ChartOperator", &test_kind.name, json!({"spec": {"values": values}})).await;

    set_values(deep()).await;

    assert!(test_kind.says(Reason::InvalidSpec).await.contains(TOO_DEEP));
    assert!(env.reason(&test_kind.kind, "web", Reason::InvalidSpec).await.contains(&test_kind.name));
    set_values(json!(null)).await;
    env.ready(&test_kind.kind, "web").await;

    set_values(deep()).await;
    env.delete("ChartOperator", &test_kind.name).await;
    env.gone("ChartOperator", &test_kind.name).await;
    assert!(env.get(&test_kind.kind, "web").await["metadata"]["finalizers"].is_null());
    assert_eq!(env.value_of("a").await, "1");
}
