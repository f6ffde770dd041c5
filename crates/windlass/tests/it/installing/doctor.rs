//! `windlass doctor`, on an installation that is broken in one way after another.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use windlass_cluster::Object;
use windlass_testkit::tools;

use super::{BareCluster, HOME, IMAGE};
use crate::harness::{CommandOutput, DedicatedSandbox, eventually, program, succeed, windlass};

const CRD: &str = "CustomResourceDefinition";

/// Runs the doctor, and keeps what it has found.
struct DoctorLog {
    kubeconfig: PathBuf,
    findings_text: String,
}

impl DoctorLog {
    fn new(kubeconfig: &Path) -> Self {
        Self { kubeconfig: kubeconfig.to_owned(), findings_text: String::new() }
    }

    fn doctor(&self, flags: &[&str]) -> CommandOutput {
        let namespace: &[&str] = if flags.contains(&"-n") { &[] } else { &["-n", "shop"] };
        CommandOutput::by(windlass(&self.kubeconfig).arg("doctor").args(namespace).args(flags))
    }

    async fn finds(&mut self, flags: &[&str], check: &str, health: &str) -> String {
        self.finds_that(flags, check, health, "").await
    }

    /// Waits until a check has this health and says this text, and returns its hint.
    async fn finds_that(&mut self, flags: &[&str], check: &str, health: &str, text: &str) -> String {
        let finding = eventually(async || {
            let said = self.doctor(&[flags, &["-o", "json"]].concat());
            let findings: Vec<Value> = serde_json::from_str(&said.out).map_err(|_| said.to_string())?;
            assert_eq!(
                said.status == 1,
                findings.iter().any(|finding| finding["health"] == "problem"),
                "{said}"
            );
            let is_it = |finding: &Value| {
                finding["check"] == check
                    && finding["health"] == health
                    && finding.text("/message").contains(text)
            };
            findings.into_iter().find(is_it).ok_or(said.out)
        })
        .await;
        writeln!(self.findings_text, "{health} {check}: {}", finding.text("/message")).unwrap();
        let hint = finding.text("/hint").to_owned();
        if !hint.is_empty() {
            writeln!(self.findings_text, "    {hint}").unwrap();
        }
        hint
    }
}

/// Runs the `kubectl` command of a hint, as an administrator.
fn follow(cluster: &BareCluster, hint: &str) {
    let arguments = hint.split('`').nth(1).unwrap().strip_prefix("kubectl").unwrap();
    let script = format!("'{}'{arguments}", tools::kubectl().unwrap().display());
    succeed(program(Path::new("sh"), cluster.sandbox.kubeconfig()).args(["-c", &script]));
}

fn kubectl(cluster: &BareCluster, line: &str) {
    succeed(cluster.kubectl().args(line.split(' ')));
}

#[tokio::test]
async fn each_problem_of_an_installation_is_found_and_its_hint_fixes_it() {
    let cluster = BareCluster::new();
    let mut log = DoctorLog::new(cluster.sandbox.kubeconfig());
    kubectl(&cluster, "create namespace shop");
    log.finds(&[], "resources", "problem").await;
    cluster.windlass(&["install", IMAGE]).unwrap();
    log.finds_that(&[], "operator", "problem", "nobody holds").await;
    let lease = json!({"holderIdentity": "node_1", "leaseDurationSeconds": 1});
    cluster.apply(json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "windlass"}, "spec": lease})).await;
    log.finds_that(&[], "operator", "problem", "stopped renewing").await;
    // While nobody holds the Lease, the doctor does not wait for a renewal.
    cluster.delete("Lease", "windlass").await;

    damage_what_an_install_restores(&cluster, &mut log).await;
    cluster.windlass(&["install"]).unwrap();
    let mut operator = cluster.operator();
    let healthy = eventually(async || {
        let said = log.doctor(&[]);
        if said.out.lines().all(|line| line.starts_with("ok")) { Ok(said.success()) } else { Err(said.out) }
    })
    .await;
    let version = cluster.client.client().apiserver_version().await.unwrap().git_version;
    let lease = cluster.get("Lease", "windlass").await;
    let leader =
        format!("and {} is the leader", lease.text("/spec/holderIdentity").split('_').next().unwrap());
    let ours = format!("version {}", env!("CARGO_PKG_VERSION"));
    let healthy = healthy.replace(&leader, "and HOST is the leader").replace(&version, "VERSION");
    insta::assert_snapshot!("healthy", healthy.replace(&ours, "version OURS"));

    kubectl(&cluster, "cordon -l kubernetes.io/hostname");
    kubectl(&cluster, "scale -n windlass-system deployment/windlass --replicas=3");
    log.finds_that(&[], "operator", "warning", "2 of 3").await;
    kubectl(
        &cluster,
        "label -n windlass-system deployment/windlass app.kubernetes.io/version=0.0.1 --overwrite",
    );
    log.finds_that(&[], "operator", "warning", "0.0.1").await;
    operator.kill();
    kubectl(&cluster, "delete pods -n windlass-system --all --wait=false");
    log.finds_that(&[], "operator", "problem", "0 of 3").await;
    log.finds(&["--lease-namespace", "shop"], "operator", "problem").await;

    for (namespace, switch) in [("shop", "pause"), (HOME, "pause-all")] {
        cluster.annotate("Namespace", namespace, &format!("windlass.dev/{switch}"), "true").await;
        follow(&cluster, &log.finds(&[], "namespace", "warning").await);
    }
    log.finds(&[], "namespace", "ok").await;
    log.finds(&["-n", "shpo"], "namespace", "problem").await;
    for (check, kind, name) in [("namespace", "Namespace", "shop"), ("resources", CRD, "chunks.windlass.dev")]
    {
        cluster.patch(kind, name, json!({"metadata": {"finalizers": ["example.com/held"]}})).await;
        cluster.delete(kind, name).await;
        log.finds_that(&[], check, "problem", "being deleted").await;
    }
    insta::assert_snapshot!("faults", log.findings_text.replace(env!("CARGO_PKG_VERSION"), "OURS"));
}

async fn damage_what_an_install_restores(cluster: &BareCluster, log: &mut DoctorLog) {
    const BINDING: &str = "ValidatingAdmissionPolicyBinding";
    let actions = |action| json!({"spec": {"validationActions": [action]}});
    let field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/adoptOnly";
    // An install leaves what others have added to a list, as the hint says.
    cluster.patch(BINDING, "windlass-guard", actions("Audit")).await;
    log.finds_that(&[], "guard", "problem", "not the one").await;
    cluster.patch(BINDING, "windlass-guard", actions("Deny")).await;
    for (kind, name, patch, [check, health, text]) in [
        ("MutatingAdmissionPolicyBinding", "windlass-requester", None, ["recorder", "warning", "missing"]),
        ("ClusterRole", "windlass", Some(json!({"rules": []})), ["impersonation", "problem", ""]),
        ("Deployment", "windlass", Some(json!({"spec": {"replicas": 0}})), ["operator", "problem", "zero"]),
        ("Deployment", "windlass", None, ["operator", "problem", "missing"]),
        ("ValidatingAdmissionPolicy", "windlass-guard", None, ["guard", "problem", "missing"]),
        (
            CRD,
            "releases.windlass.dev",
            Some(json!([{"op": "remove", "path": field}])),
            ["resources", "problem", "drop"],
        ),
        (CRD, "chunks.windlass.dev", None, ["resources", "problem", "does not serve"]),
    ] {
        match patch {
            Some(patch) => drop(cluster.patch(kind, name, patch).await),
            None => cluster.delete(kind, name).await,
        }
        assert!(log.finds_that(&[], check, health, text).await.starts_with("run `windlass install`"));
    }
}

#[tokio::test]
async fn a_tenant_is_told_which_rights_are_missing_and_how_to_get_them() {
    let cluster = BareCluster::new();
    cluster.windlass(&["install", IMAGE, "--service-accounts-only"]).unwrap();
    kubectl(&cluster, "create namespace shop");
    kubectl(&cluster, "create serviceaccount -n shop deployer");
    let mut admin = DoctorLog::new(cluster.sandbox.kubeconfig());
    let mut ada = DoctorLog::new(&cluster.sandbox.kubeconfig_for("ada o'hara", &[]).unwrap());
    let deployer = ["--service-account", "deployer"];

    ada.finds(&[], "operator", "unknown").await;
    ada.finds(&[], "admission", "problem").await;
    let grant = ada.finds(&[], "rights", "problem").await;
    kubectl(&cluster, "create role -n shop author --verb=get,create,patch --resource=releases.windlass.dev");
    kubectl(&cluster, "create rolebinding -n shop author --role=author --group=system:authenticated");
    ada.finds_that(&deployer, "admission", "problem", "have a Release act").await;
    follow(&cluster, &grant);
    ada.finds(&[], "rights", "ok").await;
    ada.finds(&[], "admission", "warning").await;
    ada.finds(&deployer, "admission", "ok").await;
    ada.finds(&["--service-account", "deplyer"], "rights", "problem").await;
    let grant = ada.finds(&deployer, "rights", "problem").await;
    kubectl(&cluster, "create role -n shop records --verb=* --resource=secrets");
    kubectl(&cluster, "create rolebinding -n shop records --role=records --serviceaccount=shop:deployer");
    ada.finds(&deployer, "rights", "warning").await;
    follow(&cluster, &grant);
    ada.finds(&deployer, "rights", "ok").await;
    admin.finds(&[], "impersonation", "warning").await;
    admin.finds(&deployer, "impersonation", "ok").await;

    insta::assert_snapshot!(ada.findings_text + &admin.findings_text);
}

#[tokio::test]
async fn a_cluster_without_mutating_policies_is_told_what_still_works() {
    let sandbox = DedicatedSandbox::without_mutating_policy();
    let mut log = DoctorLog::new(sandbox.kubeconfig());

    log.finds(&["-n", "default"], "recorder", "warning").await;
    log.finds(&["-n", "default"], "guard", "ok").await;
    log.finds(&["-n", "default"], "admission", "ok").await;

    insta::assert_snapshot!(log.findings_text);
}
