//! The canary test: markers that go in as secrets must come out nowhere.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_api::annotations::APPROVE;
use windlass_cluster::Object;
use windlass_testkit::objects::*;
use windlass_testkit::{Verdict, script};

use crate::harness::{LISTEN, Lab, resource};

const MARKERS: [&str; 4] = ["canary_in_values", "canary_looked_up", "canary_rendered", "canary_in_url"];
const LOOKED_UP: &str = "{{ (lookup `v1` `Secret` .Release.Namespace `existing`).data.key | b64dec }}";
const RENDERED: &str = "{{ print `canary_` `rendered` }}";

/// All that people who may not read Secrets can see, and plans too.
#[derive(Default)]
struct VisibleText(String);

impl VisibleText {
    async fn collect(&mut self, lab: &Lab<'_>) {
        for kind in ["Release", "Repository"] {
            self.0.extend(lab.list(kind, "").await.iter().map(|resource| resource["status"].to_string()));
        }
        self.0.extend(
            lab.list("Event", "")
                .await
                .iter()
                .filter(|event| event["source"]["component"] == "windlass")
                .map(Value::to_string),
        );
        self.0 += &lab.operator.fetch("/metrics").await.1;
        let secrets = lab.list("Secret", "").await;
        self.0.extend(
            secrets
                .iter()
                .filter(|secret| secret["type"] == "windlass.dev/plan.v1")
                .map(|secret| revealed(secret, "plan")),
        );
    }

    fn assert_has_no_marker(&self, lab: &Lab<'_>) {
        assert!(self.0.contains("windlass_resource_state{"));
        let seen = format!("{}{}", self.0, lab.operator.log());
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
async fn skip_quiet_period(lab: &Lab<'_>) {
    lab.reconcile("web").await;
}

#[tokio::test]
async fn no_marker_reaches_status_events_logs_metrics_or_plans() {
    let (mut lab, proxy) = Lab::behind_proxy(&LISTEN).await;
    let all = format!("{{{{ .Values.password }}}} {LOOKED_UP} {RENDERED}");
    lab.publish("any", "1.0.0", &[ANY[0], ("templates/NOTES.txt", &all)]).await;
    lab.apply(secret("values", "values.yaml", "password: canary_in_values")).await;
    lab.apply(secret("existing", "key", "canary_looked_up")).await;
    lab.apply(resource(
        "Repository",
        "private",
        json!({"url": "http://user:canary_in_url@127.0.0.1:1/charts"}),
    ))
    .await;
    lab.refused("private", json!({"chart": {"repository": "private", "name": "any"}}), Reason::Unreachable)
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
        let message = lab.refused("web", spec, reason).await;
        assert!(message.contains(named), "{message}");
        visible.collect(&lab).await;
    }

    // A plan shows what is there as well as what is to come, long after the values have changed.
    lab.release(
        "web",
        spec(&[config_map("a", &all), config_map("encoded", "{{ .Values.password | b64enc }}")]),
    )
    .await;
    skip_quiet_period(&lab).await;
    lab.ready("Release", "web").await;
    lab.suspend("web").await;
    lab.apply(secret("values", "values.yaml", "password: rotated")).await;
    lab.release(
        "web",
        with(
            spec(&[config_map("a", LOOKED_UP), config_map("encoded", "none")]),
            json!({"approval": "Manual"}),
        ),
    )
    .await;
    lab.stop().await;
    lab.operator.start(proxy.kubeconfig(), &LISTEN);
    lab.resume("web").await;
    skip_quiet_period(&lab).await;
    lab.reason("Release", "web", Reason::AwaitingApproval).await;
    visible.collect(&lab).await;
    assert!(visible.0.contains(r#"~ data.key: "*** *** ***" -> "***""#), "{}", visible.0);
    lab.annotate("Release", "web", APPROVE, lab.get("Release", "web").await.text("/status/plan/digest"))
        .await;
    lab.ready("Release", "web").await;

    // An API server that echoes whatever it is sent, while drift is being repaired.
    proxy.set_rule(|request| match request.impersonated_user {
        Some(_) if request.is_write() => Verdict::Fail(422, String::from_utf8_lossy(&request.body).into()),
        _ => Verdict::Pass,
    });
    lab.delete("Secret", "rendered").await;
    assert!(lab.reason("Release", "web", Reason::ObjectRejected).await.contains(r#""key":"***""#));
    visible.collect(&lab).await;

    visible.assert_has_no_marker(&lab);
}

#[tokio::test]
async fn values_that_cannot_be_read_are_not_quoted() {
    let lab = Lab::start_with(&LISTEN).await;
    lab.publish(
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
        lab.apply(secret("values", "values.yaml", text)).await;
        lab.refused("web", with(spec(&[]), json!({"historyLimit": index + 1})), Reason::InvalidValues).await;
        visible.collect(&lab).await;
    }

    visible.assert_has_no_marker(&lab);
}

#[tokio::test]
async fn no_warning_or_error_quotes_a_key_from_a_values_secret() {
    let lab = Lab::start_with(&LISTEN).await;
    let schema = r#"{"properties": {"strict": {"additionalProperties": false}}}"#;
    let files = [ANY[0], ("values.yaml", "password: ''\nlogin: ''"), ("values.schema.json", schema)];
    lab.publish("any", "1.0.0", &files).await;
    lab.apply(secret("values", "values.yaml", "password: {canary_in_values}\nlogin: {canary_looked_up}"))
        .await;
    let mut visible = VisibleText::default();

    lab.deploy("web", spec(&[])).await;
    assert!(lab.event(Reason::Caution).await.contains("the null at login.*** has no default"));
    lab.apply(secret("values", "values.yaml", "strict: {canary_in_values: 1}")).await;
    skip_quiet_period(&lab).await;
    assert!(lab.reason("Release", "web", Reason::InvalidValues).await.contains("strict.***"));

    visible.collect(&lab).await;
    visible.assert_has_no_marker(&lab);
}
