//! The `windlass` binary: arguments in, text out.

mod commands;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod heap;
mod terminal;

use std::process::ExitCode;

fn main() -> ExitCode {
    match commands::Cli::read().run() {
        Ok(status) => status,
        Err(error) => {
            terminal::error(&error);
            ExitCode::FAILURE
        }
    }
}
