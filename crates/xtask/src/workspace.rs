//! What tasks need from the checkout: its folders, and its programs.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use clap::Args;

#[derive(Args)]
pub(crate) struct Binary {
    /// Use this program, in place of a fresh release build
    #[arg(long, value_name = "FILE")]
    windlass: Option<PathBuf>,
}

impl Binary {
    pub(crate) fn is_given(&self) -> bool {
        self.windlass.is_some()
    }

    /// The full path of the program that was asked for, or else of a fresh release build.
    pub(crate) fn path(&self) -> anyhow::Result<PathBuf> {
        let path = self.windlass.clone().map_or_else(release_binary, Ok)?;
        path.canonicalize().with_context(|| format!("cannot find {}", path.display()))
    }
}

/// Builds `windlass` in release mode, and returns its path.
fn release_binary() -> anyhow::Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--release", "--bin=windlass", "--message-format=json-render-diagnostics"]);
    let built = cargo.current_dir(root()).stderr(Stdio::inherit()).output()?;
    ensure!(built.status.success(), "the release build failed");
    let mut messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<serde_json::Value>();
    messages
        .find_map(|message| Some(message.ok()?["executable"].as_str()?.into()))
        .context("Cargo built no program")
}

/// Runs this very command line with a release build of this program.
pub(crate) fn run_again_optimised() -> anyhow::Result<()> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["run", "--release", "--package=xtask", "--manifest-path"]).arg(root().join("Cargo.toml"));
    ensure!(cargo.arg("--").args(std::env::args_os().skip(1)).status()?.success(), "the run failed");
    Ok(())
}

/// A path within the folder `shared` beside the workspace.
pub(crate) fn shared(path: &str) -> anyhow::Result<PathBuf> {
    root().join("../shared").join(path).canonicalize().with_context(|| format!("this needs ../shared/{path}"))
}

pub(crate) fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Runs a command that must succeed, and returns what it printed.
pub(crate) fn output(command: &mut Command) -> anyhow::Result<Vec<u8>> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}
