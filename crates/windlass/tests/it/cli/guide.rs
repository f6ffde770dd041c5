//! `docs/getting-started.md`, run as it is written.

use std::path::Path;
use std::process::{Command, Stdio};

use super::shell::path_with_windlass;
use crate::sandbox::private_cache;

const GUIDE: &str = include_str!("../../../../../docs/getting-started.md");
/// The binary is built already, and a step that fails must leave nothing running.
const PRELUDE: &str = "cargo() { :; }; trap 'kill $(jobs -p) 2> /dev/null || :; windlass sandbox down' EXIT";

fn blocks(language: &str) -> impl Iterator<Item = &'static str> {
    GUIDE
        .split("```")
        .skip(1)
        .step_by(2)
        .filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

#[test]
fn the_guides_commands_print_what_it_shows() {
    let cache = private_cache();
    let checkout = tempfile::tempdir().unwrap();
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples");
    std::os::unix::fs::symlink(examples, checkout.path().join("examples")).unwrap();
    let script = format!("exec 2>&1; {PRELUDE}\n{}", blocks("sh").collect::<String>());

    let mut shell = Command::new("bash");
    shell.args(["-ec", &script]).current_dir(&checkout).stdin(Stdio::null());
    shell
        .env("PATH", path_with_windlass())
        .env("XDG_CACHE_HOME", cache.path())
        .env("KUBECONFIG", "/dev/null");
    let output = shell.output().unwrap();

    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{printed}");
    let mut rest = &*printed;
    // An ellipsis stands for what differs from run to run.
    for piece in blocks("text").flat_map(str::lines).flat_map(|line| line.split('…')).map(str::trim) {
        rest = rest.split_once(piece).unwrap_or_else(|| panic!("{piece:?} is not next in:\n{printed}")).1;
    }
}
