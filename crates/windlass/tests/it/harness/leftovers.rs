//! Clearing up after a test in the shared sandbox.
//!
//! An operator's watches span all namespaces, so each one that starts lists whatever earlier tests have left. The
//! namespace itself stays: with its operator gone, finalizers would keep the control plane at it for ever.

use std::sync::LazyLock;
use std::sync::mpsc::{Sender, channel};

use super::{Client, SANDBOX};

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

/// At once, and not the one ConfigMap that would only be made again.
const HOW: &str =
    "propagationPolicy=Background&gracePeriodSeconds=0&fieldSelector=metadata.name%21%3Dkube-root-ca.crt";

/// Takes namespaces to a thread of its own, since a test's runtime ends with the test.
static SWEEPER: LazyLock<Sender<String>> = LazyLock::new(|| {
    let (sender, namespaces) = channel::<String>();
    std::thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        for namespace in namespaces {
            runtime.block_on(sweep(&namespace));
        }
    });
    sender
});

/// What is in this namespace of the shared sandbox. It is deleted soon after this is dropped.
pub(crate) struct Leftovers(pub(crate) String);

impl Drop for Leftovers {
    fn drop(&mut self) {
        let _ = SWEEPER.send(std::mem::take(&mut self.0));
    }
}

async fn sweep(namespace: &str) {
    let client = Client::new(SANDBOX.config(), namespace).actor.client();
    for (api, plural) in COLLECTIONS {
        let request = http::Request::delete(format!("/{api}/namespaces/{namespace}/{plural}?{HOW}"));
        // A failure costs only time.
        let _ = client.request_text(request.body(Vec::new()).unwrap()).await;
    }
}
