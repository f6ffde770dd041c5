//! A semaphore that shares its permits between tenants.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

/// The order among one tenant's waiters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Work that has begun. It goes first, or a thousand releases would all begin before one could end, each holding
    /// its manifest in memory while its timeout runs.
    InProgress,
    /// Work that has not begun.
    New,
}

/// A semaphore on which no tenant can starve another.
///
/// A free permit goes to the waiting tenant that holds the fewest, and tenants that hold equally many alternate. One
/// permit in eight is reserved for tenants that hold none, so that a newcomer need not wait for long work to end.
#[derive(Clone, Debug)]
pub struct FairSemaphore(Arc<Mutex<State>>);

/// A permit of a [`FairSemaphore`], which is returned when this is dropped.
#[derive(Debug)]
pub struct Permit {
    semaphore: FairSemaphore,
    tenant: Arc<str>,
    ticket: Ticket,
}

/// A waiter's place in its tenant's queue.
type Ticket = (Priority, u64);

#[derive(Debug)]
struct State {
    free: usize,
    reserved: usize,
    /// The tenants that hold a permit or wait for one.
    tenants: HashMap<Arc<str>, Tenant>,
    /// Counts arrivals and grants, to order them.
    sequence: u64,
}

#[derive(Debug, Default)]
struct Tenant {
    held: usize,
    /// When it was last granted a permit, or else when it arrived.
    waiting_since: u64,
    waiters: BTreeMap<Ticket, oneshot::Sender<()>>,
}

impl FairSemaphore {
    /// A semaphore with this many permits, and at least one.
    pub fn new(permits: usize) -> Self {
        Self::with_reserve(permits, if permits > 1 { permits.div_ceil(8) } else { 0 })
    }

    pub(crate) fn with_reserve(permits: usize, reserved: usize) -> Self {
        let state = State { free: permits.max(1), reserved, tenants: HashMap::new(), sequence: 0 };
        Self(Arc::new(Mutex::new(state)))
    }

    /// Waits for a permit. Dropping the future gives up the place in the queue.
    pub async fn acquire(&self, tenant: &str, priority: Priority) -> Permit {
        let (grant, granted) = oneshot::channel();
        let tenant = Arc::from(tenant);
        let ticket = self.0.lock().enqueue(Arc::clone(&tenant), priority, grant);
        // The permit exists before the wait, so that its destructor also cleans up after a cancelled wait.
        let permit = Permit { semaphore: self.clone(), tenant, ticket };
        let _ = granted.await;
        permit
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.semaphore.0.lock().release(&self.tenant, self.ticket);
    }
}

impl State {
    fn enqueue(&mut self, tenant: Arc<str>, priority: Priority, grant: oneshot::Sender<()>) -> Ticket {
        self.sequence += 1;
        let ticket = (priority, self.sequence);
        let arrival = || Tenant { waiting_since: self.sequence, ..Tenant::default() };
        self.tenants.entry(tenant).or_insert_with(arrival).waiters.insert(ticket, grant);
        self.grant();
        ticket
    }

    fn release(&mut self, name: &str, ticket: Ticket) {
        let Some(tenant) = self.tenants.get_mut(name) else { return };
        if tenant.waiters.remove(&ticket).is_none() {
            tenant.held -= 1;
            self.free += 1;
        }
        if tenant.held == 0 && tenant.waiters.is_empty() {
            self.tenants.remove(name);
        }
        self.grant();
    }

    fn grant(&mut self) {
        while self.free > 0 {
            let waiting = self.tenants.values_mut().filter(|tenant| !tenant.waiters.is_empty());
            let next = waiting.min_by_key(|tenant| (tenant.held, tenant.waiting_since));
            let Some(tenant) = next.filter(|tenant| tenant.held == 0 || self.free > self.reserved) else {
                return;
            };
            let Some((_, grant)) = tenant.waiters.pop_first() else { return };
            self.sequence += 1;
            self.free -= 1;
            tenant.held += 1;
            tenant.waiting_since = self.sequence;
            // If the waiter is being dropped, its permit's destructor returns the permit.
            let _ = grant.send(());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::{FutureExt, poll};

    use super::Priority::{InProgress, New};
    use super::*;

    fn take_all(semaphore: &FairSemaphore, tenant: &str) -> Vec<Permit> {
        std::iter::from_fn(|| semaphore.acquire(tenant, New).now_or_never()).collect()
    }

    #[test]
    fn one_tenant_cannot_take_the_reserved_permits() {
        let semaphore = FairSemaphore::new(16);

        let held = ["greedy", "second", "third", "fourth"].map(|tenant| take_all(&semaphore, tenant));

        assert_eq!(held.each_ref().map(Vec::len), [14, 1, 1, 0]);
        drop(held);
        assert_eq!(semaphore.0.lock().free, 16);
        assert!(semaphore.0.lock().tenants.is_empty());
    }

    #[tokio::test]
    async fn tenants_alternate_however_many_waiters_each_has() {
        let semaphore = FairSemaphore::new(1);
        let order = Mutex::new(String::new());
        let work = async |tenant: &str| {
            let _permit = semaphore.acquire(tenant, New).await;
            tokio::task::yield_now().await;
            order.lock().push_str(tenant);
        };

        futures::future::join_all(["a", "a", "a", "a", "b", "b"].map(work)).await;

        assert_eq!(*order.lock(), "aababa");
    }

    #[tokio::test]
    async fn work_in_progress_overtakes_new_work() {
        let semaphore = FairSemaphore::new(1);
        let held = take_all(&semaphore, "shop");
        let mut new = pin!(semaphore.acquire("shop", New));
        let mut in_progress = pin!(semaphore.acquire("shop", InProgress));
        assert!(poll!(&mut new).is_pending() && poll!(&mut in_progress).is_pending());

        drop(held);

        assert!(poll!(&mut new).is_pending());
        drop(in_progress.await);
        assert!(poll!(&mut new).is_ready());
    }
}
