//! Release Secrets that are all that is left after a restore.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_api::annotations::{APPROVE, REQUESTER, ROLLBACK};
use windlass_cluster::Object;
use windlass_testkit::objects::*;

use crate::harness::TestEnv;

#[tokio::test]
async fn a_restore_from_a_stale_backup_downgrades_nothing_and_raises_nobody() {
    let env = TestEnv::shared().await;
    let tenant = env.tenant().await;
    let mut backups = Vec::new();
    for value in ["1", "2"] {
        let mut release = tenant.deploy("web", manifests(&[config_map("a", value)])).await;
        release["metadata"] = json!({"name": "web", "annotations": release["metadata"]["annotations"]});
        backups.push(annotated(with(release, json!({"status": null})), ROLLBACK, "1"));
    }
    let restore = async |backup: &Value| {
        env.suspend("web").await;
        env.uninstall("web").await;
        env.apply(backup.clone()).await
    };

    let restored = restore(&backups[1]).await;
    assert_eq!(restored.annotation(REQUESTER), Some(&*format!("tenant-of-{}", env.namespace)));
    assert!(env.reason("Release", "web", Reason::TakenOver).await.ends_with("as revision 2"));

    restore(&backups[0]).await;
    assert!(env.reason("Release", "web", Reason::AwaitingApproval).await.contains("may be an old copy"));
    assert_eq!((env.value_of("a").await, env.history("web").await.len()), ("2".into(), 2));

    env.annotate("Release", "web", APPROVE, env.get("Release", "web").await.text("/status/plan/digest"))
        .await;
    env.at_revision("web", 3).await;
    assert_eq!(env.value_of("a").await, "1");
}
