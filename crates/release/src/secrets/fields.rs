//! Masking a field of a diff, where its path may say that it is a credential.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::credentials::{Position, embedded, leaves};
use super::{MASK, Secrets, hide};

/// A step of a path such as `spec.env[DB_PASSWORD].value` or `data["db.password"]`.
static STEP: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\[[^\]]*\]|[^.\[]+").expect("the pattern is valid"));

impl Secrets {
    /// Values as YAML text, with their credentials masked.
    pub fn mask_credentials(values: &str) -> String {
        let mut secrets = Self::default();
        secrets.add_object(&json!({"spec": {"values": values}}));
        secrets.mask_text(values)
    }

    /// The known secrets are masked first, since a secret would no longer be recognised once a part of it is masked.
    fn mask_text(&self, text: &str) -> String {
        let text = self.mask(text);
        hide(&text, embedded(&text))
    }

    /// The value of the field at a path as JSON text, masked.
    pub(crate) fn mask_field(&self, path: &str, value: &Value) -> String {
        let mut value = value.clone();
        self.hide_credentials(path, &mut value);
        self.mask(&value.to_string())
    }

    /// Masks credentials by their position, which also covers those that are too short to be searched for.
    pub(crate) fn hide_credentials(&self, path: &str, value: &mut Value) {
        let mut replacements = Vec::new();
        leaves(value, position_at(path), &mut |leaf| {
            replacements.push(match leaf.value.as_str() {
                _ if leaf.position.is_credential(leaf.value) => Some(MASK.to_owned()),
                Some(text) if !embedded(text).is_empty() => Some(self.mask_text(text)),
                _ => None,
            });
        });
        replace_leaves(value, &mut replacements.into_iter());
    }
}

/// There is a replacement, or none, for each leaf in the order in which [`leaves`] visits them.
fn replace_leaves(value: &mut Value, replacements: &mut impl Iterator<Item = Option<String>>) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|field| replace_leaves(field, replacements)),
        Value::Array(items) => items.iter_mut().for_each(|item| replace_leaves(item, replacements)),
        leaf => {
            if let Some(text) = replacements.next().flatten() {
                *leaf = text.into();
            }
        }
    }
}

fn position_at(path: &str) -> Position {
    // Annotations name Secrets, and so do the volumes of a service group.
    if path.starts_with("metadata.") || (path.contains(".volumes[") && path.ends_with(".secret")) {
        return Position::Ordinary;
    }
    let is_index = |step: &&str| step.trim_matches(['[', ']']).parse::<usize>().is_ok();
    let steps = STEP.find_iter(path).map(|step| step.as_str()).filter(|step| !is_index(step));
    steps.fold(Position::Ordinary, |position, step| match position.below(step) {
        // The name of a list's item, such as a container's, says nothing about the fields of that item.
        Position::AmongCredentials | Position::InReference if step.starts_with('[') => position,
        below => below,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_credential_is_masked_by_its_path_or_its_key() {
        for (path, value, shown) in [
            ("spec.containers[web].env[DB_PASSWORD].value", json!("abc"), r#""***""#),
            ("data[\"db.pin\"]", json!(123), r#""***""#),
            ("spec.env", json!([{"name": "TOKEN", "value": "abc"}]), r#"[{"name":"TOKEN","value":"***"}]"#),
            ("data.conf", json!("user: ada\npassword: abc\n"), r#""user: ada\npassword: ***\n""#),
            ("spec.containers[secrets].image", json!("web:1"), r#""web:1""#),
            ("spec.containers[web].env[DB_PASSWORD].valueFrom.secretKeyRef.key", json!("abc"), r#""abc""#),
        ] {
            assert_eq!(Secrets::default().mask_field(path, &value), shown, "{path}");
        }
    }
}
