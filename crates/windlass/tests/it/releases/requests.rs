//! What installs ask of the API server.

use serde_json::{Value, json};
use windlass_testkit::objects::*;
use windlass_testkit::{ApiRequest, FaultProxy};

use crate::harness::{DedicatedSandbox, TestEnv, eventually};

const TEMPLATE: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }} }
data: {key: "{{ .Capabilities.APIVersions.Has "late.example.com/v1/Comer" }}"}
---
apiVersion: v1
kind: Service
metadata: {name: {{ .Release.Name }} }
spec: {ports: [{port: 80}]}
"#;

#[tokio::test]
async fn an_install_of_two_objects_takes_eleven_requests_and_a_new_api_is_still_noticed() {
    // Other tests' CRDs would make the operator repeat discovery.
    let sandbox = DedicatedSandbox::take();
    let mut env = TestEnv::idle(&sandbox).await;
    let proxy = FaultProxy::start(&sandbox).unwrap();
    env.operator.start(proxy.kubeconfig(), &[]);
    env.publish("app", "1.0.0", &[("templates/all.yaml", TEMPLATE)]).await;
    let mut count = 0;

    // The first installs start the watches.
    eventually(async || {
        let name = format!("web-{count}");
        let before = proxy.requests().len();
        count += 1;
        env.deploy(&name, from_chart("app", json!({}))).await;
        eventually(async || {
            let events = env.list("Event", "").await;
            let is_last =
                |event: &Value| event["involvedObject"]["name"] == name && event["reason"] == "Installed";
            events.iter().any(is_last).then_some(()).ok_or("its Event has not come".to_owned())
        })
        .await;
        let sent = proxy.requests().split_off(before);
        let sent: Vec<&ApiRequest> =
            sent.iter().filter(|request| !request.path.contains("/leases")).collect();
        let described: Vec<_> =
            sent.iter().map(|request| format!("{} {}", request.method, request.path)).collect();
        if sent.len() == 11 { Ok(()) } else { Err(described.join("\n")) }
    })
    .await;

    env.apply(crd("late.example.com", "Comer", &["v1"], &[])).await;
    env.address("Comer", "any").await;
    env.deploy("later", from_chart("app", json!({}))).await;
    assert_eq!([env.value_of("web-0").await, env.value_of("later").await], ["false", "true"]);
}

#[tokio::test]
async fn ten_releases_share_the_watches_on_their_objects_and_release_secrets() {
    let (env, proxy) = TestEnv::behind_proxy(&[]).await;
    let watches_of = |plural: &str| {
        let mut requests = proxy.requests();
        requests.retain(|request| request.is_watch() && request.path.ends_with(plural));
        requests
    };

    for number in 0..10 {
        let name = format!("web-{number}");
        env.deploy(&name, manifests(&[config_map(&name, "1")])).await;
    }

    for plural in ["/configmaps", "/secrets"] {
        eventually(async || watches_of(plural).pop().ok_or(format!("{plural} is not watched"))).await;
        // The API server may end a watch, which is then opened again.
        let watches = watches_of(plural);
        assert!(watches.len() <= 2, "{watches:#?}");
    }
    assert!(watches_of("/configmaps").iter().all(|watch| watch.query.contains("labelSelector=")));
}
