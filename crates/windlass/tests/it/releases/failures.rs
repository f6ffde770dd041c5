//! How a failure shows in a Release's status.

use windlass_api::Reason;
use windlass_cluster::Object;
use windlass_testkit::objects::*;
use windlass_testkit::{ProxyAction, script};

use super::steps::condition;
use crate::harness::TestEnv;

#[tokio::test]
async fn a_terminal_failure_stays_in_status_across_a_restart_and_is_retried_on_request() {
    let mut env = TestEnv::start_with(&["--max-backoff", "1s"]).await;
    let failing = scripted(hook(pod("check"), "pre-install"), script::EXIT_CODE, "1");
    env.refused("web", manifests(&[failing]), Reason::HookFailed).await;
    env.restart().await;
    env.deploy("other", manifests(&[])).await;
    assert_eq!(env.history("web").await, ["failed"]);

    env.reconcile("web").await;

    let release = env.wait("Release", "web", |release| release["status"]["failure"]["attempts"] == 2).await;
    assert_eq!(release["status"]["failure"]["reason"], "HookFailed");
    env.wait("Release", "web", |release| condition(release, "Stalled")["status"] == "True").await;
    assert_eq!(env.history("web").await, ["failed", "failed"]);
}

#[tokio::test]
async fn a_transient_failure_shows_as_reconciling_until_a_retry_succeeds() {
    let (env, proxy) = TestEnv::behind_proxy(&["--max-backoff", "1s"]).await;
    proxy.set_rule(|request| {
        let is_down = request.path.ends_with("/configmaps/a") && request.method != "GET";
        if is_down { ProxyAction::Fail(503, "an outage".into()) } else { ProxyAction::Forward }
    });

    env.release("web", manifests(&[config_map("a", "1")])).await;
    let release = env.wait("Release", "web", |release| release["status"]["failure"].is_object()).await;
    proxy.set_rule(|_| ProxyAction::Forward);

    assert!(release.text("/status/failure/message").ends_with("an outage"));
    assert!(release.text("/status/failure/nextAttempt") > release.text("/status/failure/since"));
    assert_eq!(condition(&release, "Reconciling")["status"], "True");
    assert!(env.ready("Release", "web").await["status"]["failure"].is_null());
}
