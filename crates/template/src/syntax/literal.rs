//! The values of number, character and string literals.

use super::lexer::Kind;
use crate::Str;
use crate::go::number::{parse_float, parse_integer, to_float};
use crate::go::quote;
use crate::json::number::whole;
use crate::value::Complex;

/// A numeric literal. Like a Go constant, it takes the type of the parameter that it is passed to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Number {
    /// Its value where any type will do.
    pub(crate) untyped: Constant,
    pub(crate) as_int: Option<i64>,
    pub(crate) as_float: Option<f64>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Constant {
    Int(i64),
    Float(f64),
    Complex(Complex),
    /// An integer that only fits an unsigned type.
    Overflow,
}

impl Number {
    fn integer(integer: i64) -> Self {
        Self { untyped: Constant::Int(integer), as_int: Some(integer), as_float: Some(to_float(integer)) }
    }

    fn float(float: f64) -> Self {
        Self { untyped: Constant::Float(float), as_int: whole(float), as_float: Some(float) }
    }

    fn complex(real: f64, imaginary: f64) -> Self {
        let untyped = Constant::Complex(Complex(real, imaginary));
        if imaginary == 0.0 {
            Self { untyped, ..Self::float(real) }
        } else {
            Self { untyped, as_int: None, as_float: None }
        }
    }
}

pub(super) fn number(text: &[u8]) -> Option<Number> {
    if let [b'\'', inside @ .., b'\''] = text {
        return Some(Number::integer(u32::from(quote::unquote_char(inside)?).into()));
    }
    let text = str::from_utf8(text).ok()?;
    if let Some(parts) = text.strip_suffix('i') {
        return parse_float(parts).map(|imaginary| Number::complex(0.0, imaginary)).or_else(|| {
            parts.match_indices(['+', '-']).find_map(|(sign, _)| {
                Some(Number::complex(parse_float(&parts[..sign])?, parse_float(&parts[sign..])?))
            })
        });
    }
    let looks_fractional = text.contains(['.', 'e', 'E', 'p', 'P']);
    let Some(integer) = parse_integer(text) else {
        return parse_float(text).filter(|_| looks_fractional).map(Number::float);
    };
    let signed = text.starts_with(['+', '-']);
    match i64::try_from(integer) {
        // Go only recognises a hexadecimal integer without a sign, and takes the `e` of `-0x1e` for an exponent.
        Ok(integer) if signed && looks_fractional => {
            Some(Number { untyped: Constant::Float(to_float(integer)), ..Number::integer(integer) })
        }
        Ok(integer) => Some(Number::integer(integer)),
        Err(_) if signed => None,
        Err(_) => {
            Some(Number { untyped: Constant::Overflow, as_int: None, as_float: Some(to_float(integer)) })
        }
    }
}

pub(super) fn string(kind: Kind, text: &[u8]) -> Option<Str> {
    let inside = &text[1..text.len() - 1];
    match kind {
        Kind::RawString if inside.contains(&b'\r') => {
            Some(crate::go::strings::replace(inside, b"\r", b"").into())
        }
        Kind::String if !inside.is_ascii() || inside.contains(&b'\\') => {
            quote::unquote(inside).map(Str::from)
        }
        _ => Some(inside.into()),
    }
}
