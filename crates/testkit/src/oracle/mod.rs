//! Public charts as an oracle for upgrades and repairs.
//!
//! A chart is installed with its defaults, upgraded with each of its values files, and taken back to its defaults. After
//! each change, every live object must equal what the API server would make of its manifest in a dry run of a creation.
//! That is a fresh install with the same generated values. A change that Windlass refuses must fail in Helm 3 too.

#![expect(clippy::unwrap_used, clippy::missing_panics_doc, reason = "a failed step should fail its test")]

mod compare;
mod edits;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use windlass_bundle::Bundle;
use windlass_cluster::{Address, Cluster, Object, Write};

use crate::objects::{annotated, crd, object};
use crate::{ChartServer, NamespaceClient, Sandbox, create_namespace, eventually, tools};

/// What the checks of one or more charts have found.
#[derive(Debug, Default)]
pub struct Findings {
    /// The upgrades, there or back, whose objects were compared.
    pub changes: usize,
    /// The objects that were compared after them.
    pub objects: usize,
    /// How many installs and upgrades were rightly refused, by reason.
    pub refusals: BTreeMap<String, usize>,
    /// The edits that were made to live objects.
    pub edits: usize,
    /// What was wrong.
    pub faults: Vec<String>,
}

impl std::ops::AddAssign for Findings {
    fn add_assign(&mut self, other: Self) {
        self.changes += other.changes;
        self.objects += other.objects;
        for (reason, count) in other.refusals {
            *self.refusals.entry(reason).or_default() += count;
        }
        self.edits += other.edits;
        self.faults.extend(other.faults);
    }
}

/// A sandbox that serves our API, with an operator for all its namespaces.
pub struct Oracle<'a> {
    sandbox: &'a Sandbox,
    cluster: Cluster,
    /// Dry runs of creations take place here. It holds nothing.
    empty_namespace: String,
}

/// One chart's Release.
struct Subject<'a> {
    oracle: &'a Oracle<'a>,
    archive: &'a Path,
    client: NamespaceClient,
    /// The hooks of the deployed revision. An object that has become one is not pruned.
    hooks: Vec<Value>,
    findings: Findings,
}

impl<'a> Oracle<'a> {
    /// Prepares the sandbox.
    pub async fn new(sandbox: &'a Sandbox) -> Self {
        let cluster = Cluster::connect(sandbox.config()).unwrap();
        Self { sandbox, cluster, empty_namespace: create_namespace(sandbox.config()).await }
    }

    /// Checks a chart with the files in `NAME.values` beside it, and makes this many random edits to its objects.
    pub async fn check(&self, archive: &Path, edits: usize, seed: u64) -> Findings {
        let client = NamespaceClient::new(&self.cluster, &create_namespace(self.sandbox.config()).await);
        let server = ChartServer::start().unwrap();
        server.add(std::fs::read(archive).unwrap()).unwrap();
        client.apply(resource("Repository", "charts", &json!({"url": server.url()}))).await;
        // Pods would take most of the time, and show nothing about their owners' specs.
        let quota = json!({"spec": {"hard": {"pods": "0"}}});
        client.apply(object("v1", "ResourceQuota", "no-pods", quota)).await;
        let mut subject =
            Subject { oracle: self, archive, client, hooks: Vec::new(), findings: Findings::default() };
        if let Some(defaults) = subject.deploy(None, None).await {
            let (count, faults) = edits::edit_at_random(&subject.client, &defaults, edits, seed).await;
            subject.findings.edits = count;
            for fault in &faults {
                subject.fault(None, fault);
            }
            for values in values_files(archive) {
                subject.there_and_back(&values, &defaults).await;
            }
        }
        subject.client.delete("Release", &subject.client.namespace).await;
        subject.client.gone("Release", &subject.client.namespace).await;
        subject.client.delete("Namespace", &subject.client.namespace).await;
        subject.findings
    }
}

impl Subject<'_> {
    async fn there_and_back(&mut self, values: &Path, defaults: &[(Address, Value)]) {
        let Some(upgraded) = self.deploy(Some(values), Some(values)).await else {
            self.deploy(None, Some(values)).await;
            return;
        };
        self.compare(values, "after the upgrade", &upgraded, defaults).await;
        if let Some(restored) = self.deploy(None, Some(values)).await {
            self.compare(values, "after going back", &restored, &upgraded).await;
        }
    }

    /// Deploys the chart with some values, and returns the manifest's objects unless it is refused.
    async fn deploy(&mut self, values: Option<&Path>, case: Option<&Path>) -> Option<Vec<(Address, Value)>> {
        let name = self.client.namespace.clone();
        let chart = json!({"repository": "charts", "name": self.chart_name().await, "version": ">=0.0.0-0"});
        let text = values.map(|path| std::fs::read_to_string(path).unwrap()).unwrap_or_default();
        // Other charts leave CRDs and hooks behind, which this one may have too.
        let mut spec = json!({
            "chart": chart, "values": text, "helm": 3, "wait": false, "skipHooks": true, "takeOwnership": true,
            "historyLimit": 2,
        });
        let mut release = self.apply(&spec).await;
        let mut served = HashSet::new();
        while let Some(crd) = missing_crd(ready_condition(&release)).filter(|crd| served.insert(crd.clone()))
        {
            if self.client.try_apply(crd.clone()).await.is_ok() {
                self.client
                    .wait(crd.kind(), crd.name(), |live| live.items("/status/conditions").len() > 1)
                    .await;
            }
            // A change to any field of the spec counts as a retry.
            spec["timeout"] = json!(format!("{}m", 5 + served.len()));
            release = self.apply(&spec).await;
        }
        let ready = ready_condition(&release);
        if ready["status"] != "True" {
            self.judge_refusal(case, ready);
            return None;
        }
        let revision = release["status"]["deployed"]["revision"].as_u64().unwrap();
        let stored = self.client.stored_release(&name, revision.try_into().unwrap()).await;
        self.hooks = stored.items("/hooks").to_vec();
        let documents = Bundle::parse_manifest(stored.text("/manifest")).unwrap();
        let mut objects = Vec::new();
        for object in documents.iter().flat_map(|document| document.objects().unwrap()) {
            let namespace = Some(object.namespace()).filter(|own| !own.is_empty()).unwrap_or(&name);
            let address = self
                .client
                .within(namespace)
                .address(&format!("{}.{}", object.kind(), object.group()), object.name())
                .await;
            objects.retain(|(earlier, _)| *earlier != address);
            objects.push((address, object));
        }
        Some(objects)
    }

    /// Applies the Release, and returns it once the operator has deployed or refused it.
    async fn apply(&self, spec: &Value) -> Value {
        const UNDER_WAY: [&str; 5] = ["Installing", "Upgrading", "RollingBack", "Syncing", "ApiUnavailable"];
        let name = &self.client.namespace;
        self.client.apply(resource("Release", name, spec)).await;
        let has_ended = |release: &Value| {
            let ready = ready_condition(release);
            ready["observedGeneration"] == release["metadata"]["generation"]
                && !UNDER_WAY.contains(&ready.text("/reason"))
        };
        self.client.wait("Release", name, has_ended).await
    }

    async fn chart_name(&self) -> String {
        let listed =
            eventually(async || self.client.list("Chart", "").await.pop().ok_or("it is not listed".into()))
                .await;
        listed.text("/spec/name").to_owned()
    }

    /// A chart may fail to render, need a missing kind, or change an immutable field. If the API server has rejected an
    /// object, Helm 3 must be unable to go from the defaults to the same values and back.
    fn judge_refusal(&mut self, case: Option<&Path>, ready: &Value) {
        let is_about_an_object = matches!(ready.text("/reason"), "ObjectRejected" | "InvalidManifest");
        if is_about_an_object && self.helm_succeeds(case) {
            self.fault(case, &format!("Helm 3 succeeds, and Windlass says: {}", ready.text("/message")));
        } else {
            *self.findings.refusals.entry(ready.text("/reason").to_owned()).or_default() += 1;
        }
    }

    fn helm_succeeds(&self, values: Option<&Path>) -> bool {
        let kubeconfig = self.oracle.sandbox.kubeconfig();
        let helm = |arguments: &[&str]| {
            let mut helm = Command::new(tools::helm3().unwrap());
            helm.env("KUBECONFIG", kubeconfig).env("HOME", kubeconfig.parent().unwrap());
            helm.args(arguments).args([
                "--no-hooks",
                "--namespace",
                &format!("{}-helm", self.client.namespace),
            ]);
            helm.output().unwrap().status.success()
        };
        let name = format!("{}-helm", self.client.namespace);
        let deploy = |values: Option<&Path>| {
            let archive = self.archive.to_str().unwrap();
            let mut upgrade =
                vec!["upgrade", &name, archive, "--install", "--create-namespace", "--reset-values"];
            upgrade.extend(values.iter().flat_map(|path| ["--values", path.to_str().unwrap()]));
            helm(&upgrade)
        };
        let has_succeeded = [None, values, None].into_iter().all(deploy);
        helm(&["uninstall", &name]);
        has_succeeded
    }

    /// Compares the live objects with a fresh install of `manifest`, which has replaced the manifest `before`.
    async fn compare(
        &mut self,
        case: &Path,
        when: &str,
        manifest: &[(Address, Value)],
        before: &[(Address, Value)],
    ) {
        self.findings.changes += 1;
        let client = self.client.client.clone();
        let is_in = |objects: &[(Address, Value)], address: &Address| {
            objects.iter().any(|(other, _)| other.to_string() == address.to_string())
        };
        // An object that is new or unchanged is as its creation made it.
        for (address, object) in
            manifest.iter().filter(|entry| is_in(before, &entry.0) && !before.contains(entry))
        {
            let Some(live) = client.get(address).await.unwrap() else {
                self.fault(Some(case), &format!("{when}, {address} is missing"));
                continue;
            };
            let Some(fresh) = self.fresh(address, object).await else { continue };
            self.findings.objects += 1;
            if let Some(path) = compare::first_difference(&live, &fresh, is_autoscaled(address, manifest)) {
                self.fault(Some(case), &format!("{when}, {address} differs from a fresh install at {path}"));
            }
        }
        for (address, object) in before.iter().filter(|(address, _)| !is_in(manifest, address)) {
            let may_be_retained = [
                "PersistentVolumeClaim",
                "PersistentVolume",
                "Namespace",
                "CustomResourceDefinition",
                "Secret",
            ]
            .contains(&object.kind())
                || object.annotation("helm.sh/resource-policy").is_some()
                || self
                    .hooks
                    .iter()
                    .any(|hook| hook.kind() == object.kind() && hook["name"] == object.name());
            if !may_be_retained
                && client.get(address).await.unwrap().is_some_and(|live| !live.is_terminating())
            {
                self.fault(Some(case), &format!("{when}, {address} remains"));
            }
        }
    }

    /// What creating an object would give. Returns `None` if a copy cannot exist beside it, as that of a CRD cannot.
    async fn fresh(&self, address: &Address, object: &Value) -> Option<Value> {
        let name =
            if address.resource.namespaced { address.name.clone() } else { format!("{}-copy", address.name) };
        let copy = address.resource.at(&self.oracle.empty_namespace, &name);
        let mut object = object.clone();
        object["metadata"]["name"] = json!(copy.name);
        object["metadata"]["namespace"] = json!(copy.namespace);
        let how = Write { manager: "oracle", dry_run: true, is_strict: false };
        self.client.client.create_with(&copy, &object, how).await.ok()
    }

    fn fault(&mut self, case: Option<&Path>, fault: &str) {
        let case = case.unwrap_or(self.archive);
        let name: PathBuf = case.iter().skip(case.iter().count().saturating_sub(3)).collect();
        self.findings.faults.push(format!("{}: {fault}", name.display()));
    }
}

fn resource(kind: &str, name: &str, spec: &Value) -> Value {
    let mut resource = object("windlass.dev/v1alpha1", kind, name, json!({}));
    resource["spec"] = spec.clone();
    resource
}

fn ready_condition(release: &Value) -> &Value {
    release
        .items("/status/conditions")
        .iter()
        .find(|condition| condition["type"] == "Ready")
        .unwrap_or_default()
}

/// A free-form CRD for a custom kind that a Release lacks, since many values files turn on such objects as ServiceMonitors.
fn missing_crd(ready: &Value) -> Option<Value> {
    let (_, missing) = ready.text("/message").rsplit_once("does not serve ")?;
    let (kind, api_version) = missing.split_once(',')?.0.split_once(" in ")?;
    // A version that Kubernetes has removed cannot be brought back by a CRD.
    let is_custom =
        |group: &str| group.contains('.') && (!group.ends_with(".k8s.io") || group.starts_with("gateway."));
    let (group, version) = api_version.split_once('/').filter(|(group, _)| is_custom(group))?;
    let mut crd = crd(group, kind, &[version], &[]);
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    Some(annotated(crd, "api-approved.kubernetes.io", "unapproved, for a test"))
}

fn values_files(archive: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(archive.with_extension("values")).into_iter().flatten();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

fn is_autoscaled(address: &Address, manifest: &[(Address, Value)]) -> bool {
    manifest.iter().any(|(_, object)| object["spec"]["scaleTargetRef"]["name"] == address.name)
}
