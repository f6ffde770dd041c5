//! Live objects that differ from the deployed revision.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_cluster::Object;
use windlass_testkit::objects::*;
use windlass_testkit::{ProxyAction, eventually};

use crate::harness::{Lab, writes};

fn app() -> Value {
    manifests(&[
        deployment("web", "v1"),
        config_map("a", "1"),
        secret("s", "password", "correct-horse"),
        hook(pod("once"), "post-install,post-upgrade"),
    ])
}

async fn tamper(lab: &Lab) {
    lab.delete("Deployment", "web").await;
    lab.patch("ConfigMap", "a", json!({"data": {"key": "edited"}})).await;
    lab.patch("Secret", "s", json!({"stringData": {"password": "edited"}})).await;
}

#[tokio::test]
async fn drift_is_repaired_exactly_with_no_revision_and_no_hook() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    web.deploy(app()).await;
    let hook = lab.get("Pod", "once").await;

    tamper(&lab).await;

    web.until_live("Deployment", "web", |live| image_of(live) == "v1").await;
    web.until_live("ConfigMap", "a", |live| live["data"]["key"] == "1").await;
    web.until_live("Secret", "s", |live| revealed(live, "password") == "correct-horse").await;
    assert!(web.event(Reason::DriftRepaired).starts_with("restored to revision 1"));
    assert_eq!(lab.history("web").await, ["deployed"]);
    assert_eq!(lab.get("Pod", "once").await.uid(), hook.uid());
}

#[tokio::test]
async fn removing_the_ownership_labels_and_annotations_is_drift_too() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    web.deploy(manifests(&[config_map("a", "1")])).await;

    lab.patch("ConfigMap", "a", json!({"metadata": {"labels": null, "annotations": null}})).await;

    web.until_live("ConfigMap", "a", |live| live.label("app.kubernetes.io/managed-by") == Some("Helm")).await;
}

#[tokio::test]
async fn reported_or_ignored_drift_is_left_alone() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let in_mode = |mode| with(app(), json!({"drift": {"mode": mode}}));
    web.deploy(in_mode("Report")).await;

    tamper(&lab).await;

    let named = ["/web is missing", "/a differs in data.key", "/s differs in data.password"];
    web.until(|web| web.outcome().drift.is_some_and(|drift| named.iter().all(|part| drift.contains(part))))
        .await;
    assert_eq!(web.deploy(in_mode("Ignore")).await.drift, None);
    assert!(lab.find("Deployment", "web").await.is_none());
    assert_eq!(lab.value_of("a").await, "edited");

    web.deploy(in_mode("Repair")).await;
    assert_eq!(lab.value_of("a").await, "1");
}

#[tokio::test]
async fn an_ignored_path_is_left_and_the_rest_repaired() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let map = with(config_map("a", "1"), json!({"data": {"tuned": "1"}}));
    let ignore = json!({"drift": {"ignore": [{"target": {"kind": "ConfigMap"}, "paths": ["/data/tuned"]}]}});
    web.deploy(with(manifests(&[map]), ignore)).await;

    lab.patch("ConfigMap", "a", json!({"data": {"key": "edited", "tuned": "edited"}})).await;

    assert_eq!(
        web.until_live("ConfigMap", "a", |live| live["data"]["key"] == "1").await["data"]["tuned"],
        "edited"
    );
}

#[tokio::test]
async fn autoscalers_and_injectors_are_not_fought() {
    let (lab, proxy) = Lab::behind_proxy().await;
    let mut web = lab.release("web");
    let webhooks = format!("inject-{}", lab.namespace);
    let version = |image| {
        let webhook = json!({"name": "a.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"caBundle": "", "service": {"namespace": lab.namespace, "name": "web"}}});
        manifests(&[
            with(deployment("web", image), json!({"spec": {"replicas": 2}})),
            object(
                "admissionregistration.k8s.io/v1",
                "MutatingWebhookConfiguration",
                &webhooks,
                json!({"webhooks": [webhook]}),
            ),
        ])
    };
    web.deploy(version("v1")).await;
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let autoscaler = json!({"spec": {"scaleTargetRef": target, "minReplicas": 7, "maxReplicas": 9}});
    let before = writes(&proxy).len();

    lab.apply(object("autoscaling/v2", "HorizontalPodAutoscaler", "web", autoscaler)).await;
    let fill = json!([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": "Y2E="}]);
    lab.patch("MutatingWebhookConfiguration", &webhooks, fill).await;
    let sidecar = json!([{
        "op": "add",
        "path": "/spec/template/spec/containers/-",
        "value": {"name": "side", "image": "proxy"},
    }]);
    lab.patch("Deployment", "web", sidecar).await;
    lab.wait("Deployment", "web", |live| live["spec"]["replicas"] == 7).await;
    for _ in 0..10 {
        web.retry().await;
    }
    assert_eq!(writes(&proxy).len(), before);

    web.deploy(version("v2")).await;
    let edit =
        json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "edited"}]);
    lab.patch("Deployment", "web", edit).await;

    let live = web.until_live("Deployment", "web", |live| image_of(live) == "v2").await;
    assert_eq!(
        (&live["spec"]["replicas"], live.text("/spec/template/spec/containers/1/name")),
        (&json!(7), "side")
    );
    assert_eq!(
        lab.get("MutatingWebhookConfiguration", &webhooks).await.text("/webhooks/0/clientConfig/caBundle"),
        "Y2E="
    );
}

#[tokio::test]
async fn scaling_by_hand_is_drift() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    web.deploy(manifests(&[deployment("web", "v1")])).await;

    lab.patch("Deployment", "web", json!({"spec": {"replicas": 3}})).await;

    web.until_live("Deployment", "web", |live| live["spec"]["replicas"] == 1).await;
}

#[tokio::test]
async fn a_webhooks_deployment_is_restored_although_that_webhook_refuses_another_object() {
    let (lab, proxy) = Lab::behind_proxy().await;
    let mut web = lab.release("web");
    web.deploy(app()).await;
    proxy.set_rule(|request| {
        let is_covered = request.method == "PATCH" && request.path.ends_with("/configmaps/a");
        if is_covered {
            ProxyAction::Fail(500, "failed calling webhook \"web\"".into())
        } else {
            ProxyAction::Forward
        }
    });
    lab.patch("ConfigMap", "a", json!({"data": {"key": "edited"}})).await;
    web.until_message("failed calling webhook").await;

    lab.delete("Deployment", "web").await;

    web.until_live("Deployment", "web", |live| image_of(live) == "v1").await;
    proxy.set_rule(|_| ProxyAction::Forward);
    web.until_live("ConfigMap", "a", |live| live["data"]["key"] == "1").await;
    web.until_ready().await;
}

#[tokio::test]
async fn a_fight_is_reported_and_not_carried_on() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    web.deploy(manifests(&[config_map("a", "1")])).await;

    let message = eventually(async || {
        lab.patch("ConfigMap", "a", json!({"data": {"key": "theirs"}})).await;
        web.retry().await.drift.ok_or("no fight is reported".into())
    })
    .await;

    assert!(message.contains("something undoes each repair"), "{message}");
}

#[tokio::test]
async fn random_output_makes_no_revision_and_is_restored_from_helm_storage() {
    let (lab, proxy) = Lab::behind_proxy().await;
    let mut web = lab.release("web");
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData:\n  \
                  password: {{ randAlphaNum 20 | quote }}\n  ca: {{ (genCA \"ca\" 1).Cert | quote }}\n";
    let mut workload =
        scripted(deployment("web", "v1"), "started", "{{ now | unixEpoch }}-{{ randAlpha 9 }}");
    workload["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({"limits": {"cpu": 0.5}});
    lab.publish(
        "web",
        "1.0.0",
        &[("templates/s.yaml", secret), ("templates/web.yaml", &workload.to_string())],
    );
    web.deploy(from_chart("web", Value::Null)).await;
    let stored = lab.get("Secret", "s").await;
    let pod = lab.pod_of("web").await;
    let before = writes(&proxy).len();

    for round in 0..100 {
        if round == 50 {
            web.restart();
        }
        web.retry().await;
    }
    assert_eq!(writes(&proxy).len(), before);
    lab.delete("Secret", "s").await;

    assert_eq!(web.until_live("Secret", "s", |_| true).await["data"], stored["data"]);
    assert_eq!(lab.pod_of("web").await.uid(), pod.uid());
    assert_eq!(lab.history("web").await, ["deployed"]);
}

#[tokio::test]
async fn a_restart_with_nothing_to_do_writes_nothing_and_keeps_the_state() {
    let (lab, proxy) = Lab::behind_proxy().await;
    let mut web = lab.release("web");
    let outcome = web.deploy(app()).await;
    let state = web.state();
    let before = writes(&proxy).len();

    web.restart();

    assert_eq!(web.reconcile().await, outcome);
    assert_eq!(web.state(), state);
    assert_eq!(writes(&proxy).len(), before);
}

#[tokio::test]
async fn an_object_that_is_deleted_while_its_revision_waits_is_made_again() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    web.apply(manifests(&[config_map("settings", "1"), never_ready(deployment("web", "v1"))]));
    web.until_waiting().await;
    let first = lab.get("ConfigMap", "settings").await;

    lab.delete("ConfigMap", "settings").await;

    let second = web.until_live("ConfigMap", "settings", |live| live.uid() != first.uid()).await;
    assert_eq!(second["data"], first["data"]);
}
