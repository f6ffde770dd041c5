//! Formats tables with aligned columns.

use super::{Styled, Tone};

const GAP: usize = 3;

/// Formats a table with a header. Each row must have a cell for each column.
pub(crate) fn table(header: &[&str], rows: Vec<Vec<Styled>>) -> Styled {
    let header = header.iter().map(|title| Styled::of(Tone::Faint, title)).collect();
    let rows: Vec<Vec<_>> = [header].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    let mut text = Styled::new();
    for row in &rows {
        let mut padding = 0;
        for (cell, width) in row.iter().zip(&widths) {
            if !cell.is_empty() {
                text.plain(" ".repeat(std::mem::take(&mut padding))).append(cell);
            }
            padding += width - cell.width() + GAP;
        }
        text.end();
    }
    text
}

/// A table of text that someone else wrote, such as a chart's author. Every cell stays on its line.
pub(crate) fn plain_table<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Styled {
    let cell = |text: String| Styled::of(Tone::Plain, text.replace(char::is_control, " ").trim_end());
    table(&header, rows.map(|row| row.map(cell).to_vec()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_stays_text_on_one_line() {
        let rows = [["café", "a\nb\u{1b}[2J"], ["cache-x", ""]].map(|row| row.map(String::from));

        let shown = plain_table(["NAME", "NOTE"], rows.into_iter()).without_colour();

        assert_eq!(shown, "NAME      NOTE\ncafé      a b [2J\ncache-x\n");
    }

    #[test]
    fn columns_line_up_whatever_their_colour_and_script() {
        let rows = [["日本", "", "a"], ["x", "y", ""]]
            .map(|row| row.map(|cell| Styled::of(Tone::Good, cell)).to_vec());

        assert_eq!(
            table(&["A", "B", "C"], rows.to_vec()).without_colour(),
            "A      B   C\n日本       a\nx      y\n"
        );
    }
}
