//! StatefulSets, their members and their claims.

use super::*;
use crate::harness::TestEnv;
use crate::releases::steps::retained;

fn set(image: &str, members: &[&str]) -> Value {
    let members: Vec<_> = members.iter().map(|name| json!({"name": name})).collect();
    let volumes = json!([{"claim": "data", "mountPath": "/data"}]);
    service(image, json!({"workload": "StatefulSet", "members": members, "volumes": volumes}))
}

fn stateful(sets: &[Value], claim: Value) -> Value {
    with(services(sets), json!({"claims": [with(json!({"name": "data"}), claim)]}))
}

async fn claims(client: &Client) -> Vec<(String, String)> {
    let claims = client.list("PersistentVolumeClaim", "").await;
    claims.iter().map(|claim| (claim.name().to_owned(), claim.uid().to_owned())).collect()
}

#[tokio::test]
async fn an_update_changes_template_and_members_in_place() {
    let env = TestEnv::shared().await;
    let watch = with(set("watch", &["judge"]), after(&["my-db"]));
    env.run_group("shop", stateful(&[set("my-db:1", &["a", "b"]), watch.clone()], json!({}))).await;
    let before = env.get("StatefulSet", "my-db-shop").await;
    let kept = claims(&env).await;

    let group = env.run_group("shop", stateful(&[set("my-db:2", &["a", "b", "c"]), watch], json!({}))).await;

    assert_eq!(env.get("StatefulSet", "my-db-shop").await.uid(), before.uid());
    assert_eq!(env.names("Pod").await, ["my-db-shop-0", "my-db-shop-1", "my-db-shop-2", "watch-shop-0"]);
    let pod = env.get("Pod", "my-db-shop-1").await;
    assert_eq!(
        [pod.text("/spec/containers/0/image"), pod.text("/spec/subdomain")],
        ["my-db:2", "my-db-shop"]
    );
    assert_eq!(env.get("Service", "my-db-shop").await["spec"]["clusterIP"], "None");
    let now = claims(&env).await;
    assert!(now.len() == 4 && kept.iter().all(|claim| now.contains(claim)), "{now:?}");
    let address = format!("my-db-shop.{}.svc.cluster.local", env.namespace);
    let expected = json!({
        "name": "my-db", "health": "Healthy", "replicas": 3, "readyReplicas": 3, "address": address, "members": ["a", "b", "c"],
    });
    assert_eq!(*status_of(&group, "my-db"), expected);
}

#[tokio::test]
async fn a_change_to_an_immutable_part_is_refused_by_name() {
    let env = TestEnv::shared().await;
    env.run_group("shop", stateful(&[set("db", &["a", "b"])], json!({}))).await;
    let before = env.get("StatefulSet", "db-shop").await;

    let reordered = stateful(&[set("db", &["b"])], json!({}));
    let message = env.refused_group("shop", reordered, Reason::ImmutableField).await;
    assert!(
        message.starts_with("spec.services[0].members[0]: \"b\" is member 1 and cannot become 0"),
        "{message}"
    );

    let reclassed = stateful(&[set("db", &["a", "b"])], json!({"storageClassName": "other"}));
    let message = env.refused_group("shop", reclassed, Reason::ImmutableField).await;
    assert!(
        message.contains("db-shop: spec.volumeClaimTemplates[0].spec.storageClassName cannot"),
        "{message}"
    );
    assert_eq!(env.get("StatefulSet", "db-shop").await["spec"], before["spec"]);
}

#[tokio::test]
async fn claims_are_kept_and_found_again_unless_the_spec_says_otherwise() {
    let env = TestEnv::shared().await;
    env.run_group("shop", stateful(&[set("db", &["a", "b"])], json!({}))).await;
    let kept = claims(&env).await;

    env.run_group("shop", stateful(&[set("db", &["a"])], json!({}))).await;
    env.remove_group("shop").await;
    assert_eq!(claims(&env).await, kept);

    let deleting = json!({"retention": "Delete"});
    env.run_group("shop", stateful(&[set("db", &["a", "b"])], deleting.clone())).await;
    assert_eq!(claims(&env).await, kept);
    let paused = with(set("db", &[]), json!({"members": null, "replicas": 0}));
    let group = env.run_group("shop", stateful(&[paused], deleting.clone())).await;
    assert_eq!(retained(&group["status"]), ["data-db-shop-0", "data-db-shop-1"]);
    env.run_group("shop", stateful(&[set("db", &["a", "b"])], deleting)).await;
    assert_eq!(claims(&env).await, kept);
    env.remove_group("shop").await;
    assert_eq!(claims(&env).await, []);
}

#[tokio::test]
async fn a_dedicated_namespace_stays_for_as_long_as_it_holds_kept_claims() {
    let env = TestEnv::shared().await;
    let there = env.within(&format!("{}--shop", env.namespace));
    let spec = |claim| with(stateful(&[set("db", &["a"])], claim), json!({"placement": "Dedicated"}));
    env.run_group("shop", spec(json!({}))).await;
    let kept = claims(&there).await;

    env.remove_group("shop").await;

    assert!(
        env.event(Reason::Caution).await.contains("--shop is left in place: it holds PersistentVolumeClaim")
    );
    assert_eq!(there.names("StatefulSet").await, [""; 0]);
    env.run_group("shop", spec(json!({"retention": "Delete"}))).await;
    assert_eq!(claims(&there).await, kept);
    env.remove_group("shop").await;
    env.gone("Namespace", &there.namespace).await;
}

#[tokio::test]
async fn a_set_that_fails_among_several_fails_the_group_and_loses_no_claim() {
    let env = TestEnv::shared().await;
    let spec =
        stateful(&[set("db", &["a"]), failing_service(set("watch", &["b"]))], json!({"retention": "Delete"}));

    let message = env.refused_group("shop", spec, Reason::WorkloadFailed).await;

    assert!(message.contains("StatefulSet") && message.contains("watch-shop"), "{message}");
    assert_eq!(env.names("StatefulSet").await, [""; 0]);
    let claims = env.list("PersistentVolumeClaim", "").await;
    assert!(claims.len() == 2 && claims.iter().all(|claim| !claim.is_terminating()), "{claims:#?}");
}

#[tokio::test]
async fn a_claim_that_the_set_made_when_it_was_scaled_by_hand_is_adopted() {
    let env = TestEnv::shared().await;
    let spec =
        |members| with(stateful(&[set("db", members)], json!({})), json!({"drift": {"mode": "Report"}}));
    env.run_group("shop", spec(&["a"])).await;
    env.patch("StatefulSet", "db-shop", json!({"spec": {"replicas": 2}})).await;
    let made = env.wait("PersistentVolumeClaim", "data-db-shop-1", |_| true).await;

    env.run_group("shop", spec(&["a", "b"])).await;

    assert_eq!(env.get("PersistentVolumeClaim", "data-db-shop-1").await.uid(), made.uid());
}

#[tokio::test]
async fn a_claim_that_the_set_made_when_it_was_scaled_by_hand_is_retained_when_the_set_leaves() {
    let env = TestEnv::shared().await;
    let spec = stateful(&[set("db", &["a"]), service("web", json!({}))], json!({}));
    env.run_group("shop", with(spec, json!({"drift": {"mode": "Report"}}))).await;
    env.patch("StatefulSet", "db-shop", json!({"spec": {"replicas": 2}})).await;
    env.wait("PersistentVolumeClaim", "data-db-shop-1", |_| true).await;

    let group = env.run_group("shop", services(&[service("web", json!({}))])).await;

    assert_eq!(retained(&group["status"]), ["data-db-shop-0", "data-db-shop-1"]);
}

#[tokio::test]
async fn claims_can_grow_and_a_rollback_leaves_them_grown() {
    let env = TestEnv::shared().await;
    let class = json!({"provisioner": "example.com/any", "allowVolumeExpansion": true});
    env.apply(windlass_testkit::objects::object("storage.k8s.io/v1", "StorageClass", &env.namespace, class))
        .await;
    let spec = |set: Value, size| {
        let claim = json!({"size": size, "storageClassName": env.namespace});
        with(stateful(&[set], claim), json!({"recreate": ["StatefulSet"]}))
    };
    env.run_group("shop", spec(set("db:1", &["a"]), "1Gi")).await;
    let kept = claims(&env).await;

    let message = env
        .refused_group("shop", spec(failing_service(set("db:2", &["a"])), "2Gi"), Reason::WorkloadFailed)
        .await;

    assert!(message.contains("was rolled back to revision 1"), "{message}");
    assert_eq!(env.get("Pod", "db-shop-0").await.text("/spec/containers/0/image"), "db:1");
    let group = env.retry_group("shop").await;
    assert_eq!(super::super::steps::condition(&group, "Drifted"), &Value::Null);
    env.run_group("shop", spec(set("db:3", &["a"]), "2Gi")).await;
    let claim = env.get("PersistentVolumeClaim", "data-db-shop-0").await;
    assert_eq!((claim.uid(), claim.text("/spec/resources/requests/storage")), (&*kept[0].1, "2Gi"));
}
