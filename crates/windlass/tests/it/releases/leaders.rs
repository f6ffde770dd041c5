//! Two operators, and a leader that goes in the middle of an upgrade.

use std::sync::Arc;

use parking_lot::Mutex;
use rustix::process::Signal;
use serde_json::json;
use windlass_cluster::Object;
use windlass_testkit::objects::*;
use windlass_testkit::{ApiRequest, FaultProxy, Outcome, ProxyAction, script};

use super::steps::is_work;
use crate::harness::{Operator, SANDBOX, TestEnv};

/// For the tests in which a leader's own timer must run out. A leader has two thirds of the duration in which to
/// renew, and that must outlast a stall on a busy machine.
const SHORT_LEASE: &str = "12s";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Writer {
    First,
    Second,
}

/// The test's own operator leads, and another stands by. Each is behind a proxy.
struct OperatorPair {
    env: TestEnv<'static>,
    second: Operator,
    proxies: [FaultProxy; 2],
    /// Who sent each write, in the order in which they came.
    writers_in_order: Arc<Mutex<Vec<Writer>>>,
}

impl OperatorPair {
    /// Stops short of the end of an upgrade: its hook is running.
    async fn in_mid_upgrade(lease_duration: &str) -> Self {
        let env = TestEnv::idle(&SANDBOX).await;
        let second = Operator::new(&env.namespace);
        let proxies = [(); 2].map(|()| FaultProxy::start(&SANDBOX).unwrap());
        let mut pair = Self { env, second, proxies, writers_in_order: Arc::default() };
        pair.set_rule(Writer::First, |_| ProxyAction::Forward);
        pair.set_rule(Writer::Second, |_| ProxyAction::Forward);
        let flags = ["--lease-duration", lease_duration, "--max-backoff", "1s"];
        pair.env.operator.start(pair.proxies[0].kubeconfig(), &flags);
        pair.env.deploy("web", manifests(&[config_map("old", "1")])).await;
        pair.second.start(pair.proxies[1].kubeconfig(), &flags);
        pair.second.logged("waiting for the Lease").await;

        let migration = scripted(hook(pod("migrate"), "pre-upgrade"), script::HOLD, "");
        pair.env.release("web", manifests(&[config_map("new", "2"), migration])).await;
        pair.env.wait("Pod", "migrate", |_| true).await;
        pair
    }

    fn set_rule(&self, writer: Writer, verdict: fn(&ApiRequest) -> ProxyAction) {
        let writers_in_order = Arc::clone(&self.writers_in_order);
        self.proxies[writer as usize].set_rule(move |request| {
            writers_in_order.lock().extend(is_work(request).then_some(writer));
            verdict(request)
        });
    }

    async fn finish_upgrade(&self) {
        self.second.logged("holding the Lease").await;
        self.env.let_run("migrate").await;
        self.env.at_revision("web", 2).await;
    }

    /// Asserts that the upgrade was continued rather than restarted, and the two operators' writes never interleaved.
    async fn check(&self) {
        assert_eq!(self.env.history("web").await, ["superseded", "deployed"]);
        assert_eq!(self.env.managed("ConfigMap").await, ["new"]);
        let requests = self.proxies.iter().flat_map(FaultProxy::requests);
        let hooks = requests.filter(|request| request.is_write() && request.path.ends_with("/pods/migrate"));
        assert_eq!(hooks.filter(|request| request.outcome == Outcome::Answered(201)).count(), 1);
        let mut writers = self.writers_in_order.lock().clone();
        writers.dedup();
        assert_eq!(writers, [Writer::First, Writer::Second]);
    }
}

fn is_the_new_object(request: &ApiRequest) -> bool {
    request.is_write() && request.path.ends_with("/configmaps/new")
}

#[tokio::test]
async fn a_killed_leaders_upgrade_is_finished_by_the_next() {
    let mut pair = OperatorPair::in_mid_upgrade("24h").await;

    pair.env.operator.kill();
    // A candidate waits for the duration that the Lease names, and the dead leader cannot write a longer one back.
    pair.env.patch("Lease", "windlass", json!({"spec": {"leaseDurationSeconds": 2}})).await;

    pair.finish_upgrade().await;
    pair.check().await;
}

#[tokio::test]
async fn a_leader_that_cannot_renew_stops_writing_before_the_next_starts() {
    let mut pair = OperatorPair::in_mid_upgrade(SHORT_LEASE).await;

    // This is the worst case: every request but the Lease's gets through, and the leader keeps retrying one write.
    pair.set_rule(Writer::First, |request| match request {
        _ if request.path.contains("/leases") => ProxyAction::Hold,
        _ if is_the_new_object(request) => ProxyAction::Fail(500, "injected".into()),
        _ => ProxyAction::Forward,
    });
    pair.env.let_run("migrate").await;

    pair.finish_upgrade().await;
    assert!(!pair.env.operator.ended().await.success());
    assert!(pair.env.operator.log().contains("has stopped writing"));
    assert!(pair.proxies[0].requests().iter().any(is_the_new_object));
    pair.check().await;
}

#[tokio::test]
async fn a_frozen_leader_writes_nothing_when_it_resumes() {
    let mut pair = OperatorPair::in_mid_upgrade(SHORT_LEASE).await;
    // The fence cannot stop a write that is frozen while being sent, so first wait until the leader is idle.
    pair.env.says("/migrate").await;

    pair.env.operator.signal(Signal::STOP);
    pair.finish_upgrade().await;
    pair.env.operator.signal(Signal::CONT);

    assert!(!pair.env.operator.ended().await.success());
    pair.check().await;
}

#[tokio::test]
async fn sigterm_hands_over_without_waiting_for_the_lease_to_run_out() {
    let mut pair = OperatorPair::in_mid_upgrade("24h").await;

    pair.env.operator.signal(Signal::TERM);

    assert!(pair.env.operator.ended().await.success());
    pair.finish_upgrade().await;
    pair.check().await;
}

#[tokio::test]
async fn the_lease_is_not_freed_while_a_write_may_still_land() {
    let mut pair = OperatorPair::in_mid_upgrade("24h").await;
    pair.set_rule(Writer::First, |request| {
        if is_the_new_object(request) { ProxyAction::Hold } else { ProxyAction::Forward }
    });
    pair.env.let_run("migrate").await;
    pair.proxies[0].stalled().await;
    let holder =
        async |env: &TestEnv<'_>| json!(env.get("Lease", "windlass").await.text("/spec/holderIdentity"));
    let leader = holder(&pair.env).await;

    pair.env.operator.signal(Signal::TERM);

    assert!(pair.env.operator.ended().await.success());
    assert_eq!(holder(&pair.env).await, leader);
}

#[tokio::test]
async fn one_renewal_that_hangs_does_not_cost_the_lease() {
    let (env, proxy) = TestEnv::behind_proxy(&["--lease-duration", "21s"]).await;
    env.operator.logged("holding the Lease").await;
    let mut is_first = true;

    proxy.set_rule(move |request| {
        let hangs = request.method == "PUT" && std::mem::take(&mut is_first);
        if hangs { ProxyAction::Hold } else { ProxyAction::Forward }
    });

    proxy.stalled().await;
    let renewed = env.get("Lease", "windlass").await["spec"]["renewTime"].clone();
    env.wait("Lease", "windlass", |lease| lease["spec"]["renewTime"] != renewed).await;
    env.deploy("web", manifests(&[config_map("a", "1")])).await;
}
