//! What one namespace can have of another's charts.

use serde_json::json;
use windlass_api::Reason;
use windlass_cluster::Object;
use windlass_source::Digest;
use windlass_testkit::{ChartServer, WebResponse};

use super::{StubRepository, grant, greeter, greeting, push, repository, runs};
use crate::harness::{DedicatedSandbox, TestEnv, resource};

#[tokio::test]
async fn a_tenant_gets_anothers_chart_by_the_right_to_read_its_repository_and_never_by_its_digest() {
    let sandbox = DedicatedSandbox::take();
    let mut owner = TestEnv::idle(&sandbox).await;
    let tenant = TestEnv::idle(&sandbox).await;
    owner.operator.cluster_wide = true;
    owner.operator.start(sandbox.kubeconfig(), &[]);
    let server = ChartServer::start().unwrap();
    let archive = greeter("web", "1.0.0", "private");
    server.add(archive.clone()).unwrap();
    repository(&owner, "charts", json!({"url": server.url()})).await;
    owner.release("own", json!({"chart": {"repository": "charts", "name": "web"}})).await;
    runs(&owner, "own", "1.0.0").await;
    let package = push(&owner, &archive, &[]).unwrap();
    grant(&tenant, "ada", &["*"], &["releases", "repositories", "packages", "secrets", "configmaps"]).await;
    let ada = tenant.user("ada");
    let digest = Digest::of(&archive).to_string();

    // Its own Repository and Package have the same names as the owner's, and claim the same digest.
    let entry = json!({"name": "web", "version": "1.0.0", "urls": ["web.tgz"], "digest": digest});
    let stub = StubRepository::start(WebResponse::ok(
        json!({"apiVersion": "v1", "entries": {"web": [entry]}}).to_string(),
    ));
    repository(&ada, "charts", json!({"url": stub.server.url()})).await;
    let claim = json!({"name": "web", "version": "1.0.0", "format": "Chart", "digest": digest});
    ada.apply(resource("Package", &package, claim)).await;
    let shared =
        json!({"repository": "charts", "namespace": owner.namespace, "name": "web", "digest": digest});
    for (name, spec, reason) in [
        (
            "by-index",
            json!({"chart": {"repository": "charts", "name": "web", "digest": digest}}),
            Reason::DigestMismatch,
        ),
        ("by-package", json!({"package": package}), Reason::Uploading),
        ("shared", json!({"chart": shared}), Reason::Forbidden),
    ] {
        ada.release(name, spec).await;
        tenant.reason("Release", name, reason).await;
    }
    assert!(tenant.list("ConfigMap", "").await.iter().all(|object| object.name() == "kube-root-ca.crt"));

    grant(&owner, "ada", &["get"], &["repositories"]).await;

    runs(&tenant, "shared", "1.0.0").await;
    assert_eq!((&*greeting(&tenant, "shared").await, server.count("/web-1.0.0.tgz")), ("private", 1));
}
