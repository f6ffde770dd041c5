//! A Release's life under the operator: its values, its names, and what pauses or queues it.

use serde_json::json;
use windlass_api::Reason;
use windlass_api::annotations::{PAUSE, PAUSE_ALL, ROLLBACK};
use windlass_cluster::Object;
use windlass_testkit::objects::*;
use windlass_testkit::script;

use super::steps::condition;
use crate::harness::{Lab, SANDBOX, resource};

#[tokio::test]
async fn a_release_is_installed_upgraded_rolled_back_and_uninstalled() {
    let lab = Lab::start().await;

    let release = lab.deploy("web", manifests(&[config_map("a", "1")])).await;
    assert_eq!(condition(&release, "Ready")["reason"], "Installed");
    assert!(lab.event(Reason::Installed).await.contains("as revision 1"));

    lab.deploy("web", manifests(&[config_map("a", "2")])).await;
    lab.annotate("Release", "web", ROLLBACK, "previous").await;
    assert_eq!(condition(&lab.at_revision("web", 3).await, "Ready")["reason"], "RolledBack");
    assert_eq!(lab.value_of("a").await, "1");

    lab.uninstall("web").await;
    assert!(lab.managed("ConfigMap").await.is_empty() && lab.history("web").await.is_empty());
}

#[tokio::test]
async fn a_release_that_no_operator_has_seen_does_not_pass_for_current() {
    let lab = Lab::idle(&SANDBOX).await;

    let release = lab.release("web", manifests(&[])).await;

    assert_eq!(release["status"], json!({"observedGeneration": -1}));
}

#[tokio::test]
async fn values_come_from_all_their_sources_in_order_and_follow_changes() {
    let lab = Lab::start().await;
    let template = config_map(
        "out",
        "{{ .Values.a }} {{ .Values.b }} {{ .Values.c.d }} {{ .Values.e }} {{ .Values.f }}",
    )
    .to_string();
    lab.publish("web", "1.0.0", &[("templates/out.yaml", &template), ("values.yaml", "f: default")]).await;
    let sources = json!([
        {"kind": "ConfigMap", "name": "base", "key": "key"},
        {"kind": "Secret", "name": "more"},
        {"kind": "Secret", "name": "more", "key": "token", "targetPath": "c.d"},
        {"kind": "Secret", "name": "later", "optional": true},
    ]);
    let spec = with(from_chart("web", json!("e: inline\nf: null")), json!({"valuesFrom": sources}));
    lab.apply(config_map("base", "{a: base, b: base, e: base}")).await;

    let message = lab.refused("web", spec, Reason::ValuesNotFound).await;
    lab.apply(with(secret("more", "values.yaml", "b: more"), json!({"stringData": {"token": "x,y=1"}})))
        .await;
    lab.ready("Release", "web").await;

    assert_eq!(message, format!("Secret {}/more does not exist", lab.namespace));
    assert_eq!(lab.value_of("out").await, "base more x,y=1 inline ");

    lab.apply(secret("later", "values.yaml", "a: later")).await;
    lab.at_revision("web", 2).await;
    assert!(lab.value_of("out").await.starts_with("later "));
}

#[tokio::test]
async fn the_name_and_the_namespaces_can_be_chosen_and_not_changed() {
    let lab = Lab::start().await;
    let target = lab.within(&format!("{}-target", lab.namespace));
    let places = json!({"releaseName": "shop", "targetNamespace": target.namespace, "storageNamespace": lab.namespace});
    let spec = with(manifests(&[config_map("a", "1")]), places);

    let message = lab.refused("web", spec.clone(), Reason::ObjectRejected).await;
    lab.deploy("web", with(spec, json!({"createNamespace": true}))).await;

    assert!(message.contains(&format!("namespaces \"{}\" not found", target.namespace)), "{message}");
    assert_eq!(target.get("ConfigMap", "a").await.annotation("meta.helm.sh/release-name"), Some("shop"));
    assert_eq!(lab.history("shop").await, ["deployed"]);
    for field in ["releaseName", "targetNamespace", "storageNamespace"] {
        for value in [json!("other"), json!(null)] {
            let error = lab.try_patch("Release", "web", json!({"spec": {field: value}})).await.unwrap_err();
            assert!(error.to_string().contains(&format!("{field} is immutable")), "{error}");
        }
    }
}

#[tokio::test]
async fn values_in_a_resource_render_as_the_same_file_would() {
    let lab = Lab::start().await;
    let template = config_map("out", "{{ .Values.timeout }} {{ kindOf .Values.timeout }}").to_string();
    lab.publish("web", "1.0.0", &[("templates/out.yaml", &template)]).await;

    for values in [json!({"timeout": 21_600_000}), json!("timeout: 21600000")] {
        lab.deploy("web", from_chart("web", values)).await;
        assert_eq!(lab.value_of("out").await, "2.16e+07 float64");
    }
    assert_eq!(lab.history("web").await, ["deployed"]);
    assert!(lab.event(Reason::Caution).await.contains("timeout"));

    lab.patch("Release", "web", json!({"spec": {"integers": true}})).await;
    lab.at_revision("web", 2).await;
    assert_eq!(lab.value_of("out").await, "21600000 float64");
}

#[tokio::test]
async fn one_write_pauses_a_namespace_or_everything() {
    let lab = Lab::start().await;
    lab.deploy("web", manifests(&[config_map("a", "start")])).await;

    for switch in [PAUSE, PAUSE_ALL] {
        let before = lab.value_of("a").await;
        lab.annotate("Namespace", &lab.namespace, switch, "true").await;
        lab.wait("Release", "web", |release| condition(release, "Suspended")["reason"] == "Paused").await;

        let message = lab.refused("web", manifests(&[config_map("a", switch)]), Reason::Paused).await;
        assert!(message.ends_with(switch), "{message}");
        assert_eq!(lab.value_of("a").await, before);

        lab.annotate("Namespace", &lab.namespace, switch, "false").await;
        lab.ready("Release", "web").await;
        assert_eq!(lab.value_of("a").await, switch);
    }
}

#[tokio::test]
async fn upgrades_beyond_the_cap_wait_for_a_rollout_slot() {
    let lab = Lab::start_with(&["--max-upgrades", "1"]).await;
    for name in ["one", "two"] {
        lab.deploy(name, manifests(&[config_map(name, "1")])).await;
    }
    let slow = scripted(deployment("slow", "v1"), script::HOLD, "");
    lab.refused("one", manifests(&[slow]), Reason::Upgrading).await;

    lab.refused("two", manifests(&[config_map("two", "2")]), Reason::Queued).await;
    lab.deploy("installs-are-not-capped", manifests(&[])).await;
    assert_eq!(lab.value_of("two").await, "1");

    lab.let_run("slow").await;
    lab.at_revision("two", 2).await;

    // A deletion that has to wait does not keep its slot.
    lab.refused("one", manifests(&[never_ready(deployment("slow", "v2"))]), Reason::Upgrading).await;
    lab.patch("Release", "installs-are-not-capped", json!({"spec": {"dependsOn": [{"name": "one"}]}})).await;
    lab.delete("Release", "one").await;
    lab.reason("Release", "one", Reason::DependantsRemain).await;
    lab.deploy("two", manifests(&[config_map("two", "3")])).await;
}

#[tokio::test]
async fn releases_that_wait_hold_no_worker() {
    let lab = Lab::start_with(&["--workers", "2"]).await;
    for index in 0..20 {
        let name = format!("stuck-{index}");
        lab.release(&name, with(manifests(&[claim(&name, "no-such-class")]), json!({"timeout": "1h"}))).await;
    }
    lab.wait("PersistentVolumeClaim", "stuck-19", |_| true).await;

    lab.deploy("next", manifests(&[config_map("a", "1")])).await;

    let releases = lab.list("Release", "").await;
    assert_eq!(releases.iter().filter(|release| condition(release, "Ready")["status"] == "True").count(), 1);
}

#[tokio::test]
async fn a_later_claim_to_a_name_writes_nothing_and_removes_nothing() {
    let lab = Lab::start().await;
    let claiming = |value| with(manifests(&[config_map("a", value)]), json!({"releaseName": "shop"}));
    lab.deploy("first", claiming("first")).await;

    let message = lab.refused("second", claiming("second"), Reason::NameConflict).await;
    lab.uninstall("second").await;

    assert!(message.ends_with(&format!("Release {}/first", lab.namespace)), "{message}");
    assert_eq!(lab.value_of("a").await, "first");
    assert_eq!(lab.history("shop").await, ["deployed"]);
}

#[tokio::test]
async fn names_that_are_too_long_for_helm_stay_distinct() {
    let lab = Lab::start().await;

    for end in ["a", "b"] {
        let name = format!("{}{end}", "long-".repeat(20));
        lab.apply(resource("Release", &name, manifests(&[config_map(end, "1")]))).await;
        lab.ready("Release", &name).await;
    }

    let records = lab.list("Secret", "owner=helm").await;
    assert_eq!(records.iter().filter(|record| record.label("name").unwrap().len() <= 53).count(), 2);
}

#[tokio::test]
async fn a_null_in_the_values_survives_storage_and_clears_a_subcharts_default() {
    let lab = Lab::start().await;
    let template = config_map("out", "{{ keys .Values.probe | join `,` }}").to_string();
    let files = [
        ("charts/db/Chart.yaml", "apiVersion: v2\nname: db\nversion: 1.0.0"),
        ("charts/db/values.yaml", "probe: {httpGet: {port: 80}}"),
        ("charts/db/templates/out.yaml", &template),
    ];
    lab.publish("web", "1.0.0", &files).await;
    let values = json!({"db": {"probe": {"httpGet": null, "exec": {"command": ["true"]}}}});

    for values in [values.clone(), json!(values.to_string())] {
        lab.deploy("web", from_chart("web", values)).await;
        assert_eq!(lab.value_of("out").await, "exec");
    }
    assert_eq!(lab.record("web", 1).await["config"], values);
}
