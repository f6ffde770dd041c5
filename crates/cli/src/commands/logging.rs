//! The log of a command that runs until it is stopped.

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Args)]
pub(super) struct LogFlags {
    /// error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", env = "WINDLASS_LOG", default_value = "info")]
    pub(super) log_level: LevelFilter,
    /// How each line of the log is written
    #[arg(long, value_name = "FORMAT", env = "WINDLASS_LOG_FORMAT", default_value = "text")]
    pub(super) log_format: LogFormat,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum LogFormat {
    Text,
    Json,
}

impl LogFlags {
    /// Sends the log to standard error from now on.
    pub(super) fn start(&self) {
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
        let lines = match self.log_format {
            LogFormat::Text => lines.with_ansi(std::io::stderr().is_terminal()).boxed(),
            LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
        };
        // Libraries log requests and their errors unmasked, so only our own crates are heard.
        let ours = Targets::new().with_target("windlass", self.log_level);
        tracing_subscriber::registry().with(lines).with(ours).init();
    }

    /// The exit status of a command. In a JSON log, the error that ended it is a JSON line too.
    pub(super) fn conclude(&self, result: anyhow::Result<()>) -> anyhow::Result<ExitCode> {
        match result {
            Err(error) if self.log_format == LogFormat::Json => {
                tracing::error!("{error:#}");
                Ok(ExitCode::FAILURE)
            }
            other => other.map(|()| ExitCode::SUCCESS),
        }
    }
}
