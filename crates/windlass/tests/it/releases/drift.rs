//! How drift shows in a Release's status, and what an idle operator writes.

use serde_json::json;
use windlass_api::Reason;
use windlass_cluster::Object;
use windlass_testkit::objects::*;

use super::steps::{condition, writes};
use crate::harness::{TestEnv, eventually};

#[tokio::test]
async fn drift_is_a_condition_while_it_is_reported_and_an_event_once_it_is_repaired() {
    let env = TestEnv::shared().await;
    let in_mode = |mode| with(manifests(&[config_map("a", "1")]), json!({"drift": {"mode": mode}}));
    env.deploy("web", in_mode("Report")).await;

    env.patch("ConfigMap", "a", json!({"data": {"key": "edited"}})).await;

    let names_it = |message: &str| message.contains("/a differs in data.key");
    env.wait("Release", "web", |release| names_it(condition(release, "Drifted").text("/message"))).await;
    assert!(condition(&env.deploy("web", in_mode("Ignore")).await, "Drifted").is_null());
    env.deploy("web", in_mode("Repair")).await;
    assert!(env.event(Reason::DriftRepaired).await.starts_with("restored to revision 1"));
}

#[tokio::test]
async fn a_restart_with_nothing_to_do_writes_nothing_at_all() {
    let (mut env, proxy) = TestEnv::behind_proxy(&[]).await;
    let once = hook(pod("once"), "post-install,post-upgrade");
    let objects =
        [deployment("web", "v1"), config_map("a", "1"), secret("s", "password", "correct-horse"), once];
    env.deploy("web", manifests(&objects)).await;
    env.event(Reason::Installed).await;
    env.stop().await;
    let before = writes(&proxy).len();
    let reads = || {
        proxy
            .requests()
            .iter()
            .filter(|request| request.method == "GET" && request.path.ends_with("/deployments/web"))
            .count()
    };
    let read_before = reads();

    env.operator.start(proxy.kubeconfig(), &[]);
    eventually(async || (reads() > read_before).then_some(()).ok_or("it has not reconciled yet".to_owned()))
        .await;
    env.reconcile("web").await;

    let written: Vec<_> = writes(&proxy)[before..].iter().map(|write| write.path.clone()).collect();
    assert!(
        matches!(&written[..], [acknowledgement] if acknowledgement.ends_with("/web/status")),
        "{written:?}"
    );
}
