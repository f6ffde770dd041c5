//! How something stands, shown by a colour, a shape and a word, so that none of them is needed alone.

use maud::{Markup, Render, html};
use windlass_api::Conditions;

use super::Icon;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tone {
    Good,
    Busy,
    Held,
    Bad,
    Idle,
}

/// As the name of a CSS class.
impl Render for Tone {
    fn render_to(&self, markup: &mut String) {
        markup.push_str(match self {
            Self::Good => "good",
            Self::Busy => "busy",
            Self::Held => "held",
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
            Self::Held => Icon::Clock,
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

    /// The icon alone, with the word for screen readers and on hover.
    pub(crate) fn mark(self) -> Markup {
        html! { span.state.(self.tone) title=(self.word) { (self.icon) span.unseen { (self.word) } } }
    }
}

impl Render for Badge<'_> {
    fn render(&self) -> Markup {
        html! { span.state.(self.tone) { (self.icon) (self.word) } }
    }
}

/// What the `Ready` condition says, once there is one.
pub(crate) fn ready_message(conditions: Option<&Conditions>) -> &str {
    conditions.and_then(|it| it.get("Ready")).map_or("The operator has not seen it yet.", |it| &it.message)
}
