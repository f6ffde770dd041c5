//! A release that would go on making revisions for ever.

use serde_json::json;
use windlass_api::Reason;
use windlass_testkit::objects::*;

use crate::harness::TestEnv;

#[tokio::test]
async fn a_release_that_keeps_changing_its_own_values_is_stopped() {
    let mut env = TestEnv::start().await;
    env.publish("any", "1.0.0", &ANY).await;
    let source = json!({"kind": "Secret", "name": "db", "key": "password", "targetPath": "password", "optional": true});
    let spec =
        with(from_chart("any", json!({"objects": [generated("db")]})), json!({"valuesFrom": [source]}));

    let message = env.refused("web", spec, Reason::ValuesLoop).await;

    assert!(message.contains(&format!("Secret {}/db", env.namespace)), "{message}");
    env.restart().await;
    env.says("a source in valuesFrom").await;
    assert_eq!(env.history("web").await.len(), 4);
}
