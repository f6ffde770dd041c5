//! Printing text that someone else wrote, such as a chart's author.

use std::io::{self, ErrorKind, IsTerminal, Write};

use clap::ValueEnum;
use serde::Serialize;

/// How to print a list.
#[derive(Clone, Copy, Default, ValueEnum)]
pub(super) enum Format {
    #[default]
    Table,
    Json,
}

impl Format {
    /// Prints `items`, each of which makes one row of a table.
    pub(super) fn print<T: Serialize, const N: usize>(
        self,
        items: &[T],
        header: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> anyhow::Result<()> {
        match self {
            Self::Json => print(&(serde_json::to_string_pretty(items)? + "\n")),
            Self::Table if items.is_empty() => Ok(()),
            Self::Table => print(&table(header, items.iter().map(row))),
        }
    }
}

/// Writes to standard output: exactly to a file or a pipe, and with no control sequence to a terminal.
pub(super) fn print(text: &str) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    let written = if out.is_terminal() {
        out.write_all(text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "").as_bytes())
    } else {
        out.write_all(text.as_bytes())
    };
    match written.and_then(|()| out.flush()) {
        // The reader, `head` perhaps, has seen enough.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        other => Ok(other?),
    }
}

/// Text as one word of a shell command.
pub(super) fn shell_word(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Aligned columns. Every cell stays on its line.
pub(super) fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows = [header.map(String::from)].into_iter().chain(rows);
    let rows: Vec<_> = rows.map(|row| row.map(|cell| cell.replace(char::is_control, " "))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("   ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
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
