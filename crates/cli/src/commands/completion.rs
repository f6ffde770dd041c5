//! `windlass completion`: prints a shell completion script.

use clap::{Args, CommandFactory};
use clap_complete::Shell;

#[derive(Args)]
#[command(
    after_help = "To load it, add `source <(windlass completion bash)` to ~/.bashrc, or the equivalent for your shell."
)]
pub(super) struct Completion {
    /// The shell to print the script for
    shell: Shell,
}

impl Completion {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut super::Cli::command(), "windlass", &mut script);
        crate::terminal::print_verbatim(&String::from_utf8_lossy(&script))
    }
}
