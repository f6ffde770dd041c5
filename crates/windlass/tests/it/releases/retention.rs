//! Data that leaves a release stays, until someone asks for it to be deleted.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_api::annotations::{APPROVE, PRUNE, ROLLBACK};
use windlass_cluster::Object;

use super::objects::*;
use super::steps::{ANY, from_chart, retained};
use crate::harness::{Lab, resource};

const CLAIM: &str = "PersistentVolumeClaim";

/// A ConfigMap and these objects.
fn beside_config(objects: &[Value]) -> Value {
    manifests(&[&[config_map("config", "1")], objects].concat())
}

#[tokio::test]
async fn what_a_waiting_change_has_or_may_have_again_is_not_pruned() {
    let lab = Lab::start().await;
    lab.publish("any", "1.0.0", &ANY).await;
    let [back, spare] = ["back", "spare"].map(|name| claim(name, "standard"));
    lab.deploy("web", beside_config(&[back.clone(), spare])).await;
    lab.deploy("web", beside_config(&[])).await;
    let unreadable = json!({"valuesFrom": [{"kind": "Secret", "name": "absent"}]});
    lab.refused("web", with(from_chart("any", json!({})), unreadable), Reason::ValuesNotFound).await;
    assert_eq!(retained(&lab.prune("Release", "web").await["status"]), ["back", "spare"]);
    let manual = with(beside_config(&[back]), json!({"approval": "Manual"}));
    lab.refused("web", manual, Reason::AwaitingApproval).await;

    let release = lab.prune("Release", "web").await;

    assert_eq!(retained(&release["status"]), ["back"]);
    lab.newest_event(Reason::PruneRefused, |message| message.contains("has it again")).await;
    lab.gone(CLAIM, "spare").await;
}

#[tokio::test]
async fn data_that_leaves_is_retained_taken_back_and_pruned_on_request() {
    let lab = Lab::start().await;
    let space = format!("{}-space", lab.namespace);
    let definition = crd(&format!("{}.example.com", lab.namespace), "Note", &["v1"], &[]);
    let data = [claim("data", "standard"), namespace(&space), definition.clone()];
    lab.deploy("web", beside_config(&[&data[..], &[config_map("extra", "1")]].concat())).await;
    let mut live = Vec::new();
    for object in &data {
        live.push(lab.get(object.kind(), object.name()).await);
    }

    let release = lab.deploy("web", beside_config(&[])).await;
    assert_eq!(retained(&release["status"]), ["data", &space, definition.name()]);
    assert!(lab.event(Reason::Retained).await.contains(&format!("{CLAIM} {}/data", lab.namespace)));
    assert_eq!(lab.managed("ConfigMap").await, ["config"]);
    lab.still_has(&live).await;

    lab.annotate("Release", "web", ROLLBACK, "1").await;
    assert!(retained(&lab.at_revision("web", 3).await["status"]).is_empty());
    lab.annotate("Release", "web", ROLLBACK, "2").await;
    lab.at_revision("web", 4).await;
    lab.annotate("Release", "web", PRUNE, "list:of-before").await;
    assert!(lab.event(Reason::PruneRefused).await.contains("has changed"));
    lab.still_has(&live).await;

    assert!(retained(&lab.prune("Release", "web").await["status"]).is_empty());
    for object in &data {
        assert!(lab.find(object.kind(), object.name()).await.is_none_or(|live| live.is_terminating()));
    }
}

#[tokio::test]
async fn prune_spares_what_is_in_use_marked_keep_or_a_later_object_of_the_same_name() {
    let lab = Lab::start().await;
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "mounted"}}]);
    let web = with(deployment("web", "v1"), json!({"spec": {"template": {"spec": {"volumes": volumes}}}}));
    let claims =
        [claim("mounted", "standard"), kept(claim("kept", "standard")), claim("replaced", "standard")];
    lab.deploy("web", manifests(&[&claims[..], std::slice::from_ref(&web)].concat())).await;
    lab.deploy("web", manifests(&[web])).await;
    lab.delete(CLAIM, "replaced").await;
    lab.gone(CLAIM, "replaced").await;
    lab.apply(claim("replaced", "standard")).await;

    let release = lab.prune("Release", "web").await;

    assert_eq!(retained(&release["status"]), ["kept", "mounted"]);
    assert_eq!(lab.list(CLAIM, "").await.iter().filter(|claim| !claim.is_terminating()).count(), 3);
}

#[tokio::test]
async fn a_set_that_would_delete_its_claims_goes_only_after_success_and_without_them() {
    let lab = Lab::start().await;
    let container = json!({"name": "main", "image": "v1", "envFrom": [{"secretRef": {"name": "login"}}]});
    let set = set_with_claims("db", 1, json!({"whenDeleted": "Delete"}));
    let set = with(set, json!({"spec": {"template": {"spec": {"containers": [container]}}}}));
    let database = [set, secret("login", "password", "correct-horse")];
    lab.deploy("web", beside_config(&database)).await;
    let data =
        lab.wait(CLAIM, "data-db-0", |claim| !claim.items("/metadata/ownerReferences").is_empty()).await;
    let before = [data, lab.get("Secret", "login").await, lab.get("StatefulSet", "db").await];

    lab.refused("web", beside_config(&[doomed(deployment("web", "v1"))]), Reason::WorkloadFailed).await;
    lab.still_has(&before).await;
    let release = lab.deploy("web", beside_config(&[])).await;

    assert_eq!(retained(&release["status"]), ["data-db-0", "login"]);
    lab.gone("Pod", "db-0").await;
    lab.still_has(&before[..2]).await;
    assert!(retained(&lab.deploy("web", beside_config(&database)).await["status"]).is_empty());
    lab.still_has(&before[..2]).await;
}

#[tokio::test]
async fn a_set_that_shrinks_or_is_recreated_keeps_its_claims() {
    let lab = Lab::start().await;
    let policy = json!({"whenDeleted": "Delete", "whenScaled": "Delete"});
    lab.deploy("web", manifests(&[set_with_claims("db", 2, policy.clone())])).await;
    let claims = [lab.get(CLAIM, "data-db-0").await, lab.get(CLAIM, "data-db-1").await];
    let smaller = set_with_claims("db", 1, policy.clone());

    let release = lab.deploy("web", manifests(std::slice::from_ref(&smaller))).await;
    assert_eq!(retained(&release["status"]), ["data-db-1"]);
    assert_eq!(lab.get("StatefulSet", "db").await["spec"]["persistentVolumeClaimRetentionPolicy"], policy);
    let renamed = with(smaller, json!({"spec": {"serviceName": "other"}}));
    lab.deploy("web", with(manifests(&[renamed]), json!({"recreate": ["*"]}))).await;
    lab.still_has(&claims).await;

    lab.uninstall("web").await;
    lab.gone(CLAIM, "data-db-0").await;
    lab.still_has(&claims[1..]).await;
}

#[tokio::test]
async fn a_custom_resource_is_pruned_only_if_its_claims_can_be_detached() {
    let lab = Lab::start().await;
    let group = format!("{}.example.com", lab.namespace);
    let kind = format!("Db{}", lab.namespace.replace('-', ""));
    lab.apply(crd(&group, &kind, &["v1"], &[])).await;
    lab.address(&kind, "").await;
    let databases = ["direct", "indirect", "stateless"]
        .map(|name| object(&format!("{group}/v1"), &kind, name, json!({})));
    let nested = resource("Release", "nested", manifests(&[claim("of-nested", "standard")]));
    lab.deploy("web", beside_config(&[&databases[..], &[nested]].concat())).await;
    let between = lab.apply(owned_by(config_map("between", ""), &lab.get(&kind, "indirect").await)).await;
    let claims = [
        lab.apply(owned_by(claim("of-direct", "standard"), &lab.get(&kind, "direct").await)).await,
        lab.apply(owned_by(claim("of-indirect", "standard"), &between)).await,
        lab.wait(CLAIM, "of-nested", |_| true).await,
    ];

    let release = lab.deploy("web", beside_config(&[])).await;

    assert_eq!(retained(&release["status"]), ["indirect", "nested", "of-direct"]);
    assert_eq!(lab.list(&kind, "").await.iter().map(Object::name).collect::<Vec<_>>(), ["indirect"]);
    assert!(lab.get(CLAIM, "of-direct").await.items("/metadata/ownerReferences").is_empty());
    lab.still_has(&claims).await;
}

#[tokio::test]
async fn an_owner_is_retained_if_the_identity_may_not_detach_its_claims() {
    let lab = Lab::start().await;
    let rules =
        json!([{"apiGroups": ["*"], "resources": ["releases", "secrets", "configmaps"], "verbs": ["*"]}]);
    let tenant = lab.grant(&format!("narrow-{}", lab.namespace), rules).await;
    tenant.deploy("web", beside_config(&[config_map("owner", ""), config_map("plain", "")])).await;
    let data = lab.apply(owned_by(claim("data", "standard"), &lab.get("ConfigMap", "owner").await)).await;

    let release = tenant.deploy("web", beside_config(&[])).await;

    assert_eq!(retained(&release["status"]), ["data", "owner"]);
    assert_eq!(lab.managed("ConfigMap").await, ["config", "owner"]);
    lab.still_has(&[data]).await;
}

#[tokio::test]
async fn what_moves_to_a_hook_or_to_crds_is_neither_pruned_nor_retained() {
    let lab = Lab::start().await;
    let definition = crd(&format!("{}.example.com", lab.namespace), "Note", &["v1"], &[]);
    let moving = [claim("data", "standard"), config_map("on-delete", "1")];
    lab.publish("any", "1.0.0", &ANY).await;
    let first =
        from_chart("any", json!({"objects": [moving[0], moving[1], definition, config_map("stays", "1")]}));
    lab.deploy("web", first.clone()).await;
    let before = [lab.get(CLAIM, "data").await, lab.get("ConfigMap", "on-delete").await];
    lab.publish("any", "1.1.0", &[ANY[0], ("crds/note.yaml", &definition.to_string())]).await;
    let [data, map] = moving;
    let objects =
        json!({"objects": [hook(data, "pre-upgrade"), hook(map, "pre-delete"), config_map("stays", "1")]});

    let second = with(from_chart("any", objects), json!({"crds": "Skip", "chart": {"version": "1.1.0"}}));
    assert!(retained(&lab.deploy("web", second).await["status"]).is_empty());
    lab.deploy("web", with(first, json!({"chart": {"version": "1.0.0"}}))).await;

    lab.still_has(&before).await;
}

#[tokio::test]
async fn a_hook_deletes_no_data_and_nothing_that_is_marked_keep() {
    let lab = Lab::start().await;
    let hooks = |value: &str| {
        let objects = [
            claim("replaced", "standard"),
            deleted_when(claim("cleared", "standard"), "hook-succeeded"),
            kept(config_map("kept", value)),
            kept(job("migrate", value)),
        ];
        beside_config(&objects.map(|object| hook(object, "pre-install,pre-upgrade")))
    };
    lab.deploy("web", hooks("v1")).await;
    let mut before = vec![lab.get("ConfigMap", "kept").await, lab.get("Job", "migrate").await];
    before.extend([lab.get(CLAIM, "replaced").await, lab.get(CLAIM, "cleared").await]);

    let release = lab.deploy("web", hooks("v2")).await;

    lab.still_has(&before).await;
    assert_eq!(retained(&release["status"]), ["cleared"]);
    assert_eq!(lab.value_of("kept").await, "v2");
    assert_eq!(lab.list("Job", "").await.iter().map(image_of).collect::<Vec<_>>(), ["v1", "v2"]);
}

#[tokio::test]
async fn a_render_with_no_objects_waits_for_approval() {
    let lab = Lab::start().await;
    lab.deploy("web", beside_config(&[claim("data", "standard")])).await;

    let message = lab.refused("web", manifests(&[]), Reason::AwaitingApproval).await;
    assert!(
        message.contains("it has no objects") && message.contains("1 to delete, 1 to retain"),
        "{message}"
    );
    assert_eq!(lab.managed("ConfigMap").await, ["config"]);
    let held = lab.get("Release", "web").await;
    lab.annotate("Release", "web", APPROVE, held.text("/status/plan/digest")).await;

    assert_eq!(retained(&lab.at_revision("web", 2).await["status"]), ["data"]);
    lab.uninstall("web").await;
    assert!(lab.event(Reason::Uninstalled).await.contains("left in place: PersistentVolumeClaim"));
    assert_eq!(lab.managed(CLAIM).await, ["data"]);
}

#[tokio::test]
async fn a_retained_claim_that_the_identity_may_not_read_does_not_hold_up_an_uninstall() {
    let lab = Lab::start().await;
    let resources = ["releases", "secrets", "configmaps", "statefulsets"];
    let rules = json!([{"apiGroups": ["*"], "resources": resources, "verbs": ["*"]}]);
    let tenant = lab.grant(&format!("narrow-{}", lab.namespace), rules).await;
    tenant.deploy("web", beside_config(&[set_with_claims("db", 1, json!({}))])).await;
    assert_eq!(retained(&tenant.deploy("web", beside_config(&[])).await["status"]), ["data-db-0"]);

    lab.uninstall("web").await;

    assert!(lab.event(Reason::Uninstalled).await.contains("data-db-0"));
    assert!(lab.managed("ConfigMap").await.is_empty());
}

#[tokio::test]
async fn a_generated_password_is_retained_when_a_workload_with_claims_stops_reading_it() {
    let lab = Lab::start().await;
    lab.publish("any", "1.0.0", &ANY).await;
    let spec = |secrets: &[Value]| {
        let sources: Vec<_> =
            secrets.iter().map(|secret| json!({"secretRef": {"name": secret.name()}})).collect();
        let pod = json!({"containers": [{"name": "main", "image": "v1", "envFrom": sources}]});
        let set = with(set_with_claims("db", 1, json!({})), json!({"spec": {"template": {"spec": pod}}}));
        from_chart("any", json!({"objects": ([secrets, &[set]].concat())}))
    };
    lab.deploy("web", spec(&[generated("login"), secret("given", "password", "correct-horse")])).await;

    let release = lab.deploy("web", spec(&[])).await;

    assert_eq!(retained(&release["status"]), ["login"]);
    assert_eq!(lab.managed("Secret").await, ["login"]);
}

#[tokio::test]
async fn a_request_to_prune_that_comes_back_or_comes_from_a_file_deletes_nothing() {
    let lab = Lab::start().await;
    let with_claim = |name| beside_config(&[claim(name, "standard")]);
    let is_handled = |request: &'static str| {
        move |release: &Value| release.items("/status/handled/prune").contains(&json!(request))
    };
    lab.deploy("web", with_claim("data")).await;
    for request in ["first", "second"] {
        lab.annotate("Release", "web", PRUNE, request).await;
        lab.wait("Release", "web", is_handled(request)).await;
    }
    let data = lab.get(CLAIM, "data").await;
    lab.deploy("web", with_claim("slip")).await;

    lab.annotate("Release", "web", PRUNE, "first").await;
    lab.reconcile("web").await;
    let export = json!({"metadata": {"annotations": {PRUNE: "forgotten"}}, "spec": with_claim("data")});
    lab.patch("Release", "web", export).await;

    assert_eq!(retained(&lab.at_revision("web", 3).await["status"]), ["slip"]);
    assert!(lab.event(Reason::PruneRefused).await.contains("came with a change to the spec"));
    lab.still_has(&[data]).await;
}
