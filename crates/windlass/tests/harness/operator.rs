//! A `windlass run` process.

use std::path::{Path, PathBuf};
use std::process::{Child, ExitStatus};

use rustix::process::{Pid, Signal};
use tempfile::NamedTempFile;

/// The flags that let an operator be asked with [`Operator::fetch`].
pub(crate) const LISTEN: [&str; 2] = ["--listen", "127.0.0.1:0"];

/// What every operator runs with, unless a test gives the flag itself. A busy machine must not cost it its Lease.
pub(super) const DEFAULT_FLAGS: [[&str; 2]; 2] = [["--lease-duration", "2m"], ["--min-sync-interval", "1s"]];

/// The operator of one namespace. It is killed when dropped, and a failed test prints its log.
pub(crate) struct Operator {
    /// Its environment variables, besides those of the tests' own process.
    pub(crate) env: Vec<(&'static str, String)>,
    /// Whether it serves every namespace, which it can only in a sandbox of its own.
    pub(crate) cluster_wide: bool,
    namespace: String,
    log: Log,
    process: Option<Child>,
}

enum Log {
    Own(NamedTempFile),
    /// The log of the operator that tests share, which they may only read.
    Shared(PathBuf),
}

impl Operator {
    pub(crate) fn new(namespace: &str) -> Self {
        Self {
            env: Vec::new(),
            cluster_wide: false,
            namespace: namespace.to_owned(),
            log: Log::Own(NamedTempFile::new().unwrap()),
            process: None,
        }
    }

    pub(super) fn shared(namespace: &str, log: PathBuf) -> Self {
        let mut operator = Self::new(namespace);
        operator.log = Log::Shared(log);
        operator
    }

    pub(crate) fn start(&mut self, kubeconfig: &Path, flags: &[&str]) {
        assert!(self.process.is_none(), "the operator is running already");
        let Log::Own(log) = &self.log else { panic!("this test needs an operator of its own") };
        let log = std::fs::File::options().append(true).open(log.path()).unwrap();
        let mut command = super::windlass(kubeconfig);
        command.args(["run", "--lease-namespace", &self.namespace]).envs(self.env.clone());
        if !self.cluster_wide {
            command.args(["--watch-namespace", &self.namespace]);
        }
        command.args(["--log-level", "trace"]).args(flags);
        command.args(DEFAULT_FLAGS.iter().filter(|[flag, _]| !flags.contains(flag)).flatten());
        self.process = Some(command.stderr(log).spawn().unwrap());
    }

    /// Ends the process with no chance to tidy up. Its Lease stays.
    pub(crate) fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    pub(crate) fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(self.process.as_ref().unwrap()), signal).unwrap();
    }

    /// Waits until it ends by itself.
    pub(crate) async fn ended(&mut self) -> ExitStatus {
        let process = self.process.as_mut().unwrap();
        super::eventually(async || process.try_wait().unwrap().ok_or("it still runs".to_owned())).await
    }

    /// The status and the body of one of its pages, if it was started with [`LISTEN`].
    pub(crate) async fn fetch(&self, path: &str) -> (u16, String) {
        const MARK: &str = "listening address=";
        self.logged(MARK).await;
        let address = self.log().rsplit(MARK).next().unwrap().lines().next().unwrap().parse().unwrap();
        super::fetch(address, path).await
    }

    /// Waits until its log has this text.
    pub(crate) async fn logged(&self, text: &str) {
        super::eventually(async || {
            self.log().contains(text).then_some(()).ok_or(format!("it has not logged {text:?}"))
        })
        .await;
    }

    /// All that it has logged, at every level, across restarts.
    pub(crate) fn log(&self) -> String {
        let path = match &self.log {
            Log::Own(file) => file.path(),
            Log::Shared(path) => path,
        };
        std::fs::read_to_string(path).unwrap()
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let is_relevant = |line: &&str| matches!(self.log, Log::Own(_)) || line.contains(&self.namespace);
            let lines: Vec<_> = log.lines().filter(is_relevant).collect();
            eprintln!("the log of the operator of {}:\n{}", self.namespace, lines.join("\n"));
        }
    }
}
