//! Without the verb `approve`, no deletion gets round `approval: Manual`.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_api::annotations::SUSPEND;
use windlass_cluster::Object;
use windlass_testkit::objects::{config_map, deployment, doomed, manifests, release_secret_name, with};
use windlass_testkit::tools;

use crate::harness::{Client, CommandOutput, TestEnv, new_namespace, program, resource, windlass};

const DEVELOPER: &str = "developer";

/// A test environment, and a user who has every verb in it but `approve`.
async fn with_developer() -> (TestEnv<'static>, Client) {
    let env = TestEnv::shared().await;
    let verbs =
        ["get", "list", "watch", "create", "patch", "update", "delete", "deletecollection", "impersonate"];
    let developer =
        env.grant(DEVELOPER, json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": verbs}])).await;
    (env, developer)
}

/// Deploys a resource named `web`, and then turns manual approval on.
async fn deploy_manual(env: &TestEnv<'_>, kind: &str, spec: Value) {
    env.apply(resource(kind, "web", spec)).await;
    env.ready(kind, "web").await;
    env.patch(kind, "web", json!({"spec": {"approval": "Manual"}})).await;
    env.ready(kind, "web").await;
}

fn one_map() -> Value {
    manifests(&[config_map("a", "1")])
}

/// Runs a line that starts with `kubectl` or `windlass`.
fn run_as(env: &TestEnv<'_>, user: &str, line: &str) -> CommandOutput {
    let kubeconfig = env.sandbox.kubeconfig_for(user, &[]).unwrap();
    let (name, arguments) = line.split_once(' ').unwrap();
    let mut command = if name == "kubectl" {
        program(&tools::kubectl().unwrap(), &kubeconfig)
    } else {
        windlass(&kubeconfig)
    };
    CommandOutput::by(command.args(arguments.split(' ')).args(["-n", &env.namespace]))
}

fn assert_needs_the_verb(refusal: &impl ToString) {
    let refusal = refusal.to_string();
    assert!(refusal.contains("needs the RBAC verb approve"), "{refusal}");
}

#[tokio::test]
async fn every_way_to_delete_a_deployed_manual_release_needs_the_verb() {
    let (env, developer) = with_developer().await;
    deploy_manual(&env, "Release", one_map()).await;
    deploy_manual(&env, "ServiceGroup", json!({"services": [{"name": "shop", "image": "shop:1"}]})).await;

    for (kind, plural) in [("Release", "releases"), ("ServiceGroup", "servicegroups")] {
        let collection = format!("/apis/windlass.dev/v1alpha1/namespaces/{}/{plural}", env.namespace);
        for line in [
            format!("kubectl delete {plural}/web --wait=false"),
            format!("kubectl delete {plural}/web --wait=false --cascade=orphan"),
            format!("kubectl delete --raw {collection}"),
            format!("windlass delete {plural}/web --orphan"),
        ] {
            let said = run_as(&env, DEVELOPER, &line);
            assert_needs_the_verb(&said);
            assert!(said.status == 1 && said.error.contains("GitOps"), "{said}");
        }
        assert_eq!(env.get(kind, "web").await.annotation(SUSPEND), None);

        let unprotected = json!({"metadata": {"annotations": {SUSPEND: "true"}, "finalizers": null}});
        developer.patch(kind, "web", with(unprotected, json!({"spec": {"deletionPolicy": "Orphan"}}))).await;
        assert_needs_the_verb(&run_as(&env, DEVELOPER, &format!("kubectl delete {plural}/web")));
        assert!(!env.get(kind, "web").await.is_terminating());
    }
}

#[tokio::test]
async fn the_verb_on_that_one_name_allows_the_deletion() {
    let env = TestEnv::shared().await;
    deploy_manual(&env, "Release", one_map()).await;
    let rule =
        |verbs: Value| json!({"apiGroups": ["windlass.dev"], "resources": ["releases"], "verbs": verbs});
    let approve = with(rule(json!(["approve"])), json!({"resourceNames": ["web"]}));
    env.grant("approver", json!([rule(json!(["get", "deletecollection"])), approve])).await;

    let collection = format!("/apis/windlass.dev/v1alpha1/namespaces/{}/releases", env.namespace);
    run_as(&env, "approver", &format!("kubectl delete --raw {collection}")).success();

    env.gone("Release", "web").await;
    assert!(env.find("ConfigMap", "a").await.is_none());
}

#[tokio::test]
async fn a_refusal_of_one_resource_deletes_none_of_the_others() {
    let (env, _) = with_developer().await;
    deploy_manual(&env, "Release", one_map()).await;
    env.deploy("automatic", manifests(&[config_map("b", "1")])).await;

    assert_needs_the_verb(&run_as(&env, DEVELOPER, "windlass delete automatic web"));

    assert!(!env.get("Release", "automatic").await.is_terminating());
    run_as(&env, DEVELOPER, "windlass delete automatic").success();
}

#[tokio::test]
async fn a_second_release_of_the_same_name_changes_nothing_and_may_be_deleted() {
    let (env, developer) = with_developer().await;
    deploy_manual(&env, "Release", one_map()).await;
    let spec = with(manifests(&[config_map("a", "2")]), json!({"releaseName": "web", "takeOwnership": true}));

    developer.refused("second", spec, Reason::NameConflict).await;
    developer.uninstall("second").await;

    assert_eq!(env.value_of("a").await, "1");
    assert_eq!(env.history("web").await, ["deployed"]);
}

#[tokio::test]
async fn a_manual_release_that_never_deployed_may_be_deleted() {
    let (env, developer) = with_developer().await;
    developer.refused("web", with(one_map(), json!({"approval": "Manual"})), Reason::AwaitingApproval).await;

    developer.uninstall("web").await;

    let failing = manifests(&[doomed(deployment("shop", "shop:1"))]);
    env.release("failed", with(failing, json!({"timeout": "1s"}))).await;
    env.wait("Release", "failed", |release| release["status"]["history"][0]["phase"] == "Failed").await;
    env.patch("Release", "failed", json!({"spec": {"approval": "Manual"}})).await;
    developer.uninstall("failed").await;
}

#[tokio::test]
async fn pruning_a_new_owner_and_a_cleared_status_need_the_verb() {
    let (env, developer) = with_developer().await;
    let prune = |value: &str| json!({"metadata": {"annotations": {windlass_api::annotations::PRUNE: value}}});
    deploy_manual(&env, "Release", one_map()).await;
    env.suspend("web").await;
    env.patch("Release", "web", json!({"spec": {"serviceAccountName": "default"}})).await;
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "absent", "uid": "absent"});

    for patch in [prune("now"), json!({"metadata": {"ownerReferences": [owner]}})] {
        assert_needs_the_verb(&developer.try_patch("Release", "web", patch).await.unwrap_err());
    }
    let cleared = json!({"status": {"deployed": null, "history": null, "inventory": null}});
    let address = env.address("Release", "web").await;
    assert_needs_the_verb(&developer.client.patch_status(&address, &cleared, "editor").await.unwrap_err());

    env.patch("Release", "web", prune("approved")).await;
    developer.annotate("Release", "web", "example.com/note", "the request stays as it is").await;
    assert_needs_the_verb(&developer.try_patch("Release", "web", prune("again")).await.unwrap_err());
    developer.apply(with(resource("Release", "automatic", one_map()), prune("now"))).await;
}

#[tokio::test]
async fn deleting_the_release_secrets_does_not_lift_the_protection() {
    let (env, developer) = with_developer().await;
    deploy_manual(&env, "Release", one_map()).await;

    developer.delete("Secret", &release_secret_name("web", 1)).await;
    env.reconcile("web").await;

    assert_needs_the_verb(&run_as(&env, DEVELOPER, "kubectl delete releases/web --wait=false"));
}

#[tokio::test]
async fn the_garbage_collector_and_the_namespace_controller_are_exempt() {
    let env = TestEnv::shared().await;
    deploy_manual(&env, "Release", one_map()).await;
    let parent = env.apply(config_map("parent", "")).await;
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "parent", "uid": parent.uid()});
    env.patch("Release", "web", json!({"metadata": {"ownerReferences": [owner]}})).await;
    // No operator serves this namespace, so its Release has no finalizer and is given its status here.
    let unserved = new_namespace(env.sandbox.config()).await;
    unserved.release("web", with(one_map(), json!({"approval": "Manual"}))).await;
    let deployed = json!({"status": {"deployed": {"revision": 1, "chart": "manifests", "version": "0.0.0"}}});
    env.client.patch_status(&unserved.address("Release", "web").await, &deployed, "editor").await.unwrap();

    env.delete("ConfigMap", "parent").await;
    env.delete("Namespace", &unserved.namespace).await;

    env.gone("Release", "web").await;
    unserved.gone("Release", "web").await;
}
