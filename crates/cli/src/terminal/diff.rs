//! Formats plans and diffs for the terminal.

use windlass_client::{Changes, FieldChange, Line, Mark, ObjectChange, Verb, lines};

use super::{Styled, Tone};

/// The fields of a new object that are not shown, because its headline gives them or every object has them.
const IMPLIED: [&str; 7] = [
    "apiVersion",
    "kind",
    "metadata.name",
    "metadata.namespace",
    r#"metadata.annotations["meta.helm.sh/release-name"]"#,
    r#"metadata.annotations["meta.helm.sh/release-namespace"]"#,
    r#"metadata.labels["app.kubernetes.io/managed-by"]"#,
];

/// Formats a line for each object and hook. With `with_fields`, the changed fields follow each object.
pub(crate) fn changes(changes: &Changes, with_fields: bool) -> Styled {
    let mut text = Styled::new();
    for ObjectChange { verb, object, caveat, fields: differing } in &changes.objects {
        let (tone, sign) = match verb {
            Verb::Create => (Tone::Good, '+'),
            Verb::Change => (Tone::Warning, '~'),
            Verb::Replace => (Tone::Bad, '±'),
            Verb::Delete => (Tone::Bad, '-'),
            Verb::Retain => (Tone::Warning, '!'),
        };
        text.strong(tone, format_args!("{sign} {} ", verb.word())).strong(Tone::Plain, object);
        if let Some(caveat) = caveat {
            text.add(Tone::Faint, format_args!(" ({caveat})"));
        }
        text.end();
        if with_fields {
            let is_shown = |field: &&FieldChange| *verb != Verb::Create || !IMPLIED.contains(&&*field.path);
            text.append(&fields(differing.iter().filter(is_shown)));
        }
    }
    for hook in &changes.hooks {
        text.strong(Tone::Busy, "> run ").strong(Tone::Plain, hook).end();
    }
    text
}

/// Formats changed fields, indented below a headline.
pub(crate) fn fields<'a>(fields: impl IntoIterator<Item = &'a FieldChange>) -> Styled {
    let mut shown = Styled::new();
    for Line { mark, is_nested, text } in fields.into_iter().flat_map(lines) {
        let tone = match mark {
            Mark::Added => Tone::Good,
            Mark::Removed => Tone::Bad,
            Mark::Changed => Tone::Warning,
            Mark::Context => Tone::Faint,
        };
        let line = format!("{:indent$}{} {text}", "", mark.sign(), indent = if is_nested { 8 } else { 4 });
        shown.add(tone, line.trim_end()).end();
    }
    shown
}
