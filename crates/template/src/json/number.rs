//! Numbers as Go's encoders write them.

use std::fmt::{LowerExp, Write};

/// The integer that a float equals, if one fits.
pub(crate) fn whole(float: f64) -> Option<i64> {
    const LIMIT: f64 = 9_223_372_036_854_775_808.0;
    #[expect(clippy::cast_possible_truncation, reason = "the float is whole and in range")]
    (float.fract() == 0.0 && (-LIMIT..LIMIT).contains(&float)).then_some(float as i64)
}

/// Go's `%g` with the fewest digits that read back: `100000`, `1e+06`, `1.5e-07`, `+Inf`.
pub(crate) fn general(float: impl LowerExp + ToString + Copy) -> String {
    let mut text = format!("{float:e}");
    let Some((mantissa, exponent)) = text.split_once('e') else {
        return text.replace("-inf", "-Inf").replace("inf", "+Inf");
    };
    let exponent: i32 = exponent.parse().unwrap_or_default();
    if (-4..6).contains(&exponent) {
        return float.to_string();
    }
    text.truncate(mantissa.len());
    let _ = write!(text, "e{exponent:+03}");
    text
}

/// A finite float as `encoding/json` writes it: digits from `1e-6` up to `1e21`, an exponent outside.
pub(crate) fn json(float: f64) -> String {
    if let Some(whole) = whole(float).filter(|whole| (1..1 << 53).contains(&whole.unsigned_abs())) {
        whole.to_string()
    } else if float == 0.0 || (1e-6..1e21).contains(&float.abs()) {
        float.to_string()
    } else if float.abs() < 1.0 {
        format!("{float:e}")
    } else {
        format!("{float:e}").replace('e', "e+")
    }
}
