//! Five public charts, from a repository to `Ready` and back out, beside what real Helm leaves.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};
use windlass_cluster::Object;
use windlass_testkit::objects::from_chart;
use windlass_testkit::{Options, Sandbox, testing, tools};

use crate::harness::{Client, SandboxPool, TestEnv, eventually, program, sandbox_with, succeed};

/// The charts bring CRDs and webhooks, and what they leave is compared across the whole cluster. So Windlass and Helm
/// each have a cluster, which one test uses at a time. Earlier tests leave the same objects in both.
static WINDLASS_CLUSTER: SandboxPool = SandboxPool::new(1, || sandbox_with(&Options::default()));
static HELM_CLUSTER: SandboxPool = SandboxPool::new(1, || sandbox_with(&Options::default()));

/// The kinds, besides those of the manifest, that hooks, `crds/` and controllers may leave.
const MORE_KINDS: [&str; 9] = [
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "Job",
    "PersistentVolumeClaim",
    "Role",
    "RoleBinding",
    "Secret",
    "ServiceAccount",
];

/// The kinds and names of all that exists, cluster-wide, in the test's namespace and in `kube-system`.
async fn object_names(env: &Client, kinds: &[&str]) -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    for client in [env.within(&env.namespace), env.within("kube-system")] {
        for kind in kinds {
            all.extend(client.list(kind, "").await.iter().map(|object| format!("{kind} {}", object.name())));
        }
    }
    all
}

fn lifecycle_with_helm(sandbox: &Sandbox, namespace: &str, archive: &str, change: &str) {
    let helm = tools::helm4().unwrap();
    let run = |arguments: &[&str]| {
        succeed(program(&helm, sandbox.kubeconfig()).args(["-n", namespace]).args(arguments))
    };
    run(&["install", "app", archive, "--create-namespace", "--wait"]);
    run(&["upgrade", "app", archive, "--set-json", change, "--wait"]);
    run(&["uninstall", "app", "--wait"]);
}

async fn goes_through_its_lifecycle(archive: &str, change: Value, changed: (&str, &str, &str)) {
    let Some(shared) = testing::shared() else { return };
    let path = shared.join("charts").join(archive);
    let chart = Path::new(archive).file_stem().unwrap().to_str().unwrap();
    let sandbox = WINDLASS_CLUSTER.take();
    let twin_sandbox = HELM_CLUSTER.take();
    let mut env = TestEnv::idle(&sandbox).await;
    let helm = tokio::task::spawn_blocking({
        let sandbox = twin_sandbox.sandbox;
        let namespace = env.namespace.clone();
        let archive = path.to_str().unwrap().to_owned();
        let change = change.to_string();
        move || lifecycle_with_helm(sandbox, &namespace, &archive, &change)
    });
    env.operator.start(sandbox.kubeconfig(), &[]);
    env.publish_archive(std::fs::read(&path).unwrap()).await;

    env.deploy("app", from_chart(chart, Value::Null)).await;
    env.deploy("app", from_chart(chart, change)).await;

    let (kind, name, pointer) = changed;
    assert_eq!(env.get(kind, name).await.pointer(pointer), Some(&json!(2)));
    assert_eq!(env.history("app").await, ["superseded", "deployed"]);
    let release = env.reconcile("app").await;
    assert!(env.list("Event", "").await.iter().all(|event| event["reason"] != "DriftRepaired"));
    let inventory = release
        .items("/status/inventory")
        .iter()
        .map(|entry| entry.as_str().unwrap().split('/').nth(1).unwrap());
    let kinds: Vec<_> = inventory.chain(MORE_KINDS).collect::<BTreeSet<_>>().into_iter().collect();

    env.uninstall("app").await;

    helm.await.unwrap();
    let twin = Client::new(twin_sandbox.config(), &env.namespace);
    eventually(async || {
        let ours = object_names(&env, &kinds).await;
        let helms = object_names(&twin, &kinds).await;
        let differing: Vec<_> =
            ours.symmetric_difference(&helms).map(|name| (name, ours.contains(name))).collect();
        differing
            .is_empty()
            .then_some(())
            .ok_or(format!("only one leaves these (true: Windlass does): {differing:?}"))
    })
    .await;
}

#[tokio::test]
async fn podinfo() {
    let changed = ("Deployment", "app-podinfo", "/spec/replicas");
    goes_through_its_lifecycle("stefanprodan/podinfo.tgz", json!({"replicaCount": 2}), changed).await;
}

#[tokio::test]
async fn ingress_nginx() {
    let changed = ("Deployment", "app-ingress-nginx-controller", "/spec/replicas");
    goes_through_its_lifecycle(
        "kubernetes/ingress-nginx.tgz",
        json!({"controller": {"replicaCount": 2}}),
        changed,
    )
    .await;
}

#[tokio::test]
async fn postgresql() {
    let changed = ("StatefulSet", "app-postgresql", "/spec/template/spec/terminationGracePeriodSeconds");
    let change = json!({"primary": {"terminationGracePeriodSeconds": 2}});
    goes_through_its_lifecycle("bitnami/postgresql.tgz", change, changed).await;
}

#[tokio::test]
async fn argo_cd() {
    let changed = ("Deployment", "app-argocd-server", "/spec/replicas");
    goes_through_its_lifecycle("argoproj/argo-cd.tgz", json!({"server": {"replicas": 2}}), changed).await;
}

#[tokio::test]
async fn kube_prometheus_stack() {
    let changed = ("Prometheus", "app-kube-prometheus-stack-prometheus", "/spec/replicas");
    let change = json!({"prometheus": {"prometheusSpec": {"replicas": 2}}});
    goes_through_its_lifecycle("prometheus-community/kube-prometheus-stack.tgz", change, changed).await;
}
