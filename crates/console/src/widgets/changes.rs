//! Plans and diffs. They come masked.

use maud::{Markup, html};
use serde_json::Value;
use windlass_client::{Changes, FieldChange, Line, Mark, Verb, lines};

use super::Tone;

pub(crate) fn changes(changes: &Changes) -> Markup {
    html! {
        @for it in &changes.objects {
            @let tone = match it.verb {
                Verb::Create => Tone::Good,
                Verb::Change => Tone::Busy,
                Verb::Replace => Tone::Held,
                Verb::Delete => Tone::Bad,
            };
            @let caption = html! {
                span.verb.(tone) { (it.verb.word()) }
                b { (it.object) }
                @if let Some(caveat) = &it.caveat { span.faint { (caveat) } }
            };
            // A new object's fields are many, and are all news.
            (entry(&caption, &it.fields, it.verb != Verb::Create || changes.objects.len() == 1))
        }
        @for hook in &changes.hooks { (entry(&html! { span.verb.idle { "run" } b { (hook) } }, &[], false)) }
    }
}

pub(crate) fn values_change(fields: &[FieldChange]) -> Markup {
    html! { @if !fields.is_empty() { (entry(&html! { span.verb.busy { "change" } b { "Values" } }, fields, true)) } }
}

fn entry(caption: &Markup, fields: &[FieldChange], is_open: bool) -> Markup {
    html! {
        @if fields.is_empty() {
            div.change { div { (caption) } }
        } @else {
            details.change open[is_open] { summary { (caption) } (field_changes(fields)) }
        }
    }
}

pub(crate) fn field_changes(fields: &[FieldChange]) -> Markup {
    html! {
        div.diff {
            @for Line { mark, is_nested, text } in fields.iter().flat_map(old_over_new) {
                @let text = if is_nested { format!("  {text}") } else { text };
                @match mark {
                    Mark::Added => { ins { (text) } }
                    Mark::Removed => { del { (text) } }
                    Mark::Changed => { div { (text) } }
                    Mark::Context => { div.faint { (text) } }
                }
            }
        }
    }
}

/// A value that is replaced takes a line for each side, which the eye compares faster than an arrow.
fn old_over_new(field: &FieldChange) -> Vec<Line> {
    match lines(field) {
        single if matches!(single[..], [Line { mark: Mark::Changed, .. }]) => [
            lines(&FieldChange { after: Value::Null, ..field.clone() }),
            lines(&FieldChange { before: Value::Null, ..field.clone() }),
        ]
        .concat(),
        several => several,
    }
}
