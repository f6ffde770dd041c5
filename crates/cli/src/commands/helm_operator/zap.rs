//! Writes logs in controller-runtime's zap format, so that existing log pipelines keep working.

use std::io::Write;

use anyhow::Context as _;
use clap::{Args, ValueEnum};
use jiff::Timestamp;
use serde_json::{Map, Value, json};
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber, span};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

#[derive(Args)]
#[command(next_help_heading = "Log", mut_arg("devel", super::go_bool_flag))]
pub(super) struct ZapFlags {
    /// The log level: debug, info, error, or a verbosity of 1 or more [default: info]
    #[arg(long = "zap-log-level", value_name = "LEVEL", value_parser = level)]
    level: Option<LevelFilter>,
    /// Use development defaults: the debug level and the console encoder
    #[arg(long = "zap-devel")]
    devel: Option<bool>,
    /// The format of each log line [default: json]
    #[arg(long = "zap-encoder", value_name = "ENCODER", ignore_case = true)]
    encoder: Option<Encoder>,
    /// The format of each line's timestamp
    #[arg(
        long = "zap-time-encoding",
        value_name = "ENCODING",
        default_value = "rfc3339",
        ignore_case = true
    )]
    time_encoding: TimeEncoding,
    /// Accepted for compatibility; stack traces are never logged
    #[arg(long = "zap-stacktrace-level", value_name = "LEVEL")]
    stacktrace_level: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Encoder {
    Json,
    Console,
}

#[derive(Clone, Copy, ValueEnum)]
enum TimeEncoding {
    Epoch,
    Millis,
    #[value(alias = "nanos")]
    Nano,
    Iso8601,
    Rfc3339,
    Rfc3339nano,
}

fn level(text: &str) -> anyhow::Result<LevelFilter> {
    match &*text.to_lowercase() {
        "debug" => Ok(LevelFilter::DEBUG),
        "info" => Ok(LevelFilter::INFO),
        "error" | "panic" => Ok(LevelFilter::ERROR),
        number => {
            let verbosity = number.parse::<std::num::NonZeroU32>().ok();
            verbosity.map(|_| LevelFilter::DEBUG).context("it must be debug, info, error or a number from 1")
        }
    }
}

impl ZapFlags {
    /// Sends the log to standard error from now on.
    pub(super) fn start(&self) {
        let (level, encoder) = match self.devel {
            Some(true) => (LevelFilter::DEBUG, Encoder::Console),
            _ => (LevelFilter::INFO, Encoder::Json),
        };
        let lines = Zap { encoder: self.encoder.unwrap_or(encoder), time_encoding: self.time_encoding };
        // Libraries log requests and their errors unmasked, so only Windlass's own crates may log.
        let ours = Targets::new().with_target("windlass", self.level.unwrap_or(level));
        tracing_subscriber::registry().with(lines).with(ours).init();
    }
}

struct Zap {
    encoder: Encoder,
    time_encoding: TimeEncoding,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Zap {
    fn on_new_span(&self, attributes: &span::Attributes<'_>, id: &span::Id, context: Context<'_, S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(fields);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let mut fields = Fields::default();
        for span in context.event_scope(event).into_iter().flatten() {
            fields
                .0
                .extend(span.extensions().get::<Fields>().into_iter().flat_map(|parent| parent.0.clone()));
        }
        event.record(&mut fields);
        let Fields(mut fields) = fields;
        let time = self.time_encoding.read();
        let message = fields.remove("message").unwrap_or_default();
        let level = match *event.metadata().level() {
            Level::TRACE => "debug".to_owned(),
            level => level.as_str().to_lowercase(),
        };
        let line = match self.encoder {
            Encoder::Json => {
                fields.extend(
                    [("level", level.into()), ("ts", time), ("msg", message)]
                        .map(|(key, value)| (key.into(), value)),
                );
                Value::from(fields).to_string()
            }
            Encoder::Console => {
                let [time, message] = [time, message]
                    .map(|value| value.as_str().map_or_else(|| value.to_string(), String::from));
                format!("{time}\t{}\t{message}\t{}", level.to_uppercase(), Value::from(fields))
            }
        };
        // A write error is ignored, because a closed log pipe must not stop the operator.
        let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
    }
}

impl TimeEncoding {
    fn read(self) -> Value {
        let now = Timestamp::now();
        match self {
            Self::Epoch => json!(now.as_duration().as_secs_f64()),
            Self::Millis => json!(now.as_duration().as_millis_f64()),
            Self::Nano => json!(now.as_nanosecond()),
            Self::Iso8601 => json!(format!("{now:.3}")),
            Self::Rfc3339 => json!(format!("{now:.0}")),
            Self::Rfc3339nano => json!(now.to_string()),
        }
    }
}

#[derive(Default)]
struct Fields(Map<String, Value>);

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name().to_owned(), value.into());
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.0.insert(field.name().to_owned(), value.into());
    }
}
