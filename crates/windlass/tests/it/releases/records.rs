//! Release Secrets that are all that is left after a restore.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_api::annotations::{APPROVE, REQUESTER, ROLLBACK};
use windlass_cluster::Object;
use windlass_testkit::objects::*;

use crate::harness::Lab;

#[tokio::test]
async fn a_restore_from_a_stale_backup_downgrades_nothing_and_raises_nobody() {
    let lab = Lab::start().await;
    let tenant = lab.tenant().await;
    let mut backups = Vec::new();
    for value in ["1", "2"] {
        let mut release = tenant.deploy("web", manifests(&[config_map("a", value)])).await;
        release["metadata"] = json!({"name": "web", "annotations": release["metadata"]["annotations"]});
        backups.push(annotated(with(release, json!({"status": null})), ROLLBACK, "1"));
    }
    let restore = async |backup: &Value| {
        lab.suspend("web").await;
        lab.uninstall("web").await;
        lab.apply(backup.clone()).await
    };

    let restored = restore(&backups[1]).await;
    assert_eq!(restored.annotation(REQUESTER), Some(&*format!("tenant-of-{}", lab.namespace)));
    assert!(lab.reason("Release", "web", Reason::TakenOver).await.ends_with("as revision 2"));

    restore(&backups[0]).await;
    assert!(lab.reason("Release", "web", Reason::AwaitingApproval).await.contains("may be an old copy"));
    assert_eq!((lab.value_of("a").await, lab.history("web").await.len()), ("2".into(), 2));

    lab.annotate("Release", "web", APPROVE, lab.get("Release", "web").await.text("/status/plan/digest"))
        .await;
    lab.at_revision("web", 3).await;
    assert_eq!(lab.value_of("a").await, "1");
}
