//! Runs the shell blocks of `docs/backup.md` as they are written.

use std::path::Path;

use serde_json::json;
use windlass_api::Reason;
use windlass_cluster::Object;

use super::ci_guide::run_shell_blocks;
use super::shell::Shell;
use crate::harness::TestEnv;

const GUIDE: &str = include_str!("../../../../../docs/backup.md");

#[tokio::test]
async fn a_namespace_is_restored_with_no_new_revision_even_if_the_store_comes_last() {
    let mut env = TestEnv::start().await;
    let shell = Shell::of(&env);
    shell.quietly("windlass deploy web ./store --set password=battery-staple");
    let folder = tempfile::tempdir().unwrap();
    // The test's operator keeps its store in the namespace that it serves.
    let guide = GUIDE.replace("windlass-system", &env.namespace);
    let (backup, restore) = guide.split_once("\n## Restore\n").unwrap();
    let (store, resources) = restore.split_once("Then restore").unwrap();
    let run = |env: &TestEnv<'_>, text, folder: &Path| {
        run_shell_blocks(text, env.sandbox.kubeconfig(), folder, &env.namespace);
    };
    run(&env, backup, folder.path());

    env.stop().await;
    env.patch("Release", "web", json!({"metadata": {"finalizers": null}})).await;
    for kind in ["Release", "Package", "Chunk", "Secret"] {
        let objects = env.list(kind, "app.kubernetes.io/managed-by!=Helm").await;
        for object in objects {
            env.delete(kind, object.name()).await;
        }
    }
    env.operator.start(env.sandbox.kubeconfig(), &[]);
    run(&env, resources, folder.path());
    env.reason("Package", "store-1.0.0", Reason::Uploading).await;
    run(&env, store, folder.path());

    env.reason("Release", "web", Reason::TakenOver).await;
    env.ready("Release", "web").await;
    assert_eq!(env.history("web").await, ["deployed"]);
    shell.quietly("windlass deploy web store --reuse-values --set greeting=Ahoy");
}
