//! A labelled text field.

use maud::{Markup, Render, html};

#[derive(Default)]
pub(crate) struct Field<'a> {
    pub(crate) label: &'a str,
    pub(crate) name: &'a str,
    pub(crate) value: &'a str,
    /// Describes what an empty field means. A field without this is required.
    pub(crate) default: Option<&'a str>,
    pub(crate) help: &'a str,
    pub(crate) suggestions: Vec<String>,
}

impl Render for Field<'_> {
    fn render(&self) -> Markup {
        let list = (!self.suggestions.is_empty()).then(|| format!("{}-suggestions", self.name));
        html! {
            label.field {
                (self.label)
                input name=(self.name) value=(self.value) placeholder=[self.default] required[self.default.is_none()]
                    list=[&list] autocomplete="off" spellcheck="false";
                @if !self.help.is_empty() { small { (self.help) } }
            }
            @if let Some(list) = &list {
                datalist id=(list) { @for suggestion in &self.suggestions { option value=(suggestion) {} } }
            }
        }
    }
}
