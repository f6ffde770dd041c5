//! Who a command acts as, and what it says where the user's rights end.

use insta::assert_snapshot;
use serde_json::{Value, json};
use windlass_api::annotations::{REQUESTER, REQUESTER_GROUPS};
use windlass_cluster::Object;

use super::{Shell, plain, release, with_store_chart};
use crate::harness::console::Ui;
use crate::harness::{Client, DedicatedSandbox, TestEnv, resource};

fn rules(groups: &[&str], resources: &[&str], verbs: &[&str]) -> Value {
    json!([{"apiGroups": groups, "resources": resources, "verbs": verbs}])
}

#[tokio::test]
async fn the_requester_is_recorded_on_a_cluster_that_records_none() {
    let sandbox = DedicatedSandbox::without_mutating_policy();
    let mut env = TestEnv::idle(&sandbox).await;
    env.operator.start(sandbox.kubeconfig(), &[]);
    let mut shell = Shell::of(&env);
    let mut requesters = Vec::new();
    for user in ["ada", "bob"] {
        env.grant(user, rules(&["*"], &["*"], &["get", "list", "create", "patch", "update", "delete"])).await;
    }

    for (user, value) in [("ada", "1"), ("bob", "1"), ("bob", "2"), ("admin", "3")] {
        if user == "admin" {
            shell.use_contexts(&[("hub", sandbox.kubeconfig())]);
        } else {
            shell.become_user(&env, user);
        }
        shell.write("web.yaml", &[plain("web", value, json!({}))]);
        let planned_as = shell.json("windlass plan -f web.yaml")[0]["release"]["plannedAs"].take();
        shell.quietly("windlass apply -f web.yaml");
        let stored = env.get("Release", "web").await;
        assert_eq!(env.get("ConfigMap", "web").await["data"]["value"], value);
        assert_eq!(stored.annotation(REQUESTER_GROUPS), Some("dev\nsystem:authenticated"));
        requesters.push(format!(
            "{} planned as {}",
            stored.annotation(REQUESTER).unwrap(),
            planned_as.text("")
        ));
    }

    // Neither an apply that changes nothing, nor an administrator's, changes who acts.
    assert_eq!(
        requesters,
        ["ada planned as ada", "ada planned as bob", "bob planned as bob", "bob planned as bob"]
    );
}

#[tokio::test]
async fn each_user_is_shown_what_they_may_see_and_told_where_that_ends() {
    let (env, mut shell) = with_store_chart().await;
    shell.quietly("windlass deploy web charts/store");
    shell.quietly("windlass deploy web charts/store --set replicas=2");
    shell.write("weak.yaml", &[release("weak", json!({"serviceAccountName": "weak"}))]);
    shell.write("held.yaml", &[plain("held", "1", json!({"approval": "Manual"}))]);
    shell.quietly("windlass apply -f held.yaml");
    env.grant("viewer", rules(&["windlass.dev", "apps"], &["releases", "deployments"], &["get", "list"]))
        .await;
    env.grant("editor", rules(&["windlass.dev"], &["*"], &["get", "list", "create", "patch"])).await;

    shell.run("windlass plan -f weak.yaml");
    shell.become_user(&env, "viewer");
    for line in ["list", "list -A", "status web", "history web", "diff web", "rollback web", "delete web"] {
        shell.run(&format!("windlass {line}"));
    }
    shell.become_user(&env, "editor");
    shell.run("windlass approve held --yes");
    shell.run("windlass apply -f weak.yaml");

    assert_snapshot!(shell.transcript());
}

#[tokio::test]
async fn a_member_is_reached_with_its_kubeconfig_or_the_users_own_context() {
    let member = DedicatedSandbox::without_mutating_policy();
    let (env, mut shell) = with_store_chart().await;
    let there = Client::new(member.config(), &env.namespace);
    // The suffix avoids a clash with the namespaces that other tests have made on the member.
    let target = format!("{}-away", env.namespace);
    let kubeconfig = std::fs::read_to_string(member.kubeconfig()).unwrap();
    env.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "east-kubeconfig"}, "stringData": {"value": kubeconfig}})).await;
    let impersonation = json!({"prefix": "", "keepSystemNames": true});
    env.apply(resource("MemberCluster", "east", json!({"timeout": "1m", "impersonation": impersonation})))
        .await;
    env.ready("MemberCluster", "east").await;
    let away = |replicas: u8| {
        let spec = json!({"cluster": {"name": "east"}, "targetNamespace": target, "createNamespace": true, "values": {"replicas": replicas}});
        release("web", spec)
    };
    shell.write("0.yaml", &[away(0)]);
    shell.write("1.yaml", &[away(1)]);

    shell.run("windlass apply -f 0.yaml");
    shell.run("windlass plan -f 1.yaml");
    shell.run("windlass apply -f 1.yaml");
    shell.run("windlass list");
    env.grant("viewer", rules(&["windlass.dev"], &["*"], &["get", "list"])).await;
    shell.become_user(&env, "viewer");
    shell.use_contexts(&[
        ("hub", &env.sandbox.kubeconfig_for("viewer", &[]).unwrap()),
        ("east", member.kubeconfig()),
        ("home", env.sandbox.kubeconfig()),
    ]);
    shell.run("windlass status web");
    shell.run("windlass diff web");
    shell.run("windlass status web --member-context east");
    shell.run("windlass diff web --member-context east");
    shell.run("windlass diff web --member-context home");
    let page = format!("/releases/{}/web", env.namespace);
    Ui::start(&shell.kubeconfig(), &[]).await.shows(&page, "may not read its kubeconfig").await;
    Ui::start(&shell.kubeconfig(), &["--member-context=east=east"]).await.shows(&page, "Deployment").await;

    assert_eq!(there.within(&target).get("Deployment", "web").await["spec"]["replicas"], 1);
    assert_snapshot!(shell.transcript());
}
