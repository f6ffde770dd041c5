//! A resource that the API server stores and that cannot be decoded fails alone, and loses nothing.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_cluster::Object;
use windlass_testkit::objects::{config_map, crd, manifests, object, with};

use super::steps::condition;
use crate::harness::console::Ui;
use crate::harness::{CommandOutput, SANDBOX, TestEnv, eventually, resource, windlass};

pub(crate) const TOO_DEEP: &str = "cannot be read: it is nested more than 120 levels deep";

/// A map that is nested more deeply than the JSON parser reads.
pub(crate) fn deep() -> Value {
    (0..140).fold(json!(1), |inner, _| json!({"a": inner}))
}

fn map(name: &str, value: &str) -> Value {
    manifests(&[config_map(name, value)])
}

/// Gives a Release values that cannot be decoded, and waits until it says so.
pub(crate) async fn make_undecodable(env: &TestEnv<'_>, name: &str) {
    env.patch("Release", name, json!({"spec": {"values": deep()}})).await;
    let message = env.reason("Release", name, Reason::InvalidSpec).await;
    assert!(message.contains(&format!("spec.values {TOO_DEEP}")), "{message}");
}

fn run(env: &TestEnv<'_>, line: &str) -> CommandOutput {
    CommandOutput::by(windlass(env.sandbox.kubeconfig()).args(line.split(' ')).args(["-n", &env.namespace]))
}

#[tokio::test]
async fn the_others_are_served_and_a_correction_carries_on_from_the_last_revision() {
    let mut env = TestEnv::start().await;
    let before = env.deploy("web", map("a", "1")).await;
    make_undecodable(&env, "web").await;
    assert!(env.event(Reason::InvalidSpec).await.contains(TOO_DEEP));
    env.release("reserved", with(map("c", "1"), json!({"values": {"$serde_json::private::RawValue": 1}})))
        .await;
    env.deploy("seen-by-the-watch", map("b", "1")).await;

    env.restart().await;

    env.deploy("seen-by-the-list", map("d", "1")).await;
    env.reason("Release", "reserved", Reason::InvalidSpec).await;
    let spoilt = env.get("Release", "web").await;
    assert_eq!(condition(&spoilt, "Stalled")["status"], "True");
    assert_eq!(spoilt["status"]["history"], before["status"]["history"]);

    env.patch("Release", "web", json!({"spec": map("a", "2")})).await;
    env.patch("Release", "web", json!({"spec": {"values": null}})).await;
    env.ready("Release", "web").await;
    assert_eq!(env.value_of("a").await, "2");
    assert_eq!(env.history("web").await, ["superseded", "deployed"]);
}

#[tokio::test]
async fn it_keeps_its_release_name_and_its_dependency_and_its_deletion_removes_nothing() {
    let mut env = TestEnv::start().await;
    env.deploy("db", map("db", "1")).await;
    env.deploy("web", with(map("a", "1"), json!({"dependsOn": [{"name": "db"}]}))).await;
    make_undecodable(&env, "web").await;
    env.restart().await;

    env.refused("second", with(map("a", "2"), json!({"releaseName": "web"})), Reason::NameConflict).await;
    env.uninstall("second").await;
    env.delete("Release", "db").await;
    env.reason("Release", "db", Reason::DependantsRemain).await;
    let said = run(&env, "delete web").success();

    assert!(said.contains("left in place"), "{said}");
    assert_eq!(env.value_of("a").await, "1");
    assert_eq!(env.history("web").await, ["deployed"]);
    env.gone("Release", "db").await;
}

#[tokio::test]
async fn a_status_that_does_not_fit_its_type_is_reported_for_each_kind_of_release() {
    let env = TestEnv::start().await;
    let services = json!({"services": [{"name": "shop", "image": "shop:1"}]});
    let failure = json!({"reason": "Unheard", "message": "", "since": "2026-01-01T00:00:00Z", "attempts": 1});

    for (kind, spec) in [("Release", map("a", "1")), ("ServiceGroup", services)] {
        env.apply(resource(kind, "web", spec)).await;
        env.ready(kind, "web").await;
        let address = env.address(kind, "web").await;
        // The operator may replace the status once more after it has reported readiness.
        eventually(async || {
            env.client
                .patch_status(&address, &json!({"status": {"failure": failure}}), "editor")
                .await
                .unwrap();
            let ready = condition(&env.get(kind, "web").await, "Ready").clone();
            ready.text("/message").starts_with("status").then_some(()).ok_or(ready.to_string())
        })
        .await;

        env.client.patch_status(&address, &json!({"status": {"failure": null}}), "editor").await.unwrap();
        env.ready(kind, "web").await;
    }
}

#[tokio::test]
async fn the_kinds_that_are_no_releases_are_decoded_one_at_a_time_too() {
    let mut env = TestEnv::start().await;
    let kinds = [
        ("Repository", json!({"url": "http://127.0.0.1:1"})),
        ("MemberCluster", json!({})),
        (
            "ClusterUpgrade",
            json!({"version": "v1.34.3", "cluster": {"name": "absent"}, "ssh": {"secretName": "ssh"}}),
        ),
    ];
    // The schema takes the last day of the year 9999, and the library for times does not.
    let unreadable = json!({"status": {"conditions": [{
        "type": "Ready", "status": "False", "reason": "Late", "message": "",
        "lastTransitionTime": "9999-12-31T23:59:59Z",
    }]}});
    env.stop().await;
    for (kind, spec) in &kinds {
        for name in ["bad", "good"] {
            env.apply(resource(kind, name, spec.clone())).await;
        }
        env.client.patch_status(&env.address(kind, "bad").await, &unreadable, "editor").await.unwrap();
    }

    env.restart().await;

    for (kind, _) in kinds {
        env.wait(kind, "good", |good| !good.items("/status/conditions").is_empty()).await;
        let is_report = |event: &Value| {
            event["involvedObject"]["kind"] == kind && event.text("/message").contains("cannot be read")
        };
        eventually(async || {
            env.list("Event", "")
                .await
                .iter()
                .any(is_report)
                .then_some(())
                .ok_or(format!("no Event on the {kind}"))
        })
        .await;
    }
}

#[tokio::test]
async fn the_commands_and_the_console_show_it_even_while_no_operator_runs() {
    let env = TestEnv::idle(&SANDBOX).await;
    env.release("deep", with(map("a", "1"), json!({"values": deep()}))).await;
    env.release("innocent", map("b", "1")).await;

    let listed: Value = serde_json::from_str(&run(&env, "list -o json").success()).unwrap();

    assert_eq!(
        [&listed[0]["standing"], &listed[0]["reason"], &listed[1]["name"]],
        ["Failed", "InvalidSpec", "innocent"]
    );
    for line in ["status deep", "doctor"] {
        let said = run(&env, line).to_string().split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(said.contains(TOO_DEEP), "{said}");
    }
    let console = Ui::start(env.sandbox.kubeconfig(), &["-n", &env.namespace]).await;
    console.shows("/releases", "innocent").await;
    console.shows("/releases", TOO_DEEP).await;
    console.shows(&format!("/releases/{}/deep", env.namespace), TOO_DEEP).await;
}

#[tokio::test]
async fn a_number_that_its_type_cannot_hold_is_refused() {
    let env = TestEnv::idle(&SANDBOX).await;
    let services = json!({"services": [{"name": "web", "image": "web:1", "replicas": 3_000_000_000_u32}]});

    let refusal = env.try_apply(resource("ServiceGroup", "web", services)).await.unwrap_err().to_string();

    assert!(refusal.contains("spec.services[0].replicas"), "{refusal}");
}

#[tokio::test]
async fn a_deep_object_does_not_stop_the_shared_watch_on_its_kind() {
    let env = TestEnv::start().await;
    let group = format!("{}.example.com", env.namespace);
    let kind = format!("Tree{}", env.namespace.replace('-', ""));
    let mut definition = crd(&group, &kind, &["v1"], &[]);
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] =
        json!({"spec": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    env.apply(definition).await;
    let tree = |name, spec: Value| object(&format!("{group}/v1"), &kind, name, json!({"spec": spec}));
    env.address(&kind, "any").await;
    env.deploy("web", manifests(&[tree("ours", json!({"size": 1}))])).await;
    let labels = env.get(&kind, "ours").await["metadata"]["labels"].clone();
    env.apply(with(tree("deep", deep()), json!({"metadata": {"labels": labels}}))).await;

    for size in [2, 3] {
        env.patch(&kind, "ours", json!({"spec": {"size": size}})).await;
        env.wait(&kind, "ours", |live| live["spec"]["size"] == 1).await;
    }

    let log = env.operator.log();
    assert!(!log.lines().any(|line| line.contains("a watch broke off") && line.contains(&kind)), "{log}");
    let address = env.address(&kind, "deep").await;
    let refusal = env.client.replace(&address, &env.get(&kind, "deep").await, "editor").await.unwrap_err();
    assert!(refusal.to_string().contains("not written back"), "{refusal}");
}
