//! The crash sweep: the process dies at each of its writes in turn, and the next one must finish the job.
//!
//! A crash is a dropped future. A write is a request to the API server, or a save that changes the state.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use serde_json::{Value, json};
use tokio::sync::Notify;
use windlass_api::Reason;
use windlass_cluster::Object;
use windlass_testkit::objects::*;
use windlass_testkit::{ApiRequest, FaultProxy, Outcome, ProxyAction, eventually, script};

use crate::harness::{Lab, TestRelease, writes};

const PASSWORDS: &str = "apiVersion: v1\nkind: Secret\nmetadata: {name: passwords}\nstringData:
  fresh: {{ randAlpha 20 }}
  kept: {{ dig `data` `kept` (randAlpha 20 | b64enc) (lookup `v1` `Secret` .Release.Namespace `passwords`) | b64dec }}
";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Install,
    Upgrade,
    FailedUpgrade,
    Uninstall,
}

impl Phase {
    const ALL: [Self; 4] = [Self::Install, Self::Upgrade, Self::FailedUpgrade, Self::Uninstall];

    fn start(self, web: &mut TestRelease<'_>) {
        let (name, exit_code) = match self {
            Self::Install => ("first", "0"),
            Self::Upgrade => ("second", "0"),
            Self::FailedUpgrade => ("third", "1"),
            Self::Uninstall => return web.delete(),
        };
        let objects = [
            config_map(name, "1"),
            deleted_when(hook(pod("before"), "pre-install,pre-upgrade,pre-delete"), "hook-succeeded"),
            deleted_when(
                scripted(hook(pod("after"), "post-upgrade,post-delete"), script::EXIT_CODE, exit_code),
                "hook-failed,before-hook-creation",
            ),
            hook(pod("restored"), "post-rollback"),
        ];
        web.apply(from_chart("web", json!({"objects": objects})));
    }

    async fn finish(self, web: &mut TestRelease<'_>) {
        let reason = match self {
            Self::Install => Reason::Installed,
            Self::Upgrade => Reason::Upgraded,
            Self::FailedUpgrade => Reason::HookFailed,
            Self::Uninstall => Reason::Uninstalled,
        };
        web.until(|web| {
            let state = web.state();
            web.outcome().reason == reason && state.history.last() == state.deployed()
        })
        .await;
    }

    /// Checks the end state, and all that was written on the way there.
    async fn check(self, lab: &Lab, written: &[ApiRequest], case: &str) {
        let (history, maps, hooks): (&[_], &[_], &[_]) = match self {
            Self::Install => (&["deployed"], &["first"], &["before"]),
            Self::Upgrade => (&["superseded", "deployed"], &["second"], &["before", "after"]),
            Self::FailedUpgrade => (
                &["superseded", "superseded", "failed", "deployed"],
                &["second"],
                &["before", "after", "restored"],
            ),
            Self::Uninstall => (&[], &[], &["before", "after"]),
        };
        assert_eq!(lab.history("web").await, history, "{case}");
        assert_eq!(lab.managed("ConfigMap").await, maps, "{case}");
        assert!(lab.find("Pod", "before").await.is_none_or(|pod| pod.is_terminating()), "{case}");
        assert_eq!(created_pods(written), hooks, "{case}");

        let Some(live) = lab.find("Secret", "passwords").await else {
            return assert_eq!(self, Self::Uninstall, "{case}");
        };
        let stored_release = lab.stored_release("web", history.len().try_into().unwrap()).await;
        assert!(stored_release.text("/manifest").contains(&revealed(&live, "fresh")), "{case}");
        let renders = if self == Self::FailedUpgrade { 2 } else { 1 };
        assert_eq!(passwords(written, "fresh").len(), renders, "{case}");
    }
}

fn created_pods(written: &[ApiRequest]) -> Vec<&str> {
    let created = written
        .iter()
        .filter(|write| matches!(write.outcome, Outcome::Answered(201) | Outcome::Unanswered(201)));
    created.filter_map(|write| Some(write.path.split_once("/pods/")?.1)).collect()
}

/// The values that were ever sent for one of the two passwords.
fn passwords(written: &[ApiRequest], key: &str) -> BTreeSet<String> {
    let applies =
        written.iter().filter(|write| write.method == "PATCH" && write.path.ends_with("/secrets/passwords"));
    applies.map(|write| revealed(&serde_json::from_slice::<Value>(&write.body).unwrap(), key)).collect()
}

async fn lab_with_chart() -> (Lab, FaultProxy) {
    let (lab, proxy) = Lab::behind_proxy().await;
    lab.publish("web", "1.0.0", &[ANY[0], ("templates/passwords.yaml", PASSWORDS)]);
    (lab, proxy)
}

/// Where a sweep puts its crashes.
///
/// The writes of these releases are made one at a time. So a crash before a write leaves the same behind as a crash
/// after the previous write, unless that one started or deleted a pod and the engine has waited for the pod since.
/// Together the two sweeps therefore reach every state that a crash can leave.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Sweep {
    /// After each write has landed, and before its answer arrives.
    AfterEachWrite,
    /// Before a phase's first write, and before each write that follows a write to a pod.
    AfterEachWait,
}

/// Stops a process at the `nth` point of a sweep. No later write lands.
struct Crash {
    sweep: Sweep,
    nth: usize,
    points: AtomicUsize,
    has_waited: AtomicBool,
    /// How many writes the proxy has received.
    requests: AtomicUsize,
    happened: Notify,
}

impl Crash {
    fn arm(sweep: Sweep, nth: usize, proxy: &FaultProxy, web: &mut TestRelease<'_>) -> Arc<Self> {
        let crash = Arc::new(Self {
            sweep,
            nth,
            points: AtomicUsize::new(0),
            has_waited: AtomicBool::new(true),
            requests: AtomicUsize::new(0),
            happened: Notify::new(),
        });
        let for_saves = Arc::clone(&crash);
        web.set_save_rule(move || for_saves.verdict_on_write(false));
        let for_requests = Arc::clone(&crash);
        proxy.set_rule(move |request| {
            if !request.is_write() {
                return ProxyAction::Forward;
            }
            for_requests.requests.fetch_add(1, Ordering::SeqCst);
            for_requests.verdict_on_write(request.path.contains("/pods/"))
        });
        crash
    }

    fn verdict_on_write(&self, is_to_pod: bool) -> ProxyAction {
        let is_point =
            self.has_waited.swap(is_to_pod, Ordering::SeqCst) || self.sweep == Sweep::AfterEachWrite;
        let earlier_points = self.points.fetch_add(usize::from(is_point), Ordering::SeqCst);
        if earlier_points >= self.nth {
            return ProxyAction::Hold;
        }
        if !is_point || earlier_points + 1 < self.nth {
            return ProxyAction::Forward;
        }
        self.happened.notify_one();
        match self.sweep {
            Sweep::AfterEachWrite => ProxyAction::ForwardUnanswered,
            Sweep::AfterEachWait => ProxyAction::Hold,
        }
    }

    /// Waits until the API server has answered all that the dead process sent after the proxy's first `skipped` writes.
    async fn settle(&self, proxy: &FaultProxy, skipped: usize) {
        eventually(async || {
            let settled =
                writes(proxy)[skipped..].iter().filter(|write| write.outcome != Outcome::Pending).count();
            (settled == self.requests.load(Ordering::SeqCst))
                .then_some(())
                .ok_or("a write is on its way".into())
        })
        .await;
    }
}

/// Goes through all four phases with a crash at the `nth` point of each, and says whether any had that many.
async fn lifecycle_with_crashes(sweep: Sweep, nth: usize) -> bool {
    let (lab, proxy) = lab_with_chart().await;
    let mut web = lab.release("web");
    let mut has_crashed = false;
    for phase in Phase::ALL {
        let case = format!("{phase:?}, {sweep:?} {nth}");
        let before = writes(&proxy).len();
        let crash = Crash::arm(sweep, nth, &proxy, &mut web);
        phase.start(&mut web);
        let is_interrupted = tokio::select! {
            () = crash.happened.notified() => true,
            () = phase.finish(&mut web) => false,
        };
        if is_interrupted {
            has_crashed = true;
            crash.settle(&proxy, before).await;
            let deployed = lab.history("web").await.into_iter().filter(|status| status == "deployed");
            assert!(deployed.count() <= 1, "{case}");
            proxy.set_rule(|_| ProxyAction::Forward);
            web.set_save_rule(|| ProxyAction::Forward);
            web.restart();
            phase.finish(&mut web).await;
        }
        phase.check(&lab, &writes(&proxy)[before..], &case).await;
    }
    assert_eq!(passwords(&writes(&proxy), "kept").len(), 1, "{sweep:?} {nth}");
    has_crashed
}

/// Returns how many points the longest phase has.
async fn run(sweep: Sweep) -> usize {
    let next = AtomicUsize::new(1);
    let lane = async || loop {
        let nth = next.fetch_add(1, Ordering::SeqCst);
        if !Box::pin(lifecycle_with_crashes(sweep, nth)).await {
            return nth - 1;
        }
    };
    let (one, other) = tokio::join!(lane(), lane());
    one.min(other)
}

#[tokio::test]
async fn a_crash_after_any_write_lands_unanswered_is_recovered_from() {
    let points = Box::pin(run(Sweep::AfterEachWrite)).await;

    assert!(points >= 17, "the sweep ended at {points}, before a rollback's writes could have");
}

#[tokio::test]
async fn a_crash_before_the_write_that_follows_a_wait_is_recovered_from() {
    let points = Box::pin(run(Sweep::AfterEachWait)).await;

    assert!(points >= 6, "the sweep ended at {points}, before a rollback's hook could have run");
}

/// Refuses each phase's first save, and its first write to each path with this code. The watches break as each phase
/// starts, and again at its first hook.
async fn lifecycle_with_refusals(code: u16) {
    let (lab, proxy) = lab_with_chart().await;
    let mut web = lab.release("web");
    for phase in Phase::ALL {
        let before = writes(&proxy).len();
        let verdict = move |is_first| {
            if is_first { ProxyAction::Fail(code, "injected".into()) } else { ProxyAction::Forward }
        };
        let mut seen = BTreeSet::new();
        proxy.set_rule(move |request| {
            verdict(request.is_write() && seen.insert((request.method.to_string(), request.path.clone())))
        });
        let saves = AtomicUsize::new(0);
        web.set_save_rule(move || verdict(saves.fetch_add(1, Ordering::SeqCst) == 0));

        proxy.drop_watches();
        phase.start(&mut web);
        let break_watches = async {
            let has_started =
                || writes(&proxy)[before..].iter().any(|write| write.path.ends_with("/pods/before"));
            eventually(async || has_started().then_some(()).ok_or("no hook has started".into())).await;
            proxy.drop_watches();
        };
        tokio::join!(phase.finish(&mut web), break_watches);

        phase.check(&lab, &writes(&proxy)[before..], &format!("{phase:?}, {code}")).await;
    }
}

#[tokio::test]
async fn throttling_errors_conflicts_and_dropped_watches_change_no_outcome() {
    tokio::join!(lifecycle_with_refusals(429), lifecycle_with_refusals(500), lifecycle_with_refusals(409));
}
