//! Renders plans and diffs. Secrets in them have already been masked.

use maud::{Markup, html};
use serde_json::Value;
use windlass_client::{Changes, FieldChange, Line, Mark, Verb, lines};

use super::Tone;

pub(crate) fn changes(changes: &Changes) -> Markup {
    html! {
        @for change in &changes.objects {
            @let tone = match change.verb {
                Verb::Create => Tone::Good,
                Verb::Change => Tone::Busy,
                Verb::Replace | Verb::Retain => Tone::Warning,
                Verb::Delete => Tone::Bad,
            };
            @let caption = html! {
                span.verb.(tone) { (change.verb.word()) }
                b { (change.object) }
                @if let Some(caveat) = &change.caveat { span.faint { (caveat) } }
            };
            // A new object has many fields and all are new, so it starts collapsed unless it is the only change.
            (entry(&caption, &change.fields, change.verb != Verb::Create || changes.objects.len() == 1))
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
            @for field in fields {
                @match &lines(field)[..] {
                    [Line { mark: Mark::Changed, .. }] => { (replacement(field)) }
                    several => { @for diff_line in several { (line(diff_line)) } }
                }
            }
        }
    }
}

fn line(Line { mark, is_nested, text }: &Line) -> Markup {
    let text = html! { @if *is_nested { "  " } (text) };
    match mark {
        Mark::Added => html! { ins { (text) } },
        Mark::Removed => html! { del { (text) } },
        Mark::Changed => html! { div { (text) } },
        Mark::Context => html! { div.faint { (text) } },
    }
}

/// Renders the old value above the new one, and highlights the words that differ.
fn replacement(field: &FieldChange) -> Markup {
    let sides = [
        FieldChange { after: Value::Null, ..field.clone() },
        FieldChange { before: Value::Null, ..field.clone() },
    ];
    let sides = sides.each_ref().map(lines);
    let [[old], [new]] = sides.each_ref().map(Vec::as_slice) else {
        return html! { @for diff_line in sides.iter().flatten() { (line(diff_line)) } };
    };
    let marked =
        |[same, other, rest]: [&str; 3]| html! { (same) @if !other.is_empty() { mark { (other) } } (rest) };
    let [old, new] = around_difference(&old.text, &new.text).map(marked);
    html! { del { (old) } ins { (new) } }
}

/// Splits each text into the words that both start with, the words that differ, and the words that both end with.
fn around_difference<'a>(old: &'a str, new: &'a str) -> [[&'a str; 3]; 2] {
    let in_word = |character: char| character.is_alphanumeric() || character == '.';
    let is_same = |(a, b): &(char, char)| a == b;
    let start =
        old.chars().zip(new.chars()).take_while(is_same).map(|(character, _)| character.len_utf8()).sum();
    let start = old[..start].trim_end_matches(in_word).len();
    let backwards = old[start..].chars().rev().zip(new[start..].chars().rev());
    let end: usize = backwards.take_while(is_same).map(|(character, _)| character.len_utf8()).sum();
    let end = old[old.len() - end..].trim_start_matches(in_word).len();
    [old, new].map(|text| [&text[..start], &text[start..text.len() - end], &text[text.len() - end..]])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_words_are_marked_as_differing() {
        let marked = |old, new| around_difference(old, new).map(|parts| parts.join("|"));

        assert_eq!(marked("web:1.21-é", "web:1.31-é"), ["web:|1.21|-é", "web:|1.31|-é"]);
        assert_eq!(marked("a: é", "a: è"), ["a: |é|", "a: |è|"]);
        assert_eq!(marked("a - b", "a - - b"), ["a - |b|", "a - |- b|"]);
        assert_eq!(marked("key: ***", "key: ***"), ["key: ***||", "key: ***||"]);
    }
}
