//! An operator that serves a sandbox of its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use anyhow::Context;
use windlass_sandbox::{Sandbox, tools};

use crate::measure::output;

/// Killed when dropped.
pub(crate) struct Operator {
    process: Child,
    windlass: PathBuf,
    pub(crate) sandbox: Sandbox,
}

impl Operator {
    pub(crate) fn start(windlass: &Path) -> anyhow::Result<Self> {
        let sandbox = Sandbox::start()?;
        let api = output(&mut command(&sandbox, windlass, &["manifests", "--api-only"]))?;
        fs::write(sandbox.folder().join("api.yaml"), api)?;
        let kubectl = |arguments| output(&mut command(&sandbox, &tools::kubectl()?, arguments));
        kubectl(&["apply", "--server-side", "--filename=api.yaml"])?;
        kubectl(&["wait", "--for=condition=Established", "crd", "--all"])?;
        let process = command(&sandbox, windlass, &["run", "--log-level=error"]).spawn()?;
        Ok(Self { process, windlass: windlass.to_owned(), sandbox })
    }

    /// Runs another `windlass` command against the sandbox, and returns what it printed.
    pub(crate) fn windlass(&self, arguments: &[&str]) -> anyhow::Result<Vec<u8>> {
        output(&mut command(&self.sandbox, &self.windlass, arguments))
    }

    /// The peak that `wait4` gives would count what this process held when it started the operator.
    pub(crate) fn peak_mib(&self) -> anyhow::Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
        Ok(kib.context("the operator has ended")?.parse::<f64>()? / 1024.0)
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn command(sandbox: &Sandbox, program: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(arguments).env("KUBECONFIG", sandbox.kubeconfig()).current_dir(sandbox.folder());
    command
}
