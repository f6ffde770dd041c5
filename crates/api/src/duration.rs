//! Durations in Go's notation, such as `90s` or `1h30m`.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// Longer durations are capped at this, so that adding one to a timestamp cannot overflow.
const MAX: std::time::Duration = std::time::Duration::from_hours(24 * 365 * 100);

/// A duration that is written like `90s` or `1h30m`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Duration(pub std::time::Duration);

/// Text that is not a duration.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a duration such as 90s, 10m or 1h30m")]
pub struct DurationError(String);

impl FromStr for Duration {
    type Err = DurationError;

    fn from_str(text: &str) -> Result<Self, DurationError> {
        let seconds = seconds_in(text).ok_or_else(|| DurationError(text.to_owned()))?;
        Ok(Self(std::time::Duration::from_secs_f64(seconds.min(MAX.as_secs_f64()))))
    }
}

fn seconds_in(mut text: &str) -> Option<f64> {
    let in_number = |c: char| c.is_ascii_digit() || c == '.';
    let mut seconds = 0.0;
    loop {
        let (number, rest) = text.split_at(text.find(|c| !in_number(c))?);
        let (unit, rest) = rest.split_at(rest.find(in_number).unwrap_or(rest.len()));
        let scale = match unit {
            "ms" => 0.001,
            "s" => 1.0,
            "m" => 60.0,
            "h" => 3600.0,
            _ => return None,
        };
        seconds += number.parse::<f64>().ok()? * scale;
        if rest.is_empty() {
            return Some(seconds);
        }
        text = rest;
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rest = self.0.as_millis();
        if rest == 0 {
            return f.write_str("0s");
        }
        for (size, unit) in [(3_600_000, "h"), (60_000, "m"), (1000, "s"), (1, "ms")] {
            if rest >= size {
                write!(f, "{}{unit}", rest / size)?;
                rest %= size;
            }
        }
        Ok(())
    }
}

impl TryFrom<String> for Duration {
    type Error = DurationError;

    fn try_from(text: String) -> Result<Self, DurationError> {
        text.parse()
    }
}

impl From<Duration> for String {
    fn from(duration: Duration) -> Self {
        duration.to_string()
    }
}

impl JsonSchema for Duration {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    /// The pattern accepts only text that parses, so the API server rejects a mistake when it is applied.
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "maxLength": 32, "pattern": r"^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$"})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_and_print_as_in_kubectl() {
        for (text, printed) in [("90s", "1m30s"), ("1h30m", "1h30m"), ("1.5h", "1h30m"), ("250ms", "250ms")] {
            assert_eq!(text.parse::<Duration>().unwrap().to_string(), printed);
        }
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["", "10", "s", "1d", "-1s", "1m 30s", "1..2s", "1m30"] {
            assert!(text.parse::<Duration>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_huge_duration_is_capped() {
        assert_eq!("9999999999999999999999999999999h".parse::<Duration>().unwrap().0, MAX);
    }
}
