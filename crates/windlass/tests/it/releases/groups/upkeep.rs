//! What a group has from being a release: quiet at rest, drift repair and plans.

use windlass_api::annotations::APPROVE;
use windlass_testkit::objects::image_of;

use super::*;
use crate::harness::{TestEnv, ready_condition};

/// A spec with every field of a service that the API server defaults or normalises.
fn everything() -> Value {
    let companion =
        |name| json!({"name": name, "image": name, "volumeMounts": [{"name": "tmp", "mountPath": "/t"}]});
    let web = json!({
        "command": ["serve"],
        "args": ["--db=$(DB_HOST)"],
        "workingDir": "/srv",
        "replicas": 2,
        "dependsOn": [{"name": "db"}, {"name": "job"}],
        "ports": [{"port": 80, "protocol": "HTTP"}, {"port": 53, "protocol": "UDP"}],
        "ingress": {"hosts": ["a.example", "*.b.example"], "tlsSecretName": "tls", "className": "nginx"},
        "healthCheck": {"http": {"path": "/up"}, "restartAfter": "1m", "retries": 2, "initialDelay": "1s"},
        "env": [{"name": "EMPTY", "value": ""}, {"name": "P", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}],
        "envFrom": [{"configMapRef": {"name": "settings"}}],
        "resources": {"requests": {"cpu": "0.01", "memory": "16384Ki"}, "limits": {"cpu": 1}},
        "securityContext": {"allowPrivilegeEscalation": false},
        "podSecurityContext": {"runAsNonRoot": true},
        "volumes": [
            {"name": "tmp", "mountPath": "/tmp", "memory": true, "sizeLimit": "1Mi"},
            {"mountPath": "/host", "hostPath": "/var/log", "readOnly": true},
            {"mountPath": "/etc/a", "configMap": "settings"},
            {"mountPath": "/etc/b", "secret": "s"},
        ],
        "initContainers": [companion("prepare")],
        "sidecars": [companion("proxy")],
        "hostAliases": [{"ip": "127.0.0.1", "hostnames": ["a.example"]}],
        "imagePullSecrets": ["pull"],
        "placement": {
            "spread": "Unique",
            "matchExpressions": [{"key": "zone", "operator": "NotIn", "values": ["far"]}],
            "tolerations": [{"key": "spot", "operator": "Exists"}],
        },
        "labels": {"tier": "front"},
    });
    let db = json!({"workload": "StatefulSet", "volumes": [{"claim": "data", "mountPath": "/data"}]});
    let job = json!({"workload": "Job", "volumes": [{"name": "tmp"}], "sidecars": [companion("proxy")]});
    let all = [
        service("web", web),
        service("db", db),
        service("job", job),
        service("agent", json!({"workload": "DaemonSet"})),
    ];
    with(services(&all), json!({"claims": [{"name": "data"}]}))
}

/// The writes for the group's objects and release Secrets, skipping the first `earlier` writes of the proxy.
fn work_since(proxy: &FaultProxy, earlier: usize) -> Vec<ApiRequest> {
    writes(proxy).into_iter().skip(earlier).filter(|request| request.impersonated_user.is_some()).collect()
}

#[tokio::test]
async fn an_unchanged_group_causes_no_write_and_an_update_rolls_only_what_changed() {
    let (mut env, proxy) = TestEnv::behind_proxy(&[]).await;
    env.run_group("shop", everything()).await;
    let earlier = writes(&proxy).len();
    let pods = env.list("Pod", "").await;

    env.group("shop", everything()).await;
    env.stop().await;
    env.operator.start(proxy.kubeconfig(), &[]);
    env.retry_group("shop").await;
    assert!(work_since(&proxy, earlier).is_empty(), "{:#?}", work_since(&proxy, earlier));

    let mut more = everything();
    more["services"].as_array_mut().unwrap().insert(0, service("new", json!({})));
    assert_eq!(env.run_group("shop", more).await["status"]["healthy"], "5/5");
    for pod in pods {
        assert_eq!(env.get("Pod", pod.name()).await.uid(), pod.uid());
    }
}

#[tokio::test]
async fn many_services_in_ten_layers_start_and_then_rest() {
    let count = windlass_testkit::testing::size(30, 200);
    let width = count / 10;
    let (env, proxy) = TestEnv::behind_proxy(&[]).await;
    let all = (0..count).map(|index| {
        let before = index.checked_sub(width).map(|earlier| format!("s{earlier}"));
        let fields = json!({"replicas": 0, "ports": [{"port": 80}]});
        with(service(&format!("s{index}"), fields), after(before.as_deref().as_slice()))
    });
    let spec = with(services(&all.collect::<Vec<_>>()), json!({"placement": "Dedicated"}));

    assert_eq!(env.run_group("big", spec.clone()).await["status"]["healthy"], format!("{count}/{count}"));

    let order = workloads_written(&proxy, "PATCH");
    let place = |index: usize| order.iter().position(|name| *name == format!("s{index}")).unwrap();
    assert!(
        order.len() == count && (width..count).all(|index| place(index - width) < place(index)),
        "{order:?}"
    );
    let earlier = writes(&proxy).len();
    env.group("big", spec).await;
    env.retry_group("big").await;
    assert!(work_since(&proxy, earlier).is_empty(), "{:#?}", work_since(&proxy, earlier));
    let dedicated = windlass_testkit::TestNamespace::adopt(format!("{}--big", env.namespace));
    drop((env, dedicated));
}

#[tokio::test]
async fn an_edited_workload_is_restored() {
    let env = TestEnv::start().await;
    env.run_group("shop", services(&[service("web:1", json!({}))])).await;

    let edit =
        json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "web:edited"}]);
    env.patch("Deployment", "web-shop", edit).await;

    env.wait("Deployment", "web-shop", |deployment| image_of(deployment) == "web:1").await;
    assert!(env.event(Reason::DriftRepaired).await.contains("web-shop differs"));
}

#[tokio::test]
async fn a_deployment_can_change_its_strategy_both_ways() {
    let env = TestEnv::shared().await;

    for strategy in ["RollingUpdate", "Recreate", "RollingUpdate"] {
        env.run_group("shop", services(&[service("web", json!({"strategy": strategy}))])).await;

        assert_eq!(env.get("Deployment", "web-shop").await.text("/spec/strategy/type"), strategy);
    }
}

#[tokio::test]
async fn a_change_can_await_the_approval_of_its_plan() {
    let env = TestEnv::shared().await;
    env.run_group("shop", services(&[service("web:1", json!({})), service("old", json!({}))])).await;
    let next = with(services(&[service("web:2", json!({}))]), json!({"approval": "Manual"}));

    env.refused_group("shop", next, Reason::AwaitingApproval).await;

    let plan = env.get(GROUP, "shop").await["status"]["plan"].take();
    assert_eq!(plan["summary"], "1 to change, 3 to delete");
    assert_eq!(image_of(&env.get("Deployment", "web-shop").await), "web:1");
    env.annotate(GROUP, "shop", APPROVE, plan.text("/digest")).await;
    assert_eq!(ready_condition(&env.ready(GROUP, "shop").await)["reason"], json!(Reason::Upgraded));
    assert_eq!(env.names("Deployment").await, ["web-shop"]);
}

#[tokio::test]
async fn a_group_that_has_lost_its_status_adopts_its_release_unchanged() {
    let (env, proxy) = TestEnv::behind_proxy(&[]).await;
    let spec = with(everything(), json!({"deletionPolicy": "Orphan"}));
    env.run_group("shop", spec.clone()).await;
    env.remove_group("shop").await;
    let earlier = writes(&proxy).len();

    let group = env.run_group("shop", spec).await;

    assert_eq!(ready_condition(&group)["reason"], json!(Reason::TakenOver));
    assert_eq!(group["status"]["healthy"], "4/4");
    assert!(work_since(&proxy, earlier).iter().all(|request| request.path.contains("/secrets/")));
}
