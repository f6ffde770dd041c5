//! Integer arithmetic, rounding and counting. Sprig reads whatever is not a number as zero.

use std::fmt::Write;

use super::{CallResult, Function, Rest};
use crate::exec::RenderState;
use crate::go::{fmt, number};
use crate::{Kind, List, Str, Type, Value, types};

static INT_LIST: Type = Type::new("[]int", Kind::Slice).of(&types::INT);

pub(super) static FUNCTIONS: &[Function] = &[
    function!("int", |value: &Value| Value::Int(to_int(value))),
    function!("int64", |value: &Value| Value::Int64(to_int(value))),
    function!("float64", |value: &Value| to_float(value)),
    function!("atoi", |text: &Str| Value::Int(number::parse_decimal_or_zero(text))),
    function!("toDecimal", |state: &RenderState, octal: &Value| {
        let octal = fmt::to_string(state, octal)?;
        Value::Int64(i64::from_str_radix(&octal.to_string_lossy(), 8).unwrap_or(0))
    }),
    function!("add", |terms: &[Value]| fold(&Value::Nil, terms, i64::wrapping_add)),
    function!("add1", |value: &Value| Value::Int64(to_int(value).wrapping_add(1))),
    function!("sub", |a: &Value, b: &Value| Value::Int64(to_int(a).wrapping_sub(to_int(b)))),
    function!("mul", |first: &Value, others: &[Value]| fold(first, others, i64::wrapping_mul)),
    function!("div", |a: &Value, b: &Value| Value::Int64(to_int(a).wrapping_div(divisor(b)?))),
    function!("mod", |a: &Value, b: &Value| Value::Int64(to_int(a).wrapping_rem(divisor(b)?))),
    function!("max" | "biggest", |first: &Value, others: &[Value]| fold(first, others, i64::max)),
    function!("min", |first: &Value, others: &[Value]| fold(first, others, i64::min)),
    function!("maxf", |first: &Value, others: &[Value]| {
        others.iter().map(to_float).fold(to_float(first), larger)
    }),
    function!("minf", |first: &Value, others: &[Value]| {
        others.iter().map(to_float).fold(to_float(first), |a, b| -larger(-a, -b))
    }),
    function!("floor", |value: &Value| to_float(value).floor()),
    function!("ceil", |value: &Value| to_float(value).ceil()),
    function!("round", |value: &Value, places: i64, thresholds: Rest<f64>| {
        round(to_float(value), places, thresholds.first().unwrap_or(0.5))
    }),
    function!("until", |state: &RenderState, stop: i64| integers(
        state,
        0,
        stop,
        if stop < 0 { -1 } else { 1 }
    )?),
    function!("untilStep", |state: &RenderState, start: i64, stop: i64, step: i64| {
        integers(state, start, stop, step)?
    }),
    function!("seq", |state: &RenderState, bounds: Rest<i64>| sequence(state, &bounds.collect::<Vec<_>>())?),
];

pub(super) fn to_int(value: &Value) -> i64 {
    match value {
        Value::Float(float) => number::to_integer(*float),
        Value::Uint64(number) => number.cast_signed(),
        Value::Bool(boolean) => (*boolean).into(),
        Value::String(text) => {
            let parsed = text.to_str().map(without_zero_fraction).and_then(number::parse_integer);
            parsed.and_then(|number| number.try_into().ok()).unwrap_or(0)
        }
        _ => plain_integer(value).and_then(|number| number.try_into().ok()).unwrap_or(0),
    }
}

pub(super) fn to_float(value: &Value) -> f64 {
    match value {
        Value::Float(float) => *float,
        Value::Bool(boolean) => (*boolean).into(),
        Value::String(text) => text.to_str().and_then(number::parse_float).unwrap_or(0.0),
        _ => plain_integer(value).map_or(0.0, number::to_float),
    }
}

/// Of the named integers, Sprig converts months and weekdays but not durations.
fn plain_integer(value: &Value) -> Option<i128> {
    value.as_integer().filter(|_| value.downcast::<crate::time::Duration>().is_none())
}

/// `1.00` as `1`.
fn without_zero_fraction(text: &str) -> &str {
    let kept = text.trim_end_matches(['0', '.']).len();
    let last_zero = text[kept..].rfind('0').map(|at| kept + at);
    let point = last_zero.and_then(|zero| text[kept..zero].rfind('.'));
    point.map_or(text, |point| &text[..kept + point])
}

fn fold(first: &Value, others: &[Value], combine: fn(i64, i64) -> i64) -> Value {
    Value::Int64(others.iter().map(to_int).fold(to_int(first), combine))
}

fn divisor(value: &Value) -> CallResult<i64> {
    Some(to_int(value)).filter(|&number| number != 0).ok_or_else(|| "integer divide by zero".into())
}

/// Go's `math.Max`, which returns NaN if either argument is NaN, unless the other is infinity.
fn larger(a: f64, b: f64) -> f64 {
    match (a.is_nan() || b.is_nan(), a.max(b)) {
        (true, f64::INFINITY) => f64::INFINITY,
        (true, _) => f64::NAN,
        (false, _) => std::cmp::max_by(a, b, f64::total_cmp),
    }
}

fn round(value: f64, places: i64, threshold: f64) -> f64 {
    let scale = power_of_ten(places);
    let scaled = value * scale;
    (if scaled.fract() >= threshold { scaled.ceil() } else { scaled.floor() }) / scale
}

/// Uses repeated squaring, which rounds as Go's `math.Pow` does.
fn power_of_ten(exponent: i64) -> f64 {
    let squares = std::iter::successors(Some(10.0_f64), |square| Some(square * square));
    let factors = (0..i64::BITS).zip(squares).filter(|(bit, _)| exponent.unsigned_abs() >> bit & 1 == 1);
    let power: f64 = factors.map(|(_, square)| square).product();
    if exponent < 0 { power.recip() } else { power }
}

/// From `start` up or down to just before `end`.
fn stride(state: &RenderState<'_>, start: i64, end: i64, step: i64) -> CallResult<impl Iterator<Item = i64>> {
    let leads_there = step != 0 && (end < start) == (step < 0);
    let count = if leads_there { end.abs_diff(start).div_ceil(step.unsigned_abs()) } else { 0 };
    let count = usize::try_from(count).unwrap_or(usize::MAX);
    state.budget.reserve_items(count)?;
    state.budget.spend(count)?;
    Ok(std::iter::successors(Some(start), move |number| number.checked_add(step)).take(count))
}

fn integers(state: &RenderState<'_>, start: i64, end: i64, step: i64) -> CallResult<List> {
    Ok(List::typed(&INT_LIST, stride(state, start, end, step)?.map(Value::Int).collect()))
}

/// As the `seq` command: `last`, `first last` or `first step last`.
fn sequence(state: &RenderState<'_>, bounds: &[i64]) -> CallResult<String> {
    let (first, step, last) = match *bounds {
        [last] => (1, None, last),
        [first, last] => (first, None, last),
        [first, step, last] => (first, Some(step), last),
        _ => return Ok(String::new()),
    };
    let direction = if last < first { -1 } else { 1 };
    let mut text = String::new();
    for number in stride(state, first, last.wrapping_add(direction), step.unwrap_or(direction))? {
        let _ = write!(text, "{}{number}", if text.is_empty() { "" } else { " " });
        state.budget.check_text(text.len())?;
    }
    Ok(text)
}
