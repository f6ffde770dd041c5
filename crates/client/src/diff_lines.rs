//! Formats a field's change as the lines of a diff.

use std::time::Duration;

use serde::Serialize;
use serde_json::Value;
use similar::{ChangeTag, TextDiff};
use windlass_release::FieldChange;
use windlass_template::yaml;

const CONTEXT: usize = 2;
/// A list that takes more than this as JSON is shown as YAML.
const LONGEST_LIST: usize = 40;
/// After this long, the diff algorithm settles for a result that is not minimal.
const DIFF_TIMEOUT: Duration = Duration::from_secs(1);

/// One line of a diff.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Line {
    /// Whether the line was added, removed or changed.
    pub mark: Mark,
    /// Whether the line is part of a multi-line value, below the line that names the field.
    pub is_nested: bool,
    /// The line without its sign.
    pub text: String,
}

/// The kind of a line in a diff.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Mark {
    /// The line is new.
    Added,
    /// The line is gone.
    Removed,
    /// The field has another value.
    Changed,
    /// The line is unchanged, and shows where the change is.
    Context,
}

impl Mark {
    /// `+`, `-`, `~` or a space.
    pub fn sign(self) -> char {
        match self {
            Self::Added => '+',
            Self::Removed => '-',
            Self::Changed => '~',
            Self::Context => ' ',
        }
    }
}

/// One line with the field's path and values, or for a long text or list, the lines that differ.
pub fn lines(FieldChange { path, before, after }: &FieldChange) -> Vec<Line> {
    let (mark, values) = match (before, after) {
        (Value::Null, _) => (Mark::Added, shown(after)),
        (_, Value::Null) => (Mark::Removed, shown(before)),
        _ => (Mark::Changed, format!("{} → {}", shown(before), shown(after))),
    };
    match [before, after].map(as_text) {
        [Some(old), Some(new)] if [before, after].into_iter().any(is_long) && old.lines().ne(new.lines()) => {
            [Line { mark, is_nested: false, text: format!("{path}:") }]
                .into_iter()
                .chain(between(&old, &new))
                .collect()
        }
        _ => vec![Line { mark, is_nested: false, text: format!("{path}: {values}") }],
    }
}

fn is_long(value: &Value) -> bool {
    value
        .as_str()
        .map_or_else(|| value.to_string().len() > LONGEST_LIST, |text| text.trim_end().contains('\n'))
}

fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::Null => Some(String::new()),
        Value::String(text) => Some(text.clone()),
        Value::Array(_) | Value::Object(_) => Some(yaml::json_to_string(value)),
        Value::Bool(_) | Value::Number(_) => None,
    }
}

fn between(old: &str, new: &str) -> Vec<Line> {
    let [old, new] = [old, new].map(|text| text.lines().collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_slices(&old, &new);
    let line = |mark, text: &str| Line { mark, is_nested: true, text: text.to_owned() };
    let hunks = diff.grouped_ops(CONTEXT).into_iter().map(|hunk| {
        let changes = hunk.iter().flat_map(|operation| diff.iter_changes(operation));
        let lines = changes.map(|change| match change.tag() {
            ChangeTag::Insert => line(Mark::Added, change.value()),
            ChangeTag::Delete => line(Mark::Removed, change.value()),
            ChangeTag::Equal => line(Mark::Context, change.value()),
        });
        lines.collect::<Vec<_>>()
    });
    hunks.collect::<Vec<_>>().join(&line(Mark::Context, "…"))
}

/// Formats a value as JSON, except for a single word that cannot be mistaken for another type.
fn shown(value: &Value) -> String {
    let is_word = |text: &str| {
        text == "***"
            || !text.is_empty()
                && text
                    .chars()
                    .all(|character| character.is_alphanumeric() || "-_./:@*+=".contains(character))
                && serde_json::from_str::<Value>(text).is_err()
    };
    value.as_str().filter(|text| is_word(text)).map_or_else(|| value.to_string(), String::from)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn text(before: Value, after: Value) -> String {
        let lines = lines(&FieldChange { path: "a".into(), before, after });
        lines.iter().map(|line| format!("{}{}", line.mark.sign(), line.text)).collect::<Vec<_>>().join("|")
    }

    #[test]
    fn a_text_is_never_mistaken_for_another_type() {
        assert_eq!(text(json!(2), json!("2")), "~a: 2 → \"2\"");
        assert_eq!(text(json!("web:1.2"), json!("")), "~a: web:1.2 → \"\"");
        assert_eq!(text(json!("x\ny"), json!("x\ny\n")), r#"~a: "x\ny" → "x\ny\n""#);
    }

    #[test]
    fn a_long_text_shows_only_the_lines_around_its_changes() {
        let [old, new] =
            ["1 2 3 4 5 6 7 8 9", "one 2 3 4 5 6 7 8"].map(|text| json!(text.replace(' ', "\n")));
        assert_eq!(text(old, new), "~a:|-1|+one| 2| 3| …| 7| 8|-9");
    }
}
