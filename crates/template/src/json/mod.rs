//! JSON as Go's `encoding/json` reads and writes it.

pub(crate) mod number;
mod read;
mod write;

use std::borrow::Cow;

pub use read::from_slice;
pub use write::{to_pretty, to_raw, to_string};

/// Why JSON could not be read or written, in Go's words.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    pub(crate) fn unsupported(float: f64) -> Self {
        Self(format!("json: unsupported value: {}", number::general(float)))
    }
}

/// The text that JSON carries for a Go string: U+FFFD stands for each byte that is not UTF-8.
pub fn valid_utf8(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes) {
        return Cow::Borrowed(text);
    }
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|_| char::REPLACEMENT_CHARACTER));
    }
    Cow::Owned(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn round_trip(text: &str) -> String {
        from_slice(text.as_bytes())
            .and_then(|value| to_string(&value))
            .unwrap_or_else(|error| error.to_string())
    }

    #[test]
    fn numbers_are_floats_that_print_as_in_go() {
        assert_eq!(
            round_trip("[1.0, -0, 1e21, 1e20, 1e-7, 0.5]"),
            "[1,-0,1e+21,100000000000000000000,1e-7,0.5]"
        );
    }

    #[test]
    fn keys_are_sorted_and_html_is_escaped() {
        assert_eq!(
            round_trip(r#"{"b": "<\ud83d\ude00\ud83d>", "a": null}"#),
            r#"{"a":null,"b":"\u003c😀�\u003e"}"#
        );
    }

    #[test]
    fn errors_are_worded_as_in_go() {
        assert_eq!(round_trip("{\"a\" 1}"), "invalid character '1' after object key");
        assert_eq!(round_trip("[1,"), "unexpected end of JSON input");
        assert_eq!(round_trip("tru"), "invalid character ' ' in literal true (expecting 'e')");
        assert_eq!(round_trip(&"[".repeat(100_000)), "invalid character '[' exceeded max depth");
    }
}
