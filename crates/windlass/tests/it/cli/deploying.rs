//! `deploy`, from each kind of source, and `sync`.

use insta::assert_snapshot;
use serde_json::json;
use windlass_client::{ErrorKind, Session};
use windlass_cluster::{Cluster, Object};
use windlass_testkit::{Registry, tools};

use super::{Shell, plain, with_store_chart};
use crate::harness::{SANDBOX, TestEnv, resource};

#[tokio::test]
async fn a_folder_is_pushed_and_may_change_without_a_new_version() {
    let env = TestEnv::shared().await;
    let mut shell = Shell::of(&env);

    shell.run("windlass deploy web ./store --dry-run | head -n 3");
    assert!(env.list("Package", "").await.is_empty());
    shell.run("windlass deploy web ./store --install --wait --set replicas=2,greeting=20240101");
    shell.write_text("store/templates/NOTES.txt", "Edited.");
    shell.run("windlass deploy web store --reuse-values --set replicas=1,outcome=null");
    let release = env.get("Release", "web").await;
    shell.write("other.yaml", &[resource("Release", "other", json!({"package": "store-1.0.0"}))]);
    shell.run("windlass plan -f other.yaml --brief");

    assert_eq!(release["spec"]["values"], "greeting: 20240101\noutcome: null\nreplicas: 1\n");
    assert!(env.get("ConfigMap", "web").await.text("/data/site.conf").contains("greeting 20240101"));
    assert_snapshot!(shell.transcript());
}

#[tokio::test]
async fn the_newest_version_is_pinned_unless_a_range_is_to_be_followed() {
    let env = TestEnv::shared().await;
    let mut shell = Shell::of(&env);
    let server = env.charts().await;
    server.add(shell.pack("1.0.0")).unwrap();

    shell.run(&format!("windlass deploy pinned store --repo {}", server.url()));
    shell.run(&format!("windlass deploy following store --repo {}/ --version 1.x", server.url()));
    server.add(shell.pack("1.1.0")).unwrap();
    shell.run("windlass sync following");
    shell.run("windlass sync");
    server.add(shell.pack("2.0.0")).unwrap();
    // The operator has not synced that version yet.
    shell.run(&format!("windlass deploy new store --repo {} --version 2.0.0", server.url()));
    shell.run("windlass list");
    server.add(shell.pack("2.1.0")).unwrap();
    shell.quietly(&format!("windlass deploy new store --repo {}", server.url()));

    assert_eq!(env.get("Release", "new").await["spec"]["chart"]["version"], "2.1.0");
    assert_eq!(env.list("Repository", "").await.len(), 1);
    assert_snapshot!(shell.transcript());
}

#[tokio::test]
async fn an_oci_address_is_deployed_through_the_repository_that_has_its_credentials() {
    let env = TestEnv::shared().await;
    let registry = Registry::start().unwrap();
    let mut shell = Shell::of(&env);
    let address = registry.url("team/store");
    for version in ["1.0.0", "1.1.0"] {
        registry.push("team", &shell.pack(version)).unwrap();
    }
    let login =
        json!({"username": Registry::USER, "password": Registry::PASSWORD, "ca.crt": registry.authority()});
    env.apply(
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": login}),
    )
    .await;
    env.apply(resource("Repository", "private", json!({"url": address, "secretRef": {"name": "login"}})))
        .await;
    env.ready("Repository", "private").await;

    shell.run(&format!("windlass deploy newest {address}"));
    shell.run(&format!("windlass deploy tagged {address}:1.0.0"));
    shell.run(&format!("windlass deploy digest {address}@sha256:{}", "0".repeat(64)));
    shell.run("windlass list");

    assert_eq!(env.list("Repository", "").await.len(), 1);
    assert_snapshot!(shell.transcript());
}

#[tokio::test]
async fn a_plan_says_whether_helms_release_would_be_adopted() {
    let (env, mut shell) = with_store_chart().await;
    let helm = tools::helm3().unwrap();
    shell.quietly(&format!("{} install web ./store --set replicas=2", helm.display()));

    shell.run("windlass deploy web charts/store");
    shell.run("windlass deploy web charts/store --set replicas=3 --dry-run=server");
    shell.run("windlass deploy web charts/store --set replicas=2 --dry-run");
    shell.run("windlass deploy web charts/store --set replicas=2");

    assert_eq!(env.get("Release", "web").await["status"]["deployed"]["revision"], 1);
    assert_snapshot!(shell.transcript());
}

#[tokio::test]
async fn values_are_kept_unless_others_are_given_and_a_rollback_is_never_undone_unawares() {
    let (env, mut shell) = with_store_chart().await;
    let spec = async || env.get("Release", "web").await["spec"].take();
    env.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"values.yaml": "password: battery-staple"}})).await;
    shell.quietly(
        "windlass deploy web charts/store --set greeting=Ahoy --atomic=false --values-from-secret login",
    );
    env.patch("Release", "web", json!({"metadata": {"labels": {"team": "a"}}})).await;

    shell.run("windlass deploy web charts/store --atomic");
    assert_eq!(
        (&spec().await["values"], &spec().await["onFailure"]),
        (&json!({"greeting": "Ahoy"}), &json!("Rollback"))
    );
    shell.quietly("windlass deploy web charts/store --set greeting=Avast && windlass rollback web");
    shell.run("windlass deploy web charts/store --set greeting=Avast");
    shell.run("windlass deploy web charts/store --reuse-values --set replicas=2");
    shell.run("windlass deploy web charts/store --reset-values");

    assert_eq!((&spec().await["values"], spec().await.text("/valuesFrom/0/name")), (&json!(null), "login"));
    assert_eq!(env.get("Release", "web").await.label("team"), Some("a"));
    assert_snapshot!(shell.transcript());
}

#[tokio::test]
async fn an_edit_of_a_spec_that_has_moved_on_is_refused() {
    let env = TestEnv::idle(&SANDBOX).await;
    let session = Session::new(Cluster::connect(SANDBOX.config()).unwrap()).in_namespace(&env.namespace);
    env.apply(plain("web", "1", json!({}))).await;
    env.apply(plain("web", "2", json!({}))).await;
    let mut edit = plain("web", "3", json!({}));
    edit["metadata"]["generation"] = json!(1);

    assert_eq!(session.apply(&edit).await.err().map(|error| error.kind), Some(ErrorKind::Conflict));
}
