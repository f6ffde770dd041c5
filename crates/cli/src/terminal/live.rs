//! A region of the terminal that is redrawn in place.

use std::io::{self, IsTerminal};
use std::time::Duration;

use anstream::{AutoStream, ColorChoice};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::Styled;

/// The last lines of standard error, with a spinner. They are erased when this is dropped.
pub(crate) struct LiveRegion(ProgressBar);

impl LiveRegion {
    /// Returns `None` unless standard error is a terminal that supports redrawing.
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

    /// Runs `write` with the region hidden, so that its output stays above the region.
    pub(crate) fn above<T>(&self, write: impl FnOnce() -> T) -> T {
        self.0.suspend(write)
    }
}
