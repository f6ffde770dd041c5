//! Another writer's lock on a release. `windlass-release` has the tests against real Helm.

use serde_json::json;
use windlass_api::Reason;
use windlass_testkit::objects::*;

use crate::harness::TestEnv;

#[tokio::test]
async fn stale_after_says_how_long_another_writers_pending_revision_is_waited_for() {
    let mut env = TestEnv::start().await;
    env.deploy("web", with(manifests(&[config_map("a", "1")]), json!({"deletionPolicy": "Orphan"}))).await;
    env.uninstall("web").await;
    env.rewrite_release_secret("web", 1, json!({"windlass": null, "info": {"status": "pending-install"}}))
        .await;
    let pending = env.get("Secret", &release_secret_name("web", 1)).await;

    env.refused("web", manifests(&[config_map("a", "2")]), Reason::AnotherWriter).await;
    assert_eq!(env.get("Secret", &release_secret_name("web", 1)).await, pending);

    env.stop().await;
    env.operator.start(env.sandbox.kubeconfig(), &["--stale-after", "1s"]);
    env.ready("Release", "web").await;
    assert_eq!(env.history("web").await, ["failed", "deployed"]);
}
