//! `deploy` keeps secrets out of Releases and Repositories, and no command prints one.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_cluster::Object;
use windlass_testkit::tools;

use super::{Shell, config_map};
use crate::harness::{TestEnv, resource};

/// Every secret in these tests has this in it.
const MARK: &str = "MARK";
const OURS: &str = "windlass.dev/purpose";
const TEMPLATE: &str = r#"
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
data: {conf: {{ printf "login %v\nseed %v\n%v" .Values.login .Values.seed .Values.file | b64enc }}}
---
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}-hook, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}
stringData: {digest: {{ toString .Values.hashed | sha256sum }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data: {all: {{ omit .Values "hashed" | toJson | quote }}}
{{ if .Values.broken }}{{ fail (print "no use for " .Values.auth.password " " .Values.login) }}{{ end }}
"#;

/// A shell whose folder has the chart `./db`.
fn with_chart(env: &TestEnv<'_>) -> Shell {
    let shell = Shell::of(env);
    shell.write_text("db/Chart.yaml", "apiVersion: v2\nname: db\nversion: 1.0.0\n");
    shell.write_text("db/templates/all.yaml", TEMPLATE);
    shell
}

/// The values that the chart got.
async fn rendered(env: &TestEnv<'_>) -> Value {
    serde_json::from_str(env.get("ConfigMap", "db").await.text("/data/all")).unwrap()
}

async fn assert_none_is_shown(env: &TestEnv<'_>, shell: &Shell) {
    let printed = shell.transcript();
    let printed: Vec<_> = printed.lines().filter(|line| !line.starts_with("$ ")).collect();
    let stored =
        [env.list("Release", "").await, env.list("Repository", "").await, env.list("Event", "").await];
    let shown = json!([printed, stored, env.operator.log()]);
    assert!(!shown.to_string().contains(MARK), "{shown:#}");
}

#[tokio::test]
async fn secrets_from_every_flag_go_in_a_secret_and_the_rest_stays_readable() {
    let env = TestEnv::shared().await;
    let mut shell = with_chart(&env);
    let readable = json!({
        "auth": {"existingSecret": "other", "passwordKey": "key", "usePassword": true, "token": ""}, "replicas": 1,
    });
    let variables = json!([{"name": "LEVEL", "value": "verbose-level"}, {"name": "DB_PASSWORD", "value": "MARK-in-list"}]);
    shell.write(
        "values.yaml",
        &[readable.clone(), json!({"env": variables, "url": "db://ada:MARK-in-url@db"})],
    );
    shell.write_text("file.txt", "MARK-line-one\nMARK-line-two\n");
    let line = "windlass deploy db ./db -f values.yaml --set auth.password=MARK-key,seed=987654321 \
                --set-string login=MARK-login --set-file file=file.txt --set-json 'hashed=\"MARK-hashed\"'";

    let plan = shell.run(&format!("{line} --dry-run"));
    shell.run(&format!("{line} --dry-run -o yaml"));
    assert!(plan.contains("verbose-level") && !plan.contains("987654321"), "{plan}");
    assert!(env.list("Secret", OURS).await.is_empty());
    shell.run(&format!("{line} -o yaml"));

    assert_eq!(env.ready("Release", "db").await["spec"]["values"], readable);
    let mut expected = readable;
    let secrets = json!({
        "auth": {"password": "MARK-key"}, "seed": 987_654_321, "login": "MARK-login", "env": variables,
        "file": "MARK-line-one\nMARK-line-two\n", "url": "db://ada:MARK-in-url@db",
    });
    json_patch::merge(&mut expected, &secrets);
    assert_eq!(rendered(&env).await, expected);
    assert_none_is_shown(&env, &shell).await;
}

#[tokio::test]
async fn stored_secrets_are_kept_changed_and_dropped_as_other_values_are() {
    let env = TestEnv::shared().await;
    let mut shell = with_chart(&env);
    let earlier = json!({"values.yaml": "{login: MARK-earlier, region: east}"});
    env.apply(
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "own"}, "stringData": earlier}),
    )
    .await;
    shell.run("windlass deploy db ./db --set auth.password=MARK-1,login=MARK-2,replicas=1");

    let again = shell.run("windlass deploy db ./db");
    assert!(again.contains("unchanged") && !again.contains("created"), "{again}");
    shell.run("windlass deploy db ./db --reuse-values --set auth.password=MARK-3 --values-from-secret own");
    let expected =
        json!({"auth": {"password": "MARK-3"}, "login": "MARK-2", "replicas": 1, "region": "east"});
    assert_eq!(rendered(&env).await, expected);
    shell.run("windlass diff db");
    shell.run("windlass deploy db ./db --reuse-values --set auth.password=null");
    assert_eq!(rendered(&env).await["auth"]["password"], Value::Null);
    assert_eq!(rendered(&env).await["login"], "MARK-2");
    assert_eq!(env.list("Secret", OURS).await.len(), 1);

    shell.run("windlass deploy db ./db --set replicas=2");
    assert_eq!(rendered(&env).await, json!({"login": "MARK-earlier", "replicas": 2, "region": "east"}));
    assert!(env.list("Secret", OURS).await.is_empty());
    assert_none_is_shown(&env, &shell).await;
}

#[tokio::test]
async fn the_secret_goes_only_with_an_uninstall_and_cannot_be_lost_or_replaced_unnoticed() {
    let env = TestEnv::shared().await;
    let mut shell = with_chart(&env);
    let name = async || env.list("Secret", OURS).await[0].name().to_owned();
    shell.run("windlass deploy db ./db --set login=MARK-1");

    // Whoever may write Secrets must not get to choose what is rendered as the Release's requester.
    let mut forged = env.get("Secret", &name().await).await;
    env.delete("Secret", forged.name()).await;
    assert!(shell.run("windlass deploy db ./db").contains("is gone"));
    forged["metadata"] = json!({"name": forged.name(), "labels": forged["metadata"]["labels"]});
    forged["data"]["values.yaml"] = json!("bG9naW46IGZvcmdlZA==");
    env.apply(forged).await;
    env.reason("Release", "db", Reason::DigestMismatch).await;
    assert!(shell.run("windlass deploy db ./db").contains("was replaced"));
    assert_eq!(rendered(&env).await["login"], "MARK-1");

    shell.quietly("windlass deploy db ./db --set login=MARK-2");
    let last = name().await;
    let spec = env.get("Release", "db").await["spec"].clone();
    shell.quietly("windlass delete db --orphan --yes");
    env.apply(resource("Release", "db", spec)).await;
    env.ready("Release", "db").await;
    shell.quietly("windlass delete db --yes");
    env.gone("Secret", &last).await;
}

#[tokio::test]
async fn a_changed_secret_waits_for_approval_and_leaves_kubectls_copy() {
    let env = TestEnv::shared().await;
    let mut shell = with_chart(&env);
    let values = json!({"login": "MARK-1", "replicas": 1});
    shell.write("db.yaml", &[resource("Release", "db", json!({"package": "db-1.0.0", "values": values}))]);
    shell.quietly(&format!("windlass push ./db && {} apply -f db.yaml", tools::kubectl().unwrap().display()));
    env.ready("Release", "db").await;
    env.patch("Release", "db", json!({"spec": {"approval": "Manual"}})).await;

    shell.run("windlass deploy db ./db");
    assert_eq!(env.ready("Release", "db").await["status"]["deployed"]["revision"], 1);
    shell.run("windlass deploy db ./db --reuse-values --set login=MARK-2 --no-wait");

    env.reason("Release", "db", Reason::AwaitingApproval).await;
    assert_eq!(rendered(&env).await, values);
    shell.run("windlass approve db --yes");
    assert_eq!(rendered(&env).await["login"], "MARK-2");
    assert_none_is_shown(&env, &shell).await;
}

#[tokio::test]
async fn values_that_cannot_be_checked_are_kept_in_the_secret_until_they_can() {
    let env = TestEnv::shared().await;
    let mut shell = with_chart(&env);

    let refused = shell.run("windlass deploy db ./db --set broken=true,auth.password=MARK-1");
    assert!(refused.contains("no use for ***"), "{refused}");
    shell.quietly("windlass push ./db");
    let failed =
        shell.run("cd / && windlass deploy db db --set broken=true,auth.password=MARK-1,login=MARK-2,tag=v1");
    assert!(failed.contains("cannot be rendered from here") && failed.contains("no use for ***"), "{failed}");
    assert_none_is_shown(&env, &shell).await;

    shell.run("windlass deploy db ./db --reuse-values --set broken=false");
    assert_eq!(env.ready("Release", "db").await["spec"]["values"], json!({"broken": false, "tag": "v1"}));
    shell.write_text("slip.yaml", "password: MARK-3: x\n");
    assert!(shell.run("windlass deploy db ./db -f slip.yaml").contains("slip.yaml:1"));
    assert!(shell.run("windlass deploy db ./db --set password=one,MARK-4").contains("comma"));
    assert_none_is_shown(&env, &shell).await;
}

#[tokio::test]
async fn a_plan_masks_secrets_in_a_spec_a_config_map_a_group_and_a_url() {
    let env = TestEnv::shared().await;
    let mut shell = with_chart(&env);
    let files = |number: u8| {
        let values = json!({"login": format!("MARK-login-{number}"), "tag": format!("readable-{number}")});
        let sources = json!([{"kind": "ConfigMap", "name": "values"}]);
        let variables = json!([
            {"name": "DB_PASSWORD", "value": format!("MARK-{number}")}, {"name": "PIN", "value": format!("Z{number}")},
        ]);
        [
            config_map(
                "values",
                "values.yaml",
                &format!("auth:\n  token: MARK-{number}\nfile: MARK-file-{number}\n"),
            ),
            resource(
                "Release",
                "db",
                json!({"package": "db-1.0.0", "values": values, "valuesFrom": sources}),
            ),
            resource("ServiceGroup", "app", json!({"services": [{"image": "web:1", "env": variables}]})),
            resource(
                "Repository",
                "private",
                json!({"url": format!("http://ada:it's-MARK-{number}@127.0.0.1:1")}),
            ),
        ]
    };
    shell.write("old.yaml", &files(1)[..3]);
    shell.write("new.yaml", &files(2));
    shell.quietly("windlass push ./db");

    let offline = "windlass plan --offline --base old.yaml -f new.yaml --chart db --base-chart db";
    let first = shell.run("windlass plan -f new.yaml");
    shell.quietly("windlass apply -f old.yaml");
    for plan in [first, shell.run("windlass plan -f new.yaml"), shell.run(offline)] {
        assert!(plan.contains("readable-2") && plan.contains("DB_PASSWORD"), "{plan}");
        assert!([MARK, "Z1", "Z2"].iter().all(|secret| !plan.contains(secret)), "{plan}");
    }
}

#[tokio::test]
async fn the_credentials_in_a_repositorys_address_go_in_a_secret() {
    let env = TestEnv::shared().await;
    let mut shell = Shell::of(&env);
    let server = env.charts().await;
    server.add(shell.pack("1.0.0")).unwrap();
    let url = |password: &str| server.url().replace("://", &format!("://ada:{password}@"));

    for password in ["MARK-1", "MARK-1", "MARK%402"] {
        shell.run(&format!("windlass deploy web store --repo {} --dry-run", url(password)));
        shell.quietly(&format!("windlass deploy web store --repo {}", url(password)));
    }

    let [secret] = &env.list("Secret", OURS).await[..] else { panic!("there is not one Secret") };
    let [repository] = &env.list("Repository", "").await[..] else { panic!("there is not one Repository") };
    assert_eq!(
        repository["spec"],
        json!({"url": server.url(), "interval": "10m", "secretRef": {"name": secret.name()}})
    );
    assert_eq!(secret["data"]["password"], "TUFSS0Ay");
    assert_eq!(secret.text("/metadata/ownerReferences/0/uid"), repository.uid());
    assert!(server.requests().iter().all(|request| request.header("authorization").is_some()));
    assert_none_is_shown(&env, &shell).await;
}
