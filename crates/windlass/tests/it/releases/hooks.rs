//! Chart tests, which an annotation asks for and a condition reports.

use windlass_api::Reason;
use windlass_api::annotations::TEST;
use windlass_testkit::objects::*;
use windlass_testkit::script;

use super::steps::condition;
use crate::harness::TestEnv;

#[tokio::test]
async fn tests_run_once_for_each_request_and_change_nothing_else() {
    let env = TestEnv::shared().await;
    let testing = |code| manifests(&[scripted(hook(pod("check"), "test"), script::EXIT_CODE, code)]);
    env.deploy("web", testing("0")).await;
    assert!(env.find("Pod", "check").await.is_none());

    env.annotate("Release", "web", TEST, "now").await;
    let release =
        env.wait("Release", "web", |release| condition(release, "Tested")["status"] == "True").await;
    assert_eq!(condition(&release, "Tested")["message"], "1 test passed");

    assert!(condition(&env.deploy("web", testing("2")).await, "Tested").is_null());
    env.annotate("Release", "web", TEST, "again").await;
    assert!(env.event(Reason::TestsFailed).await.contains("exited with status 2"));
    assert_eq!(condition(&env.ready("Release", "web").await, "Tested")["reason"], "TestsFailed");
    assert_eq!(env.history("web").await, ["superseded", "deployed"]);
}
