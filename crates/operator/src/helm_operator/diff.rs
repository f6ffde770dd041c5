//! The difference between two manifests, line by line.

use std::io::Write;
use std::time::Duration;

use similar::{ChangeTag, TextDiff};

/// After this the diff is still true, and may be longer than it need be.
const TIMEOUT: Duration = Duration::from_secs(1);

/// Prints every line of two masked manifests to standard output: added ones green, and removed ones red.
pub(super) fn print(before: &str, after: &str) {
    let diff = TextDiff::configure().timeout(TIMEOUT).diff_lines(before, after);
    let lines = diff.iter_all_changes().map(|change| {
        let line = change.value().trim_end_matches('\n');
        match change.tag() {
            ChangeTag::Insert => format!("\x1b[32m+{line}\x1b[0m\n"),
            ChangeTag::Delete => format!("\x1b[31m-{line}\x1b[0m\n"),
            ChangeTag::Equal => format!(" {line}\n"),
        }
    });
    // A log that nobody reads must not stop the operator.
    let _ = std::io::stdout().write_all(lines.collect::<String>().as_bytes());
}
