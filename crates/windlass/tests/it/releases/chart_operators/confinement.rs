//! The bounds on instances, and on who may write a ChartOperator.

use serde_json::json;
use windlass_api::Reason;
use windlass_testkit::objects::{config_map, hook, job, object, secret, with};

use super::ACCOUNT;
use crate::harness::{TestEnv, eventually};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

#[tokio::test]
async fn values_that_reach_tpl_stay_in_the_namespace_and_among_the_allowed_kinds() {
    let env = TestEnv::with_kinds().await;
    let test_kind = env.test_kind("App");
    let other = format!("{}-other", env.namespace);
    env.apply(object("v1", "Namespace", &other, json!({}))).await;
    env.apply(config_map("given", "found")).await;
    test_kind.serve(json!({"allowedKinds": ["ConfigMap", "ClusterRole.rbac.authorization.k8s.io"]})).await;
    let elsewhere = with(config_map("page", "1"), json!({"metadata": {"namespace": other}}));
    let looking = |query: &str| config_map("page", &format!("{{{{ lookup `v1` {query} | len }}}}"));
    let confined = "is confined to the namespace";
    let unlisted = "is not among the allowed kinds";

    for (object, problem) in [
        (elsewhere.clone(), confined),
        (object("v1", "List", "list", json!({"items": [elsewhere]})), confined),
        (object(RBAC, "ClusterRole", &other, json!({})), confined),
        (secret("login", "key", "text"), unlisted),
        (hook(job("before", "task"), "pre-install"), unlisted),
        (hook(elsewhere, "pre-delete"), confined),
        (looking(&format!("`ConfigMap` `{other}` `page`")), confined),
        (looking("`ConfigMap` `` ``"), confined),
        (looking("`Namespace` `` ``"), confined),
        (looking("`Secret` .Release.Namespace ``"), unlisted),
    ] {
        env.apply(test_kind.instance("web", json!({"objects": [object]}))).await;
        let message = env.reason(&test_kind.kind, "web", Reason::NotAllowed).await;
        assert!(message.contains(problem), "{object}: {message}");
    }

    assert!(
        env.list("Secret", "owner=helm").await.is_empty()
            && env.within(&other).managed("ConfigMap").await.is_empty()
    );
    let allowed = config_map("page", "{{ (lookup `v1` `ConfigMap` .Release.Namespace `given`).data.key }}");
    test_kind.deploy("web", json!({"objects": [allowed]})).await;
    assert_eq!(env.value_of("page").await, "found");
}

#[tokio::test]
async fn releases_have_the_rights_of_the_named_account_and_no_more() {
    let env = TestEnv::with_kinds().await;
    let test_kind = env.test_kind("App");
    test_kind.serve(json!({"serviceAccountName": "weak"})).await;

    env.apply(test_kind.instance("web", json!({"objects": [config_map("page", "1")]}))).await;

    let message = env.reason(&test_kind.kind, "web", Reason::Forbidden).await;
    assert!(message.contains(&format!("system:serviceaccount:{}:weak", env.namespace)), "{message}");
    test_kind.serve(json!({})).await;
    env.ready(&test_kind.kind, "web").await;
}

#[tokio::test]
async fn an_author_needs_every_right_that_the_operator_uses_for_them() {
    let env = TestEnv::with_kinds().await;
    let test_kind = env.test_kind("App");
    let name = format!("author-of-{}", env.namespace);
    let rule =
        |group: &str, resource, verb| json!({"apiGroups": [group], "resources": [resource], "verbs": [verb]});
    let binding = json!({"roleRef": {"kind": "ClusterRole", "name": name}, "subjects": [{"kind": "User", "name": name}]});
    env.apply(object(RBAC, "ClusterRoleBinding", &name, binding)).await;
    let author = env.user(&name);
    let needed = [
        (
            with(rule("", "serviceaccounts", "impersonate"), json!({"resourceNames": [ACCOUNT]})),
            "impersonate that service account",
        ),
        (
            rule("apiextensions.k8s.io", "customresourcedefinitions", "create"),
            "create CustomResourceDefinitions",
        ),
        (
            rule("apiextensions.k8s.io", "customresourcedefinitions", "delete"),
            "delete CustomResourceDefinitions",
        ),
        (rule(&test_kind.group(), "*", "patch"), "patch everything in its API group"),
        (rule("windlass.dev", "repositories", "get"), "get its Repository"),
    ];

    // The role of the last round has every right.
    for lacking in 0..=needed.len() {
        let rules = needed
            .iter()
            .enumerate()
            .filter(|(index, _)| *index != lacking)
            .map(|(_, (rule, _))| rule.clone());
        // Wait until this round's role is in force. Otherwise one request could get rights from two rounds.
        let mark = format!("round-{lacking}");
        let marked = with(rule("", "configmaps", "get"), json!({"resourceNames": [mark]}));
        let rules: Vec<_> = rules.chain([rule("windlass.dev", "chartoperators", "*"), marked]).collect();
        env.apply(object(RBAC, "ClusterRole", &name, json!({"rules": rules}))).await;
        let mark = env.address("ConfigMap", &mark).await;
        eventually(async || author.client.get(&mark).await.map_err(|error| error.to_string())).await;
        eventually(async || {
            match (author.try_apply(test_kind.operator(json!({}))).await, needed.get(lacking)) {
                (Ok(_), None) => Ok(()),
                (Ok(_), Some((rule, _))) => panic!("it was admitted without {rule}"),
                (Err(error), Some((_, words))) if error.to_string().contains(words) => Ok(()),
                (Err(error), _) => Err(error.to_string()),
            }
        })
        .await;
    }
}

#[tokio::test]
async fn a_spec_that_would_strand_instances_or_names_no_source_is_refused() {
    let env = TestEnv::with_kinds().await;
    let test_kind = env.test_kind("App");
    test_kind.serve(json!({})).await;

    for (change, words) in [
        (json!({"api": {"kind": "Other"}}), "only shortNames can be changed"),
        (json!({"api": {"existing": true}}), "only shortNames can be changed"),
        (json!({"releaseNames": "Instance"}), "releaseNames is immutable"),
        (json!({"chart": null}), "exactly one of chart and package"),
        (json!({"chart": {"namespace": null}}), "chart.namespace must name"),
    ] {
        let refusal = env.try_apply(test_kind.operator(change)).await.unwrap_err().to_string();
        assert!(refusal.contains(words), "{refusal}");
    }
    test_kind.apply_operator(json!({"values": "a: ["})).await;
    assert!(test_kind.says(Reason::InvalidValues).await.starts_with("spec.values: "));
    test_kind.deploy("web", json!({})).await;
}

#[tokio::test]
async fn naming_an_instance_after_a_release_that_is_out_of_bounds_is_no_way_to_delete_it() {
    let env = TestEnv::with_kinds().await;
    let test_kind = env.test_kind("App");
    let values = json!({"objects": [secret("login", "key", "text"), config_map("page", "1")]});
    env.helm_install_any("web", &values);
    test_kind.serve(json!({"releaseNames": "Instance", "allowedKinds": ["ConfigMap"]})).await;
    env.apply(test_kind.instance("web", values)).await;
    env.reason(&test_kind.kind, "web", Reason::NotAllowed).await;

    env.delete(&test_kind.kind, "web").await;

    env.gone(&test_kind.kind, "web").await;
    assert_eq!([env.managed("Secret").await, env.managed("ConfigMap").await], [["login"], ["page"]]);
    assert_eq!(env.history("web").await, ["deployed"]);
}

#[tokio::test]
async fn what_is_deployed_is_repaired_and_uninstalled_after_its_kind_is_no_longer_allowed() {
    let env = TestEnv::with_kinds().await;
    let test_kind = env.test_kind("App");
    test_kind.serve(json!({})).await;
    test_kind
        .deploy(
            "web",
            json!({"objects": [config_map("page", "1"), hook(job("backup", "task"), "pre-delete")]}),
        )
        .await;
    test_kind.serve(json!({"allowedKinds": ["Service"]})).await;

    env.delete("ConfigMap", "page").await;
    env.wait("ConfigMap", "page", |_| true).await;
    env.delete(&test_kind.kind, "web").await;

    env.gone(&test_kind.kind, "web").await;
    env.get("Job", "backup").await;
    assert!(env.managed("ConfigMap").await.is_empty());
}
