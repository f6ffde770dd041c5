//! Checks on single fields: names, labels, ports and paths.
//!
//! A server-side dry run applies the same rules, but it fails in a namespace that does not exist yet, and its
//! errors name the rendered objects' fields instead of the spec's.

use std::collections::BTreeMap;

use super::FieldCheck;
use crate::syntax::{MAX_LABEL_LENGTH, is_key, is_label_value};

pub(super) fn not_a_label(text: &str) -> String {
    format!("{text:?} must be up to {MAX_LABEL_LENGTH} lower-case letters, digits and inner hyphens")
}

pub(super) fn check_length(kind: &str, derived: &str, longest: usize, at: &mut FieldCheck) {
    at.require(derived.len() <= longest, || {
        format!("the {kind} would be named {derived:?}, which is longer than {longest} characters")
    });
}

pub(super) fn check_path(path: &str, at: &mut FieldCheck) {
    at.require(path.starts_with('/'), || format!("{path:?} must start with /"));
}

pub(super) fn check_port(port: i32, at: &mut FieldCheck) {
    at.require((1..=65535).contains(&port), || format!("{port} is not a port from 1 to 65535"));
}

pub(super) fn check_keys(map: &BTreeMap<String, String>, at: &mut FieldCheck) {
    for key in map.keys() {
        at.require(is_key(key), || format!("{key:?} is not a key such as tier or example.com/tier"));
        at.require(!key.starts_with("windlass.dev/") && !key.starts_with("helm.sh/hook"), || {
            format!("{key:?} is reserved")
        });
    }
}

pub(super) fn check_labels(labels: &BTreeMap<String, String>, at: &mut FieldCheck) {
    check_keys(labels, at);
    for (key, value) in labels {
        at.require(value.is_empty() || is_label_value(value), || {
            format!("the value of {key:?} must be up to {MAX_LABEL_LENGTH} letters, digits and inner - _ .")
        });
    }
}
