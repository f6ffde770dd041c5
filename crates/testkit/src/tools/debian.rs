//! Unpacks Debian's packages, for programs that conda-forge lacks.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{install_once, on_path, run, system};
use windlass_sandbox::{During, Error};

/// Starts an unpacked Chromium, whose own launcher looks only in the system's folders.
const CHROMIUM: &str = include_str!("chromium.sh");

pub(super) fn chromium() -> Result<PathBuf, Error> {
    let prefix = install_once("chromium", |prefix| {
        let action = ["install", "--download-only", "--no-install-recommends", "--yes"];
        unpack_debian("chromium", &action, prefix)?;
        let mut options = File::options();
        let launcher = options.write(true).create_new(true).mode(0o755).open(prefix.join("chromium"));
        launcher.and_then(|mut file| file.write_all(CHROMIUM.as_bytes())).during("write Chromium's launcher")
    })?;
    Ok(prefix.join("chromium"))
}

/// A program from the `PATH`, or else from `folder` in Debian's package of the same name, which is unpacked
/// without root and without touching the system's own package lists.
pub(crate) fn debian_program(package: &'static str, folder: &str) -> Result<PathBuf, Error> {
    if let Some(installed) = on_path(package) {
        return Ok(installed);
    }
    let prefix = install_once(package, |prefix| unpack_debian(package, &["download"], prefix))?;
    Ok(prefix.join(folder).join(package))
}

/// Unpacks into `prefix` all that an `action` of `apt-get` downloads for `package`.
fn unpack_debian(package: &'static str, action: &[&str], prefix: &Path) -> Result<(), Error> {
    let Some(apt_get) = on_path("apt-get") else {
        return Err(Error::Unsupported { tool: package, system: system(), supported: "apt-get".into() });
    };
    let scratch = tempfile::tempdir().during("make a folder")?;
    fs::create_dir_all(scratch.path().join("lists/partial")).during("make a folder")?;
    for arguments in [vec!["update"], [action, &[package]].concat()] {
        let state = scratch.path().display();
        run(Command::new(&apt_get)
            .args([format!("-oDir::State::Lists={state}/lists"), format!("-oDir::Cache={state}")])
            .args([format!("-oDir::Cache::Archives={state}"), "-oDebug::NoLocking=true".into()])
            .args(arguments)
            .current_dir(&scratch))?;
    }
    let files = fs::read_dir(&scratch).during("list a folder")?.flatten().map(|file| file.path());
    let saved: Vec<_> =
        files.filter(|file| file.extension().is_some_and(|extension| extension == "deb")).collect();
    saved.first().ok_or("apt-get saved no package").during(format_args!("download {package}"))?;
    saved.iter().try_for_each(|file| run(Command::new("dpkg-deb").arg("--extract").arg(file).arg(prefix)))
}
