//! Data that leaves a release stays, until someone asks for it to be deleted.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_cluster::Object;
use windlass_testkit::objects::*;

use crate::harness::Lab;

const CLAIM: &str = "PersistentVolumeClaim";

/// A ConfigMap and these objects.
fn beside_config(objects: &[Value]) -> Value {
    manifests(&[&[config_map("config", "1")], objects].concat())
}

#[tokio::test]
async fn what_a_waiting_change_has_or_may_have_again_is_not_pruned() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    lab.publish("any", "1.0.0", &ANY);
    let [back, spare] = ["back", "spare"].map(|name| claim(name, "standard"));
    web.deploy(beside_config(&[back.clone(), spare])).await;
    web.deploy(beside_config(&[])).await;
    let unreadable = json!({"valuesFrom": [{"kind": "Secret", "name": "absent"}]});
    web.apply_until(with(from_chart("any", json!({})), unreadable), Reason::ValuesNotFound).await;
    web.prune().await;
    assert_eq!(web.retained(), ["back", "spare"]);
    let manual = with(beside_config(&[back]), json!({"approval": "Manual"}));
    web.apply_until(manual, Reason::AwaitingApproval).await;

    web.prune().await;

    assert_eq!(web.retained(), ["back"]);
    assert!(web.event(Reason::PruneRefused).contains("has it again"));
    lab.gone(CLAIM, "spare").await;
}

#[tokio::test]
async fn data_that_leaves_is_retained_taken_back_and_pruned_on_request() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let space = format!("{}-space", lab.namespace);
    let definition = crd(&lab.group(), "Note", &["v1"], &[]);
    let data = [claim("data", "standard"), namespace(&space), definition.clone()];
    web.deploy(beside_config(&[&data[..], &[config_map("extra", "1")]].concat())).await;
    let mut live = Vec::new();
    for object in &data {
        live.push(lab.get(object.kind(), object.name()).await);
    }

    web.deploy(beside_config(&[])).await;
    assert_eq!(web.retained(), ["data", definition.name(), &space]);
    assert!(web.event(Reason::Retained).contains(&format!("{CLAIM} {}/data", lab.namespace)));
    assert_eq!(lab.managed("ConfigMap").await, ["config"]);
    lab.still_has(&live).await;

    web.roll_back("1");
    web.until_revision(3).await;
    assert!(web.retained().is_empty());
    web.roll_back("2");
    web.until_revision(4).await;
    web.request(|requests| requests.prune = Some("list:of-before".into()));
    assert!(web.until_event(Reason::PruneRefused).await.contains("has changed"));
    lab.still_has(&live).await;

    web.prune().await;
    assert!(web.retained().is_empty());
    for object in &data {
        assert!(lab.find(object.kind(), object.name()).await.is_none_or(|live| live.is_terminating()));
    }
}

#[tokio::test]
async fn prune_spares_what_is_in_use_marked_keep_or_a_later_object_of_the_same_name() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "mounted"}}]);
    let mounting =
        with(deployment("web", "v1"), json!({"spec": {"template": {"spec": {"volumes": volumes}}}}));
    let claims =
        [claim("mounted", "standard"), kept(claim("kept", "standard")), claim("replaced", "standard")];
    web.deploy(manifests(&[&claims[..], std::slice::from_ref(&mounting)].concat())).await;
    web.deploy(manifests(&[mounting])).await;
    lab.delete(CLAIM, "replaced").await;
    lab.gone(CLAIM, "replaced").await;
    lab.apply(claim("replaced", "standard")).await;

    web.prune().await;

    assert_eq!(web.retained(), ["kept", "mounted"]);
    assert_eq!(lab.list(CLAIM, "").await.iter().filter(|claim| !claim.is_terminating()).count(), 3);
}

#[tokio::test]
async fn a_set_that_would_delete_its_claims_goes_only_after_success_and_without_them() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let container = json!({"name": "main", "image": "v1", "envFrom": [{"secretRef": {"name": "login"}}]});
    let set = set_with_claims("db", 1, json!({"whenDeleted": "Delete"}));
    let set = with(set, json!({"spec": {"template": {"spec": {"containers": [container]}}}}));
    let database = [set, secret("login", "password", "correct-horse")];
    web.deploy(beside_config(&database)).await;
    let data =
        lab.wait(CLAIM, "data-db-0", |claim| !claim.items("/metadata/ownerReferences").is_empty()).await;
    let before = [data, lab.get("Secret", "login").await, lab.get("StatefulSet", "db").await];

    web.apply_until(beside_config(&[doomed(deployment("web", "v1"))]), Reason::WorkloadFailed).await;
    lab.still_has(&before).await;
    web.deploy(beside_config(&[])).await;

    assert_eq!(web.retained(), ["data-db-0", "login"]);
    lab.gone("Pod", "db-0").await;
    lab.still_has(&before[..2]).await;
    web.deploy(beside_config(&database)).await;
    assert!(web.retained().is_empty());
    lab.still_has(&before[..2]).await;
}

#[tokio::test]
async fn a_set_that_shrinks_or_is_recreated_keeps_its_claims() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let policy = json!({"whenDeleted": "Delete", "whenScaled": "Delete"});
    web.deploy(manifests(&[set_with_claims("db", 2, policy.clone())])).await;
    let claims = [lab.get(CLAIM, "data-db-0").await, lab.get(CLAIM, "data-db-1").await];
    let smaller = set_with_claims("db", 1, policy.clone());

    web.deploy(manifests(std::slice::from_ref(&smaller))).await;
    assert_eq!(web.retained(), ["data-db-1"]);
    assert_eq!(lab.get("StatefulSet", "db").await["spec"]["persistentVolumeClaimRetentionPolicy"], policy);
    let renamed = with(smaller, json!({"spec": {"serviceName": "other"}}));
    web.deploy(with(manifests(&[renamed]), json!({"recreate": ["*"]}))).await;
    lab.still_has(&claims).await;

    web.uninstall().await;
    lab.gone(CLAIM, "data-db-0").await;
    lab.still_has(&claims[1..]).await;
}

#[tokio::test]
async fn an_owner_is_retained_if_the_identity_may_not_detach_its_claims() {
    let lab = Lab::start().await;
    let mut web = lab.release("web").acting_as(lab.tenant(&["secrets", "configmaps"]).await);
    web.deploy(beside_config(&[config_map("owner", ""), config_map("plain", "")])).await;
    let data = lab.apply(owned_by(claim("data", "standard"), &lab.get("ConfigMap", "owner").await)).await;

    web.deploy(beside_config(&[])).await;

    assert_eq!(web.retained(), ["data", "owner"]);
    assert_eq!(lab.managed("ConfigMap").await, ["config", "owner"]);
    lab.still_has(&[data]).await;
}

#[tokio::test]
async fn what_moves_to_a_hook_or_to_crds_is_neither_pruned_nor_retained() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let definition = crd(&lab.group(), "Note", &["v1"], &[]);
    let moving = [claim("data", "standard"), config_map("on-delete", "1")];
    lab.publish("any", "1.0.0", &ANY);
    let first =
        from_chart("any", json!({"objects": [moving[0], moving[1], definition, config_map("stays", "1")]}));
    web.deploy(first.clone()).await;
    let before = [lab.get(CLAIM, "data").await, lab.get("ConfigMap", "on-delete").await];
    lab.publish("any", "1.1.0", &[ANY[0], ("crds/note.yaml", &definition.to_string())]);
    let [data, map] = moving;
    let objects =
        json!({"objects": [hook(data, "pre-upgrade"), hook(map, "pre-delete"), config_map("stays", "1")]});

    let second = with(from_chart("any", objects), json!({"crds": "Skip", "chart": {"version": "1.1.0"}}));
    web.deploy(second).await;
    assert!(web.retained().is_empty());
    web.deploy(with(first, json!({"chart": {"version": "1.0.0"}}))).await;

    lab.still_has(&before).await;
}

#[tokio::test]
async fn a_hook_deletes_no_data_and_nothing_that_is_marked_keep() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let hooks = |value: &str| {
        let objects = [
            claim("replaced", "standard"),
            deleted_when(claim("cleared", "standard"), "hook-succeeded"),
            kept(config_map("kept", value)),
            kept(job("migrate", value)),
        ];
        beside_config(&objects.map(|object| hook(object, "pre-install,pre-upgrade")))
    };
    web.deploy(hooks("v1")).await;
    let mut before = vec![lab.get("ConfigMap", "kept").await, lab.get("Job", "migrate").await];
    before.extend([lab.get(CLAIM, "replaced").await, lab.get(CLAIM, "cleared").await]);

    web.deploy(hooks("v2")).await;

    lab.still_has(&before).await;
    assert_eq!(web.retained(), ["cleared"]);
    assert_eq!(lab.value_of("kept").await, "v2");
    assert_eq!(lab.list("Job", "").await.iter().map(image_of).collect::<Vec<_>>(), ["v1", "v2"]);
}

#[tokio::test]
async fn a_render_with_no_objects_waits_for_approval() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    web.deploy(beside_config(&[claim("data", "standard")])).await;

    let message = web.apply_until(manifests(&[]), Reason::AwaitingApproval).await;
    assert!(
        message.contains("it has no objects") && message.contains("1 to delete, 1 to retain"),
        "{message}"
    );
    assert_eq!(lab.managed("ConfigMap").await, ["config"]);
    let digest = web.state().plan.unwrap().digest;
    web.request(|requests| requests.approve = Some(digest));

    web.until_revision(2).await;
    assert_eq!(web.retained(), ["data"]);
    assert!(web.uninstall().await.message.contains("left in place: PersistentVolumeClaim"));
    assert_eq!(lab.managed(CLAIM).await, ["data"]);
}

#[tokio::test]
async fn a_retained_claim_that_the_identity_may_not_read_does_not_hold_up_an_uninstall() {
    let lab = Lab::start().await;
    let mut web = lab.release("web").acting_as(lab.tenant(&["secrets", "configmaps", "statefulsets"]).await);
    web.deploy(beside_config(&[set_with_claims("db", 1, json!({}))])).await;
    web.deploy(beside_config(&[])).await;
    assert_eq!(web.retained(), ["data-db-0"]);

    let outcome = web.uninstall().await;

    assert!(outcome.message.contains("data-db-0"));
    assert!(lab.managed("ConfigMap").await.is_empty());
}

#[tokio::test]
async fn a_generated_password_is_retained_when_a_workload_with_claims_stops_reading_it() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    lab.publish("any", "1.0.0", &ANY);
    let spec = |secrets: &[Value]| {
        let sources: Vec<_> =
            secrets.iter().map(|secret| json!({"secretRef": {"name": secret.name()}})).collect();
        let pod = json!({"containers": [{"name": "main", "image": "v1", "envFrom": sources}]});
        let set = with(set_with_claims("db", 1, json!({})), json!({"spec": {"template": {"spec": pod}}}));
        from_chart("any", json!({"objects": ([secrets, &[set]].concat())}))
    };
    web.deploy(spec(&[generated("login"), secret("given", "password", "correct-horse")])).await;

    web.deploy(spec(&[])).await;

    assert_eq!(web.retained(), ["login"]);
    assert_eq!(lab.managed("Secret").await, ["login"]);
}
