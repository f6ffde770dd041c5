//! Runs the shell blocks of `docs/ci.md` as they are written, so the guide's Role is all that the job has.

use std::collections::BTreeSet;
use std::path::Path;

use windlass_testkit::tools;

use super::shell::path_with_windlass;
use crate::harness::{TestEnv, program, succeed};

const GUIDE: &str = include_str!("../../../../../docs/ci.md");

/// Runs the shell blocks of a part of the guide in one shell, which stops at the first failure.
pub(super) fn run_shell_blocks(text: &str, kubeconfig: &Path, checkout: &Path, namespace: &str) {
    let script: String = text.split("```").filter_map(|block| block.strip_prefix("sh\n")).collect();
    let kubectl = tools::kubectl().unwrap();
    let path = format!("{}:{}", kubectl.parent().unwrap().display(), path_with_windlass());
    let mut shell = program(Path::new("sh"), kubeconfig);
    succeed(shell.args(["-ec", &script]).current_dir(checkout).env("PATH", path).env("NAMESPACE", namespace));
}

#[tokio::test]
async fn a_ci_job_deploys_and_deletes_a_release_as_its_service_account() {
    let (env, proxy) = TestEnv::behind_proxy(&[]).await;
    let checkout = tempfile::tempdir().unwrap();
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples");
    std::os::unix::fs::symlink(examples, checkout.path().join("examples")).unwrap();
    let (set_up, job) = GUIDE.split_once("\n## Apply and wait\n").unwrap();
    let (deploy, delete) = job.split_once("\n## Delete\n").unwrap();
    let job_kubeconfig = checkout.path().join("ci.kubeconfig");
    let account = format!("system:serviceaccount:{}:ci", env.namespace);

    run_shell_blocks(set_up, env.sandbox.kubeconfig(), checkout.path(), &env.namespace);

    let mut whoami = program(&tools::kubectl().unwrap(), &job_kubeconfig);
    whoami.args(["auth", "whoami", "-o", "jsonpath={.status.userInfo.username}"]);
    assert_eq!(succeed(&mut whoami), account);

    run_shell_blocks(deploy, &job_kubeconfig, checkout.path(), &env.namespace);

    // Naming the account is what makes the guide work on a cluster without MutatingAdmissionPolicy.
    assert_eq!(env.ready("Release", "web").await["spec"]["serviceAccountName"], "ci");
    assert_eq!(env.get("Deployment", "web").await["status"]["readyReplicas"], 3);

    run_shell_blocks(delete, &job_kubeconfig, checkout.path(), &env.namespace);

    for kind in ["Release", "Deployment", "Service", "ConfigMap"] {
        assert_eq!(env.find(kind, "web").await, None, "{kind}");
    }
    assert!(env.list("Secret", "owner=helm").await.is_empty());
    let writers: BTreeSet<_> = proxy
        .requests()
        .into_iter()
        .filter(|request| request.is_write() && request.path.contains("/deployments/"))
        .map(|request| request.impersonated_user)
        .collect();
    assert_eq!(writers, [Some(account)].into());
}
