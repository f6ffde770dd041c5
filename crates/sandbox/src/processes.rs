//! Child processes and a state folder that cannot outlive their owner.
//!
//! `Drop` does not run after SIGKILL, nor for a `static`. So the clean-up is left to a shell that
//! waits for the end of a pipe, which the system closes however the owner ends.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::error::{During, Error};

/// Arguments: the process group, then the folder. A dying process may still add a file, hence the second try.
const CLEANUP: &str = r#"trap '' HUP INT TERM; read -r _; kill -s KILL -- "-$1"; sleep 0.2; rm -rf "$2" || { sleep 2; rm -rf "$2"; }"#;

const LOG_TAIL_LINES: usize = 15;
/// Far more than the few seconds it takes, for a machine that is busy with other things.
const START_TIMEOUT: Duration = Duration::from_mins(5);

/// A group of programs and the temporary folder that they run in.
pub struct Processes {
    folder: PathBuf,
    /// Leads the process group, so that the clean-up shell knows the group before any program joins it.
    leader: Child,
    cleanup: Child,
    programs: Vec<Program>,
}

struct Program {
    name: String,
    command: Command,
    child: Child,
}

impl Program {
    fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Processes {
    /// Makes the folder, which only this user can read, and starts the clean-up process.
    pub fn new() -> Result<Self, Error> {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("windlass-sandbox-").permissions(private).tempdir();
        let folder = folder.during("make a state folder")?;
        let leader = shell("read -r _").spawn().during("start sh")?;
        let cleanup =
            shell(CLEANUP).arg(leader.id().to_string()).arg(folder.path()).spawn().during("start sh")?;
        Ok(Self { folder: folder.keep(), leader, cleanup, programs: Vec::new() })
    }

    /// The state folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn ids(&self) -> Vec<u32> {
        self.programs.iter().map(|program| program.child.id()).collect()
    }

    /// Writes a file in the state folder, and returns its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf, Error> {
        let path = self.folder.join(name);
        fs::write(&path, content).during(format_args!("write {}", path.display()))?;
        Ok(path)
    }

    /// Starts `program` in the state folder, logging to a file there. `flags` are split at white space.
    pub fn start(&mut self, program: &Path, flags: &str) -> Result<(), Error> {
        let name = program.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut command = Command::new(program);
        let mut spawn = || {
            let log = File::create(self.log_path(&name))?;
            command
                .args(flags.split_whitespace())
                .current_dir(&self.folder)
                // Proxy variables would send the control plane's traffic off this machine.
                .env_clear()
                // All these programs are written in Go. Collecting garbage less often trades memory for CPU time.
                .env("GOGC", "400")
                .process_group(self.leader.id().cast_signed())
                .stdin(Stdio::null())
                .stdout(log.try_clone()?)
                .stderr(log)
                .spawn()
        };
        let child = spawn().during(format_args!("start {}", program.display()))?;
        self.programs.push(Program { name, command, child });
        Ok(())
    }

    /// Kills a program, and starts it again.
    pub(crate) fn restart(&mut self, name: &str) -> Result<(), Error> {
        for program in self.programs.iter_mut().filter(|program| program.name == name) {
            program.kill();
            program.child = program.command.spawn().during(format_args!("start {name}"))?;
        }
        Ok(())
    }

    /// Kills the programs, and keeps their folder.
    pub fn stop(&mut self) {
        self.programs.drain(..).for_each(|mut program| program.kill());
    }

    /// Waits until `program` passes a check, and fails as soon as any program has ended.
    pub fn wait_for(
        &mut self,
        program: &str,
        mut is_ready: impl FnMut() -> Result<bool, Error>,
    ) -> Result<(), Error> {
        let deadline = Instant::now() + START_TIMEOUT;
        while Instant::now() < deadline {
            self.check()?;
            if is_ready()? {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        Err(self.failure(program, "did not become ready"))
    }

    /// Fails if any of the programs has ended.
    fn check(&mut self) -> Result<(), Error> {
        let ended = self
            .programs
            .iter_mut()
            .find_map(|program| Some((program.name.clone(), program.child.try_wait().ok()??)));
        ended.map_or(Ok(()), |(name, status)| Err(self.failure(&name, &format!("ended with {status}"))))
    }

    fn failure(&self, name: &str, what_it_did: &str) -> Error {
        let log = fs::read_to_string(self.log_path(name)).unwrap_or_default();
        Error::ControlPlane { problem: format!("{name} {what_it_did}"), log: tail(&log) }
    }

    fn log_path(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.log"))
    }
}

impl Drop for Processes {
    fn drop(&mut self) {
        self.stop();
        // Waiting closes the child's standard input first.
        let _ = self.cleanup.wait();
        let _ = self.leader.wait();
    }
}

/// Runs a command that must succeed, and returns its standard output.
pub fn output(command: &mut Command) -> Result<String, Error> {
    let ended = command.output().during(format_args!("start {}", command.get_program().display()))?;
    let [printed, errors] = [&ended.stdout, &ended.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    if ended.status.success() {
        return Ok(printed.into_owned());
    }
    let problem = format!("{command:?} ended with {}", ended.status);
    Err(Error::ControlPlane { problem, log: tail(&(printed + errors)) })
}

fn tail(log: &str) -> String {
    let lines: Vec<_> = log.lines().collect();
    lines[lines.len().saturating_sub(LOG_TAIL_LINES)..].join("\n")
}

/// A shell in a process group of its own, out of reach of Ctrl-C, reading a pipe from this process.
pub fn shell(script: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", script, "windlass-sandbox"]).process_group(0);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    shell
}
