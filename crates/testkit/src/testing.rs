//! For tests that need something which not every checkout has.

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The folder `shared` beside the workspace, which holds public charts and indexes.
///
/// Where it is absent the calling test is reported as skipped, and should return.
pub fn shared() -> Option<PathBuf> {
    let found = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared").canonicalize().ok();
    if found.is_none() {
        skip("the folder ../shared is absent");
    }
    found
}

/// Whether this process is root's, as a real node needs.
///
/// Where it is not the calling test is reported as skipped, and should return.
pub fn is_root() -> bool {
    let is_root = std::fs::metadata("/proc/self").is_ok_and(|process| process.uid() == 0);
    if !is_root {
        skip("it needs root on Linux");
    }
    is_root
}

/// Says that the calling test is skipped.
///
/// # Panics
///
/// When `CI` is set, since every test must run there.
pub fn skip(reason: &str) {
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    assert!(std::env::var_os("CI").is_none(), "{test} cannot run: {reason}");
    // The harness captures `eprintln!`, and would hide this from a passing run.
    let _ = writeln!(std::io::stderr(), "skipped {test}: {reason}");
}

/// How many of something a test of scale uses. It is `full` if `WINDLASS_TEST_FULL_SIZE` is set, as it is in CI.
pub fn size(reduced: usize, full: usize) -> usize {
    if std::env::var_os("WINDLASS_TEST_FULL_SIZE").is_some() { full } else { reduced }
}
