//! Trying the same inputs again does no harm.

use std::time::Duration;

use serde_json::{Value, json};
use windlass_api::{Progress, Reason};
use windlass_cluster::Object;
use windlass_testkit::objects::*;
use windlass_testkit::script;

use crate::harness::{Lab, TestRelease};

fn short_history(objects: &[Value]) -> Value {
    with(manifests(objects), json!({"historyLimit": 3}))
}

/// Reconciles until no further attempt is scheduled, and returns the message.
async fn until_stalled(web: &mut TestRelease<'_>) -> String {
    web.until(|web| web.outcome().progress == Progress::Stalled).await.message
}

#[tokio::test]
async fn an_upgrade_that_runs_a_hook_is_retried_twice_and_then_only_on_request() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    web.deploy(short_history(&[deployment("web", "v1")])).await;
    let migration = hook(job("migrate", "v2"), "pre-upgrade");

    web.apply(short_history(&[never_ready(deployment("web", "v2")), migration]));
    for _ in 0..3 {
        web.time_out().await;
    }

    until_stalled(&mut web).await;
    lab.clock.advance(Duration::from_hours(1));
    assert_eq!(web.reconcile().await.progress, Progress::Stalled);
    assert_eq!(web.failure().disruptions, 3);

    web.retry().await;
    web.time_out().await;
    assert!(until_stalled(&mut web).await.contains("waits for new input"));
    assert_eq!(web.failed_attempts(), 4);
}

#[tokio::test]
async fn an_upgrade_that_takes_ready_pods_down_is_retried_twice() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let recreated =
        |image| with(deployment("web", image), json!({"spec": {"strategy": {"type": "Recreate"}}}));
    web.deploy(short_history(&[recreated("v1")])).await;

    web.apply(short_history(&[never_ready(recreated("v2"))]));
    for _ in 0..3 {
        web.until_waiting().await;
        lab.wait("Deployment", "web", |live| live["status"]["readyReplicas"].is_null()).await;
        web.time_out().await;
    }

    until_stalled(&mut web).await;
    assert_eq!(web.failure().disruptions, 3);
}

#[tokio::test]
async fn an_upgrade_that_disturbs_nothing_is_retried_without_limit() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    web.deploy(short_history(&[deployment("web", "v1")])).await;

    web.apply(short_history(&[never_ready(deployment("web", "v2"))]));
    for _ in 0..4 {
        web.time_out().await;
    }

    assert_eq!(web.failure().disruptions, 0);
    assert!(web.failure().next_attempt.is_some());
}

#[tokio::test]
async fn failures_push_no_good_revision_out_and_a_rollback_passes_over_copies() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    for value in ["1", "2", "3"] {
        web.deploy(short_history(&[config_map("a", value)])).await;
    }
    for value in ["4", "5"] {
        let spec = short_history(&[config_map("a", value), doomed(deployment("web", "v1"))]);
        web.apply_until(spec, Reason::WorkloadFailed).await;
    }
    assert_eq!(lab.history("web").await, ["superseded", "superseded", "superseded", "failed", "deployed"]);

    web.roll_back("previous");

    web.until_revision(8).await;
    assert_eq!(lab.value_of("a").await, "2");
    assert_eq!(lab.history("web").await, ["superseded", "superseded", "deployed"]);
}

/// Fails an install with this Secret, named `login`, twice.
async fn retried_install_keeps_passwords(login: Value) {
    let lab = Lab::start().await;
    lab.publish("any", "1.0.0", &ANY);
    let mut web = lab.release("web");
    let hooks = [generated("hook"), job("seed", "v1")].map(|object| hook(object, "pre-install"));
    web.apply(from_chart(
        "any",
        json!({"objects": [hooks[0], hooks[1], never_ready(deployment("web", "v1")), login]}),
    ));
    web.until_waiting().await;
    let secrets = [lab.get("Secret", "hook").await, lab.get("Secret", "login").await];
    let first_job = lab.get("Job", "seed").await;

    // The next process must know what the first one's lookups were told.
    web.restart();
    for _ in 0..2 {
        web.time_out().await;
    }

    assert_ne!(lab.get("Job", "seed").await.uid(), first_job.uid());
    lab.still_has(&secrets).await;
    for secret in &secrets {
        assert_eq!(lab.get("Secret", secret.name()).await["data"], secret["data"], "{}", secret.name());
    }
}

#[tokio::test]
async fn a_retried_install_keeps_its_generated_passwords_and_runs_its_jobs_again() {
    retried_install_keeps_passwords(generated("login")).await;
}

#[tokio::test]
async fn a_retried_install_keeps_a_password_whose_template_looks_up_its_own_secret() {
    let template = r#"x{{ lookup "v1" "Secret" .Release.Namespace "login" | len }}{{ randAlphaNum 16 }}"#;
    retried_install_keeps_passwords(secret("login", "password", template)).await;
}

#[tokio::test]
async fn a_retry_renders_again_once_a_person_has_edited_what_the_chart_looks_up() {
    let lab = Lab::start().await;
    lab.publish("any", "1.0.0", &ANY);
    let mut web = lab.release("web");
    let kept = r#"{{ lookup "v1" "ConfigMap" .Release.Namespace "a" | dig "data" "key" "first" }}"#;
    // A missed progress deadline is worth a retry, since a later attempt may meet it.
    let stalling =
        with(never_ready(deployment("web", "v1")), json!({"spec": {"progressDeadlineSeconds": 1}}));
    let objects = [config_map("a", kept), config_map("b", kept), stalling];
    web.apply_until(from_chart("any", json!({"objects": objects})), Reason::WorkloadFailed).await;

    lab.patch("ConfigMap", "a", json!({"data": {"key": "restored"}})).await;

    web.until_live("ConfigMap", "b", |copy| copy["data"]["key"] == "restored").await;
}

#[tokio::test]
async fn a_retry_runs_a_failed_job_of_the_manifest_again() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    web.apply(manifests(&[scripted(job("migrate", "v1"), script::EXIT_CODE, "1")]));
    web.until(|web| web.failed_attempts() == 1).await;
    let first = lab.get("Job", "migrate").await;

    web.retry().await;

    web.until_live("Job", "migrate", |job| job.uid() != first.uid()).await;
}
