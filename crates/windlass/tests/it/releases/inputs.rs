//! The operator waits until all inputs have changed, and never treats a missing input as a request to delete.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_api::annotations::{APPLYING, INPUTS_STORED, PAUSE, RETRY, ROLLBACK};
use windlass_cluster::Object;
use windlass_testkit::objects::*;
use windlass_testkit::tools;

use super::steps::condition;
use crate::harness::{TestEnv, eventually, program, resource, succeed};

fn values(name: &str, text: &str) -> Value {
    object("v1", "ConfigMap", name, json!({"data": {"values.yaml": text}}))
}

/// A Release whose ConfigMap `out` has `prefix`, and the value `word` of the optional source `settings`.
fn showing(prefix: &str) -> Value {
    let out = config_map("out", &format!("{prefix}-{{{{ .Values.word }}}}"));
    let source = json!({"kind": "ConfigMap", "name": "settings", "optional": true});
    with(from_chart("any", json!({"objects": [out]})), json!({"valuesFrom": [source]}))
}

async fn env_with_settings() -> TestEnv<'static> {
    let env = TestEnv::start().await;
    env.publish("any", "1.0.0", &ANY).await;
    env.apply(values("settings", "word: one")).await;
    env.deploy("web", showing("a")).await;
    env
}

#[tokio::test]
async fn a_source_and_its_spec_make_one_revision_in_either_order() {
    let env = env_with_settings().await;

    env.apply(values("settings", "word: two")).await;
    env.says("waiting a few seconds").await;
    env.deploy("web", showing("b")).await;
    env.release("web", showing("c")).await;
    env.says("waiting a few seconds").await;
    env.apply(values("settings", "word: three")).await;

    env.wait("ConfigMap", "out", |out| out["data"]["key"] == "c-three").await;
    assert_eq!(env.ready("Release", "web").await["status"]["deployed"]["revision"], 3);
}

#[tokio::test]
async fn an_apply_that_has_not_finished_holds_the_release() {
    let env = env_with_settings().await;
    env.annotate("Release", "web", APPLYING, "now").await;
    env.apply(values("settings", "word: two")).await;

    env.reconcile("web").await;

    env.says("is storing its inputs").await;
    assert_eq!(env.value_of("out").await, "a-one");
}

#[tokio::test]
async fn a_vanished_source_holds_the_release_until_it_is_back_or_someone_retries() {
    let mut env = env_with_settings().await;
    env.stop().await;
    env.delete("ConfigMap", "settings").await;
    env.restart().await;

    env.reason("Release", "web", Reason::ValuesVanished).await;
    env.apply(values("settings", "word: one")).await;
    env.at_revision("web", 1).await;
    env.patch("ConfigMap", "settings", json!({"data": null})).await;
    env.reason("Release", "web", Reason::ValuesVanished).await;
    assert_eq!(env.value_of("out").await, "a-one");
    env.annotate("Release", "web", RETRY, "now").await;

    env.at_revision("web", 2).await;
    assert_eq!(env.value_of("out").await, "a-");
}

#[tokio::test]
async fn nothing_is_upgraded_in_a_namespace_that_is_being_deleted() {
    let env = TestEnv::shared().await;
    let target = format!("{}-target", env.namespace);
    let spec = |value| {
        with(
            manifests(&[config_map("a", value)]),
            json!({"targetNamespace": target, "createNamespace": true}),
        )
    };
    env.deploy("web", spec("1")).await;
    env.annotate("Namespace", &env.namespace, PAUSE, "true").await;
    env.wait("Release", "web", |release| condition(release, "Suspended")["status"] == "True").await;
    env.release("web", spec("2")).await;

    // The operator learns of both changes from one watch, so it cannot see the pause end before the deletion begins.
    env.delete("Namespace", &env.namespace).await;
    let resumed = json!({"metadata": {"annotations": {PAUSE: "false"}}});
    env.patch("Namespace", &env.namespace, resumed).await;

    // After five seconds the namespace controller deletes the Release, which on a busy machine may come first.
    let is_over = |release: Value| {
        release.is_terminating() || condition(&release, "Ready").text("/message").contains("is being deleted")
    };
    eventually(async || {
        env.find("Release", "web")
            .await
            .is_none_or(is_over)
            .then_some(())
            .ok_or("it is not paused".to_owned())
    })
    .await;
    assert!(env.within(&target).find("Secret", &release_secret_name("web", 2)).await.is_none());
}

#[tokio::test]
async fn a_deleted_release_secret_is_written_again_and_nothing_is_installed() {
    let env = TestEnv::shared().await;
    env.deploy(
        "web",
        manifests(&[config_map("a", "1"), hook(job("seed", "v1"), "post-install,post-upgrade")]),
    )
    .await;
    let seed = env.get("Job", "seed").await;

    env.delete("Secret", &release_secret_name("web", 1)).await;

    env.reason("Release", "web", Reason::TakenOver).await;
    assert_eq!(env.history("web").await, ["deployed"]);
    env.still_has(&[seed]).await;
}

#[tokio::test]
async fn a_deleted_release_secret_that_no_render_can_replace_waits_for_a_retry() {
    let mut env = TestEnv::start().await;
    env.publish("any", "1.0.0", &ANY).await;
    let objects = json!({"objects": [generated("login"), hook(job("seed", "v1"), "post-install")]});
    env.deploy("web", from_chart("any", objects)).await;
    let [login, seed] = [env.get("Secret", "login").await, env.get("Job", "seed").await];

    env.delete("Secret", &release_secret_name("web", 1)).await;
    env.reason("Release", "web", Reason::RecordsMissing).await;
    env.restart().await;
    let refresh = format!("{INPUTS_STORED}now");
    env.annotate("Release", "web", RETRY, &refresh).await;
    env.wait("Release", "web", |release| release["status"]["handled"]["retry"] == refresh).await;
    assert_eq!(env.get("Secret", "login").await["data"], login["data"]);
    env.annotate("Release", "web", RETRY, "now").await;

    assert_eq!(condition(&env.at_revision("web", 2).await, "Ready")["reason"], "Upgraded");
    env.still_has(&[seed]).await;
}

#[tokio::test]
async fn a_release_secret_that_is_deleted_after_a_failed_upgrade_waits_for_a_retry_too() {
    let env = TestEnv::shared().await;
    env.publish("any", "1.0.0", &ANY).await;
    let spec = |workload| from_chart("any", json!({"objects": [generated("login"), workload]}));
    env.deploy("web", spec(deployment("web", "v1"))).await;
    env.release("web", spec(doomed(deployment("web", "v2")))).await;
    env.says("was rolled back").await;
    let login = env.get("Secret", "login").await;

    for revision in 1..=3 {
        env.delete("Secret", &release_secret_name("web", revision)).await;
    }

    env.reason("Release", "web", Reason::RecordsMissing).await;
    assert_eq!(env.get("Secret", "login").await["data"], login["data"]);
    assert!(env.history("web").await.is_empty());
}

#[tokio::test]
async fn a_null_that_kubectl_has_dropped_stops_the_release_if_it_would_have_removed_a_default() {
    let env = TestEnv::shared().await;
    let out = config_map("out", "{{ .Values.probe.http }}:{{ .Values.probe.tcp }}").to_string();
    let defaults = "{probe: {http: /health, tcp: 80}, labels: {}, runAsUser: 0}";
    env.publish("probed", "1.0.0", &[("values.yaml", defaults), ("templates/out.yaml", &out)]).await;
    let apply = |values: Value, flags: &[&str]| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, resource("Release", "web", from_chart("probed", values)).to_string()).unwrap();
        let mut kubectl = program(&tools::kubectl().unwrap(), env.sandbox.kubeconfig());
        succeed(kubectl.args(["apply", "-n", &env.namespace, "-f"]).arg(file.path()).args(flags));
    };
    apply(json!({"probe": {"tcp": 81}, "labels": null, "unknown": null}), &[]);
    env.at_revision("web", 1).await;
    apply(json!({"probe": {"tcp": 81}, "runAsUser": null}), &[]);
    env.says("spec.values.runAsUser is null").await;
    let values = json!({"probe": {"http": null, "tcp": 82}});

    apply(values.clone(), &[]);

    env.says("spec.values.probe.http is null").await;
    env.reason("Release", "web", Reason::InvalidValues).await;
    apply(values, &["--server-side"]);
    env.at_revision("web", 2).await;
    assert_eq!(env.value_of("out").await, ":82");
}

#[tokio::test]
async fn a_release_with_no_version_keeps_to_its_major_version_also_when_it_is_adopted() {
    let env = TestEnv::shared().await;
    env.publish("any", "1.0.0", &ANY).await;
    let spec = from_chart("any", json!({"objects": [config_map("a", "1")]}));
    env.deploy("web", with(spec.clone(), json!({"deletionPolicy": "Orphan"}))).await;
    env.publish("any", "2.0.0", &ANY).await;
    env.publish("any", "1.1.0", &ANY).await;

    assert_eq!(env.at_revision("web", 2).await["status"]["deployed"]["version"], "1.1.0");
    assert!(env.event(Reason::NewMajorVersion).await.contains("has any 2.0.0"));
    env.uninstall("web").await;
    assert_eq!(env.deploy("web", spec.clone()).await["status"]["deployed"]["version"], "1.1.0");

    let release = env.deploy("web", with(spec.clone(), json!({"chart": {"version": "*"}}))).await;
    assert_eq!(release["status"]["deployed"]["version"], "2.0.0");
    assert!(condition(&release, "Held").is_null());

    // A rollback to an earlier major version stays, as any other does.
    env.deploy("web", spec).await;
    env.annotate("Release", "web", ROLLBACK, "2").await;
    env.at_revision("web", 4).await;
    assert_eq!(condition(&env.reconcile("web").await, "Ready")["reason"], "RolledBack");
}
