//! The editor for the values that a Release keeps in a Secret. It shows a placeholder instead of each secret.

use std::collections::BTreeSet;

use maud::{Markup, html};
use serde_json::Value;
use windlass_chart::Dialect;
use windlass_client::SecretValues;
use windlass_client::secrets::StoredSecrets;

use super::values;
use crate::reply::{Problem, Result};
use crate::widgets::{Tone, callout, card};

const PLACEHOLDER_PREFIX: &str = "stored(";

/// Renders the form's section for secret values, if the Release has any.
pub(super) fn editor(stored: &StoredSecrets) -> Markup {
    match stored {
        StoredSecrets::None | StoredSecrets::Forbidden => html! {},
        StoredSecrets::Missing(address) => {
            let effect = html! {
                p { "Restore the Secret, or enter its values again below. A change without them drops them." }
            };
            callout(
                Tone::Bad,
                &format!("{address}, which had this release's secret values, is gone or was replaced"),
                effect,
            )
        }
        StoredSecrets::Read(_, stored) => {
            let text = html! {
                textarea name="secrets" rows="6" aria-label="Secret values, as YAML" spellcheck="false"
                    autocapitalize="off" { "\n" (to_text(stored)) }
            };
            card(
                "Secret values",
                html! { span.faint { "Replace a placeholder to change it, or remove its line" } },
                text,
            )
        }
    }
}

/// Replaces each secret with a placeholder. A placeholder names the path of its value, so that the user can move it,
/// for example by reordering a list.
fn to_text(stored: &SecretValues) -> String {
    let mut shown = stored.values.clone();
    for pointer in &stored.secrets {
        if let Some(leaf) = shown.pointer_mut(pointer).filter(|leaf| !leaf.is_null()) {
            *leaf = format!("{PLACEHOLDER_PREFIX}{pointer})").into();
        }
    }
    values::to_text(&shown)
}

/// Parses the edited text and resolves its placeholders. Every value that the user typed there counts as a secret,
/// whatever its key.
pub(super) fn from_text(text: &str, stored: &SecretValues, dialect: Dialect) -> Result<SecretValues> {
    let mut edited = values::read(text, dialect)?;
    let mut secrets = SecretValues::candidates_in(&edited);
    secrets.retain(|pointer| {
        edited.pointer(pointer) != stored.values.pointer(pointer) || stored.secrets.contains(pointer)
    });
    for pointer in &secrets {
        let Some(leaf) = edited.pointer_mut(pointer) else { continue };
        if let Some(origin) = placeholder(leaf) {
            *leaf = stored.values.pointer(origin).cloned().ok_or_else(|| {
                Problem::invalid(format!("No secret value is stored at {origin}"))
                    .hint("Give the value itself.")
            })?;
        }
    }
    Ok(SecretValues { values: edited, secrets, unchecked: BTreeSet::new() })
}

/// Fails if the ordinary values contain a placeholder, because the chart would receive it literally.
pub(super) fn check_has_no_placeholder(values: &Value) -> Result<()> {
    let leaves = SecretValues::candidates_in(values);
    match leaves.iter().find_map(|pointer| placeholder(values.pointer(pointer)?)) {
        Some(origin) => Err(Problem::invalid(format!("The placeholder for {origin} is among your values"))
            .hint("Keep it among the secret values, or give the value itself.")),
        None => Ok(()),
    }
}

fn placeholder(leaf: &Value) -> Option<&str> {
    leaf.as_str()?
        .strip_prefix(PLACEHOLDER_PREFIX)?
        .strip_suffix(')')
        .filter(|pointer| pointer.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_placeholder_keeps_its_value_wherever_it_is_moved() {
        let values =
            json!({"users": [{"name": "ada", "password": "first"}, {"name": "bob", "password": "second"}]});
        let stored = SecretValues {
            secrets: SecretValues::credentials_in(&values),
            values,
            unchecked: BTreeSet::new(),
        };
        let edit = |text: &str| from_text(text, &stored, Dialect::default());

        assert!(!to_text(&stored).contains("first") && edit(&to_text(&stored)).unwrap() == stored);
        let moved = edit("users: [{name: bob, password: stored(/users/1/password)}]").unwrap();
        assert_eq!(moved.values, json!({"users": [{"name": "bob", "password": "second"}]}));
        assert!(edit("password: stored(/gone)").is_err());
        assert!(check_has_no_placeholder(&json!({"password": "stored(/users/0/password)"})).is_err());
    }
}
