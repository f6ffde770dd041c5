//! Each test has a [`TestEnv`]: a namespace of its own in a sandbox that tests share, and an operator that serves it.

mod client;
pub(crate) mod console;
mod operator;
mod output;
mod pool;
mod rbac;
mod shared_operator;
pub(crate) mod template;

use std::any::Any;
use std::net::SocketAddr;
use std::ops::Deref;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use windlass_bundle::Document;
use windlass_cluster::Object;
use windlass_testkit::{ChartServer, Options, Sandbox, TestNamespace, pack_chart};

pub(crate) use self::client::{Client, ready_condition};
pub(crate) use self::operator::{LISTEN, Operator};
pub(crate) use self::output::CommandOutput;
pub(crate) use self::pool::{DedicatedSandbox, SandboxPool};
use self::shared_operator::{SHARED_OPERATOR, ServedNamespace};

pub(crate) use windlass_testkit::eventually;

/// The shared sandbox, with our CRDs and admission policies.
pub(crate) static SANDBOX: LazyLock<&Sandbox> = LazyLock::new(|| {
    install_api(&windlass_testkit::SANDBOX);
    &windlass_testkit::SANDBOX
});

/// Starts a sandbox that serves our API. A [`DedicatedSandbox`] is cheaper, if the test leaves it fit for reuse.
pub(crate) fn sandbox_with(options: &Options) -> Sandbox {
    let sandbox = windlass_testkit::start_sandbox(options);
    install_api(&sandbox);
    sandbox
}

/// Applies our CRDs and admission policies, and waits until they are in force.
fn install_api(sandbox: &Sandbox) {
    let manifests = succeed(windlass(sandbox.kubeconfig()).args(["manifests", "--api-only"]));
    let objects = Document { text: manifests, ..Document::default() }.objects().unwrap();
    run_to_completion(sandbox, async |admin| {
        for object in &objects {
            admin.apply(object.clone()).await;
        }
        for crd in objects.iter().filter(|object| object.kind() == "CustomResourceDefinition") {
            let is_established =
                |condition: &Value| condition["type"] == "Established" && condition["status"] == "True";
            admin
                .wait(crd.kind(), crd.name(), |live| {
                    live.items("/status/conditions").iter().any(is_established)
                })
                .await;
        }
        admin.admission_is_in_force().await;
    });
}

/// Runs `work` with an administrator's client, and blocks until it is done. It has a thread and a runtime of its own,
/// so the caller may be synchronous or asynchronous.
fn run_to_completion(sandbox: &Sandbox, work: impl AsyncFnOnce(Client) + Send) {
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(async { work(Client::new(sandbox.config(), "default")).await });
        });
    });
}

/// Makes a namespace, and returns an administrator's client for it.
pub(crate) async fn new_namespace(config: kube::Config) -> Client {
    let admin = Client::new(config.clone(), &windlass_testkit::create_namespace(config).await);
    admin.admission_is_in_force().await;
    admin
}

/// A test's namespace. It reads and writes there as an administrator.
pub(crate) struct TestEnv<'a> {
    pub(crate) sandbox: &'a Sandbox,
    pub(crate) operator: Operator,
    charts: tokio::sync::OnceCell<ChartServer>,
    admin: Client,
    /// Dropped after the operator, which would restore what is deleted.
    _cleanup: Option<Box<dyn Any + Send + Sync>>,
}

impl Deref for TestEnv<'_> {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.admin
    }
}

impl TestEnv<'static> {
    /// A new namespace that the shared operator serves. This is the cheapest choice.
    pub(crate) async fn shared() -> Self {
        if std::env::var_os("WINDLASS_TEST_SANDBOX").is_some() {
            return Self::start().await;
        }
        let sandbox = &SHARED_OPERATOR.sandbox;
        let namespace = windlass_testkit::create_namespace(sandbox.config()).await;
        Self {
            sandbox,
            operator: Operator::shared(&namespace, SHARED_OPERATOR.log()),
            charts: tokio::sync::OnceCell::new(),
            admin: Client::new(sandbox.config(), &namespace),
            _cleanup: Some(Box::new(ServedNamespace(namespace))),
        }
    }

    /// A new namespace in [`SANDBOX`], with an operator of its own.
    pub(crate) async fn start() -> Self {
        Self::start_with(&[]).await
    }

    /// As [`Self::start`], with more flags for `windlass run`.
    pub(crate) async fn start_with(flags: &[&str]) -> Self {
        let mut env = Self::idle(&SANDBOX).await;
        env.operator.start(SANDBOX.kubeconfig(), flags);
        env
    }
}

impl<'a> TestEnv<'a> {
    /// A new namespace whose operator has not been started.
    pub(crate) async fn idle(sandbox: &'a Sandbox) -> Self {
        let is_shared = LazyLock::get(&SANDBOX).is_some_and(|shared| std::ptr::eq(*shared, sandbox));
        let cleanup = if is_shared { Some(TestNamespace::create().await) } else { None };
        let admin = match &cleanup {
            Some(namespace) => Client::new(sandbox.config(), namespace.name()),
            None => new_namespace(sandbox.config()).await,
        };
        Self {
            sandbox,
            operator: Operator::new(&admin.namespace),
            charts: tokio::sync::OnceCell::new(),
            admin,
            _cleanup: cleanup.map(|namespace| Box::new(namespace) as _),
        }
    }

    /// A client for a user who has no rights until RBAC grants some.
    pub(crate) fn user(&self, name: &str) -> Client {
        Client::new(self.sandbox.config_for(name, &[]).unwrap(), &self.namespace)
    }

    /// The server behind the Repository `charts`. Both are made on first use.
    pub(crate) async fn charts(&self) -> &ChartServer {
        self.charts.get_or_init(async || ChartServer::start().unwrap()).await
    }

    /// Adds a chart archive to the Repository `charts`.
    pub(crate) async fn publish_archive(&self, archive: Vec<u8>) {
        static SYNCS: AtomicUsize = AtomicUsize::new(0);
        let server = self.charts().await;
        server.add(archive).unwrap();
        // After the spec changes, new releases wait for the sync, so none of them can see the previous index.
        let interval = format!("{}s", 3600 + SYNCS.fetch_add(1, Ordering::Relaxed));
        self.apply(resource("Repository", "charts", json!({"url": server.url(), "interval": interval})))
            .await;
    }

    /// Adds a chart of these files, and a `Chart.yaml`, to the Repository `charts`.
    pub(crate) async fn publish(&self, name: &str, version: &str, files: &[(&str, &str)]) {
        self.publish_archive(chart(name, version, files)).await;
    }

    /// Runs a real `helm`, from `windlass_testkit::tools`, in the namespace, and returns what it printed.
    pub(crate) fn helm(&self, helm: &Path, arguments: &[&str]) -> String {
        succeed(program(helm, self.sandbox.kubeconfig()).args(["-n", &self.namespace]).args(arguments))
    }
}

/// One of our resources.
#[expect(clippy::needless_pass_by_value, reason = "callers write the spec in place")]
pub(crate) fn resource(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "windlass.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// A chart archive of these files and a `Chart.yaml`.
pub(crate) fn chart(name: &str, version: &str, files: &[(&str, &str)]) -> Vec<u8> {
    let metadata = format!("apiVersion: v2\nname: {name}\nversion: {version}\n");
    pack_chart(&[&[("Chart.yaml", metadata.as_str())], files].concat()).unwrap()
}

/// The binary under test, pointed at a cluster.
pub(crate) fn windlass(kubeconfig: &Path) -> Command {
    program(Path::new(env!("CARGO_BIN_EXE_windlass")), kubeconfig)
}

/// A program that is pointed at a cluster, and keeps its own files beside the kubeconfig.
pub(crate) fn program(path: &Path, kubeconfig: &Path) -> Command {
    let mut command = Command::new(path);
    command.env("KUBECONFIG", kubeconfig).env("HOME", kubeconfig.parent().unwrap()).stdin(Stdio::null());
    command
}

/// Runs a command that must succeed, and returns its standard output.
pub(crate) fn succeed(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{command:?}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

/// The status and the body of a page that is served over plain HTTP.
pub(crate) async fn fetch(address: SocketAddr, path: &str) -> (u16, String) {
    let mut stream = TcpStream::connect(address).await.unwrap();
    let mut answer = String::new();
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
    stream.read_to_string(&mut answer).await.unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    (head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned())
}
