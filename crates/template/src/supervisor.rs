//! Lets a caller follow what a render uses, and interrupt it, so that many renders can share one process.
//!
//! A supervisor belongs to a thread, as the count of memory does. It therefore covers all that runs inside
//! [`supervise`]: loading a chart, merging its values and checking its schema, as well as its templates.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::value::memory;

/// The number of steps between two reports to the supervisor.
pub(crate) const STEPS_PER_REPORT: usize = 10_000;

/// Text is built in a buffer, copied out of the buffer, and copied again into the manifest.
const COPIES_OF_TEXT: usize = 3;

/// Decides whether the work on its thread may continue.
pub trait Supervisor {
    /// Called as the work goes on, and before each costly function and each large allocation.
    fn check(&self, usage: Usage) -> Result<(), Interrupted>;
}

/// What supervised work has used, including what it is about to use. Neither number ever falls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Units of work, as [`Limits::steps`](crate::Limits::steps) counts them.
    pub steps: usize,
    /// An estimate of the most memory that the work needs at one time.
    pub bytes: usize,
}

/// The supervisor has stopped the work. The result of interrupted work is meaningless, and must not be cached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the render was interrupted")]
pub struct Interrupted;

struct Scope {
    supervisor: Rc<dyn Supervisor>,
    memory_at_start: isize,
    steps: usize,
    peak_memory: usize,
    longest_text: usize,
}

thread_local! {
    static SCOPE: RefCell<Option<Scope>> = const { RefCell::new(None) };
}

/// Runs `work` on this thread, under a supervisor.
pub fn supervise<T>(supervisor: Rc<dyn Supervisor>, work: impl FnOnce() -> T) -> T {
    /// Threads are reused, so the scope must end even if the work panics.
    struct Restore(Option<Scope>);

    impl Drop for Restore {
        fn drop(&mut self) {
            SCOPE.set(self.0.take());
        }
    }

    let scope =
        Scope { supervisor, memory_at_start: memory::live(), steps: 0, peak_memory: 0, longest_text: 0 };
    let _restore = Restore(SCOPE.replace(Some(scope)));
    work()
}

/// Asks the supervisor, if there is one, whether the work may continue and allocate this many more bytes.
pub fn reserve(bytes: usize) -> Result<(), Interrupted> {
    report(bytes, |_| {})
}

/// Asks whether the work may continue with a text of this length.
pub(crate) fn reserve_text(length: usize) -> Result<(), Interrupted> {
    report(0, |scope| scope.longest_text = scope.longest_text.max(length))
}

fn report(more_bytes: usize, update: impl FnOnce(&mut Scope)) -> Result<(), Interrupted> {
    SCOPE.with_borrow_mut(|scope| {
        let Some(scope) = scope else { return Ok(()) };
        update(scope);
        scope.peak_memory =
            scope.peak_memory.max(memory::since(scope.memory_at_start).saturating_add(more_bytes));
        let bytes = scope.peak_memory.saturating_add(scope.longest_text.saturating_mul(COPIES_OF_TEXT));
        scope.supervisor.check(Usage { steps: scope.steps, bytes })
    })
}

/// Passes a growing count of steps on to the supervisor, in batches.
#[derive(Debug, Default)]
pub struct StepReporter {
    reported: Cell<usize>,
}

impl StepReporter {
    /// Takes the total number of steps so far. Most calls only compare two numbers.
    #[inline]
    pub fn advance_to(&self, steps: usize) -> Result<(), Interrupted> {
        if steps < self.next_report() {
            return Ok(());
        }
        let new_steps = steps - self.reported.get();
        report(0, |scope| scope.steps = scope.steps.saturating_add(new_steps))?;
        self.reported.set(steps);
        Ok(())
    }

    #[inline]
    pub(crate) fn next_report(&self) -> usize {
        self.reported.get().saturating_add(STEPS_PER_REPORT)
    }
}
