//! A preview foresees what a reconcile would run into, and writes nothing.

use serde_json::json;
use windlass_api::Reason;
use windlass_cluster::Object;
use windlass_release::PlannedAction;
use windlass_testkit::objects::*;

use crate::harness::{Lab, writes};

/// Stores a Release, since a preview looks for a release's other owner among the live resources.
async fn store_release(lab: &Lab, name: &str) {
    let crd = windlass_api::crds().into_iter().find(|crd| crd["spec"]["names"]["kind"] == "Release").unwrap();
    if lab.find(crd.kind(), crd.name()).await.is_none() {
        lab.apply(crd).await;
    }
    let spec = json!({"spec": {"manifests": "", "releaseName": "shop"}});
    lab.apply(object("windlass.dev/v1alpha1", "Release", name, spec)).await;
}

#[tokio::test]
async fn a_preview_of_an_upgrade_writes_nothing() {
    let (lab, proxy) = Lab::behind_proxy().await;
    let mut web = lab.release("web");
    web.deploy(manifests(&[config_map("a", "1")])).await;
    let before = writes(&proxy).len();

    web.apply(manifests(&[config_map("b", "1"), hook(pod("migrate"), "pre-upgrade")]));
    let preview = web.preview().await.unwrap();

    assert_eq!((preview.action, preview.revision), (PlannedAction::Upgrade, 2));
    assert_eq!(writes(&proxy).len(), before);
}

#[tokio::test]
async fn a_preview_leaves_a_stale_plan_in_place() {
    let (lab, proxy) = Lab::behind_proxy().await;
    let mut web = lab.release("web");
    let manual = |value| with(manifests(&[config_map("a", value)]), json!({"approval": "Manual"}));
    web.deploy(manifests(&[config_map("a", "1")])).await;
    web.apply_until(manual("2"), Reason::AwaitingApproval).await;
    let before = writes(&proxy).len();

    // A reconcile would delete the plan's Secret, since the deployed revision answers this spec.
    web.apply(manual("1"));
    let preview = web.preview().await.unwrap();

    assert_eq!((preview.action, preview.revision), (PlannedAction::Unchanged, 1));
    assert_eq!(writes(&proxy).len(), before);
}

#[tokio::test]
async fn a_preview_foresees_a_name_conflict_while_the_other_owner_exists() {
    let (lab, proxy) = Lab::behind_proxy().await;
    let claiming = |value| with(manifests(&[config_map("a", value)]), json!({"releaseName": "shop"}));
    store_release(&lab, "first").await;
    lab.release("first").deploy(claiming("first")).await;
    let before = writes(&proxy).len();
    let mut second = lab.release("second");
    second.apply(claiming("second"));

    let error = second.preview().await.unwrap_err();
    assert_eq!(error.reason, Reason::NameConflict);
    assert_eq!(error.message, format!("the release name shop is taken by Release {}/first", lab.namespace));

    lab.delete("Release.windlass.dev", "first").await;
    assert_eq!(second.preview().await.unwrap().action, PlannedAction::Upgrade);
    assert_eq!(writes(&proxy).len(), before);
}

#[tokio::test]
async fn a_preview_foresees_another_writers_lock() {
    let (lab, proxy) = Lab::behind_proxy().await;
    lab.release("web").deploy(manifests(&[config_map("a", "1")])).await;
    lab.rewrite_release_secret("web", 1, json!({"windlass": null, "info": {"status": "pending-install"}}))
        .await;
    let before = writes(&proxy).len();
    let mut web = lab.release("web");
    web.apply(manifests(&[config_map("a", "2")]));

    let warnings = web.preview().await.unwrap().warnings;

    let outcome = web.reconcile().await;
    assert_eq!(outcome.reason, Reason::AnotherWriter);
    assert!(warnings.iter().any(|warning| warning.starts_with(&outcome.message)), "{warnings:?}");
    assert_eq!(writes(&proxy).len(), before);
}
