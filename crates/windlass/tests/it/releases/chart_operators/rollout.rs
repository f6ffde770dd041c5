//! A new chart version, a few instances at a time.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_cluster::Object;
use windlass_testkit::ProxyAction;
use windlass_testkit::objects::{config_map, deployment, hook, job, scripted};
use windlass_testkit::script;

use crate::harness::{LISTEN, TestEnv};

const NAMES: [&str; 4] = ["a", "b", "c", "d"];

impl TestEnv<'_> {
    async fn publish_app(&self, version: &str, more: &Value) {
        let page = config_map("{{ .Values.name }}", "{{ .Chart.Version }} {{ .Values.text }}");
        self.publish(
            "app",
            version,
            &[("templates/page.yaml", &page.to_string()), ("templates/more.yaml", &more.to_string())],
        )
        .await;
    }

    async fn pages(&self) -> Vec<String> {
        futures::future::join_all(NAMES.map(|name| self.value_of(name))).await
    }

    async fn with_four_apps(at_once: u8) -> TestEnv<'static> {
        let env = TestEnv::with_kinds().await;
        env.publish_app("1.0.0", &Value::Null).await;
        let test_kind = env.test_kind("App");
        test_kind
            .serve(json!({"chart": {"name": "app", "version": "*"}, "rollout": {"maxAtOnce": at_once}}))
            .await;
        for name in NAMES {
            test_kind.deploy(name, json!({"name": name, "text": "old"})).await;
        }
        test_kind.counts(json!({"total": 4, "ready": 4})).await;
        env
    }
}

#[tokio::test]
async fn a_new_version_reaches_a_few_at_a_time_and_carries_on_after_a_restart() {
    let mut env = TestEnv::with_four_apps(2).await;
    let held = scripted(job("{{ .Values.name }}", "migrate"), script::HOLD, "true");

    env.publish_app("2.0.0", &hook(held, "post-upgrade")).await;

    env.pod_of("a").await;
    env.pod_of("b").await;
    env.restart().await;
    let test_kind = env.test_kind("App");
    test_kind.deploy("d", json!({"name": "d", "text": "new"})).await;
    test_kind.counts(json!({"total": 4, "ready": 2, "progressing": 2, "outdated": 2})).await;
    assert_eq!(env.pages().await, ["2.0.0 old", "2.0.0 old", "1.0.0 old", "1.0.0 new"]);

    for name in NAMES {
        env.let_run(name).await;
    }
    test_kind.counts(json!({"total": 4, "ready": 4})).await;
    assert!(test_kind.says(Reason::Serving).await.ends_with("app 2.0.0"));
    env.wait("ChartOperator", &test_kind.name, |operator| operator.items("/status/editions").len() == 1)
        .await;
}

#[tokio::test]
async fn a_failure_halts_the_rollout_until_a_version_that_works_comes() {
    let mut env = TestEnv::with_four_apps(1).await;
    let breaks_b = "{{ if eq .Values.name `b` }}invalid-image-name{{ else }}none{{ end }}";
    let workload = scripted(
        deployment("{{ .Values.name }}", "app"),
        &format!("{{{{ if eq .Values.name `b` }}}}{}{{{{ else }}}}other{{{{ end }}}}", script::OUTCOME),
        breaks_b,
    );

    env.publish_app("2.0.0", &workload).await;

    assert!(
        env.test_kind("App")
            .says(Reason::RolloutHalted)
            .await
            .contains(&format!("app 2.0.0 has failed on {}/b", env.namespace))
    );
    env.reason(&env.test_kind("App").kind, "b", Reason::WorkloadFailed).await;
    env.restart().await;
    let test_kind = env.test_kind("App");
    test_kind.deploy("d", json!({"name": "d", "text": "new"})).await;
    test_kind.counts(json!({"total": 4, "ready": 3, "failed": 1, "outdated": 2})).await;
    assert_eq!(env.pages().await, ["2.0.0 old", "1.0.0 old", "1.0.0 old", "1.0.0 new"]);

    env.publish_app("2.0.1", &Value::Null).await;
    test_kind.counts(json!({"total": 4, "ready": 4})).await;
    assert_eq!(env.pages().await, ["2.0.1 old", "2.0.1 old", "2.0.1 old", "2.0.1 new"]);
}

#[tokio::test]
async fn instances_share_the_workers_of_releases() {
    let (env, proxy) = TestEnv::behind_proxy(&[&LISTEN[..], &["--workers", "1"]].concat()).await;
    env.prepare_kinds().await;
    let kind = env.test_kind("Cache");
    kind.serve(json!({})).await;
    proxy.set_rule(|request| {
        if request.impersonated_user.is_some() { ProxyAction::Hold } else { ProxyAction::Forward }
    });
    env.release("busy", json!({"manifests": ""})).await;
    proxy.stalled().await;

    env.apply(kind.instance("one", json!({}))).await;

    env.operator.shows(&format!(r#"windlass_queue_depth{{kind="{}.{}"}} 1"#, kind.kind, kind.group())).await;
}
