//! Each mistake gets its cause and a hint, and stores nothing.

use insta::assert_snapshot;
use serde_json::json;

use super::{Shell, config_map, plain, release, with_store_chart};
use crate::harness::{SANDBOX, TestEnv, resource};

#[tokio::test]
async fn a_mistyped_name_suggests_the_nearest() {
    let (env, mut shell) = with_store_chart().await;
    shell.write("web.yaml", &[plain("frontend", "1", json!({}))]);
    shell.quietly("windlass apply -f web.yaml");

    for line in [
        "stauts frontend",
        "status fronted",
        "status frontend -n default",
        "status nothing-like-it",
        "status relase/frontend",
        "status release/",
        "suspend frontend fronted",
        "list repositorys",
        "sync chrats",
        "sync frontend",
        "retry charts",
        "--context hbu list",
        "--context hub rollback frontend",
        "--context hub approve frontend",
        "list --kubeconfig absent",
        "list -n Shop",
        "list -o xml",
        "apply -f wbe.yaml",
        "deploy web ./stoer",
        "deploy web stoer",
        "deploy web chrats/store",
        "deploy web charts/stoer",
        "deploy web ./store --version 2",
        "deploy web store --repo http://:secret@127.0.0.1:1",
        "deploy web ./store -n absent",
        "deploy Web ./store",
    ] {
        shell.run(&format!("windlass {line}"));
    }

    assert_eq!(shell.json("windlass list")[0]["standing"], "Ready");
    assert_eq!((env.list("Release", "").await.len(), env.list("Package", "").await.len()), (1, 0));
    assert_snapshot!(shell.transcript());
}

#[tokio::test]
async fn a_mistake_in_one_file_stores_none() {
    let (env, mut shell) = with_store_chart().await;
    let with = |pointer: &str, value: &str| {
        let mut object = release("web", json!({}));
        *object.pointer_mut(pointer).unwrap() = json!(value);
        object
    };
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"pin": 86_753_099}});
    shell.write("good.yaml", &[config_map("good", "a", "b")]);
    shell.write("field.yaml", &[release("web", json!({"valeus": {"replicas": 2}}))]);
    shell.write(
        "stored.yaml",
        &[resource("Repository", "charts", json!({"url": "http://127.0.0.1:1", "intervall": "1m"}))],
    );
    shell.write("rule.yaml", &[release("web", json!({"package": "store"}))]);
    shell.write("kind.yaml", &[with("/kind", "Relase")]);
    shell.write("version.yaml", &[with("/apiVersion", "windlass.dev/v1")]);
    shell.write("name.yaml", &[with("/metadata/name", "")]);
    shell.write("secret.yaml", &[secret]);
    shell.write_text("syntax.yaml", "kind: [Release\n");
    shell.write_text("values.yaml", "replicas: 2\n");
    shell.write_text(
        "elsewhere.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: other}}",
    );

    for file in ["field", "stored", "rule", "kind", "version", "name", "secret", "syntax", "values", "good"] {
        shell.run(&format!("windlass apply -f good.yaml -f {file}.yaml"));
    }
    shell.run("windlass apply -f elsewhere.yaml -n default");
    shell.run("windlass apply -f store");
    shell.run("windlass apply -f - < /dev/null");
    shell.run("windlass deploy web ./store --set replicas=many --dry-run");
    shell.run("windlass deploy web ./store --set password=null --dry-run");

    assert!(env.find("ConfigMap", "good").await.is_none());
    assert_snapshot!(shell.transcript());
}

#[tokio::test]
async fn another_tools_resource_is_left_alone() {
    let env = TestEnv::idle(&SANDBOX).await;
    let mut shell = Shell::of(&env);
    let group = format!("{}.example.com", env.namespace);
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("silos.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": "Silo", "plural": "silos"}, "versions": [version]},
    });
    shell.write(
        "all.yaml",
        &[json!({"apiVersion": format!("{group}/v1"), "kind": "Silo", "metadata": {"name": "prod"}}), crd],
    );

    for line in [
        "apply -f all.yaml",
        "delete silo/prod",
        "suspend silo/prod",
        "list silos",
        "delete -f all.yaml",
        "delete --ignore-not-found relase/web",
    ] {
        shell.run(&format!("windlass {line}"));
    }

    assert_eq!(env.get("Silo", "prod").await["metadata"]["annotations"], json!(null));
    assert_snapshot!(shell.transcript());
}
