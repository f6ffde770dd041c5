//! Hooks and chart tests.

use serde_json::json;
use windlass_api::Reason;
use windlass_api::annotations::{ROLLBACK, TEST};
use windlass_cluster::Object;
use windlass_sandbox::{FaultProxy, script};

use super::objects::*;
use super::steps::{condition, writes};
use crate::harness::{Lab, eventually};

/// What was written to pods and ConfigMaps, such as `+a` for an apply and `-a` for a deletion.
fn trace(proxy: &FaultProxy) -> String {
    let steps = writes(proxy).into_iter().filter_map(|request| {
        let (_, name) =
            request.path.split_once("/pods/").or_else(|| request.path.split_once("/configmaps/"))?;
        Some(format!("{}{name}", if request.method == "DELETE" { '-' } else { '+' }))
    });
    steps.collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn every_event_runs_its_hooks_at_its_moment() {
    let (lab, proxy) = Lab::behind_proxy(&[]).await;
    let events = ["install", "upgrade", "rollback", "delete"]
        .map(|it| [format!("pre-{it}"), format!("post-{it}")])
        .concat();
    let hooks: Vec<_> = events.iter().map(|event| hook(pod(event), event)).collect();
    let version = |value| manifests(&[&hooks[..], &[config_map("app", value)]].concat());

    lab.deploy("web", version("1")).await;
    lab.deploy("web", version("2")).await;
    lab.annotate("Release", "web", ROLLBACK, "1").await;
    lab.at_revision("web", 3).await;
    lab.uninstall("web").await;

    let expected = "+pre-install +app +post-install +pre-upgrade +app +post-upgrade \
                    +pre-rollback +app +post-rollback +pre-delete -app +post-delete";
    assert_eq!(trace(&proxy), expected);
}

#[tokio::test]
async fn hooks_go_by_weight_then_name_and_are_deleted_by_policy() {
    let (lab, proxy) = Lab::behind_proxy(&[]).await;
    let both =
        |object, weight| annotated(hook(object, "pre-install,pre-upgrade"), "helm.sh/hook-weight", weight);
    let hooks = [
        deleted_when(both(pod("a"), "10"), "hook-succeeded"),
        both(pod("c"), "9"),
        deleted_when(both(config_map("b", "1"), "9"), "hook-succeeded"),
        deleted_when(both(config_map("z", "1"), "-1"), "hook-failed"),
    ];

    lab.deploy("web", manifests(&hooks)).await;
    assert_eq!(trace(&proxy), "+z +b +c +a -a -b");

    lab.deploy("web", manifests(&[&hooks[..], &[config_map("app", "1")]].concat())).await;
    assert_eq!(trace(&proxy), "+z +b +c +a -a -b +z +b -c +c +a -a -b +app");

    let renamed = manifests(&[&hooks[..], &[config_map("next", "1")]].concat());
    lab.deploy("web", with(renamed, json!({"skipHooks": true}))).await;
    assert!(trace(&proxy).ends_with("+app +next -app"));
}

#[tokio::test]
async fn a_failed_hook_explains_itself_before_it_is_deleted() {
    let lab = Lab::start().await;
    let log = format!("{}relation \"orders\" already exists\x1b[2J", "noise\n".repeat(500));
    let migrate = scripted(scripted(job("migrate", "v1"), script::EXIT_CODE, "3"), script::LOG, &log);
    let objects = [deleted_when(hook(migrate, "pre-install"), "hook-failed"), config_map("app", "1")];

    let message =
        lab.refused("web", with(manifests(&objects), json!({"timeout": "10h"})), Reason::HookFailed).await;

    for part in [
        "pre-install hook: Job",
        "/migrate",
        "container \"main\" exited with status 3",
        r#"| relation "orders" already exists\u{1b}"#,
    ] {
        assert!(message.contains(part), "{message}");
    }
    assert!(message.lines().count() <= 20, "{message}");
    assert!(lab.find("Job", "migrate").await.is_none() && lab.find("ConfigMap", "app").await.is_none());
}

#[tokio::test]
async fn a_job_that_deletes_itself_still_gives_its_result() {
    let (lab, proxy) = Lab::behind_proxy(&[]).await;
    let fleeting = |code| {
        let job = with(
            scripted(job("migrate", "v1"), script::EXIT_CODE, code),
            json!({"spec": {"ttlSecondsAfterFinished": 0}}),
        );
        manifests(&[hook(job, "pre-install,pre-upgrade")])
    };

    lab.deploy("web", fleeting("0")).await;
    lab.gone("Job", "migrate").await;
    lab.refused("web", fleeting("1"), Reason::HookFailed).await;

    assert_eq!(
        writes(&proxy).iter().filter(|it| it.method == "PATCH" && it.path.ends_with("/jobs/migrate")).count(),
        2
    );
}

#[tokio::test]
async fn a_running_hook_finishes_before_a_correction_starts() {
    let lab = Lab::start().await;
    lab.deploy("web", manifests(&[config_map("app", "1")])).await;
    let migrate = scripted(hook(pod("migrate"), "pre-upgrade"), script::HOLD, "");
    lab.release("web", manifests(&[migrate, config_map("app", "2")])).await;
    lab.wait("Pod", "migrate", |pod| pod["status"]["phase"] == "Running").await;

    let message = lab.refused("web", manifests(&[config_map("app", "3")]), Reason::Upgrading).await;
    assert!(message.ends_with("/migrate is allowed to finish first"), "{message}");
    assert_eq!(lab.history("web").await, ["deployed", "pending-upgrade"]);

    lab.let_run("migrate").await;
    lab.at_revision("web", 3).await;
    assert_eq!(lab.get("Pod", "migrate").await["status"]["phase"], "Succeeded");
    assert_eq!(lab.value_of("app").await, "3");
}

#[tokio::test]
async fn a_hook_that_cannot_start_holds_up_no_correction() {
    let lab = Lab::start().await;
    let stuck = scripted(hook(pod("migrate"), "pre-install"), script::OUTCOME, "config-error");
    lab.release("web", with(manifests(&[stuck]), json!({"timeout": "10h"}))).await;
    lab.wait("Release", "web", |it| condition(it, "Ready").text("/message").contains("cannot start")).await;

    lab.deploy("web", manifests(&[])).await;

    lab.gone("Pod", "migrate").await;
}

#[tokio::test]
async fn a_hook_may_leave_its_name_to_be_generated() {
    let lab = Lab::start().await;
    let nameless =
        with(hook(pod("task"), "pre-install"), json!({"metadata": {"name": null, "generateName": "task-"}}));

    lab.deploy("web", manifests(&[nameless])).await;

    assert!(lab.pod_of("task").await.name().starts_with("task-"));
}

#[tokio::test]
async fn tests_run_once_for_each_request_and_change_nothing_else() {
    let lab = Lab::start().await;
    let testing = |code| manifests(&[scripted(hook(pod("check"), "test"), script::EXIT_CODE, code)]);
    lab.deploy("web", testing("0")).await;
    assert!(lab.find("Pod", "check").await.is_none());

    lab.annotate("Release", "web", TEST, "now").await;
    let release = lab.wait("Release", "web", |it| condition(it, "Tested")["status"] == "True").await;
    assert_eq!(condition(&release, "Tested")["message"], "1 test passed");

    assert!(condition(&lab.deploy("web", testing("2")).await, "Tested").is_null());
    lab.annotate("Release", "web", TEST, "again").await;
    assert!(lab.event(Reason::TestsFailed).await.contains("exited with status 2"));
    assert_eq!(condition(&lab.ready("Release", "web").await, "Tested")["reason"], "TestsFailed");
    assert_eq!(lab.history("web").await, ["superseded", "deployed"]);
}

#[tokio::test]
async fn a_failed_delete_hook_stops_the_uninstall_until_it_is_skipped() {
    let lab = Lab::start_with(&["--max-backoff", "1s"]).await;
    let backup = scripted(hook(pod("backup"), "pre-delete"), script::EXIT_CODE, "1");
    lab.deploy("db", manifests(&[backup, config_map("data", "1")])).await;

    lab.delete("Release", "db").await;

    assert!(lab.reason("Release", "db", Reason::HookFailed).await.ends_with("set skipHooks"));
    let first = lab.wait("Pod", "backup", |_| true).await;
    lab.wait("Pod", "backup", |again| again.uid() != first.uid()).await;
    assert_eq!(lab.managed("ConfigMap").await, ["data"]);

    lab.patch("Release", "db", json!({"spec": {"skipHooks": true}})).await;
    lab.gone("Release", "db").await;
    assert!(lab.managed("ConfigMap").await.is_empty());
}

#[tokio::test]
async fn a_hook_does_not_replace_a_strangers_object() {
    let lab = Lab::start().await;
    lab.apply(config_map("a", "by hand")).await;

    lab.refused("web", manifests(&[hook(config_map("a", "1"), "pre-install")]), Reason::OwnershipConflict)
        .await;

    assert_eq!(lab.value_of("a").await, "by hand");
}

#[tokio::test]
async fn a_jobs_second_pod_is_allowed_to_finish_too() {
    let lab = Lab::start().await;
    let migrate = scripted(scripted(job("migrate", "v1"), script::EXIT_CODE, "1"), script::HOLD, "");
    lab.release(
        "web",
        manifests(&[hook(with(migrate, json!({"spec": {"backoffLimit": 1}})), "pre-install")]),
    )
    .await;
    lab.let_run("migrate").await;
    eventually(async || {
        let mut phases: Vec<_> =
            lab.list("Pod", "").await.iter().map(|pod| pod.text("/status/phase").to_owned()).collect();
        phases.sort();
        (phases == ["Failed", "Running"]).then_some(()).ok_or(format!("{phases:?}"))
    })
    .await;

    let message = lab.refused("web", manifests(&[]), Reason::Installing).await;

    assert!(message.ends_with("is allowed to finish first"), "{message}");
}
