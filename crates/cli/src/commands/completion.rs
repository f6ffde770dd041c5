//! `windlass completion`: the script with which a shell completes commands and flags.

use clap::{Args, CommandFactory};
use clap_complete::Shell;

#[derive(Args)]
#[command(
    after_help = "To load it, add `source <(windlass completion bash)` to ~/.bashrc, or the like for your shell."
)]
pub(super) struct Completion {
    /// The shell
    shell: Shell,
}

impl Completion {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut super::Cli::command(), "windlass", &mut script);
        crate::terminal::print_verbatim(&String::from_utf8_lossy(&script))
    }
}
