//! An operator that serves a sandbox of its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde_json::json;
use windlass_api::annotations::REQUESTER;
use windlass_testkit::{Sandbox, tools};

use crate::admin::resource;
use crate::measure::Usage;
use crate::workspace::output;

/// Its name in the audit log.
pub(crate) const USER: &str = "operator";

/// Killed when dropped.
pub(crate) struct Operator {
    process: Option<Child>,
    windlass: PathBuf,
    pub(crate) sandbox: Sandbox,
}

impl Operator {
    pub(crate) fn start(windlass: &Path) -> anyhow::Result<Self> {
        let mut operator = Self::idle(windlass, Sandbox::start()?)?;
        operator.restart(&[])?;
        Ok(operator)
    }

    /// Has the sandbox serve our API. No operator runs yet.
    pub(crate) fn idle(windlass: &Path, sandbox: Sandbox) -> anyhow::Result<Self> {
        let idle = Self { process: None, windlass: windlass.to_owned(), sandbox };
        fs::write(idle.sandbox.folder().join("api.yaml"), idle.windlass(&["manifests", "--api-only"])?)?;
        idle.windlass(&["apply", "--filename=api.yaml"])?;
        idle.wait_for_admission()?;
        Ok(idle)
    }

    /// A policy comes into force a moment after it is applied, and then refuses a new kind for some seconds.
    fn wait_for_admission(&self) -> anyhow::Result<()> {
        let probe = resource("Release", "default", "probe", &json!({"manifests": ""}));
        fs::write(self.sandbox.folder().join("probe.json"), probe.to_string())?;
        let arguments = ["create", "--filename=probe.json", "--dry-run=server", "--output=json"];
        let mut create = self.command(&tools::kubectl()?, &arguments);
        let started = Instant::now();
        while !output(&mut create).is_ok_and(|printed| String::from_utf8_lossy(&printed).contains(REQUESTER))
        {
            ensure!(started.elapsed() < Duration::from_mins(2), "the API server records no requester");
            std::thread::sleep(Duration::from_millis(250));
        }
        Ok(())
    }

    /// Kills the process if there is one, and starts another with these flags.
    pub(crate) fn restart(&mut self, flags: &[&str]) -> anyhow::Result<()> {
        self.kill();
        let mut run = self.command(&self.windlass, &["run", "--log-level=error"]);
        run.args(flags).env("KUBECONFIG", self.sandbox.kubeconfig_for(USER, &["system:masters"])?);
        self.process = Some(run.spawn()?);
        Ok(())
    }

    pub(crate) fn is_running(&mut self) -> bool {
        self.process.as_mut().is_some_and(|process| matches!(process.try_wait(), Ok(None)))
    }

    /// Runs another `windlass` command against the sandbox, and returns what it printed.
    pub(crate) fn windlass(&self, arguments: &[&str]) -> anyhow::Result<Vec<u8>> {
        output(&mut self.command(&self.windlass, arguments))
    }

    pub(crate) fn usage(&self) -> anyhow::Result<Usage> {
        Usage::of(self.process.as_ref().context("no operator runs")?.id())
    }

    /// A program that is pointed at the sandbox, as its administrator.
    pub(crate) fn command(&self, program: &Path, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command
            .args(arguments)
            .env("KUBECONFIG", self.sandbox.kubeconfig())
            .current_dir(self.sandbox.folder());
        command
    }

    pub(crate) fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill().and_then(|()| process.wait());
        }
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        self.kill();
    }
}
