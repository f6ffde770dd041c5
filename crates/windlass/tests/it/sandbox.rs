//! `windlass sandbox`, and the promise that nothing outlives a sandbox.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;
use windlass_testkit::tools;

/// A cache folder with a lock file of its own, so that the developer's sandbox is left alone.
pub(crate) fn private_cache() -> TempDir {
    tools::kubectl().expect("Kubernetes is installed");
    let cache = tempfile::tempdir().expect("a folder");
    std::fs::create_dir(cache.path().join("windlass")).expect("a folder");
    let installed = tools::cache_folder().expect("a cache folder").join("tools");
    std::os::unix::fs::symlink(installed, cache.path().join("windlass/tools")).expect("a link");
    cache
}

fn sandbox(cache: &TempDir, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_windlass"));
    command.arg("sandbox").args(arguments).env("XDG_CACHE_HOME", cache.path());
    command
}

fn state_folder(export: &str) -> PathBuf {
    let kubeconfig = Path::new(export.split('\'').nth(1).expect("a quoted path"));
    kubeconfig.parent().expect("a folder").into()
}

/// The control plane's programs work in the state folder.
pub(crate) fn processes_in(folder: &Path) -> usize {
    let processes = std::fs::read_dir("/proc").expect("/proc").flatten();
    let folders = processes.filter_map(|process| process.path().join("cwd").read_link().ok());
    folders.filter(|cwd| cwd.to_string_lossy().starts_with(&*folder.to_string_lossy())).count()
}

#[test]
fn a_sandbox_stays_up_until_down_removes_all_of_it() {
    let cache = private_cache();
    let up = || String::from_utf8(sandbox(&cache, &["up"]).output().unwrap().stdout).unwrap();

    let export = up();
    let again = up();
    let folder = state_folder(&export);
    let running = processes_in(&folder);
    let down = sandbox(&cache, &["down"]).output().unwrap();

    assert_eq!((again, running), (export, 4));
    assert!(down.status.success());
    assert_eq!((processes_in(&folder), folder.exists()), (0, false));
}

#[test]
fn nothing_is_left_when_the_owner_is_killed() {
    let cache = private_cache();
    let mut owner = sandbox(&cache, &["up", "--foreground"]).stdout(Stdio::piped()).spawn().unwrap();
    let export = BufReader::new(owner.stdout.take().unwrap()).lines().next();

    owner.kill().unwrap();
    owner.wait().unwrap();

    let folder = state_folder(&export.unwrap().unwrap());
    let deadline = Instant::now() + Duration::from_mins(1);
    while folder.exists() || processes_in(&folder) > 0 {
        assert!(Instant::now() < deadline, "{} is still in use", folder.display());
        std::thread::sleep(Duration::from_millis(50));
    }
}
