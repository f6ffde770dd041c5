//! A part of the terminal that is drawn again and again.

use std::io::{self, IsTerminal};
use std::time::Duration;

use anstream::{AutoStream, ColorChoice};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::Styled;

/// The last lines of standard error, under a spinner. They are wiped when it is dropped.
pub(crate) struct Live(ProgressBar);

impl Live {
    /// `None` unless standard error is a terminal that can be drawn on.
    pub(crate) fn start() -> Option<Self> {
        let style = ProgressStyle::with_template("{msg}{spinner} {elapsed}").ok()?.tick_chars("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏ ");
        let bar = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
        if bar.is_hidden() || !io::stderr().is_terminal() {
            return None;
        }
        bar.enable_steady_tick(Duration::from_millis(100));
        Some(Self(bar))
    }

    pub(crate) fn show(&self, text: &Styled) {
        let has_colour = AutoStream::choice(&io::stderr()) != ColorChoice::Never;
        self.0.set_message(if has_colour { text.as_str().to_owned() } else { text.without_colour() });
    }

    /// Makes room above for lines that stay.
    pub(crate) fn above<T>(&self, write: impl FnOnce() -> T) -> T {
        self.0.suspend(write)
    }
}
