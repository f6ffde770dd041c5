//! A release that would go on making revisions for ever.

use serde_json::json;
use windlass_api::Reason;
use windlass_testkit::objects::*;

use crate::harness::Lab;

#[tokio::test]
async fn a_release_that_keeps_changing_its_own_values_is_stopped() {
    let mut lab = Lab::start().await;
    lab.publish("any", "1.0.0", &ANY).await;
    let source = json!({"kind": "Secret", "name": "db", "key": "password", "targetPath": "password", "optional": true});
    let spec =
        with(from_chart("any", json!({"objects": [generated("db")]})), json!({"valuesFrom": [source]}));

    let message = lab.refused("web", spec, Reason::ValuesLoop).await;

    assert!(message.contains(&format!("Secret {}/db", lab.namespace)), "{message}");
    lab.restart().await;
    lab.says("a source in valuesFrom").await;
    assert_eq!(lab.history("web").await.len(), 4);
}
