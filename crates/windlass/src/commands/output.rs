//! Printing text that someone else wrote, such as a chart's author.

use std::io::{self, ErrorKind, IsTerminal, Write};

use clap::ValueEnum;
use serde::Serialize;
use windlass_template::yaml;

use crate::terminal::{self, Styled, Tone};

/// How to print a result.
#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub(super) enum Format {
    #[default]
    Table,
    Json,
    Yaml,
}

impl Format {
    /// Prints `items`, each of which makes one row of a table.
    pub(super) fn print<T: Serialize, const N: usize>(
        self,
        items: &[T],
        header: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> anyhow::Result<()> {
        self.print_either(&items, || {
            if items.is_empty() { Styled::new() } else { styled_table(header, items.iter().map(row)) }
        })
    }

    /// Prints `data`, or for people its `text`.
    pub(super) fn print_either(
        self,
        data: &impl Serialize,
        text: impl FnOnce() -> Styled,
    ) -> anyhow::Result<()> {
        match self {
            Self::Table => Ok(terminal::print(&text())?),
            Self::Json => print(&(serde_json::to_string_pretty(data)? + "\n")),
            Self::Yaml => print(&yaml::json_to_string(&serde_json::to_value(data)?)),
        }
    }
}

/// Writes to standard output: exactly to a file or a pipe, and with no control sequence to a terminal.
pub(super) fn print(text: &str) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    let written = if out.is_terminal() {
        out.write_all(text.replace(terminal::steers, "").as_bytes())
    } else {
        out.write_all(text.as_bytes())
    };
    match written.and_then(|()| out.flush()) {
        // The reader, `head` perhaps, has seen enough.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        other => Ok(other?),
    }
}

/// Prints objects as YAML documents.
pub(super) fn print_documents(objects: &[serde_json::Value]) -> anyhow::Result<()> {
    print(&objects.iter().map(yaml::json_to_string).collect::<Vec<_>>().join("---\n"))
}

/// Text as one word of a shell command.
pub(super) fn shell_word(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Aligned columns. Every cell stays on its line.
pub(super) fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    styled_table(header, rows).without_colour()
}

fn styled_table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Styled {
    let cell = |text: String| Styled::of(Tone::Plain, text.replace(char::is_control, " ").trim_end());
    terminal::table(&header, rows.map(|row| row.map(cell).to_vec()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_stays_text_on_one_line() {
        let rows = [["café", "a\nb\u{1b}[2J"], ["cache-x", ""]].map(|row| row.map(String::from));

        assert_eq!(table(["NAME", "NOTE"], rows.into_iter()), "NAME      NOTE\ncafé      a b [2J\ncache-x\n");
    }
}
