//! An instance that cannot be decoded.

use serde_json::json;
use windlass_api::Reason;
use windlass_testkit::objects::{config_map, with};

use super::{Project, app};
use crate::releases::undecodable::{TOO_DEEP, deep};

#[tokio::test]
async fn an_instance_fails_alone_until_it_is_corrected() {
    let mut project = Project::new().await;
    project.apply(with(app("deep", &[config_map("a", "1")]), json!({"spec": {"extra": deep()}}))).await;
    project.start(&[]);

    project.install(app("other", &[config_map("b", "1")])).await;

    project
        .wait("App", "deep", |instance| instance["status"]["conditions"].to_string().contains(TOO_DEEP))
        .await;
    assert!(project.event(Reason::InvalidSpec).await.contains(TOO_DEEP));
    assert!(project.find("ConfigMap", "a").await.is_none());
    project.patch("App", "deep", json!({"spec": {"extra": null}})).await;
    project.settled("App", "deep", 1).await;
}
