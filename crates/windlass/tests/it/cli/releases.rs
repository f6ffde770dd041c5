//! The commands that show a release or request an action on it.

use insta::assert_snapshot;
use serde_json::json;
use windlass_cluster::Object;
use windlass_testkit::FaultProxy;

use super::{release, with_store_chart};

#[tokio::test]
async fn a_release_is_upgraded_compared_tested_and_rolled_back() {
    let (env, mut shell) = with_store_chart().await;
    shell.run("windlass deploy web charts/store");
    env.publish_archive(shell.pack("1.1.0")).await;
    env.ready("Repository", "charts").await;

    shell.run("windlass diff web");
    shell.run("windlass deploy web charts/store --version 1.1.0 --set greeting=Ahoy,password=battery-staple,testExit=1");
    shell.run("windlass diff web --exit-code");
    shell.run("windlass test web");
    shell.run("windlass rollback web 7");
    shell.run("windlass rollback web");
    shell.run("windlass test web");
    shell.run("windlass diff web 1 3 --exit-code");
    shell.run("windlass diff web 9");
    shell.run("windlass history web");
    shell.run("windlass status web --notes");
    shell.run("windlass list -o yaml");
    shell.run("windlass list repos");
    let everywhere = shell.json("windlass list -A");
    let events = shell.json("windlass status web --events");
    shell.run("windlass delete web");
    shell.run("windlass delete web --ignore-not-found");
    shell.run("windlass list");

    assert!(
        everywhere
            .items("")
            .iter()
            .any(|row| row["namespace"] == json!(env.namespace) && row["revision"] == 3)
    );
    assert!(
        events
            .items("/events")
            .iter()
            .any(|event| event["reason"] == "TestsFailed" && event["warning"] == true)
    );
    assert_snapshot!(shell.transcript());
}

#[tokio::test]
async fn a_failure_is_told_with_its_log_wherever_one_looks() {
    let (env, mut shell) = with_store_chart().await;
    shell.quietly("windlass deploy web charts/store");

    shell.run("windlass deploy web charts/store --set migrationExit=3");
    shell.run("windlass retry web");
    shell.run("windlass deploy web charts/store --set migrationExit=3");
    shell.run("windlass rollback web 2");
    shell.run("windlass history web");
    shell.run("windlass list --not-ready");
    shell.run("windlass deploy new charts/store --set outcome=never-ready --no-wait");
    env.wait("Release", "new", |release| release["status"].to_string().contains("runs and is not ready"))
        .await;
    env.wait("Deployment", "new", |deployment| deployment["status"]["updatedReplicas"] == 1).await;
    shell.run("windlass status new");
    let ending = shell.quietly("! windlass status web --wait -o json");

    let ending: serde_json::Value = serde_json::from_str(&ending).unwrap();
    assert_eq!((&ending[0]["standing"], &ending[0]["error"]["kind"]), (&json!("Failed"), &json!("Failed")));
    assert_snapshot!(shell.transcript());
}

#[tokio::test]
async fn looking_at_a_release_writes_nothing_and_starts_no_watch() {
    let (env, shell) = with_store_chart().await;
    shell.quietly("windlass deploy web charts/store");
    shell.write("web.yaml", &[release("web", json!({"values": {"greeting": "Ahoy"}}))]);
    let proxy = FaultProxy::start(env.sandbox).unwrap();
    shell.use_contexts(&[("hub", proxy.kubeconfig())]);

    let plan = shell.quietly("windlass plan -f web.yaml");
    shell.quietly("windlass status web --notes");
    shell.quietly("windlass history web");

    let requests = proxy.requests();
    assert!(
        requests
            .iter()
            .any(|request| request.path.ends_with("/configmaps/web") && request.query.contains("dryRun")),
        "{plan}"
    );
    let unwanted: Vec<_> =
        requests.iter().filter(|request| request.is_write() || request.is_watch()).collect();
    assert!(unwanted.is_empty(), "{unwanted:#?}");
}
