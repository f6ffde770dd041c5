//! `dependsOn`, between the services of a group and between groups and releases.

use super::super::objects::{config_map, image_of, manifests};
use super::*;
use crate::harness::Lab;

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
    let (lab, proxy) = Lab::behind_proxy(&[]).await;
    let mut expected = Vec::new();
    for version in [1, 2] {
        lab.group("shop", chain(version, held)).await;

        for (running, waiting, until) in [("db", "migrate", "healthy"), ("migrate", "app", "completed")] {
            lab.held_pod(running).await;
            lab.retry_group("shop").await;
            let status = lab.service_with("shop", waiting, "health", json!("Waiting")).await;
            assert!(
                status.text("/message").starts_with(&format!("waiting for {running} to be {until}")),
                "{status}"
            );
            expected.push(format!("{running}-shop"));
            assert_eq!(workloads_written(&proxy, "PATCH"), expected);
            lab.release_held_pods(running).await;
        }
        lab.ready(GROUP, "shop").await;
        expected.push("app-shop".to_owned());
    }
    assert_eq!(image_of(&lab.get("Deployment", "app-shop").await), "app:2");
}

#[tokio::test]
async fn removal_runs_in_reverse_and_waits_for_pods() {
    let (lab, proxy) = Lab::behind_proxy(&[]).await;
    lab.run_group("shop", chain(1, |unchanged| unchanged)).await;
    let pod = lab.pods_of("app").await.remove(0);
    let finalizers =
        async |list| lab.patch("Pod", pod.name(), json!({"metadata": {"finalizers": list}})).await;
    finalizers(json!(["example.com/slow"])).await;

    lab.delete(GROUP, "shop").await;

    lab.wait(GROUP, "shop", |group| group.text("/status/conditions/0/message").contains("app-shop to go"))
        .await;
    assert_eq!(workloads_written(&proxy, "DELETE"), ["app-shop"]);
    finalizers(Value::Null).await;
    lab.gone(GROUP, "shop").await;
    assert_eq!(workloads_written(&proxy, "DELETE"), ["app-shop", "migrate-shop", "db-shop"]);
    for kind in ["Pod", "Service", "Secret"] {
        assert_eq!(lab.names(kind).await, [""; 0], "{kind}");
    }
}

#[tokio::test]
async fn services_that_leave_the_spec_go_after_the_update_and_in_reverse() {
    let (lab, proxy) = Lab::behind_proxy(&[]).await;
    let cache = service("cache", after(&["db"]));
    let db = service("db", json!({}));
    lab.run_group("shop", services(&[service("app:1", after(&["cache"])), cache, db])).await;

    lab.group("shop", services(&[held(service("app:2", json!({})))])).await;

    lab.service_with("shop", "app", "reason", json!(Reason::ProbeFailed)).await;
    assert_eq!(workloads_written(&proxy, "DELETE"), [""; 0]);
    lab.release_held_pods("app").await;
    lab.ready(GROUP, "shop").await;
    assert_eq!(workloads_written(&proxy, "DELETE"), ["cache-shop", "db-shop"]);
    assert_eq!(lab.names("Service").await, ["app", "app-shop"]);
}

#[tokio::test]
async fn started_needs_a_running_pod_and_not_a_healthy_one() {
    let lab = Lab::start().await;
    let on_start = |name| json!({"dependsOn": [{"name": name, "condition": "Started"}]});
    let stuck = with_outcome(service("stuck", json!({})), "config-error");
    let db = held(service("db", json!({})));
    let app = service("app", on_start("db"));

    lab.group("shop", services(&[stuck, service("behind", on_start("stuck")), db, app])).await;

    lab.service_with("shop", "app", "health", json!("Healthy")).await;
    lab.service_with("shop", "stuck", "reason", json!(Reason::ContainerCannotStart)).await;
    let group = lab.get(GROUP, "shop").await;
    assert_eq!(status_of(&group, "db")["health"], "Progressing");
    assert_eq!(status_of(&group, "behind")["message"], "waiting for stuck to be started");
}

#[tokio::test]
async fn a_failure_holds_back_only_its_dependants() {
    let lab = Lab::start().await;
    let db = failing_service(service("db", json!({})));
    let app = service("app", after(&["db"]));
    let queue = held(service("queue", json!({})));
    let worker = service("worker", after(&["queue"]));
    lab.group("shop", with(services(&[db, app, queue, worker]), json!({"onFailure": "Keep"}))).await;

    let app = json!("waiting for db, which has failed, to be healthy");
    lab.service_with("shop", "app", "message", app).await;
    lab.release_held_pods("queue").await;

    assert!(lab.reason(GROUP, "shop", Reason::WorkloadFailed).await.contains("db-shop"));
    assert_eq!(lab.names("Deployment").await, ["db-shop", "queue-shop", "worker-shop"]);
    assert_eq!(lab.get(GROUP, "shop").await["status"]["healthy"], "2/4");
}

#[tokio::test]
async fn an_operator_that_is_killed_half_way_keeps_the_order() {
    let mut lab = Lab::start().await;
    lab.group("shop", chain(1, held)).await;
    lab.release_held_pods("db").await;
    lab.held_pod("migrate").await;
    let job = lab.list("Job", "").await.remove(0);

    lab.restart().await;

    lab.retry_group("shop").await;
    assert_eq!(lab.names("Deployment").await, ["db-shop"]);
    lab.release_held_pods("migrate").await;
    assert_eq!(lab.ready(GROUP, "shop").await["status"]["deployed"]["revision"], 1);
    assert_eq!(lab.get("Job", job.name()).await.uid(), job.uid());
}

#[tokio::test]
async fn groups_and_releases_wait_for_each_other_and_go_in_reverse() {
    let (mut lab, proxy) = Lab::behind_proxy(&[]).await;
    let on = |kind| json!({"dependsOn": [{"kind": kind, "name": "middle"}]});
    let apply_all = async |lab: &Lab<'_>, version: &str| {
        lab.release("app", with(manifests(&[config_map("app", version)]), on("ServiceGroup"))).await;
        let on_db = json!({"dependsOn": [{"kind": "Release", "name": "db"}]});
        lab.group("middle", with(services(&[service(&format!("api:{version}"), json!({}))]), on_db)).await;
        lab.release("db", manifests(&[config_map("db", version)])).await;
    };
    apply_all(&lab, "1").await;
    lab.ready("Release", "app").await;
    // A loaded machine may take longer over three applies than they are given to arrive.
    lab.stop().await;
    apply_all(&lab, "2").await;
    lab.operator.start(proxy.kubeconfig(), &[]);
    lab.ready("Release", "app").await;

    lab.patch("Release", "db", json!({"spec": on("ServiceGroup")})).await;
    let cycle = lab.reason(GROUP, "middle", Reason::DependencyCycle).await;
    assert_eq!(cycle, "dependsOn forms a cycle: middle -> Release db -> middle");
    lab.patch("Release", "db", json!({"spec": {"dependsOn": null}})).await;
    lab.ready(GROUP, "middle").await;
    for (kind, name) in [("Release", "db"), (GROUP, "middle"), ("Release", "app")] {
        lab.delete(kind, name).await;
    }
    lab.gone("Release", "db").await;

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
    let (lab, proxy) = Lab::behind_proxy(&[]).await;
    lab.run_group("shop", chain(1, |unchanged| unchanged)).await;
    lab.delete("Job", &lab.names("Job").await[0]).await;
    let pod = lab.pods_of("app").await.remove(0);
    lab.patch("Pod", pod.name(), json!({"metadata": {"finalizers": ["example.com/slow"]}})).await;

    lab.delete(GROUP, "shop").await;

    lab.wait(GROUP, "shop", |group| group.text("/status/conditions/0/message").contains("app-shop to go"))
        .await;
    assert_eq!(workloads_written(&proxy, "DELETE"), ["app-shop"]);
}

#[tokio::test]
async fn a_release_goes_neither_by_a_groups_old_ready_nor_past_its_failure() {
    let lab = Lab::start().await;
    let on_group = json!({"dependsOn": [{"kind": "ServiceGroup", "name": "db"}]});
    let app = |version| with(manifests(&[config_map("app", version)]), on_group.clone());
    lab.run_group("db", services(&[service("db:1", json!({}))])).await;
    lab.deploy("app", app("1")).await;

    lab.group("db", services(&[held(service("db:2", json!({})))])).await;
    lab.release("app", app("2")).await;

    lab.held_pod("db").await;
    lab.wait("Release", "app", |release| {
        release.text("/status/conditions/0/message").ends_with("/db is not ready")
    })
    .await;
    lab.refused_group("db", services(&[failing_service(service("db:3", json!({})))]), Reason::WorkloadFailed)
        .await;
    lab.reconcile("app").await;
    assert_eq!(lab.value_of("app").await, "1");
    lab.run_group("db", services(&[service("db:4", json!({}))])).await;
    lab.ready("Release", "app").await;
    assert_eq!(lab.value_of("app").await, "2");
}
