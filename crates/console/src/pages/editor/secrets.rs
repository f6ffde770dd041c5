//! The values that a Release keeps in a Secret, as the editor shows them: with a placeholder for each secret.

use maud::{Markup, html};
use serde_json::Value;
use windlass_chart::Dialect;
use windlass_client::SecretValues;
use windlass_client::secrets::StoredSecrets;

use super::values;
use crate::reply::{Problem, Result};
use crate::widgets::{Tone, callout, card};

const OPEN: &str = "stored(";

/// The part of the form for them, if there are any.
pub(super) fn editor(stored: &StoredSecrets) -> Markup {
    match stored {
        StoredSecrets::None | StoredSecrets::Forbidden => html! {},
        StoredSecrets::Missing(address) => {
            let effect = html! { p { "Restore it, or give its values again below. A change without them drops them." } };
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

/// A placeholder names its value, so that it can be moved, as it is when a list's items are reordered.
fn to_text(stored: &SecretValues) -> String {
    let mut shown = stored.values.clone();
    for pointer in &stored.secrets {
        if let Some(leaf) = shown.pointer_mut(pointer).filter(|leaf| !leaf.is_null()) {
            *leaf = format!("{OPEN}{pointer})").into();
        }
    }
    values::to_text(&shown)
}

/// The values that an edited text stands for. What was typed there is a secret, whatever it is for.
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
    Ok(SecretValues { values: edited, secrets })
}

/// Fails if a placeholder is among the other values, where the chart would get it as it is.
pub(super) fn check_has_no_placeholder(values: &Value) -> Result<()> {
    let leaves = SecretValues::candidates_in(values);
    match leaves.iter().find_map(|pointer| placeholder(values.pointer(pointer)?)) {
        Some(origin) => Err(Problem::invalid(format!("The placeholder for {origin} is among your values"))
            .hint("Keep it among the secret values, or give the value itself.")),
        None => Ok(()),
    }
}

fn placeholder(leaf: &Value) -> Option<&str> {
    leaf.as_str()?.strip_prefix(OPEN)?.strip_suffix(')').filter(|pointer| pointer.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_placeholder_keeps_its_value_wherever_it_is_moved() {
        let values =
            json!({"users": [{"name": "ada", "password": "first"}, {"name": "bob", "password": "second"}]});
        let stored = SecretValues { secrets: SecretValues::credentials_in(&values), values };
        let edit = |text: &str| from_text(text, &stored, Dialect::default());

        assert!(!to_text(&stored).contains("first") && edit(&to_text(&stored)).unwrap() == stored);
        let moved = edit("users: [{name: bob, password: stored(/users/1/password)}]").unwrap();
        assert_eq!(moved.values, json!({"users": [{"name": "bob", "password": "second"}]}));
        assert!(edit("password: stored(/gone)").is_err());
        assert!(check_has_no_placeholder(&json!({"password": "stored(/users/0/password)"})).is_err());
    }
}
