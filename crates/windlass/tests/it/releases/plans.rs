//! Changes that await approval, and `lookup`.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_api::annotations::APPROVE;
use windlass_cluster::Object;
use windlass_testkit::objects::*;

use crate::harness::TestEnv;

struct Plan {
    digest: String,
    text: String,
    secret: String,
}

fn manual(spec: Value) -> Value {
    with(spec, json!({"approval": "Manual"}))
}

/// Waits until a plan awaits approval whose digest is not `earlier`.
async fn awaiting_approval(env: &TestEnv<'_>, earlier: &str) -> Plan {
    env.reason("Release", "web", Reason::AwaitingApproval).await;
    let release = env
        .wait("Release", "web", |release| !["", earlier].contains(&release.text("/status/plan/digest")))
        .await;
    let secret = env.get("Secret", release.text("/status/plan/secret")).await;
    assert_eq!(secret["type"], "windlass.dev/plan.v1");
    Plan {
        digest: release.text("/status/plan/digest").into(),
        text: revealed(&secret, "plan"),
        secret: secret.name().into(),
    }
}

async fn approve(env: &TestEnv<'_>, plan: &Plan) {
    env.annotate("Release", "web", APPROVE, &plan.digest).await;
}

#[tokio::test]
async fn a_plan_shows_each_change_and_nothing_happens_until_it_is_approved() {
    let env = TestEnv::shared().await;
    let same = config_map("same", "1");
    env.deploy(
        "web",
        manifests(&[
            deployment("web", "v1"),
            job("task", "v1"),
            config_map("old", "1"),
            secret("s", "pin", "one"),
            same.clone(),
        ]),
    )
    .await;
    let objects = [
        deployment("web", "v2"),
        job("task", "v2"),
        config_map("new", "1"),
        secret("s", "pin", "two"),
        same,
        hook(pod("migrate"), "pre-upgrade"),
    ];

    env.release("web", with(manual(manifests(&objects)), json!({"recreate": ["Job"]}))).await;
    let plan = awaiting_approval(&env, "").await;

    let text = plan.text.replace(&format!("{}/", env.namespace), "");
    let parts = [
        "1 to create, 2 to change, 1 to replace, 1 to delete, 1 hook to run\n",
        "change Deployment web\n  ~ spec.template.spec.containers[main].image: \"v1\" -> \"v2\"\n\n",
        "change Secret s\n  ~ data.pin: *** -> ***\n",
        "create ConfigMap new\n",
        "replace Job task\n  ~ spec.template.spec.containers[main].image: \"v1\" -> \"v2\"\n\n",
        "delete ConfigMap old\n",
        "run pre-upgrade hook Pod migrate\n",
    ];
    assert!(parts.iter().all(|part| text.contains(part)) && !text.contains("same"), "{text}");
    env.annotate("Release", "web", APPROVE, "another digest").await;
    env.reconcile("web").await;
    assert_eq!(env.history("web").await, ["deployed"]);

    approve(&env, &plan).await;
    assert!(env.at_revision("web", 2).await["status"]["plan"].is_null());
    assert!(env.find("Secret", &plan.secret).await.is_none());
}

#[tokio::test]
async fn approval_writes_the_bytes_that_were_planned_even_after_a_restart() {
    let mut env = TestEnv::start().await;
    env.publish("any", "1.0.0", &ANY).await;
    // The plan's own Secret joins that list, and must not make the plan stale.
    let random = "{{ randAlpha 30 }}{{ $_ := lookup `v1` `Secret` .Release.Namespace `` }}";
    env.release("web", manual(from_chart("any", json!({"objects": [config_map("a", random)]})))).await;
    let plan = awaiting_approval(&env, "").await;
    env.restart().await;

    approve(&env, &plan).await;
    env.ready("Release", "web").await;

    assert!(plan.text.contains(&format!("+ data.key: \"{}\"", env.value_of("a").await)), "{}", plan.text);
}

#[tokio::test]
async fn a_plan_that_has_gone_stale_is_not_applied() {
    let env = TestEnv::shared().await;
    env.publish("any", "1.0.0", &ANY).await;
    env.apply(config_map("source", "1")).await;
    let version = |version_name: &str| {
        let looked_up = format!(
            "{version_name}-{{{{ (lookup `v1` `ConfigMap` .Release.Namespace `source`).data.key }}}}"
        );
        with(
            from_chart("any", json!({"objects": [config_map("a", &looked_up)]})),
            json!({"drift": {"mode": "Ignore"}}),
        )
    };
    env.deploy("web", version("v1")).await;
    env.release("web", manual(version("v2"))).await;
    let mut plan = awaiting_approval(&env, "").await;

    let changes = [
        ("ConfigMap", "a".to_owned(), json!({"data": {"key": "hot fix"}})),
        ("ConfigMap", "source".to_owned(), json!({"data": {"key": "2"}})),
        ("Secret", plan.secret.clone(), json!({"stringData": {"plan": "nothing to see"}})),
        ("Release", "web".to_owned(), json!({"spec": version("v3")})),
    ];
    for (kind, name, patch) in changes {
        env.patch(kind, &name, patch).await;
        approve(&env, &plan).await;
        plan = awaiting_approval(&env, &plan.digest).await;
        assert_eq!(env.history("web").await, ["deployed"], "{kind} {name}");
    }
    env.event(Reason::PlanStale).await;

    approve(&env, &plan).await;
    env.at_revision("web", 2).await;
    assert_eq!(env.value_of("a").await, "v3-2");
}

#[tokio::test]
async fn objects_whose_crd_or_namespace_comes_along_are_marked_as_not_dry_run() {
    let env = TestEnv::shared().await;
    let namespace = format!("{}-planned", env.namespace);
    let objects = [
        crd("planned.example.com", "Sketch", &["v1"], &[]),
        object("planned.example.com/v1", "Sketch", "one", json!({})),
        object("v1", "Namespace", &namespace, json!({})),
        with(config_map("a", "1"), json!({"metadata": {"namespace": namespace}})),
    ];

    env.release("web", manual(manifests(&objects))).await;
    let plan = awaiting_approval(&env, "").await;

    assert!(plan.text.contains("/one (not dry-run: its CRD comes in this change)"), "{}", plan.text);
    assert!(plan.text.contains("/a (not dry-run: its namespace comes in this change)"), "{}", plan.text);
    assert!(env.find("Namespace", &namespace).await.is_none());
    approve(&env, &plan).await;
    env.ready("Release", "web").await;
}

#[tokio::test]
async fn approving_needs_its_own_verb() {
    let env = TestEnv::shared().await;
    let tenant = env.tenant().await;
    tenant.release("web", manual(manifests(&[config_map("a", "1")]))).await;
    let plan = awaiting_approval(&env, "").await;
    let approval = json!({"metadata": {"annotations": {APPROVE: plan.digest}}});

    for patch in [approval.clone(), json!({"spec": {"approval": "Automatic"}})] {
        assert!(
            tenant.try_patch("Release", "web", patch).await.unwrap_err().to_string().contains("verb approve")
        );
    }
    let rules = json!([{"apiGroups": ["windlass.dev"], "resources": ["releases"], "verbs": ["get", "patch", "approve"]}]);
    env.grant("approver", rules).await.patch("Release", "web", approval).await;

    env.ready("Release", "web").await;
}

#[tokio::test]
async fn lookup_finds_what_exists_and_is_empty_for_what_does_not() {
    let env = TestEnv::shared().await;
    env.publish("any", "1.0.0", &ANY).await;
    env.apply(secret("existing", "password", "reuse-me")).await;
    let lookups = "{{ (lookup `v1` `Secret` .Release.Namespace `existing`).data.password | b64dec }} \
                   {{ lookup `v1` `Secret` .Release.Namespace `missing` | len }} \
                   {{ range (lookup `v1` `Secret` .Release.Namespace ``).items }}{{ .kind }}{{ end }}";

    env.tenant().await.deploy("web", from_chart("any", json!({"objects": [config_map("a", lookups)]}))).await;
    env.apply(secret("existing", "password", "changed")).await;
    env.reconcile("web").await;

    assert_eq!(env.value_of("a").await, "reuse-me 0 Secret");
}
