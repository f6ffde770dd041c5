//! When a revision's objects count as ready.

use std::time::Duration;

use serde_json::{Value, json};
use windlass_api::{Progress, Reason};
use windlass_cluster::Object;
use windlass_testkit::objects::*;
use windlass_testkit::script;

use crate::harness::Lab;

async fn set_status(lab: &Lab, kind: &str, status: Value) {
    let patch = Value::from_iter([("status", status)]);
    lab.client.patch_status(&lab.address(kind, "w").await, &patch, "widgets").await.unwrap();
}

fn condition(kind: &str, generation: u32) -> Value {
    json!({"conditions": [{"type": kind, "status": "True", "observedGeneration": generation}]})
}

#[tokio::test]
async fn a_claim_that_waits_only_for_a_consumer_is_ready() {
    let lab = Lab::start().await;
    let class = json!({"provisioner": "example.com/none", "volumeBindingMode": "WaitForFirstConsumer"});
    lab.apply(object("storage.k8s.io/v1", "StorageClass", &lab.namespace, class)).await;
    let mut web = lab.release("web").acting_as(lab.tenant(&["*"]).await);

    let outcome = web.deploy(manifests(&[claim("data", &lab.namespace)])).await;

    assert!(outcome.health.unwrap().is_healthy);
    assert_eq!(lab.get("PersistentVolumeClaim", "data").await.text("/status/phase"), "Pending");
    web.apply(manifests(&[claim("data", &lab.namespace), claim("lost", "no-such-class")]));
    web.until_message("/lost: it is not bound").await;
}

#[tokio::test]
async fn a_new_custom_resource_has_time_to_report_and_an_old_condition_is_not_believed() {
    let lab = Lab::start().await;
    let kind = lab.serve_widgets().await;
    let mut web = lab.release("web");
    web.apply(manifests(&[lab.widget(json!({"size": "1"}))]));
    assert_eq!(web.reconcile().await.reason, Reason::Installing);
    lab.clock.advance(Duration::from_secs(5));
    assert_eq!(web.reconcile().await.reason, Reason::Installed);

    for (stale, size, generation) in [("Ready", "2", 2), ("Stalled", "3", 3)] {
        set_status(&lab, &kind, condition(stale, generation - 1)).await;
        web.apply(manifests(&[lab.widget(json!({"size": size}))]));
        web.until_message("its controller has not seen the change").await;
        set_status(&lab, &kind, condition("Ready", generation)).await;
        web.until_revision(generation).await;
    }
}

#[tokio::test]
async fn a_health_rule_decides_readiness_and_health() {
    let lab = Lab::start().await;
    let kind = lab.serve_widgets().await;
    let mut web = lab.release("web");
    let spec = |current| {
        let rule = json!({
            "apiVersion": format!("{}/v1", lab.group()), "kind": "Widget", "failed": "status.phase == 'Broken'", "current": current,
        });
        with(manifests(&[lab.widget(json!({}))]), json!({"healthCheckExprs": [rule]}))
    };
    assert!(
        web.apply_until(spec("status.phase =="), Reason::InvalidSpec).await.contains("Widget: current: ")
    );

    web.apply(spec("status.phase == 'Up'"));
    web.until_message("cannot be evaluated").await;
    set_status(&lab, &kind, json!({"phase": "Up"})).await;
    web.until_ready().await;

    set_status(&lab, &kind, json!({"phase": "Broken"})).await;
    let outcome = web.until(|web| web.outcome().health.is_some_and(|health| !health.is_healthy)).await;
    assert_eq!(outcome.progress, Progress::Ready);
}

#[tokio::test]
async fn a_job_that_is_deleted_while_it_runs_fails_its_revision() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    web.apply(manifests(&[scripted(job("migrate", "v1"), script::HOLD, "")]));
    web.until_message("waiting for Job").await;

    lab.delete("Job", "migrate").await;

    assert!(web.until_reason(Reason::WorkloadFailed).await.ends_with("it was deleted before it completed"));
}

#[tokio::test]
async fn a_timeout_names_the_hook_that_it_held_back() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    web.apply(manifests(&[never_ready(deployment("web", "v1")), hook(job("migrate", "v1"), "post-install")]));

    web.time_out().await;

    let message = web.failure().message;
    assert!(message.contains("post-install hook Job") && message.contains("wait: false"), "{message}");
}

#[tokio::test]
async fn after_a_failed_install_each_delete_hook_is_tried_once() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let failing = scripted(hook(pod("backup"), "pre-delete"), script::EXIT_CODE, "1");
    let objects =
        [doomed(deployment("web", "v1")), failing, hook(config_map("clean-up", "1"), "post-delete")];
    web.apply_until(manifests(&objects), Reason::WorkloadFailed).await;

    web.uninstall().await;

    let warnings = web.events(Reason::Caution);
    assert!(matches!(&warnings[..], [only] if only.contains("pre-delete hook")), "{warnings:?}");
    assert_eq!(lab.value_of("clean-up").await, "1");
    assert!(lab.find("Deployment", "web").await.is_none());
}
