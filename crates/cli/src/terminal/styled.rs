//! Coloured text that cannot contain any other control sequence.

use std::fmt::{Display, Write};

use anstyle::{AnsiColor, Style};
use console::{Term, truncate_str};
use unicode_width::UnicodeWidthStr;

/// The meaning of a piece of text, which decides its colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tone {
    Plain,
    Faint,
    Good,
    Busy,
    Warning,
    Bad,
}

impl Tone {
    fn style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Faint => Style::new().dimmed(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Busy => AnsiColor::Cyan.on_default(),
            Self::Warning => AnsiColor::Yellow.on_default(),
            Self::Bad => AnsiColor::Red.on_default(),
        }
    }
}

/// Text for a terminal. Control characters are escaped as text is added, since it may come from a chart or a cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Styled(String);

impl Styled {
    pub(crate) fn new() -> Self {
        Self::default()
    }

    pub(crate) fn of(tone: Tone, text: impl Display) -> Self {
        let mut styled = Self::new();
        styled.add(tone, text);
        styled
    }

    pub(crate) fn plain(&mut self, text: impl Display) -> &mut Self {
        self.add(Tone::Plain, text)
    }

    /// Adds text to the current line. Line breaks in the text are escaped too.
    pub(crate) fn add(&mut self, tone: Tone, text: impl Display) -> &mut Self {
        self.push(tone.style(), &text.to_string())
    }

    pub(crate) fn strong(&mut self, tone: Tone, text: impl Display) -> &mut Self {
        self.push(tone.style().bold(), &text.to_string())
    }

    /// Adds whole lines, each after a margin.
    pub(crate) fn lines(&mut self, margin: &str, tone: Tone, text: impl Display) -> &mut Self {
        for line in text.to_string().lines() {
            self.add(Tone::Faint, if line.is_empty() { margin.trim_end() } else { margin })
                .add(tone, line)
                .end();
        }
        self
    }

    pub(crate) fn append(&mut self, other: &Self) -> &mut Self {
        self.0.push_str(&other.0);
        self
    }

    pub(crate) fn end(&mut self) -> &mut Self {
        self.0.push('\n');
        self
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many columns a single line takes.
    pub(crate) fn width(&self) -> usize {
        self.without_colour().width()
    }

    pub(crate) fn without_colour(&self) -> String {
        anstream::adapter::strip_str(&self.0).to_string()
    }

    /// Truncates each line to the width of the terminal, if standard output is one.
    #[must_use]
    pub(crate) fn fit_to_terminal(self) -> Self {
        let Some((_, columns)) = Term::stdout().size_checked() else { return self };
        Self(self.0.lines().map(|line| truncate_str(line, columns.into(), "…").into_owned() + "\n").collect())
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }

    fn push(&mut self, style: Style, text: &str) -> &mut Self {
        let style = if text.trim().is_empty() { Style::new() } else { style };
        let _ = write!(self.0, "{style}");
        for character in text.chars() {
            if is_terminal_control(character) || character == '\n' {
                self.0.extend(character.escape_default());
            } else {
                self.0.push(character);
            }
        }
        let _ = write!(self.0, "{style:#}");
        self
    }
}

/// Whether a character is a terminal control character, or changes the direction of the text around it.
pub(super) fn is_terminal_control(character: char) -> bool {
    character.is_control() && !matches!(character, '\n' | '\t')
        || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped() {
        let text = Styled::of(Tone::Bad, "é\x1b[2J\u{9b}1m\r\n\u{202e}\x07");

        assert_eq!(text.as_str(), "\x1b[31mé\\u{1b}[2J\\u{9b}1m\\r\\n\\u{202e}\\u{7}\x1b[0m");
    }
}
