//! The forms in which a secret can appear in a text.

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use serde_json::Value;

use super::patterns::DISTINCTIVE;

/// The ways in which a template prints a text or a number. Go gives a large float an exponent.
pub(super) fn texts_of(leaf: &Value) -> Vec<String> {
    match leaf {
        Value::String(text) => vec![text.clone()],
        Value::Number(number) => {
            let large = number.as_f64().filter(|float| float.abs() >= 1e6).map(|float| format!("{float:e}"));
            let parts = large.as_ref().and_then(|text| text.split_once('e'));
            let as_go = parts.map(|(digits, exponent)| format!("{digits}e+{exponent:0>2}"));
            as_go.into_iter().chain([number.to_string()]).collect()
        }
        _ => Vec::new(),
    }
}

/// A secret as it is, and as JSON, a URL and base64 encode it.
pub(super) fn forms(secret: &str) -> BTreeSet<String> {
    let quoted = Value::from(secret).to_string();
    let quoted = &quoted[1..quoted.len() - 1];
    let as_go_json = quoted.replace('<', r"\u003c").replace('>', r"\u003e").replace('&', r"\u0026");
    let in_url = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    let mut forms = BTreeSet::from([
        secret.to_owned(),
        quoted.to_owned(),
        as_go_json,
        in_url,
        BASE64_STANDARD.encode(secret),
    ]);
    if secret.len() >= DISTINCTIVE {
        // Inside a longer encoded text, the secret starts at one of three offsets, and its first and last
        // characters depend on the bytes around it.
        for offset in 0..3 {
            let bytes = &secret.as_bytes()[offset..];
            forms.insert(BASE64_STANDARD_NO_PAD.encode(&bytes[..bytes.len() / 3 * 3]));
        }
    }
    forms
}
