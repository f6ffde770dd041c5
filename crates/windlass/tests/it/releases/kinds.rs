//! A kind whose API server does not answer.

use serde_json::json;
use windlass_api::Reason;
use windlass_testkit::objects::*;

use crate::harness::{DedicatedSandbox, Lab, eventually};

#[tokio::test]
async fn a_dead_aggregated_api_stops_only_the_releases_that_need_it() {
    let sandbox = DedicatedSandbox::take();
    let mut lab = Lab::idle(&sandbox).await;
    lab.operator.start(sandbox.kubeconfig(), &["--max-backoff", "1s"]);
    let group = "metrics.example.com";
    let service = "v1.metrics.example.com";
    let gauge = object("metrics.example.com/v1", "Gauge", "one", json!({"spec": {}}));
    lab.apply(crd(group, "Gauge", &["v1"], &[])).await;
    lab.deploy("had", manifests(std::slice::from_ref(&gauge))).await;
    lab.stop().await;
    let gauges = lab.address("Gauge", "one").await;
    let dead =
        json!({"service": {"namespace": lab.namespace, "name": "nothing"}, "insecureSkipTLSVerify": true});
    let unmanaged = json!({"labels": {"kube-aggregator.kubernetes.io/automanaged": null}});
    lab.patch("APIService", service, json!({"metadata": unmanaged, "spec": dead})).await;

    eventually(async || lab.client.get(&gauges).await.err().ok_or("it still answers".to_owned())).await;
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
