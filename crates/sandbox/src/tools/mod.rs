//! Pinned programs from conda-forge, installed into the user's cache folder on first use.
//!
//! Every function here blocks, shows progress on standard error while it installs, and may be called by any
//! number of threads and processes at once.

use std::env::consts::{ARCH, OS};
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::error::{During, Error};

/// The version of a real node, and of a sandbox unless [`sandbox_version`] gives the older one.
pub const KUBERNETES_VERSION: &str = "1.34.3";
/// The version that a [`Fleet`](crate::Fleet) starts at.
pub const OLDER_KUBERNETES_VERSION: &str = "1.33.4";
/// The environment variable that chooses between the two for every sandbox.
const VERSION_VARIABLE: &str = "WINDLASS_SANDBOX_KUBERNETES";

const LINUX: &[&str] = &["linux x86_64"];
const UNIX: &[&str] = &["linux x86_64", "linux aarch64", "macos x86_64", "macos aarch64"];

/// Packages that are installed together, in a folder of their own.
struct Toolset {
    name: &'static str,
    packages: &'static [&'static str],
    systems: &'static [&'static str],
}

const HELM_4: Toolset = Toolset { name: "helm-4.2.0", packages: &["kubernetes-helm=4.2.0"], systems: UNIX };
const HELM_3: Toolset = Toolset { name: "helm-3.19.0", packages: &["kubernetes-helm=3.19.0"], systems: UNIX };
const KUBERNETES: Toolset = Toolset {
    name: "kubernetes-1.34.3",
    packages: &["kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd=3.4.16"],
    systems: LINUX,
};
const NODE: Toolset = Toolset {
    name: "kubernetes-node-1.34.3",
    packages: &["kubernetes-node=1.34.3", "coredns=1.8.4"],
    systems: LINUX,
};
const OLDER_KUBERNETES: Toolset = Toolset {
    name: "kubernetes-1.33.4",
    packages: &["kubernetes-server=1.33.4", "kubernetes-node=1.33.4", "kubernetes-client=1.33.4"],
    systems: LINUX,
};
const SEAWEEDFS: Toolset = Toolset { name: "seaweedfs-4.18", packages: &["seaweedfs=4.18"], systems: LINUX };

/// The path of Helm 4.2.0.
pub fn helm4() -> Result<PathBuf, Error> {
    Ok(HELM_4.programs()?.join("helm"))
}

/// The path of Helm 3.19.0.
pub fn helm3() -> Result<PathBuf, Error> {
    Ok(HELM_3.programs()?.join("helm"))
}

/// The path of the `kubectl` that matches the sandbox.
pub fn kubectl() -> Result<PathBuf, Error> {
    Ok(sandbox_kubernetes()?.join("kubectl"))
}

/// The folder that holds etcd, and the Kubernetes servers and `kubectl` at [`KUBERNETES_VERSION`].
pub fn kubernetes() -> Result<PathBuf, Error> {
    KUBERNETES.programs()
}

/// The Kubernetes version of every sandbox: [`KUBERNETES_VERSION`], unless the environment variable
/// `WINDLASS_SANDBOX_KUBERNETES` names [`OLDER_KUBERNETES_VERSION`]. Any other version is an error.
pub fn sandbox_version() -> Result<&'static str, Error> {
    pinned_version(&std::env::var_os(VERSION_VARIABLE).unwrap_or_default().to_string_lossy())
}

fn pinned_version(wanted: &str) -> Result<&'static str, Error> {
    match wanted {
        "" | KUBERNETES_VERSION => Ok(KUBERNETES_VERSION),
        OLDER_KUBERNETES_VERSION => Ok(OLDER_KUBERNETES_VERSION),
        _ => Err(format!("{VERSION_VARIABLE} must be {KUBERNETES_VERSION} or {OLDER_KUBERNETES_VERSION}"))
            .during(format_args!("run Kubernetes {wanted:?}")),
    }
}

/// The folder that holds the Kubernetes servers and `kubectl` at [`sandbox_version`].
pub(crate) fn sandbox_kubernetes() -> Result<PathBuf, Error> {
    let version = sandbox_version()?;
    // Either version needs the etcd that comes with these.
    let newer = kubernetes()?;
    if version == KUBERNETES_VERSION { Ok(newer) } else { older_kubernetes() }
}

/// The path of `weed`, which is an S3 server among other things.
pub fn seaweedfs() -> Result<PathBuf, Error> {
    Ok(SEAWEEDFS.programs()?.join("weed"))
}

/// The path of an OCI registry, which conda-forge does not have.
pub fn registry() -> Result<PathBuf, Error> {
    debian_program("docker-registry", "usr/bin")
}

/// The path of Chromium: from the `PATH`, or else Debian's, unpacked with the libraries that this system lacks.
pub fn chromium() -> Result<PathBuf, Error> {
    if let Some(installed) = ["chromium", "chromium-browser", "google-chrome"].into_iter().find_map(on_path) {
        return Ok(installed);
    }
    let prefix = install_once("chromium", |prefix| {
        let action = ["install", "--download-only", "--no-install-recommends", "--yes"];
        unpack_debian("chromium", &action, prefix)?;
        let mut options = File::options();
        let launcher = options.write(true).create_new(true).mode(0o755).open(prefix.join("chromium"));
        launcher.and_then(|mut file| file.write_all(CHROMIUM.as_bytes())).during("write Chromium's launcher")
    })?;
    Ok(prefix.join("chromium"))
}

/// The folder that holds `kubeadm`, the kubelet, `kube-proxy` and `coredns`.
pub(crate) fn kubernetes_node() -> Result<PathBuf, Error> {
    NODE.programs()
}

/// The folder that holds all of Kubernetes at [`OLDER_KUBERNETES_VERSION`].
pub(crate) fn older_kubernetes() -> Result<PathBuf, Error> {
    OLDER_KUBERNETES.programs()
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
    let saved: Vec<_> = files.filter(|file| file.extension().is_some_and(|it| it == "deb")).collect();
    saved.first().ok_or("apt-get saved no package").during(format_args!("download {package}"))?;
    saved.iter().try_for_each(|file| run(Command::new("dpkg-deb").arg("--extract").arg(file).arg(prefix)))
}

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

impl Toolset {
    fn programs(&self) -> Result<PathBuf, Error> {
        self.check_system(&system())?;
        Ok(install_once(self.name, |prefix| self.install(prefix))?.join("bin"))
    }

    fn check_system(&self, system: &str) -> Result<(), Error> {
        if self.systems.contains(&system) {
            return Ok(());
        }
        Err(Error::Unsupported {
            tool: self.name,
            system: system.into(),
            supported: self.systems.join(" or "),
        })
    }

    fn install(&self, prefix: &Path) -> Result<(), Error> {
        if let Some(conda) = ["micromamba", "mamba", "conda"].into_iter().find_map(on_path) {
            return run(Command::new(conda)
                .args(["create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"])
                .arg(prefix)
                .args(self.packages));
        }
        let python = on_path("python3").ok_or(Error::NoInstaller(self.name))?;
        let environment = prefix.with_file_name("py-rattler");
        run(Command::new(python).args(["-m", "venv"]).arg(&environment))?;
        let python = environment.join("bin/python");
        run(Command::new(&python).args(["-m", "pip", "install", "--quiet", "py-rattler==0.30.0"]))?;
        run(Command::new(&python).args(["-c", RATTLER]).arg(prefix).args(self.packages))
    }
}

fn system() -> String {
    format!("{OS} {ARCH}")
}

/// py-rattler is a library without a command line. Arguments: the prefix, then the packages.
const RATTLER: &str = "import asyncio, sys, rattler
async def main():
    found = await rattler.solve(['conda-forge'], sys.argv[2:], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(found, target_prefix=sys.argv[1])
asyncio.run(main())";

/// Starts an unpacked Chromium, whose own launcher looks only in the system's folders.
const CHROMIUM: &str = include_str!("chromium.sh");

/// Fills the cache's folder `name` unless that was done before. An interrupted attempt is started afresh.
pub(crate) fn install_once(
    name: &str,
    install: impl FnOnce(&Path) -> Result<(), Error>,
) -> Result<PathBuf, Error> {
    let tools = cache_folder()?.join("tools");
    let prefix = tools.join(name);
    let done = prefix.join(".installed");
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

pub(crate) fn run(command: &mut Command) -> Result<(), Error> {
    let step = format!("install tools with {}", command.get_program().display());
    let status = command.stdin(Stdio::null()).stdout(io::stderr()).status().during(&step)?;
    if status.success() { Ok(()) } else { Err(format!("it ended with {status}")).during(step) }
}

pub(crate) fn on_path(program: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pinned_version_can_be_chosen() {
        let chosen = ["", "1.34.3", "1.33.4"].map(|wanted| pinned_version(wanted).unwrap());

        assert_eq!(chosen, ["1.34.3", "1.34.3", "1.33.4"]);
        assert_eq!(pinned_version("1.33").unwrap_err().to_string(), "cannot run Kubernetes \"1.33\"");
    }

    #[test]
    fn an_unsupported_system_is_told_what_is_supported() {
        let error = KUBERNETES.check_system("macos aarch64").unwrap_err();

        assert_eq!(
            error.to_string(),
            "kubernetes-1.34.3 cannot be installed on macos aarch64: it needs linux x86_64"
        );
    }
}
