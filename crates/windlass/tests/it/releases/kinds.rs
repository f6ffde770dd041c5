//! CRDs, and kinds that come, go or do not answer.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_api::annotations::ROLLBACK;
use windlass_cluster::Object;
use windlass_sandbox::Options;

use super::objects::*;
use super::steps::{condition, from_chart};
use crate::harness::{Lab, eventually, sandbox_with};

const CRD: &str = "CustomResourceDefinition";

fn custom(api_version: &str, kind: &str, spec: Value) -> Value {
    with(object(api_version, kind, "one", json!({})), Value::from_iter([("spec", spec)]))
}

async fn publish(lab: &Lab<'_>, version: &str, crds: &[Value], objects: &[Value]) -> Value {
    let [crds, objects] = [crds, objects].map(|it| manifests(it).text("/manifests").to_owned());
    lab.publish("web", version, &[("crds/all.yaml", &crds), ("templates/all.yaml", &objects)]).await;
    with(from_chart("web", Value::Null), json!({"chart": {"version": version}}))
}

#[tokio::test]
async fn crds_are_installed_and_upgraded_and_never_removed() {
    let lab = Lab::start().await;
    let group = "upgraded.example.com";
    let v1 = "upgraded.example.com/v1";
    let sees_it = config_map("sees", "{{ .Capabilities.APIVersions.Has `upgraded.example.com/v1/Gear` }}");
    let first = [custom(v1, "Gear", json!({"size": "1"})), sees_it];
    lab.deploy("web", publish(&lab, "1.0.0", &[crd(group, "Gear", &["v1"], &["size"])], &first).await).await;
    assert_eq!(lab.value_of("sees").await, "true");

    let crds = [crd(group, "Gear", &["v1"], &["size", "teeth"]), crd(group, "Axle", &["v1"], &["length"])];
    let objects =
        [custom(v1, "Gear", json!({"size": "1", "teeth": "9"})), custom(v1, "Axle", json!({"length": "2"}))];
    lab.deploy("web", publish(&lab, "2.0.0", &crds, &objects).await).await;
    assert_eq!(lab.get("Gear", "one").await["spec"]["teeth"], "9");
    assert_eq!(lab.get("Axle", "one").await["spec"]["length"], "2");

    let dropping = [crd(group, "Axle", &["v1"], &["length", "more"]), crd(group, "Gear", &["v2"], &["size"])];
    let message = lab.refused("web", publish(&lab, "3.0.0", &dropping, &[]).await, Reason::CrdConflict).await;
    assert!(message.contains("gears.upgraded.example.com would lose the version \"v1\""), "{message}");
    assert_eq!(lab.get(CRD, "axles.upgraded.example.com").await["metadata"]["generation"], 1);

    lab.annotate("Release", "web", ROLLBACK, "1").await;
    lab.at_revision("web", 3).await;
    lab.uninstall("web").await;
    assert_eq!(lab.get(CRD, "gears.upgraded.example.com").await["metadata"]["generation"], 2);
    assert!(lab.list("Axle", "").await.is_empty() && lab.list("Gear", "").await.is_empty());
}

#[tokio::test]
async fn any_kind_is_awaited_by_its_conditions() {
    let lab = Lab::start().await;
    let mut definition = crd("awaited.example.com", "Kiln", &["v1"], &[]);
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"] = json!({
        "type": "object", "x-kubernetes-preserve-unknown-fields": true,
        "default": {"conditions": [{"type": "Ready", "status": "False", "message": "still cold"}]},
    });
    lab.release("web", manifests(&[definition, custom("awaited.example.com/v1", "Kiln", json!({}))])).await;
    lab.wait("Release", "web", |it| condition(it, "Ready").text("/message").ends_with("/one: still cold"))
        .await;

    lab.patch("Kiln", "one", json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}})).await;

    lab.ready("Release", "web").await;
}

#[tokio::test]
async fn a_removed_api_blocks_neither_upgrade_nor_uninstall() {
    let lab = Lab::start().await;
    let group = "removed.example.com";
    for definition in [crd(group, "Mover", &["v1", "v1beta1"], &[]), crd(group, "Goner", &["v1"], &[])] {
        lab.apply(definition).await;
    }
    let at = |version, kind| custom(&format!("{group}/{version}"), kind, json!({}));
    lab.deploy("web", manifests(&[at("v1beta1", "Mover"), at("v1", "Goner")])).await;
    lab.deploy("old", manifests(&[with(at("v1", "Goner"), json!({"metadata": {"name": "two"}}))])).await;
    let before = lab.get("Mover", "one").await;

    lab.apply(crd(group, "Mover", &["v1"], &[])).await;
    lab.delete(CRD, "goners.removed.example.com").await;
    lab.gone(CRD, "goners.removed.example.com").await;

    lab.deploy("web", manifests(&[at("v1", "Mover")])).await;
    lab.uninstall("old").await;

    assert_eq!(lab.get("Mover", "one").await.uid(), before.uid());
    assert!(lab.event(Reason::Caution).await.contains("no longer serves its kind"));
    lab.uninstall("web").await;
    assert!(lab.find("Mover", "one").await.is_none());
}

#[tokio::test]
async fn a_dead_aggregated_api_stops_only_the_releases_that_need_it() {
    let sandbox = sandbox_with(&Options::default());
    let mut lab = Lab::idle(&sandbox).await;
    lab.operator.start(sandbox.kubeconfig(), &["--max-backoff", "1s"]);
    let group = "metrics.example.com";
    let service = "v1.metrics.example.com";
    let gauge = custom("metrics.example.com/v1", "Gauge", json!({}));
    lab.apply(crd(group, "Gauge", &["v1"], &[])).await;
    lab.deploy("had", manifests(std::slice::from_ref(&gauge))).await;
    lab.stop().await;
    let gauges = lab.address("Gauge", "one").await;
    let dead =
        json!({"service": {"namespace": lab.namespace, "name": "nothing"}, "insecureSkipTLSVerify": true});
    let unmanaged = json!({"labels": {"kube-aggregator.kubernetes.io/automanaged": null}});
    lab.patch("APIService", service, json!({"metadata": unmanaged, "spec": dead})).await;

    eventually(async || lab.actor.get(&gauges).await.err().ok_or("it still answers".to_owned())).await;
    lab.operator.start(sandbox.kubeconfig(), &["--max-backoff", "1s"]);

    lab.deploy("unrelated", manifests(&[config_map("a", "1")])).await;
    lab.uninstall("unrelated").await;
    let message = lab
        .refused(
            "needs",
            manifests(&[with(gauge, json!({"metadata": {"name": "two"}}))]),
            Reason::ApiUnavailable,
        )
        .await;
    lab.delete("Release", "had").await;
    lab.reason("Release", "had", Reason::ApiUnavailable).await;

    assert!(message.contains(group) || message.contains("Gauge"), "{message}");
    // The API server registers the CRD's group again by itself.
    lab.delete("APIService", service).await;
    lab.ready("Release", "needs").await;
    lab.gone("Release", "had").await;
    assert_eq!(lab.managed("Gauge").await, ["two"]);
}

#[tokio::test]
async fn a_crd_that_moves_out_of_the_templates_stays() {
    let lab = Lab::start().await;
    let definition = [crd("moved.example.com", "Crate", &["v1"], &[])];
    let first = publish(&lab, "1.0.0", &[], &definition).await;
    lab.deploy("web", with(first, json!({"deletionPolicy": "Orphan"}))).await;
    lab.uninstall("web").await;
    // As another tool's revision, which the live objects do not bear out.
    let manifest = manifests(&[definition[0].clone(), config_map("missing", "1")])["manifests"].take();
    lab.rewrite_record("web", 1, json!({"windlass": null, "manifest": manifest})).await;

    lab.deploy("web", publish(&lab, "2.0.0", &definition, &[]).await).await;
    lab.uninstall("web").await;

    assert!(!lab.get(CRD, definition[0].name()).await.is_terminating());
}
