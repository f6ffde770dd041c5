//! Real Helm on our releases, and the engine on Helm's.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use windlass_api::Reason;
use windlass_cluster::{Apply, Object};
use windlass_testkit::objects::*;
use windlass_testkit::tools;

use crate::harness::{Lab, writes};

/// A real Helm, with the chart [`ANY`] in a folder.
struct Helm<'a> {
    lab: &'a Lab,
    program: PathBuf,
    folder: TempDir,
}

impl<'a> Helm<'a> {
    fn new(lab: &'a Lab, program: &Path) -> Self {
        let folder = TempDir::new().unwrap();
        let archive = lab.publish("any", "1.0.0", &ANY);
        std::fs::write(folder.path().join("any.tgz"), &archive).unwrap();
        Self { lab, program: program.to_owned(), folder }
    }

    fn run(&self, arguments: &[&str]) -> String {
        self.lab.helm(&self.program, arguments)
    }

    fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.run(&[arguments, &["-o", "json"]].concat())).unwrap()
    }

    fn upgrade(&self, values: &Value) {
        let path = |name| self.folder.path().join(name).to_str().unwrap().to_owned();
        std::fs::write(path("values.json"), values.to_string()).unwrap();
        self.run(&["upgrade", "--install", "web", &path("any.tgz"), "-f", &path("values.json")]);
    }
}

fn helm_4_and_3() -> [PathBuf; 2] {
    [tools::helm4().unwrap(), tools::helm3().unwrap()]
}

fn app(image: &str, more: &[Value]) -> Value {
    let web = scripted(deployment("web", image), "rolls-on-each-render", "{{ randAlpha 9 }}");
    let objects = [&[web, hook(pod("task"), "post-install")][..], more].concat();
    json!({"objects": objects, "big": 21_600_000})
}

#[tokio::test]
async fn helm_reads_upgrades_rolls_back_and_uninstalls_our_releases() {
    for program in helm_4_and_3() {
        let lab = Lab::start().await;
        let mut web = lab.release("web");
        let helm = Helm::new(&lab, &program);
        web.deploy(from_chart("any", app("v1", &[]))).await;
        let values = app("v2", &[config_map("a", "1")]);
        web.deploy(from_chart("any", values.clone())).await;

        let listed = &helm.json(&["list"])[0];
        assert_eq!(
            ["name", "revision", "status", "chart"].map(|key| listed[key].as_str().unwrap()),
            ["web", "2", "deployed", "any-1.0.0"]
        );
        let history = helm.json(&["history", "web"]);
        assert_eq!([&history[0]["status"], &history[1]["description"]], ["superseded", "Upgrade complete"]);
        assert_eq!(helm.json(&["get", "values", "web"]), values);
        assert_eq!(
            helm.run(&["get", "manifest", "web"]).trim_end(),
            lab.stored_release("web", 2).await.text("/manifest").trim_end()
        );
        assert!(helm.run(&["get", "hooks", "web"]).contains("name: task"));

        helm.upgrade(&app("v3", &[]));
        assert_eq!(image_of(&lab.get("Deployment", "web").await), "v3");
        assert!(lab.managed("ConfigMap").await.is_empty());
        helm.run(&["rollback", "web", "1"]);
        assert_eq!(image_of(&lab.get("Deployment", "web").await), "v1");
        helm.run(&["uninstall", "web"]);
        assert!(lab.managed("Deployment").await.is_empty() && lab.history("web").await.is_empty());
    }
}

#[tokio::test]
async fn helms_release_is_adopted_as_it_is_and_dropped_fields_then_really_go() {
    for program in helm_4_and_3() {
        let lab = Lab::start().await;
        let mut web = lab.release("web");
        let helm = Helm::new(&lab, &program);
        let two_keys = [
            with(config_map("a", "1"), json!({"data": {"old": "1"}})),
            with(secret("s", "key", "1"), json!({"stringData": {"old": "1"}})),
        ];
        helm.upgrade(&app("v1", &two_keys));
        let pod = lab.pod_of("web").await;
        let before = lab.get("Deployment", "web").await;

        let outcome = web.deploy(from_chart("any", app("v1", &two_keys))).await;

        assert_eq!(outcome.reason, Reason::TakenOver);
        assert_eq!(helm.json(&["history", "web"]).as_array().unwrap().len(), 1);
        assert_eq!(lab.pod_of("web").await.uid(), pod.uid());
        assert_eq!(
            lab.get("Deployment", "web").await["metadata"]["generation"],
            before["metadata"]["generation"]
        );

        web.deploy(from_chart("any", app("v1", &[config_map("a", "1"), secret("s", "key", "1")]))).await;
        assert_eq!(lab.get("ConfigMap", "a").await["data"], json!({"key": "1"}));
        assert_eq!(lab.get("Secret", "s").await["data"], json!({"key": "MQ=="}));
    }
}

#[tokio::test]
async fn a_field_that_flux_applied_really_goes() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let helm = Helm::new(&lab, &tools::helm4().unwrap());
    let two_keys = json!({"objects": [with(config_map("a", "1"), json!({"data": {"old": "1"}}))]});
    helm.upgrade(&two_keys);
    let mut map = lab.get("ConfigMap", "a").await;
    map["metadata"] = json!({
        "name": "a",
        "labels": map["metadata"]["labels"],
        "annotations": map["metadata"]["annotations"],
    });
    lab.delete("ConfigMap", "a").await;
    lab.client
        .apply(
            &lab.address("ConfigMap", "a").await,
            &map,
            Apply { manager: "helm-controller", dry_run: false },
        )
        .await
        .unwrap();
    lab.rewrite_release_secret("web", 1, json!({"chart": {"metadata": {"version": "1.0.0+0a1b2c"}}})).await;
    assert_eq!(web.deploy(from_chart("any", two_keys)).await.reason, Reason::TakenOver);

    web.deploy(from_chart("any", json!({"objects": [config_map("a", "1")]}))).await;

    assert_eq!(lab.get("ConfigMap", "a").await["data"], json!({"key": "1"}));
}

#[tokio::test]
async fn adopting_only_writes_nothing_until_the_release_matches() {
    let (lab, proxy) = Lab::behind_proxy().await;
    let mut web = lab.release("web");
    let helm = Helm::new(&lab, &tools::helm4().unwrap());
    let adopting = |image| with(from_chart("any", app(image, &[])), json!({"adoptOnly": true}));
    web.apply_until(adopting("v2"), Reason::NothingToAdopt).await;
    helm.upgrade(&app("v1", &[]));

    web.until_message("it has other values").await;
    assert!(writes(&proxy).is_empty());

    web.deploy(adopting("v1")).await;
    assert_eq!(lab.history("web").await, ["deployed"]);
}

#[tokio::test]
async fn a_first_upgrade_that_fails_returns_to_helms_revision() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    Helm::new(&lab, &tools::helm3().unwrap()).upgrade(&app("v1", &[]));

    web.apply_until(
        from_chart("any", json!({"objects": [doomed(deployment("web", "v2"))]})),
        Reason::WorkloadFailed,
    )
    .await;

    assert_eq!(image_of(&lab.get("Deployment", "web").await), "v1");
    assert_eq!(lab.history("web").await, ["superseded", "failed", "deployed"]);
}

#[tokio::test]
async fn a_persons_upgrade_or_rollback_is_superseded_unless_it_matches() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let helm = Helm::new(&lab, &tools::helm4().unwrap());
    web.deploy(from_chart("any", app("v1", &[]))).await;

    helm.upgrade(&app("by-hand", &[config_map("by-hand", "1")]));
    web.until_revision(3).await;
    assert!(web.event(Reason::ForeignRevision).ends_with("it has other values"));
    assert_eq!(image_of(&lab.get("Deployment", "web").await), "v1");
    assert!(lab.managed("ConfigMap").await.is_empty());

    helm.run(&["rollback", "web", "1"]);
    assert_eq!(web.until_revision(4).await.reason, Reason::TakenOver);
    helm.run(&["rollback", "web", "2"]);
    web.until_revision(6).await;
    assert_eq!(lab.history("web").await, [&["superseded"; 5][..], &["deployed"]].concat());
}

#[tokio::test]
async fn a_revision_that_helm_left_pending_is_waited_for_and_then_set_aside() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    Helm::new(&lab, &tools::helm4().unwrap()).upgrade(&app("v1", &[]));
    lab.rewrite_release_secret("web", 1, json!({"info": {"status": "pending-install"}})).await;
    let pending = lab.get("Secret", &release_secret_name("web", 1)).await;

    web.apply_until(from_chart("any", app("v2", &[])), Reason::AnotherWriter).await;
    lab.clock.advance(Duration::from_mins(10));
    assert_eq!(web.reconcile().await.reason, Reason::AnotherWriter);
    assert_eq!(lab.get("Secret", &release_secret_name("web", 1)).await, pending);

    lab.clock.advance(Duration::from_mins(5));
    assert_ne!(web.reconcile().await.reason, Reason::AnotherWriter);
    web.until_ready().await;
    assert_eq!(lab.history("web").await, ["failed", "deployed"]);
}
