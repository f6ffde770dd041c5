//! After an upgrade, a rollback or a repair, an object is as a fresh install would make it.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_cluster::Object;
use windlass_testkit::objects::*;

use crate::harness::Lab;

const CONTAINER: &str = "/spec/template/spec/containers/0";

fn web_with(pod: Value) -> Value {
    let spec = Value::from_iter([("spec", pod)]);
    with(deployment("web", "app:1"), json!({"spec": {"template": spec}}))
}

fn container_with(fields: Value) -> Value {
    web_with(json!({"containers": [with(json!({"name": "main", "image": "app:1"}), fields)]}))
}

fn service(name: &str, spec: Value) -> Value {
    object("v1", "Service", name, Value::from_iter([("spec", spec)]))
}

fn taking_over(objects: &[Value]) -> Value {
    with(manifests(objects), json!({"takeOwnership": true}))
}

#[tokio::test]
async fn a_default_that_contradicts_an_upgrade_or_its_rollback_is_cleared() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let set = workload("StatefulSet", "db", "v1");
    web.deploy(manifests(&[web_with(json!({"volumes": [{"name": "d"}]})), set.clone()])).await;
    lab.annotate("Deployment", "web", "note", "stays").await;
    lab.patch("Deployment", "web", json!({"spec": {"minReadySeconds": 0, "revisionHistoryLimit": 3}})).await;
    let mounted = web_with(json!({"volumes": [{"name": "d", "configMap": {"name": "kube-root-ca.crt"}}]}));
    let on_delete = with(set, json!({"spec": {"updateStrategy": {"type": "OnDelete"}}}));

    web.deploy(manifests(&[
        with(mounted, json!({"spec": {"strategy": {"type": "Recreate"}}})),
        on_delete.clone(),
    ]))
    .await;
    web.apply(manifests(&[doomed(deployment("web", "app:2")), on_delete]));
    web.until_message("was rolled back to revision 2").await;

    let live = lab.get("Deployment", "web").await;
    assert_eq!(live["spec"]["strategy"], json!({"type": "Recreate"}));
    assert_eq!(live.pointer("/spec/template/spec/volumes/0/emptyDir"), None);
    assert_eq!((live.annotation("note"), &live["spec"]["revisionHistoryLimit"]), (Some("stays"), &json!(3)));
    assert_eq!(lab.get("StatefulSet", "db").await["spec"]["updateStrategy"], json!({"type": "OnDelete"}));
}

#[tokio::test]
async fn an_edit_that_contradicts_the_manifest_is_repaired_and_other_additions_stay() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let from_field = json!({"name": "WHO", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
    let container = json!({"env": [from_field], "ports": [{"containerPort": 80}], "livenessProbe": {"httpGet": {"port": 80}}});
    web.deploy(manifests(&[
        container_with(container),
        service("web", json!({"ports": [{"name": "http", "port": 80}]})),
    ]))
    .await;
    let mut expected = lab.get("Deployment", "web").await.pointer(CONTAINER).unwrap().clone();
    let added = json!({"name": "DEBUG", "value": "1"});
    expected["env"].as_array_mut().unwrap().push(added.clone());
    let edit =
        |op, path: &str, value| json!({"op": op, "path": format!("{CONTAINER}/{path}"), "value": value});

    lab.patch("Service", "web", json!([{"op": "replace", "path": "/spec/ports/0/port", "value": 81}])).await;
    let edits = [
        edit("replace", "env/0", json!({"name": "WHO", "value": "me"})),
        edit("add", "env/-", added),
        edit("replace", "ports/0/containerPort", json!(81)),
        edit("replace", "livenessProbe", json!({"tcpSocket": {"port": 80}})),
    ];
    lab.patch("Deployment", "web", json!(edits)).await;

    web.until_live("Deployment", "web", |live| live.pointer(CONTAINER) == Some(&expected)).await;
    web.until_live("Service", "web", |live| {
        live.items("/spec/ports").iter().map(|port| &port["port"]).eq([80].iter())
    })
    .await;
}

#[tokio::test]
async fn both_names_of_the_service_account_and_the_default_pull_policy_follow_the_manifest() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    for (pod, account) in [
        (json!({"serviceAccount": "strong"}), "strong"),
        (json!({"serviceAccount": "weak"}), "weak"),
        (json!({}), ""),
        (json!({"serviceAccountName": "strong"}), "strong"),
        (json!({"containers": [{"name": "main", "image": "app:latest"}]}), ""),
    ] {
        web.deploy(with(manifests(&[web_with(pod.clone())]), json!({"wait": false}))).await;
        assert_eq!(
            lab.get("Deployment", "web").await.text("/spec/template/spec/serviceAccountName"),
            account,
            "{pod}"
        );
    }
    assert_eq!(lab.get("Deployment", "web").await.text(&format!("{CONTAINER}/imagePullPolicy")), "Always");
}

#[tokio::test]
async fn an_adopted_object_loses_what_the_manifest_drops_and_keeps_what_others_added() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let probed = json!({"livenessProbe": {"httpGet": {"port": 80}}, "env": [{"name": "A", "value": "1"}]});
    let settings = |data| object("v1", "ConfigMap", "a", Value::from_iter([("data", data)]));
    let first = [
        scripted(container_with(probed), "checksum", "1"),
        settings(json!({"a": "1", "b": "2", "c": "3"})),
        secret("s", "old", "1"),
    ];
    for object in &first {
        lab.create_as("kubectl-client-side-apply", object).await;
    }
    web.deploy(taking_over(&first)).await;
    lab.patch_as("kubectl-rollout", "Deployment", "web", scripted(json!({}), "restartedAt", "now")).await;

    web.apply(taking_over(&[
        deployment("web", "app:1"),
        settings(json!({"a": "1", "c": ""})),
        secret("s", "new", "1"),
    ]));
    let plan = web.preview().await.unwrap().changes;
    web.until_revision(2).await;

    let live = lab.get("Deployment", "web").await;
    let container = live.pointer(CONTAINER).unwrap();
    assert_eq!((container.get("livenessProbe"), container.get("env")), (None, None));
    assert_eq!(live["spec"]["template"]["metadata"]["annotations"], json!({"restartedAt": "now"}));
    assert_eq!(lab.get("ConfigMap", "a").await["data"], json!({"a": "1", "c": ""}));
    assert_eq!(lab.get("Secret", "s").await["data"], json!({"new": "MQ=="}));
    assert!(
        plan.objects.iter().flat_map(|object| &object.fields).any(|field| field.path == "data.b"),
        "{plan:#?}"
    );
}

#[tokio::test]
async fn an_untrusted_manifest_removes_only_what_helms_library_has_set() {
    let lab = Lab::start().await;
    let old = with(config_map("a", "1"), json!({"data": {"dropped": "1", "theirs": "1"}}));
    lab.release("web").deploy(manifests(std::slice::from_ref(&old))).await;
    let mut by_terraform = lab.get("ConfigMap", "a").await;
    by_terraform["metadata"] =
        with(by_terraform["metadata"].take(), json!({"managedFields": null, "resourceVersion": null}));
    lab.delete("ConfigMap", "a").await;
    lab.create_as("terraform-provider-helm_v2.17.0_x5", &by_terraform).await;
    lab.patch("ConfigMap", "a", json!({"data": {"theirs": "2"}})).await;

    let mut web = lab.release("web");
    web.apply(manifests(&[config_map("a", "2")]));
    web.until(|web| web.state().plan.is_some()).await;
    let digest = web.state().plan.unwrap().digest;
    web.request(|requests| requests.approve = Some(digest));
    web.until_revision(2).await;

    assert_eq!(lab.get("ConfigMap", "a").await["data"], json!({"key": "2", "theirs": "2"}));
}

#[tokio::test]
async fn an_empty_list_is_enforced() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let spec = json!({"spec": {"podSelector": {}, "policyTypes": ["Ingress"], "ingress": []}});
    web.deploy(manifests(&[object("networking.k8s.io/v1", "NetworkPolicy", "deny", spec)])).await;

    lab.patch("NetworkPolicy", "deny", json!({"spec": {"ingress": [{}]}})).await;

    web.until_live("NetworkPolicy", "deny", |live| live.items("/spec/ingress").is_empty()).await;
}

#[tokio::test]
async fn a_hook_or_an_object_of_crds_can_become_an_ordinary_object() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let gadgets = crd(&lab.group(), "Gadget", &["v1"], &["size"]).to_string();
    let as_hook = hook(config_map("a", "1"), "pre-install").to_string();
    lab.publish("web", "1.0.0", &[("crds/gadgets.yaml", &gadgets), ("templates/a.yaml", &as_hook)]);
    web.deploy(from_chart("web", Value::Null)).await;
    let before = [lab.get("ConfigMap", "a").await];

    lab.publish(
        "web",
        "2.0.0",
        &[("templates/gadgets.yaml", &gadgets), ("templates/a.yaml", &config_map("a", "2").to_string())],
    );
    web.deploy(from_chart("web", Value::Null)).await;

    lab.still_has(&before).await;
    let live = lab.get("ConfigMap", "a").await;
    assert_eq!((live.text("/data/key"), live.annotation("helm.sh/hook")), ("2", None));
    assert_eq!(web.state().inventory.len(), 2);
}

#[tokio::test]
async fn a_renamed_service_keeps_its_node_port_and_a_rollback_takes_it_back() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let exposed = |name, port: &Value| {
        service(name, json!({"type": "NodePort", "ports": [{"port": 80, "nodePort": port}]}))
    };
    web.deploy(manifests(&[exposed("old", &json!(0))])).await;
    let port = lab.get("Service", "old").await["spec"]["ports"][0]["nodePort"].clone();
    web.deploy(manifests(&[exposed("old", &port)])).await;

    web.deploy(manifests(&[exposed("new", &port)])).await;
    web.apply(manifests(&[exposed("newer", &port), doomed(deployment("web", "v1"))]));
    web.until_message("was rolled back to revision 3").await;

    assert_eq!(lab.managed("Service").await, ["new"]);
    assert_eq!(lab.get("Service", "new").await["spec"]["ports"][0]["nodePort"], port);
    let message = web
        .apply_until(manifests(&[exposed("new", &port), exposed("twin", &port)]), Reason::ObjectRejected)
        .await;
    assert!(message.contains("already allocated"), "{message}");
}

#[tokio::test]
async fn a_variable_that_a_person_added_outlasts_a_repair_and_the_plan_says_so() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let variable = |name| json!({"name": name, "value": "1"});
    let path = format!("{CONTAINER}/env");
    web.deploy(manifests(&[container_with(json!({"env": [variable("A"), variable("B")]}))])).await;
    let add = json!({"op": "add", "path": format!("{path}/-"), "value": variable("DEBUG")});
    let rename = json!({"op": "replace", "path": format!("{path}/1/name"), "value": "C"});
    let pause = json!({"op": "add", "path": "/spec/paused", "value": true});

    for edit in [json!([add, {"op": "remove", "path": format!("{path}/0")}]), json!([rename, pause])] {
        lab.patch("Deployment", "web", edit).await;
        web.retry().await;
        assert_eq!(lab.get("Deployment", "web").await.items(&path).len(), 3);
    }

    let rule = json!({"apiVersion": "apps/v1", "kind": "deployment", "current": "false"});
    web.apply(with(manifests(&[deployment("web", "app:1")]), json!({"healthCheckExprs": [rule]})));
    let plan = web.preview().await.unwrap();
    assert!(plan.changes.objects[0].fields.iter().all(|field| field.path.contains("env[")), "{plan:#?}");
    assert!(
        plan.warnings[0].contains("is paused") && plan.warnings[1].contains("applies to no object"),
        "{plan:#?}"
    );
    web.until_revision(2).await;
    assert_eq!(lab.get("Deployment", "web").await.items(&path), [variable("DEBUG")]);
}
