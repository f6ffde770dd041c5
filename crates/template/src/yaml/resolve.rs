//! What a scalar means: YAML 1.1's types, as go-yaml 2 reads them.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};

use super::events::RawScalar;
use crate::json::number;

pub(super) const CORE_PREFIX: &str = "tag:yaml.org,2002:";

/// A typed scalar. Timestamps are text.
#[derive(Clone, Debug, PartialEq)]
pub enum Scalar<'a> {
    /// `null`, `~` or nothing.
    Null,
    /// `true` and `false`, and also `yes`, `no`, `on`, `off`, `y` and `n`.
    Bool(bool),
    /// A whole number, in any of four bases.
    Int(i64),
    /// A whole number too large for `Int`.
    Uint(u64),
    /// Any other number.
    Float(f64),
    /// Everything else.
    Text(Cow<'a, str>),
}

impl<'a> Scalar<'a> {
    /// What Helm stores when this stands where a string belongs, or is a key: `1.10` gives `1.1`.
    pub fn into_text(self) -> Option<Cow<'a, str>> {
        Some(match self {
            Self::Null => return None,
            Self::Text(text) => text,
            Self::Bool(truth) => Cow::Borrowed(if truth { "true" } else { "false" }),
            Self::Int(number) => number.to_string().into(),
            Self::Uint(number) => number.to_string().into(),
            #[expect(
                clippy::cast_possible_truncation,
                reason = "Go keeps only 32 bits' worth of digits here"
            )]
            Self::Float(float) => number::general(float as f32).into(),
        })
    }

    fn tag(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "bool",
            Self::Int(_) | Self::Uint(_) => "int",
            Self::Float(_) => "float",
            Self::Text(_) => "str",
        }
    }
}

impl<'a> RawScalar<'a> {
    /// The scalar's value. Fails, with the reason, if the text does not fit its tag.
    #[inline]
    pub fn resolve(&self) -> Result<Scalar<'a>, String> {
        match self.tag {
            None if self.plain => Ok(untagged(self.text)),
            None => Ok(Scalar::Text(Cow::Borrowed(self.text))),
            Some(tag) => tagged(tag.strip_prefix(CORE_PREFIX).unwrap_or_default(), self.text),
        }
    }

    pub(super) fn is_merge_key(&self) -> bool {
        self.text == "<<"
            && self.tag.map_or(self.plain, |tag| tag == "!" || tag.strip_prefix(CORE_PREFIX) == Some("merge"))
    }
}

fn tagged<'a>(tag: &str, text: &'a str) -> Result<Scalar<'a>, String> {
    const BASE64: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
    );
    match (tag, untagged(text)) {
        ("binary", _) => match BASE64.decode(text.replace(['\r', '\n'], "")) {
            Ok(bytes) => Ok(Scalar::Text(crate::json::valid_utf8(&bytes).into_owned().into())),
            Err(_) => Err("!!binary value contains invalid base64 data".to_owned()),
        },
        #[expect(clippy::cast_precision_loss, reason = "the tag asks for a float")]
        ("float", Scalar::Int(whole)) => Ok(Scalar::Float(whole as f64)),
        ("timestamp", value) if is_timestamp(text) => Ok(value),
        ("null" | "bool" | "int" | "float" | "timestamp", value) if value.tag() != tag => {
            Err(format!("cannot decode !!{} `{text}` as a !!{tag}", value.tag()))
        }
        ("null" | "bool" | "int" | "float", value) => Ok(value),
        _ => Ok(Scalar::Text(Cow::Borrowed(text))),
    }
}

/// The value of a plain scalar without a tag.
#[inline]
pub(super) fn untagged(text: &str) -> Scalar<'_> {
    let typed = match text.as_bytes().first() {
        None => Some(Scalar::Null),
        Some(b'0'..=b'9' | b'+' | b'-' | b'.') => numeric(text),
        Some(_) if text.len() > 5 => None,
        Some(_) => match text {
            "~" | "null" | "Null" | "NULL" => Some(Scalar::Null),
            "true" | "True" | "TRUE" | "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => {
                Some(Scalar::Bool(true))
            }
            "false" | "False" | "FALSE" | "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => {
                Some(Scalar::Bool(false))
            }
            _ => None,
        },
    };
    typed.unwrap_or(Scalar::Text(Cow::Borrowed(text)))
}

fn numeric(text: &str) -> Option<Scalar<'static>> {
    match text {
        ".nan" | ".NaN" | ".NAN" => return Some(Scalar::Float(f64::NAN)),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => return Some(Scalar::Float(f64::INFINITY)),
        "-.inf" | "-.Inf" | "-.INF" => return Some(Scalar::Float(f64::NEG_INFINITY)),
        _ => {}
    }
    let digits = if text.contains('_') {
        // After a leading point an underscore must stand between digits; otherwise it may be anywhere.
        let misplaced = |pair: &[u8]| matches!(pair, [b'_', c] | [c, b'_'] if !c.is_ascii_digit());
        if text.starts_with('.') && (text.ends_with('_') || text.as_bytes().windows(2).any(misplaced)) {
            return None;
        }
        Cow::Owned(text.replace('_', ""))
    } else {
        Cow::Borrowed(text)
    };
    integer(&digits).or_else(|| {
        let is_decimal =
            digits.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'+' | b'-' | b'.' | b'e' | b'E'));
        digits.parse().ok().filter(|float: &f64| is_decimal && float.is_finite()).map(Scalar::Float)
    })
}

fn integer(text: &str) -> Option<Scalar<'static>> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with(['+', '-']) {
        // go-yaml lets a sign follow the prefix of a binary number.
        return i64::from_str_radix(text.strip_prefix("0b")?, 2).ok().map(Scalar::Int);
    }
    let magnitude = u64::from_str_radix(digits, radix).ok()?;
    if text.starts_with('-') {
        return 0_i64.checked_sub_unsigned(magnitude).map(Scalar::Int);
    }
    match i64::try_from(magnitude) {
        Ok(number) => Some(Scalar::Int(number)),
        Err(_) => (!text.starts_with('+')).then_some(Scalar::Uint(magnitude)),
    }
}

/// Whether go-yaml takes `text` for a date, or a date and time.
pub(super) fn is_timestamp(text: &str) -> bool {
    /// Takes a number of as many digits as `width` allows and at most `max`, after `separator`.
    fn field(rest: &mut &str, separator: &str, width: [usize; 2], max: i8) -> Option<i8> {
        let text = rest.strip_prefix(separator)?;
        let length = text.bytes().take(width[1]).take_while(u8::is_ascii_digit).count();
        *rest = &text[length..];
        text[..length].parse().ok().filter(|&number| length >= width[0] && number <= max)
    }
    let check = || {
        let (year, mut rest) = text.split_at_checked(4)?;
        let year = year.parse().ok().filter(|_| !year.starts_with(['+', '-']))?;
        jiff::civil::Date::new(year, field(&mut rest, "-", [1, 2], 12)?, field(&mut rest, "-", [1, 2], 31)?)
            .ok()?;
        if rest.is_empty() {
            return Some(true);
        }
        let zoned = !rest.starts_with(' ');
        rest = if zoned { rest.strip_prefix(['T', 't'])? } else { rest.trim_start_matches(' ') };
        for (separator, max) in [("", 23), (":", 59), (":", 59)] {
            field(&mut rest, separator, [1, 2], max)?;
        }
        if let [b'.' | b',', b'0'..=b'9', ..] = rest.as_bytes() {
            rest = rest[1..].trim_start_matches(|c: char| c.is_ascii_digit());
        }
        if zoned && rest == "Z" {
            return Some(true);
        }
        if zoned {
            rest = rest.strip_prefix(['+', '-'])?;
            field(&mut rest, "", [2, 2], 24)?;
            field(&mut rest, ":", [2, 2], 60)?;
        }
        Some(rest.is_empty())
    };
    text.as_bytes().get(4) == Some(&b'-') && check() == Some(true)
}
