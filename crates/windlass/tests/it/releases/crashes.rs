//! A real operator is killed, or refused, at the writes that only it makes. The tests of `windlass-release` do the same
//! at every write of the engine's.

use std::collections::BTreeSet;

use windlass_api::Reason;
use windlass_cluster::Object;
use windlass_testkit::objects::*;
use windlass_testkit::{ApiRequest, FaultProxy, Outcome, Verdict, eventually};

use super::steps::{is_work, writes};
use crate::harness::Lab;

async fn apply(lab: &Lab<'_>, config_map_name: &str) {
    let migration =
        deleted_when(hook(pod("migrate"), "pre-install,pre-upgrade,pre-delete"), "hook-succeeded");
    lab.release("web", manifests(&[config_map(config_map_name, "1"), migration])).await;
}

fn hook_runs(proxy: &FaultProxy) -> usize {
    let is_creation =
        |write: &&ApiRequest| matches!(write.outcome, Outcome::Answered(201) | Outcome::Unanswered(201));
    writes(proxy).iter().filter(is_creation).filter(|write| write.path.ends_with("/pods/migrate")).count()
}

/// Does `action`, kills the operator at its first write to a path that ends with `path`, and starts another.
async fn kill_at(
    lab: &mut Lab<'_>,
    proxy: &FaultProxy,
    (path, verdict): (&'static str, Verdict),
    action: impl AsyncFnOnce(&Lab<'_>),
) {
    let stalled = || {
        let is_stalled =
            |write: &&ApiRequest| matches!(write.outcome, Outcome::Held | Outcome::Unanswered(_));
        writes(proxy).iter().filter(is_stalled).filter(|write| write.path.ends_with(path)).count()
    };
    let before = stalled();
    proxy.set_rule(move |request| {
        if is_work(request) && request.path.ends_with(path) { verdict.clone() } else { Verdict::Pass }
    });
    action(lab).await;
    eventually(async || (stalled() > before).then_some(()).ok_or(format!("nothing is written to {path}")))
        .await;
    lab.stop().await;
    proxy.set_rule(|_| Verdict::Pass);
    lab.operator.start(proxy.kubeconfig(), &[]);
}

/// The operator dies as it adds its finalizer, writes the status, starts a hook and removes its finalizer.
async fn lifecycle_with_kills(verdict: Verdict) {
    let (mut lab, proxy) = Lab::behind_proxy(&[]).await;

    kill_at(&mut lab, &proxy, ("/releases/web", verdict.clone()), async |lab| apply(lab, "first").await)
        .await;
    lab.reason("Release", "web", Reason::Installed).await;
    for (path, name) in [("/releases/web/status", "second"), ("/pods/migrate", "third")] {
        kill_at(&mut lab, &proxy, (path, verdict.clone()), async |lab| apply(lab, name).await).await;
        lab.reason("Release", "web", Reason::Upgraded).await;
        assert_eq!(lab.managed("ConfigMap").await, [name]);
    }
    assert_eq!(lab.history("web").await, ["superseded", "superseded", "deployed"]);
    kill_at(&mut lab, &proxy, ("/releases/web", verdict), async |lab| lab.delete("Release", "web").await)
        .await;

    assert_uninstalled(&lab).await;
    assert_eq!(hook_runs(&proxy), 4);
}

async fn assert_uninstalled(lab: &Lab<'_>) {
    lab.gone("Release", "web").await;
    assert!(lab.history("web").await.is_empty() && lab.managed("ConfigMap").await.is_empty());
    assert!(lab.find("Pod", "migrate").await.is_none_or(|pod| pod.is_terminating()));
}

#[tokio::test]
async fn a_kill_before_a_write_lands_is_recovered_from() {
    lifecycle_with_kills(Verdict::Hold).await;
}

#[tokio::test]
async fn a_kill_after_a_write_lands_unanswered_is_recovered_from() {
    lifecycle_with_kills(Verdict::PassUnanswered).await;
}

/// Breaks the watches, and refuses the next write to each path with this code.
fn disturb(proxy: &FaultProxy, code: u16) {
    let mut seen = BTreeSet::new();
    proxy.set_rule(move |request| {
        let is_first = is_work(request) && seen.insert(request.path.clone());
        if is_first { Verdict::Fail(code, "injected".into()) } else { Verdict::Pass }
    });
    proxy.drop_watches();
}

async fn lifecycle_with_refusals(code: u16) {
    let (lab, proxy) = Lab::behind_proxy(&["--max-backoff", "1s"]).await;

    disturb(&proxy, code);
    apply(&lab, "first").await;
    lab.reason("Release", "web", Reason::Installed).await;
    assert_eq!(lab.history("web").await, ["deployed"], "{code}");
    disturb(&proxy, code);
    lab.delete("Release", "web").await;

    assert_uninstalled(&lab).await;
    assert_eq!(hook_runs(&proxy), 2, "{code}");
}

#[tokio::test]
async fn refused_writes_of_status_and_finalizers_and_dropped_watches_change_no_outcome() {
    tokio::join!(lifecycle_with_refusals(429), lifecycle_with_refusals(500), lifecycle_with_refusals(409));
}
