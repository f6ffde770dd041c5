//! Converts between `spec.values`, which is an object or YAML text, and the text in the editor. Neither direction loses
//! anything.

use serde_json::Value;
use windlass_chart::{Dialect, UserValues};

use crate::reply::{Problem, Result};

pub(super) fn to_text(values: &Value) -> String {
    match values {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        Value::Object(fields) if fields.is_empty() => String::new(),
        object => windlass_template::yaml::json_to_string(object),
    }
}

/// Returns the value that replaces `old`. An object stays an object, so that merge patches keep working, unless an
/// object could not hold everything that was typed.
pub(super) fn from_text(text: &str, old: &Value, dialect: Dialect) -> Result<Value> {
    // Browsers change line endings, which must not count as an edit.
    let plain = |text: &str| text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let text = plain(text);
    if text == plain(&to_text(old)) {
        return Ok(old.clone());
    }
    if text.trim().is_empty() {
        return Ok(Value::Null);
    }
    let object = read(&text, dialect)?;
    let holds_all = !old.is_string() && !has_null(&object) && words(&text) == words(&to_text(&object));
    Ok(if holds_all { object } else { Value::String(text) })
}

pub(super) fn read(text: &str, dialect: Dialect) -> Result<Value> {
    let values = UserValues::from_yaml(text, dialect);
    Ok(values
        .map_err(|error| Problem::invalid("The values cannot be read").cause(error.to_string()))?
        .to_json())
}

/// Reduces a text to its words, ignoring order, quoting and layout. Comments, anchors and the spelling of numbers still
/// count.
fn words(text: &str) -> Vec<&str> {
    let words = text.split(|character: char| character.is_whitespace() || "\"',:[]{}".contains(character));
    let mut words: Vec<_> = words.filter(|word| !["", "-", "|", "|-"].contains(word)).collect();
    words.sort_unstable();
    words
}

/// Whether the values contain a null. A null deletes a chart's default, but other tools drop it from an object.
fn has_null(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(has_null),
        Value::Array(items) => items.iter().any(has_null),
        other => other.is_null(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn stored(text: &str, old: &Value) -> Value {
        from_text(text, old, Dialect::default()).unwrap()
    }

    #[test]
    fn values_that_were_not_edited_stay_exactly_as_they_are() {
        let object = json!({"gone": null, "id": 9_007_199_254_740_993_i64, "on": "yes", "text": "a\n\nb"});
        for old in [object, json!("# why\r\na: ~\r\n"), json!({}), Value::Null] {
            assert_eq!(stored(&to_text(&old).replace("\r\n", "\n"), &old), old);
        }
    }

    #[test]
    fn an_object_stays_an_object() {
        assert_eq!(stored("b: 2\r\na:\r\n  - x\r\n", &json!({"b": 1})), json!({"a": ["x"], "b": 2}));
        let styled = "tag: \"abc\"\nhosts: [a, 'b#c']\nmap: {k: \"1.10\"}\n";
        assert_eq!(
            stored(styled, &json!({"b": 1})),
            json!({"tag": "abc", "hosts": ["a", "b#c"], "map": {"k": "1.10"}})
        );
    }

    #[test]
    fn what_an_object_would_lose_is_stored_as_text() {
        for text in ["a: 1 # why\n", "a: null\n", "a: &it 1\nb: *it\n", "a: 1.10\n", "a: 1\n---\nb: 2\n"] {
            assert_eq!(stored(text, &json!({"a": 0})), json!(text));
        }
        assert_eq!(stored("a: 1\n", &json!("a: 0\n")), json!("a: 1\n"));
    }

    #[test]
    fn editing_one_value_leaves_every_digit_of_another() {
        let old = json!({"a": 1, "id": 9_007_199_254_740_993_i64, "timeout": 21_600_000});

        let new = to_text(&stored(&to_text(&old).replace("a: 1", "a: 2"), &old));

        assert_eq!(new, "a: 2\nid: 9007199254740993\ntimeout: 21600000\n");
    }

    #[test]
    fn text_that_is_no_mapping_is_refused() {
        for text in ["a: [", "- a"] {
            assert!(from_text(text, &Value::Null, Dialect::default()).is_err(), "{text}");
        }
    }
}
