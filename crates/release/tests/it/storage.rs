//! Release Secrets that are huge, rewritten or unreadable.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_api::release::Storage;
use windlass_cluster::Object;
use windlass_testkit::objects::*;
use windlass_testkit::{ProxyAction, script, tools};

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
async fn a_stored_revision_of_three_mebibytes_goes_through_the_whole_lifecycle() {
    let (lab, proxy) = Lab::behind_proxy().await;
    let mut web = lab.release("web");
    let bulk = "{{ range $i := until 7 }}\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: bulk-{{ $i }}}\n\
                data: {key: {{ randBytes 480000 }}}\n{{ end }}";
    let small = config_map("a", "{{ .Values.key }}").to_string();
    lab.publish("big", "1.0.0", &[("templates/bulk.yaml", bulk), ("templates/a.yaml", &small)]);
    let chunks = async || lab.list("Secret", "owner=windlass,name=web").await.len();

    let outcome = web.deploy(from_chart("big", json!({"key": "1"}))).await;
    assert!(outcome.message.ends_with("too large for Helm to read"));
    let first = lab.value_of("bulk-0").await;
    let per_release_secret = chunks().await;
    assert!(per_release_secret * 750_000 > 3 << 20, "{per_release_secret}");
    assert_eq!(lab.helm(&tools::helm4().unwrap(), &["list", "-q"]), "");

    let mut written = 0;
    proxy.set_rule(move |request| {
        written += usize::from(request.method == "POST" && request.path.ends_with("/secrets"));
        if written >= 2 && request.is_write() { ProxyAction::Hold } else { ProxyAction::Forward }
    });
    web.apply(from_chart("big", json!({"key": "2"})));
    tokio::select! {
        _ = proxy.stalled() => {}
        outcome = web.until_ready() => panic!("no write was held: {outcome:?}"),
    }
    proxy.set_rule(|_| ProxyAction::Forward);
    web.restart();
    web.until_revision(2).await;
    assert_eq!(chunks().await, 2 * per_release_secret);

    web.roll_back("1");
    web.until_revision(3).await;
    assert_eq!((lab.value_of("a").await, lab.value_of("bulk-0").await == first), ("1".into(), true));
    web.uninstall().await;
    assert!(lab.list("Secret", "name=web").await.is_empty() && lab.managed("ConfigMap").await.is_empty());
}

#[tokio::test]
async fn a_large_chart_loses_its_files_and_stays_readable_by_helm() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    lab.publish(
        "big",
        "1.0.0",
        &[("blob", &noise(2 << 20)), ("templates/a.yaml", &config_map("a", "1").to_string())],
    );

    web.deploy(from_chart("big", Value::Null)).await;

    assert_eq!(web.state().history[0].storage, Some(Storage::WithoutChartFiles));
    assert!(lab.helm(&tools::helm4().unwrap(), &["get", "manifest", "web"]).contains("ConfigMap"));
}

/// A release Secret's content that would create `planted`, run `hooked` at every event, and lay claim to `victim`.
fn forgery() -> Value {
    let events =
        ["pre-upgrade", "post-upgrade", "pre-rollback", "post-rollback", "pre-delete", "post-delete"];
    let hook = json!({
        "name": "hooked",
        "kind": "ConfigMap",
        "manifest": config_map("hooked", "1").to_string(),
        "events": events,
    });
    json!({
        "manifest": manifests(&[config_map("planted", "1"), config_map("victim", "1")])["manifests"],
        "hooks": [hook],
    })
}

async fn config_maps(lab: &Lab) -> Vec<String> {
    lab.list("ConfigMap", "")
        .await
        .iter()
        .map(|map| map.name().to_owned())
        .filter(|name| !name.starts_with("kube-"))
        .collect()
}

#[tokio::test]
async fn a_rewritten_release_secret_gets_nothing_applied_run_or_deleted() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    lab.apply(config_map("victim", "by hand")).await;
    web.deploy(manifests(&[config_map("a", "1")])).await;

    lab.rewrite_release_secret("web", 1, forgery()).await;
    web.until_revision(2).await;
    assert!(web.event(Reason::ForeignRevision).ends_with("its release Secret has been rewritten"));
    web.roll_back("1");
    assert!(web.until_event(Reason::RollbackRefused).await.contains("has been rewritten"));
    assert_eq!(config_maps(&lab).await, ["a", "victim"]);

    lab.rewrite_release_secret("web", 2, forgery()).await;
    web.delete();
    web.restart();
    web.until_reason(Reason::Uninstalled).await;
    assert_eq!(
        (config_maps(&lab).await, lab.value_of("victim").await),
        (vec!["victim".into()], "by hand".into())
    );
}

#[tokio::test]
async fn release_secrets_rewritten_during_an_upgrade_are_neither_resumed_nor_rolled_back_to() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    lab.apply(config_map("victim", "by hand")).await;
    web.deploy(manifests(&[config_map("a", "1")])).await;
    let check =
        scripted(scripted(hook(pod("check"), "post-upgrade"), script::EXIT_CODE, "1"), script::HOLD, "");
    web.apply(manifests(&[config_map("a", "2"), check]));
    let first = web.until_live("Pod", "check", |_| true).await;

    for revision in [1, 2] {
        lab.rewrite_release_secret("web", revision, forgery()).await;
    }
    web.restart();
    web.until_live("Pod", "check", |pod| pod.uid() != first.uid()).await;
    lab.let_run("check").await;

    web.until_reason(Reason::HookFailed).await;
    web.until_event(Reason::RollbackRefused).await;
    assert_eq!(
        (config_maps(&lab).await, lab.value_of("victim").await),
        (vec!["a".into(), "victim".into()], "by hand".into())
    );
}

#[tokio::test]
async fn hooks_planted_before_an_adoption_never_run() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let spec = manifests(&[config_map("a", "1")]);
    web.deploy(spec.clone()).await;
    lab.rewrite_release_secret("web", 1, json!({"hooks": forgery()["hooks"]})).await;

    let mut web = lab.release("web");
    assert_eq!(web.deploy(spec).await.reason, Reason::TakenOver);
    web.uninstall().await;

    assert!(config_maps(&lab).await.is_empty());
}

#[tokio::test]
async fn an_unreadable_release_secret_is_superseded() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    web.deploy(manifests(&[config_map("a", "1")])).await;

    lab.patch("Secret", &release_secret_name("web", 1), json!({"stringData": {"release": "rubbish"}})).await;

    web.until_revision(2).await;
    assert_eq!(lab.history("web").await, ["superseded", "deployed"]);
}

#[tokio::test]
async fn a_release_secret_that_claims_success_skips_no_hook_and_prunes_nothing() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    web.deploy(manifests(&[config_map("old", "1")])).await;
    let migration = scripted(hook(pod("migrate"), "pre-upgrade"), script::HOLD, "");
    web.apply(manifests(&[migration, config_map("new", "1")]));
    web.until_live("Pod", "migrate", |_| true).await;

    lab.rewrite_release_secret("web", 2, json!({"info": {"status": "deployed"}})).await;

    assert_eq!(web.retry().await.reason, Reason::Upgrading);
    assert_eq!(lab.managed("ConfigMap").await, ["old"]);
    lab.let_run("migrate").await;
    web.until_revision(2).await;
    assert_eq!(lab.history("web").await, ["superseded", "deployed"]);
}

#[tokio::test]
async fn an_ignored_field_may_differ_in_an_adoption_but_not_be_forged() {
    let lab = Lab::start().await;
    let spec =
        with(manifests(&[config_map("a", "1")]), json!({"drift": {"ignore": [{"paths": ["/data/key"]}]}}));
    lab.release("web").deploy(spec.clone()).await;

    lab.patch("ConfigMap", "a", json!({"data": {"key": "tuned"}})).await;
    assert_eq!(lab.release("web").deploy(spec.clone()).await.reason, Reason::TakenOver);

    lab.rewrite_release_secret("web", 1, json!({"manifest": config_map("a", "forged").to_string()})).await;
    assert_eq!(lab.release("web").deploy(spec).await.reason, Reason::Upgraded);
}

#[tokio::test]
async fn a_label_on_an_old_release_secret_does_not_stop_an_uninstall() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    for value in ["1", "2"] {
        web.deploy(manifests(&[config_map("a", value)])).await;
    }
    lab.annotate("Secret", &release_secret_name("web", 1), "backup", "done").await;

    web.uninstall().await;

    assert!(lab.history("web").await.is_empty());
}
