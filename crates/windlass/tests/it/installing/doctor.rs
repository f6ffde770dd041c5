//! `windlass doctor`, on an installation that is broken in one way after another.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use windlass_cluster::Object;
use windlass_testkit::{Options, tools};

use super::{HOME, IMAGE, Site};
use crate::harness::{Said, eventually, program, sandbox_with, succeed, windlass};

const CRD: &str = "CustomResourceDefinition";

/// Runs the doctor, and keeps what it has found.
struct Visit {
    kubeconfig: PathBuf,
    notes: String,
}

impl Visit {
    fn new(kubeconfig: &Path) -> Self {
        Self { kubeconfig: kubeconfig.to_owned(), notes: String::new() }
    }

    fn doctor(&self, flags: &[&str]) -> Said {
        let namespace: &[&str] = if flags.contains(&"-n") { &[] } else { &["-n", "shop"] };
        Said::by(windlass(&self.kubeconfig).arg("doctor").args(namespace).args(flags))
    }

    async fn finds(&mut self, flags: &[&str], check: &str, health: &str) -> String {
        self.finds_that(flags, check, health, "").await
    }

    /// Waits until a check has this health and says this text, and returns its hint.
    async fn finds_that(&mut self, flags: &[&str], check: &str, health: &str, text: &str) -> String {
        let finding = eventually(async || {
            let said = self.doctor(&[flags, &["-o", "json"]].concat());
            let findings: Vec<Value> = serde_json::from_str(&said.out).map_err(|_| said.to_string())?;
            assert_eq!(said.status == 1, findings.iter().any(|it| it["health"] == "problem"), "{said}");
            let is_it = |it: &Value| {
                it["check"] == check && it["health"] == health && it.text("/message").contains(text)
            };
            findings.into_iter().find(is_it).ok_or(said.out)
        })
        .await;
        writeln!(self.notes, "{health} {check}: {}", finding.text("/message")).unwrap();
        let hint = finding.text("/hint").to_owned();
        if !hint.is_empty() {
            writeln!(self.notes, "    {hint}").unwrap();
        }
        hint
    }
}

/// Runs the `kubectl` command of a hint, as an administrator.
fn follow(site: &Site, hint: &str) {
    let arguments = hint.split('`').nth(1).unwrap().strip_prefix("kubectl").unwrap();
    let script = format!("'{}'{arguments}", tools::kubectl().unwrap().display());
    succeed(program(Path::new("sh"), site.sandbox.kubeconfig()).args(["-c", &script]));
}

fn kubectl(site: &Site, line: &str) {
    succeed(site.kubectl().args(line.split(' ')));
}

#[tokio::test]
async fn each_fault_of_an_installation_is_found_and_its_hint_mends_it() {
    let site = Site::new();
    let mut visit = Visit::new(site.sandbox.kubeconfig());
    kubectl(&site, "create namespace shop");
    visit.finds(&[], "resources", "problem").await;
    site.windlass(&["install", IMAGE]).unwrap();
    visit.finds_that(&[], "operator", "problem", "nobody holds").await;
    let lease = json!({"holderIdentity": "node_1", "leaseDurationSeconds": 1});
    site.apply(json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "windlass"}, "spec": lease})).await;
    visit.finds_that(&[], "operator", "problem", "stopped renewing").await;
    // While nobody holds the Lease, the doctor does not wait for a renewal.
    site.delete("Lease", "windlass").await;

    damage_what_an_install_restores(&site, &mut visit).await;
    site.windlass(&["install"]).unwrap();
    let mut operator = site.operator();
    let healthy = eventually(async || {
        let said = visit.doctor(&[]);
        if said.out.lines().all(|line| line.starts_with("ok")) { Ok(said.success()) } else { Err(said.out) }
    })
    .await;
    let version = site.actor.client().apiserver_version().await.unwrap().git_version;
    let lease = site.get("Lease", "windlass").await;
    let leader = format!("and {} leads", lease.text("/spec/holderIdentity").split('_').next().unwrap());
    let ours = format!("version {}", env!("CARGO_PKG_VERSION"));
    let healthy = healthy.replace(&leader, "and HOST leads").replace(&version, "VERSION");
    insta::assert_snapshot!("healthy", healthy.replace(&ours, "version OURS"));

    kubectl(&site, "cordon -l kubernetes.io/hostname");
    kubectl(&site, "scale -n windlass-system deployment/windlass --replicas=3");
    visit.finds_that(&[], "operator", "warning", "2 of 3").await;
    kubectl(
        &site,
        "label -n windlass-system deployment/windlass app.kubernetes.io/version=0.0.1 --overwrite",
    );
    visit.finds_that(&[], "operator", "warning", "0.0.1").await;
    operator.kill();
    kubectl(&site, "delete pods -n windlass-system --all --wait=false");
    visit.finds_that(&[], "operator", "problem", "0 of 3").await;
    visit.finds(&["--lease-namespace", "shop"], "operator", "problem").await;

    for (namespace, switch) in [("shop", "pause"), (HOME, "pause-all")] {
        site.annotate("Namespace", namespace, &format!("windlass.dev/{switch}"), "true").await;
        follow(&site, &visit.finds(&[], "namespace", "warning").await);
    }
    visit.finds(&[], "namespace", "ok").await;
    visit.finds(&["-n", "shpo"], "namespace", "problem").await;
    for (check, kind, name) in [("namespace", "Namespace", "shop"), ("resources", CRD, "chunks.windlass.dev")]
    {
        site.patch(kind, name, json!({"metadata": {"finalizers": ["example.com/held"]}})).await;
        site.delete(kind, name).await;
        visit.finds_that(&[], check, "problem", "being deleted").await;
    }
    insta::assert_snapshot!("faults", visit.notes.replace(env!("CARGO_PKG_VERSION"), "OURS"));
}

async fn damage_what_an_install_restores(site: &Site, visit: &mut Visit) {
    const BINDING: &str = "ValidatingAdmissionPolicyBinding";
    let actions = |action| json!({"spec": {"validationActions": [action]}});
    let field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/adoptOnly";
    // An install leaves what others have added to a list, as the hint says.
    site.patch(BINDING, "windlass-guard", actions("Audit")).await;
    visit.finds_that(&[], "guard", "problem", "not the one").await;
    site.patch(BINDING, "windlass-guard", actions("Deny")).await;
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
            Some(patch) => drop(site.patch(kind, name, patch).await),
            None => site.delete(kind, name).await,
        }
        assert!(visit.finds_that(&[], check, health, text).await.starts_with("run `windlass install`"));
    }
}

#[tokio::test]
async fn a_tenant_is_told_which_rights_are_missing_and_how_to_get_them() {
    let site = Site::new();
    site.windlass(&["install", IMAGE, "--service-accounts-only"]).unwrap();
    kubectl(&site, "create namespace shop");
    kubectl(&site, "create serviceaccount -n shop deployer");
    let mut admin = Visit::new(site.sandbox.kubeconfig());
    let mut ada = Visit::new(&site.sandbox.kubeconfig_for("ada o'hara", &[]).unwrap());
    let deployer = ["--service-account", "deployer"];

    ada.finds(&[], "operator", "unknown").await;
    ada.finds(&[], "admission", "problem").await;
    let grant = ada.finds(&[], "rights", "problem").await;
    kubectl(&site, "create role -n shop author --verb=get,create,patch --resource=releases.windlass.dev");
    kubectl(&site, "create rolebinding -n shop author --role=author --group=system:authenticated");
    ada.finds_that(&deployer, "admission", "problem", "have a Release act").await;
    follow(&site, &grant);
    ada.finds(&[], "rights", "ok").await;
    ada.finds(&[], "admission", "warning").await;
    ada.finds(&deployer, "admission", "ok").await;
    ada.finds(&["--service-account", "deplyer"], "rights", "problem").await;
    let grant = ada.finds(&deployer, "rights", "problem").await;
    kubectl(&site, "create role -n shop records --verb=* --resource=secrets");
    kubectl(&site, "create rolebinding -n shop records --role=records --serviceaccount=shop:deployer");
    ada.finds(&deployer, "rights", "warning").await;
    follow(&site, &grant);
    ada.finds(&deployer, "rights", "ok").await;
    admin.finds(&[], "impersonation", "warning").await;
    admin.finds(&deployer, "impersonation", "ok").await;

    insta::assert_snapshot!(ada.notes + &admin.notes);
}

#[tokio::test]
async fn a_cluster_without_mutating_policies_is_told_what_still_works() {
    let sandbox = sandbox_with(&Options { mutating_admission_policy: false, ..Options::default() });
    let mut visit = Visit::new(sandbox.kubeconfig());

    visit.finds(&["-n", "default"], "recorder", "warning").await;
    visit.finds(&["-n", "default"], "guard", "ok").await;
    visit.finds(&["-n", "default"], "admission", "ok").await;

    insta::assert_snapshot!(visit.notes);
}
