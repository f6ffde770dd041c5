//! Writing floats as Go's `strconv` does. Each function takes a finite magnitude, and `None` for as few
//! digits as identify it.

/// No float has more digits than this, and Rust refuses a much greater precision.
const EXACT_DIGITS: usize = 1100;

/// The significant digits, and the power of ten of the first.
fn digits(value: f64, decimals: Option<usize>) -> (String, i32) {
    let text = match decimals {
        Some(decimals) => format!("{value:.*e}", decimals.min(EXACT_DIGITS)),
        None => format!("{value:e}"),
    };
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (mantissa.replace('.', ""), exponent.parse().unwrap_or(0))
}

fn scientific(digits: &str, exponent: i32) -> String {
    let (first, rest) = digits.split_at(1);
    let point = if rest.is_empty() { "" } else { "." };
    format!("{first}{point}{rest}e{exponent:+03}")
}

fn zeros_beyond_exact(decimals: usize) -> String {
    "0".repeat(decimals.saturating_sub(EXACT_DIGITS))
}

/// `%e`.
pub(crate) fn exponential(value: f64, decimals: usize) -> String {
    let (digits, exponent) = digits(value, Some(decimals));
    scientific(&(digits + &zeros_beyond_exact(decimals)), exponent)
}

/// `%f`.
pub(crate) fn fixed(value: f64, decimals: usize) -> String {
    format!("{value:.*}{}", decimals.min(EXACT_DIGITS), zeros_beyond_exact(decimals))
}

/// `%g`, which is also `%v`.
pub(crate) fn general(value: f64, significant: Option<usize>) -> String {
    if significant.is_none() && (value == 0.0 || (1e-4..1e6).contains(&value)) {
        return value.to_string();
    }
    let significant = significant.map(|count| count.max(1));
    let (digits, exponent) = digits(value, significant.map(|count| count - 1));
    let digits = &digits[..digits.trim_end_matches('0').len().max(1)];
    let places = exponent.unsigned_abs() as usize;
    match exponent {
        -4..0 => format!("0.{}{digits}", "0".repeat(places - 1)),
        0.. if places < significant.unwrap_or(6) => match digits.split_at_checked(places + 1) {
            Some((whole, fraction)) if !fraction.is_empty() => format!("{whole}.{fraction}"),
            _ => format!("{digits:0<0$}", places + 1),
        },
        _ => scientific(digits, exponent),
    }
}

/// The value as `mantissa * 2^exponent`.
fn decompose(value: f64) -> (u64, i64) {
    let fraction = value.to_bits() & ((1 << 52) - 1);
    let biased = (value.to_bits() >> 52).cast_signed();
    if biased == 0 { (fraction, -1074) } else { (fraction | 1 << 52, biased - 1075) }
}

/// `%b`.
pub(crate) fn binary(value: f64) -> String {
    let (mantissa, exponent) = decompose(value);
    format!("{mantissa}p{exponent:+}")
}

/// `%x`.
pub(crate) fn hexadecimal(value: f64, decimals: Option<usize>) -> String {
    const FRACTION_DIGITS: usize = 13;
    let (mut mantissa, mut exponent) = decompose(value);
    if mantissa == 0 {
        exponent = 0;
    } else {
        let shift = mantissa.leading_zeros() - 11;
        mantissa <<= shift;
        exponent += 52 - i64::from(shift);
    }
    if let Some(decimals @ ..FRACTION_DIGITS) = decimals {
        let dropped = 4 * (FRACTION_DIGITS - decimals);
        let half_to_even = (1 << (dropped - 1)) - 1 + (mantissa >> dropped & 1);
        mantissa = (mantissa + half_to_even) >> dropped << dropped;
        if mantissa >> 53 != 0 {
            mantissa >>= 1;
            exponent += 1;
        }
    }
    let all = format!("{mantissa:014x}");
    let fraction = all[1..].trim_end_matches('0');
    let zeros = "0".repeat(decimals.unwrap_or(0).saturating_sub(fraction.len()));
    let point = if fraction.is_empty() && zeros.is_empty() { "" } else { "." };
    format!("0x{}{point}{fraction}{zeros}p{exponent:+03}", &all[..1])
}
