//! The crash sweep: the operator dies at each of its writes in turn, and the next one must finish the job.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_cluster::Object;
use windlass_sandbox::{ApiRequest, FaultProxy, Outcome, Verdict, script};

use super::objects::*;
use super::steps::{ANY, from_chart, is_work, writes};
use crate::harness::{Lab, eventually, ready_condition};

const PASSWORDS: &str = "apiVersion: v1\nkind: Secret\nmetadata: {name: passwords}\nstringData:
  fresh: {{ randAlpha 20 }}
  kept: {{ dig `data` `kept` (randAlpha 20 | b64enc) (lookup `v1` `Secret` .Release.Namespace `passwords`) | b64dec }}\n";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Install,
    Upgrade,
    FailedUpgrade,
    Uninstall,
}

impl Phase {
    const ALL: [Self; 4] = [Self::Install, Self::Upgrade, Self::FailedUpgrade, Self::Uninstall];

    async fn start(self, lab: &Lab<'_>) {
        let (name, exit_code) = match self {
            Self::Install => ("first", "0"),
            Self::Upgrade => ("second", "0"),
            Self::FailedUpgrade => ("third", "1"),
            Self::Uninstall => return lab.delete("Release", "web").await,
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
        lab.release("web", from_chart("web", json!({"objects": objects}))).await;
    }

    async fn is_over(self, lab: &Lab<'_>) -> Result<(), String> {
        let release = lab.find("Release", "web").await.unwrap_or_default();
        let expected = match self {
            Self::Install => json!(Reason::Installed),
            Self::Upgrade => json!(Reason::Upgraded),
            Self::FailedUpgrade => json!(Reason::HookFailed),
            Self::Uninstall => {
                return release.is_null().then_some(()).ok_or(format!("{:#}", release["status"]));
            }
        };
        let is_at_rest =
            release.items("/status/history").last().is_some_and(|entry| entry["phase"] == "Deployed");
        (is_at_rest && ready_condition(&release)["reason"] == expected)
            .then_some(())
            .ok_or(format!("{self:?}: {:#}", release["status"]))
    }

    /// Checks the end state, and all that was written on the way there.
    async fn check(self, lab: &Lab<'_>, written: &[ApiRequest], case: &str) {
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
        let created = written
            .iter()
            .filter(|it| matches!(it.outcome, Outcome::Answered(201) | Outcome::Unanswered(201)));
        assert_eq!(
            created.filter_map(|it| Some(it.path.split_once("/pods/")?.1)).collect::<Vec<_>>(),
            hooks,
            "{case}"
        );

        let Some(live) = lab.find("Secret", "passwords").await else {
            return assert_eq!(self, Self::Uninstall, "{case}");
        };
        let record = lab.record("web", history.len().try_into().unwrap()).await;
        assert!(record.text("/manifest").contains(&revealed(&live, "fresh")), "{case}");
        assert_eq!(
            passwords(written, "fresh").len(),
            if self == Self::FailedUpgrade { 2 } else { 1 },
            "{case}"
        );
    }
}

/// The values that were ever sent for one of the two passwords.
fn passwords(written: &[ApiRequest], key: &str) -> BTreeSet<String> {
    let applies = written.iter().filter(|it| it.method == "PATCH" && it.path.ends_with("/secrets/passwords"));
    applies.map(|it| revealed(&serde_json::from_slice::<Value>(&it.body).unwrap(), key)).collect()
}

async fn prepared() -> (Lab<'static>, FaultProxy) {
    let (lab, proxy) = Lab::behind_proxy(&["--max-backoff", "1s"]).await;
    lab.publish("web", "1.0.0", &[ANY[0], ("templates/passwords.yaml", PASSWORDS)]).await;
    lab.ready("Repository", "charts").await;
    (lab, proxy)
}

/// Goes through all four phases with a crash at the `nth` write of each, and says whether any had that many.
async fn lifecycle_with_crashes(nth: usize, verdict: &Verdict) -> bool {
    let (mut lab, proxy) = prepared().await;
    let mut has_crashed = false;
    for phase in Phase::ALL {
        let before = writes(&proxy).len();
        let struck = Arc::new(AtomicBool::new(false));
        let mut count = 0;
        let fatal = verdict.clone();
        let flag = Arc::clone(&struck);
        proxy.set_rule(move |request| {
            count += usize::from(is_work(request));
            match request {
                _ if count < nth || !is_work(request) => Verdict::Pass,
                _ if flag.swap(true, Ordering::SeqCst) => Verdict::Hold,
                _ => fatal.clone(),
            }
        });
        phase.start(&lab).await;
        eventually(async || if struck.load(Ordering::SeqCst) { Ok(()) } else { phase.is_over(&lab).await })
            .await;
        proxy.set_rule(|_| Verdict::Pass);
        if struck.load(Ordering::SeqCst) {
            let has_landed = || writes(&proxy).iter().all(|it| it.outcome != Outcome::Pending);
            eventually(async || has_landed().then_some(()).ok_or("a write is on its way".to_owned())).await;
            lab.stop().await;
            assert!(lab.history("web").await.iter().filter(|it| *it == "deployed").count() <= 1);
            lab.operator.start(proxy.kubeconfig(), &["--max-backoff", "1s"]);
            has_crashed = true;
            eventually(async || phase.is_over(&lab).await).await;
        }
        phase.check(&lab, &writes(&proxy)[before..], &format!("{phase:?}, write {nth}, {verdict:?}")).await;
    }
    assert_eq!(passwords(&writes(&proxy), "kept").len(), 1, "write {nth}, {verdict:?}");
    has_crashed
}

async fn sweep(verdict: Verdict) {
    let next = AtomicUsize::new(1);
    let lane = async || while lifecycle_with_crashes(next.fetch_add(1, Ordering::SeqCst), &verdict).await {};
    futures::future::join_all((0..3).map(|_| lane())).await;
    assert!(next.into_inner() > 20, "the sweep ended before a rollback's writes could have");
}

#[tokio::test]
async fn a_crash_before_any_write_lands_is_recovered_from() {
    sweep(Verdict::Hold).await;
}

#[tokio::test]
async fn a_crash_after_any_write_lands_unanswered_is_recovered_from() {
    sweep(Verdict::PassUnanswered).await;
}

/// Refuses each phase's first write to each path with this code, and breaks the watches as each phase starts.
async fn lifecycle_with_refusals(code: u16) {
    let (lab, proxy) = prepared().await;
    for phase in Phase::ALL {
        let before = writes(&proxy).len();
        let mut seen = BTreeSet::new();
        proxy.set_rule(move |request| {
            let is_first =
                is_work(request) && seen.insert((request.method.to_string(), request.path.clone()));
            if is_first { Verdict::Fail(code, "injected".into()) } else { Verdict::Pass }
        });
        proxy.drop_watches();
        phase.start(&lab).await;
        proxy.wait_for(|request| request.path.ends_with("/pods/before") && request.is_write()).await;
        proxy.drop_watches();
        eventually(async || phase.is_over(&lab).await).await;
        phase.check(&lab, &writes(&proxy)[before..], &format!("{phase:?}, {code}")).await;
    }
}

#[tokio::test]
async fn throttling_errors_conflicts_and_dropped_watches_change_no_outcome() {
    tokio::join!(lifecycle_with_refusals(429), lifecycle_with_refusals(500), lifecycle_with_refusals(409));
}
