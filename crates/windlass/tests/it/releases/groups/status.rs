//! What a group says of each of its services.

use super::super::steps::condition;
use super::*;
use crate::harness::TestEnv;

#[tokio::test]
async fn each_service_has_the_reason_of_its_own_pods() {
    let env = TestEnv::shared().await;
    let ailing = |name, outcome| with_outcome(service(name, json!({})), outcome);
    let all = [
        service("well", json!({"replicas": 2, "ports": [{"port": 53, "protocol": "UDP"}]})),
        service("homeless", json!({"placement": {"nodeSelector": {"no": "such"}}})),
        ailing("unpulled", "image-pull-failure"),
        ailing("unready", "never-ready"),
        ailing("crashing", "crash-loop"),
    ];

    env.group("shop", with(services(&all), json!({"onFailure": "Keep"}))).await;

    for (name, reason, health, words) in [
        ("homeless", Reason::Unschedulable, "Failing", "didn't match"),
        ("unpulled", Reason::ImagePullFailed, "Failing", "cannot start"),
        ("unready", Reason::ProbeFailed, "Progressing", "runs and is not ready"),
        ("crashing", Reason::Crashing, "Failing", "exited with status"),
    ] {
        let status = env.service_with("shop", name, "reason", json!(reason)).await;
        let message = status.text("/message");
        assert!(message.contains(&format!("pod {name}-shop-")) && message.contains(words), "{message}");
        assert_eq!((status.text("/health"), &status["readyReplicas"]), (health, &json!(0)));
    }
    let expected = json!({
        "name": "well",
        "health": "Healthy",
        "replicas": 2,
        "readyReplicas": 2,
        "address": format!("well-shop.{}.svc.cluster.local", env.namespace),
        "ports": [{"port": 53, "protocol": "UDP"}],
    });
    assert_eq!(env.service_with("shop", "well", "health", json!("Healthy")).await, expected);
}

#[tokio::test]
async fn a_service_that_falls_ill_later_is_reported_and_so_is_its_recovery() {
    let env = TestEnv::shared().await;
    let spec = with(services(&[held(service("web", json!({})))]), json!({"drift": {"mode": "Ignore"}}));
    env.group("shop", spec).await;
    env.release_held_pods("web").await;
    env.ready(GROUP, "shop").await;

    env.delete("Pod", env.pods_of("web").await[0].name()).await;

    env.service_with("shop", "web", "reason", json!(Reason::ProbeFailed)).await;
    let group = env.ready(GROUP, "shop").await;
    assert_eq!(
        [group.text("/status/healthy"), condition(&group, "Healthy").text("/status")],
        ["0/1", "True"]
    );
    env.release_held_pods("web").await;
    env.service_with("shop", "web", "health", json!("Healthy")).await;

    let pod = env.pods_of("web").await.remove(0);
    env.annotate("Pod", pod.name(), windlass_testkit::script::OUTCOME, "crash-loop").await;
    env.wait(GROUP, "shop", |group| condition(group, "Healthy")["status"] == "False").await;
    env.delete("Pod", pod.name()).await;
    env.service_with("shop", "web", "reason", json!(Reason::ProbeFailed)).await;
    env.release_held_pods("web").await;
    env.wait(GROUP, "shop", |group| condition(group, "Healthy")["status"] == "True").await;
}

#[tokio::test]
async fn a_failure_that_is_kept_for_inspection_still_shows_how_services_are() {
    let env = TestEnv::shared().await;
    let spec = services(&[held(service("web", json!({}))), failing_service(service("bad", json!({})))]);
    env.group("shop", with(spec, json!({"onFailure": "Keep"}))).await;
    env.release_held_pods("web").await;
    env.reason(GROUP, "shop", Reason::WorkloadFailed).await;

    env.delete("Pod", env.pods_of("web").await[0].name()).await;

    env.service_with("shop", "web", "reason", json!(Reason::ProbeFailed)).await;
    assert_eq!(status_of(&env.get(GROUP, "shop").await, "bad")["reason"], json!(Reason::ImagePullFailed));
}
