//! The flags that give a chart its values.

use std::fs::File;
use std::io::{self, Read};

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use windlass_chart::{Dialect, SetAs, UserValues, limits};
use windlass_client::Secrets;
use windlass_source::helm::Pull;

const STANDARD_INPUT: &str = "-";

#[derive(Args)]
#[command(next_help_heading = "Values")]
pub(super) struct ValueFlags {
    /// A values file, its URL, or - for standard input; later files win
    #[arg(short = 'f', long = "values", value_name = "FILE", value_delimiter = ',')]
    files: Vec<String>,
    /// Set values, such as image.tag=1.2,replicas=3
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Set values as strings
    #[arg(long, value_name = "KEY=VALUE")]
    set_string: Vec<String>,
    /// Set values written as JSON, or merge a JSON object
    #[arg(long, value_name = "KEY=JSON")]
    set_json: Vec<String>,
    /// Set values to the contents of files
    #[arg(long, value_name = "KEY=FILE")]
    set_file: Vec<String>,
    /// Set one string, in which no character is special
    #[arg(long, value_name = "KEY=TEXT")]
    set_literal: Vec<String>,
}

impl ValueFlags {
    /// Whether `--set` is among them.
    pub(super) fn has_typed(&self) -> bool {
        !self.set.is_empty()
    }

    /// Combines the flags in Helm's order, which is by kind and not by place on the command line.
    pub(super) fn read(&self, dialect: Dialect) -> anyhow::Result<UserValues> {
        let mut values = UserValues::default();
        for file in &self.files {
            let read = UserValues::from_yaml(contents(file)?, dialect);
            // The report quotes the line that is at fault.
            values.merge(
                read.map_err(|error| {
                    anyhow!(Secrets::mask_credentials(&error.within(&label(file)).report()))
                })?,
            );
        }
        let read_file = |file: &str| contents(file).map_err(|error| format!("{error:#}"));
        for (flag, arguments, how) in [
            ("--set-json", &self.set_json, SetAs::Json),
            ("--set", &self.set, SetAs::Typed),
            ("--set-string", &self.set_string, SetAs::String),
            ("--set-file", &self.set_file, SetAs::File(&read_file)),
            ("--set-literal", &self.set_literal, SetAs::Literal),
        ] {
            arguments.iter().try_for_each(|argument| set(&mut values, argument, how)).context(flag)?;
        }
        Ok(values)
    }
}

/// What follows a comma in a password is read as a key, which the error would quote.
fn set(values: &mut UserValues, argument: &str, how: SetAs<'_>) -> anyhow::Result<()> {
    let Err(error) = values.set(argument, how) else { return Ok(()) };
    let may_quote_credential = matches!(how, SetAs::Typed | SetAs::String)
        && argument.contains(',')
        && Secrets::mask_credentials(argument) != argument;
    ensure!(
        !may_quote_credential,
        "an argument with a credential in it is malformed\nhint: write \\, for a comma within a value, or use --set-literal"
    );
    Err(error.into())
}

fn contents(file: &str) -> anyhow::Result<Vec<u8>> {
    let contents = if file == STANDARD_INPUT {
        read_bounded(io::stdin())
    } else if is_url(file) {
        super::online(async { Ok(Pull::default().archive(file).await?.into()) })
    } else {
        File::open(file).map_err(Into::into).and_then(read_bounded)
    };
    contents.with_context(|| format!("cannot read {}", label(file)))
}

fn read_bounded(input: impl Read) -> anyhow::Result<Vec<u8>> {
    let mut contents = Vec::new();
    input.take(limits::VALUES_BYTES as u64 + 1).read_to_end(&mut contents)?;
    ensure!(
        contents.len() <= limits::VALUES_BYTES,
        "it is larger than the limit of {} MiB",
        limits::VALUES_BYTES >> 20
    );
    Ok(contents)
}

fn is_url(file: &str) -> bool {
    file.starts_with("http://") || file.starts_with("https://")
}

/// A name for messages, without the login or token that a URL may hold.
fn label(file: &str) -> String {
    match file {
        STANDARD_INPUT => "standard input".into(),
        _ if is_url(file) => {
            let address = file.split(['?', '#']).next().unwrap_or_default();
            address.rsplit('@').next().unwrap_or_default().into()
        }
        _ => file.into(),
    }
}
