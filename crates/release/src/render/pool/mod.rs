//! The threads, CPU and memory that all the renders of a process share.
//!
//! Every render starts in the lane for short work, with a small allowance of memory. A render that turns out to need
//! more asks for it as it goes:
//!
//! | The render | It needs |
//! |---|---|
//! | outgrows its allowance | shared memory, or else the one permit to grow to its own limit |
//! | takes many steps | a permit for costly renders, of which there is one for each core |
//! | waits long for its lookups | a permit for slow lookups |
//!
//! If what it needs is not free, the render is interrupted. It gives back all that it holds, waits, and then starts
//! again. Rendering has no side effects, so this is safe, and it happens at most twice for memory and once for each
//! other row. A waiting render thus holds no thread, and no memory that it has used, so any number of them can wait
//! without a deadlock.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::num::NonZero;
use std::pin::pin;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use windlass_task::{FairSemaphore, Permit, Priority, blocking, try_without_worker};
use windlass_template::supervisor::{Interrupted, Supervisor, Usage, supervise};

const MIB: usize = 1 << 20;

/// After a render that needed more than this, the allocator is told to return free memory to the system.
const TRIM_ABOVE: usize = 32 * MIB;

pub(super) static POOL: LazyLock<Arc<RenderPool>> = LazyLock::new(|| RenderPool::new(Capacity::default()));

/// Runs work that renders or unpacks a chart, within the CPU and memory that all renders share.
///
/// `namespace` is the tenant on whose behalf the work is done. `work` may be interrupted and run again, so it must have
/// no side effects. Dropping the future interrupts it too. The caller's worker is free meanwhile.
pub async fn within_render_limits<T: Send + 'static>(
    namespace: &str,
    work: impl Fn() -> T + Send + Sync + 'static,
) -> T {
    POOL.run(namespace, move |_| work()).await
}

/// The memory limit in Windlass's own chart is derived from these numbers.
#[derive(Clone, Copy)]
struct Capacity {
    short_renders: usize,
    costly_renders: usize,
    slow_lookups: usize,
    /// The steps after which a render counts as costly.
    short_steps: usize,
    /// How long a render may wait for all its lookups before they count as slow.
    short_lookup_time: Duration,
    /// The bytes that each running render may use without taking shared memory.
    allowance: usize,
    /// One namespace may take half of this.
    shared_memory: usize,
}

impl Default for Capacity {
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self {
            short_renders: 16,
            // With at least two permits, the semaphore keeps one back from a namespace that wants them all.
            costly_renders: cores.clamp(2, 16),
            slow_lookups: 8,
            short_steps: 2_000_000,
            short_lookup_time: Duration::from_secs(1),
            allowance: 8 * MIB,
            shared_memory: 256 * MIB,
        }
    }
}

pub(super) struct RenderPool {
    capacity: Capacity,
    short_renders: FairSemaphore,
    costly_renders: FairSemaphore,
    slow_lookups: FairSemaphore,
    /// Its one permit lets a render grow to its own limit, without shared memory.
    large_render: FairSemaphore,
    /// The bytes of shared memory that each namespace holds.
    shared_memory: Mutex<HashMap<Arc<str>, usize>>,
    shared_memory_freed: Notify,
}

/// The permits that a render's earlier attempts have shown it to need.
#[derive(Clone, Copy, Default)]
struct Needs {
    memory: Memory,
    slow_lookups: bool,
    costly: bool,
}

/// The memory that an attempt has before it starts.
#[derive(Clone, Copy, Default)]
enum Memory {
    #[default]
    Allowance,
    /// This much shared memory or the permit of a large render, whichever is free first.
    Shared(usize),
    Large,
}

/// What one attempt holds. It is all given back when this is dropped.
struct Resources {
    pool: Arc<RenderPool>,
    namespace: Arc<str>,
    short: Option<Permit>,
    costly: Option<Permit>,
    slow_lookups: Option<Permit>,
    large: Option<Permit>,
    shared_bytes: usize,
}

/// One attempt at a render, on the thread that runs it.
pub(super) struct Attempt {
    capacity: Capacity,
    resources: RefCell<Resources>,
    needs: Cell<Needs>,
    /// Set when the caller has gone, or when the render has to wait and start again.
    interrupted: CancellationToken,
    lookup_time: Cell<Duration>,
    peak_bytes: Cell<usize>,
}

impl RenderPool {
    fn new(capacity: Capacity) -> Arc<Self> {
        Arc::new(Self {
            capacity,
            short_renders: FairSemaphore::new(capacity.short_renders),
            costly_renders: FairSemaphore::new(capacity.costly_renders),
            slow_lookups: FairSemaphore::new(capacity.slow_lookups),
            large_render: FairSemaphore::new(1),
            shared_memory: Mutex::default(),
            shared_memory_freed: Notify::new(),
        })
    }

    /// As [`within_render_limits`], for work that makes lookups.
    pub(super) async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        namespace: &str,
        work: impl Fn(&Attempt) -> T + Send + Sync + 'static,
    ) -> T {
        let work = Arc::new(work);
        let attempts = async {
            let mut needs = Needs::default();
            loop {
                let resources = self.acquire(namespace, needs).await;
                let interrupted = CancellationToken::new();
                let _interrupt_on_drop = interrupted.clone().drop_guard();
                let work = Arc::clone(&work);
                match blocking(move || Attempt::run(resources, needs, interrupted, &*work)).await {
                    Ok(output) => return output,
                    Err(more) => needs = more,
                }
            }
        };
        // The box keeps the futures of all callers small.
        try_without_worker(Box::pin(attempts)).await
    }

    /// Permits are always awaited in this order, so no two renders can wait for each other.
    async fn acquire(self: &Arc<Self>, namespace: &str, needs: Needs) -> Resources {
        let mut resources = Resources {
            pool: Arc::clone(self),
            namespace: namespace.into(),
            short: None,
            costly: None,
            slow_lookups: None,
            large: None,
            shared_bytes: 0,
        };
        let large = self.large_render.acquire(namespace, Priority::New);
        resources.large = match needs.memory {
            Memory::Allowance => None,
            Memory::Shared(bytes) => tokio::select! {
                biased;
                () = resources.take_shared(bytes) => None,
                permit = large => Some(permit),
            },
            Memory::Large => Some(large.await),
        };
        // Other namespaces may be waiting for what this render holds, so it then overtakes in the next queue.
        let mut priority =
            if matches!(needs.memory, Memory::Allowance) { Priority::New } else { Priority::InProgress };
        let mut permit = async |semaphore: &FairSemaphore, is_needed: bool| {
            if !is_needed {
                return None;
            }
            Some(semaphore.acquire(namespace, std::mem::replace(&mut priority, Priority::InProgress)).await)
        };
        resources.slow_lookups = permit(&self.slow_lookups, needs.slow_lookups).await;
        resources.costly = permit(&self.costly_renders, needs.costly).await;
        resources.short = permit(&self.short_renders, !needs.slow_lookups && !needs.costly).await;
        resources
    }
}

impl Resources {
    /// Makes sure of this much memory, and says whether that was possible without waiting.
    fn try_grow(&mut self, bytes: usize) -> bool {
        let wanted = bytes.saturating_sub(self.pool.capacity.allowance);
        if self.large.is_some()
            || wanted <= self.shared_bytes
            || self.try_take_shared(wanted - self.shared_bytes)
        {
            return true;
        }
        self.large = self.try_acquire(&self.pool.large_render);
        if self.large.is_some() {
            self.release_shared();
        }
        self.large.is_some()
    }

    async fn take_shared(&mut self, bytes: usize) {
        let pool = Arc::clone(&self.pool);
        loop {
            let freed = pool.shared_memory_freed.notified();
            if self.try_take_shared(bytes) {
                return;
            }
            freed.await;
        }
    }

    fn try_take_shared(&mut self, bytes: usize) -> bool {
        let capacity = self.pool.capacity.shared_memory;
        let mut holders = self.pool.shared_memory.lock();
        let free = capacity - holders.values().sum::<usize>();
        let free_for_namespace = capacity / 2 - holders.get(&self.namespace).unwrap_or(&0);
        if bytes > free.min(free_for_namespace) {
            return false;
        }
        *holders.entry(Arc::clone(&self.namespace)).or_default() += bytes;
        self.shared_bytes += bytes;
        true
    }

    fn release_shared(&mut self) {
        let mut holders = self.pool.shared_memory.lock();
        if let Some(held) = holders.get_mut(&self.namespace) {
            *held -= std::mem::take(&mut self.shared_bytes);
            if *held == 0 {
                holders.remove(&self.namespace);
            }
            self.pool.shared_memory_freed.notify_waiters();
        }
    }

    /// Leaves the short lane for that of costly renders, and says whether there was room.
    fn try_become_costly(&mut self) -> bool {
        self.costly = self.costly.take().or_else(|| self.try_acquire(&self.pool.costly_renders));
        self.short.take_if(|_| self.costly.is_some());
        self.costly.is_some()
    }

    /// Leaves the short lane for that of slow lookups, and says whether there was room.
    fn try_become_slow(&mut self) -> bool {
        self.slow_lookups = self.slow_lookups.take().or_else(|| self.try_acquire(&self.pool.slow_lookups));
        self.short.take_if(|_| self.slow_lookups.is_some());
        self.slow_lookups.is_some()
    }

    fn try_acquire(&self, semaphore: &FairSemaphore) -> Option<Permit> {
        semaphore.acquire(&self.namespace, Priority::New).now_or_never()
    }
}

impl Drop for Resources {
    fn drop(&mut self) {
        self.release_shared();
    }
}

impl Attempt {
    /// Returns the output, or else what the next attempt needs.
    fn run<T>(
        resources: Resources,
        needs: Needs,
        interrupted: CancellationToken,
        work: impl Fn(&Self) -> T,
    ) -> Result<T, Needs> {
        let attempt = Rc::new(Self {
            capacity: resources.pool.capacity,
            resources: RefCell::new(resources),
            needs: Cell::new(needs),
            interrupted,
            lookup_time: Cell::default(),
            peak_bytes: Cell::default(),
        });
        let output = Some(supervise(Rc::<Self>::clone(&attempt), || work(&attempt)));
        let output = output.filter(|_| !attempt.interrupted.is_cancelled());
        if attempt.peak_bytes.get() > TRIM_ABOVE {
            return_free_memory();
        }
        output.ok_or(attempt.needs.get())
    }

    /// How long this attempt has waited for lookups so far.
    pub(super) fn lookup_time(&self) -> Duration {
        self.lookup_time.get()
    }

    /// Blocks until a lookup is answered. Once the render's lookups are slow, it holds no CPU permit meanwhile.
    pub(super) fn wait_for<F: Future>(&self, lookup: F) -> Result<F::Output, Interrupted> {
        let started = Instant::now();
        let time_left = self.capacity.short_lookup_time.saturating_sub(self.lookup_time.get());
        let wait = async {
            let mut lookup = pin!(lookup);
            if let Ok(answer) = tokio::time::timeout(time_left, &mut lookup).await {
                return Ok(answer);
            }
            self.needs.update(|needs| Needs { slow_lookups: true, ..needs });
            self.continue_if(self.resources.borrow_mut().try_become_slow())?;
            let was_costly = self.resources.borrow_mut().costly.take().is_some();
            let answer = lookup.await;
            if was_costly {
                let semaphore = self.resources.borrow().pool.costly_renders.clone();
                let namespace = Arc::clone(&self.resources.borrow().namespace);
                let permit = semaphore.acquire(&namespace, Priority::InProgress).await;
                self.resources.borrow_mut().costly = Some(permit);
            }
            Ok(answer)
        };
        let answer = Handle::current().block_on(self.interrupted.run_until_cancelled(wait));
        self.lookup_time.update(|time| time + started.elapsed());
        answer.unwrap_or(Err(Interrupted))
    }

    fn continue_if(&self, may_continue: bool) -> Result<(), Interrupted> {
        if !may_continue {
            self.interrupted.cancel();
        }
        if self.interrupted.is_cancelled() { Err(Interrupted) } else { Ok(()) }
    }
}

impl Supervisor for Attempt {
    fn check(&self, usage: Usage) -> Result<(), Interrupted> {
        if self.interrupted.is_cancelled() {
            return Err(Interrupted);
        }
        let mut resources = self.resources.borrow_mut();
        let has_memory = resources.try_grow(usage.bytes);
        let memory = match self.needs.get().memory {
            _ if resources.large.is_some() => Memory::Large,
            enough if has_memory => enough,
            // The render was still growing, so it asks for more than it has come to.
            Memory::Allowance => Memory::Shared(usage.bytes.saturating_mul(2)),
            Memory::Shared(_) | Memory::Large => Memory::Large,
        };
        self.needs.update(|needs| Needs { memory, ..needs });
        self.continue_if(has_memory)?;
        self.peak_bytes.set(usage.bytes);
        if usage.steps > self.capacity.short_steps {
            self.needs.update(|needs| Needs { costly: true, ..needs });
            self.continue_if(resources.try_become_costly())?;
        }
        Ok(())
    }
}

/// glibc keeps small freed blocks for reuse, so without this the process would stay at the size of its largest render.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "no crate wraps malloc_trim")]
fn return_free_memory() {
    // SAFETY: the function takes one integer, and locks the heap itself.
    unsafe { libc::malloc_trim(0) };
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn return_free_memory() {}

#[cfg(test)]
mod tests;
