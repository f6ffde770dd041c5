//! A per-thread count of the bytes that values hold, from which a render's memory limit is enforced.

use std::cell::Cell;

thread_local! {
    static LIVE: Cell<isize> = const { Cell::new(0) };
}

/// Only the difference between two readings is meaningful, since a string may be dropped on another thread.
pub(crate) fn live() -> isize {
    LIVE.get()
}

/// By how much the count has grown since an earlier reading of [`live`].
#[inline]
pub(crate) fn since(start: isize) -> usize {
    live().wrapping_sub(start).max(0).cast_unsigned()
}

pub(crate) fn acquire(bytes: usize) {
    LIVE.set(LIVE.get().wrapping_add_unsigned(bytes));
}

pub(crate) fn release(bytes: usize) {
    LIVE.set(LIVE.get().wrapping_sub_unsigned(bytes));
}

/// Counts bytes that are not in a value, such as those of a parsed template, for as long as it lives.
#[derive(Debug)]
pub struct CountedBytes(usize);

impl CountedBytes {
    /// Starts counting this many bytes on the current thread.
    pub fn new(bytes: usize) -> Self {
        acquire(bytes);
        Self(bytes)
    }
}

impl Drop for CountedBytes {
    fn drop(&mut self) {
        release(self.0);
    }
}
