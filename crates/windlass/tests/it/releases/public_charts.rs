//! Five public charts, from a repository to `Ready` and back out, beside what real Helm leaves.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};
use windlass_cluster::Object;
use windlass_testkit::{Options, testing, tools};

use super::steps::from_chart;
use crate::harness::{Client, Lab, eventually, program, sandbox_with, succeed};

/// Beyond those of the manifest: what hooks, `crds/` and controllers may leave.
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

/// The kinds and names of all that exists, cluster-wide, in the lab's namespace and in `kube-system`.
async fn census(lab: &Client, kinds: &[&str]) -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    for client in [lab.within(&lab.namespace), lab.within("kube-system")] {
        for kind in kinds {
            all.extend(client.list(kind, "").await.iter().map(|it| format!("{kind} {}", it.name())));
        }
    }
    all
}

async fn goes_through_its_lifecycle(archive: &str, change: Value, changed: (&str, &str, &str)) {
    let Some(shared) = testing::shared() else { return };
    let path = shared.join("charts").join(archive);
    let chart = Path::new(archive).file_stem().unwrap().to_str().unwrap();
    // These charts bring CRDs and webhooks, and what is left over is counted across the cluster.
    let sandbox = sandbox_with(&Options::default());
    let mut lab = Lab::idle(&sandbox).await;
    lab.operator.start(sandbox.kubeconfig(), &[]);
    lab.publish_archive(std::fs::read(&path).unwrap()).await;

    lab.deploy("app", from_chart(chart, Value::Null)).await;
    lab.deploy("app", from_chart(chart, change.clone())).await;

    let (kind, name, pointer) = changed;
    assert_eq!(lab.get(kind, name).await.pointer(pointer), Some(&json!(2)));
    assert_eq!(lab.history("app").await, ["superseded", "deployed"]);
    let release = lab.reconcile("app").await;
    assert!(lab.list("Event", "").await.iter().all(|event| event["reason"] != "DriftRepaired"));
    let inventory = release
        .items("/status/inventory")
        .iter()
        .map(|entry| entry.as_str().unwrap().split('/').nth(1).unwrap());
    let kinds: Vec<_> = inventory.chain(MORE_KINDS).collect::<BTreeSet<_>>().into_iter().collect();

    lab.uninstall("app").await;

    // Helm has a cluster of its own, in which the lab has the same name.
    let helm = tools::helm4().unwrap();
    let twin_sandbox = sandbox_with(&Options::default());
    let twin = Client::new(twin_sandbox.config(), &lab.namespace);
    let run = |arguments: &[&str]| {
        succeed(program(&helm, twin_sandbox.kubeconfig()).args(["-n", &lab.namespace]).args(arguments))
    };
    let archive = path.to_str().unwrap();
    run(&["install", "app", archive, "--create-namespace", "--wait"]);
    run(&["upgrade", "app", archive, "--set-json", &change.to_string(), "--wait"]);
    run(&["uninstall", "app", "--wait"]);
    eventually(async || {
        let ours = census(&lab, &kinds).await;
        let helms = census(&twin, &kinds).await;
        let differing: Vec<_> = ours.symmetric_difference(&helms).map(|it| (it, ours.contains(it))).collect();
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
