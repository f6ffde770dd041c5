//! The sandbox and its servers, driven as their users drive them.

mod chart_server;
mod control_plane;
mod fault_proxy;
mod nodes;
mod web_server;

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use windlass_testkit::{Options, Sandbox, tools};

static SANDBOX: LazyLock<Sandbox> =
    LazyLock::new(|| windlass_testkit::start_sandbox(&Options { audit_log: true, ..Options::default() }));

/// Runs `kubectl` with arguments split at spaces. Returns its standard output, or its standard error if it fails.
fn kubectl_with(kubeconfig: &Path, arguments: &str, input: &str) -> Result<String, String> {
    let mut kubectl = Command::new(tools::kubectl().expect("kubectl is installed"))
        .args(arguments.split(' '))
        .env("KUBECONFIG", kubeconfig)
        .env("KUBECACHEDIR", kubeconfig.with_file_name("kubectl-cache"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("kubectl starts");
    kubectl.stdin.take().expect("a pipe").write_all(input.as_bytes()).expect("kubectl reads its input");
    let output = kubectl.wait_with_output().expect("kubectl ends");
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

fn try_kubectl(arguments: &str) -> Result<String, String> {
    kubectl_with(SANDBOX.kubeconfig(), arguments, "")
}

fn kubectl(arguments: &str) -> String {
    try_kubectl(arguments).expect(arguments)
}

fn apply(manifest: &str) {
    kubectl_with(SANDBOX.kubeconfig(), "apply -f -", &format!("---\n{manifest}"))
        .expect("the manifest applies");
}

/// Waits until the field at `path` of `object` has this value.
fn wait_for(object: &str, path: &str, value: &str) {
    kubectl(&format!("wait {object} --for=jsonpath={{{path}}}={value} --timeout=3m"));
}
