//! What Helm 3 and Kubernetes accept, although server-side apply does not.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_cluster::Object;
use windlass_testkit::objects::*;
use windlass_testkit::tools;

use crate::harness::Lab;

fn web_with(image: &str, container: Value) -> Value {
    let container = with(json!({"name": "main", "image": image}), container);
    with(deployment("web", image), json!({"spec": {"template": {"spec": {"containers": [container]}}}}))
}

fn two_names_for_one_port() -> Value {
    json!({"ports": [{"name": "http", "containerPort": 80}, {"name": "metrics", "containerPort": 80}]})
}

#[tokio::test]
async fn repeated_list_keys_are_installed_repaired_and_upgraded_with_a_warning() {
    const PORTS: &str = "/spec/template/spec/containers/0/ports";
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    web.deploy(manifests(&[web_with("v1", with(two_names_for_one_port(), json!({"args": ["-v"]})))])).await;
    assert!(web.event(Reason::Caution).contains("duplicate entries for key"));

    lab.patch("Deployment", "web", json!([{"op": "remove", "path": format!("{PORTS}/0")}])).await;
    web.until_live("Deployment", "web", |live| live.items(PORTS).len() == 2).await;

    web.deploy(manifests(&[web_with("v2", two_names_for_one_port())])).await;
    let live = lab.get("Deployment", "web").await;
    assert_eq!(
        live.items(PORTS).iter().map(|port| port.text("/name")).collect::<Vec<_>>(),
        ["http", "metrics"]
    );
    assert_eq!((image_of(&live), live.pointer("/spec/template/spec/containers/0/args")), ("v2", None));

    web.deploy(manifests(&[deployment("web", "v3")])).await;
    assert!(lab.get("Deployment", "web").await.items(PORTS).is_empty());
}

#[tokio::test]
async fn a_list_item_that_has_no_key_can_come_and_go() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");

    for secrets in [json!([{"name": null}]), json!([{"name": "a"}]), json!([{}]), json!([])] {
        web.deploy(manifests(&[object("v1", "ServiceAccount", "web", json!({"secrets": secrets}))])).await;
        assert_eq!(lab.get("ServiceAccount", "web").await.items("/secrets").len(), secrets.items("").len());
    }
}

#[tokio::test]
async fn an_unknown_field_is_dropped_only_for_helm_3_and_a_null_for_any() {
    let lab = Lab::start().await;
    let kind = lab.serve_widgets().await;
    let mut web = lab.release("web");
    let spec = |widget| with(manifests(&[lab.widget(widget)]), json!({"wait": false}));
    let misspelt = || spec(json!({"size": "2", "color": "red"}));

    web.deploy(spec(json!({"size": "1", "colour": null}))).await;
    assert!(web.event(Reason::Caution).ends_with("has nulls, which are dropped: spec.colour"));

    let message = web.apply_until(misspelt(), Reason::ObjectRejected).await;
    assert!(message.contains(".spec.color"), "{message}");

    web.deploy(with(misspelt(), json!({"helm": 3}))).await;
    assert!(web.event(Reason::Caution).contains("unknown field, which is dropped: .spec.color"));
    assert_eq!(lab.get(&kind, "w").await["spec"], json!({"size": "2"}));
    web.retry().await;
    assert_eq!(web.events(Reason::DriftRepaired), [""; 0]);
}

#[tokio::test]
async fn what_helm_3_has_installed_is_adopted_and_can_be_upgraded() {
    let lab = Lab::start().await;
    let odd = web_with("{{ .Values.image }}", with(two_names_for_one_port(), json!({"colour": "red"})));
    let archive = tempfile::NamedTempFile::with_suffix(".tgz").unwrap();
    std::fs::write(&archive, lab.publish("web", "1.0.0", &[("templates/web.yaml", &odd.to_string())]))
        .unwrap();
    lab.helm(
        &tools::helm3().unwrap(),
        &["install", "web", archive.path().to_str().unwrap(), "--set=image=v1"],
    );
    let mut web = lab.release("web");

    assert_eq!(web.deploy(from_chart("web", json!({"image": "v1"}))).await.reason, Reason::TakenOver);
    assert!(web.event(Reason::Caution).contains("Deployment"));

    web.deploy(from_chart("web", json!({"image": "v2"}))).await;
    assert_eq!(image_of(&lab.get("Deployment", "web").await), "v2");
}

#[tokio::test]
async fn a_value_that_cannot_be_parsed_is_a_terminal_error_that_names_its_field() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let limited = |memory| {
        manifests(&[web_with("v1", json!({"resources": {"limits": {"cpu": "1", "memory": memory}}}))])
    };

    for good in ["512Mi", "1Gi"] {
        let message = web.apply_until(limited("512MB"), Reason::ObjectRejected).await;
        assert!(message.contains("spec.template.spec.containers[0].resources.limits.memory: "), "{message}");
        assert_eq!(web.failure().next_attempt, None);
        web.deploy(limited(good)).await;
    }
}
