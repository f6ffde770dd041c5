//! The user's cache folder, which any number of processes fill at once.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::error::{During, Error};

/// The file that marks an installation as complete.
const INSTALLED: &str = ".installed";

/// `$XDG_CACHE_HOME/windlass`, or `~/.cache/windlass`.
pub fn cache_folder() -> Result<PathBuf, Error> {
    std::env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|folder| folder.is_absolute())
        .or_else(|| Some(std::env::home_dir()?.join(".cache")))
        .map(|cache| cache.join("windlass"))
        .ok_or("neither XDG_CACHE_HOME nor HOME is set")
        .during("find the cache folder")
}

/// Fills the cache's folder `name` unless that was done before. An interrupted attempt is started afresh.
pub fn install_once(name: &str, install: impl FnOnce(&Path) -> Result<(), Error>) -> Result<PathBuf, Error> {
    let tools = cache_folder()?.join("tools");
    let prefix = tools.join(name);
    let done = prefix.join(INSTALLED);
    if done.exists() {
        return Ok(prefix);
    }
    // One lock serves all tools, because their installers share a download cache.
    let _lock = lock(&tools).during(format_args!("lock {}", tools.display()))?;
    if !done.exists() {
        progress(&format!("Installing {name} into {}", tools.display()));
        if prefix.exists() {
            fs::remove_dir_all(&prefix).during(format_args!("clear {}", prefix.display()))?;
        }
        install(&prefix)?;
        fs::write(&done, "").during(format_args!("write {}", done.display()))?;
    }
    Ok(prefix)
}

/// The cache's folder `name`, if [`install_once`] has filled it.
pub(super) fn installed(name: &str) -> Option<PathBuf> {
    Some(cache_folder().ok()?.join("tools").join(name)).filter(|prefix| prefix.join(INSTALLED).exists())
}

fn lock(folder: &Path) -> io::Result<File> {
    fs::create_dir_all(folder)?;
    let file = File::create(folder.join(".lock"))?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            progress("Waiting for another installation to finish");
            file.lock()?;
        }
        Err(TryLockError::Error(error)) => return Err(error),
    }
    Ok(file)
}

/// Goes around the test harness's capture, so that a first test run does not seem to hang.
fn progress(message: &str) {
    let _ = writeln!(io::stderr(), "{message}");
}
