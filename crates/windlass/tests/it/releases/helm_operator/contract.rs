//! Values, annotations and conditions, as operator-sdk has them.

use serde_json::json;
use windlass_api::Reason;
use windlass_cluster::Object;
use windlass_testkit::objects::{annotated, config_map, crd, deployment, hook, job, scripted, with};
use windlass_testkit::{FaultProxy, script};

use super::{FINALIZER, GROUP, Project, app, entry, instance, open_crd, sdk};
use crate::harness::{SANDBOX, eventually, new_namespace};

#[tokio::test]
async fn overrides_are_expanded_strings_and_whole_numbers_are_integers() {
    let mut project = Project::new().await;
    project.write("any/values.yaml", "fromFile: 10000000\n");
    let shown = "{{ .Values.fromFile }} {{ .Values.fromSpec }} {{ kindOf .Values.fromSpec }} {{ toJson .Values.image }}";
    project.write(
        "any/templates/page.yaml",
        &format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: page}}\ndata:\n  key: '{shown}'"),
    );
    let overrides = json!({"image.name": "${REGISTRY}/app", "image.tag": "{{ env \"TAG\" | upper }}", "image.ports": "{1,2}"});
    project.watch(&[with(
        entry("App"),
        json!({"overrideValues": overrides, "dryRunOption": "server", "unknown": 1}),
    )]);
    let start = |project: &mut Project, flags| {
        let mut command = project.command(SANDBOX.kubeconfig());
        command.envs([("REGISTRY", "mirror"), ("TAG", "v1")]);
        project.start_with(command, flags);
    };
    start(&mut project, &[]);

    project
        .install(instance(
            "App",
            "web",
            json!({"fromSpec": 10_000_000, "image": {"name": "mine", "pull": true}}),
        ))
        .await;

    let image = r#"{"name":"mirror/app","ports":["1","2"],"pull":true,"tag":"V1"}"#;
    assert_eq!(project.value_of("page").await, format!("1e+07 10000000 int64 {image}"));
    let last = r#"Chart value "image.tag" overridden to "V1" by operator's watches.yaml"#;
    project.newest_event(Reason::OverrideValuesInUse, |message| message == last).await;

    start(&mut project, &["--suppress-override-values"]);
    project.patch("App", "web", json!({"spec": {"fromSpec": 1}})).await;
    project.settled("App", "web", 2).await;
    project.newest_event(Reason::OverrideValuesInUse, |message| message.contains(r#"to "****""#)).await;
}

#[tokio::test]
async fn an_override_that_is_a_credential_or_from_the_environment_is_masked_in_events_status_and_errors() {
    const PASSWORD: &str = "correct-horse";
    let mut project = Project::new().await;
    let overrides = json!({"db.password": "tr0ub4dor", "login": "$LOGIN", "peers": "{a,{{ env \"PEER\" }}}", "proxy": "$PROXY"});
    project.watch(&[with(entry("App"), json!({"overrideValues": overrides}))]);
    let mut command = project.command(SANDBOX.kubeconfig());
    command.envs([("LOGIN", PASSWORD), ("PEER", "battery-staple"), ("PROXY", "quay.io/team/proxy:1")]);
    project.start_with(command, &[]);

    let shown = "x {{ .Values.login }} {{ last .Values.peers }} {{ .Values.db.password }}";
    let installed = project.install(app("web", &[config_map("page", shown)])).await;
    project.apply(app("web", &[config_map("page", "x{{ fail .Values.login }}")])).await;

    let failure = project.says("App", "web", "Irreconcilable", "ReconcileError").await;
    assert!(failure.contains("***"), "{failure}");
    assert_eq!(project.value_of("page").await, "x correct-horse battery-staple tr0ub4dor");
    assert!(installed.text("/status/deployedRelease/manifest").contains("x *** *** ***"), "{installed}");
    for text in [r#""login" overridden to "****""#, r#"to "quay.io/team/proxy:1""#] {
        eventually(async || {
            let events = project.list("Event", "").await;
            let is_there = events.iter().any(|event| event.text("/message").contains(text));
            is_there.then_some(()).ok_or(format!("no Event says {text}"))
        })
        .await;
    }
    let everything = format!("{failure} {} {}", json!(project.list("Event", "").await), project.log());
    for secret in [PASSWORD, "battery-staple", "tr0ub4dor"] {
        assert!(!everything.contains(secret), "{everything}");
    }
}

#[tokio::test]
async fn an_upgrade_keeps_what_others_added_unless_it_is_forced() {
    let project = Project::running().await;
    project.install(app("web", &[config_map("page", "1")])).await;
    project.patch("ConfigMap", "page", json!({"data": {"added": "by hand"}})).await;

    project.apply(app("web", &[config_map("page", "2")])).await;
    project.settled("App", "web", 2).await;
    assert_eq!(project.get("ConfigMap", "page").await["data"], json!({"key": "2", "added": "by hand"}));

    project.apply(annotated(app("web", &[config_map("page", "3")]), &sdk("upgrade-force"), "True")).await;
    project.settled("App", "web", 3).await;
    assert_eq!(project.get("ConfigMap", "page").await["data"], json!({"key": "3"}));
    project.logged("\"force\":true", 1).await;
}

#[tokio::test]
async fn a_field_of_the_old_manager_can_give_way_to_one_that_excludes_it() {
    let mut project = Project::new().await;
    let probed = |probe| {
        let mut workload = deployment("web", "app");
        workload["spec"]["template"]["spec"]["containers"][0]["livenessProbe"] = probe;
        app("web", &[workload])
    };
    let old = probed(json!({"tcpSocket": {"port": 80}}));
    project.helm_install("web", "any", &old["spec"]);
    project.start(&[]);
    project.install(old).await;

    project.apply(probed(json!({"exec": {"command": ["true"]}}))).await;

    project.settled("App", "web", 2).await;
}

#[tokio::test]
async fn an_upgrade_that_does_not_render_is_irreconcilable_until_it_is_reverted() {
    let project = Project::running().await;
    project.install(app("web", &[config_map("page", "1")])).await;

    project.apply(app("web", &[config_map("page", "{{ fail `no such size` }}")])).await;
    assert!(project.says("App", "web", "Irreconcilable", "ReconcileError").await.contains("no such size"));

    project.install(app("web", &[config_map("page", "1")])).await;
}

#[tokio::test]
async fn without_dependent_watches_drift_waits_for_the_next_reconcile() {
    let mut project = Project::new().await;
    project.watch(&[with(entry("App"), json!({"watchDependentResources": false, "reconcilePeriod": "1h"}))]);
    let proxy = project.start_behind_proxy();
    project
        .install(annotated(app("web", &[config_map("page", "1")]), &sdk("reconcile-period"), "100ms"))
        .await;

    project.patch("ConfigMap", "page", json!({"data": {"key": "by hand"}})).await;

    project.wait("ConfigMap", "page", |live| live["data"]["key"] == "1").await;
    assert!(!proxy.requests().iter().any(|request| request.path.ends_with("/configmaps")));
}

#[tokio::test]
async fn an_instance_that_was_deleted_before_the_swap_is_uninstalled_with_its_hooks() {
    let mut project = Project::new().await;
    let held = with(config_map("held", "1"), json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    let backup = hook(scripted(job("backup", "task"), script::EXIT_CODE, "3"), "pre-delete");
    let instances =
        [app("web", &[held, hook(config_map("clean-up", "1"), "post-delete")]), app("db", &[backup])];
    let edited = app("edited", &[config_map("page", "1"), hook(config_map("skipped", "1"), "pre-delete")]);
    for instance in instances.iter().chain([&edited]) {
        project.helm_install(instance.name(), "any", &instance["spec"]);
    }
    for instance in instances.into_iter().chain([app("edited", &[])]) {
        project.apply(with(instance.clone(), json!({"metadata": {"finalizers": [FINALIZER]}}))).await;
        project.delete("App", instance.name()).await;
    }

    project.start(&[]);

    project.gone("App", "web").await;
    project.gone("App", "edited").await;
    assert!(project.get("ConfigMap", "held").await.is_terminating(), "nothing asked to wait for it");
    assert!(project.find("ConfigMap", "page").await.is_none() && project.history("edited").await.is_empty());
    project.logged("Uninstalled release", 2).await;
    project.logged("the delete hooks of revision 1 were not run", 1).await;
    assert!(project.says("App", "db", "ReleaseFailed", "UninstallError").await.contains("status 3"));
}

#[tokio::test]
async fn a_crd_that_prunes_status_is_served_across_a_restart() {
    let mut project = Project::new().await;
    let mut crd = open_crd("Strict", "Namespaced");
    let schema = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
    let open = schema["spec"].clone();
    schema["status"] = json!({"type": "object", "properties": {"conditions": {"type": "array", "items": open}, "deployedRelease": open}});
    project.watch(&[entry("Strict")]);
    project.start(&[]);
    project.logged("waiting for the kind's CRD", 1).await;
    project.define(crd).await;
    let strict = |objects: &[_]| instance("Strict", "web", json!({"objects": objects}));
    project.apply(strict(&[config_map("first", "1")])).await;
    project.says("Strict", "web", "Deployed", "InstallSuccessful").await;

    project.kill();
    project.apply(strict(&[config_map("second", "1")])).await;
    project.start(&[]);

    project.says("Strict", "web", "Deployed", "UpgradeSuccessful").await;
    assert_eq!(project.managed("ConfigMap").await, ["second"]);
    project.remove("Strict", "web").await;
    assert!(project.managed("ConfigMap").await.is_empty());
}

#[tokio::test]
async fn a_list_of_namespaces_is_kept_to_and_release_secrets_are_never_read_across_the_cluster() {
    let mut project = Project::new().await;
    project.define(open_crd("Wide", "Namespaced")).await;
    project.watch(&[entry("Wide")]);
    let [second, third] = [new_namespace(SANDBOX.config()).await, new_namespace(SANDBOX.config()).await];
    let wide = instance("Wide", "web", json!({"objects": [config_map("page", "1")]}));
    for client in [&**project, &second, &third] {
        client.apply(wide.clone()).await;
    }
    let proxy = FaultProxy::start(&SANDBOX).unwrap();
    let start = |project: &mut Project, namespaces: &str| {
        let mut command = project.command(proxy.kubeconfig());
        command.env("WATCH_NAMESPACE", namespaces);
        project.start_with(command, &[]);
    };

    let two = format!("{}, {}", project.namespace, second.namespace);
    start(&mut project, &two);
    project.logged("Installed release", 2).await;
    assert!(
        !proxy.requests().iter().any(|request| request.is_watch() && !request.path.contains("/namespaces/"))
    );
    assert!(third.find("ConfigMap", "page").await.is_none());

    start(&mut project, "");
    let old = third.wait("ConfigMap", "page", |_| true).await;
    third.delete("ConfigMap", "page").await;
    third.wait("ConfigMap", "page", |live| live.uid() != old.uid()).await;
    assert!(!proxy.requests().iter().any(|request| request.path == "/api/v1/secrets"));
}

#[tokio::test]
async fn crds_and_hooks_are_annotated_too_and_an_unforced_rollback_keeps_what_others_added() {
    let mut project = Project::new().await;
    let brought = crd(GROUP, "Brought", &["v1"], &[]);
    project.write("any/crds/brought.yaml", &brought.to_string());
    project.start(&[]);
    let web = |objects: &[_]| annotated(app("web", objects), &sdk("rollback-force"), "false");
    let owner = project
        .install(web(&[config_map("page", "1"), hook(config_map("hooked", "1"), "post-install")]))
        .await;
    project.patch("ConfigMap", "page", json!({"data": {"added": "by hand"}})).await;

    project
        .apply(web(&[
            config_map("page", "2"),
            hook(scripted(job("check", "task"), script::EXIT_CODE, "1"), "post-upgrade"),
        ]))
        .await;

    project
        .wait("App", "web", |instance| {
            instance["status"]["conditions"].to_string().contains("was rolled back")
        })
        .await;
    assert_eq!(project.get("ConfigMap", "page").await["data"]["added"], "by hand");
    assert_eq!(project.get("ConfigMap", "hooked").await.text("/metadata/ownerReferences/0/uid"), owner.uid());
    project.remove("App", "web").await;
    let kept = project.get(brought.kind(), brought.name()).await;
    assert_eq!(kept.label(&sdk("chart")), Some("any"));
    assert_eq!(
        kept.annotation("operator-sdk/primary-resource"),
        Some(&*format!("{}/web", project.namespace))
    );
}
