//! Width, precision and flags for strings and numbers.

use std::io::Write;
use std::iter::repeat_n;

use super::{Printer, Spec};
use crate::go::{float, quote, unicode};

impl Printer<'_> {
    pub(super) fn pad(&mut self, text: &[u8]) {
        self.pad_with(if self.spec.zero { b'0' } else { b' ' }, text);
    }

    fn pad_with(&mut self, left_filler: u8, text: &[u8]) {
        let Some(width) = self.spec.width else { return self.out.extend_from_slice(text) };
        let missing = width - unicode::chars(text).take(width).count();
        let (left, right) = if self.spec.minus { (0, missing) } else { (missing, 0) };
        self.out.extend(repeat_n(left_filler, left));
        self.out.extend_from_slice(text);
        self.out.extend(repeat_n(b' ', right));
    }

    pub(super) fn string(&mut self, mut text: &[u8], verb: char) {
        if matches!(verb, 'x' | 'X') {
            return self.hex_string(text, verb);
        }
        if let Some(precision) = self.spec.precision {
            text = &text[..unicode::spelled(text).take(precision).map(|(_, bytes)| bytes.len()).sum()];
        }
        if verb != 'q' && !self.spec.go_syntax {
            self.pad(text);
        } else if self.spec.sharp && quote::can_backquote(text) {
            self.pad(&[b"`", text, b"`"].concat());
        } else {
            self.quoted(text, b'"');
        }
    }

    fn quoted(&mut self, text: &[u8], quote: u8) {
        let mut quoted = Vec::new();
        quote::write_quoted(&mut quoted, text, quote, self.spec.plus);
        self.pad(&quoted);
    }

    fn hex_string(&mut self, text: &[u8], verb: char) {
        let Spec { sharp, space, precision, .. } = self.spec;
        let mut digits = String::new();
        for group in
            text[..text.len().min(precision.unwrap_or(usize::MAX))].chunks(if space { 1 } else { usize::MAX })
        {
            let separator = if digits.is_empty() { "" } else { " " };
            digits.extend([separator, if sharp { "0x" } else { "" }, &hex::encode(group)]);
        }
        if verb == 'X' {
            digits.make_ascii_uppercase();
        }
        self.pad(digits.as_bytes());
    }

    /// Says whether the verb applies to integers.
    pub(super) fn integer(&mut self, number: i128, unsigned: bool, verb: char) -> bool {
        if matches!(verb, 'v' | 'd')
            && self.spec == Spec::default()
            && let Ok(number) = i64::try_from(number)
        {
            return write!(self.out, "{number}").is_ok();
        }
        let as_char = || u32::try_from(number).ok().and_then(char::from_u32);
        let as_text = || as_char().unwrap_or(char::REPLACEMENT_CHARACTER).to_string();
        let magnitude = number.unsigned_abs();
        let sharp = self.spec.sharp;
        let prefix = |prefix| if sharp { prefix } else { "" };
        match verb {
            'v' if self.spec.go_syntax && unsigned => self.digits(number, "0x", &format!("{magnitude:x}")),
            'v' | 'd' => self.digits(number, "", &magnitude.to_string()),
            'b' => self.digits(number, prefix("0b"), &format!("{magnitude:b}")),
            'x' => self.digits(number, prefix("0x"), &format!("{magnitude:x}")),
            'X' => self.digits(number, prefix("0X"), &format!("{magnitude:X}")),
            'o' | 'O' => {
                let digits = format!("{magnitude:o}");
                let needs_zero = sharp && number != 0 && self.minimum_digits(number) <= digits.len();
                let prefix =
                    [if verb == 'O' { "0o" } else { "" }, if needs_zero { "0" } else { "" }].concat();
                self.digits(number, &prefix, &digits);
            }
            'c' => self.pad(as_text().as_bytes()),
            'q' => self.quoted(as_text().as_bytes(), b'\''),
            'U' => {
                let digits = format!("{:X}", number.rem_euclid(1 << 64));
                let zeros = self.spec.precision.unwrap_or(0).max(4).saturating_sub(digits.len());
                let mut text = format!("U+{}{digits}", "0".repeat(zeros));
                if let Some(c) = as_char().filter(|&c| sharp && unicode::is_printable(c)) {
                    text.extend([' ', '\'', c, '\'']);
                }
                self.pad_with(b' ', text.as_bytes());
            }
            _ => return false,
        }
        true
    }

    fn sign(&self, negative: bool) -> &'static str {
        match self.spec {
            _ if negative => "-",
            Spec { plus: true, .. } => "+",
            Spec { space: true, .. } => " ",
            _ => "",
        }
    }

    fn minimum_digits(&self, number: i128) -> usize {
        match self.spec {
            Spec { precision: Some(precision), .. } => precision,
            Spec { width: Some(width), zero: true, minus: false, .. } => {
                width.saturating_sub(self.sign(number < 0).len())
            }
            _ => 0,
        }
    }

    fn digits(&mut self, number: i128, prefix: &str, digits: &str) {
        if number == 0 && self.spec.precision == Some(0) {
            return self.pad_with(b' ', b"");
        }
        let zeros = "0".repeat(self.minimum_digits(number).saturating_sub(digits.len()));
        self.pad_with(b' ', [self.sign(number < 0), prefix, &zeros, digits].concat().as_bytes());
    }

    pub(super) fn float(&mut self, number: f64, verb: char) {
        let Spec { precision, sharp, zero, minus, width, .. } = self.spec;
        let sign = self.sign(number.is_sign_negative() && !number.is_nan());
        if !number.is_finite() {
            let sign = if sign.is_empty() && number.is_infinite() { "+" } else { sign };
            return self
                .pad_with(b' ', [sign, if number.is_nan() { "NaN" } else { "Inf" }].concat().as_bytes());
        }
        let magnitude = number.abs();
        let mut text = match verb {
            'b' => float::binary(magnitude),
            'e' | 'E' => float::exponential(magnitude, precision.unwrap_or(6)),
            'f' | 'F' => float::fixed(magnitude, precision.unwrap_or(6)),
            'x' | 'X' => float::hexadecimal(magnitude, precision),
            'v' if precision.is_none() && self.state.prints_as_digits(number) => float::fixed(magnitude, 0),
            _ => float::general(magnitude, precision),
        };
        if sharp && verb != 'b' {
            let significant = if matches!(verb, 'v' | 'g' | 'G' | 'x') { precision.unwrap_or(6) } else { 0 };
            text = with_point_and_zeros(&text, significant);
        }
        if verb.is_ascii_uppercase() {
            text.make_ascii_uppercase();
        }
        let zeros = width.filter(|_| zero && !minus).unwrap_or(0).saturating_sub(sign.len() + text.len());
        self.pad([sign, &"0".repeat(zeros), &text].concat().as_bytes());
    }
}

/// The `#` form of a float: always a decimal point, and trailing zeros up to `significant` digits.
fn with_point_and_zeros(text: &str, significant: usize) -> String {
    let exponent_marker = if text.starts_with("0x") { 'p' } else { 'e' };
    let (mantissa, exponent) = text.split_at(text.find(exponent_marker).unwrap_or(text.len()));
    let present =
        mantissa.trim_start_matches(['0', '.']).replace('.', "").len() + usize::from(mantissa == "0");
    let point = if mantissa.contains('.') { "" } else { "." };
    [mantissa, point, &"0".repeat(significant.saturating_sub(present)), exponent].concat()
}
