//! What the chart's roles allow, as the API server judges it.

use serde_json::json;
use windlass_api::Reason;

use super::{ACCOUNT, BareCluster, HOME, IMAGE, page};
use crate::harness::{Client, eventually, new_namespace, resource};

/// Waits until each request, written as `VERB GROUP/RESOURCE[/SUBRESOURCE]`, is allowed or refused as listed.
async fn assert_rights(admin: &Client, user: &str, allowed: &[&str], refused: &[&str]) {
    let reviews = admin.address("SubjectAccessReview", "").await;
    let expected =
        allowed.iter().map(|request| (request, true)).chain(refused.iter().map(|request| (request, false)));
    for (request, is_allowed) in expected {
        let parts: Vec<_> = request.split([' ', '/']).collect();
        let attributes = json!({
            "verb": parts[0], "group": parts[1], "resource": parts[2], "subresource": parts.get(3),
            "namespace": admin.namespace,
        });
        let review = json!({"spec": {"user": user, "resourceAttributes": attributes}});
        eventually(async || {
            let answer = admin.client.create(&reviews, &review, "tester").await.unwrap();
            (answer["status"]["allowed"] == is_allowed).then_some(()).ok_or(format!("{user}: {request}"))
        })
        .await;
    }
}

async fn bind(admin: &Client, user: &str, role: &str) {
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": role},
        "roleRef": {"kind": "ClusterRole", "name": role}, "subjects": [{"kind": "User", "name": user}],
    });
    admin.apply(binding).await;
}

#[tokio::test]
async fn the_built_in_roles_gain_our_kinds_and_the_operator_writes_no_workload() {
    let cluster = BareCluster::new();
    cluster.windlass(&["install", IMAGE]).unwrap();
    let shop = new_namespace(cluster.sandbox.config()).await;
    for role in ["view", "edit", "admin"] {
        bind(&shop, role, role).await;
    }
    let read = "list windlass.dev/releases";
    let write = "create windlass.dev/releases";
    let approve = "approve windlass.dev/releases";
    let forge = "patch windlass.dev/releases/status";

    assert_rights(&shop, "view", &[read, "get windlass.dev/charts"], &[write, "get windlass.dev/chunks"])
        .await;
    assert_rights(&shop, "edit", &[read, write, "create windlass.dev/chunks"], &[approve, forge]).await;
    assert_rights(&shop, "admin", &[write, approve], &[forge, "create windlass.dev/charts"]).await;
    let impersonation =
        ["impersonate /users", "impersonate /groups", "impersonate authentication.k8s.io/userextras/scopes"];
    let writes = [
        "create apps/deployments",
        "create /pods",
        "patch /secrets",
        "update coordination.k8s.io/leases",
        approve,
    ];
    assert_rights(&shop, ACCOUNT, &impersonation, &writes).await;

    let _operator = cluster.operator();
    let editor = Client::new(cluster.sandbox.config_for("edit", &["team"]).unwrap(), &shop.namespace);
    editor.release("web", page()).await;
    editor.ready("Release", "web").await;
}

#[tokio::test]
async fn with_service_accounts_only_no_user_or_group_can_be_impersonated() {
    let cluster = BareCluster::new();
    cluster.windlass(&["install", IMAGE]).unwrap();
    let shop = new_namespace(cluster.sandbox.config()).await;
    shop.release("earlier", page()).await;

    cluster.windlass(&["install", "--service-accounts-only"]).unwrap();
    // An upgrade that does not repeat the flag must not undo it.
    cluster.windlass(&["install", "--replicas=1"]).unwrap();

    let refused =
        ["impersonate /users", "impersonate /groups", "impersonate authentication.k8s.io/userextras/scopes"];
    assert_rights(&shop.within(HOME), ACCOUNT, &["impersonate /serviceaccounts"], &refused).await;
    let _operator = cluster.operator();
    assert!(shop.reason("Release", "earlier", Reason::Forbidden).await.contains("cannot impersonate"));
    let refusal = eventually(async || {
        let name = format!("unnamed-{}", shop.list("Release", "").await.len());
        shop.try_apply(resource("Release", &name, page())).await.err().ok_or("it was admitted".to_owned())
    });
    assert!(refusal.await.to_string().contains("set spec.serviceAccountName"));
    shop.apply(resource("Repository", "public", json!({"url": "http://127.0.0.1:1"}))).await;

    bind(&shop, &format!("system:serviceaccount:{}:default", shop.namespace), "edit").await;
    shop.patch("Release", "earlier", json!({"spec": {"serviceAccountName": "default"}})).await;
    shop.ready("Release", "earlier").await;
}

#[tokio::test]
async fn a_chart_operator_asks_for_its_group_and_its_instances_outlive_windlass() {
    let cluster = BareCluster::new();
    cluster.windlass(&["install", IMAGE]).unwrap();
    let mut operator = cluster.operator();
    let shop = new_namespace(cluster.sandbox.config()).await;
    let server = windlass_testkit::ChartServer::start().unwrap();
    server
        .add(crate::harness::chart(
            "page",
            "1.0.0",
            &[("templates/page.yaml", page()["manifests"].as_str().unwrap())],
        ))
        .unwrap();
    bind(&shop, &format!("system:serviceaccount:{}:deployer", shop.namespace), "edit").await;
    let pages = json!({
        "api": {"group": "apps.example.com", "version": "v1", "kind": "Page"},
        "chart": {"namespace": shop.namespace, "repository": "charts", "name": "page"},
        "allowedValues": [], "allowedKinds": ["ConfigMap"], "serviceAccountName": "deployer",
    });
    for object in [
        resource("Repository", "charts", json!({"url": server.url()})),
        resource("ChartOperator", "pages", pages),
    ] {
        eventually(async || shop.try_apply(object.clone()).await.map_err(|error| error.to_string())).await;
    }
    let refusal = shop.reason("ChartOperator", "pages", Reason::Forbidden).await;
    assert!(refusal.contains("add apps.example.com to chartOperatorGroups"), "{refusal}");

    cluster.windlass(&["install", IMAGE, "--set", "chartOperatorGroups={apps.example.com}"]).unwrap();
    shop.ready("ChartOperator", "pages").await;
    shop.apply(json!({"apiVersion": "apps.example.com/v1", "kind": "Page", "metadata": {"name": "web"}}))
        .await;
    shop.ready("Page", "web").await;

    operator.kill();
    shop.delete("ChartOperator", "pages").await;
    cluster.windlass(&["uninstall", "--purge"]).unwrap();
    assert_eq!(shop.get("Page", "web").await["metadata"].get("finalizers"), None);
    super::assert_workload_stays(&shop).await;
}
