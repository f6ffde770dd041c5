//! Hooks: when they run, how they fail, and what waits for them.

use serde_json::json;
use windlass_api::Reason;
use windlass_cluster::Object;
use windlass_testkit::objects::*;
use windlass_testkit::{FaultProxy, eventually, script};

use crate::harness::{Lab, writes};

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
    let (lab, proxy) = Lab::behind_proxy().await;
    let mut web = lab.release("web");
    let events = ["install", "upgrade", "rollback", "delete"]
        .map(|operation| [format!("pre-{operation}"), format!("post-{operation}")])
        .concat();
    let hooks: Vec<_> = events.iter().map(|event| hook(pod(event), event)).collect();
    let version = |value| manifests(&[&hooks[..], &[config_map("app", value)]].concat());

    web.deploy(version("1")).await;
    web.deploy(version("2")).await;
    web.roll_back("1");
    web.until_revision(3).await;
    web.uninstall().await;

    let expected = "+pre-install +app +post-install +pre-upgrade +app +post-upgrade \
                    +pre-rollback +app +post-rollback +pre-delete -app +post-delete";
    assert_eq!(trace(&proxy), expected);
}

#[tokio::test]
async fn hooks_go_by_weight_then_name_and_are_deleted_by_policy() {
    let (lab, proxy) = Lab::behind_proxy().await;
    let mut web = lab.release("web");
    let both =
        |object, weight| annotated(hook(object, "pre-install,pre-upgrade"), "helm.sh/hook-weight", weight);
    let hooks = [
        deleted_when(both(pod("a"), "10"), "hook-succeeded"),
        both(pod("c"), "9"),
        deleted_when(both(config_map("b", "1"), "9"), "hook-succeeded"),
        deleted_when(both(config_map("z", "1"), "-1"), "hook-failed"),
    ];

    web.deploy(manifests(&hooks)).await;
    assert_eq!(trace(&proxy), "+z +b +c +a -a -b");

    web.deploy(manifests(&[&hooks[..], &[config_map("app", "1")]].concat())).await;
    assert_eq!(trace(&proxy), "+z +b +c +a -a -b +z +b -c +c +a -a -b +app");

    let renamed = manifests(&[&hooks[..], &[config_map("next", "1")]].concat());
    web.deploy(with(renamed, json!({"skipHooks": true}))).await;
    assert!(trace(&proxy).ends_with("+app +next -app"));
}

#[tokio::test]
async fn a_failed_hook_explains_itself_before_it_is_deleted() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let log = format!("{}relation \"orders\" already exists\x1b[2J", "noise\n".repeat(500));
    let migrate = scripted(scripted(job("migrate", "v1"), script::EXIT_CODE, "3"), script::LOG, &log);
    let objects = [deleted_when(hook(migrate, "pre-install"), "hook-failed"), config_map("app", "1")];

    let message = web.apply_until(manifests(&objects), Reason::HookFailed).await;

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
    let (lab, proxy) = Lab::behind_proxy().await;
    let mut web = lab.release("web");
    let fleeting = |code| {
        let job = with(
            scripted(job("migrate", "v1"), script::EXIT_CODE, code),
            json!({"spec": {"ttlSecondsAfterFinished": 0}}),
        );
        manifests(&[hook(job, "pre-install,pre-upgrade")])
    };

    web.deploy(fleeting("0")).await;
    lab.gone("Job", "migrate").await;
    web.apply_until(fleeting("1"), Reason::HookFailed).await;

    assert_eq!(
        writes(&proxy)
            .iter()
            .filter(|write| write.method == "PATCH" && write.path.ends_with("/jobs/migrate"))
            .count(),
        2
    );
}

#[tokio::test]
async fn a_running_hook_finishes_before_a_new_spec_is_acted_on() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    web.deploy(manifests(&[config_map("app", "1")])).await;
    let migrate = scripted(hook(pod("migrate"), "pre-upgrade"), script::HOLD, "");
    web.apply(manifests(&[migrate, config_map("app", "2")]));
    web.until_live("Pod", "migrate", |pod| pod["status"]["phase"] == "Running").await;

    let message = web.apply_until(manifests(&[config_map("app", "3")]), Reason::Upgrading).await;
    assert!(message.ends_with("/migrate is allowed to finish first"), "{message}");
    assert_eq!(lab.history("web").await, ["deployed", "pending-upgrade"]);

    lab.let_run("migrate").await;
    web.until_revision(3).await;
    assert_eq!(lab.get("Pod", "migrate").await["status"]["phase"], "Succeeded");
    assert_eq!(lab.value_of("app").await, "3");
}

#[tokio::test]
async fn a_hook_that_cannot_start_holds_up_no_new_spec() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let stuck = scripted(hook(pod("migrate"), "pre-install"), script::OUTCOME, "config-error");
    web.apply(manifests(&[stuck]));
    web.until_message("cannot start").await;

    web.deploy(manifests(&[])).await;

    lab.gone("Pod", "migrate").await;
}

#[tokio::test]
async fn a_hook_may_leave_its_name_to_be_generated() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let nameless =
        with(hook(pod("task"), "pre-install"), json!({"metadata": {"name": null, "generateName": "task-"}}));

    web.deploy(manifests(&[nameless])).await;

    assert!(lab.pod_of("task").await.name().starts_with("task-"));
}

#[tokio::test]
async fn a_failed_delete_hook_stops_the_uninstall_until_it_is_skipped() {
    let lab = Lab::start().await;
    let mut db = lab.release("db");
    let backup = scripted(hook(pod("backup"), "pre-delete"), script::EXIT_CODE, "1");
    let spec = manifests(&[backup, config_map("data", "1")]);
    db.deploy(spec.clone()).await;

    db.delete();

    assert!(db.until_reason(Reason::HookFailed).await.ends_with("set skipHooks"));
    let first = lab.get("Pod", "backup").await;
    db.until_live("Pod", "backup", |pod| pod.uid() != first.uid()).await;
    assert_eq!(lab.managed("ConfigMap").await, ["data"]);

    db.apply(with(spec, json!({"skipHooks": true})));
    db.until_reason(Reason::Uninstalled).await;
    assert!(lab.managed("ConfigMap").await.is_empty());
}

#[tokio::test]
async fn a_hook_does_not_replace_an_unmanaged_object() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    lab.apply(config_map("a", "by hand")).await;

    web.apply_until(manifests(&[hook(config_map("a", "1"), "pre-install")]), Reason::OwnershipConflict).await;

    assert_eq!(lab.value_of("a").await, "by hand");
}

#[tokio::test]
async fn a_jobs_second_pod_is_allowed_to_finish_too() {
    let lab = Lab::start().await;
    let mut web = lab.release("web");
    let migrate = scripted(scripted(job("migrate", "v1"), script::EXIT_CODE, "1"), script::HOLD, "");
    // Both pods start at once, since Kubernetes would wait 10 s before it replaced one that had failed.
    let migrate = with(migrate, json!({"spec": {"backoffLimit": 1, "parallelism": 2}}));
    web.apply(manifests(&[hook(migrate, "pre-install")]));
    web.until_live("Job", "migrate", |job| job["status"]["active"] == 2).await;
    let release_hold = json!({"metadata": {"annotations": {script::HOLD: null}}});
    lab.patch("Pod", lab.pod_of("migrate").await.name(), release_hold).await;
    eventually(async || {
        let pods = lab.list("Pod", "").await;
        let has = |phase| pods.iter().any(|pod| pod.text("/status/phase") == phase);
        (has("Failed") && has("Running")).then_some(()).ok_or(format!("{pods:?}"))
    })
    .await;

    let message = web.apply_until(manifests(&[]), Reason::Installing).await;

    assert!(message.ends_with("is allowed to finish first"), "{message}");
}
