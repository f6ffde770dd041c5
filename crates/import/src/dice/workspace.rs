//! Applies the values and the overlay that a `dice.yml` has for each workspace.

use crate::Diagnostic;
use crate::field::{Field, Warnings};
use crate::node::{Content, Node};

/// The limit on the bytes that substituting values may add to a file.
const MAX_SUBSTITUTED_BYTES: usize = 16 << 20;

/// One of Erda's workspaces, which are deployment stages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Workspace {
    /// `development`
    Development,
    /// `test`
    Test,
    /// `staging`
    Staging,
    /// `production`
    #[default]
    Production,
}

impl Workspace {
    /// The workspace's key in the file, and its value in `DICE_WORKSPACE`.
    pub(super) fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Development => ("development", "DEV"),
            Self::Test => ("test", "TEST"),
            Self::Staging => ("staging", "STAGING"),
            Self::Production => ("production", "PROD"),
        }
    }

    /// Substitutes `${key}` and `${key:default}`, and then merges this workspace's environment over the file.
    pub(super) fn apply(self, file: &mut Node, warnings: &Warnings) -> Result<(), Diagnostic> {
        let (key, _) = self.names();
        let values = file.get_mut("values").and_then(|all| all.remove(key));
        let mut filled_in = 0;
        file.rewrite(&mut |node, text| {
            fill(text, str::to_owned, |name, default| {
                let given = values.as_ref().and_then(|values| values.get(name)?.text());
                let value = given.or(default).filter(|_| !name.starts_with("env."));
                filled_in += value.map_or(0, str::len);
                if filled_in > MAX_SUBSTITUTED_BYTES {
                    return Err(node.diagnostic(format!(
                        "values expand to more than {} MiB",
                        MAX_SUBSTITUTED_BYTES >> 20
                    )));
                }
                Ok(value.map(str::to_owned))
            })
        })?;
        if let Some(environment) = file.get_mut("environments").and_then(|all| all.remove(key)) {
            Field::root(&environment, warnings).mapping()?;
            merge_overlay("", file, environment);
        }
        // These two keys now hold only the other workspaces. Marking them as read gives each workspace its own
        // warning.
        let root = Field::root(file, warnings);
        root.get("values");
        root.get("environments");
        Ok(())
    }
}

/// Replaces each `${name}` or `${name:default}` for which `value` returns a value. All other text goes through
/// `plain`.
pub(super) fn fill(
    mut text: &str,
    plain: impl Fn(&str) -> String,
    mut value: impl FnMut(&str, Option<&str>) -> Result<Option<String>, Diagnostic>,
) -> Result<String, Diagnostic> {
    let mut filled = String::new();
    let mut searched = 0;
    while let Some(start) = text[searched..].find("${").map(|start| searched + start)
        && let Some((inner, after)) = text[start + 2..].split_once('}')
    {
        let (name, default) = inner.split_once(':').map_or((inner, None), |(name, rest)| (name, Some(rest)));
        match value(name.trim(), default)? {
            Some(value) => {
                filled.extend([plain(&text[..start]), value]);
                (text, searched) = (after, 0);
            }
            None => searched = text.len() - after.len(),
        }
    }
    Ok(filled + &plain(text))
}

/// Merges mappings by key, except `addons`. Any other value replaces the existing one, unless it is empty.
fn merge_overlay(key: &str, base: &mut Node, over: Node) {
    match &over.content {
        Content::Null => {}
        Content::Text(text) if text.is_empty() => {}
        Content::List(items) if items.is_empty() => {}
        _ if key == "addons" => *base = over,
        _ => base.overlay(over, merge_overlay),
    }
}
