//! Settings for glibc's allocator, without which the operator holds several times the memory that it uses.

use std::sync::Once;

use libc::{M_ARENA_MAX, M_MMAP_THRESHOLD, c_int};

/// Each setting has the environment variable with which a user can override it.
const SETTINGS: [(&str, c_int, c_int); 2] = [
    // With an arena for each thread, the next render could not reuse the memory that the last one freed.
    ("MALLOC_ARENA_MAX", M_ARENA_MAX, 1),
    // By default this threshold rises, until large buffers fragment the heap.
    ("MALLOC_MMAP_THRESHOLD_", M_MMAP_THRESHOLD, 128 << 10),
];

/// Call this before any thread starts. Later calls do nothing.
pub(crate) fn tune_allocator() {
    static ONCE: Once = Once::new();
    ONCE.call_once(apply_settings);
}

#[expect(unsafe_code, reason = "no crate wraps mallopt")]
fn apply_settings() {
    for (variable, parameter, value) in SETTINGS {
        if std::env::var_os(variable).is_none() {
            // SAFETY: `mallopt` takes two integers, and no other thread is using the allocator yet.
            unsafe { libc::mallopt(parameter, value) };
        }
    }
}
