//! Live objects that differ from the deployed revision.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_cluster::Object;
use windlass_sandbox::{FaultProxy, Verdict};

use super::objects::*;
use super::steps::{condition, from_chart, writes};
use crate::harness::{Lab, eventually};

fn app() -> Value {
    manifests(&[
        deployment("web", "v1"),
        config_map("a", "1"),
        secret("s", "password", "correct-horse"),
        hook(pod("once"), "post-install,post-upgrade"),
    ])
}

async fn tamper(lab: &Lab<'_>) {
    lab.delete("Deployment", "web").await;
    lab.patch("ConfigMap", "a", json!({"data": {"key": "edited"}})).await;
    lab.patch("Secret", "s", json!({"stringData": {"password": "edited"}})).await;
}

/// Writes to anything but the Release, whose status acknowledges each forced pass.
fn workload_writes(proxy: &FaultProxy) -> usize {
    writes(proxy)
        .iter()
        .filter(|request| !request.path.contains("/windlass.dev/") && !request.path.ends_with("/events"))
        .count()
}

#[tokio::test]
async fn drift_is_repaired_exactly_with_no_revision_and_no_hook() {
    let lab = Lab::start().await;
    lab.deploy("web", app()).await;
    let hook = lab.get("Pod", "once").await;

    tamper(&lab).await;

    lab.wait("Deployment", "web", |it| image_of(it) == "v1").await;
    lab.wait("ConfigMap", "a", |it| it["data"]["key"] == "1").await;
    lab.wait("Secret", "s", |it| revealed(it, "password") == "correct-horse").await;
    assert!(lab.event(Reason::DriftRepaired).await.starts_with("restored to revision 1"));
    assert_eq!(lab.history("web").await, ["deployed"]);
    assert_eq!(lab.get("Pod", "once").await.uid(), hook.uid());
}

#[tokio::test]
async fn removing_the_ownership_marks_is_drift_too() {
    let lab = Lab::start().await;
    lab.deploy("web", manifests(&[config_map("a", "1")])).await;

    lab.patch("ConfigMap", "a", json!({"metadata": {"labels": null, "annotations": null}})).await;

    lab.wait("ConfigMap", "a", |it| it.label("app.kubernetes.io/managed-by") == Some("Helm")).await;
}

#[tokio::test]
async fn reported_or_ignored_drift_is_left_alone() {
    let lab = Lab::start().await;
    let in_mode = |mode| with(app(), json!({"drift": {"mode": mode}}));
    lab.deploy("web", in_mode("Report")).await;

    tamper(&lab).await;

    let named = ["/web is missing", "/a differs in data.key", "/s differs in data.password"];
    lab.wait("Release", "web", |it| {
        named.iter().all(|part| condition(it, "Drifted").text("/message").contains(part))
    })
    .await;
    assert!(condition(&lab.deploy("web", in_mode("Ignore")).await, "Drifted").is_null());
    assert!(lab.find("Deployment", "web").await.is_none());
    assert_eq!(lab.value_of("a").await, "edited");

    lab.deploy("web", in_mode("Repair")).await;
    assert_eq!(lab.value_of("a").await, "1");
}

#[tokio::test]
async fn an_ignored_path_is_left_and_the_rest_repaired() {
    let lab = Lab::start().await;
    let map = with(config_map("a", "1"), json!({"data": {"tuned": "1"}}));
    let ignore = json!({"drift": {"ignore": [{"target": {"kind": "ConfigMap"}, "paths": ["/data/tuned"]}]}});
    lab.deploy("web", with(manifests(&[map]), ignore)).await;

    lab.patch("ConfigMap", "a", json!({"data": {"key": "edited", "tuned": "edited"}})).await;

    assert_eq!(lab.wait("ConfigMap", "a", |it| it["data"]["key"] == "1").await["data"]["tuned"], "edited");
}

#[tokio::test]
async fn autoscalers_and_injectors_are_not_fought() {
    let (lab, proxy) = Lab::behind_proxy(&[]).await;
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
    lab.deploy("web", version("v1")).await;
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let autoscaler = json!({"spec": {"scaleTargetRef": target, "minReplicas": 7, "maxReplicas": 9}});
    let before = workload_writes(&proxy);

    lab.apply(object("autoscaling/v2", "HorizontalPodAutoscaler", "web", autoscaler)).await;
    let fill = json!([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": "Y2E="}]);
    lab.patch("MutatingWebhookConfiguration", &webhooks, fill).await;
    let sidecar = json!([{"op": "add", "path": "/spec/template/spec/containers/-", "value": {"name": "side", "image": "proxy"}}]);
    lab.patch("Deployment", "web", sidecar).await;
    lab.wait("Deployment", "web", |it| it["spec"]["replicas"] == 7).await;
    for _ in 0..10 {
        lab.reconcile("web").await;
    }
    assert_eq!(workload_writes(&proxy), before);

    lab.deploy("web", version("v2")).await;
    let edit =
        json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "edited"}]);
    lab.patch("Deployment", "web", edit).await;

    let web = lab.wait("Deployment", "web", |it| image_of(it) == "v2").await;
    assert_eq!(
        (&web["spec"]["replicas"], web.text("/spec/template/spec/containers/1/name")),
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
    lab.deploy("web", manifests(&[deployment("web", "v1")])).await;

    lab.patch("Deployment", "web", json!({"spec": {"replicas": 3}})).await;

    lab.wait("Deployment", "web", |it| it["spec"]["replicas"] == 1).await;
}

#[tokio::test]
async fn a_webhooks_deployment_is_restored_although_that_webhook_refuses_another_object() {
    let (lab, proxy) = Lab::behind_proxy(&["--max-backoff", "2s"]).await;
    lab.deploy("web", app()).await;
    proxy.set_rule(|it| {
        let is_covered = it.method == "PATCH" && it.path.ends_with("/configmaps/a");
        if is_covered { Verdict::Fail(500, "failed calling webhook \"web\"".into()) } else { Verdict::Pass }
    });
    lab.patch("ConfigMap", "a", json!({"data": {"key": "edited"}})).await;
    lab.says("failed calling webhook").await;

    lab.delete("Deployment", "web").await;

    lab.wait("Deployment", "web", |it| image_of(it) == "v1").await;
    proxy.set_rule(|_| Verdict::Pass);
    lab.wait("ConfigMap", "a", |it| it["data"]["key"] == "1").await;
    lab.ready("Release", "web").await;
}

#[tokio::test]
async fn a_fight_is_reported_and_not_carried_on() {
    let lab = Lab::start().await;
    lab.deploy("web", manifests(&[config_map("a", "1")])).await;

    let message = eventually(async || {
        lab.patch("ConfigMap", "a", json!({"data": {"key": "theirs"}})).await;
        condition(&lab.get("Release", "web").await, "Drifted")["message"]
            .as_str()
            .map(String::from)
            .ok_or("no fight".into())
    })
    .await;

    assert!(message.contains("something undoes each repair"), "{message}");
}

#[tokio::test]
async fn random_output_makes_no_revision_and_is_restored_from_the_record() {
    let (mut lab, proxy) = Lab::behind_proxy(&[]).await;
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData:\n  password: {{ randAlphaNum 20 | quote }}\n  \
                  ca: {{ (genCA \"ca\" 1).Cert | quote }}\n";
    let mut web = scripted(deployment("web", "v1"), "started", "{{ now | unixEpoch }}-{{ randAlpha 9 }}");
    web["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({"limits": {"cpu": 0.5}});
    lab.publish("web", "1.0.0", &[("templates/s.yaml", secret), ("templates/web.yaml", &web.to_string())])
        .await;
    lab.deploy("web", from_chart("web", Value::Null)).await;
    let stored = lab.get("Secret", "s").await;
    let pod = lab.pod_of("web").await;
    let before = workload_writes(&proxy);

    for pass in 0..100 {
        if pass == 50 {
            lab.stop().await;
            lab.operator.start(proxy.kubeconfig(), &[]);
        }
        lab.reconcile("web").await;
    }
    assert_eq!(workload_writes(&proxy), before);
    lab.delete("Secret", "s").await;

    assert_eq!(lab.wait("Secret", "s", |_| true).await["data"], stored["data"]);
    assert_eq!(lab.pod_of("web").await.uid(), pod.uid());
    assert_eq!(lab.history("web").await, ["deployed"]);
}

#[tokio::test]
async fn a_restart_at_rest_writes_nothing_at_all() {
    let (mut lab, proxy) = Lab::behind_proxy(&[]).await;
    lab.deploy("web", app()).await;
    lab.event(Reason::Installed).await;
    lab.stop().await;
    let before = writes(&proxy).len();
    let reads = || {
        proxy
            .requests()
            .iter()
            .filter(|it| it.method == "GET" && it.path.ends_with("/deployments/web"))
            .count()
    };
    let read_before = reads();

    lab.operator.start(proxy.kubeconfig(), &[]);
    eventually(async || (reads() > read_before).then_some(()).ok_or("no pass yet".to_owned())).await;
    lab.reconcile("web").await;

    let written: Vec<_> = writes(&proxy)[before..].iter().map(|it| it.path.clone()).collect();
    assert!(
        matches!(&written[..], [acknowledgement] if acknowledgement.ends_with("/web/status")),
        "{written:?}"
    );
}

#[tokio::test]
async fn an_object_that_is_deleted_while_its_revision_waits_is_made_again() {
    let lab = Lab::start().await;
    lab.release("web", manifests(&[config_map("settings", "1"), never_ready(deployment("web", "v1"))])).await;
    lab.wait("Release", "web", |it| condition(it, "Ready").text("/message").contains("waiting for")).await;
    let first = lab.get("ConfigMap", "settings").await;

    lab.delete("ConfigMap", "settings").await;

    let second = lab.wait("ConfigMap", "settings", |it| it.uid() != first.uid()).await;
    assert_eq!(second["data"], first["data"]);
}
