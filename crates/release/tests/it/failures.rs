//! Revisions that fail, and what comes after.

use std::time::Duration;

use serde_json::json;
use windlass_api::{Progress, Reason};
use windlass_cluster::Object;
use windlass_testkit::objects::*;
use windlass_testkit::{ProxyAction, script};

use crate::harness::Lab;

#[tokio::test]
async fn a_failed_upgrade_is_rolled_back_and_keeps_its_cause() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    web.deploy(manifests(&[deployment("web", "v1")])).await;
    let crashing =
        scripted(scripted(deployment("web", "v2"), script::EXIT_CODE, "7"), script::LOG, "no such table");

    web.apply(manifests(&[crashing, config_map("extra", "1")]));
    let outcome = web.until(|web| web.state().deployed().is_some_and(|entry| entry.revision == 3)).await;

    let message = web.failure().message;
    assert!(
        message.contains("container \"main\" exited with status 7") && message.ends_with("| no such table"),
        "{message}"
    );
    assert!(outcome.message.contains("was rolled back to revision 1"));
    assert_eq!(lab.history("web").await[..2], ["superseded", "failed"]);
    assert_eq!(
        lab.stored_release("web", 3).await["manifest"],
        lab.stored_release("web", 1).await["manifest"]
    );
}

#[tokio::test]
async fn a_terminal_cause_does_not_wait_out_the_timeout() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    web.deploy(manifests(&[deployment("web", "v1")])).await;
    let spec = manifests(&[doomed(deployment("web", "v2")), config_map("extra", "1")]);

    let message = web.apply_until(spec, Reason::WorkloadFailed).await;

    assert!(message.contains("InvalidImageName"), "{message}");
    assert_eq!(image_of(&lab.get("Deployment", "web").await), "v1");
    assert!(lab.managed("ConfigMap").await.is_empty());
    assert_eq!(lab.history("web").await, ["superseded", "failed", "deployed"]);

    // Going back to what is deployed needs no revision.
    web.deploy(manifests(&[deployment("web", "v1")])).await;
    assert_eq!(lab.history("web").await.len(), 3);
}

#[tokio::test]
async fn a_stateful_set_with_a_broken_pod_is_rolled_back_too() {
    let lab = Lab::start().await;
    let mut db = lab.release("db");
    db.deploy(manifests(&[workload("StatefulSet", "db", "v1")])).await;

    db.apply_until(manifests(&[doomed(workload("StatefulSet", "db", "v2"))]), Reason::WorkloadFailed).await;

    assert_eq!(lab.history("db").await, ["superseded", "failed", "deployed"]);
    assert_eq!(lab.get("Pod", "db-0").await.text("/spec/containers/0/image"), "v1");
}

#[tokio::test]
async fn an_outage_is_retried_with_back_off_until_it_ends() {
    let (lab, proxy) = Lab::behind_proxy().await;
    let mut web = lab.release("web");
    web.deploy(manifests(&[config_map("a", "1")])).await;
    let mut refusals = 0..;
    proxy.set_rule(move |request| {
        let is_down = request.path.ends_with("/configmaps/a") && request.method != "GET";
        if is_down {
            ProxyAction::Fail(503, format!("outage number {}", refusals.next().unwrap()))
        } else {
            ProxyAction::Forward
        }
    });

    web.apply(manifests(&[config_map("a", "2")]));
    let outcome = web.until(|web| web.failed_attempts() >= 3).await;
    proxy.set_rule(|_| ProxyAction::Forward);

    let failure = web.failure();
    assert!(failure.message.ends_with("outage number 0"), "{failure:?}");
    assert!(failure.next_attempt.unwrap() > failure.since);
    assert_eq!(outcome.progress, Progress::Reconciling);
    web.until_ready().await;
    assert_eq!(web.state().failure, None);
    assert_eq!(lab.history("web").await, ["superseded", "deployed"]);
}

#[tokio::test]
async fn an_upgrade_that_timed_out_is_tried_again_unasked() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    web.deploy(manifests(&[])).await;
    let class = format!("late-{}", lab.namespace);
    let needs_class = json!({"spec": {"template": {"spec": {"priorityClassName": class}}}});

    web.apply(manifests(&[with(deployment("web", "v1"), needs_class)]));
    for _ in 0..2 {
        web.time_out().await;
    }
    assert_eq!(web.failure().reason, Reason::TimedOut);
    lab.apply(object("scheduling.k8s.io/v1", "PriorityClass", &class, json!({"value": 0}))).await;

    web.until_ready().await;
}

#[tokio::test]
async fn a_silent_watch_does_not_fail_what_became_ready_since_the_last_look() {
    let (lab, proxy) = Lab::behind_proxy().await;
    let mut web = lab.release("web");
    let silence_watch = |other_reads: ProxyAction| {
        proxy.set_rule(move |request| match request.method.as_str() {
            "GET" if request.path.ends_with("/deployments") => ProxyAction::Hold,
            "GET" if request.path.ends_with("/deployments/web") => other_reads.clone(),
            _ => ProxyAction::Forward,
        });
    };
    silence_watch(ProxyAction::Forward);
    web.apply(with(manifests(&[deployment("web", "v1")]), json!({"timeout": "10m"})));
    assert_eq!(web.reconcile().await.reason, Reason::Installing);
    lab.wait("Deployment", "web", |live| live["status"]["availableReplicas"] == 1).await;

    // The first read that gets through comes after the deadline.
    silence_watch(ProxyAction::Fail(503, "the API server is busy".into()));
    lab.clock.advance(Duration::from_mins(6));
    assert_eq!(web.reconcile().await.reason, Reason::ApiUnavailable);
    silence_watch(ProxyAction::Forward);
    lab.clock.advance(Duration::from_mins(5));

    web.until_ready().await;
    assert_eq!(lab.history("web").await, ["deployed"]);
}

#[tokio::test]
async fn a_terminal_failure_survives_a_restart_and_is_retried_only_on_request() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let failing = scripted(hook(pod("check"), "pre-install"), script::EXIT_CODE, "1");
    web.apply_until(manifests(&[failing]), Reason::HookFailed).await;

    web.restart();
    lab.clock.advance(Duration::from_hours(1));
    assert_eq!(web.reconcile().await.progress, Progress::Stalled);
    assert_eq!(lab.history("web").await, ["failed"]);

    web.retry().await;
    web.until(|web| web.failed_attempts() == 2).await;
    assert_eq!(lab.history("web").await, ["failed", "failed"]);
}

#[tokio::test]
async fn a_new_spec_interrupts_a_failing_rollout() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let spec = |workload| manifests(&[workload]);
    web.deploy(spec(deployment("web", "v1"))).await;
    web.apply_until(spec(never_ready(deployment("web", "v2"))), Reason::Upgrading).await;

    web.apply(with(spec(never_ready(deployment("web", "v2"))), json!({"historyLimit": 20})));
    web.retry().await;
    assert_eq!(lab.history("web").await, ["deployed", "pending-upgrade"]);

    web.deploy(spec(deployment("web", "v3"))).await;
    assert_eq!(lab.history("web").await, ["superseded", "failed", "deployed"]);
    assert_eq!(lab.stored_release("web", 3).await["info"]["description"], "Upgrade complete");
}

#[tokio::test]
async fn failed_upgrades_leave_no_orphans() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let failing = scripted(hook(pod("check"), "post-upgrade"), script::EXIT_CODE, "1");
    let spec = |objects: &[_]| with(manifests(objects), json!({"onFailure": "Keep", "historyLimit": 1}));
    web.deploy(spec(&[])).await;
    for name in ["a", "b"] {
        let added = [config_map(name, "1"), claim(name, "standard"), failing.clone()];
        web.apply_until(with(spec(&added), json!({"wait": false})), Reason::HookFailed).await;
        assert!(lab.find("ConfigMap", name).await.is_some());
        web.restart();
    }

    web.deploy(spec(&[config_map("c", "1")])).await;

    assert_eq!(lab.managed("ConfigMap").await, ["c"]);
    assert_eq!(web.retained(), ["a", "b"]);
    assert_eq!(web.state().inventory, [format!("/ConfigMap/{}/c", lab.namespace)]);
    assert_eq!(lab.history("web").await, ["deployed"]);
}

#[tokio::test]
async fn a_failed_upgrade_does_not_cost_a_volume_claim() {
    let lab = Lab::start().await;
    let mut db = lab.release("db");
    db.deploy(with(manifests(&[claim("data", "standard")]), json!({"wait": false}))).await;
    let before = lab.get("PersistentVolumeClaim", "data").await;

    let failing = scripted(hook(pod("check"), "post-upgrade"), script::EXIT_CODE, "1");
    db.apply_until(
        with(manifests(&[failing, config_map("a", "1")]), json!({"wait": false})),
        Reason::HookFailed,
    )
    .await;

    assert_eq!(lab.get("PersistentVolumeClaim", "data").await.uid(), before.uid());
}

#[tokio::test]
async fn immutable_fields_are_named_and_replaced_only_with_consent() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let version = |version: &str| {
        let labels = json!({"app": "web", "version": version});
        let selecting = json!({
            "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}},
        });
        let objects = [
            job("task", version),
            with(deployment("web", "v1"), selecting),
            claim("data", version),
            config_map("a", version),
        ];
        with(manifests(&objects), json!({"wait": false}))
    };
    web.deploy(version("v1")).await;
    let claim = lab.get("PersistentVolumeClaim", "data").await;
    let map = lab.get("ConfigMap", "a").await;

    let message = web.apply_until(version("v2"), Reason::ImmutableField).await;
    for named in [
        "/task: spec.template.spec.containers[main].image",
        "/web: spec.selector",
        "/data: spec.storageClassName",
    ] {
        assert!(message.contains(named), "{message}");
    }
    let message =
        web.apply_until(with(version("v2"), json!({"recreate": ["*"]})), Reason::ImmutableField).await;
    assert!(message.starts_with("PersistentVolumeClaim") && !message.contains("Job"), "{message}");
    assert_eq!((lab.value_of("a").await, lab.history("web").await.len()), ("v1".into(), 1));

    web.deploy(with(version("v2"), json!({"recreate": ["*", "PersistentVolumeClaim"]}))).await;
    assert_eq!(image_of(&lab.get("Job", "task").await), "v2");
    assert_ne!(lab.get("PersistentVolumeClaim", "data").await.uid(), claim.uid());
    assert_eq!(lab.get("ConfigMap", "a").await.uid(), map.uid());
}

#[tokio::test]
async fn a_rollback_keeps_a_claim_that_the_failed_upgrade_adopted_and_a_job_that_it_replaced() {
    let lab = Lab::start().await;
    let mut db = lab.release("db");
    let before = lab.apply(claim("data", "standard")).await;
    let options = json!({"wait": false, "takeOwnership": true, "recreate": ["Job"]});
    db.deploy(with(manifests(&[job("task", "v1")]), options.clone())).await;
    let failing = scripted(hook(pod("check"), "post-upgrade"), script::EXIT_CODE, "1");

    db.apply_until(
        with(manifests(&[job("task", "v2"), claim("data", "standard"), failing]), options),
        Reason::HookFailed,
    )
    .await;

    assert_eq!(lab.managed("PersistentVolumeClaim").await, [before.name()]);
    assert_eq!(image_of(&lab.get("Job", "task").await), "v2");
}
