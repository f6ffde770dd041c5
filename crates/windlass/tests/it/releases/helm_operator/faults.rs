//! One test for each known bug of operator-sdk's Helm operator.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_cluster::Object;
use windlass_testkit::objects::{
    annotated, claim, config_map, deployment, hook, job, object, release_secret_name, revealed, scripted,
    secret, with,
};
use windlass_testkit::{ProxyAction, script};

use super::{FINALIZER, GROUP, Project, app, entry, instance, open_crd, sdk};
use crate::harness::eventually;
use crate::releases::steps::{condition, writes};

fn cluster_role(name: &str) -> Value {
    object("rbac.authorization.k8s.io/v1", "ClusterRole", name, json!({}))
}

fn failing(events: &str, log: &str) -> Value {
    let job = scripted(job(events, "task"), script::EXIT_CODE, "3");
    hook(scripted(job, script::LOG, log), events)
}

#[tokio::test]
async fn objects_are_annotated_and_watched_whether_or_not_they_can_have_an_owner() {
    let project = Project::running().await;
    let role = &project.namespace;
    let kept = annotated(config_map("kept", "1"), "helm.sh/resource-policy", "keep");
    let owner = project.install(app("web", &[kept, config_map("owned", "1"), cluster_role(role)])).await;

    for (kind, name) in [("ConfigMap", "kept"), ("ConfigMap", "owned"), ("ClusterRole", role)] {
        let old = project.get(kind, name).await;
        project.delete(kind, name).await;
        let new = project.wait(kind, name, |live| live.uid() != old.uid()).await;

        assert_eq!(new.label(&sdk("chart")), Some("any"));
        let marks = ["", "-type"].map(|end| new.annotation(&format!("operator-sdk/primary-resource{end}")));
        if name == "owned" {
            let reference =
                json!({"apiVersion": owner["apiVersion"], "kind": "App", "name": "web", "uid": owner.uid()});
            let reference = with(reference, json!({"controller": true, "blockOwnerDeletion": true}));
            assert_eq!((&new["metadata"]["ownerReferences"], marks), (&json!([reference]), [None; 2]));
        } else {
            assert_eq!(marks, [Some(&*format!("{}/web", project.namespace)), Some(&*format!("App.{GROUP}"))]);
            assert!(new.items("/metadata/ownerReferences").is_empty());
        }
    }
    let secret = project.get("Secret", &release_secret_name("web", 1)).await;
    assert_eq!(secret.text("/metadata/ownerReferences/0/uid"), owner.uid());
    assert!(!project.stored_release("web", 1).await.text("/manifest").contains("operator"));

    project.remove("App", "web").await;
    assert_eq!(project.managed("ConfigMap").await, ["kept"]);
    assert!(project.find("ClusterRole", role).await.is_none());
}

#[tokio::test]
async fn a_deletion_in_mid_install_leaves_no_cluster_scoped_object() {
    let mut project = Project::new().await;
    let proxy = project.start_behind_proxy();
    proxy.set_rule(|request| {
        if request.is_write() && request.path.contains("/clusterroles/") {
            ProxyAction::ForwardUnanswered
        } else {
            ProxyAction::Forward
        }
    });
    project.apply(app("web", &[cluster_role(&project.namespace)])).await;
    proxy.stalled().await;
    project.kill();
    project.wait("ClusterRole", &project.namespace, |_| true).await;

    project.delete("App", "web").await;
    project.start(&[]);

    project.gone("App", "web").await;
    assert!(project.find("ClusterRole", &project.namespace).await.is_none());
}

#[tokio::test]
async fn odd_instances_get_a_status_and_can_always_be_deleted() {
    let mut project = Project::new().await;
    project.write("other/Chart.yaml", "apiVersion: v2\nname: other\nversion: 1.0.0\n");
    project.write("other/templates/all.yaml", &config_map("theirs", "1").to_string());
    project.helm_install("taken", "other", &json!({}));
    let long = "x".repeat(64);
    project.start(&[]);

    project.install(with(app("bare", &[]), json!({"spec": null}))).await;
    project.apply(app("taken", &[config_map("ours", "1")])).await;
    project.apply(annotated(app("timed", &[]), &sdk("reconcile-period"), "daily")).await;
    project.apply(app(&long, &[])).await;

    assert_eq!(
        project.says("App", "taken", "Irreconcilable", "ReconcileError").await,
        r#"duplicate release name: found existing release with name "taken" for chart "other""#
    );
    assert!(project.says("App", "timed", "Irreconcilable", "ReconcileError").await.contains("\"daily\""));
    assert!(project.says("App", &long, "ReleaseFailed", "InstallError").await.contains("53 characters"));
    for name in ["bare", "taken", "timed", &long] {
        project.remove("App", name).await;
    }
    assert_eq!(project.managed("ConfigMap").await, ["theirs"]);
    assert_eq!(project.history("taken").await, ["deployed"]);
}

#[tokio::test]
async fn two_kinds_with_one_chart_do_not_fight_over_a_release() {
    let mut project = Project::new().await;
    project.define(open_crd("Twin", "Namespaced")).await;
    project.watch(&[entry("App"), entry("Twin")]);
    let twin = |name| instance("Twin", name, json!({"objects": [config_map(name, "twin")]}));
    // operator-sdk leaves a release with an owner reference, and with none of our annotations.
    project.helm_install("old", "any", &json!({"objects": [config_map("old", "first")]}));
    let owner = project.apply(deployment("owner", "app")).await;
    let reference = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "owner", "uid": owner.uid(), "controller": true});
    project
        .patch(
            "Secret",
            &release_secret_name("old", 1),
            json!({"metadata": {"ownerReferences": [reference]}}),
        )
        .await;
    project.start(&[]);
    project.install(app("new", &[config_map("new", "first")])).await;

    for name in ["new", "old"] {
        project.apply(twin(name)).await;
        let message = project.says("Twin", name, "Irreconcilable", "ReconcileError").await;
        project.remove("Twin", name).await;

        assert!(message.starts_with("duplicate release name"), "{message}");
        assert_eq!(project.value_of(name).await, "first");
        assert_eq!(project.history(name).await, ["deployed"]);
    }
}

#[tokio::test]
async fn a_failed_upgrade_and_its_failed_rollback_both_give_their_cause() {
    let project = Project::running().await;
    let base = [config_map("page", "1"), failing("post-rollback", "no way back")];
    project.install(app("web", &base)).await;

    project.apply(app("web", &[with(config_map("page", "2"), json!({"data": {"not a key": ""}}))])).await;
    assert!(project.says("App", "web", "ReleaseFailed", "UpgradeError").await.contains("not a key"));
    assert_eq!(project.history("web").await, ["deployed"], "what made no revision needs no rollback");

    project.apply(app("web", &[config_map("page", "2"), failing("pre-upgrade", "table exists")])).await;
    let tells_both = |instance: &Value| {
        ["table exists", "no way back"]
            .iter()
            .all(|cause| condition(instance, "ReleaseFailed").text("/message").contains(cause))
    };
    project.wait("App", "web", tells_both).await;
}

#[tokio::test]
async fn a_failed_install_is_removed_and_keeps_its_back_off_until_the_inputs_change() {
    let mut project = Project::new().await;
    let proxy = project.start_behind_proxy();
    let started = std::time::Instant::now();
    project.apply(app("web", &[config_map("page", "1"), failing("post-install", "no database")])).await;
    assert!(project.says("App", "web", "ReleaseFailed", "InstallError").await.contains("no database"));
    assert!(project.history("web").await.is_empty() && project.managed("ConfigMap").await.is_empty());

    for count in 0..3 {
        let passes = project.log().matches("Release failed").count();
        project.annotate("App", "web", "poke", &count.to_string()).await;
        project.logged("Release failed", passes + 1).await;
    }

    let runs = || {
        writes(&proxy)
            .iter()
            .filter(|request| request.method == "PATCH" && request.path.ends_with("/jobs/post-install"))
            .count()
    };
    assert!(runs() == 1 || started.elapsed().as_secs() >= 15, "it ran again within its first pause");
    eventually(async || (runs() > 1).then_some(()).ok_or("it is not tried again".into())).await;
    project
        .wait("App", "web", |instance| {
            instance["status"]["windlass"]["failure"]["attempts"].as_u64() > Some(1)
        })
        .await;
    project.install(app("web", &[config_map("page", "1")])).await;
}

#[tokio::test]
async fn random_output_makes_no_upgrade_and_a_change_to_a_hook_alone_does() {
    let mut project = Project::new().await;
    let random = "{{ randAlphaNum 16 }} {{ (genCA `ca` 1).Cert | sha1sum }} {{ now.UnixNano }} {{ .Release.Revision }}";
    let pods = scripted(deployment("web", "app"), "rolled", "{{ randAlphaNum 8 }}");
    let objects =
        [with(secret("login", "key", ""), json!({"stringData": {"key": "{{ include `random` . }}"}})), pods];
    project.write("any/templates/_random.tpl", &format!("{{{{ define `random` }}}}{random}{{{{ end }}}}"));
    project.helm_install("web", "any", &json!({"objects": objects}));
    let password = revealed(&project.get("Secret", "login").await, "key");
    project.apply(app("web", &objects)).await;

    for passes in [50, 100] {
        project.start(&["--reconcile-period=10ms"]);
        project
            .logged(
                "Reconciled release",
                project.log().matches("Reconciled release").count().max(passes - 50) + 50,
            )
            .await;
    }
    project.delete("Secret", "login").await;

    assert_eq!(revealed(&project.wait("Secret", "login", |_| true).await, "key"), password);
    project.settled("App", "web", 1).await;
    let is_seen =
        |instance: &Value| instance["status"]["observedGeneration"] == instance["metadata"]["generation"];
    project.wait("Deployment", "web", is_seen).await;
    assert_eq!(project.list("ReplicaSet", "").await.len(), 1);

    project.write("any/templates/hook.yaml", &hook(config_map("hooked", "1"), "post-upgrade").to_string());
    project.start(&[]);
    project.settled("App", "web", 2).await;
    project.get("ConfigMap", "hooked").await;
}

#[tokio::test]
async fn a_chart_that_changed_without_a_new_version_is_upgraded_rather_than_adopted() {
    let mut project = Project::new().await;
    project.write("any/templates/page.yaml", &config_map("page", "old").to_string());
    project.helm_install("web", "any", &json!({"objects": []}));
    project.write("any/templates/page.yaml", &config_map("page", "new").to_string());
    project.apply(app("web", &[])).await;

    project.start(&[]);

    project.settled("App", "web", 2).await;
    assert_eq!(project.value_of("page").await, "new");
}

#[tokio::test]
async fn an_emptied_spec_brings_back_the_charts_defaults() {
    let project = Project::running().await;
    project.install(app("web", &[config_map("page", "1")])).await;

    project.patch("App", "web", json!({"spec": {"objects": null}})).await;

    project.settled("App", "web", 2).await;
    assert!(project.managed("ConfigMap").await.is_empty());
}

#[tokio::test]
async fn a_revision_that_helm_is_working_on_is_left_alone() {
    let mut project = Project::new().await;
    project.helm_install("web", "any", &json!({"objects": [config_map("page", "1")]}));
    project.rewrite_release_secret("web", 1, json!({"info": {"status": "pending-install"}})).await;
    project.apply(app("web", &[config_map("page", "2")])).await;
    project.start(&[]);

    project.logged("another writer is at work on revision 1", 1).await;
    assert_eq!(project.history("web").await, ["pending-install"]);
    assert_eq!(project.value_of("page").await, "1");

    project.rewrite_release_secret("web", 1, json!({"info": {"status": "deployed"}})).await;
    project.settled("App", "web", 2).await;
}

#[tokio::test]
async fn a_stuck_hook_holds_no_worker_and_is_waited_for_only_so_long() {
    let mut project = Project::new().await;
    project.start(&["--max-concurrent-reconciles=1", "--hook-timeout=5s"]);
    let stuck = hook(scripted(job("stuck", "task"), script::HOLD, "true"), "pre-install");
    project.apply(app("slow", &[stuck])).await;
    project.pod_of("stuck").await;

    project.install(app("quick", &[config_map("page", "1")])).await;

    assert!(project.says("App", "slow", "ReleaseFailed", "InstallError").await.contains("waited 5s"));
}

#[tokio::test]
async fn status_and_log_show_no_secret_and_a_bounded_manifest_still_uninstalls_in_full() {
    let mut project = Project::new().await;
    project.write("any/templates/NOTES.txt", "log in with {{ .Values.password }} or {{ (lookup `v1` `Secret` .Release.Namespace `given`).data.key | b64dec }}");
    project.apply(secret("given", "key", "third-horse")).await;
    let big = config_map("big", "{{ repeat 300000 `x` }}");
    let held = with(deployment("held", "app"), json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    let objects = [
        secret("login", "key", "{{ .Values.password }}"),
        secret("pin", "key", "{{ .Values.pin }}"),
        big,
        held,
    ];
    let web = |password| with(app("web", &objects), json!({"spec": {"password": password, "pin": "q7z"}}));
    project.start(&[]);

    project.install(annotated(web("first-horse"), &sdk("uninstall-wait"), "true")).await;
    project.patch("App", "web", json!({"spec": web("second-horse")["spec"]})).await;
    let status = project.settled("App", "web", 2).await["status"].to_string();
    project.delete("App", "web").await;

    assert_eq!(
        project.says("App", "web", "Deployed", "UninstallSuccessful").await,
        "Waiting until all resources are deleted."
    );
    project.wait("Deployment", "held", Object::is_terminating).await;
    assert_eq!(project.get("App", "web").await.text("/status/deployedRelease/name"), "web");
    project.patch("Deployment", "held", json!({"metadata": {"finalizers": null}})).await;
    project.gone("App", "web").await;
    project.logged("Uninstalled release", 1).await;
    assert!(
        status.contains("kind: Secret")
            && status.contains("log in with *** or ***")
            && status.len() < 100_000
    );
    assert!(project.log().contains("Config values"));
    for secret in ["-horse", "q7z", "Zmlyc3QtaG9yc2"] {
        assert!(!status.contains(secret) && !project.log().contains(secret), "{secret}");
    }
}

#[tokio::test]
async fn others_owner_references_status_fields_and_finalizers_survive_a_conflict() {
    let mut project = Project::new().await;
    let parent = project.apply(config_map("parent", "1")).await;
    let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "parent", "uid": parent.uid()});
    let child = with(config_map("child", "1"), json!({"metadata": {"ownerReferences": [reference]}}));
    project
        .apply(with(app("web", &[child]), json!({"metadata": {"finalizers": ["example.com/other"]}})))
        .await;
    let address = project.address("App", "web").await;
    let theirs = json!({"status": {"conditions": [{"type": "Backup", "status": "True"}]}});
    project.client.patch_status(&address, &theirs, "other").await.unwrap();
    project.start(&[]);

    let mut written = 0;
    eventually(async || {
        written += 1;
        let live = project
            .client
            .patch_status(&address, &json!({"status": {"count": written}}), "other")
            .await
            .unwrap();
        live["status"].get("deployedRelease").map(drop).ok_or("it is not deployed".to_owned())
    })
    .await;

    let status = &project.settled("App", "web", 1).await["status"];
    assert_eq!((&status["count"], status.text("/conditions/0/type")), (&json!(written), "Backup"));
    assert_eq!(project.get("ConfigMap", "child").await.items("/metadata/ownerReferences").len(), 2);
    project.delete("App", "web").await;
    let left = project
        .wait("App", "web", |instance| instance["metadata"]["finalizers"] == json!(["example.com/other"]))
        .await;
    assert_eq!(condition(&left, "Deployed")["status"], "False");
    assert_eq!(left["status"].get("deployedRelease"), None);
}

#[tokio::test]
async fn a_forced_rollback_replaces_what_it_can_and_patches_a_bound_claim() {
    let project = Project::running().await;
    let objects =
        |version| [config_map("page", version), annotated(claim("data", "standard"), "version", version)];
    project.install(app("web", &objects("1"))).await;
    project.wait("PersistentVolumeClaim", "data", |live| live["status"]["phase"] == "Bound").await;
    project.patch("ConfigMap", "page", json!({"data": {"added": "by hand"}})).await;

    project.apply(app("web", &[&objects("2")[..], &[failing("post-upgrade", "no")]].concat())).await;

    project
        .wait("App", "web", |instance| {
            condition(instance, "ReleaseFailed").text("/message").contains("was rolled back")
        })
        .await;
    assert_eq!(project.get("ConfigMap", "page").await["data"], json!({"key": "1"}));
    assert_eq!(project.get("PersistentVolumeClaim", "data").await.annotation("version"), Some("1"));
}

#[tokio::test]
async fn a_cluster_scoped_instance_has_its_release_in_the_configured_namespace() {
    let mut project = Project::new().await;
    project.define(open_crd("Global", "Cluster")).await;
    project.watch(&[entry("Global")]);
    let name = project.namespace.clone();
    project.start(&["--release-namespace", &name]);

    let owner = project
        .install(instance(
            "Global",
            "all",
            json!({"objects": [config_map("page", "1"), cluster_role(&name)]}),
        ))
        .await;

    for (kind, name) in
        [("ConfigMap", "page"), ("ClusterRole", &name), ("Secret", &release_secret_name("all", 1))]
    {
        assert_eq!(project.get(kind, name).await.text("/metadata/ownerReferences/0/uid"), owner.uid());
    }
    project.remove("Global", "all").await;
}

#[tokio::test]
async fn an_instance_that_leaves_the_selector_keeps_its_release_and_is_told() {
    let mut project = Project::new().await;
    project.watch(&[with(entry("App"), json!({"selector": {"matchLabels": {"tier": "gold"}}}))]);
    project.start(&[]);
    let tier = |tier| json!({"metadata": {"labels": {"tier": tier}}});
    project.apply(app("other", &[])).await;
    project.install(with(app("web", &[config_map("page", "1")]), tier("gold"))).await;

    project.patch("App", "web", tier("tin")).await;

    assert!(project.event(Reason::Deselected).await.contains("tier in (gold)"));
    assert_eq!(project.value_of("page").await, "1");
    assert_eq!(project.get("App", "web").await["metadata"]["finalizers"], json!([FINALIZER]));
    assert_eq!(project.get("App", "other").await.get("status"), None);
}
