//! The heading of a page: its breadcrumbs, title, status and action buttons.

use maud::{Markup, Render, html};

#[derive(Default)]
pub(super) struct Heading<'a> {
    title: &'a str,
    crumbs: Markup,
    beside: Markup,
    actions: Markup,
    summary: Option<String>,
}

impl<'a> Heading<'a> {
    pub(super) fn new(title: &'a str) -> Self {
        Self { title, ..Self::default() }
    }

    /// Adds breadcrumbs: a link to the parent list, followed by `location`.
    pub(super) fn under(self, list: &str, path: &str, location: &str) -> Self {
        Self {
            crumbs: html! { nav.crumbs aria-label="Path" { a href=(path) { (list) } span { (location) } } },
            ..self
        }
    }

    pub(super) fn beside(self, state: impl Render) -> Self {
        Self { beside: state.render(), ..self }
    }

    pub(super) fn actions(self, actions: Markup) -> Self {
        Self { actions, ..self }
    }

    pub(super) fn summary(self, summary: impl Into<String>) -> Self {
        Self { summary: Some(summary.into()), ..self }
    }
}

impl Render for Heading<'_> {
    fn render(&self) -> Markup {
        html! {
            header #heading.heading {
                (self.crumbs)
                div.line { h1 { (self.title) } (self.beside) div #actions.line.end { (self.actions) } }
                @if let Some(summary) = &self.summary { p.faint.prose { (summary) } }
            }
        }
    }
}
