//! Dates and durations.

use super::{CallResult, Function, Single};
use crate::exec::RenderState;
use crate::go::number::parse_decimal_or_zero;
use crate::time::{Duration, TIME, Time, Zone};
use crate::{Param, Str, Value};

const ISO_DATE: &[u8] = b"2006-01-02";
/// The steps that it costs to read a time zone's rules.
const ZONE_STEPS: usize = 5000;

pub(super) static FUNCTIONS: &[Function] = &[
    function!("now", || Time::now()),
    function!("date", |state: &RenderState, layout: &Str, time: &Value| format(state, layout, time, b"")?),
    function!("dateInZone" | "date_in_zone", |state: &RenderState,
                                              layout: &Str,
                                              time: &Value,
                                              zone: &Str| {
        format(state, layout, time, zone)?
    }),
    function!("htmlDate", |state: &RenderState, time: &Value| format(state, ISO_DATE, time, b"")?),
    function!("htmlDateInZone", |state: &RenderState, time: &Value, zone: &Str| format(
        state, ISO_DATE, time, zone
    )?),
    function!("toDate", |state: &RenderState, layout: &Str, text: &Str| {
        parse(state, layout, text)?.unwrap_or_else(Time::zero)
    }),
    function!("mustToDate", |state: &RenderState, layout: &Str, text: &Str| {
        parse(state, layout, text)?.ok_or_else(|| format!("cannot parse time {text:?} as {layout:?}"))?
    }),
    function!("dateModify" | "date_modify", |change: &Str, time: &Time| {
        time.add(Duration::parse(change).unwrap_or_default())
    }),
    function!("mustDateModify" | "must_date_modify", |change: &Str, time: &Time| {
        time.add(Duration::parse(change)?)
    }),
    function!("unixEpoch", |time: &Time| time.seconds().to_string()),
    function!("ago", |time: &Value| {
        let then = time_or_now(time);
        Time::now().since(&then).round(Duration(Duration::SECOND)).to_string()
    }),
    function!("duration", |seconds: &Value| {
        let seconds = match seconds {
            Value::String(text) => parse_decimal_or_zero(text),
            Value::Int64(number) => *number,
            _ => 0,
        };
        Duration(seconds.wrapping_mul(Duration::SECOND)).to_string()
    }),
    function!("durationRound", |span: &Value| {
        in_largest_unit(match span {
            Value::String(text) => Duration::parse(text).unwrap_or_default(),
            Value::Int64(nanos) => Duration(*nanos),
            _ => span.downcast().map(|time| Time::now().since(time)).unwrap_or_default(),
        })
    }),
];

impl<'a> Single<'a> for &'a Time {
    const PARAM: Param = Param::Typed(&TIME);

    fn read(value: &'a Value) -> Option<Self> {
        value.downcast()
    }
}

/// Sprig uses the current time for any value that is neither a time nor an integer, including a float.
fn time_or_now(value: &Value) -> Time {
    match value {
        Value::Int(seconds) | Value::Int64(seconds) => Time::unix(*seconds),
        _ => value.downcast().cloned().unwrap_or_else(Time::now),
    }
}

fn format(state: &RenderState<'_>, layout: &[u8], time: &Value, zone: &[u8]) -> CallResult<Vec<u8>> {
    state.budget.spend(10 * layout.len() + if zone.is_empty() { 0 } else { ZONE_STEPS })?;
    let zone = str::from_utf8(zone).ok().and_then(Zone::named).unwrap_or_else(Zone::utc);
    Ok(time_or_now(time).in_zone(zone).format(layout))
}

fn parse(state: &RenderState<'_>, layout: &[u8], text: &[u8]) -> CallResult<Option<Time>> {
    state.budget.spend(4 * layout.len()).map(|()| Time::parse(layout, text))
}

fn in_largest_unit(Duration(nanos): Duration) -> String {
    const DAY: i64 = 24 * Duration::HOUR;
    let units = [
        (365 * DAY, "y"),
        (30 * DAY, "mo"),
        (DAY, "d"),
        (Duration::HOUR, "h"),
        (Duration::MINUTE, "m"),
        (Duration::SECOND, "s"),
    ];
    let nanos = nanos.saturating_abs();
    units
        .iter()
        .find(|(unit, _)| nanos > *unit)
        .map_or_else(|| "0s".into(), |(unit, name)| format!("{}{name}", nanos / unit))
}
