//! One operator for all the tests that neither configure nor stop it. Starting one costs more than most tests do.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::mpsc::{Sender, channel};

use serde_json::json;
use windlass_api::annotations::PAUSE;
use windlass_cluster::Object;
use windlass_testkit::{Options, Processes, Sandbox};

use super::{Client, operator, run_to_completion, sandbox_with};

pub(super) static SHARED_OPERATOR: LazyLock<SharedOperator> = LazyLock::new(SharedOperator::start);

/// An operator that serves every namespace, and so needs a sandbox in which no other operator runs.
pub(super) struct SharedOperator {
    pub(super) sandbox: Sandbox,
    /// A `static` is never dropped, and this ends the process all the same.
    process: Processes,
    /// Takes the namespaces whose tests have ended.
    ended: Sender<String>,
}

impl SharedOperator {
    fn start() -> Self {
        let sandbox = sandbox_with(&Options::default());
        let mut process = Processes::new().unwrap();
        let defaults = operator::DEFAULT_FLAGS.concat().join(" ");
        let kubeconfig = sandbox.kubeconfig().display();
        let flags =
            format!("run --kubeconfig {kubeconfig} --lease-namespace default --log-level trace {defaults}");
        process.start(Path::new(env!("CARGO_BIN_EXE_windlass")), &flags).unwrap();
        let (ended, namespaces) = channel::<String>();
        std::thread::spawn(move || {
            run_to_completion(&SHARED_OPERATOR.sandbox, async |admin| {
                for namespace in namespaces {
                    stop_work(&admin.within(&namespace)).await;
                }
            });
        });
        Self { sandbox, process, ended }
    }

    pub(super) fn log(&self) -> PathBuf {
        self.process.folder().join("windlass.log")
    }
}

/// A test's namespace in the shared operator's sandbox. The operator stops working on it when this is dropped.
pub(super) struct ServedNamespace(pub(super) String);

impl Drop for ServedNamespace {
    fn drop(&mut self) {
        let _ = SHARED_OPERATOR.ended.send(std::mem::take(&mut self.0));
    }
}

/// Failing releases would be retried for ever, and a Repository would sync from a port that another test has by then.
async fn stop_work(admin: &Client) {
    let pause = json!({"metadata": {"annotations": {PAUSE: "true"}}});
    // A test may have deleted its namespace.
    let _ = admin.try_patch("Namespace", &admin.namespace, pause).await;
    for repository in admin.list("Repository", "").await {
        admin.delete("Repository", repository.name()).await;
    }
}
