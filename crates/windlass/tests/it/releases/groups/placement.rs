//! Where a group's services run, and the Service that spans groups.

use windlass_testkit::objects::{config_map, manifests, object};
use windlass_testkit::tools;

use super::*;
use crate::harness::TestEnv;

fn web(workload: &str, ports: &[u16]) -> Value {
    let ports: Vec<_> = ports.iter().map(|port| json!({"port": port})).collect();
    services(&[service("web", json!({"workload": workload, "ports": ports}))])
}

fn ports_of(service: &Value) -> Vec<u64> {
    let mut ports: Vec<_> =
        service.items("/spec/ports").iter().map(|port| port["port"].as_u64().unwrap()).collect();
    ports.sort_unstable();
    ports
}

fn owners_of(object: &Value) -> Vec<String> {
    let name = |owner: &Value| format!("{} {}", owner.text("/kind"), owner.text("/name"));
    let mut owners: Vec<_> = object.items("/metadata/ownerReferences").iter().map(name).collect();
    owners.sort_unstable();
    owners
}

fn dedicated(spec: Value) -> Value {
    with(spec, json!({"placement": "Dedicated"}))
}

#[tokio::test]
async fn the_shared_service_spans_groups_and_goes_with_the_last_workload_of_any_kind() {
    let env = TestEnv::shared().await;
    env.run_group("blue", web("Deployment", &[80, 81])).await;
    env.run_group("green", web("DaemonSet", &[82, 80])).await;
    env.run_group("red", web("StatefulSet", &[])).await;

    let shared = env.get("Service", "web").await;
    assert_eq!(ports_of(&shared), [80, 81, 82]);
    assert_eq!(owners_of(&shared), ["DaemonSet web-green", "Deployment web-blue", "StatefulSet web-red"]);
    assert_eq!(
        shared.label("app.kubernetes.io/managed-by").or(shared.annotation("meta.helm.sh/release-name")),
        None
    );
    assert_eq!(env.list("Pod", "windlass.dev/service=web").await.len(), 1 + 3 + 1);

    env.remove_group("blue").await;
    assert_eq!(ports_of(&env.get("Service", "web").await), [80, 82]);
    env.remove_group("green").await;
    let last = env.get("Service", "web").await;
    assert_eq!((last.uid(), owners_of(&last)), (shared.uid(), vec!["StatefulSet web-red".to_owned()]));
    env.remove_group("red").await;
    assert_eq!(env.names("Service").await, [""; 0]);
}

#[tokio::test]
async fn a_group_that_drops_its_ports_leaves_the_others_theirs() {
    let env = TestEnv::shared().await;
    env.run_group("blue", web("Deployment", &[80])).await;
    env.run_group("green", web("Deployment", &[80, 443])).await;
    let before = env.get("Service", "web").await;

    env.run_group("green", web("Deployment", &[])).await;

    let shared = env.get("Service", "web").await;
    assert_eq!((shared.uid(), ports_of(&shared)), (before.uid(), vec![80]));
    assert_eq!(env.get("Service", "web-green").await["spec"]["clusterIP"], "None");
    env.run_group("blue", web("Deployment", &[])).await;
    env.run_group("green", web("Deployment", &[8080])).await;
    assert!(ports_of(&env.get("Service", "web").await).contains(&8080));
}

#[tokio::test]
async fn a_service_that_starts_without_ports_can_be_updated_joined_and_given_some() {
    let env = TestEnv::shared().await;
    env.run_group("blue", web("Deployment", &[])).await;
    let before = env.get("Service", "web").await;

    env.run_group("blue", web("DaemonSet", &[])).await;
    env.run_group("green", web("Deployment", &[])).await;
    env.run_group("blue", web("DaemonSet", &[80])).await;

    assert_eq!(ports_of(&env.get("Service", "web").await), [80]);
    assert_eq!(ports_of(&env.get("Service", "web-blue").await), [80]);
    env.remove_group("blue").await;
    let shared = env.get("Service", "web").await;
    assert_eq!((shared.uid(), ports_of(&shared)), (before.uid(), Vec::new()));
}

#[tokio::test]
async fn a_service_can_change_its_kind_of_workload() {
    let env = TestEnv::shared().await;
    env.run_group("blue", web("Deployment", &[80])).await;
    let before = env.get("Service", "web").await;

    for kind in ["DaemonSet", "StatefulSet", "Deployment"] {
        env.run_group("blue", web(kind, &[80])).await;

        let shared = env.get("Service", "web").await;
        assert_eq!((shared.uid(), owners_of(&shared)), (before.uid(), vec![format!("{kind} web-blue")]));
    }
    assert_eq!([env.names("DaemonSet").await, env.names("StatefulSet").await].concat(), [""; 0]);
}

#[tokio::test]
async fn every_group_restores_its_part_of_a_deleted_shared_service() {
    let env = TestEnv::shared().await;
    env.run_group("blue", web("Deployment", &[80])).await;
    env.run_group("green", web("Deployment", &[81])).await;
    let before = env.get("Service", "web").await;

    env.delete("Service", "web").await;
    env.wait("Service", "web", |live| live.uid() != before.uid() && ports_of(live) == [80, 81]).await;

    let old = env.get("Deployment", "web-blue").await;
    env.delete("Deployment", "web-blue").await;
    let new = env.wait("Deployment", "web-blue", |deployment| deployment.uid() != old.uid()).await;
    let is_owned =
        |live: &Value| live.items("/metadata/ownerReferences").iter().any(|owner| owner["uid"] == new.uid());
    assert_eq!(owners_of(&env.wait("Service", "web", is_owned).await).len(), 2);
}

#[tokio::test]
async fn someone_elses_service_of_that_name_is_left_alone() {
    let env = TestEnv::shared().await;
    let theirs = env.apply(object("v1", "Service", "web", json!({"spec": {"ports": [{"port": 1}]}}))).await;

    let greedy = with(web("Deployment", &[80]), json!({"takeOwnership": true}));

    let message = env.refused_group("blue", greedy, Reason::OwnershipConflict).await;

    assert!(message.contains("/web exists and is not one that groups share"), "{message}");
    env.remove_group("blue").await;
    assert_eq!(env.get("Service", "web").await, theirs);
}

#[tokio::test]
async fn a_named_namespace_is_created_and_never_deleted() {
    let env = TestEnv::shared().await;
    let there = env.within(&format!("{}-named", env.namespace));

    env.run_group("blue", with(web("StatefulSet", &[80]), json!({"targetNamespace": there.namespace}))).await;

    assert_eq!(there.names("StatefulSet").await, ["web-blue"]);
    assert_eq!(env.names("Secret").await, ["sh.helm.release.v1.servicegroup.blue.v1"]);
    let moved = env.try_patch(GROUP, "blue", json!({"spec": {"targetNamespace": "default"}})).await;
    assert!(moved.unwrap_err().to_string().contains("targetNamespace is immutable"));
    env.remove_group("blue").await;
    assert_eq!([there.names("StatefulSet").await, there.names("Service").await].concat(), [""; 0]);
    assert!(!env.get("Namespace", &there.namespace).await.is_terminating());
}

#[tokio::test]
async fn a_dedicated_namespace_comes_and_goes_with_its_group_and_keeps_others_labels() {
    let env = TestEnv::shared().await;
    let there = env.within(&format!("{}--blue", env.namespace));
    let group = env.run_group("blue", dedicated(web("DaemonSet", &[80]))).await;
    assert_eq!(
        (status_of(&group, "web").text("/health"), &status_of(&group, "web")["readyReplicas"]),
        ("Healthy", &json!(3))
    );
    assert_eq!([there.names("DaemonSet").await, there.names("Service").await], [["web"]; 2]);
    env.patch("Namespace", &there.namespace, json!({"metadata": {"labels": {"team": "a"}}})).await;

    env.run_group("blue", dedicated(web("DaemonSet", &[81]))).await;
    assert_eq!(env.get("Namespace", &there.namespace).await.label("team"), Some("a"));

    env.remove_group("blue").await;
    env.gone("Namespace", &there.namespace).await;
}

#[tokio::test]
async fn a_namespace_that_the_group_did_not_make_is_never_taken_or_deleted() {
    let env = TestEnv::shared().await;
    let name = format!("{}--blue", env.namespace);
    let theirs = env.apply(object("v1", "Namespace", &name, json!({}))).await;
    let greedy = with(dedicated(web("Deployment", &[])), json!({"takeOwnership": true}));

    let message = env.refused_group("blue", greedy, Reason::OwnershipConflict).await;

    assert!(message.contains("is never adopted"), "{message}");
    env.remove_group("blue").await;
    assert_eq!(env.get("Namespace", &name).await, theirs);
}

#[tokio::test]
async fn a_group_has_only_the_rights_of_its_requester() {
    let env = TestEnv::shared().await;
    let tenant = env.tenant().await;

    let message = tenant.refused_group("own", dedicated(web("Deployment", &[])), Reason::Forbidden).await;

    assert!(message.contains("Namespace") && message.contains("tenant-of-"), "{message}");
    assert_eq!(env.find("Namespace", &format!("{}--own", env.namespace)).await, None);
    tenant.run_group("shared", web("Deployment", &[80])).await;
    tenant.remove_group("shared").await;
}

#[tokio::test]
async fn the_release_secret_is_helms_under_a_name_that_no_release_can_have() {
    let env = TestEnv::shared().await;
    env.run_group("shop", web("Deployment", &[80])).await;
    env.deploy("shop", manifests(&[config_map("shop", "1")])).await;

    let manifest = env.helm(&tools::helm4().unwrap(), &["get", "manifest", "servicegroup.shop"]);

    assert!(manifest.contains("name: web-shop"), "{manifest}");
    for (name, spec) in
        [("servicegroup.shop", json!({})), ("other", json!({"releaseName": "servicegroup.shop"}))]
    {
        let refusal = env.try_apply(resource("Release", name, with(manifests(&[]), spec))).await.unwrap_err();
        assert!(refusal.to_string().contains("service groups' releases"), "{refusal}");
    }
}
