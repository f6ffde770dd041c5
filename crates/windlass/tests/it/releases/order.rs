//! The order of Releases by `dependsOn`, and the steps that they cannot ask for.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_bundle::step::{AFTER, STEP};
use windlass_testkit::objects::*;
use windlass_testkit::script;

use super::steps::writes;
use crate::harness::TestEnv;

fn after(dependency: &str, spec: Value) -> Value {
    with(spec, json!({"dependsOn": [{"name": dependency}]}))
}

/// Applies a database, a migration and an application, the last first.
async fn apply_all(env: &TestEnv<'_>, version: &str, database: Value) {
    env.release("app", after("migration", manifests(&[config_map("app", version)]))).await;
    env.release("migration", after("db", manifests(&[config_map("migration", version)]))).await;
    env.release("db", manifests(&[config_map("db", version), database])).await;
}

#[tokio::test]
async fn order_holds_for_install_upgrade_and_removal() {
    let (mut env, proxy) = TestEnv::behind_proxy(&[]).await;
    apply_all(&env, "1", deployment("db", "v1")).await;
    env.ready("Release", "app").await;

    // A loaded machine may take longer over three applies than a release gives them to arrive.

    env.stop().await;
    apply_all(&env, "2", deployment("db", "v2")).await;
    env.operator.start(proxy.kubeconfig(), &[]);
    env.ready("Release", "app").await;
    for name in ["db", "migration", "app"] {
        env.delete("Release", name).await;
    }
    env.gone("Release", "db").await;

    let order: Vec<_> = writes(&proxy)
        .iter()
        .filter_map(|request| Some(request.path.split_once("/configmaps/")?.1.to_owned()))
        .collect();
    assert_eq!(order.join(" "), "db migration app db migration app app migration db");
}

#[tokio::test]
async fn a_failure_holds_back_only_its_dependants() {
    let env = TestEnv::shared().await;
    apply_all(&env, "1", scripted(hook(pod("check"), "pre-install"), script::EXIT_CODE, "1")).await;
    env.reason("Release", "db", Reason::HookFailed).await;

    env.deploy("unrelated", manifests(&[config_map("unrelated", "1")])).await;

    let message = env.reason("Release", "migration", Reason::DependencyNotReady).await;
    assert!(message.contains("/db "), "{message}");
    assert_eq!(env.managed("ConfigMap").await, ["unrelated"]);
}

#[tokio::test]
async fn a_cycle_is_reported_with_its_path_and_blocks_no_deletion() {
    let env = TestEnv::shared().await;
    apply_all(&env, "1", config_map("more", "1")).await;
    env.ready("Release", "app").await;

    env.patch("Release", "db", json!({"spec": {"dependsOn": [{"name": "app"}]}})).await;

    assert_eq!(
        env.reason("Release", "app", Reason::DependencyCycle).await,
        "dependsOn forms a cycle: app -> migration -> db -> app"
    );
    env.uninstall("app").await;
    env.ready("Release", "migration").await;
}

#[tokio::test]
async fn a_dependency_elsewhere_is_read_as_the_dependant() {
    let env = TestEnv::shared().await;
    let spec = with(manifests(&[]), json!({"dependsOn": [{"name": "db", "namespace": "default"}]}));

    let message = env.tenant().await.refused("app", spec, Reason::Forbidden).await;

    assert!(message.starts_with("Release default/db"), "{message}");
}

#[tokio::test]
async fn the_annotations_of_steps_hold_nothing_back_in_a_release() {
    let env = TestEnv::shared().await;
    let step = |name| annotated(deployment(name, "v1"), STEP, name);
    let objects = [never_ready(step("db")), annotated(step("web"), AFTER, "db=healthy")];

    env.release("shop", manifests(&objects)).await;

    env.wait("Deployment", "web", |deployment| deployment["status"]["readyReplicas"] == 1).await;
    env.wait("Deployment", "db", |deployment| deployment["status"]["unavailableReplicas"] == 1).await;
}
