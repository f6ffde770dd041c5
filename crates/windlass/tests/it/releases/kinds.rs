//! A kind whose API server does not answer.

use serde_json::json;
use windlass_api::Reason;
use windlass_testkit::objects::*;

use crate::harness::{DedicatedSandbox, TestEnv, eventually};

#[tokio::test]
async fn a_dead_aggregated_api_stops_only_the_releases_that_need_it() {
    let sandbox = DedicatedSandbox::take();
    let mut env = TestEnv::idle(&sandbox).await;
    env.operator.start(sandbox.kubeconfig(), &["--max-backoff", "1s"]);
    let group = "metrics.example.com";
    let service = "v1.metrics.example.com";
    let gauge = object("metrics.example.com/v1", "Gauge", "one", json!({"spec": {}}));
    env.apply(crd(group, "Gauge", &["v1"], &[])).await;
    env.deploy("had", manifests(std::slice::from_ref(&gauge))).await;
    env.stop().await;
    let gauges = env.address("Gauge", "one").await;
    let dead =
        json!({"service": {"namespace": env.namespace, "name": "nothing"}, "insecureSkipTLSVerify": true});
    let unmanaged = json!({"labels": {"kube-aggregator.kubernetes.io/automanaged": null}});
    env.patch("APIService", service, json!({"metadata": unmanaged, "spec": dead})).await;

    eventually(async || env.client.get(&gauges).await.err().ok_or("it still answers".to_owned())).await;
    env.operator.start(sandbox.kubeconfig(), &["--max-backoff", "1s"]);

    env.deploy("unrelated", manifests(&[config_map("a", "1")])).await;
    env.uninstall("unrelated").await;
    let message = env
        .refused(
            "needs",
            manifests(&[with(gauge, json!({"metadata": {"name": "two"}}))]),
            Reason::ApiUnavailable,
        )
        .await;
    env.delete("Release", "had").await;
    env.reason("Release", "had", Reason::ApiUnavailable).await;

    assert!(message.contains(group) || message.contains("Gauge"), "{message}");
    // The API server registers the CRD's group again by itself.
    env.delete("APIService", service).await;
    env.ready("Release", "needs").await;
    env.gone("Release", "had").await;
    assert_eq!(env.managed("Gauge").await, ["two"]);
}
