//! Deleting Releases, and whose objects go with them.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_api::annotations::{APPROVE, ROLLBACK};
use windlass_cluster::Object;
use windlass_sandbox::{Options, Verdict};

use super::objects::*;
use super::steps::{condition, record_name, retained};
use crate::harness::{Lab, eventually, sandbox_with};

#[tokio::test]
async fn an_adopted_object_outlives_all_that_its_first_release_does() {
    let lab = Lab::start().await;
    let set = workload("StatefulSet", "db", "v1");
    lab.deploy("a", manifests(std::slice::from_ref(&set))).await;
    let before = lab.get("StatefulSet", "db").await;

    let message = lab.refused("b", manifests(std::slice::from_ref(&set)), Reason::OwnershipConflict).await;
    assert!(message.contains(&format!("belongs to the release {}/a", lab.namespace)), "{message}");
    lab.deploy("b", with(manifests(&[set]), json!({"takeOwnership": true}))).await;
    lab.wait("Release", "a", |it| condition(it, "Drifted").text("/message").contains("now belongs to")).await;
    lab.deploy("a", manifests(&[config_map("a", "1")])).await;
    lab.annotate("Release", "a", ROLLBACK, "1").await;
    lab.at_revision("a", 3).await;
    lab.uninstall("a").await;

    let after = lab.get("StatefulSet", "db").await;
    assert_eq!((after.uid(), after.annotation("meta.helm.sh/release-name")), (before.uid(), Some("b")));
}

#[tokio::test]
async fn taking_an_object_from_a_release_with_manual_approval_waits_for_approval() {
    let lab = Lab::start().await;
    let spec = manifests(&[config_map("a", "1")]);
    lab.deploy("first", spec.clone()).await;
    lab.deploy("first", with(spec.clone(), json!({"approval": "Manual"}))).await;

    let message =
        lab.refused("second", with(spec, json!({"takeOwnership": true})), Reason::AwaitingApproval).await;

    assert!(message.contains("takes objects from a release that has manual approval"), "{message}");
    assert_eq!(lab.get("ConfigMap", "a").await.annotation("meta.helm.sh/release-name"), Some("first"));
}

#[tokio::test]
async fn an_object_of_no_release_is_not_adopted_unasked() {
    let lab = Lab::start().await;
    lab.apply(config_map("a", "by hand")).await;

    lab.refused("web", manifests(&[config_map("a", "1")]), Reason::OwnershipConflict).await;
    lab.uninstall("web").await;

    assert_eq!(lab.value_of("a").await, "by hand");
}

#[tokio::test]
async fn an_orphaned_or_suspended_release_leaves_everything_for_the_next() {
    let lab = Lab::start().await;
    let spec = manifests(&[config_map("a", "1")]);
    lab.deploy("web", with(spec.clone(), json!({"deletionPolicy": "Orphan"}))).await;
    lab.uninstall("web").await;

    assert_eq!(condition(&lab.deploy("web", spec).await, "Ready")["reason"], "TakenOver");
    lab.suspend("web").await;
    lab.uninstall("web").await;

    assert_eq!(
        (lab.managed("ConfigMap").await, lab.history("web").await),
        (vec!["a".into()], vec!["deployed".into()])
    );
}

#[tokio::test]
async fn an_uninstall_leaves_a_namespace_or_a_crd_that_others_use() {
    let lab = Lab::start().await;
    let [empty, hooked, used, made] =
        ["empty", "hooked", "used", "made"].map(|end| format!("{}-{end}", lab.namespace));
    let group = format!("{}.example.com", lab.namespace);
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
    lab.deploy("web", with(manifests(&objects), json!({"targetNamespace": made, "createNamespace": true})))
        .await;
    lab.within(&used).apply(config_map("bystander", "1")).await;
    lab.apply(custom(&shared_kind, "bystander")).await;

    lab.uninstall("web").await;

    let left = format!(
        "left in place: CustomResourceDefinition {}, Namespace {hooked}, Namespace {made}, Namespace {used}",
        definitions[1].name()
    );
    assert_eq!(lab.event(Reason::Uninstalled).await, format!("uninstalled; {left}"));
    assert!(lab.find("Namespace", &empty).await.is_none_or(|namespace| namespace.is_terminating()));
    assert!(!lab.get("Namespace", &used).await.is_terminating());
    lab.gone("CustomResourceDefinition", definitions[0].name()).await;
}

#[tokio::test]
async fn an_uninstall_that_may_not_look_into_a_namespace_leaves_it() {
    let lab = Lab::start().await;
    let space = format!("{}-space", lab.namespace);
    let tenant = lab.tenant().await;
    let rbac = |kind, rest| object("rbac.authorization.k8s.io/v1", kind, &space, rest);
    let rule = json!({"apiGroups": [""], "resources": ["namespaces"], "verbs": ["*"]});
    let subject = json!({"kind": "User", "name": format!("tenant-of-{}", lab.namespace)});
    lab.apply(rbac("ClusterRole", json!({"rules": [rule]}))).await;
    let binding = json!({"roleRef": {"kind": "ClusterRole", "name": space}, "subjects": [subject]});
    lab.apply(rbac("ClusterRoleBinding", binding)).await;
    tenant.deploy("web", manifests(&[namespace(&space)])).await;

    lab.uninstall("web").await;

    assert!(lab.event(Reason::Caution).await.contains("cannot be listed"));
    assert!(!lab.get("Namespace", &space).await.is_terminating());
}

#[tokio::test]
async fn an_uninstall_that_cannot_run_its_hooks_leaves_the_data() {
    let mut lab = Lab::start().await;
    let objects = [claim("data", "standard"), config_map("a", "1"), hook(job("backup", "v1"), "pre-delete")];
    lab.deploy("web", manifests(&objects)).await;
    lab.stop().await;
    lab.delete("Secret", &record_name("web", 1)).await;
    lab.delete("Release", "web").await;

    lab.restart().await;

    lab.gone("Release", "web").await;
    assert_eq!(lab.managed("PersistentVolumeClaim").await, ["data"]);
    assert!(lab.managed("ConfigMap").await.is_empty());
}

#[tokio::test]
async fn cascade_orphan_orphans_even_while_the_operator_is_down() {
    let mut lab = Lab::start().await;
    lab.deploy("web", manifests(&[config_map("a", "1")])).await;
    lab.stop().await;
    lab.delete_orphaning("Release", "web").await;
    lab.garbage_collector_has_run().await;

    lab.restart().await;

    lab.gone("Release", "web").await;
    assert!(lab.event(Reason::Orphaned).await.ends_with("--cascade=orphan"));
    assert_eq!(lab.managed("ConfigMap").await, ["a"]);
}

#[tokio::test]
async fn a_renamed_release_is_handed_over_with_what_it_has_retained() {
    let lab = Lab::start().await;
    let spec = |value, more: &[Value]| {
        let objects = [&[claim("data", "standard"), config_map("a", value)], more].concat();
        with(manifests(&objects), json!({"releaseName": "db"}))
    };
    lab.deploy("old", spec("1", &[claim("spare", "standard"), set_with_claims("db", 1, json!({}))])).await;
    lab.deploy("old", spec("1", &[])).await;
    let data = lab.get("PersistentVolumeClaim", "data").await;
    lab.refused("new", spec("2", &[]), Reason::NameConflict).await;

    lab.uninstall("old").await;

    assert_eq!(retained(&lab.at_revision("new", 3).await["status"]), ["data-db-0", "spare"]);
    assert_eq!(lab.value_of("a").await, "2");
    lab.still_has(&[data]).await;
}

#[tokio::test]
async fn a_rename_does_not_carry_out_the_change_that_was_held_under_the_old_name() {
    let lab = Lab::start().await;
    let spec = |value| with(manifests(&[config_map("a", value)]), json!({"releaseName": "db"}));
    lab.deploy("old", spec("1")).await;
    lab.refused("old", with(spec("2"), json!({"approval": "Manual"})), Reason::AwaitingApproval).await;
    lab.refused("new", spec("2"), Reason::NameConflict).await;

    lab.uninstall("old").await;

    assert!(lab.reason("Release", "new", Reason::AwaitingApproval).await.contains("has manual approval"));
    assert_eq!(lab.value_of("a").await, "1");
    let held = lab.get("Release", "new").await;
    lab.annotate("Release", "new", APPROVE, held.text("/status/plan/digest")).await;
    lab.at_revision("new", 2).await;
    lab.deploy("new", spec("3")).await;
}

#[tokio::test]
async fn an_adopted_release_lists_as_retained_only_what_can_be_its_own() {
    let lab = Lab::start().await;
    let spec = manifests(&[config_map("a", "1")]);
    lab.deploy("web", manifests(&[config_map("a", "1"), claim("data", "standard")])).await;
    let orphaned = lab.deploy("web", with(spec.clone(), json!({"deletionPolicy": "Orphan"}))).await;
    lab.uninstall("web").await;
    let bystander = lab.apply(claim("bystander", "standard")).await;
    let object = format!("/PersistentVolumeClaim/{}/bystander", lab.namespace);
    let list =
        json!([orphaned["status"]["retained"][0], {"object": object, "uid": bystander.uid(), "revision": 2}]);
    lab.rewrite_record("web", 2, json!({"windlass": {"retained": list}})).await;

    let release = lab.deploy("web", spec).await;

    assert_eq!(retained(&release["status"]), ["data"]);
}

#[tokio::test]
async fn a_release_that_has_not_adopted_anything_has_nothing_to_prune() {
    let lab = Lab::start().await;
    let spec = |value| with(manifests(&[config_map("a", value)]), json!({"deletionPolicy": "Orphan"}));
    lab.deploy("web", manifests(&[config_map("a", "1"), claim("data", "standard")])).await;
    lab.deploy("web", spec("1")).await;
    lab.uninstall("web").await;

    lab.refused("web", with(spec("2"), json!({"approval": "Manual"})), Reason::AwaitingApproval).await;

    assert_eq!(retained(&lab.get("Release", "web").await["status"]), [""; 0]);
}

#[tokio::test]
async fn an_uninstall_names_the_claims_that_stay() {
    let lab = Lab::start().await;
    let deleting = set_with_claims("cache", 1, json!({"whenDeleted": "Delete"}));
    let keep = json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}});
    let kept = with(claim("kept", "standard"), keep);
    lab.deploy("web", manifests(&[set_with_claims("db", 1, json!({})), deleting, kept])).await;

    lab.uninstall("web").await;

    let left = ["data-db-0", "kept"].map(|name| format!("PersistentVolumeClaim {}/{name}", lab.namespace));
    assert_eq!(
        lab.event(Reason::Uninstalled).await,
        format!("uninstalled; left in place: {}", left.join(", "))
    );
    lab.gone("PersistentVolumeClaim", "data-cache-0").await;
}

#[tokio::test]
async fn cluster_scoped_objects_go_even_if_the_namespace_and_the_record_went_first() {
    let mut lab = Lab::start().await;
    let target = lab.within(&format!("{}-target", lab.namespace));
    let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", &target.namespace, json!({}));
    let spec = manifests(&[role, config_map("a", "1"), hook(pod("farewell"), "pre-delete")]);
    lab.deploy("web", with(spec, json!({"targetNamespace": target.namespace, "createNamespace": true})))
        .await;
    lab.stop().await;
    target.delete("Secret", &record_name("web", 1)).await;
    lab.delete("Namespace", &target.namespace).await;
    lab.delete("Release", "web").await;

    lab.restart().await;

    lab.gone("Release", "web").await;
    assert!(lab.find("ClusterRole", &target.namespace).await.is_none());
}

#[tokio::test]
async fn a_forbidden_uninstall_is_abandoned_with_a_list_and_no_stronger_identity() {
    let lab = Lab::start_with(&["--max-backoff", "1s"]).await;
    let tenant = lab.tenant().await;
    tenant.deploy("web", with(manifests(&[config_map("a", "1")]), json!({"abandonAfter": "1h"}))).await;
    lab.delete("RoleBinding", &format!("tenant-of-{}", lab.namespace)).await;
    let map = lab.address("ConfigMap", "a").await;
    eventually(async || tenant.actor.get(&map).await.err().ok_or("it is still allowed".to_owned())).await;

    lab.delete("Release", "web").await;
    let message = lab.reason("Release", "web", Reason::Forbidden).await;
    assert!(message.contains("tenant-of-") && message.ends_with("abandoned if this lasts 1h"), "{message}");
    lab.patch("Release", "web", json!({"spec": {"abandonAfter": "1s"}})).await;

    lab.gone("Release", "web").await;
    assert!(lab.event(Reason::Abandoned).await.contains(&format!("leaving ConfigMap {}/a", lab.namespace)));
    assert_eq!(lab.managed("ConfigMap").await, ["a"]);
}

#[tokio::test]
async fn an_outage_abandons_nothing() {
    let (lab, proxy) = Lab::behind_proxy(&["--max-backoff", "1s"]).await;
    lab.deploy("web", with(manifests(&[config_map("a", "1")]), json!({"abandonAfter": "1ms"}))).await;
    proxy.set_rule(|request| {
        if request.impersonated_user.is_some() { Verdict::Fail(503, "down".into()) } else { Verdict::Pass }
    });

    lab.delete("Release", "web").await;
    lab.reason("Release", "web", Reason::ApiUnavailable).await;
    proxy.set_rule(|_| Verdict::Pass);

    lab.gone("Release", "web").await;
    assert!(lab.managed("ConfigMap").await.is_empty());
}

#[tokio::test]
async fn deleting_our_crds_removes_no_workload() {
    let sandbox = sandbox_with(&Options::default());
    let mut lab = Lab::idle(&sandbox).await;
    lab.operator.start(sandbox.kubeconfig(), &[]);
    lab.deploy("web", manifests(&[deployment("web", "v1")])).await;

    let names: Vec<_> = windlass_api::crds().iter().map(|crd| crd.name().to_owned()).collect();
    for name in &names {
        lab.delete("CustomResourceDefinition", name).await;
    }
    for name in &names {
        lab.gone("CustomResourceDefinition", name).await;
    }

    assert_eq!(
        (lab.managed("Deployment").await, lab.history("web").await),
        (vec!["web".into()], vec!["deployed".into()])
    );
}
