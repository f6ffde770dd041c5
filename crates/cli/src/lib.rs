//! Windlass's commands: arguments in, text out.

mod commands;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod heap;
mod terminal;

use std::process::ExitCode;

/// Runs the command that the process's arguments name. Call it before any thread starts.
pub fn run() -> ExitCode {
    commands::Cli::read().run().unwrap_or_else(|error| {
        terminal::error(&error);
        ExitCode::FAILURE
    })
}
