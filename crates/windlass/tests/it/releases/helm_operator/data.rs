//! Data outlasts mistakes in an instance's spec, with no approval and no owner reference.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_cluster::Object;
use windlass_testkit::objects::*;
use windlass_testkit::script::EXIT_CODE;

use super::{Project, app};
use crate::releases::steps::retained;

#[tokio::test]
async fn an_emptied_release_is_upgraded_at_once_and_its_data_outlasts_the_instance() {
    let project = Project::running().await;
    let set = set_with_claims("db", 1, json!({"whenDeleted": "Delete"}));
    project.install(app("web", &[claim("data", "standard"), set, config_map("a", "1")])).await;
    let claims = [
        project.get("PersistentVolumeClaim", "data").await,
        project.wait("PersistentVolumeClaim", "data-db-0", |_| true).await,
    ];

    project.apply(app("web", &[])).await;

    let instance = project.settled("App", "web", 2).await;
    assert_eq!(retained(&instance["status"]["windlass"]), ["data", "data-db-0"]);
    assert!(project.event(Reason::Retained).await.contains("data-db-0"));
    project.remove("App", "web").await;
    project.still_has(&claims).await;
    for claim in project.list("PersistentVolumeClaim", "").await {
        assert!(claim.items("/metadata/ownerReferences").is_empty(), "{}", claim.name());
    }
}

#[tokio::test]
async fn cascade_orphan_orphans_even_while_the_operator_is_down() {
    let mut project = Project::running().await;
    project.install(app("web", &[config_map("a", "1")])).await;
    project.kill();
    project.delete_orphaning("App", "web").await;
    project.wait("App", "web", |instance| instance.items("/metadata/finalizers").len() == 1).await;

    project.start(&[]);

    project.gone("App", "web").await;
    assert_eq!(project.managed("ConfigMap").await, ["a"]);
}

#[tokio::test]
async fn a_failed_install_that_is_removed_keeps_its_generated_password_across_a_restart() {
    let mut project = Project::running().await;
    let seed = scripted(hook(job("seed", "v1"), "post-install"), EXIT_CODE, "1");
    project.apply(app("web", &[kept(generated("login")), seed])).await;
    let is_removed = |app: &Value| {
        let state = &app["status"]["windlass"];
        state["failure"].is_object() && state["history"].is_null()
    };
    project.wait("App", "web", is_removed).await;
    let [login, first_run] = [project.get("Secret", "login").await, project.get("Job", "seed").await];

    project.start(&[]);

    project.wait("Job", "seed", |job| job.uid() != first_run.uid()).await;
    assert_eq!(project.get("Secret", "login").await["data"], login["data"]);
    project.wait("App", "web", is_removed).await;
    project.install(app("web", &[config_map("a", "1")])).await;
    let secrets = project.list("Secret", "").await;
    assert!(secrets.iter().all(|secret| secret["type"] != "windlass.dev/plan.v1"));
}
