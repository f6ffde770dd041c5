//! The drop-in for operator-sdk's Helm operator.

mod contract;
mod data;
mod faults;
mod library;
mod process;
mod sample;
mod undecodable;

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use tempfile::TempDir;
use windlass_cluster::Object;
use windlass_testkit::objects::{ANY, crd, object, with};
use windlass_testkit::{FaultProxy, tools};

use super::steps::condition;
use crate::harness::{SANDBOX, TestEnv, eventually, windlass};

const GROUP: &str = "sdk.example.com";
const FINALIZER: &str = "helm.sdk.operatorframework.io/uninstall-release";

fn sdk(annotation: &str) -> String {
    format!("helm.sdk.operatorframework.io/{annotation}")
}

/// A CRD as operator-sdk scaffolds it.
fn open_crd(kind: &str, scope: &str) -> Value {
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let mut crd = with(crd(GROUP, kind, &["v1"], &[]), json!({"spec": {"scope": scope}}));
    let version = &mut crd["spec"]["versions"][0];
    version["schema"]["openAPIV3Schema"]["properties"] = json!({"spec": open, "status": open});
    version["subresources"] = json!({"status": {}});
    crd
}

fn instance(kind: &str, name: &str, spec: Value) -> Value {
    let mut instance = object(&format!("{GROUP}/v1"), kind, name, json!({}));
    instance["spec"] = spec;
    instance
}

/// An App whose release has these objects.
fn app(name: &str, objects: &[Value]) -> Value {
    instance("App", name, json!({"objects": objects}))
}

fn entry(kind: &str) -> Value {
    json!({"group": GROUP, "version": "v1", "kind": kind, "chart": "any"})
}

/// An operator's project in a folder, and its process, which serves one namespace.
struct Project {
    env: TestEnv<'static>,
    folder: TempDir,
    process: Option<Child>,
}

impl Deref for Project {
    type Target = TestEnv<'static>;

    fn deref(&self) -> &TestEnv<'static> {
        &self.env
    }
}

impl Project {
    /// Not started yet. It serves the kind App with the chart [`ANY`].
    async fn new() -> Self {
        let project =
            Self { env: TestEnv::idle(&SANDBOX).await, folder: TempDir::new().unwrap(), process: None };
        project.define(open_crd("App", "Namespaced")).await;
        project.write("any/Chart.yaml", "apiVersion: v2\nname: any\nversion: 1.0.0\n");
        project.write(&format!("any/{}", ANY[0].0), ANY[0].1);
        project.watch(&[entry("App")]);
        project
    }

    async fn running() -> Self {
        let mut project = Self::new().await;
        project.start(&[]);
        project
    }

    async fn define(&self, crd: Value) {
        self.apply(crd.clone()).await;
        self.wait(crd.kind(), crd.name(), |live| condition(live, "Established")["status"] == "True").await;
    }

    fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    fn write(&self, file: &str, text: &str) {
        std::fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        std::fs::write(self.path(file), text).unwrap();
    }

    fn watch(&self, entries: &[Value]) {
        self.write("watches.yaml", &json!(entries).to_string());
    }

    fn command(&self, kubeconfig: &Path) -> Command {
        let mut command = windlass(kubeconfig);
        command.arg("helm-operator").current_dir(self.folder.path());
        command
    }

    fn start(&mut self, flags: &[&str]) {
        self.start_with(self.command(SANDBOX.kubeconfig()), flags);
    }

    /// The operator has no reconcile period, so whatever happens was caused by a watch.
    fn start_with(&mut self, mut command: Command, flags: &[&str]) {
        self.kill();
        let log = || std::fs::File::options().create(true).append(true).open(self.path("log")).unwrap();
        command.args([
            "run",
            "--metrics-bind-address=0",
            "--health-probe-bind-address=0",
            "--reconcile-period=0",
        ]);
        command.arg("--zap-log-level=debug").args(flags);
        if command.get_envs().all(|(name, _)| name != "WATCH_NAMESPACE") {
            command.env("WATCH_NAMESPACE", format!(" {} ,", self.namespace));
        }
        self.process = Some(command.stdout(log()).stderr(log()).spawn().unwrap());
    }

    fn start_behind_proxy(&mut self) -> FaultProxy {
        let proxy = FaultProxy::start(&SANDBOX).unwrap();
        self.start_with(self.command(proxy.kubeconfig()), &[]);
        proxy
    }

    fn helm_install(&self, name: &str, chart: &str, values: &Value) {
        self.write("values.json", &values.to_string());
        let [chart, values] = [chart, "values.json"].map(|file| self.path(file).display().to_string());
        self.helm(&tools::helm3().unwrap(), &["install", name, &chart, "-f", &values]);
    }

    fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    /// Its standard output and its standard error, across restarts.
    fn log(&self) -> String {
        std::fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    async fn logged(&self, text: &str, times: usize) {
        let count = || self.log().matches(text).count();
        eventually(async || {
            (count() >= times).then_some(()).ok_or(format!("{text:?} is logged {} times", count()))
        })
        .await;
    }

    /// Waits for a condition with this reason, and returns its message.
    async fn says(&self, kind: &str, name: &str, condition_type: &str, reason: &str) -> String {
        let found = self.wait(kind, name, |live| condition(live, condition_type)["reason"] == reason).await;
        condition(&found, condition_type).text("/message").to_owned()
    }

    /// Waits until an instance has nothing wrong with it, and status tells of this revision.
    async fn settled(&self, kind: &str, name: &str, revision: u32) -> Value {
        let is_settled = |instance: &Value| {
            let newest = instance.items("/status/windlass/history").last().unwrap_or(&Value::Null);
            newest["revision"] == revision
                && newest["recordDigest"] == instance["status"]["windlass"]["reported"]
                && ["ReleaseFailed", "Irreconcilable"].iter().all(|kind| condition(instance, kind).is_null())
        };
        self.wait(kind, name, is_settled).await
    }

    async fn install(&self, instance: Value) -> Value {
        self.apply(instance.clone()).await;
        self.settled(instance.kind(), instance.name(), 1).await
    }

    async fn remove(&self, kind: &str, name: &str) {
        self.delete(kind, name).await;
        self.gone(kind, name).await;
    }

    /// Triggers a reconcile of an App that is up to date, and waits for it.
    async fn reconcile_app(&self, name: &str) {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let before = self.log().matches("Reconciled release").count();
        self.annotate("App", name, "poke", &COUNT.fetch_add(1, Ordering::Relaxed).to_string()).await;
        self.logged("Reconciled release", before + 1).await;
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("the log of the Helm operator of {}:\n{}", self.namespace, self.log());
        }
    }
}
