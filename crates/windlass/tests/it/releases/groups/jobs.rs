//! A Job runs once for each change to it.

use windlass_api::annotations::ROLLBACK;
use windlass_testkit::objects::image_of;

use super::*;
use crate::harness::TestEnv;

fn job(image: &str) -> Value {
    service(image, json!({"workload": "Job"}))
}

fn migrated(job: Value, app: &str) -> Value {
    services(&[job, service(app, after(&["migrate"]))])
}

fn runs(proxy: &FaultProxy) -> usize {
    workloads_written(proxy, "PATCH").iter().filter(|name| *name == "migrate-shop").count()
}

#[tokio::test]
async fn neither_repair_nor_rollback_nor_another_services_update_runs_it_again() {
    let (env, proxy) = TestEnv::behind_proxy(&[]).await;
    env.run_group("shop", migrated(job("migrate:1"), "app:1")).await;

    env.delete("Job", &env.names("Job").await[0]).await;
    let group = env.retry_group("shop").await;
    assert_eq!(status_of(&group, "migrate")["health"], "Completed");
    env.run_group("shop", migrated(job("migrate:1"), "app:2")).await;
    assert_eq!(runs(&proxy), 1);

    env.run_group("shop", migrated(job("migrate:2"), "app:3")).await;
    env.annotate(GROUP, "shop", ROLLBACK, "1").await;
    env.reason(GROUP, "shop", Reason::RolledBack).await;
    assert_eq!(image_of(&env.get("Deployment", "app-shop").await), "app:1");
    assert_eq!(runs(&proxy), 2);
}

#[tokio::test]
async fn one_that_succeeded_in_a_failed_update_is_not_run_by_the_next() {
    let (env, proxy) = TestEnv::behind_proxy(&[]).await;
    env.run_group("shop", migrated(job("migrate:1"), "app:1")).await;
    let failing = services(&[job("migrate:2"), failing_service(service("app:2", after(&["migrate"])))]);
    env.refused_group("shop", failing, Reason::WorkloadFailed).await;

    env.run_group("shop", migrated(job("migrate:2"), "app:3")).await;

    assert_eq!(runs(&proxy), 2);
    assert_eq!(env.list("Job", "").await.iter().map(image_of).collect::<Vec<_>>(), ["migrate:2"]);
}

#[tokio::test]
async fn one_that_failed_tells_why_and_runs_again_on_request() {
    let (env, proxy) = TestEnv::behind_proxy(&[]).await;
    env.run_group("shop", migrated(job("migrate:1"), "app:1")).await;
    let failing = with(
        job("migrate:2"),
        json!({"annotations": {script::EXIT_CODE: "3", script::LOG: "no such table"}}),
    );

    let message = env.refused_group("shop", migrated(failing, "app:2"), Reason::WorkloadFailed).await;

    assert!(message.contains("exited with status 3") && message.contains("| no such table"), "{message}");
    assert_eq!(image_of(&env.get("Deployment", "app-shop").await), "app:1");
    env.retry_group("shop").await;
    env.wait(GROUP, "shop", |group| group["status"]["failure"]["attempts"] == 2).await;
    assert_eq!(runs(&proxy), 3);
}

#[tokio::test]
async fn one_that_is_running_finishes_before_its_successor_starts() {
    let (env, proxy) = TestEnv::behind_proxy(&[]).await;
    env.group("shop", migrated(held(job("migrate:1")), "app:1")).await;
    env.held_pod("migrate").await;

    env.group("shop", migrated(job("migrate:2"), "app:2")).await;

    env.wait(GROUP, "shop", |group| {
        group.text("/status/conditions/0/message").contains("is allowed to finish first")
    })
    .await;
    assert_eq!(runs(&proxy), 1);
    env.release_held_pods("migrate").await;
    env.ready(GROUP, "shop").await;
    assert_eq!(runs(&proxy), 2);
}

#[tokio::test]
async fn one_that_outlasts_the_timeout_is_neither_killed_nor_started_again() {
    let (env, proxy) = TestEnv::behind_proxy(&[]).await;
    env.run_group("shop", services(&[job("migrate:1")])).await;
    env.group("shop", services(&[held(job("migrate:2"))])).await;
    env.held_pod("migrate").await;
    let is_running = |job: &Value| job["status"]["ready"] == 1;
    eventually(async || {
        env.list("Job", "").await.iter().any(is_running).then_some(()).ok_or("no Job runs".into())
    })
    .await;

    env.patch(GROUP, "shop", json!({"spec": {"timeout": "1s"}})).await;

    env.reason(GROUP, "shop", Reason::TimedOut).await;
    assert_eq!(env.get(GROUP, "shop").await["status"]["failure"].get("nextAttempt"), None);
    env.release_held_pods("migrate").await;
    env.patch(GROUP, "shop", json!({"spec": {"timeout": null}})).await;
    env.ready(GROUP, "shop").await;
    assert_eq!(runs(&proxy), 2);
}
