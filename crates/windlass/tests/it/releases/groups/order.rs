//! `dependsOn`, between the services of a group and between groups and releases.

use windlass_testkit::objects::{config_map, image_of, manifests};

use super::*;
use crate::harness::TestEnv;

/// A database, a migration and an application, listed last first.
fn chain(version: u8, change: impl Fn(Value) -> Value) -> Value {
    services(&[
        service(&format!("app:{version}"), after(&["migrate"])),
        change(service(&format!("migrate:{version}"), with(after(&["db"]), json!({"workload": "Job"})))),
        change(service(&format!("db:{version}"), json!({}))),
    ])
}

#[tokio::test]
async fn each_service_waits_for_the_new_revision_of_the_one_before() {
    let (env, proxy) = TestEnv::behind_proxy(&[]).await;
    let mut expected = Vec::new();
    for version in [1, 2] {
        env.group("shop", chain(version, held)).await;

        for (running, waiting, until) in [("db", "migrate", "healthy"), ("migrate", "app", "completed")] {
            env.held_pod(running).await;
            env.retry_group("shop").await;
            let status = env.service_with("shop", waiting, "health", json!("Waiting")).await;
            assert!(
                status.text("/message").starts_with(&format!("waiting for {running} to be {until}")),
                "{status}"
            );
            expected.push(format!("{running}-shop"));
            assert_eq!(workloads_written(&proxy, "PATCH"), expected);
            env.release_held_pods(running).await;
        }
        env.ready(GROUP, "shop").await;
        expected.push("app-shop".to_owned());
    }
    assert_eq!(image_of(&env.get("Deployment", "app-shop").await), "app:2");
}

#[tokio::test]
async fn removal_runs_in_reverse_and_waits_for_pods() {
    let (env, proxy) = TestEnv::behind_proxy(&[]).await;
    env.run_group("shop", chain(1, |unchanged| unchanged)).await;
    let pod = env.pods_of("app").await.remove(0);
    let finalizers =
        async |list| env.patch("Pod", pod.name(), json!({"metadata": {"finalizers": list}})).await;
    finalizers(json!(["example.com/slow"])).await;

    env.delete(GROUP, "shop").await;

    env.wait(GROUP, "shop", |group| group.text("/status/conditions/0/message").contains("app-shop to go"))
        .await;
    assert_eq!(workloads_written(&proxy, "DELETE"), ["app-shop"]);
    finalizers(Value::Null).await;
    env.gone(GROUP, "shop").await;
    assert_eq!(workloads_written(&proxy, "DELETE"), ["app-shop", "migrate-shop", "db-shop"]);
    for kind in ["Pod", "Service", "Secret"] {
        assert_eq!(env.names(kind).await, [""; 0], "{kind}");
    }
}

#[tokio::test]
async fn services_that_leave_the_spec_go_after_the_update_and_in_reverse() {
    let (env, proxy) = TestEnv::behind_proxy(&[]).await;
    let cache = service("cache", after(&["db"]));
    let db = service("db", json!({}));
    env.run_group("shop", services(&[service("app:1", after(&["cache"])), cache, db])).await;

    env.group("shop", services(&[held(service("app:2", json!({})))])).await;

    env.service_with("shop", "app", "reason", json!(Reason::ProbeFailed)).await;
    assert_eq!(workloads_written(&proxy, "DELETE"), [""; 0]);
    env.release_held_pods("app").await;
    env.ready(GROUP, "shop").await;
    assert_eq!(workloads_written(&proxy, "DELETE"), ["cache-shop", "db-shop"]);
    assert_eq!(env.names("Service").await, ["app", "app-shop"]);
}

#[tokio::test]
async fn started_needs_a_running_pod_and_not_a_healthy_one() {
    let env = TestEnv::shared().await;
    let on_start = |name| json!({"dependsOn": [{"name": name, "condition": "Started"}]});
    let stuck = with_outcome(service("stuck", json!({})), "config-error");
    let db = held(service("db", json!({})));
    let app = service("app", on_start("db"));

    env.group("shop", services(&[stuck, service("behind", on_start("stuck")), db, app])).await;

    env.service_with("shop", "app", "health", json!("Healthy")).await;
    env.service_with("shop", "stuck", "reason", json!(Reason::ContainerCannotStart)).await;
    let group = env.get(GROUP, "shop").await;
    assert_eq!(status_of(&group, "db")["health"], "Progressing");
    assert_eq!(status_of(&group, "behind")["message"], "waiting for stuck to be started");
}

#[tokio::test]
async fn a_failure_holds_back_only_its_dependants() {
    let env = TestEnv::shared().await;
    let db = failing_service(service("db", json!({})));
    let app = service("app", after(&["db"]));
    let queue = held(service("queue", json!({})));
    let worker = service("worker", after(&["queue"]));
    env.group("shop", with(services(&[db, app, queue, worker]), json!({"onFailure": "Keep"}))).await;

    let app = json!("waiting for db, which has failed, to be healthy");
    env.service_with("shop", "app", "message", app).await;
    env.release_held_pods("queue").await;

    assert!(env.reason(GROUP, "shop", Reason::WorkloadFailed).await.contains("db-shop"));
    assert_eq!(env.names("Deployment").await, ["db-shop", "queue-shop", "worker-shop"]);
    assert_eq!(env.get(GROUP, "shop").await["status"]["healthy"], "2/4");
}

#[tokio::test]
async fn an_operator_that_is_killed_half_way_keeps_the_order() {
    let mut env = TestEnv::start().await;
    env.group("shop", chain(1, held)).await;
    env.release_held_pods("db").await;
    env.held_pod("migrate").await;
    let job = env.list("Job", "").await.remove(0);

    env.restart().await;

    env.retry_group("shop").await;
    assert_eq!(env.names("Deployment").await, ["db-shop"]);
    env.release_held_pods("migrate").await;
    assert_eq!(env.ready(GROUP, "shop").await["status"]["deployed"]["revision"], 1);
    assert_eq!(env.get("Job", job.name()).await.uid(), job.uid());
}

#[tokio::test]
async fn groups_and_releases_wait_for_each_other_and_go_in_reverse() {
    let (mut env, proxy) = TestEnv::behind_proxy(&[]).await;
    let on = |kind| json!({"dependsOn": [{"kind": kind, "name": "middle"}]});
    let apply_all = async |env: &TestEnv<'_>, version: &str| {
        env.release("app", with(manifests(&[config_map("app", version)]), on("ServiceGroup"))).await;
        let on_db = json!({"dependsOn": [{"kind": "Release", "name": "db"}]});
        env.group("middle", with(services(&[service(&format!("api:{version}"), json!({}))]), on_db)).await;
        env.release("db", manifests(&[config_map("db", version)])).await;
    };
    apply_all(&env, "1").await;
    env.ready("Release", "app").await;
    // A loaded machine may take longer over three applies than they are given to arrive.
    env.stop().await;
    apply_all(&env, "2").await;
    env.operator.start(proxy.kubeconfig(), &[]);
    env.ready("Release", "app").await;

    env.patch("Release", "db", json!({"spec": on("ServiceGroup")})).await;
    let cycle = env.reason(GROUP, "middle", Reason::DependencyCycle).await;
    assert_eq!(cycle, "dependsOn forms a cycle: middle -> Release db -> middle");
    env.patch("Release", "db", json!({"spec": {"dependsOn": null}})).await;
    env.ready(GROUP, "middle").await;
    for (kind, name) in [("Release", "db"), (GROUP, "middle"), ("Release", "app")] {
        env.delete(kind, name).await;
    }
    env.gone("Release", "db").await;

    let is_member = |request: &ApiRequest| {
        request.path.contains("/configmaps/") || request.path.contains("/deployments/")
    };
    let done = writes(&proxy)
        .into_iter()
        .filter(|request| is_member(request) && matches!(request.outcome, Outcome::Answered(..300)));
    let order: Vec<_> = done.map(|request| request.path.rsplit('/').next().unwrap().to_owned()).collect();
    assert_eq!(order.join(" "), "db api-middle app db api-middle app app api-middle db");
}

#[tokio::test]
async fn the_order_of_removal_outlasts_a_deleted_job() {
    let (env, proxy) = TestEnv::behind_proxy(&[]).await;
    env.run_group("shop", chain(1, |unchanged| unchanged)).await;
    env.delete("Job", &env.names("Job").await[0]).await;
    let pod = env.pods_of("app").await.remove(0);
    env.patch("Pod", pod.name(), json!({"metadata": {"finalizers": ["example.com/slow"]}})).await;

    env.delete(GROUP, "shop").await;

    env.wait(GROUP, "shop", |group| group.text("/status/conditions/0/message").contains("app-shop to go"))
        .await;
    assert_eq!(workloads_written(&proxy, "DELETE"), ["app-shop"]);
}

#[tokio::test]
async fn a_release_goes_neither_by_a_groups_old_ready_nor_past_its_failure() {
    let env = TestEnv::shared().await;
    let on_group = json!({"dependsOn": [{"kind": "ServiceGroup", "name": "db"}]});
    let app = |version| with(manifests(&[config_map("app", version)]), on_group.clone());
    env.run_group("db", services(&[service("db:1", json!({}))])).await;
    env.deploy("app", app("1")).await;

    env.group("db", services(&[held(service("db:2", json!({})))])).await;
    env.release("app", app("2")).await;

    env.held_pod("db").await;
    env.wait("Release", "app", |release| {
        release
            .items("/status/conditions")
            .iter()
            .any(|condition| condition.text("/message").ends_with("/db is not ready"))
    })
    .await;
    env.refused_group("db", services(&[failing_service(service("db:3", json!({})))]), Reason::WorkloadFailed)
        .await;
    env.reconcile("app").await;
    assert_eq!(env.value_of("app").await, "1");
    env.run_group("db", services(&[service("db:4", json!({}))])).await;
    env.ready("Release", "app").await;
    assert_eq!(env.value_of("app").await, "2");
}
