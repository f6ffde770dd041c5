//! Reading numbers as Go's `strconv` does.

/// An integer in Go's source syntax: a sign, a `0x`, `0o`, `0b` or `0` prefix, and underscores between digits.
pub(crate) fn parse_integer(text: &str) -> Option<i128> {
    let (negative, unsigned) = split_sign(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', _, ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', _, ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', _, ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        [b'1'..=b'9', ..] => (10, unsigned),
        _ => return None,
    };
    if digits.ends_with('_') || digits.as_bytes().windows(2).any(|pair| pair == b"__") {
        return None;
    }
    let magnitude = digits.chars().filter(|&c| c != '_').try_fold(0_u64, |total, c| {
        total.checked_mul(radix.into())?.checked_add(c.to_digit(radix)?.into())
    })?;
    Some(if negative { -i128::from(magnitude) } else { magnitude.into() })
}

/// A decimal integer that stops at the nearest bound when too large, or zero when it is no integer.
pub(crate) fn parse_decimal_or_zero(text: &[u8]) -> i64 {
    let text = String::from_utf8_lossy(text);
    let (negative, digits) = split_sign(&text);
    let mut magnitude = 0_u64;
    for c in digits.chars() {
        let Some(digit) = c.to_digit(10) else { return 0 };
        let Some(next) = magnitude.checked_mul(10).and_then(|tens| tens.checked_add(digit.into())) else {
            magnitude = u64::MAX;
            break;
        };
        magnitude = next;
    }
    if negative { 0_i64.saturating_sub_unsigned(magnitude) } else { 0_i64.saturating_add_unsigned(magnitude) }
}

/// A decimal or hexadecimal float, an infinity or NaN. A number too large for a float is refused.
pub(crate) fn parse_float(text: &str) -> Option<f64> {
    let (negative, unsigned) = split_sign(text);
    if unsigned.starts_with(['i', 'I']) || text.starts_with(['n', 'N']) {
        return text.parse().ok();
    }
    let hexadecimal = unsigned.starts_with("0x") || unsigned.starts_with("0X");
    let is_digit = |byte: &u8| {
        byte.is_ascii_digit() || hexadecimal && (byte.is_ascii_hexdigit() || b"xX".contains(byte))
    };
    let bytes = unsigned.as_bytes();
    let separates_digits =
        |at: usize| bytes[..at].last().is_some_and(is_digit) && bytes.get(at + 1).is_some_and(is_digit);
    if unsigned.starts_with(['+', '-']) || !memchr::memchr_iter(b'_', bytes).all(separates_digits) {
        return None;
    }
    let plain = unsigned.replace('_', "");
    let magnitude = if hexadecimal { parse_hex_float(plain.get(2..)?)? } else { plain.parse().ok()? };
    magnitude.is_finite().then_some(if negative { -magnitude } else { magnitude })
}

fn parse_hex_float(text: &str) -> Option<f64> {
    let (digits, exponent) = text.split_once(['p', 'P'])?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mut exponent =
        exponent.parse::<i64>().ok()?.clamp(-1 << 40, 1 << 40) - 4 * i64::try_from(fraction.len()).ok()?;
    let mut mantissa = None;
    for c in whole.chars().chain(fraction.chars()) {
        let digit = u64::from(c.to_digit(16)?);
        let mantissa = mantissa.get_or_insert(0_u64);
        if *mantissa >> 60 == 0 {
            *mantissa = *mantissa << 4 | digit;
        } else {
            // Digits past the precision only decide which way to round.
            *mantissa |= u64::from(digit != 0);
            exponent += 4;
        }
    }
    let exponent = i32::try_from(exponent.clamp(-2000, 2000)).ok()?;
    Some(to_float(mantissa?) * 2_f64.powi(exponent / 2) * 2_f64.powi(exponent - exponent / 2))
}

fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['+', '-']).unwrap_or(text))
}

/// Go's `float64(n)`.
#[expect(clippy::cast_precision_loss, reason = "rounding to the nearest float is the conversion")]
pub(crate) fn to_float(integer: impl Into<i128>) -> f64 {
    integer.into() as f64
}

/// Go's `int64(f)` on amd64, where whatever is out of range becomes the minimum.
#[expect(clippy::cast_possible_truncation, reason = "dropping the fraction is the conversion")]
pub(crate) fn to_integer(float: f64) -> i64 {
    if float.abs() < to_float(i64::MAX) { float as i64 } else { i64::MIN }
}
