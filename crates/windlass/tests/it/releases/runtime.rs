//! The controller runtime: failed writes, broken watches and cancelled renders.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_cluster::Object;
use windlass_testkit::{ApiRequest, SANDBOX, Verdict};

use super::objects::*;
use super::steps::from_chart;
use crate::harness::{LISTEN, Lab, Said, eventually, windlass};

fn is_of_releases(request: &ApiRequest) -> bool {
    request.path.ends_with("/releases")
}

impl Lab<'_> {
    async fn events_with(&self, reason: Reason) -> Vec<Value> {
        self.list("Event", "").await.into_iter().filter(|event| event["reason"] == json!(reason)).collect()
    }

    async fn metrics_contain(&self, series: &str) {
        eventually(async || {
            let metrics = self.operator.fetch("/metrics").await.1;
            if metrics.contains(series) { Ok(()) } else { Err(format!("{series} is not in\n{metrics}")) }
        })
        .await;
    }
}

#[tokio::test]
async fn a_refused_finalizer_is_reported_in_one_event_and_retried_until_it_is_accepted() {
    let (lab, proxy) = Lab::behind_proxy(&LISTEN).await;
    proxy.set_rule(|request| {
        let is_finalizer = request.is_write() && request.path.ends_with("/releases/web");
        if is_finalizer {
            Verdict::Fail(403, "not with the password hunter2222".into())
        } else {
            Verdict::Pass
        }
    });

    lab.release(
        "web",
        json!({"manifests": config_map("a", "1").to_string(), "values": {"password": "hunter2222"}}),
    )
    .await;

    let message = lab.reason("Release", "web", Reason::Forbidden).await;
    assert!(message.starts_with("cannot update the finalizers of Release"), "{message}");
    eventually(async || match &lab.events_with(Reason::Forbidden).await[..] {
        [only] if only["count"].as_u64() > Some(1) => Ok(()),
        events => Err(format!("the repeats are not in one Event: {events:?}")),
    })
    .await;
    lab.metrics_contain(r#"windlass_reconciles_total{kind="Release",result="error"}"#).await;
    assert!(!format!("{message}{}", lab.operator.log()).contains("hunter2222"));
    proxy.set_rule(|_| Verdict::Pass);
    lab.ready("Release", "web").await;
}

#[tokio::test]
async fn a_release_too_large_for_its_status_says_so_and_can_be_fixed() {
    let lab = Lab::start().await;
    // etcd stores 1.5 MiB. The spec fits, and with the names of the objects in its status it does not.
    let objects: Vec<_> =
        (0..200).map(|number| config_map(&format!("{number:a>250}"), "1").to_string()).collect();
    let padding = format!("# {}\n", "x".repeat(100)).repeat(14_400);

    lab.release("web", json!({"manifests": format!("{padding}{}", objects.join("\n---\n"))})).await;

    let message = lab.reason("Release", "web", Reason::LimitExceeded).await;
    assert!(message.contains("is too large for the API server to store with its status"), "{message}");
    assert_eq!(lab.managed("ConfigMap").await, [""; 0]);
    lab.deploy("web", manifests(&[config_map("a", "1")])).await;
}

#[tokio::test]
async fn a_broken_watch_resumes_without_a_list_and_a_failing_one_is_reported() {
    let (lab, proxy) = Lab::behind_proxy(&LISTEN).await;
    let doctor = || {
        let arguments = ["doctor", "-n", &lab.namespace, "--lease-namespace", &lab.namespace];
        Said::by(windlass(SANDBOX.kubeconfig()).args(arguments)).out
    };
    lab.deploy("before", manifests(&[config_map("a", "1")])).await;
    proxy.set_rule(|request| {
        if is_of_releases(request) && request.is_watch() {
            Verdict::Fail(503, "busy".into())
        } else {
            Verdict::Pass
        }
    });

    proxy.drop_watches();

    lab.operator.logged("the API server answered 503").await;
    lab.metrics_contain(r#"windlass_failed_watches{kind="Release"} 1"#).await;
    eventually(async || {
        Some(doctor()).filter(|out| out.contains("Release: the API server answered 503")).ok_or_else(doctor)
    })
    .await;
    lab.release("during", manifests(&[config_map("b", "1")])).await;
    proxy.set_rule(|_| Verdict::Pass);
    lab.ready("Release", "during").await;
    lab.metrics_contain(r#"windlass_failed_watches{kind="Release"} 0"#).await;
    let is_list =
        |request: &&ApiRequest| request.method == "GET" && is_of_releases(request) && !request.is_watch();
    assert_eq!(proxy.requests().iter().filter(is_list).count(), 1);
}

#[tokio::test]
async fn a_render_is_cancelled_when_its_spec_or_values_change_or_its_release_is_deleted() {
    const TEMPLATE: &str = r#"{{ $_ := lookup "v1" "ConfigMap" .Release.Namespace .Values.read }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }} }}"#;
    let (lab, proxy) = Lab::behind_proxy(&["--workers", "1"]).await;
    lab.publish("app", "1.0.0", &[("templates/all.yaml", TEMPLATE)]).await;
    // A render that looks up such a name never ends by itself, and must not hold the only worker.
    proxy.set_rule(
        |request| if request.path.contains("/configmaps/never-") { Verdict::Hold } else { Verdict::Pass },
    );
    let values = |read: &str| {
        with(config_map("values", ""), json!({"data": {"values.yaml": format!("read: {read}")}}))
    };
    lab.apply(values("never-values")).await;
    let from_config_map =
        with(from_chart("app", json!({})), json!({"valuesFrom": [{"kind": "ConfigMap", "name": "values"}]}));
    for (name, spec) in [
        ("spec", from_chart("app", json!({"read": "never-spec"}))),
        ("deleted", from_chart("app", json!({"read": "never-deleted"}))),
        ("values", from_config_map),
    ] {
        lab.release(name, spec).await;
        proxy.wait_for(|request| request.path.ends_with(&format!("/never-{name}"))).await;
    }

    lab.apply(values("other")).await;
    lab.deploy("spec", from_chart("app", json!({"read": "other"}))).await;
    lab.uninstall("deleted").await;
    lab.ready("Release", "values").await;

    let events = lab.list("Event", "").await;
    assert!(events.iter().all(|event| event.text("/type") == "Normal"), "{events:#?}");
}
