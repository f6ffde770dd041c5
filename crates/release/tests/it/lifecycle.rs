//! Installing, upgrading, rolling back and uninstalling.

use serde_json::json;
use windlass_api::Reason;
use windlass_cluster::Object;
use windlass_testkit::objects::*;

use crate::harness::Lab;

#[tokio::test]
async fn plain_yaml_is_installed_upgraded_pruned_and_uninstalled() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");

    let outcome = web
        .deploy(manifests(&[deployment("web", "v1"), config_map("old", "1"), kept(config_map("kept", "1"))]))
        .await;

    assert_eq!(outcome.reason, Reason::Installed);
    assert_eq!(lab.get("Deployment", "web").await["status"]["readyReplicas"], 1);
    assert!(outcome.message.contains("as revision 1"));

    web.deploy(manifests(&[deployment("web", "v2"), config_map("new", "1")])).await;

    assert_eq!(image_of(&lab.get("Deployment", "web").await), "v2");
    assert_eq!(lab.managed("ConfigMap").await, ["kept", "new"]);
    assert_eq!(lab.history("web").await, ["superseded", "deployed"]);

    web.uninstall().await;

    assert_eq!(lab.managed("ConfigMap").await, ["kept"]);
    assert!(lab.managed("Deployment").await.is_empty() && lab.history("web").await.is_empty());
}

#[tokio::test]
async fn yaml_with_a_bom_and_crlf_installs() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let text = "\u{feff}apiVersion: v1\r\nkind: ConfigMap\r\nmetadata:\r\n  name: a\r\n\
                data:\r\n  key: |\r\n    line\r\n";

    web.deploy(json!({"manifests": text})).await;

    assert_eq!(lab.value_of("a").await, "line\n");
}

#[tokio::test]
async fn patches_and_the_helm_dialect_are_inputs() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    lab.publish("any", "1.0.0", &ANY);
    let objects = [deployment("web", "v1"), config_map("helm", "{{ .Capabilities.HelmVersion.Version }}")];
    let spec = from_chart("any", json!({"objects": objects}));
    web.deploy(spec.clone()).await;
    assert!(lab.value_of("helm").await.starts_with("v4."));
    let patches = json!([
        {"patch": "kind: Deployment\nmetadata: {name: web}\n\
                   spec: {template: {spec: {containers: [{name: main, args: [-v]}]}}}"},
        {"target": {"kind": "Deployment"}, "patch": "[{op: replace, path: /spec/replicas, value: 2}]"},
    ]);

    web.deploy(with(spec, json!({"patches": patches, "helm": 3}))).await;

    let live = lab.get("Deployment", "web").await;
    assert_eq!((image_of(&live), live.text("/spec/template/spec/containers/0/args/0")), ("v1", "-v"));
    assert_eq!(live["spec"]["replicas"], 2);
    assert!(lab.value_of("helm").await.starts_with("v3."));
    assert!(lab.stored_release("web", 2).await.text("/manifest").contains("replicas: 2"));
}

#[tokio::test]
async fn a_rollback_holds_until_the_inputs_change() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    for value in ["1", "2"] {
        web.deploy(manifests(&[config_map("a", value)])).await;
    }

    web.roll_back("previous");
    let outcome = web.until_revision(3).await;
    web.restart();
    web.retry().await;

    assert_eq!(outcome.reason, Reason::RolledBack);
    assert_eq!((lab.value_of("a").await, lab.history("web").await.len()), ("1".into(), 3));

    web.roll_back("9");
    assert_eq!(
        web.until_event(Reason::RollbackRefused).await,
        "cannot roll back: revision 9 is not in status.history"
    );
    web.roll_back("2@again");
    web.until_revision(4).await;
    assert_eq!(lab.value_of("a").await, "2");

    web.deploy(with(manifests(&[config_map("a", "3")]), json!({"historyLimit": 2}))).await;
    assert_eq!(lab.value_of("a").await, "3");
    assert_eq!(lab.history("web").await, ["superseded", "deployed"]);
}

#[tokio::test]
async fn without_waiting_a_release_is_ready_once_applied() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");

    web.deploy(with(manifests(&[never_ready(deployment("web", "v1"))]), json!({"wait": false}))).await;

    assert!(lab.get("Deployment", "web").await["status"]["readyReplicas"].is_null());
}

#[tokio::test]
async fn a_repeated_variable_warns_and_survives_its_correction() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let with_env = |values: &[&str]| {
        let mut workload = deployment("web", "v1");
        workload["spec"]["template"]["spec"]["containers"][0]["env"] =
            values.iter().map(|value| json!({"name": "MODE", "value": value})).collect();
        manifests(&[workload])
    };

    for values in [&["first", "last"][..], &["last"]] {
        web.deploy(with_env(values)).await;
        let live = lab.get("Deployment", "web").await;
        assert_eq!(
            live.items("/spec/template/spec/containers/0/env"),
            [json!({"name": "MODE", "value": "last"})]
        );
    }
    assert!(web.event(Reason::Caution).contains("sets the variable MODE twice"));
}

#[tokio::test]
async fn a_rollback_still_keeps_the_spec_out_after_a_failed_upgrade_has_restored_it() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let version = |value| manifests(&[config_map("a", value)]);
    web.deploy(version("1")).await;
    web.deploy(version("2")).await;
    web.roll_back("1");
    web.until_revision(3).await;
    web.apply(manifests(&[doomed(deployment("web", "v1"))]));
    web.until_message("was rolled back to revision 3").await;

    web.deploy(version("2")).await;
    assert!(web.state().is_rolled_back());

    web.roll_back("spec");
    web.until_revision(6).await;
    assert_eq!((lab.value_of("a").await, web.state().is_rolled_back()), ("2".to_owned(), false));
}
