//! Secrets are masked in what the engine says.

use serde_json::json;
use windlass_api::Reason;
use windlass_testkit::objects::*;
use windlass_testkit::script;

use crate::harness::Lab;

#[tokio::test]
async fn a_tests_log_is_masked_long_after_the_render() {
    let lab = Lab::start().await;
    lab.publish("any", "1.0.0", &ANY);
    let mut web = lab.release("web");
    lab.apply(secret("existing", "key", "canary_looked_up")).await;
    let looked_up = "{{ (lookup `v1` `Secret` .Release.Namespace `existing`).data.key | b64dec }}";
    let rendered = "{{ print `canary_` `rendered` }}";
    let check = scripted(hook(pod("check"), "test"), script::EXIT_CODE, "1");
    let objects = [
        scripted(check, script::LOG, &format!("{looked_up} {rendered}")),
        secret("rendered", "key", rendered),
    ];
    web.deploy(from_chart("any", json!({"objects": objects}))).await;

    web.request(|requests| requests.test = Some("now".into()));

    assert!(web.until_event(Reason::TestsFailed).await.ends_with("| *** ***"));
}

#[tokio::test]
async fn secrets_in_a_spec_are_masked_in_messages() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    lab.publish("any", "1.0.0", &ANY);
    let log = "{{ .Values.apiKey }} {{ .Values.login }} {{ .Values.tag }}";
    let failing =
        scripted(scripted(hook(pod("migrate"), "pre-install"), script::EXIT_CODE, "1"), script::LOG, log);
    let objects = [secret("db", "conf", "login as {{ .Values.login }} today"), failing];
    let values =
        json!({"objects": objects, "apiKey": "by-its-key", "login": "by-its-use", "tag": "readable"});

    let message = web.apply_until(from_chart("any", values), Reason::HookFailed).await;

    assert!(message.contains("| *** *** readable"), "{message}");
}
