//! Status badges. Each has a colour, an icon and a word, so that no reader depends on colour alone.

use maud::{Markup, Render, html};
use windlass_api::Conditions;

use super::Icon;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tone {
    Good,
    Busy,
    Warning,
    Bad,
    Idle,
}

/// Renders the tone as the name of a CSS class.
impl Render for Tone {
    fn render_to(&self, markup: &mut String) {
        markup.push_str(match self {
            Self::Good => "good",
            Self::Busy => "busy",
            Self::Warning => "warning",
            Self::Bad => "bad",
            Self::Idle => "idle",
        });
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Badge<'a> {
    pub(crate) tone: Tone,
    pub(crate) icon: Icon,
    pub(crate) word: &'a str,
}

impl Tone {
    pub(crate) fn badge(self, word: &str) -> Badge<'_> {
        let icon = match self {
            Self::Good => Icon::Check,
            Self::Busy => Icon::Spinner,
            Self::Warning => Icon::Clock,
            Self::Bad => Icon::Cross,
            Self::Idle => Icon::Ring,
        };
        Badge { tone: self, icon, word }
    }
}

impl Badge<'_> {
    pub(crate) fn with(self, icon: Icon) -> Self {
        Self { icon, ..self }
    }

    /// Renders only the icon, with the word for screen readers and on hover.
    pub(crate) fn mark(self) -> Markup {
        html! { span.state.(self.tone) title=(self.word) { (self.icon) span.visually-hidden { (self.word) } } }
    }
}

impl Render for Badge<'_> {
    fn render(&self) -> Markup {
        html! { span.state.(self.tone) { (self.icon) (self.word) } }
    }
}

/// Returns the message of the `Ready` condition, or a placeholder until there is one.
pub(crate) fn ready_message(conditions: Option<&Conditions>) -> &str {
    conditions
        .and_then(|conditions| conditions.get("Ready"))
        .map_or("The operator has not reconciled this resource yet.", |ready| &ready.message)
}
