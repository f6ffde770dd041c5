//! A `windlass run` process.

use std::path::Path;
use std::process::{Child, ExitStatus};

use rustix::process::{Pid, Signal};
use tempfile::NamedTempFile;

/// The flags that let an operator be asked with [`Operator::fetch`].
pub(crate) const LISTEN: [&str; 2] = ["--listen", "127.0.0.1:0"];

/// The operator of one namespace. It is killed when dropped, and a failed test prints its log.
pub(crate) struct Operator {
    /// Its environment variables, besides those of the tests' own process.
    pub(crate) env: Vec<(&'static str, String)>,
    /// Whether it serves every namespace, which it can only in a sandbox of its own.
    pub(crate) cluster_wide: bool,
    namespace: String,
    log: NamedTempFile,
    process: Option<Child>,
}

impl Operator {
    pub(crate) fn new(namespace: &str) -> Self {
        Self {
            env: Vec::new(),
            cluster_wide: false,
            namespace: namespace.to_owned(),
            log: NamedTempFile::new().unwrap(),
            process: None,
        }
    }

    pub(crate) fn start(&mut self, kubeconfig: &Path, flags: &[&str]) {
        assert!(self.process.is_none(), "the operator is running already");
        let log = std::fs::File::options().append(true).open(self.log.path()).unwrap();
        let mut command = super::windlass(kubeconfig);
        command.args(["run", "--lease-namespace", &self.namespace]).envs(self.env.clone());
        if !self.cluster_wide {
            command.args(["--watch-namespace", &self.namespace]);
        }
        command.args(["--log-level", "trace"]).args(flags);
        if !flags.contains(&"--lease-duration") {
            // A busy machine must not cost an operator its Lease.
            command.args(["--lease-duration", "2m"]);
        }
        if !flags.contains(&"--min-sync-interval") {
            command.args(["--min-sync-interval", "1s"]);
        }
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
        std::fs::read_to_string(self.log.path()).unwrap()
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("the log of the operator of {}:\n{}", self.namespace, self.log());
        }
    }
}
