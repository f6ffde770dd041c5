//! A namespace for one test, and the clean-up after it.
//!
//! An operator's watches span all namespaces, so each operator that starts lists whatever earlier tests have left.
//! The namespace itself is not deleted: with its operator gone, finalizers would keep the control plane busy for ever.

use std::sync::LazyLock;
use std::sync::mpsc::{Sender, channel};

use serde_json::json;

use crate::SANDBOX;

/// The kinds that most releases have. Owners come first, or they would replace what is deleted.
const COLLECTIONS: [(&str, &str); 10] = [
    ("apis/apps/v1", "deployments"),
    ("apis/apps/v1", "replicasets"),
    ("apis/apps/v1", "statefulsets"),
    ("apis/apps/v1", "daemonsets"),
    ("apis/batch/v1", "jobs"),
    ("api/v1", "pods"),
    ("api/v1", "persistentvolumeclaims"),
    ("api/v1", "services"),
    ("api/v1", "configmaps"),
    ("api/v1", "secrets"),
];

/// Deletes with no grace period, and spares the ConfigMap that the controller manager would only create again.
const DELETE_OPTIONS: &str =
    "propagationPolicy=Background&gracePeriodSeconds=0&fieldSelector=metadata.name%21%3Dkube-root-ca.crt";

/// Sends namespaces to a clean-up thread, because a test's runtime ends with the test.
static CLEANER: LazyLock<Sender<String>> = LazyLock::new(|| {
    let (sender, namespaces) = channel::<String>();
    std::thread::spawn(move || {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime starts");
        let client = runtime.block_on(async { connect(SANDBOX.config()) });
        for namespace in namespaces {
            runtime.block_on(delete_contents(&client, &namespace));
        }
    });
    sender
});

/// A new namespace in [`SANDBOX`]. Its workloads and their data are deleted soon after this is dropped.
pub struct TestNamespace(String);

impl TestNamespace {
    /// Creates the namespace.
    pub async fn create() -> Self {
        Self(create_namespace(SANDBOX.config()).await)
    }

    /// Cleans up a namespace that something else creates.
    pub fn adopt(name: String) -> Self {
        Self(name)
    }

    /// The namespace's name, which no other test has. It also serves to keep cluster-scoped names apart.
    pub fn name(&self) -> &str {
        &self.0
    }
}

impl Drop for TestNamespace {
    fn drop(&mut self) {
        let _ = CLEANER.send(std::mem::take(&mut self.0));
    }
}

/// Creates a namespace, and returns its name. All names have the same length, so none is a prefix of another.
///
/// # Panics
///
/// If the API server refuses.
pub async fn create_namespace(config: kube::Config) -> String {
    let client = connect(config);
    loop {
        let name = format!("ns-{:05}", fastrand::u32(..100_000));
        let body = json!({"metadata": {"name": name}}).to_string().into_bytes();
        let request = http::Request::post("/api/v1/namespaces").header("content-type", "application/json");
        match client.request_text(request.body(body).expect("the request is valid")).await {
            Ok(_) => return name,
            Err(kube::Error::Api(status)) if status.is_already_exists() => {}
            Err(error) => panic!("cannot create the namespace {name}: {error}"),
        }
    }
}

fn connect(config: kube::Config) -> kube::Client {
    kube::Client::try_from(config).expect("the configuration is valid")
}

async fn delete_contents(client: &kube::Client, namespace: &str) {
    for (api, plural) in COLLECTIONS {
        let request =
            http::Request::delete(format!("/{api}/namespaces/{namespace}/{plural}?{DELETE_OPTIONS}"));
        // A failure only leaves some objects behind.
        let _ = client.request_text(request.body(Vec::new()).expect("the request is valid")).await;
    }
}
