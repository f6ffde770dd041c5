//! The order of Releases by `dependsOn`, and the steps that they cannot ask for.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_bundle::step::{AFTER, STEP};
use windlass_testkit::script;

use super::objects::*;
use super::steps::writes;
use crate::harness::Lab;

fn after(dependency: &str, spec: Value) -> Value {
    with(spec, json!({"dependsOn": [{"name": dependency}]}))
}

/// Applies a database, a migration and an application, the last first.
async fn apply_all(lab: &Lab<'_>, version: &str, database: Value) {
    lab.release("app", after("migration", manifests(&[config_map("app", version)]))).await;
    lab.release("migration", after("db", manifests(&[config_map("migration", version)]))).await;
    lab.release("db", manifests(&[config_map("db", version), database])).await;
}

#[tokio::test]
async fn order_holds_for_install_upgrade_and_removal() {
    let (mut lab, proxy) = Lab::behind_proxy(&[]).await;
    apply_all(&lab, "1", deployment("db", "v1")).await;
    lab.ready("Release", "app").await;

    // A loaded machine may take longer over three applies than a release gives them to arrive.

    lab.stop().await;
    apply_all(&lab, "2", deployment("db", "v2")).await;
    lab.operator.start(proxy.kubeconfig(), &[]);
    lab.ready("Release", "app").await;
    for name in ["db", "migration", "app"] {
        lab.delete("Release", name).await;
    }
    lab.gone("Release", "db").await;

    let order: Vec<_> = writes(&proxy)
        .iter()
        .filter_map(|request| Some(request.path.split_once("/configmaps/")?.1.to_owned()))
        .collect();
    assert_eq!(order.join(" "), "db migration app db migration app app migration db");
}

#[tokio::test]
async fn a_failure_holds_back_only_its_dependants() {
    let lab = Lab::start().await;
    apply_all(&lab, "1", scripted(hook(pod("check"), "pre-install"), script::EXIT_CODE, "1")).await;
    lab.reason("Release", "db", Reason::HookFailed).await;

    lab.deploy("unrelated", manifests(&[config_map("unrelated", "1")])).await;

    let message = lab.reason("Release", "migration", Reason::DependencyNotReady).await;
    assert!(message.contains("/db "), "{message}");
    assert_eq!(lab.managed("ConfigMap").await, ["unrelated"]);
}

#[tokio::test]
async fn a_cycle_is_reported_with_its_path_and_blocks_no_deletion() {
    let lab = Lab::start().await;
    apply_all(&lab, "1", config_map("more", "1")).await;
    lab.ready("Release", "app").await;

    lab.patch("Release", "db", json!({"spec": {"dependsOn": [{"name": "app"}]}})).await;

    assert_eq!(
        lab.reason("Release", "app", Reason::DependencyCycle).await,
        "dependsOn forms a cycle: app -> migration -> db -> app"
    );
    lab.uninstall("app").await;
    lab.ready("Release", "migration").await;
}

#[tokio::test]
async fn a_dependency_elsewhere_is_read_as_the_dependant() {
    let lab = Lab::start().await;
    let spec = with(manifests(&[]), json!({"dependsOn": [{"name": "db", "namespace": "default"}]}));

    let message = lab.tenant().await.refused("app", spec, Reason::Forbidden).await;

    assert!(message.starts_with("Release default/db"), "{message}");
}

#[tokio::test]
async fn the_annotations_of_steps_hold_nothing_back_in_a_release() {
    let lab = Lab::start().await;
    let step = |name| annotated(deployment(name, "v1"), STEP, name);
    let objects = [never_ready(step("db")), annotated(step("web"), AFTER, "db=healthy")];

    lab.release("shop", manifests(&objects)).await;

    lab.wait("Deployment", "web", |deployment| deployment["status"]["readyReplicas"] == 1).await;
    lab.wait("Deployment", "db", |deployment| deployment["status"]["unavailableReplicas"] == 1).await;
}
