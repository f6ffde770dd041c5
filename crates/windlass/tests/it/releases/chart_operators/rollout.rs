//! A new chart version, a few instances at a time.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_cluster::Object;
use windlass_testkit::script;

use crate::harness::Lab;
use crate::releases::objects::{config_map, deployment, hook, job, scripted};

const NAMES: [&str; 4] = ["a", "b", "c", "d"];

impl Lab<'_> {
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

    async fn with_four_apps(at_once: u8) -> Lab<'static> {
        let lab = Lab::with_kinds().await;
        lab.publish_app("1.0.0", &Value::Null).await;
        let test_kind = lab.test_kind("App");
        test_kind
            .serve(json!({"chart": {"name": "app", "version": "*"}, "rollout": {"maxAtOnce": at_once}}))
            .await;
        for name in NAMES {
            test_kind.deploy(name, json!({"name": name, "text": "old"})).await;
        }
        test_kind.counts(json!({"total": 4, "ready": 4})).await;
        lab
    }
}

#[tokio::test]
async fn a_new_version_reaches_a_few_at_a_time_and_carries_on_after_a_restart() {
    let mut lab = Lab::with_four_apps(2).await;
    let held = scripted(job("{{ .Values.name }}", "migrate"), script::HOLD, "true");

    lab.publish_app("2.0.0", &hook(held, "post-upgrade")).await;

    lab.pod_of("a").await;
    lab.pod_of("b").await;
    lab.restart().await;
    let test_kind = lab.test_kind("App");
    test_kind.deploy("d", json!({"name": "d", "text": "new"})).await;
    test_kind.counts(json!({"total": 4, "ready": 2, "progressing": 2, "outdated": 2})).await;
    assert_eq!(lab.pages().await, ["2.0.0 old", "2.0.0 old", "1.0.0 old", "1.0.0 new"]);

    for name in NAMES {
        lab.let_run(name).await;
    }
    test_kind.counts(json!({"total": 4, "ready": 4})).await;
    assert!(test_kind.says(Reason::Serving).await.ends_with("app 2.0.0"));
    lab.wait("ChartOperator", &test_kind.name, |operator| operator.items("/status/editions").len() == 1)
        .await;
}

#[tokio::test]
async fn a_failure_halts_the_rollout_until_a_version_that_works_comes() {
    let mut lab = Lab::with_four_apps(1).await;
    let breaks_b = "{{ if eq .Values.name `b` }}invalid-image-name{{ else }}none{{ end }}";
    let workload = scripted(
        deployment("{{ .Values.name }}", "app"),
        &format!("{{{{ if eq .Values.name `b` }}}}{}{{{{ else }}}}other{{{{ end }}}}", script::OUTCOME),
        breaks_b,
    );

    lab.publish_app("2.0.0", &workload).await;

    assert!(
        lab.test_kind("App")
            .says(Reason::RolloutHalted)
            .await
            .contains(&format!("app 2.0.0 has failed on {}/b", lab.namespace))
    );
    lab.reason(&lab.test_kind("App").kind, "b", Reason::WorkloadFailed).await;
    lab.restart().await;
    let test_kind = lab.test_kind("App");
    test_kind.deploy("d", json!({"name": "d", "text": "new"})).await;
    test_kind.counts(json!({"total": 4, "ready": 3, "failed": 1, "outdated": 2})).await;
    assert_eq!(lab.pages().await, ["2.0.0 old", "1.0.0 old", "1.0.0 old", "1.0.0 new"]);

    lab.publish_app("2.0.1", &Value::Null).await;
    test_kind.counts(json!({"total": 4, "ready": 4})).await;
    assert_eq!(lab.pages().await, ["2.0.1 old", "2.0.1 old", "2.0.1 old", "2.0.1 new"]);
}
