//! The controller runtime: fair workers, failed writes, broken watches and cancelled renders.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_cluster::Object;
use windlass_testkit::objects::*;
use windlass_testkit::{ApiRequest, FaultProxy, Outcome, ProxyAction, SANDBOX};

use crate::harness::{CommandOutput, DedicatedSandbox, LISTEN, TestEnv, eventually, windlass};

fn is_of_releases(request: &ApiRequest) -> bool {
    request.path.ends_with("/releases")
}

impl TestEnv<'_> {
    async fn events_with(&self, reason: Reason) -> Vec<Value> {
        self.list("Event", "").await.into_iter().filter(|event| event["reason"] == json!(reason)).collect()
    }
}

#[tokio::test]
async fn a_refused_finalizer_is_reported_in_one_event_and_retried_until_it_is_accepted() {
    let (env, proxy) = TestEnv::behind_proxy(&LISTEN).await;
    proxy.set_rule(|request| {
        let is_finalizer = request.is_write() && request.path.ends_with("/releases/web");
        if is_finalizer {
            ProxyAction::Fail(403, "not with the password hunter2222".into())
        } else {
            ProxyAction::Forward
        }
    });

    env.release(
        "web",
        json!({"manifests": config_map("a", "1").to_string(), "values": {"password": "hunter2222"}}),
    )
    .await;

    let message = env.reason("Release", "web", Reason::Forbidden).await;
    assert!(message.starts_with("cannot update the finalizers of Release"), "{message}");
    eventually(async || match &env.events_with(Reason::Forbidden).await[..] {
        [only] if only["count"].as_u64() > Some(1) => Ok(()),
        events => Err(format!("the repeats are not in one Event: {events:?}")),
    })
    .await;
    env.operator.shows(r#"windlass_reconciles_total{kind="Release",result="error"}"#).await;
    assert!(!format!("{message}{}", env.operator.log()).contains("hunter2222"));
    proxy.set_rule(|_| ProxyAction::Forward);
    env.ready("Release", "web").await;
}

#[tokio::test]
async fn a_release_too_large_for_its_status_says_so_and_can_be_fixed() {
    let env = TestEnv::shared().await;
    // etcd stores 1.5 MiB. The spec fits, and with the names of the objects in its status it does not.
    let objects: Vec<_> =
        (0..200).map(|number| config_map(&format!("{number:a>250}"), "1").to_string()).collect();
    let padding = format!("# {}\n", "x".repeat(100)).repeat(14_400);

    env.release("web", json!({"manifests": format!("{padding}{}", objects.join("\n---\n"))})).await;

    let message = env.reason("Release", "web", Reason::LimitExceeded).await;
    assert!(message.contains("is too large for the API server to store with its status"), "{message}");
    assert_eq!(env.managed("ConfigMap").await, [""; 0]);
    env.deploy("web", manifests(&[config_map("a", "1")])).await;
}

#[tokio::test]
async fn a_broken_watch_resumes_without_a_list_and_a_failing_one_is_reported() {
    let (env, proxy) = TestEnv::behind_proxy(&LISTEN).await;
    let doctor = || {
        let arguments = ["doctor", "-n", &env.namespace, "--lease-namespace", &env.namespace];
        CommandOutput::by(windlass(SANDBOX.kubeconfig()).args(arguments)).out
    };
    env.deploy("before", manifests(&[config_map("a", "1")])).await;
    proxy.set_rule(|request| {
        if is_of_releases(request) && request.is_watch() {
            ProxyAction::Fail(503, "busy".into())
        } else {
            ProxyAction::Forward
        }
    });

    proxy.drop_watches();

    env.operator.logged("the API server answered 503").await;
    env.operator.shows(r#"windlass_failed_watches{kind="Release"} 1"#).await;
    eventually(async || {
        Some(doctor()).filter(|out| out.contains("Release: the API server answered 503")).ok_or_else(doctor)
    })
    .await;
    env.release("during", manifests(&[config_map("b", "1")])).await;
    proxy.set_rule(|_| ProxyAction::Forward);
    env.ready("Release", "during").await;
    env.operator.shows(r#"windlass_failed_watches{kind="Release"} 0"#).await;
    let is_list =
        |request: &&ApiRequest| request.method == "GET" && is_of_releases(request) && !request.is_watch();
    assert_eq!(proxy.requests().iter().filter(is_list).count(), 1);
}

#[tokio::test]
async fn a_render_is_cancelled_when_its_spec_or_values_change_or_its_release_is_suspended_or_deleted() {
    const TEMPLATE: &str = r#"{{ $_ := lookup "v1" "ConfigMap" .Release.Namespace .Values.read }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }} }}"#;
    let (env, proxy) = TestEnv::behind_proxy(&["--workers", "1"]).await;
    env.publish("app", "1.0.0", &[("templates/all.yaml", TEMPLATE)]).await;
    // A render that looks up such a name never ends by itself, and must not hold the only worker.
    proxy.set_rule(|request| {
        if request.path.contains("/configmaps/never-") { ProxyAction::Hold } else { ProxyAction::Forward }
    });
    let values = |read: &str| {
        with(config_map("settings", ""), json!({"data": {"values.yaml": format!("read: {read}")}}))
    };
    env.apply(values("never-values")).await;
    let from_config_map = with(
        from_chart("app", json!({})),
        json!({"valuesFrom": [{"kind": "ConfigMap", "name": "settings"}]}),
    );
    for (name, spec) in [
        ("spec", from_chart("app", json!({"read": "never-spec"}))),
        ("deleted", from_chart("app", json!({"read": "never-deleted"}))),
        ("suspended", from_chart("app", json!({"read": "never-suspended"}))),
        ("values", from_config_map),
    ] {
        env.release(name, spec).await;
        proxy.wait_for(|request| request.path.ends_with(&format!("/never-{name}"))).await;
    }

    assert_eq!(env.reason("Release", "spec", Reason::Installing).await, "the chart is being rendered");
    env.apply(values("other")).await;
    env.deploy("spec", from_chart("app", json!({"read": "other"}))).await;
    env.uninstall("deleted").await;
    env.annotate("Release", "suspended", windlass_api::annotations::SUSPEND, "true").await;
    env.reason("Release", "suspended", Reason::Suspended).await;
    env.ready("Release", "values").await;

    let events = env.list("Event", "").await;
    assert!(events.iter().all(|event| event.text("/type") == "Normal"), "{events:#?}");
}

#[tokio::test]
async fn a_namespace_whose_releases_hang_leaves_a_worker_for_another() {
    let sandbox = DedicatedSandbox::take();
    let mut greedy = TestEnv::idle(&sandbox).await;
    let other = TestEnv::idle(&sandbox).await;
    let proxy = FaultProxy::start(&sandbox).unwrap();
    let hanging = format!("/namespaces/{}/", greedy.namespace);
    proxy.set_rule(move |request| {
        let hangs = request.impersonated_user.is_some() && request.path.contains(&hanging);
        if hangs { ProxyAction::Hold } else { ProxyAction::Forward }
    });
    greedy.operator.cluster_wide = true;
    greedy.operator.start(proxy.kubeconfig(), &["--workers", "4"]);
    for number in 0..12 {
        greedy.release(&format!("web-{number}"), manifests(&[])).await;
    }
    proxy.stalled().await;

    other.deploy("web", manifests(&[config_map("a", "1")])).await;

    let hanging = proxy.requests().into_iter().filter(|request| request.outcome == Outcome::Held);
    assert_eq!(hanging.count(), 3);
}
