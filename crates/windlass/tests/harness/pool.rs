//! Control planes that tests use one after another, which is much cheaper than starting one for each.

use std::ops::Deref;

use parking_lot::{Condvar, Mutex};
use serde_json::json;
use windlass_cluster::Object;
use windlass_testkit::{Options, Sandbox};

use super::{install_api, run_to_completion, sandbox_with};

static DEFAULT: SandboxPool = SandboxPool::new(1, || sandbox_with(&Options::default()));
static WITHOUT_MUTATING_POLICY: SandboxPool =
    SandboxPool::new(1, || sandbox_with(&Options { mutating_admission_policy: false, ..Options::default() }));

/// Sandboxes of one configuration, which are started on demand and run until the process ends.
pub(crate) struct SandboxPool {
    capacity: usize,
    start: fn() -> Sandbox,
    state: Mutex<PoolState>,
    returned: Condvar,
}

struct PoolState {
    idle: Vec<&'static Sandbox>,
    in_use: usize,
}

impl SandboxPool {
    pub(crate) const fn new(capacity: usize, start: fn() -> Sandbox) -> Self {
        let state = Mutex::new(PoolState { idle: Vec::new(), in_use: 0 });
        Self { capacity, start, state, returned: Condvar::new() }
    }

    /// Blocks until a sandbox is free. The sandbox is as the previous test left it.
    pub(crate) fn take(&'static self) -> DedicatedSandbox {
        let mut state = self.state.lock();
        self.returned.wait_while(&mut state, |state| state.in_use == self.capacity);
        state.in_use += 1;
        let idle = state.idle.pop();
        drop(state);
        // The slot exists before the sandbox does, so that a start which panics frees it.
        let slot = Slot(self);
        DedicatedSandbox { sandbox: idle.unwrap_or_else(|| Box::leak(Box::new((self.start)()))), slot }
    }
}

/// One unit of a pool's capacity.
struct Slot(&'static SandboxPool);

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.state.lock().in_use -= 1;
        self.0.returned.notify_one();
    }
}

/// A sandbox that no other test uses until this is dropped, for a test that would disturb those in the shared one.
///
/// Declare it before any operator that serves it, so that it is dropped after them.
pub(crate) struct DedicatedSandbox {
    pub(crate) sandbox: &'static Sandbox,
    slot: Slot,
}

impl DedicatedSandbox {
    /// A sandbox that serves our API and has none of our resources.
    pub(crate) fn take() -> Self {
        DEFAULT.take().without_our_resources()
    }

    /// As [`Self::take`], with mutating admission policies off, which is the default of Kubernetes 1.34.
    pub(crate) fn without_mutating_policy() -> Self {
        WITHOUT_MUTATING_POLICY.take().without_our_resources()
    }

    /// Restores our CRDs and policies for the next test, once this one has removed them.
    pub(crate) fn reinstall_api(&self) {
        install_api(self);
    }

    /// A cluster-wide operator would otherwise reconcile what earlier tests have left.
    fn without_our_resources(self) -> Self {
        run_to_completion(&self, async |admin| {
            for crd in windlass_api::crds() {
                for object in admin.within("").list(crd.text("/spec/names/kind"), "").await {
                    let admin = admin.within(object.namespace());
                    // The garbage collector may have deleted the object since it was listed.
                    let _ = admin
                        .try_patch(object.kind(), object.name(), json!({"metadata": {"finalizers": null}}))
                        .await;
                    admin.delete(object.kind(), object.name()).await;
                }
            }
        });
        self
    }
}

impl Deref for DedicatedSandbox {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        self.sandbox
    }
}

impl Drop for DedicatedSandbox {
    fn drop(&mut self) {
        // A failed test may have left the cluster in any state, so no other test gets it.
        if !std::thread::panicking() {
            self.slot.0.state.lock().idle.push(self.sandbox);
        }
    }
}
