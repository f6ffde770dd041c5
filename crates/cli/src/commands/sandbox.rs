//! `windlass sandbox`: a local control plane that keeps running between commands.
//!
//! A `windlass` process owns the sandbox and holds a lock file for as long as it runs. A sandbox is therefore running
//! exactly when that file is locked, even if an earlier one was killed.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, bail};
use clap::{Args, Subcommand};
use rustix::process::{Pid, Signal, kill_process};
use windlass_sandbox::{Options, Sandbox, tools};

use crate::runtime;
use crate::terminal::{print_verbatim, say, shell_quote};

#[derive(Subcommand)]
pub(super) enum SandboxCommand {
    /// Start the sandbox, and print the shell command that points KUBECONFIG at it
    Up(Up),
    /// Stop the sandbox and delete everything in it
    Down,
}

#[derive(Args)]
pub(super) struct Up {
    /// Stay in the foreground until Ctrl-C
    #[arg(long)]
    foreground: bool,
    /// Leave the MutatingAdmissionPolicy API disabled, as Kubernetes 1.34 does by default
    #[arg(long)]
    no_mutating_policy: bool,
    /// Write the API server's audit log next to the kubeconfig
    #[arg(long)]
    audit_log: bool,
    /// Marks the background process, which exits unless its parent confirms the start
    #[arg(long, hide = true)]
    detached: bool,
}

impl SandboxCommand {
    pub(super) fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Up(up) if up.foreground || up.detached => runtime::block_on(up.serve()),
            Self::Up(_) => start_in_background(),
            Self::Down => down(),
        }
    }
}

impl Up {
    async fn serve(self) -> anyhow::Result<()> {
        if self.detached {
            std::thread::spawn(|| {
                if io::stdin().read_exact(&mut [0]).is_err() {
                    std::process::exit(1);
                }
            });
        }
        let Lock::Free(mut lock) = Lock::take()? else {
            bail!("a sandbox is already running\nhint: stop it with `windlass sandbox down`");
        };
        lock.set_len(0)?;
        writeln!(lock, "{}", std::process::id())?;

        let options =
            Options { mutating_admission_policy: !self.no_mutating_policy, audit_log: self.audit_log };
        let sandbox = Sandbox::start_with(&options)?;
        let interrupted = runtime::interrupted()?;
        let export = format!("export KUBECONFIG={}", shell_quote(&sandbox.kubeconfig().to_string_lossy()));
        writeln!(lock, "{export}")?;
        writeln!(io::stdout(), "{export}")?;
        interrupted.await;
        Ok(())
    }
}

fn start_in_background() -> anyhow::Result<()> {
    if let Lock::Held { export: Some(export), .. } = Lock::take()? {
        say("The sandbox is already running, with the options that it was started with.");
        return print_verbatim(&format!("{export}\n"));
    }
    // The tools are downloaded here and not in the background process, so that the user sees the progress.
    let kubectl = tools::kubectl()?;
    say(format_args!("Starting Kubernetes {} on loopback", tools::sandbox_version()?));
    let mut child = Command::new(std::env::current_exe()?)
        .args(std::env::args_os().skip(1))
        .arg("--detached")
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .context("cannot start the sandbox's process")?;
    let mut export = String::new();
    BufReader::new(child.stdout.take().context("no pipe from the sandbox")?).read_line(&mut export)?;
    if export.is_empty() {
        let stderr = String::from_utf8_lossy(&child.wait_with_output()?.stderr).into_owned();
        bail!("the sandbox did not start: {}", stderr.trim_start_matches("error: ").trim_end());
    }
    child.stdin.take().context("no pipe to the sandbox")?.write_all(b"\n")?;
    print_verbatim(&export)?;
    say("Its nodes are simulated: pods become ready, but no container runs.");
    say(format_args!(
        "There is a kubectl at {}. Stop the sandbox with `windlass sandbox down`.",
        kubectl.display()
    ));
    Ok(())
}

fn down() -> anyhow::Result<()> {
    let Lock::Held { file, owner, .. } = Lock::take()? else {
        say("No sandbox is running.");
        return Ok(());
    };
    let owner = owner.context("the sandbox is only just starting\nhint: try again")?;
    kill_process(owner, Signal::TERM).context("cannot signal the sandbox's process")?;
    file.lock()?;
    say("The sandbox is stopped and deleted.");
    Ok(())
}

/// The lock file. Its lines are the owner's process id and, once the sandbox is up, the `export` command.
enum Lock {
    Free(File),
    Held { file: File, owner: Option<Pid>, export: Option<String> },
}

impl Lock {
    fn take() -> anyhow::Result<Self> {
        let folder = tools::cache_folder()?;
        let path = folder.join("sandbox.lock");
        let file = fs::create_dir_all(&folder)
            .and_then(|()| File::options().read(true).append(true).create(true).open(&path))
            .with_context(|| format!("cannot open {}", path.display()))?;
        match file.try_lock() {
            Ok(()) => Ok(Self::Free(file)),
            Err(TryLockError::WouldBlock) => {
                let text = io::read_to_string(&file)?;
                let mut lines = text.lines();
                let owner = lines.next().and_then(|id| Pid::from_raw(id.parse().ok()?));
                Ok(Self::Held { file, owner, export: lines.next().map(String::from) })
            }
            Err(TryLockError::Error(error)) => Err(error).context(format!("cannot lock {}", path.display())),
        }
    }
}
