//! The canary test: markers that go in as secrets must come out nowhere.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_api::annotations::APPROVE;
use windlass_cluster::Object;
use windlass_testkit::objects::*;
use windlass_testkit::{ProxyAction, script};

use crate::harness::{LISTEN, TestEnv, resource};

const MARKERS: [&str; 4] = ["canary_in_values", "canary_looked_up", "canary_rendered", "canary_in_url"];
const LOOKED_UP: &str = "{{ (lookup `v1` `Secret` .Release.Namespace `existing`).data.key | b64dec }}";
const RENDERED: &str = "{{ print `canary_` `rendered` }}";

/// All that people who may not read Secrets can see, and plans too.
#[derive(Default)]
struct VisibleText(String);

impl VisibleText {
    async fn collect(&mut self, env: &TestEnv<'_>) {
        for kind in ["Release", "Repository"] {
            self.0.extend(env.list(kind, "").await.iter().map(|resource| resource["status"].to_string()));
        }
        self.0.extend(
            env.list("Event", "")
                .await
                .iter()
                .filter(|event| event["source"]["component"] == "windlass")
                .map(Value::to_string),
        );
        self.0 += &env.operator.fetch("/metrics").await.1;
        let secrets = env.list("Secret", "").await;
        self.0.extend(
            secrets
                .iter()
                .filter(|secret| secret["type"] == "windlass.dev/plan.v1")
                .map(|secret| revealed(secret, "plan")),
        );
    }

    fn assert_has_no_marker(&self, env: &TestEnv<'_>) {
        assert!(self.0.contains("windlass_resource_state{"));
        let seen = format!("{}{}", self.0, env.operator.log());
        for marker in MARKERS {
            for form in [marker.to_owned(), BASE64_STANDARD.encode(marker)] {
                let place = seen
                    .find(&form)
                    .map(|at| &seen[seen.floor_char_boundary(at.saturating_sub(300))..at + form.len()]);
                assert_eq!(place, None);
            }
        }
    }
}

fn spec(objects: &[Value]) -> Value {
    let objects = [objects, &[secret("rendered", "key", RENDERED)]].concat();
    with(
        from_chart("any", json!({"objects": objects})),
        json!({"valuesFrom": [{"kind": "Secret", "name": "values"}]}),
    )
}

/// The operator waits some seconds for the rest of a change to the values, unless it is asked to retry.
async fn skip_quiet_period(env: &TestEnv<'_>) {
    env.reconcile("web").await;
}

#[tokio::test]
async fn no_marker_reaches_status_events_logs_metrics_or_plans() {
    let (mut env, proxy) = TestEnv::behind_proxy(&LISTEN).await;
    let all = format!("{{{{ .Values.password }}}} {LOOKED_UP} {RENDERED}");
    env.publish("any", "1.0.0", &[ANY[0], ("templates/NOTES.txt", &all)]).await;
    env.apply(secret("values", "values.yaml", "password: canary_in_values")).await;
    env.apply(secret("existing", "key", "canary_looked_up")).await;
    env.apply(resource(
        "Repository",
        "private",
        json!({"url": "http://user:canary_in_url@127.0.0.1:1/charts"}),
    ))
    .await;
    env.refused("private", json!({"chart": {"repository": "private", "name": "any"}}), Reason::Unreachable)
        .await;
    let mut visible = VisibleText::default();

    let failing =
        scripted(scripted(hook(pod("migrate"), "pre-install"), script::EXIT_CODE, "1"), script::LOG, &all);
    let mistyped = with(secret("typo", "other", &all), json!({"data": {"pin": "{{ .Values.password }}"}}));
    let refusals = [
        (spec(&[mistyped]), Reason::InvalidManifest, "/typo: data.pin"),
        (
            spec(&[with(secret("typo", "key", &all), json!({"immutable": all}))]),
            Reason::ObjectRejected,
            "/typo",
        ),
        (
            spec(&[with(config_map("a", "1"), json!({"metadata": {"labels": {"bad": all}}}))]),
            Reason::ObjectRejected,
            "*** *** ***",
        ),
        (
            spec(&[config_map(
                "a",
                &format!(
                    "{{{{ fail (print .Values.password ` ` ({})) }}}}",
                    LOOKED_UP.trim_matches(['{', '}'])
                ),
            )]),
            Reason::RenderFailed,
            "*** ***",
        ),
        (spec(&[failing]), Reason::HookFailed, "| *** *** ***"),
    ];
    for (spec, reason, named) in refusals {
        let message = env.refused("web", spec, reason).await;
        assert!(message.contains(named), "{message}");
        visible.collect(&env).await;
    }

    // A plan shows what is there as well as what is to come, long after the values have changed.
    env.release(
        "web",
        spec(&[config_map("a", &all), config_map("encoded", "{{ .Values.password | b64enc }}")]),
    )
    .await;
    skip_quiet_period(&env).await;
    env.ready("Release", "web").await;
    env.suspend("web").await;
    env.apply(secret("values", "values.yaml", "password: rotated")).await;
    env.release(
        "web",
        with(
            spec(&[config_map("a", LOOKED_UP), config_map("encoded", "none")]),
            json!({"approval": "Manual"}),
        ),
    )
    .await;
    env.stop().await;
    env.operator.start(proxy.kubeconfig(), &LISTEN);
    env.resume("web").await;
    skip_quiet_period(&env).await;
    env.reason("Release", "web", Reason::AwaitingApproval).await;
    visible.collect(&env).await;
    assert!(visible.0.contains(r#"~ data.key: "*** *** ***" -> "***""#), "{}", visible.0);
    env.annotate("Release", "web", APPROVE, env.get("Release", "web").await.text("/status/plan/digest"))
        .await;
    env.ready("Release", "web").await;

    // An API server that echoes whatever it is sent, while drift is being repaired.
    proxy.set_rule(|request| match request.impersonated_user {
        Some(_) if request.is_write() => {
            ProxyAction::Fail(422, String::from_utf8_lossy(&request.body).into())
        }
        _ => ProxyAction::Forward,
    });
    env.delete("Secret", "rendered").await;
    assert!(env.reason("Release", "web", Reason::ObjectRejected).await.contains(r#""key":"***""#));
    visible.collect(&env).await;

    visible.assert_has_no_marker(&env);
}

#[tokio::test]
async fn values_that_cannot_be_read_are_not_quoted() {
    let env = TestEnv::start_with(&LISTEN).await;
    env.publish(
        "any",
        "1.0.0",
        &[
            ANY[0],
            ("values.schema.json", r#"{"properties": {"password": {"enum": ["a"], "pattern": "^a"}}}"#),
        ],
    )
    .await;
    let mut visible = VisibleText::default();

    for (index, text) in [
        "password: *canary_in_values",
        "canary_in_values",
        "password: !!int canary_in_values",
        "password: canary_in_values",
    ]
    .iter()
    .enumerate()
    {
        env.apply(secret("values", "values.yaml", text)).await;
        env.refused("web", with(spec(&[]), json!({"historyLimit": index + 1})), Reason::InvalidValues).await;
        visible.collect(&env).await;
    }

    visible.assert_has_no_marker(&env);
}

#[tokio::test]
async fn no_warning_or_error_quotes_a_key_from_a_values_secret() {
    let env = TestEnv::start_with(&LISTEN).await;
    let schema = r#"{"properties": {"strict": {"additionalProperties": false}}}"#;
    let files = [ANY[0], ("values.yaml", "password: ''\nlogin: ''"), ("values.schema.json", schema)];
    env.publish("any", "1.0.0", &files).await;
    env.apply(secret("values", "values.yaml", "password: {canary_in_values}\nlogin: {canary_looked_up}"))
        .await;
    let mut visible = VisibleText::default();

    env.deploy("web", spec(&[])).await;
    assert!(env.event(Reason::Caution).await.contains("the null at login.*** has no default"));
    env.apply(secret("values", "values.yaml", "strict: {canary_in_values: 1}")).await;
    skip_quiet_period(&env).await;
    assert!(env.reason("Release", "web", Reason::InvalidValues).await.contains("strict.***"));

    visible.collect(&env).await;
    visible.assert_has_no_marker(&env);
}
