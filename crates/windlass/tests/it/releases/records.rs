//! Records that are huge, rewritten, or all that is left after a restore.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_api::annotations::{APPROVE, REQUESTER, ROLLBACK};
use windlass_cluster::Object;
use windlass_sandbox::{Verdict, script, tools};

use super::objects::*;
use super::steps::{condition, from_chart, record_name};
use crate::harness::Lab;

/// Text that compresses to a little over half its length.
fn noise(length: usize) -> String {
    let mut hasher = DefaultHasher::new();
    let words = (0..length / 16).map(|index| {
        index.hash(&mut hasher);
        format!("{:016x}", hasher.finish())
    });
    words.collect()
}

#[tokio::test]
async fn a_record_of_three_mebibytes_goes_through_the_whole_lifecycle() {
    let (mut lab, proxy) = Lab::behind_proxy(&[]).await;
    let bulk = "{{ range $i := until 7 }}\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: bulk-{{ $i }}}\n\
                data: {key: {{ randBytes 480000 }}}\n{{ end }}";
    let small = config_map("a", "{{ .Values.key }}").to_string();
    lab.publish("big", "1.0.0", &[("templates/bulk.yaml", bulk), ("templates/a.yaml", &small)]).await;
    let chunks = async |lab: &Lab<'_>| lab.list("Secret", "owner=windlass,name=web").await.len();

    let release = lab.deploy("web", from_chart("big", json!({"key": "1"}))).await;
    assert!(condition(&release, "Ready").text("/message").ends_with("too large for Helm to read"));
    let first = lab.value_of("bulk-0").await;
    let per_record = chunks(&lab).await;
    assert!(per_record * 750_000 > 3 << 20, "{per_record}");
    assert_eq!(lab.helm(&tools::helm4().unwrap(), &["list", "-q"]), "");

    let mut written = 0;
    proxy.set_rule(move |request| {
        written += usize::from(request.method == "POST" && request.path.ends_with("/secrets"));
        if written >= 2 && request.is_write() { Verdict::Hold } else { Verdict::Pass }
    });
    lab.release("web", from_chart("big", json!({"key": "2"}))).await;
    proxy.stalled().await;
    lab.restart().await;
    lab.at_revision("web", 2).await;
    assert_eq!(chunks(&lab).await, 2 * per_record);

    lab.annotate("Release", "web", ROLLBACK, "1").await;
    lab.at_revision("web", 3).await;
    assert_eq!((lab.value_of("a").await, lab.value_of("bulk-0").await == first), ("1".into(), true));
    lab.uninstall("web").await;
    assert!(lab.list("Secret", "name=web").await.is_empty() && lab.managed("ConfigMap").await.is_empty());
}

#[tokio::test]
async fn a_large_chart_loses_its_files_and_stays_readable_by_helm() {
    let lab = Lab::start().await;
    lab.publish(
        "big",
        "1.0.0",
        &[("blob", &noise(2 << 20)), ("templates/a.yaml", &config_map("a", "1").to_string())],
    )
    .await;

    let release = lab.deploy("web", from_chart("big", Value::Null)).await;

    assert_eq!(release["status"]["history"][0]["storage"], "WithoutChartFiles");
    assert!(lab.helm(&tools::helm4().unwrap(), &["get", "manifest", "web"]).contains("ConfigMap"));
}

/// A record's content that would create `planted`, run `hooked` at every turn, and lay claim to `victim`.
fn forgery() -> Value {
    let events =
        ["pre-upgrade", "post-upgrade", "pre-rollback", "post-rollback", "pre-delete", "post-delete"];
    let hook = json!({"name": "hooked", "kind": "ConfigMap", "manifest": config_map("hooked", "1").to_string(), "events": events});
    json!({"manifest": manifests(&[config_map("planted", "1"), config_map("victim", "1")])["manifests"], "hooks": [hook]})
}

async fn config_maps(lab: &Lab<'_>) -> Vec<String> {
    lab.list("ConfigMap", "")
        .await
        .iter()
        .map(|it| it.name().to_owned())
        .filter(|name| !name.starts_with("kube-"))
        .collect()
}

#[tokio::test]
async fn a_rewritten_record_gets_nothing_applied_run_or_deleted() {
    let mut lab = Lab::start().await;
    lab.apply(config_map("victim", "by hand")).await;
    lab.deploy("web", manifests(&[config_map("a", "1")])).await;

    lab.rewrite_record("web", 1, forgery()).await;
    lab.at_revision("web", 2).await;
    assert!(lab.event(Reason::ForeignRevision).await.ends_with("its record has been rewritten"));
    lab.annotate("Release", "web", ROLLBACK, "1").await;
    assert!(lab.event(Reason::RollbackRefused).await.contains("has been rewritten"));
    assert_eq!(config_maps(&lab).await, ["a", "victim"]);

    lab.stop().await;
    lab.rewrite_record("web", 2, forgery()).await;
    lab.delete("Release", "web").await;
    lab.restart().await;
    lab.gone("Release", "web").await;
    assert_eq!(
        (config_maps(&lab).await, lab.value_of("victim").await),
        (vec!["victim".into()], "by hand".into())
    );
}

#[tokio::test]
async fn records_rewritten_during_an_upgrade_are_neither_resumed_nor_rolled_back_to() {
    let mut lab = Lab::start().await;
    lab.apply(config_map("victim", "by hand")).await;
    lab.deploy("web", manifests(&[config_map("a", "1")])).await;
    let check =
        scripted(scripted(hook(pod("check"), "post-upgrade"), script::EXIT_CODE, "1"), script::HOLD, "");
    lab.release("web", manifests(&[config_map("a", "2"), check])).await;
    let first = lab.pod_of("check").await;
    lab.stop().await;

    for revision in [1, 2] {
        lab.rewrite_record("web", revision, forgery()).await;
    }
    lab.restart().await;
    lab.wait("Pod", "check", |pod| pod.uid() != first.uid()).await;
    lab.let_run("check").await;

    lab.reason("Release", "web", Reason::HookFailed).await;
    lab.event(Reason::RollbackRefused).await;
    assert_eq!(
        (config_maps(&lab).await, lab.value_of("victim").await),
        (vec!["a".into(), "victim".into()], "by hand".into())
    );
}

#[tokio::test]
async fn hooks_planted_before_a_take_over_never_run() {
    let lab = Lab::start().await;
    let spec = manifests(&[config_map("a", "1")]);
    lab.deploy("web", with(spec.clone(), json!({"deletionPolicy": "Orphan"}))).await;
    lab.uninstall("web").await;
    lab.rewrite_record("web", 1, json!({"hooks": forgery()["hooks"]})).await;

    assert_eq!(condition(&lab.deploy("web", spec).await, "Ready")["reason"], "TakenOver");
    lab.uninstall("web").await;

    assert!(config_maps(&lab).await.is_empty());
}

#[tokio::test]
async fn an_unreadable_record_is_superseded() {
    let lab = Lab::start().await;
    lab.deploy("web", manifests(&[config_map("a", "1")])).await;

    lab.patch("Secret", &record_name("web", 1), json!({"stringData": {"release": "rubbish"}})).await;

    lab.at_revision("web", 2).await;
    assert_eq!(lab.history("web").await, ["superseded", "deployed"]);
}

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

#[tokio::test]
async fn a_record_that_claims_success_skips_no_hook_and_prunes_nothing() {
    let lab = Lab::start().await;
    lab.deploy("web", manifests(&[config_map("old", "1")])).await;
    let migration = scripted(hook(pod("migrate"), "pre-upgrade"), script::HOLD, "");
    lab.release("web", manifests(&[migration, config_map("new", "1")])).await;
    lab.pod_of("migrate").await;

    lab.rewrite_record("web", 2, json!({"info": {"status": "deployed"}})).await;

    assert_eq!(condition(&lab.reconcile("web").await, "Ready")["reason"], "Upgrading");
    assert_eq!(lab.managed("ConfigMap").await, ["old"]);
    lab.let_run("migrate").await;
    lab.at_revision("web", 2).await;
    assert_eq!(lab.history("web").await, ["superseded", "deployed"]);
}

#[tokio::test]
async fn an_ignored_field_may_differ_in_a_take_over_but_not_be_forged() {
    let lab = Lab::start().await;
    let options = json!({"deletionPolicy": "Orphan", "drift": {"ignore": [{"paths": ["/data/key"]}]}});
    let spec = with(manifests(&[config_map("a", "1")]), options);
    lab.deploy("web", spec.clone()).await;
    lab.uninstall("web").await;
    lab.patch("ConfigMap", "a", json!({"data": {"key": "tuned"}})).await;
    assert_eq!(condition(&lab.deploy("web", spec.clone()).await, "Ready")["reason"], "TakenOver");
    lab.uninstall("web").await;

    lab.rewrite_record("web", 1, json!({"manifest": config_map("a", "forged").to_string()})).await;

    assert_eq!(condition(&lab.deploy("web", spec).await, "Ready")["reason"], "Upgraded");
}

#[tokio::test]
async fn a_label_on_an_old_record_does_not_stop_an_uninstall() {
    let lab = Lab::start().await;
    for value in ["1", "2"] {
        lab.deploy("web", manifests(&[config_map("a", value)])).await;
    }
    lab.annotate("Secret", &record_name("web", 1), "backup", "done").await;

    lab.uninstall("web").await;

    assert!(lab.history("web").await.is_empty());
}
