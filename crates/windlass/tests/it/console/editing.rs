//! Installing and editing lose nothing, and show no secret.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;
use windlass_api::annotations::{ROLLBACK, SUSPEND};
use windlass_cluster::Object;
use windlass_testkit::tools;

use crate::harness::console::{FILES, Ui, greeter};
use crate::harness::{TestEnv, resource, succeed, windlass};

#[tokio::test]
async fn an_edit_keeps_comments_nulls_and_other_fields_and_never_overwrites_unseen() {
    let env = TestEnv::shared().await;
    env.publish("greeter", "1.0.0", &FILES).await;
    env.apply(greeter("web", &json!({"greeting": "One"}))).await;
    env.ready("Release", "web").await;
    let ui = Ui::of(&env).await;
    let path = format!("/releases/{}/web/values", env.namespace);
    let editor = ui.get(&path).await;
    let mine = "# The chart's is wrong here.\ngreeting: null\n";
    let form = [("basis", editor.field("basis")), ("version", ""), ("values", mine)];

    env.patch("Release", "web", json!({"spec": {"values": {"greeting": "Theirs"}, "timeout": "7m"}})).await;
    // A revision that began after the plan would have the plan refused.
    env.ready("Release", "web").await;
    let refused = ui.post(&path, &form).await;

    refused.assert_says(409, "Theirs");
    assert_eq!(env.get("Release", "web").await["spec"]["values"], json!({"greeting": "Theirs"}));

    let knowingly = [&form[..], &[("over", refused.field("over"))]].concat();
    ui.post(&format!("{path}/plan"), &knowingly).await.assert_says(200, "stored as YAML text");
    ui.plan_and_apply(&path, &knowingly).await.assert_says(200, "Applied");

    let spec = &env.ready("Release", "web").await["spec"];
    assert_eq!((&spec["values"], &spec["timeout"]), (&json!(mine), &json!("7m")));
    assert_eq!(env.get("ConfigMap", "web").await["data"]["greeting"], "none");
    ui.get(&path).await.assert_says(200, mine);

    let install = [("name", "web"), ("namespace", &env.namespace), ("version", "1.0.0"), ("values", "")];
    env.wait("Repository", "charts", |repository| repository["status"]["catalogue"]["listed"] == true).await;
    let chart = env.list("Chart", "").await[0]["metadata"]["name"].as_str().unwrap().to_owned();
    for step in ["install/plan", "install"] {
        let path = format!("/catalogue/{}/{chart}/{step}", env.namespace);
        ui.post(&path, &install).await.assert_says(409, "exists");
        ui.post(&path, &[&[("name", "../Web")], &install[1..]].concat()).await.assert_says(422, "lower-case");
    }
    assert_eq!(env.get("Release", "web").await["spec"]["values"], mine);
}

#[tokio::test]
async fn a_pushed_chart_is_installed_and_moved_to_another_version() {
    let env = TestEnv::shared().await;
    let folder = tempfile::tempdir().unwrap();
    for version in ["1.0.0", "2.0.0"] {
        let archive = folder.path().join("greeter.tgz");
        std::fs::write(&archive, crate::harness::chart("greeter", version, &FILES)).unwrap();
        succeed(windlass(env.sandbox.kubeconfig()).args(["push", "-n", &env.namespace]).arg(archive));
    }
    let ui = Ui::of(&env).await;
    ui.shows("/catalogue", "2.0.0").await;
    let chart = env.list("Chart", "").await[0]["metadata"]["name"].as_str().unwrap().to_owned();

    let form =
        [("name", "web"), ("namespace", &env.namespace), ("version", "1.0.0"), ("values", "greeting: Hi")];
    ui.post(&format!("/catalogue/{}/{chart}/install", env.namespace), &form)
        .await
        .assert_says(200, "Installing");
    assert_eq!(env.ready("Release", "web").await["status"]["deployed"]["version"], "1.0.0");

    let path = format!("/releases/{}/web/values", env.namespace);
    let editor = ui.get(&path).await;
    let form = [("basis", editor.field("basis")), ("version", "2.0.0"), ("values", "greeting: Hi\n")];
    ui.plan_and_apply(&path, &form).await.assert_says(200, "Applied");
    env.ready("Release", "web").await;
    let listed = env.helm(&tools::helm4().unwrap(), &["list"]);
    assert!(listed.contains("greeter-2.0.0"), "{listed}");
}

#[tokio::test]
async fn no_page_plan_or_diff_shows_a_secret() {
    const SECRETS: [&str; 3] = ["correct-horse", "battery-staple", "url-password"];
    let env = TestEnv::shared().await;
    env.publish("greeter", "1.0.0", &[FILES[0], ("templates/NOTES.txt", "Say {{ .Values.greeting }}.")])
        .await;
    let login = |word| {
        json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"word": word},
        })
    };
    let mut release = greeter("web", &json!({}));
    release["spec"]["valuesFrom"] =
        json!([{"kind": "Secret", "name": "login", "key": "word", "targetPath": "greeting"}]);
    env.apply(login(SECRETS[0])).await;
    env.apply(release).await;
    env.ready("Release", "web").await;
    env.apply(login(SECRETS[1])).await;
    env.wait("Release", "web", |release| release["status"]["deployed"]["revision"] == 2).await;
    let url = env.charts().await.url().replace("://", "://ada:url-password@");
    env.apply(resource("Repository", "private", json!({"url": url}))).await;
    env.ready("Repository", "private").await;
    let ui = Ui::of(&env).await;
    let web = format!("/releases/{}/web", env.namespace);

    let editor = ui.get(&format!("{web}/values")).await;
    let form = [("basis", editor.field("basis")), ("version", ""), ("values", "greeting: Public")];
    let answers = [
        (ui.post(&format!("{web}/values/plan"), &form).await, "Public"),
        (ui.get(&web).await, "Say ***."),
        (ui.get(&format!("{web}/history")).await, "data.greeting"),
        (ui.get(&format!("{web}/rollback/1")).await, "data.greeting"),
        (ui.get(&format!("{web}/events")).await, "Upgrad"),
        (ui.get("/repositories").await, "private"),
        (ui.get(&format!("/repositories/{}/private", env.namespace)).await, "Synced"),
        (editor, "Secret login"),
    ];

    for (answer, expected) in answers {
        answer.assert_says(200, expected);
        assert!(SECRETS.iter().all(|secret| !answer.text.contains(secret)), "{answer:?}");
    }
}

#[tokio::test]
async fn nothing_is_done_to_a_release_that_has_moved_on_from_what_was_shown() {
    let env = TestEnv::shared().await;
    env.publish("greeter", "1.0.0", &FILES).await;
    for greeting in ["One", "Two"] {
        env.apply(greeter("web", &json!({"greeting": greeting}))).await;
        env.ready("Release", "web").await;
    }
    let ui = Ui::of(&env).await;
    let web = format!("/releases/{}/web", env.namespace);
    let editor = ui.get(&format!("{web}/values")).await;
    let rollback = ui.get(&format!("{web}/rollback/1")).await;
    let form = [("basis", editor.field("basis")), ("version", ""), ("values", "greeting: Three")];
    let plan = ui.post(&format!("{web}/values/plan"), &form).await;

    env.annotate("Release", "web", ROLLBACK, "1").await;

    ui.post(plan.address("?seen="), &form).await.assert_says(409, "Show the plan again");
    ui.post(rollback.address("?seen="), &[]).await.assert_says(409, "nothing was done");
    ui.shows(&format!("{web}/values"), "The release is rolled back to revision 1").await;

    env.annotate("Release", "web", SUSPEND, "true").await;
    let suspended = ui.shows(&web, "Its objects stay").await;
    env.annotate("Release", "web", SUSPEND, "false").await;
    ui.post(suspended.address("/delete"), &[]).await.assert_says(409, "nothing was done");
    let release = env.get("Release", "web").await;
    assert!(
        release["metadata"]["deletionTimestamp"].is_null() && release["spec"]["values"]["greeting"] == "Two"
    );
}

#[tokio::test]
async fn the_forms_keep_secrets_out_of_releases_and_repositories() {
    const SECRET: &str = "{apiVersion: v1, kind: Secret, metadata: {name: db}, \
                          stringData: {all: '{{ .Values.login }} {{ .Values.token }}'}}";
    let env = TestEnv::start().await;
    env.publish("greeter", "1.0.0", &[FILES[0], ("templates/secret.yaml", SECRET)]).await;
    env.wait("Repository", "charts", |repository| repository["status"]["catalogue"]["listed"] == true).await;
    let ui = Ui::of(&env).await;
    let install = format!("/catalogue/{}/{}/install", env.namespace, env.list("Chart", "").await[0].name());
    let path = format!("/releases/{}/web/values", env.namespace);
    let rendered = async || {
        env.ready("Release", "web").await;
        String::from_utf8(BASE64_STANDARD.decode(env.get("Secret", "db").await.text("/data/all")).unwrap())
            .unwrap()
    };

    let typed = "# Why.\ngreeting: Hi\nlogin: MARK-1\ntoken: MARK-2\n";
    let form = [("name", "web"), ("namespace", &env.namespace), ("version", "1.0.0"), ("values", typed)];
    let plan = ui.post(&format!("{install}/plan"), &form).await;
    plan.assert_says(200, "stored in a Secret");
    ui.post(&install, &form).await.assert_says(200, "Installing");
    assert_eq!(rendered().await, "MARK-1 MARK-2");
    assert_eq!(env.get("Release", "web").await["spec"]["values"], "# Why.\ngreeting: Hi\n");

    let editor = ui.get(&path).await;
    editor.assert_says(200, "login: stored(/login)");
    let secrets = ("secrets", "login: stored(/login)\ntoken: MARK-3\n");
    let form = [("basis", editor.field("basis")), ("version", "1.0.0"), ("values", "greeting: Ho"), secrets];
    ui.plan_and_apply(&path, &form).await.assert_says(200, "Applied");
    assert_eq!(rendered().await, "MARK-1 MARK-3");

    let url = env.charts().await.url().replace("://", "://ada:MARK-4@");
    let form = [("name", "private"), ("namespace", &env.namespace), ("url", &url)];
    ui.post("/repositories/new", &form).await.assert_says(200, "Added");
    ui.post("/repositories/new", &form).await.assert_says(409, "exists");

    let stored = [env.get("Release", "web").await, env.ready("Repository", "private").await];
    let shown = json!([plan.text, editor.text, stored]).to_string();
    assert!(!shown.contains("MARK"), "{shown}");
    let made = env.list("Secret", "windlass.dev/purpose").await;
    let owners: Vec<_> = made.iter().map(|secret| secret.text("/metadata/ownerReferences/0/name")).collect();
    assert_eq!(owners, ["private", ""]);
}
