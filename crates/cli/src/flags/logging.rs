//! The logging flags of commands that run until they are stopped.

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Args)]
pub(crate) struct LogFlags {
    /// The log level: error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", env = "WINDLASS_LOG", default_value = "info")]
    pub(crate) log_level: LevelFilter,
    /// The format of each log line
    #[arg(long, value_name = "FORMAT", env = "WINDLASS_LOG_FORMAT", default_value = "text")]
    pub(crate) log_format: LogFormat,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

impl LogFlags {
    /// Sends the log to standard error from now on.
    pub(crate) fn start(&self) {
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
        let lines = match self.log_format {
            LogFormat::Text => lines.with_ansi(std::io::stderr().is_terminal()).boxed(),
            LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
        };
        // Libraries log requests and their errors unmasked, so only Windlass's own crates may log.
        let ours = Targets::new().with_target("windlass", self.log_level);
        tracing_subscriber::registry().with(lines).with(ours).init();
    }

    /// Turns a command's result into its exit status. In a JSON log, the final error is written as a JSON line too.
    pub(crate) fn exit_status(&self, result: anyhow::Result<()>) -> anyhow::Result<ExitCode> {
        match result {
            Err(error) if self.log_format == LogFormat::Json => {
                tracing::error!("{error:#}");
                Ok(ExitCode::FAILURE)
            }
            other => other.map(|()| ExitCode::SUCCESS),
        }
    }
}
