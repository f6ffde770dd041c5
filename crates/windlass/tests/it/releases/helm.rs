//! Another writer's lock on a release. `windlass-release` has the tests against real Helm.

use serde_json::json;
use windlass_api::Reason;
use windlass_testkit::objects::*;

use crate::harness::Lab;

#[tokio::test]
async fn stale_after_says_how_long_another_writers_pending_revision_is_waited_for() {
    let mut lab = Lab::start().await;
    lab.deploy("web", with(manifests(&[config_map("a", "1")]), json!({"deletionPolicy": "Orphan"}))).await;
    lab.uninstall("web").await;
    lab.rewrite_record("web", 1, json!({"windlass": null, "info": {"status": "pending-install"}})).await;
    let pending = lab.get("Secret", &record_name("web", 1)).await;

    lab.refused("web", manifests(&[config_map("a", "2")]), Reason::AnotherWriter).await;
    assert_eq!(lab.get("Secret", &record_name("web", 1)).await, pending);

    lab.stop().await;
    lab.operator.start(lab.sandbox.kubeconfig(), &["--stale-after", "1s"]);
    lab.ready("Release", "web").await;
    assert_eq!(lab.history("web").await, ["failed", "deployed"]);
}
