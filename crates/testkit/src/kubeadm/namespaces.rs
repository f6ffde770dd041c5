//! Namespaces that hold all of one cluster, and cannot outlive their owner.
//!
//! Their first process waits for the end of a pipe, which the system closes however the owner ends. The kernel
//! then kills all the others, and with them go every mount and network device. That leaves cgroups and files,
//! which a clean-up shell removes. If that shell is killed too, the next cluster to start does its work.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::NodeFiles;
use crate::tools;
use windlass_sandbox::processes::{output, shell};
use windlass_sandbox::{During, Error};

const CLEANUP: &str = include_str!("files/cleanup.sh");
const HOLDER: &str =
    "exec unshare --mount --net --pid --fork --mount-proc --kill-child sh -c 'echo; read -r _'";
const NETWORK: &str = "
    echo 0 >/proc/sys/net/ipv4/ip_forward
    echo 0 >/proc/sys/net/bridge/bridge-nf-call-iptables
    chroot system ip link add hub up type bridge
    chroot system ip address add 10.77.0.1/24 dev hub";

pub(super) struct LinuxNamespaces {
    folder: PathBuf,
    holder: Child,
    cleanup: Child,
    /// Tells other processes that the folder is in use.
    _lock: File,
}

impl LinuxNamespaces {
    /// In its folder, `system` leads to the machines' root file system and `runc` to that program.
    pub(super) fn new(node_files: &NodeFiles) -> Result<Self, Error> {
        // The folder is on the same file system as the node files, so that hard links to them can be made.
        let clusters = tools::cache_folder()?.join("clusters");
        let (folder, lock) = claim_folder(&clusters).during(format_args!("use {}", clusters.display()))?;
        let cleanup = shell(CLEANUP).arg(&folder).spawn().during("start sh")?;
        let holder =
            shell(HOLDER).stdout(Stdio::piped()).stderr(Stdio::inherit()).spawn().during("start sh")?;
        let mut namespaces = Self { folder, holder, cleanup, _lock: lock };

        // Until the holder prints a line, it is still in the host's namespaces.
        let first_line = namespaces.holder.stdout.take().and_then(|out| BufReader::new(out).lines().next());
        first_line.and_then(Result::ok).ok_or("unshare failed; it needs root").during("make namespaces")?;
        for (name, target) in [("system", &node_files.system), ("runc", &node_files.runc)] {
            symlink(target, namespaces.folder.join(name)).during("make a link")?;
        }
        namespaces.script(NETWORK, &[])?;
        Ok(namespaces)
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    /// Also the name of the cgroup that the clean-up shell removes, with all below it.
    pub(super) fn name(&self) -> String {
        self.folder.file_name().unwrap_or_default().display().to_string()
    }

    /// A command that runs inside, in the folder.
    pub(super) fn command(&self, program: &str) -> Command {
        let mut command = Command::new("nsenter");
        for (flag, namespace) in [("mount", "mnt"), ("net", "net"), ("pid", "pid_for_children")] {
            command.arg(format!("--{flag}=/proc/{}/ns/{namespace}", self.holder.id()));
        }
        command.args(["env", "--chdir"]).arg(&self.folder).arg(program).stdin(Stdio::null());
        command.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
        command
    }

    /// Runs a shell script inside, which stops at its first failure.
    pub(super) fn script(&self, script: &str, arguments: &[&str]) -> Result<String, Error> {
        output(self.command("sh").args(["-ec", script, "sh"]).args(arguments))
    }
}

impl Drop for LinuxNamespaces {
    fn drop(&mut self) {
        // The clean-up shell may have to thaw processes before the holder can end. Waiting closes the shell's input.
        drop(self.holder.stdin.take());
        let _ = self.cleanup.wait();
        let _ = self.holder.wait();
    }
}

/// Makes and locks a new folder, having cleared up after those that nobody holds any longer.
fn claim_folder(clusters: &Path) -> std::io::Result<(PathBuf, File)> {
    fs::create_dir_all(clusters)?;
    let folder_lock = File::open(clusters)?;
    folder_lock.lock()?;
    for folder in fs::read_dir(clusters)?.flatten().map(|entry| entry.path()) {
        if File::open(&folder).is_ok_and(|folder| folder.try_lock().is_ok()) {
            shell(CLEANUP).arg(folder).spawn()?.wait()?;
        }
    }
    let mut builder = tempfile::Builder::new();
    let builder = builder.prefix("windlass-cluster-").permissions(PermissionsExt::from_mode(0o700));
    let folder = builder.tempdir_in(clusters)?.keep();
    let lock = File::open(&folder)?;
    lock.lock()?;
    Ok((folder, lock))
}
