//! Reading and writing `spec.values`, which is an object or YAML text.

use serde_json::{Value, json};
use windlass_chart::{Dialect, UserValues};
use windlass_release::SecretValues;
use windlass_template::yaml;

use crate::Error;

/// The values in a Release's spec.
pub(super) fn read(spec: &Value) -> Result<UserValues, Error> {
    let values = match &spec["values"] {
        Value::String(text) => {
            UserValues::from_yaml(text, if spec["helm"] == 3 { Dialect::Helm3 } else { Dialect::Helm4 })
        }
        object => UserValues::from_json(object),
    };
    values.map_err(|error| Error::invalid(format!("spec.values: {error}")).hint("correct the values"))
}

/// Sets `spec.values`. If that is YAML text from which values are only removed, its comments are kept where possible.
pub(super) fn write(spec: &mut Value, values: Value) {
    let says_the_same = |spec: &Value| read(spec).is_ok_and(|read| read.to_json() == values);
    if says_the_same(spec) {
        return;
    }
    if let Some(text) = spec["values"].as_str() {
        spec["values"] = lines_of(text, &values).into();
        if says_the_same(spec) && spec["values"] != "" {
            return;
        }
    }
    if let Some(fields) = spec.as_object_mut() {
        fields.remove("values");
        fields.extend(spec_values(values).map(|values| ("values".to_owned(), values)));
    }
}

/// Formats values for `spec.values`. They become text if they contain a null, which other tools drop from an object.
pub fn spec_values(values: Value) -> Option<Value> {
    let has_any = values.as_object().is_some_and(|fields| !fields.is_empty());
    has_any.then(|| if has_null(&values) { yaml::json_to_string(&values).into() } else { values })
}

fn has_null(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(has_null),
        Value::Array(items) => items.iter().any(has_null),
        leaf => leaf.is_null(),
    }
}

/// Keeps the lines of block-style YAML whose keys are in `values`. Other styles give wrong text, so the caller checks.
fn lines_of(text: &str, values: &Value) -> String {
    let mut kept = String::new();
    // The keys above the line, each with its indentation and with what `values` has there.
    let mut parents: Vec<(usize, Option<&Value>)> = Vec::new();
    for line in text.split_inclusive('\n') {
        let content = line.trim_start();
        let indentation = line.len() - content.len();
        let leaf = parents.last().filter(|(_, value)| !value.is_some_and(Value::is_object));
        let is_kept = match leaf {
            Some((depth, value)) if indentation > *depth || content.starts_with("- ") => value.is_some(),
            _ if content.is_empty() => true,
            _ if content.starts_with('#') => SecretValues::credentials_in(&json!(content)).is_empty(),
            _ => {
                parents.retain(|(depth, _)| *depth < indentation);
                let key = content.split(':').next().unwrap_or_default().trim_matches(['"', '\'', ' ']);
                let parent = parents.last().map_or(Some(values), |(_, value)| *value);
                let value = parent.and_then(|parent| parent.get(key));
                parents.push((indentation, value));
                value.is_some()
            }
        };
        if is_kept {
            kept.push_str(line);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(text: &str, values: Value) -> Value {
        let mut spec = json!({"values": text});
        write(&mut spec, values);
        spec["values"].take()
    }

    #[test]
    fn text_keeps_its_comments_when_values_are_taken_out() {
        let text = "# Why.\nauth:\n  # password: earlier\n  password: |\n    # one\n    two\n  user: ada # Her.\n\
                    env:\n- a\nonly:\n  token: x\nhosts:\n- b\n";

        let left = written(text, json!({"auth": {"user": "ada"}, "hosts": ["b"]}));

        assert_eq!(left, "# Why.\nauth:\n  user: ada # Her.\nhosts:\n- b\n");
    }

    #[test]
    fn text_that_cannot_be_cut_by_lines_is_written_anew() {
        assert_eq!(written("a: {password: x, b: 1}", json!({"a": {"b": 1}})), json!({"a": {"b": 1}}));
        assert_eq!(written("password: x\n", json!({})), Value::Null);
    }
}
