//! Trying the same inputs again does no harm.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_api::annotations::{RETRY, ROLLBACK};
use windlass_cluster::Object;

use super::objects::*;
use super::steps::{ANY, condition, from_chart};
use crate::harness::Lab;

const EAGER: [&str; 2] = ["--max-backoff", "1s"];

/// A spec whose failures are found at once, and are worth a retry.
fn failing_soon(objects: &[Value]) -> Value {
    with(manifests(objects), json!({"timeout": "10m", "historyLimit": 3}))
}

/// A Deployment that soon misses its progress deadline, which a later attempt may meet.
fn stalling(mut deployment: Value) -> Value {
    deployment["spec"]["progressDeadlineSeconds"] = json!(2);
    never_ready(deployment)
}

async fn given_up(lab: &Lab<'_>, name: &str) -> Value {
    lab.wait("Release", name, |release| {
        condition(release, "Stalled")["status"] == "True" && release["status"]["failure"].is_object()
    })
    .await
}

#[tokio::test]
async fn an_upgrade_that_disturbs_is_retried_twice_and_one_that_does_not_goes_on() {
    let lab = Lab::start_with(&EAGER).await;
    let recreated = |workload| with(workload, json!({"spec": {"strategy": {"type": "Recreate"}}}));
    for name in ["hooked", "rolling"] {
        lab.release(name, failing_soon(&[deployment(name, "v1")])).await;
    }
    lab.deploy("outage", failing_soon(&[recreated(deployment("outage", "v1"))])).await;
    for name in ["hooked", "rolling"] {
        lab.ready("Release", name).await;
    }

    let migration = hook(job("migrate", "v2"), "pre-upgrade");
    lab.release("hooked", failing_soon(&[stalling(deployment("hooked", "v2")), migration])).await;
    // Kubernetes sets no progress deadline when it recreates the pods of a ReplicaSet that it has already.
    let outage = failing_soon(&[stalling(recreated(deployment("outage", "v2")))]);
    lab.release("outage", with(outage, json!({"timeout": "8s"}))).await;
    lab.release("rolling", failing_soon(&[stalling(deployment("rolling", "v2"))])).await;

    for name in ["hooked", "outage"] {
        assert_eq!(given_up(&lab, name).await["status"]["failure"]["disruptions"], 3, "{name}");
    }
    lab.wait("Release", "rolling", |release| release["status"]["failure"]["attempts"].as_u64() > Some(3))
        .await;
    lab.annotate("Release", "hooked", RETRY, "now").await;
    lab.wait("Release", "hooked", |release| release["status"]["failure"]["attempts"] == 4).await;
    assert!(
        condition(&given_up(&lab, "hooked").await, "Ready").text("/message").contains("waits for new input")
    );
}

#[tokio::test]
async fn failures_push_no_good_revision_out_and_a_rollback_passes_over_copies() {
    let lab = Lab::start().await;
    for image in ["v1", "v2", "v3"] {
        lab.deploy("web", failing_soon(&[deployment("web", image)])).await;
    }
    for image in ["v4", "v5"] {
        lab.refused("web", failing_soon(&[doomed(deployment("web", image))]), Reason::WorkloadFailed).await;
    }
    assert_eq!(lab.history("web").await, ["superseded", "superseded", "superseded", "failed", "deployed"]);

    lab.annotate("Release", "web", ROLLBACK, "previous").await;

    lab.at_revision("web", 8).await;
    assert_eq!(image_of(&lab.get("Deployment", "web").await), "v2");
    assert_eq!(lab.history("web").await, ["superseded", "superseded", "deployed"]);
}

#[tokio::test]
async fn a_retried_install_keeps_its_generated_passwords_and_runs_its_jobs_again() {
    let mut lab = Lab::start_with(&EAGER).await;
    lab.publish("any", "1.0.0", &ANY).await;
    let spec = |name: &str, more: Value| {
        let hooks =
            [generated(&format!("{name}-hook")), job(name, "v1")].map(|object| hook(object, "pre-install"));
        from_chart("any", json!({"objects": [hooks[0], hooks[1], stalling(deployment(name, "v1")), more]}))
    };
    lab.release("plain", spec("plain", generated("plain-login"))).await;
    let looking = secret(
        "looking-login",
        "password",
        r#"x{{ lookup "v1" "Secret" .Release.Namespace "looking-login" | len }}{{ randAlphaNum 16 }}"#,
    );
    lab.release("looking", spec("looking", looking)).await;
    let mut before = Vec::new();
    for name in ["plain-hook", "plain-login", "looking-hook", "looking-login"] {
        before.push(lab.wait("Secret", name, |_| true).await);
    }

    // The next process must know what the first one's lookups were told.
    lab.stop().await;
    lab.operator.start(lab.sandbox.kubeconfig(), &EAGER);
    for name in ["plain", "looking"] {
        let attempts = |release: &Value| release["status"]["failure"]["attempts"].as_u64().unwrap_or(0);
        let first = lab.wait("Job", name, |_| true).await;
        let earlier = attempts(&lab.get("Release", name).await);
        lab.wait("Job", name, |job| job.uid() != first.uid()).await;
        lab.wait("Release", name, |release| attempts(release) > earlier + 1).await;
    }

    lab.still_has(&before).await;
    for secret in &before {
        assert_eq!(lab.get("Secret", secret.name()).await["data"], secret["data"], "{}", secret.name());
    }
}

#[tokio::test]
async fn a_retry_renders_again_once_a_person_has_edited_what_the_chart_looks_up() {
    let lab = Lab::start_with(&EAGER).await;
    lab.publish("any", "1.0.0", &ANY).await;
    let kept = r#"{{ lookup "v1" "ConfigMap" .Release.Namespace "a" | dig "data" "key" "first" }}"#;
    let objects = [config_map("a", kept), config_map("b", kept), stalling(deployment("web", "v1"))];
    lab.refused("web", from_chart("any", json!({"objects": objects})), Reason::WorkloadFailed).await;
    lab.suspend("web").await;

    lab.patch("ConfigMap", "a", json!({"data": {"key": "restored"}})).await;
    lab.resume("web").await;

    lab.wait("ConfigMap", "b", |copy| copy["data"]["key"] == "restored").await;
}

#[tokio::test]
async fn a_retry_runs_a_failed_job_of_the_manifest_again() {
    let lab = Lab::start_with(&EAGER).await;
    let migration = scripted(job("migrate", "v1"), windlass_sandbox::script::EXIT_CODE, "1");
    let spec = manifests(&[with(migration, json!({"spec": {"backoffLimit": 0}}))]);

    lab.release("web", spec).await;

    let first = lab.wait("Job", "migrate", |_| true).await;
    lab.wait("Release", "web", |release| release["status"]["failure"].is_object()).await;
    lab.annotate("Release", "web", RETRY, "now").await;
    assert_ne!(lab.wait("Job", "migrate", |job| job.uid() != first.uid()).await.uid(), first.uid());
}

#[tokio::test]
async fn a_release_that_keeps_changing_its_own_values_is_stopped() {
    let mut lab = Lab::start().await;
    lab.publish("any", "1.0.0", &ANY).await;
    let source = json!({"kind": "Secret", "name": "db", "key": "password", "targetPath": "password", "optional": true});
    let spec =
        with(from_chart("any", json!({"objects": [generated("db")]})), json!({"valuesFrom": [source]}));

    let message = lab.refused("web", spec, Reason::ValuesLoop).await;

    assert!(message.contains(&format!("Secret {}/db", lab.namespace)), "{message}");
    lab.restart().await;
    lab.says("a source in valuesFrom").await;
    assert_eq!(lab.history("web").await.len(), 4);
}
