//! Real Helm on our releases, and ours on Helm's.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;
use windlass_api::Reason;
use windlass_cluster::{Apply, Object};
use windlass_sandbox::tools;

use super::objects::*;
use super::steps::{ANY, condition, from_chart, record_name, writes};
use crate::harness::{Lab, chart};

/// A real Helm, with the chart [`ANY`] at hand.
struct Helm<'a> {
    lab: &'a Lab<'a>,
    program: PathBuf,
    folder: TempDir,
}

impl<'a> Helm<'a> {
    async fn new(lab: &'a Lab<'a>, program: &Path) -> Self {
        let folder = TempDir::new().unwrap();
        let archive = chart("any", "1.0.0", &ANY);
        std::fs::write(folder.path().join("any.tgz"), &archive).unwrap();
        lab.publish_archive(archive).await;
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

fn both() -> [PathBuf; 2] {
    [tools::helm4().unwrap(), tools::helm3().unwrap()]
}

fn app(image: &str, more: &[Value]) -> Value {
    let web = scripted(deployment("web", image), "rolls-on-each-render", "{{ randAlpha 9 }}");
    let objects = [&[web, hook(pod("task"), "post-install")][..], more].concat();
    json!({"objects": objects, "big": 21_600_000})
}

#[tokio::test]
async fn helm_reads_upgrades_rolls_back_and_uninstalls_our_releases() {
    for program in both() {
        let lab = Lab::start().await;
        let helm = Helm::new(&lab, &program).await;
        lab.deploy("web", from_chart("any", app("v1", &[]))).await;
        let values = app("v2", &[config_map("a", "1")]);
        lab.deploy("web", from_chart("any", values.clone())).await;
        lab.suspend("web").await;

        let listed = &helm.json(&["list"])[0];
        assert_eq!(
            ["name", "revision", "status", "chart"].map(|it| listed[it].as_str().unwrap()),
            ["web", "2", "deployed", "any-1.0.0"]
        );
        let history = helm.json(&["history", "web"]);
        assert_eq!([&history[0]["status"], &history[1]["description"]], ["superseded", "Upgrade complete"]);
        assert_eq!(helm.json(&["get", "values", "web"]), values);
        assert_eq!(
            helm.run(&["get", "manifest", "web"]).trim_end(),
            lab.record("web", 2).await.text("/manifest").trim_end()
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
async fn helms_release_is_taken_over_as_it_is_and_dropped_fields_then_really_go() {
    for program in both() {
        let lab = Lab::start().await;
        let helm = Helm::new(&lab, &program).await;
        let two_keys = [
            with(config_map("a", "1"), json!({"data": {"old": "1"}})),
            with(secret("s", "key", "1"), json!({"stringData": {"old": "1"}})),
        ];
        helm.upgrade(&app("v1", &two_keys));
        let pod = lab.pod_of("web").await;
        let web = lab.get("Deployment", "web").await;

        let release = lab.deploy("web", from_chart("any", app("v1", &two_keys))).await;

        assert_eq!(condition(&release, "Ready")["reason"], "TakenOver");
        assert_eq!(helm.json(&["history", "web"]).as_array().unwrap().len(), 1);
        assert_eq!(lab.pod_of("web").await.uid(), pod.uid());
        assert_eq!(
            lab.get("Deployment", "web").await["metadata"]["generation"],
            web["metadata"]["generation"]
        );

        lab.deploy("web", from_chart("any", app("v1", &[config_map("a", "1"), secret("s", "key", "1")])))
            .await;
        assert_eq!(lab.get("ConfigMap", "a").await["data"], json!({"key": "1"}));
        assert_eq!(lab.get("Secret", "s").await["data"], json!({"key": "MQ=="}));
    }
}

#[tokio::test]
async fn a_field_that_flux_applied_really_goes() {
    let lab = Lab::start().await;
    let helm = Helm::new(&lab, &tools::helm4().unwrap()).await;
    let two_keys = json!({"objects": [with(config_map("a", "1"), json!({"data": {"old": "1"}}))]});
    helm.upgrade(&two_keys);
    let mut map = lab.get("ConfigMap", "a").await;
    map["metadata"] = json!({"name": "a", "labels": map["metadata"]["labels"], "annotations": map["metadata"]["annotations"]});
    lab.delete("ConfigMap", "a").await;
    lab.actor
        .apply(
            &lab.address("ConfigMap", "a").await,
            &map,
            Apply { manager: "helm-controller", dry_run: false },
        )
        .await
        .unwrap();
    lab.rewrite_record("web", 1, json!({"chart": {"metadata": {"version": "1.0.0+0a1b2c"}}})).await;
    assert_eq!(
        condition(&lab.deploy("web", from_chart("any", two_keys)).await, "Ready")["reason"],
        "TakenOver"
    );

    lab.deploy("web", from_chart("any", json!({"objects": [config_map("a", "1")]}))).await;

    assert_eq!(lab.get("ConfigMap", "a").await["data"], json!({"key": "1"}));
}

#[tokio::test]
async fn adopting_only_writes_nothing_until_the_release_matches() {
    let (lab, proxy) = Lab::behind_proxy(&[]).await;
    let helm = Helm::new(&lab, &tools::helm4().unwrap()).await;
    let adopting = |image| with(from_chart("any", app(image, &[])), json!({"adoptOnly": true}));
    lab.refused("web", adopting("v2"), Reason::NothingToAdopt).await;
    helm.upgrade(&app("v1", &[]));

    lab.wait("Release", "web", |it| condition(it, "Ready").text("/message").contains("it has other values"))
        .await;
    assert!(writes(&proxy).iter().all(|request| request.impersonated_user.is_none()));

    lab.deploy("web", adopting("v1")).await;
    assert_eq!(lab.history("web").await, ["deployed"]);
}

#[tokio::test]
async fn a_first_upgrade_that_fails_returns_to_helms_revision() {
    let lab = Lab::start().await;
    Helm::new(&lab, &tools::helm3().unwrap()).await.upgrade(&app("v1", &[]));

    lab.refused(
        "web",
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
    let helm = Helm::new(&lab, &tools::helm4().unwrap()).await;
    lab.deploy("web", from_chart("any", app("v1", &[]))).await;

    helm.upgrade(&app("by-hand", &[config_map("by-hand", "1")]));
    lab.at_revision("web", 3).await;
    assert!(lab.event(Reason::ForeignRevision).await.ends_with("it has other values"));
    assert_eq!(image_of(&lab.get("Deployment", "web").await), "v1");
    assert!(lab.managed("ConfigMap").await.is_empty());

    helm.run(&["rollback", "web", "1"]);
    assert_eq!(condition(&lab.at_revision("web", 4).await, "Ready")["reason"], "TakenOver");
    helm.run(&["rollback", "web", "2"]);
    lab.at_revision("web", 6).await;
    assert_eq!(lab.history("web").await, [&["superseded"; 5][..], &["deployed"]].concat());
}

#[tokio::test]
async fn a_revision_that_helm_left_pending_is_waited_for_and_then_set_aside() {
    let mut lab = Lab::start().await;
    Helm::new(&lab, &tools::helm4().unwrap()).await.upgrade(&app("v1", &[]));
    lab.rewrite_record("web", 1, json!({"info": {"status": "pending-install"}})).await;
    let pending = lab.get("Secret", &record_name("web", 1)).await;

    lab.refused("web", from_chart("any", app("v2", &[])), Reason::AnotherWriter).await;
    assert_eq!(lab.get("Secret", &record_name("web", 1)).await, pending);

    lab.stop().await;
    lab.operator.start(lab.sandbox.kubeconfig(), &["--stale-after", "1s"]);
    lab.ready("Release", "web").await;
    assert_eq!(lab.history("web").await, ["failed", "deployed"]);
}
