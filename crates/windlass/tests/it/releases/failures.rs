//! Revisions that fail, and what comes after.

use std::time::{Duration, Instant};

use serde_json::json;
use windlass_api::Reason;
use windlass_cluster::Object;
use windlass_sandbox::{Verdict, script};

use super::objects::*;
use super::steps::{condition, retained};
use crate::harness::Lab;

#[tokio::test]
async fn a_failed_upgrade_is_rolled_back_and_keeps_its_cause() {
    let lab = Lab::start().await;
    lab.deploy("web", manifests(&[deployment("web", "v1")])).await;
    let crashing =
        scripted(scripted(deployment("web", "v2"), script::EXIT_CODE, "7"), script::LOG, "no such table");

    lab.release("web", with(manifests(&[crashing, config_map("extra", "1")]), json!({"timeout": "20s"})))
        .await;
    let release = lab.wait("Release", "web", |it| it["status"]["deployed"]["revision"] == 3).await;

    let message = release.text("/status/failure/message");
    assert!(
        message.contains("container \"main\" exited with status 7") && message.ends_with("| no such table"),
        "{message}"
    );
    assert!(condition(&release, "Ready").text("/message").contains("was rolled back to revision 1"));
    assert_eq!(lab.history("web").await[..2], ["superseded", "failed"]);
    assert_eq!(lab.record("web", 3).await["manifest"], lab.record("web", 1).await["manifest"]);
}

#[tokio::test]
async fn a_cause_that_will_not_heal_does_not_wait_out_the_timeout() {
    let lab = Lab::start().await;
    lab.deploy("web", manifests(&[deployment("web", "v1")])).await;
    let spec = with(
        manifests(&[doomed(deployment("web", "v2")), config_map("extra", "1")]),
        json!({"timeout": "10h"}),
    );

    let message = lab.refused("web", spec, Reason::WorkloadFailed).await;

    assert!(message.contains("InvalidImageName"), "{message}");
    assert_eq!(image_of(&lab.get("Deployment", "web").await), "v1");
    assert!(lab.managed("ConfigMap").await.is_empty());
    assert_eq!(lab.history("web").await, ["superseded", "failed", "deployed"]);

    // Going back to what is deployed needs no revision.
    lab.deploy("web", manifests(&[deployment("web", "v1")])).await;
    assert_eq!(lab.history("web").await.len(), 3);
}

#[tokio::test]
async fn a_stateful_set_with_a_broken_pod_is_rolled_back_too() {
    let lab = Lab::start().await;
    lab.deploy("db", manifests(&[workload("StatefulSet", "db", "v1")])).await;

    lab.refused("db", manifests(&[doomed(workload("StatefulSet", "db", "v2"))]), Reason::WorkloadFailed)
        .await;

    assert_eq!(lab.history("db").await, ["superseded", "failed", "deployed"]);
    assert_eq!(lab.get("Pod", "db-0").await.text("/spec/containers/0/image"), "v1");
}

#[tokio::test]
async fn an_outage_is_retried_with_back_off_until_it_ends() {
    let (lab, proxy) = Lab::behind_proxy(&["--max-backoff", "2s"]).await;
    lab.deploy("web", manifests(&[config_map("a", "1")])).await;
    let mut refusals = 0..;
    proxy.set_rule(move |request| {
        let is_down = request.path.ends_with("/configmaps/a") && request.method != "GET";
        if is_down {
            Verdict::Fail(503, format!("outage number {}", refusals.next().unwrap()))
        } else {
            Verdict::Pass
        }
    });

    lab.release("web", manifests(&[config_map("a", "2")])).await;
    let release =
        lab.wait("Release", "web", |it| it["status"]["failure"]["attempts"].as_u64() >= Some(3)).await;
    proxy.set_rule(|_| Verdict::Pass);

    assert!(release.text("/status/failure/message").ends_with("outage number 0"));
    assert!(release.text("/status/failure/nextAttempt") > release.text("/status/failure/since"));
    assert_eq!(condition(&release, "Reconciling")["status"], "True");
    assert!(lab.ready("Release", "web").await["status"]["failure"].is_null());
    assert_eq!(lab.history("web").await, ["superseded", "deployed"]);
}

#[tokio::test]
async fn an_upgrade_that_timed_out_is_tried_again_unasked() {
    let lab = Lab::start_with(&["--max-backoff", "1s"]).await;
    lab.deploy("web", manifests(&[])).await;
    let class = format!("late-{}", lab.namespace);

    lab.release(
        "web",
        with(
            manifests(&[with(
                deployment("web", "v1"),
                json!({"spec": {"template": {"spec": {"priorityClassName": class}}}}),
            )]),
            json!({"timeout": "3s"}),
        ),
    )
    .await;
    let release =
        lab.wait("Release", "web", |it| it["status"]["failure"]["attempts"].as_u64() >= Some(2)).await;
    lab.apply(object("scheduling.k8s.io/v1", "PriorityClass", &class, json!({"value": 0}))).await;

    assert_eq!(release["status"]["failure"]["reason"], "TimedOut");
    lab.ready("Release", "web").await;
}

#[tokio::test]
async fn a_silent_watch_does_not_fail_what_became_ready_since_the_last_look() {
    const TIMEOUT: Duration = Duration::from_secs(20);
    let (lab, proxy) = Lab::behind_proxy(&["--max-backoff", "1s"]).await;
    let mut written = None;
    // The first read that gets through comes after the deadline.
    proxy.set_rule(move |it| {
        let is_deployment = it.path.ends_with("/deployments/web");
        // The watch's list too: a late one would start the reads, and so the outage, too early.
        if it.method == "GET" && it.path.ends_with("/deployments") {
            return Verdict::Hold;
        }
        if is_deployment && it.is_write() {
            written.get_or_insert_with(Instant::now);
        }
        let is_early = written.is_some_and(|at| at.elapsed() < TIMEOUT + Duration::from_secs(1));
        if is_deployment && it.method == "GET" && is_early {
            Verdict::Fail(503, "the API server is busy".into())
        } else {
            Verdict::Pass
        }
    });

    lab.deploy("web", with(manifests(&[deployment("web", "v1")]), json!({"timeout": "20s"}))).await;

    assert_eq!(lab.history("web").await, ["deployed"]);
}

#[tokio::test]
async fn a_lasting_failure_survives_a_restart_and_is_retried_on_request() {
    let mut lab = Lab::start_with(&["--max-backoff", "1s"]).await;
    let failing = scripted(hook(pod("check"), "pre-install"), script::EXIT_CODE, "1");
    lab.refused("web", manifests(&[failing]), Reason::HookFailed).await;
    lab.restart().await;
    lab.deploy("other", manifests(&[])).await;
    assert_eq!(lab.history("web").await, ["failed"]);

    lab.reconcile("web").await;

    lab.wait("Release", "web", |it| it["status"]["failure"]["attempts"] == 2).await;
    assert_eq!(lab.history("web").await, ["failed", "failed"]);
}

#[tokio::test]
async fn a_correction_does_not_queue_behind_a_doomed_wait() {
    let lab = Lab::start().await;
    let spec = |workload| with(manifests(&[workload]), json!({"timeout": "30m"}));
    lab.deploy("web", spec(deployment("web", "v1"))).await;
    lab.refused("web", spec(never_ready(deployment("web", "v2"))), Reason::Upgrading).await;

    lab.patch("Release", "web", json!({"spec": {"historyLimit": 20}})).await;
    lab.reconcile("web").await;
    assert_eq!(lab.history("web").await, ["deployed", "pending-upgrade"]);

    lab.deploy("web", spec(deployment("web", "v3"))).await;
    assert_eq!(lab.history("web").await, ["superseded", "failed", "deployed"]);
    assert_eq!(lab.record("web", 3).await["info"]["description"], "Upgrade complete");
}

#[tokio::test]
async fn failed_upgrades_leave_no_orphans() {
    let mut lab = Lab::start().await;
    let failing = scripted(hook(pod("check"), "post-upgrade"), script::EXIT_CODE, "1");
    let spec = |objects: &[_]| with(manifests(objects), json!({"onFailure": "Keep", "historyLimit": 1}));
    lab.deploy("web", spec(&[])).await;
    for name in ["a", "b"] {
        let added = [config_map(name, "1"), claim(name, "standard"), failing.clone()];
        lab.refused("web", with(spec(&added), json!({"wait": false})), Reason::HookFailed).await;
        assert!(lab.find("ConfigMap", name).await.is_some());
        lab.restart().await;
    }

    let release = lab.deploy("web", spec(&[config_map("c", "1")])).await;

    assert_eq!(lab.managed("ConfigMap").await, ["c"]);
    assert_eq!(retained(&release["status"]), ["a", "b"]);
    assert_eq!(release["status"]["inventory"], json!([format!("/ConfigMap/{}/c", lab.namespace)]));
    assert_eq!(lab.history("web").await, ["deployed"]);
}

#[tokio::test]
async fn a_failed_upgrade_does_not_cost_a_volume_claim() {
    let lab = Lab::start().await;
    lab.deploy("db", with(manifests(&[claim("data", "standard")]), json!({"wait": false}))).await;
    let before = lab.get("PersistentVolumeClaim", "data").await;

    let failing = scripted(hook(pod("check"), "post-upgrade"), script::EXIT_CODE, "1");
    lab.refused(
        "db",
        with(manifests(&[failing, config_map("a", "1")]), json!({"wait": false})),
        Reason::HookFailed,
    )
    .await;

    assert_eq!(lab.get("PersistentVolumeClaim", "data").await.uid(), before.uid());
}

#[tokio::test]
async fn immutable_fields_are_named_and_replaced_only_with_consent() {
    let lab = Lab::start().await;
    let version = |it: &str| {
        let labels = json!({"app": "web", "version": it});
        let selecting = json!({"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}});
        let objects = [
            job("task", it),
            with(deployment("web", "v1"), selecting),
            claim("data", it),
            config_map("a", it),
        ];
        with(manifests(&objects), json!({"wait": false}))
    };
    lab.deploy("web", version("v1")).await;
    let claim = lab.get("PersistentVolumeClaim", "data").await;
    let map = lab.get("ConfigMap", "a").await;

    let message = lab.refused("web", version("v2"), Reason::ImmutableField).await;
    for named in [
        "/task: spec.template.spec.containers[main].image",
        "/web: spec.selector",
        "/data: spec.storageClassName",
    ] {
        assert!(message.contains(named), "{message}");
    }
    let message =
        lab.refused("web", with(version("v2"), json!({"recreate": ["*"]})), Reason::ImmutableField).await;
    assert!(message.starts_with("PersistentVolumeClaim") && !message.contains("Job"), "{message}");
    assert_eq!((lab.value_of("a").await, lab.history("web").await.len()), ("v1".into(), 1));

    lab.deploy("web", with(version("v2"), json!({"recreate": ["*", "PersistentVolumeClaim"]}))).await;
    assert_eq!(image_of(&lab.get("Job", "task").await), "v2");
    assert_ne!(lab.get("PersistentVolumeClaim", "data").await.uid(), claim.uid());
    assert_eq!(lab.get("ConfigMap", "a").await.uid(), map.uid());
}

#[tokio::test]
async fn a_rollback_keeps_a_claim_that_the_failed_upgrade_adopted_and_a_job_that_it_replaced() {
    let lab = Lab::start().await;
    let before = lab.apply(claim("data", "standard")).await;
    let options = json!({"wait": false, "takeOwnership": true, "recreate": ["Job"]});
    lab.deploy("db", with(manifests(&[job("task", "v1")]), options.clone())).await;
    let failing = scripted(hook(pod("check"), "post-upgrade"), script::EXIT_CODE, "1");

    lab.refused(
        "db",
        with(manifests(&[job("task", "v2"), claim("data", "standard"), failing]), options),
        Reason::HookFailed,
    )
    .await;

    assert_eq!(lab.managed("PersistentVolumeClaim").await, [before.name()]);
    assert_eq!(image_of(&lab.get("Job", "task").await), "v2");
}
