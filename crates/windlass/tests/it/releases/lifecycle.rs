//! A Release's life under the operator: its values, its names, and what pauses or queues it.

use serde_json::json;
use windlass_api::Reason;
use windlass_api::annotations::{PAUSE, PAUSE_ALL, ROLLBACK};
use windlass_cluster::Object;
use windlass_testkit::objects::*;
use windlass_testkit::script;

use super::steps::condition;
use crate::harness::{SANDBOX, TestEnv, resource};

#[tokio::test]
async fn a_release_is_installed_upgraded_rolled_back_and_uninstalled() {
    let env = TestEnv::shared().await;

    let release = env.deploy("web", manifests(&[config_map("a", "1")])).await;
    assert_eq!(condition(&release, "Ready")["reason"], "Installed");
    assert!(env.event(Reason::Installed).await.contains("as revision 1"));

    env.deploy("web", manifests(&[config_map("a", "2")])).await;
    env.annotate("Release", "web", ROLLBACK, "previous").await;
    assert_eq!(condition(&env.at_revision("web", 3).await, "Ready")["reason"], "RolledBack");
    assert_eq!(env.value_of("a").await, "1");

    env.uninstall("web").await;
    assert!(env.managed("ConfigMap").await.is_empty() && env.history("web").await.is_empty());
}

#[tokio::test]
async fn a_release_that_no_operator_has_seen_does_not_pass_for_current() {
    let env = TestEnv::idle(&SANDBOX).await;

    let release = env.release("web", manifests(&[])).await;

    assert_eq!(release["status"], json!({"observedGeneration": -1}));
}

#[tokio::test]
async fn values_come_from_all_their_sources_in_order_and_follow_changes() {
    let env = TestEnv::shared().await;
    let template = config_map(
        "out",
        "{{ .Values.a }} {{ .Values.b }} {{ .Values.c.d }} {{ .Values.e }} {{ .Values.f }}",
    )
    .to_string();
    env.publish("web", "1.0.0", &[("templates/out.yaml", &template), ("values.yaml", "f: default")]).await;
    let sources = json!([
        {"kind": "ConfigMap", "name": "base", "key": "key"},
        {"kind": "Secret", "name": "more"},
        {"kind": "Secret", "name": "more", "key": "token", "targetPath": "c.d"},
        {"kind": "Secret", "name": "later", "optional": true},
    ]);
    let spec = with(from_chart("web", json!("e: inline\nf: null")), json!({"valuesFrom": sources}));
    env.apply(config_map("base", "{a: base, b: base, e: base}")).await;

    let message = env.refused("web", spec, Reason::ValuesNotFound).await;
    env.apply(with(secret("more", "values.yaml", "b: more"), json!({"stringData": {"token": "x,y=1"}})))
        .await;
    env.ready("Release", "web").await;

    assert_eq!(message, format!("Secret {}/more does not exist", env.namespace));
    assert_eq!(env.value_of("out").await, "base more x,y=1 inline ");

    env.apply(secret("later", "values.yaml", "a: later")).await;
    env.at_revision("web", 2).await;
    assert!(env.value_of("out").await.starts_with("later "));
}

#[tokio::test]
async fn the_name_and_the_namespaces_can_be_chosen_and_not_changed() {
    let env = TestEnv::shared().await;
    let target = env.within(&format!("{}-target", env.namespace));
    let places = json!({"releaseName": "shop", "targetNamespace": target.namespace, "storageNamespace": env.namespace});
    let spec = with(manifests(&[config_map("a", "1")]), places);

    let message = env.refused("web", spec.clone(), Reason::ObjectRejected).await;
    env.deploy("web", with(spec, json!({"createNamespace": true}))).await;

    assert!(message.contains(&format!("namespaces \"{}\" not found", target.namespace)), "{message}");
    assert_eq!(target.get("ConfigMap", "a").await.annotation("meta.helm.sh/release-name"), Some("shop"));
    assert_eq!(env.history("shop").await, ["deployed"]);
    for field in ["releaseName", "targetNamespace", "storageNamespace"] {
        for value in [json!("other"), json!(null)] {
            let error = env.try_patch("Release", "web", json!({"spec": {field: value}})).await.unwrap_err();
            assert!(error.to_string().contains(&format!("{field} is immutable")), "{error}");
        }
    }
}

#[tokio::test]
async fn values_in_a_resource_render_as_the_same_file_would() {
    let env = TestEnv::shared().await;
    let template = config_map("out", "{{ .Values.timeout }} {{ kindOf .Values.timeout }}").to_string();
    env.publish("web", "1.0.0", &[("templates/out.yaml", &template)]).await;

    for values in [json!({"timeout": 21_600_000}), json!("timeout: 21600000")] {
        env.deploy("web", from_chart("web", values)).await;
        assert_eq!(env.value_of("out").await, "2.16e+07 float64");
    }
    assert_eq!(env.history("web").await, ["deployed"]);
    assert!(env.event(Reason::Caution).await.contains("timeout"));

    env.patch("Release", "web", json!({"spec": {"integers": true}})).await;
    env.at_revision("web", 2).await;
    assert_eq!(env.value_of("out").await, "21600000 float64");
}

#[tokio::test]
async fn one_write_pauses_a_namespace_or_everything() {
    let env = TestEnv::start().await;
    env.deploy("web", manifests(&[config_map("a", "start")])).await;

    for switch in [PAUSE, PAUSE_ALL] {
        let before = env.value_of("a").await;
        env.annotate("Namespace", &env.namespace, switch, "true").await;
        env.wait("Release", "web", |release| condition(release, "Suspended")["reason"] == "Paused").await;

        let message = env.refused("web", manifests(&[config_map("a", switch)]), Reason::Paused).await;
        assert!(message.ends_with(switch), "{message}");
        assert_eq!(env.value_of("a").await, before);

        env.annotate("Namespace", &env.namespace, switch, "false").await;
        env.ready("Release", "web").await;
        assert_eq!(env.value_of("a").await, switch);
    }
}

#[tokio::test]
async fn upgrades_beyond_the_cap_wait_for_a_rollout_slot() {
    let env = TestEnv::start_with(&["--max-upgrades", "1"]).await;
    for name in ["one", "two"] {
        env.deploy(name, manifests(&[config_map(name, "1")])).await;
    }
    let slow = scripted(deployment("slow", "v1"), script::HOLD, "");
    env.refused("one", manifests(&[slow]), Reason::Upgrading).await;

    env.refused("two", manifests(&[config_map("two", "2")]), Reason::Queued).await;
    env.deploy("installs-are-not-capped", manifests(&[])).await;
    assert_eq!(env.value_of("two").await, "1");

    env.let_run("slow").await;
    env.at_revision("two", 2).await;

    // An upgrade gives up its slot while it is suspended, and waits for another when it is resumed.
    let held = |name| manifests(&[scripted(deployment(name, "v2"), script::HOLD, "")]);
    env.refused("one", held("first"), Reason::Upgrading).await;
    env.suspend("one").await;
    env.refused("two", held("second"), Reason::Upgrading).await;
    env.resume("one").await;
    env.reason("Release", "one", Reason::Queued).await;
    for name in ["second", "first"] {
        env.let_run(name).await;
    }
    env.at_revision("one", 3).await;

    // A deletion that has to wait does not keep its slot.
    env.refused("one", manifests(&[never_ready(deployment("slow", "v2"))]), Reason::Upgrading).await;
    env.patch("Release", "installs-are-not-capped", json!({"spec": {"dependsOn": [{"name": "one"}]}})).await;
    env.delete("Release", "one").await;
    env.reason("Release", "one", Reason::DependantsRemain).await;
    env.deploy("two", manifests(&[config_map("two", "3")])).await;
}

#[tokio::test]
async fn releases_that_wait_hold_no_worker() {
    let env = TestEnv::start_with(&["--workers", "2"]).await;
    for index in 0..20 {
        let name = format!("stuck-{index}");
        env.release(&name, with(manifests(&[claim(&name, "no-such-class")]), json!({"timeout": "1h"}))).await;
    }
    env.wait("PersistentVolumeClaim", "stuck-19", |_| true).await;

    env.deploy("next", manifests(&[config_map("a", "1")])).await;

    let releases = env.list("Release", "").await;
    assert_eq!(releases.iter().filter(|release| condition(release, "Ready")["status"] == "True").count(), 1);
}

#[tokio::test]
async fn a_later_claim_to_a_name_writes_nothing_and_removes_nothing() {
    let env = TestEnv::shared().await;
    let claiming = |value| with(manifests(&[config_map("a", value)]), json!({"releaseName": "shop"}));
    env.deploy("first", claiming("first")).await;

    let message = env.refused("second", claiming("second"), Reason::NameConflict).await;
    env.uninstall("second").await;

    assert!(message.ends_with(&format!("Release {}/first", env.namespace)), "{message}");
    assert_eq!(env.value_of("a").await, "first");
    assert_eq!(env.history("shop").await, ["deployed"]);
}

#[tokio::test]
async fn names_that_are_too_long_for_helm_stay_distinct() {
    let env = TestEnv::shared().await;

    for end in ["a", "b"] {
        let name = format!("{}{end}", "long-".repeat(20));
        env.apply(resource("Release", &name, manifests(&[config_map(end, "1")]))).await;
        env.ready("Release", &name).await;
    }

    let release_secrets = env.list("Secret", "owner=helm").await;
    assert_eq!(release_secrets.iter().filter(|secret| secret.label("name").unwrap().len() <= 53).count(), 2);
}

#[tokio::test]
async fn a_null_in_the_values_survives_storage_and_clears_a_subcharts_default() {
    let env = TestEnv::shared().await;
    let template = config_map("out", "{{ keys .Values.probe | join `,` }}").to_string();
    let files = [
        ("charts/db/Chart.yaml", "apiVersion: v2\nname: db\nversion: 1.0.0"),
        ("charts/db/values.yaml", "probe: {httpGet: {port: 80}}"),
        ("charts/db/templates/out.yaml", &template),
    ];
    env.publish("web", "1.0.0", &files).await;
    let values = json!({"db": {"probe": {"httpGet": null, "exec": {"command": ["true"]}}}});

    for values in [values.clone(), json!(values.to_string())] {
        env.deploy("web", from_chart("web", values)).await;
        assert_eq!(env.value_of("out").await, "exec");
    }
    assert_eq!(env.stored_release("web", 1).await["config"], values);
}
