//! Kubernetes' syntax for names and labels.

/// The longest DNS label or label value.
pub(crate) const MAX_LABEL_LENGTH: usize = 63;

/// Whether the text has only allowed characters, and starts and ends with a letter or a digit.
fn is_word(text: &str, allowed: impl Fn(char) -> bool) -> bool {
    let is_end = |c: char| c.is_ascii_alphanumeric();
    text.len() <= MAX_LABEL_LENGTH
        && text.starts_with(is_end)
        && text.ends_with(is_end)
        && text.chars().all(allowed)
}

/// Whether the text is a DNS label, as most object names must be.
pub fn is_label(text: &str) -> bool {
    is_word(text, |c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
}

/// Whether the text is a DNS subdomain.
pub fn is_domain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_label)
}

/// Whether the text is a valid, non-empty label value.
pub fn is_label_value(text: &str) -> bool {
    is_word(text, |c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// Whether the text is a valid key for a label or an annotation.
pub fn is_key(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => is_domain(prefix) && is_label_value(name),
        None => is_label_value(key),
    }
}
