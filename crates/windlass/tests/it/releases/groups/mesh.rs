//! Istio's objects, against its real CRDs.

use windlass_bundle::Document;
use windlass_testkit::testing;

use super::*;
use crate::harness::TestEnv;

fn meshed(mesh: &Value) -> Value {
    let ports = json!([{"port": 80, "protocol": "HTTP"}, {"port": 6379}]);
    services(&[service("web", json!({"mesh": mesh, "ports": ports})), service("plain", json!({}))])
}

async fn istio_objects(env: &TestEnv<'_>) -> [Vec<String>; 2] {
    [env.names("DestinationRule").await, env.names("PeerAuthentication").await]
}

/// This is a single test, because only the first can see the cluster without Istio's CRDs.
#[tokio::test]
async fn istios_objects_come_and_go_with_their_services() {
    let Some(shared) = testing::shared() else { return };
    let env = TestEnv::shared().await;
    let strict = json!({"mutualTls": true});

    let message = env.refused_group("blue", meshed(&strict), Reason::IstioMissing).await;
    assert!(message.starts_with("the service web asks for the mesh"), "{message}");
    assert_eq!(env.names("Deployment").await, [""; 0]);

    let text = std::fs::read_to_string(shared.join("crds/istio.yaml")).unwrap();
    for crd in (Document { text, ..Document::default() }).objects().unwrap() {
        if ["DestinationRule", "PeerAuthentication"].contains(&crd.text("/spec/names/kind")) {
            env.apply(crd).await;
        }
    }
    env.ready(GROUP, "blue").await;
    env.run_group("green", meshed(&json!({}))).await;
    assert_eq!(istio_objects(&env).await, [&["web", "web-blue", "web-green"][..], &["web-blue"]]);
    let policy = &env.get("DestinationRule", "web-blue").await["spec"]["trafficPolicy"];
    assert_eq!(
        [policy.text("/tls/mode"), policy.text("/portLevelSettings/0/tls/mode")],
        ["ISTIO_MUTUAL", "DISABLE"]
    );
    let selector = env.get("PeerAuthentication", "web-blue").await["spec"]["selector"]["matchLabels"].take();
    let labels =
        selector.as_object().unwrap().iter().map(|(key, value)| format!("{key}={}", value.as_str().unwrap()));
    let selected = env.list("Pod", &labels.collect::<Vec<_>>().join(",")).await;
    assert!(
        matches!(&*selected, [pod] if pod.label("sidecar.istio.io/inject") == Some("true")),
        "{selected:#?}"
    );

    env.run_group("blue", meshed(&json!({}))).await;
    assert_eq!(env.get("DestinationRule", "web-blue").await["spec"].get("trafficPolicy"), None);
    assert_eq!(istio_objects(&env).await, [&["web", "web-blue", "web-green"][..], &[]]);
    env.run_group("blue", meshed(&Value::Null)).await;
    assert_eq!(istio_objects(&env).await, [&["web", "web-green"][..], &[]]);
    env.remove_group("green").await;
    assert_eq!(istio_objects(&env).await.concat(), [""; 0]);
}
