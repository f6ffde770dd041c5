//! Input that cannot be used names its cause, changes nothing, and clears once it is corrected.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_api::annotations::SYNC;
use windlass_testkit::objects::*;

use super::steps::condition;
use crate::harness::{TestEnv, chart, resource};

async fn assert_untouched(env: &TestEnv<'_>) {
    assert!(env.managed("ConfigMap").await.is_empty() && env.history("web").await.is_empty());
}

async fn publish_working(env: &TestEnv<'_>, name: &str, version: &str) {
    env.publish(name, version, &[("templates/a.yaml", &config_map("a", "1").to_string())]).await;
}

#[tokio::test]
async fn an_unknown_chart_and_an_unmet_version_clear_when_published() {
    let env = TestEnv::shared().await;
    publish_working(&env, "other", "1.0.0").await;
    let spec = with(from_chart("web", Value::Null), json!({"chart": {"version": "2.x"}}));

    let message = env.refused("web", spec, Reason::ChartNotFound).await;
    assert!(message.contains("web"), "{message}");

    publish_working(&env, "web", "1.0.0").await;
    let message = env.reason("Release", "web", Reason::VersionNotFound).await;
    assert!(message.contains("2.x"), "{message}");
    assert_untouched(&env).await;

    publish_working(&env, "web", "2.1.0").await;
    assert_eq!(env.ready("Release", "web").await["status"]["deployed"]["version"], "2.1.0");
}

#[tokio::test]
async fn an_unreachable_repository_clears_when_it_is_back() {
    let env = TestEnv::shared().await;
    let server = env.charts().await;
    server.add(chart("web", "1.0.0", &[("templates/a.yaml", &config_map("a", "1").to_string())])).unwrap();
    server.set_reachable(false).unwrap();
    env.apply(resource("Repository", "charts", json!({"url": server.url()}))).await;

    let message = env.refused("web", from_chart("web", Value::Null), Reason::Unreachable).await;
    assert!(message.contains("Repository") && message.contains("refused"), "{message}");
    assert_untouched(&env).await;

    server.set_reachable(true).unwrap();
    env.ready("Release", "web").await;
    assert!(env.get("Repository", "charts").await["metadata"]["annotations"][SYNC].is_null());
}

#[tokio::test]
async fn a_template_error_names_its_line_and_waits_for_new_input() {
    let env = TestEnv::shared().await;
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Values.map.name }}\n";
    env.publish("web", "1.0.0", &[("templates/a.yaml", template)]).await;

    let message = env.refused("web", from_chart("web", Value::Null), Reason::RenderFailed).await;

    assert!(message.contains("web/templates/a.yaml:4") && message.contains(".Values.map"), "{message}");
    let release = env.get("Release", "web").await;
    assert_eq!(condition(&release, "Stalled")["status"], "True");
    assert!(release["status"]["failure"]["nextAttempt"].is_null());
    assert_untouched(&env).await;

    let release = env.deploy("web", from_chart("web", json!({"map": {"name": "a"}}))).await;
    assert!(release["status"]["failure"].is_null() && condition(&release, "Stalled").is_null());
}

#[tokio::test]
async fn each_kind_of_bad_yaml_is_named_and_nothing_is_applied() {
    let env = TestEnv::shared().await;
    let good = config_map("a", "1");
    let beside = |bad: Value| manifests(&[good.clone(), bad]);
    let cases = [
        (json!({"manifests": format!("{good}\n---\nkind: a: b")}), Reason::InvalidManifest, "line 3"),
        (beside(json!({"metadata": {"name": "b"}})), Reason::InvalidManifest, "has no kind"),
        (beside(json!({"apiVersion": "v1", "kind": "ConfigMap"})), Reason::InvalidManifest, "metadata.name"),
        (
            beside(object("example.com/v1", "Gadget", "b", json!({}))),
            Reason::KindNotServed,
            "Gadget in example.com/v1",
        ),
        (
            beside(with(deployment("b", "v1"), json!({"spec": {"replicsa": 2}}))),
            Reason::ObjectRejected,
            "replicsa",
        ),
        (beside(config_map("Not_A_Name", "1")), Reason::ObjectRejected, "Not_A_Name"),
        (with(beside(good.clone()), json!({"values": "a: ["})), Reason::InvalidValues, "spec.values"),
        (with(beside(good.clone()), json!({"values": [1]})), Reason::InvalidValues, "mapping"),
        (with(beside(good.clone()), json!({"patches": [{"patch": "[]"}]})), Reason::InvalidPatch, "patch 1"),
    ];

    for (spec, reason, cause) in cases {
        let message = env.refused("web", spec, reason).await;
        assert!(message.contains(cause), "{message}");
        assert_untouched(&env).await;
    }
    env.deploy("web", manifests(&[good])).await;
}

#[tokio::test]
async fn what_is_deployed_is_still_repaired_while_new_input_is_bad() {
    let env = TestEnv::shared().await;
    env.deploy("web", manifests(&[config_map("a", "1")])).await;
    env.refused("web", json!({"manifests": "kind: ["}), Reason::InvalidManifest).await;

    env.delete("ConfigMap", "a").await;

    env.wait("ConfigMap", "a", |live| live["data"]["key"] == "1").await;
    env.deploy("web", manifests(&[config_map("a", "1")])).await;
    assert_eq!(env.history("web").await, ["deployed"]);
}
