//! What is refused, and what a failure leaves behind.

use windlass_testkit::ProxyAction;
use windlass_testkit::objects::image_of;

use super::*;
use crate::harness::TestEnv;

fn with_claim(services_of_it: &[Value]) -> Value {
    with(services(services_of_it), json!({"claims": [{"name": "data", "retention": "Delete"}]}))
}

fn mounting(image: &str) -> Value {
    service(image, json!({"volumes": [{"claim": "data", "mountPath": "/data"}]}))
}

#[tokio::test]
async fn all_mistakes_are_reported_before_anything_is_written() {
    let (env, proxy) = TestEnv::behind_proxy(&[]).await;
    let mistakes =
        [service("a", after(&["b"])), service("b", after(&["a", "c"])), service("x", json!({"name": "X"}))];
    let spec = with(services(&mistakes), json!({"placement": "Dedicated"}));

    let message = env.refused_group("shop", spec, Reason::InvalidSpec).await;

    let paths: Vec<_> = message.lines().map(|line| line.split_once(": ").unwrap().0).collect();
    assert_eq!(
        paths,
        ["spec.services[2].name", "spec.services[1].dependsOn[1].name", "spec.services[0].dependsOn"]
    );
    assert!(message.ends_with("cycle: a -> b -> a"), "{message}");
    assert!(
        writes(&proxy).iter().all(|request| request.impersonated_user.is_none()),
        "{:#?}",
        writes(&proxy)
    );
    assert!(
        env.refused_group("shop", json!({"placement": "Dedicated"}), Reason::InvalidSpec)
            .await
            .starts_with("spec.services:")
    );
    env.remove_group("shop").await;
}

#[tokio::test]
async fn an_update_is_checked_like_a_creation() {
    let env = TestEnv::shared().await;
    env.run_group("shop", services(&[service("a:1", json!({}))])).await;

    env.refused_group("shop", services(&[service("a:2", after(&["a"]))]), Reason::InvalidSpec).await;

    assert_eq!(image_of(&env.get("Deployment", "a-shop").await), "a:1");
}

#[tokio::test]
async fn a_failed_creation_removes_what_it_made_and_nothing_else() {
    let (env, proxy) = TestEnv::behind_proxy(&[]).await;
    env.run_group("other", services(&[service("db", json!({"ports": [{"port": 1}]}))])).await;
    // What an orphaned group of this name has left, without its release Secrets.
    env.run_group("shop", with(services(&[service("old", json!({}))]), json!({"deletionPolicy": "Orphan"})))
        .await;
    env.remove_group("shop").await;
    env.delete("Secret", "sh.helm.release.v1.servicegroup.shop.v1").await;
    let before = [env.names("Deployment").await, env.names("Service").await];
    let spec = with_claim(&[
        service("old", json!({})),
        mounting("db"),
        failing_service(service("app", after(&["db"]))),
    ]);

    let message = env.refused_group("shop", spec, Reason::WorkloadFailed).await;

    assert!(message.contains("app-shop") && message.contains("InvalidImageName"), "{message}");
    assert_eq!([env.names("Deployment").await, env.names("Service").await], before);
    assert_eq!(workloads_written(&proxy, "DELETE"), ["app-shop", "db-shop"]);
    assert!(!env.get("PersistentVolumeClaim", "data-shop").await.is_terminating());
    let group = env.get(GROUP, "shop").await;
    assert_eq!(status_of(&group, "app")["reason"], json!(Reason::ImagePullFailed));
    assert_eq!(status_of(&group, "db")["health"], "Waiting");
    env.run_group("shop", with_claim(&[mounting("db")])).await;
}

#[tokio::test]
async fn a_failed_creation_leaves_only_its_namespace_which_a_correction_uses() {
    let env = TestEnv::shared().await;
    let name = format!("{}--shop", env.namespace);
    let dedicated = json!({"placement": "Dedicated"});
    let app = service("app", json!({}));

    env.refused_group(
        "shop",
        with(services(&[failing_service(app.clone())]), dedicated.clone()),
        Reason::WorkloadFailed,
    )
    .await;

    assert!(!env.get("Namespace", &name).await.is_terminating());
    assert!(env.within(&name).names("Deployment").await.is_empty());
    env.run_group("shop", with(services(&[app]), dedicated)).await;
    assert_eq!(env.within(&name).names("Deployment").await, ["app"]);
}

#[tokio::test]
async fn a_failed_update_is_rolled_back_and_loses_no_volume() {
    let env = TestEnv::shared().await;
    env.run_group("shop", with_claim(&[mounting("db:1"), service("app:1", after(&["db"]))])).await;
    let claim = env.get("PersistentVolumeClaim", "data-shop").await;
    let next = [
        service("db:2", json!({})),
        service("cache", json!({})),
        failing_service(service("app:2", after(&["db"]))),
    ];

    let message = env.refused_group("shop", services(&next), Reason::WorkloadFailed).await;

    assert!(message.contains("was rolled back to revision 1"), "{message}");
    let deployments = env.list("Deployment", "").await;
    assert_eq!(deployments.iter().map(image_of).collect::<Vec<_>>(), ["app:1", "db:1"]);
    assert_eq!(env.get("PersistentVolumeClaim", "data-shop").await["metadata"], claim["metadata"]);
    assert_eq!(env.get(GROUP, "shop").await["status"]["healthy"], "2/2");
}

#[tokio::test]
async fn a_passing_api_error_is_tried_again_before_anything_is_removed() {
    let (env, proxy) = TestEnv::behind_proxy(&[]).await;
    let mut failures = 2;
    proxy.set_rule(move |request| {
        if request.is_write() && request.path.ends_with("/deployments/app-shop") && failures > 0 {
            failures -= 1;
            return ProxyAction::Fail(503, "away".into());
        }
        ProxyAction::Forward
    });

    let group =
        env.run_group("shop", services(&[service("db", json!({})), service("app", after(&["db"]))])).await;

    assert_eq!(group["status"]["deployed"]["revision"], 1);
    assert_eq!(workloads_written(&proxy, "DELETE"), [""; 0]);
}

#[tokio::test]
async fn an_error_on_any_object_is_reported_and_so_is_a_failed_clean_up() {
    let (env, proxy) = TestEnv::behind_proxy(&[]).await;
    proxy.set_rule(|request| match (request.method.as_str(), request.path.rsplit('/').nth(1)) {
        ("PATCH", Some("ingresses")) if request.is_write() => ProxyAction::Fail(422, "no such host".into()),
        ("DELETE", Some("deployments")) => ProxyAction::Fail(403, "not yours".into()),
        _ => ProxyAction::Forward,
    });
    let spec = services(&[service("web", json!({"ports": [{"port": 80}], "ingress": {}}))]);

    let message = env.refused_group("shop", spec, Reason::ObjectRejected).await;

    assert!(message.contains("Ingress") && message.contains("no such host"), "{message}");
    assert!(message.contains("the clean-up failed too") && message.contains("not yours"), "{message}");
}

#[tokio::test]
async fn a_claim_that_the_api_server_refuses_is_reported_before_anything_is_made() {
    let env = TestEnv::shared().await;
    let spec = with(services(&[mounting("db")]), json!({"claims": [{"name": "data", "size": "0"}]}));

    let message = env.refused_group("shop", spec, Reason::ObjectRejected).await;

    assert!(message.starts_with("PersistentVolumeClaim"), "{message}");
    assert_eq!(env.names("Deployment").await, [""; 0]);
}

#[tokio::test]
async fn a_failed_creation_leaves_its_namespace_if_someone_has_put_a_secret_there() {
    let env = TestEnv::shared().await;
    let there = env.within(&format!("{}--shop", env.namespace));
    let spec = services(&[held(service("db", json!({}))), failing_service(service("app", after(&["db"])))]);
    env.group("shop", with(spec, json!({"placement": "Dedicated"}))).await;
    env.wait("Namespace", &there.namespace, |_| true).await;
    there.apply(windlass_testkit::objects::secret("pull", "key", "value")).await;

    there.release_held_pods("db").await;

    env.reason(GROUP, "shop", Reason::WorkloadFailed).await;
    assert!(!env.get("Namespace", &there.namespace).await.is_terminating());
    assert_eq!(there.names("Deployment").await, [""; 0]);
}

#[tokio::test]
async fn a_job_that_has_filled_a_claim_outlasts_a_failed_creation() {
    let (env, proxy) = TestEnv::behind_proxy(&[]).await;
    let seed = service("seed", with(after(&["db"]), json!({"workload": "Job"})));
    let app = service("app", after(&["seed"]));
    env.refused_group(
        "shop",
        with_claim(&[mounting("db"), seed.clone(), failing_service(app.clone())]),
        Reason::WorkloadFailed,
    )
    .await;

    env.run_group("shop", with_claim(&[mounting("db"), seed, app])).await;

    assert_eq!(
        workloads_written(&proxy, "PATCH"),
        ["db-shop", "seed-shop", "app-shop", "db-shop", "app-shop"]
    );
}

#[tokio::test]
async fn a_renamed_service_starts_only_once_the_old_one_has_left_its_claim() {
    let (env, proxy) = TestEnv::behind_proxy(&[]).await;
    env.run_group("shop", with_claim(&[mounting("db")])).await;
    let pod = env.pods_of("db").await.remove(0);
    env.patch("Pod", pod.name(), json!({"metadata": {"finalizers": ["example.com/slow"]}})).await;

    env.group("shop", with_claim(&[mounting("database")])).await;

    env.wait(GROUP, "shop", |group| group.text("/status/conditions/0/message").contains("db-shop to go"))
        .await;
    assert_eq!(workloads_written(&proxy, "PATCH"), ["db-shop"]);
    env.patch("Pod", pod.name(), json!({"metadata": {"finalizers": null}})).await;
    assert_eq!(env.ready(GROUP, "shop").await["status"]["healthy"], "1/1");
}
