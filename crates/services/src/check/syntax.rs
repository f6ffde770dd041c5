//! Kubernetes' rules for names, labels and paths. A dry run would apply them too, but not in a namespace that
//! does not exist yet, and not with the spec's own field paths.

use std::collections::BTreeMap;

use super::At;

pub(super) const LONGEST_LABEL: usize = 63;

/// Whether a text has only these characters, with a letter or a digit at each end.
fn is_word(text: &str, allowed: impl Fn(char) -> bool) -> bool {
    let is_end = |c: char| c.is_ascii_alphanumeric();
    text.len() <= LONGEST_LABEL
        && text.starts_with(is_end)
        && text.ends_with(is_end)
        && text.chars().all(allowed)
}

/// A DNS label, as most names must be.
pub(crate) fn is_label(text: &str) -> bool {
    is_word(text, |c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
}

pub(super) fn not_a_label(text: &str) -> String {
    format!("{text:?} must be up to {LONGEST_LABEL} lower-case letters, digits and inner hyphens")
}

pub(crate) fn is_domain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_label)
}

pub(super) fn check_length(kind: &str, derived: &str, longest: usize, at: &mut At) {
    at.require(derived.len() <= longest, || {
        format!("the {kind} would be named {derived:?}, which is longer than {longest} characters")
    });
}

pub(super) fn check_path(path: &str, at: &mut At) {
    at.require(path.starts_with('/'), || format!("{path:?} must start with /"));
}

pub(super) fn check_port(port: i32, at: &mut At) {
    at.require((1..=65535).contains(&port), || format!("{port} is not a port from 1 to 65535"));
}

pub(crate) fn is_label_value(text: &str) -> bool {
    is_word(text, |c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// Whether a label or an annotation can have this key.
pub(crate) fn is_key(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => is_domain(prefix) && is_label_value(name),
        None => is_label_value(key),
    }
}

pub(super) fn check_keys(map: &BTreeMap<String, String>, at: &mut At) {
    for key in map.keys() {
        at.require(is_key(key), || format!("{key:?} is not a key such as tier or example.com/tier"));
        at.require(!key.starts_with("windlass.dev/") && !key.starts_with("helm.sh/hook"), || {
            format!("{key:?} is reserved")
        });
    }
}

pub(super) fn check_labels(labels: &BTreeMap<String, String>, at: &mut At) {
    check_keys(labels, at);
    for (key, value) in labels {
        at.require(value.is_empty() || is_label_value(value), || {
            format!("the value of {key:?} must be up to {LONGEST_LABEL} letters, digits and inner - _ .")
        });
    }
}
