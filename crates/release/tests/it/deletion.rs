//! Uninstalling releases, and whose objects go with them.

use std::time::Duration;

use serde_json::json;
use windlass_api::Reason;
use windlass_cluster::Object;
use windlass_testkit::objects::*;
use windlass_testkit::{ProxyAction, eventually};

use crate::harness::Lab;

#[tokio::test]
async fn an_adopted_object_outlives_all_that_its_first_release_does() {
    let lab = Lab::start().await;
    let mut a = lab.release("a");
    let mut b = lab.release("b");
    let set = workload("StatefulSet", "db", "v1");
    a.deploy(manifests(std::slice::from_ref(&set))).await;
    let before = lab.get("StatefulSet", "db").await;

    let message = b.apply_until(manifests(std::slice::from_ref(&set)), Reason::OwnershipConflict).await;
    assert!(message.contains(&format!("belongs to the release {}/a", lab.namespace)), "{message}");
    b.deploy(with(manifests(&[set]), json!({"takeOwnership": true}))).await;
    a.until(|a| a.outcome().drift.is_some_and(|drift| drift.contains("now belongs to"))).await;
    a.deploy(manifests(&[config_map("a", "1")])).await;
    a.roll_back("1");
    a.until_revision(3).await;
    a.uninstall().await;

    let after = lab.get("StatefulSet", "db").await;
    assert_eq!((after.uid(), after.annotation("meta.helm.sh/release-name")), (before.uid(), Some("b")));
}

#[tokio::test]
async fn an_object_of_no_release_is_not_adopted_unasked() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    lab.apply(config_map("a", "by hand")).await;

    web.apply_until(manifests(&[config_map("a", "1")]), Reason::OwnershipConflict).await;
    web.uninstall().await;

    assert_eq!(lab.value_of("a").await, "by hand");
}

#[tokio::test]
async fn an_uninstall_leaves_a_namespace_or_a_crd_that_others_use() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let [empty, hooked, used, made] =
        ["empty", "hooked", "used", "made"].map(|end| format!("{}-{end}", lab.namespace));
    let group = lab.group();
    let [own_kind, shared_kind] =
        ["Own", "Shared"].map(|start| format!("{start}{}", lab.namespace.replace('-', "")));
    let custom = |kind: &str, name| object(&format!("{group}/v1"), kind, name, json!({}));
    let definitions = [&own_kind, &shared_kind].map(|kind| crd(&group, kind, &["v1"], &[]));
    let within_empty = |object| with(object, json!({"metadata": {"namespace": empty}}));
    let mut objects = [&empty, &hooked, &used, &made].map(|name| namespace(name)).to_vec();
    objects.extend(definitions.clone());
    objects.push(with(
        hook(claim("backup", "standard"), "post-install"),
        json!({"metadata": {"namespace": hooked}}),
    ));
    objects.extend(
        [deployment("web", "v1"), hook(job("seed", "v1"), "post-install"), custom(&own_kind, "own")]
            .map(within_empty),
    );
    web.deploy(with(manifests(&objects), json!({"targetNamespace": made, "createNamespace": true}))).await;
    lab.within(&used).apply(config_map("bystander", "1")).await;
    lab.apply(custom(&shared_kind, "bystander")).await;

    let outcome = web.uninstall().await;

    let left = format!(
        "left in place: CustomResourceDefinition {}, Namespace {hooked}, Namespace {made}, Namespace {used}",
        definitions[1].name()
    );
    assert_eq!(outcome.message, format!("uninstalled; {left}"));
    assert!(lab.find("Namespace", &empty).await.is_none_or(|namespace| namespace.is_terminating()));
    assert!(!lab.get("Namespace", &used).await.is_terminating());
    lab.gone("CustomResourceDefinition", definitions[0].name()).await;
}

#[tokio::test]
async fn an_uninstall_that_may_not_look_into_a_namespace_leaves_it() {
    let lab = Lab::start().await;
    let space = format!("{}-space", lab.namespace);
    let tenant = lab.tenant(&["*"]).await;
    let rbac = |kind, rest| object("rbac.authorization.k8s.io/v1", kind, &space, rest);
    let rule = json!({"apiGroups": [""], "resources": ["namespaces"], "verbs": ["*"]});
    let subject = json!({"kind": "User", "name": tenant.user});
    lab.apply(rbac("ClusterRole", json!({"rules": [rule]}))).await;
    let binding = json!({"roleRef": {"kind": "ClusterRole", "name": space}, "subjects": [subject]});
    lab.apply(rbac("ClusterRoleBinding", binding)).await;
    let mut web = lab.release("web").acting_as(tenant);
    web.deploy(manifests(&[namespace(&space)])).await;

    web.uninstall().await;

    assert!(web.event(Reason::Caution).contains("cannot be listed"));
    assert!(!lab.get("Namespace", &space).await.is_terminating());
}

#[tokio::test]
async fn an_uninstall_that_cannot_run_its_hooks_leaves_the_data() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let objects = [claim("data", "standard"), config_map("a", "1"), hook(job("backup", "v1"), "pre-delete")];
    web.deploy(manifests(&objects)).await;
    lab.delete("Secret", &release_secret_name("web", 1)).await;
    web.delete();

    web.restart();

    web.until_reason(Reason::Uninstalled).await;
    assert_eq!(lab.managed("PersistentVolumeClaim").await, ["data"]);
    assert!(lab.managed("ConfigMap").await.is_empty());
}

#[tokio::test]
async fn an_adopted_release_lists_as_retained_only_what_can_be_its_own() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let spec = manifests(&[config_map("a", "1")]);
    web.deploy(manifests(&[config_map("a", "1"), claim("data", "standard")])).await;
    web.deploy(spec.clone()).await;
    let bystander = lab.apply(claim("bystander", "standard")).await;
    let object = format!("/PersistentVolumeClaim/{}/bystander", lab.namespace);
    let list = json!([web.state().retained[0], {"object": object, "uid": bystander.uid(), "revision": 2}]);
    lab.rewrite_release_secret("web", 2, json!({"windlass": {"retained": list}})).await;

    let mut adopter = lab.release("web");
    adopter.deploy(spec).await;

    assert_eq!(adopter.retained(), ["data"]);
}

#[tokio::test]
async fn a_release_that_has_not_adopted_anything_has_nothing_to_prune() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    web.deploy(manifests(&[config_map("a", "1"), claim("data", "standard")])).await;
    web.deploy(manifests(&[config_map("a", "1")])).await;

    let mut adopter = lab.release("web");
    let spec = with(manifests(&[config_map("a", "2")]), json!({"approval": "Manual"}));
    adopter.apply_until(spec, Reason::AwaitingApproval).await;

    assert_eq!(adopter.retained(), [""; 0]);
}

#[tokio::test]
async fn an_uninstall_names_the_claims_that_stay() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let deleting = set_with_claims("cache", 1, json!({"whenDeleted": "Delete"}));
    web.deploy(manifests(&[set_with_claims("db", 1, json!({})), deleting, kept(claim("kept", "standard"))]))
        .await;

    let outcome = web.uninstall().await;

    let left = ["data-db-0", "kept"].map(|name| format!("PersistentVolumeClaim {}/{name}", lab.namespace));
    assert_eq!(outcome.message, format!("uninstalled; left in place: {}", left.join(", ")));
    lab.gone("PersistentVolumeClaim", "data-cache-0").await;
}

#[tokio::test]
async fn cluster_scoped_objects_go_even_if_the_namespace_and_the_release_secret_went_first() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let target = lab.within(&format!("{}-target", lab.namespace));
    let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", &target.namespace, json!({}));
    let spec = manifests(&[role, config_map("a", "1"), hook(pod("backup"), "pre-delete")]);
    web.deploy(with(spec, json!({"targetNamespace": target.namespace, "createNamespace": true}))).await;
    target.delete("Secret", &release_secret_name("web", 1)).await;
    lab.delete("Namespace", &target.namespace).await;
    web.delete();

    web.restart();

    web.until_reason(Reason::Uninstalled).await;
    assert!(lab.find("ClusterRole", &target.namespace).await.is_none());
}

#[tokio::test]
async fn a_forbidden_uninstall_is_abandoned_only_once_it_has_lasted_for_abandon_after() {
    let lab = Lab::start().await;
    let tenant = lab.tenant(&["*"]).await;
    let mut web = lab.release("web").acting_as(tenant.clone());
    web.deploy(with(manifests(&[config_map("a", "1")]), json!({"abandonAfter": "1h"}))).await;
    lab.delete("RoleBinding", &tenant.user).await;
    let client = lab.cluster.acting_as(&tenant);
    let map = lab.address("ConfigMap", "a").await;
    eventually(async || client.get(&map).await.err().ok_or("it is still allowed".to_owned())).await;

    web.delete();
    assert_eq!(web.reconcile().await.reason, Reason::Forbidden);
    lab.clock.advance(Duration::from_mins(50));
    assert_eq!(web.reconcile().await.reason, Reason::Forbidden);
    lab.clock.advance(Duration::from_mins(10));

    assert_eq!(web.reconcile().await.reason, Reason::Abandoned);
    assert_eq!(lab.managed("ConfigMap").await, ["a"]);
}

#[tokio::test]
async fn an_outage_abandons_nothing() {
    let (lab, proxy) = Lab::behind_proxy().await;
    let mut web = lab.release("web");
    web.deploy(with(manifests(&[config_map("a", "1")]), json!({"abandonAfter": "1ms"}))).await;
    proxy.set_rule(|request| {
        if request.impersonated_user.is_some() {
            ProxyAction::Fail(503, "down".into())
        } else {
            ProxyAction::Forward
        }
    });

    web.delete();
    web.until_reason(Reason::ApiUnavailable).await;
    proxy.set_rule(|_| ProxyAction::Forward);

    web.until_reason(Reason::Uninstalled).await;
    assert!(lab.managed("ConfigMap").await.is_empty());
}
