//! Settings for glibc's allocator, without which the operator holds several times the memory that it uses.

use std::sync::Once;

use libc::{M_ARENA_MAX, M_MMAP_THRESHOLD, c_int};

/// Each with the variable by which a user may choose otherwise.
const SETTINGS: [(&str, c_int, c_int); 2] = [
    // With a heap for each thread, what one render frees is of no use to the next.
    ("MALLOC_ARENA_MAX", M_ARENA_MAX, 1),
    // Left alone, this rises until large buffers leave holes in the heap.
    ("MALLOC_MMAP_THRESHOLD_", M_MMAP_THRESHOLD, 128 << 10),
];

/// Call this before any thread starts. Later calls do nothing.
pub(crate) fn keep_compact() {
    static ONCE: Once = Once::new();
    ONCE.call_once(apply_settings);
}

#[expect(unsafe_code, reason = "no crate wraps mallopt")]
fn apply_settings() {
    for (variable, parameter, value) in SETTINGS {
        if std::env::var_os(variable).is_none() {
            // SAFETY: it takes two integers, and no other thread is in the allocator.
            unsafe { libc::mallopt(parameter, value) };
        }
    }
}
