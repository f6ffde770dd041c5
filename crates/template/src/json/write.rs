//! Values to JSON.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Error, number};
use crate::{Encoded, Value};

/// Compact JSON with sorted keys, and `<`, `>` and `&` escaped.
pub fn to_string(value: &Value) -> Result<String, Error> {
    JsonWriter { out: String::new(), escapes_html: true, indents: false }.finish(value)
}

/// As [`to_string`], indented by two spaces.
pub fn to_pretty(value: &Value) -> Result<String, Error> {
    JsonWriter { out: String::new(), escapes_html: true, indents: true }.finish(value)
}

/// As [`to_string`], but `<`, `>` and `&` stay.
pub fn to_raw(value: &Value) -> Result<String, Error> {
    JsonWriter { out: String::new(), escapes_html: false, indents: false }.finish(value)
}

struct JsonWriter {
    out: String,
    escapes_html: bool,
    indents: bool,
}

impl JsonWriter {
    fn finish(mut self, value: &Value) -> Result<String, Error> {
        self.value(value, 0)?;
        Ok(self.out)
    }

    fn value(&mut self, value: &Value, depth: usize) -> Result<(), Error> {
        match value {
            Value::Nil => self.out.push_str("null"),
            Value::Bool(truth) => self.display(truth),
            Value::Int(whole) | Value::Int64(whole) => self.display(whole),
            Value::Uint8(whole) => self.display(whole),
            Value::Uint64(whole) => self.display(whole),
            Value::Float(float) if float.is_finite() => self.out.push_str(&number::json(*float)),
            Value::Float(float) => return Err(Error::unsupported(*float)),
            Value::String(text) => self.string(text),
            Value::Bytes(bytes) => self.string(BASE64_STANDARD.encode(&**bytes).as_bytes()),
            Value::List(list) if list.is_nil() => self.out.push_str("null"),
            Value::Map(map) if map.is_nil() => self.out.push_str("null"),
            Value::List(list) => {
                self.members(['[', ']'], list.items().iter().map(|item| (None, item)), depth)?;
            }
            Value::Map(map) => {
                let entries = map.entries();
                self.members(['{', '}'], entries.iter().map(|(key, item)| (Some(&**key), item)), depth)?;
            }
            Value::Object(object) => match object.encoded() {
                Encoded::Value(value) => self.value(&value, depth)?,
                Encoded::Fields(fields) => {
                    let members = fields.iter().map(|(name, item)| (Some(name.as_bytes()), item));
                    self.members(['{', '}'], members, depth)?;
                }
            },
        }
        Ok(())
    }

    fn members<'a>(
        &mut self,
        [opener, closer]: [char; 2],
        members: impl Iterator<Item = (Option<&'a [u8]>, &'a Value)>,
        depth: usize,
    ) -> Result<(), Error> {
        self.out.push(opener);
        let mut is_empty = true;
        for (key, value) in members {
            if !std::mem::replace(&mut is_empty, false) {
                self.out.push(',');
            }
            self.new_line(depth + 1);
            if let Some(key) = key {
                self.string(key);
                self.out.push_str(if self.indents { ": " } else { ":" });
            }
            self.value(value, depth + 1)?;
        }
        if !is_empty {
            self.new_line(depth);
        }
        self.out.push(closer);
        Ok(())
    }

    fn new_line(&mut self, depth: usize) {
        if self.indents {
            self.out.push('\n');
            self.out.extend(std::iter::repeat_n("  ", depth));
        }
    }

    fn display(&mut self, value: impl std::fmt::Display) {
        // Writing to a string cannot fail.
        let _ = write!(self.out, "{value}");
    }

    fn string(&mut self, bytes: &[u8]) {
        self.out.push('"');
        for chunk in bytes.utf8_chunks() {
            for character in chunk.valid().chars() {
                match character {
                    '"' | '\\' => self.out.extend(['\\', character]),
                    '\n' => self.out.push_str("\\n"),
                    '\r' => self.out.push_str("\\r"),
                    '\t' => self.out.push_str("\\t"),
                    '\x08' => self.out.push_str("\\b"),
                    '\x0C' => self.out.push_str("\\f"),
                    '<' | '>' | '&' if !self.escapes_html => self.out.push(character),
                    ..' ' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => {
                        self.display(format_args!("\\u{:04x}", u32::from(character)));
                    }
                    _ => self.out.push(character),
                }
            }
            self.out.extend(chunk.invalid().iter().map(|_| "\\ufffd"));
        }
        self.out.push('"');
    }
}
