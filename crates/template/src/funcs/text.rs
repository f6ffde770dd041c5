//! Cutting, joining, quoting and encoding strings.

use foldhash::HashSet;

use super::{CallResult, Function, non_negative};
use crate::exec::RenderState;
use crate::go::{base, fmt, quote, strings, unicode};
use crate::{List, Map, Str, Value, types};

pub(super) static FUNCTIONS: &[Function] = &[
    function!("hello", || "Hello!"),
    function!("toString", |state: &RenderState, value: &Value| to_string(state, value)?),
    function!("toStrings", |state: &RenderState, value: &Value| to_strings(state, value)?),
    function!("trim", |text: &Str| text.narrowed(strings::trim_space(text))),
    function!("trimAll" | "trimall", |unwanted: &Str, text: &Str| {
        let unwanted: HashSet<char> = unicode::chars(unwanted).collect();
        text.narrowed(strings::trim(text, |c| unwanted.contains(&c)))
    }),
    function!("trimPrefix", |prefix: &Str, text: &Str| {
        text.narrowed(text.strip_prefix(&**prefix).unwrap_or(text))
    }),
    function!("trimSuffix", |suffix: &Str, text: &Str| {
        text.narrowed(text.strip_suffix(&**suffix).unwrap_or(text))
    }),
    function!("trunc", |length: i64, text: &Str| text.narrowed(truncate(text, length))),
    function!("substr", |start: i64, end: i64, text: &Str| text.narrowed(substring(text, start, end)?)),
    function!("contains", |needle: &Str, text: &Str| strings::contains(text, needle)),
    function!("hasPrefix", |prefix: &Str, text: &Str| text.starts_with(prefix)),
    function!("hasSuffix", |suffix: &Str, text: &Str| text.ends_with(suffix)),
    function!("plural", |one: &Str, many: &Str, count: i64| if count == 1 { one } else { many }.clone()),
    function!("repeat", |state: &RenderState, count: i64, text: &Str| {
        let count = non_negative(count)?;
        state.budget.check_text(text.len().saturating_mul(count))?;
        text.repeat(count)
    }),
    function!("replace", |state: &RenderState, old: &Str, new: &Str, text: &Str| replace(
        state, text, old, new
    )?),
    function!("indent", |state: &RenderState, width: i64, text: &Str| indent(state, b"", width, text)?),
    function!("nindent", |state: &RenderState, width: i64, text: &Str| indent(state, b"\n", width, text)?),
    function!("cat", |state: &RenderState, values: &[Value]| fmt::collect(state, |out| out
        .spaced(present(values)))?),
    function!("quote", |state: &RenderState, values: &[Value]| {
        each_spaced(state, values, |out, value| {
            quote::write_quoted(out, &to_string(state, value)?, b'"', false);
            Ok(())
        })?
    }),
    function!("squote", |state: &RenderState, values: &[Value]| {
        each_spaced(state, values, |out, value| {
            out.extend([b"'", &*fmt::to_string(state, value)?, b"'"].concat());
            Ok(())
        })?
    }),
    function!("join", |state: &RenderState, separator: &Str, list: &Value| join(state, separator, list)?),
    function!("splitList", |state: &RenderState, separator: &Str, text: &Str| {
        List::strings(split(state, text, separator, -1)?)
    }),
    function!("split", |state: &RenderState, separator: &Str, text: &Str| {
        numbered(split(state, text, separator, -1)?)
    }),
    function!("splitn", |state: &RenderState, separator: &Str, limit: i64, text: &Str| {
        numbered(split(state, text, separator, limit)?)
    }),
    function!("b64enc", |text: &Str| base::BASE64.encode(text)),
    function!("b32enc", |text: &Str| base::BASE32.encode(text)),
    function!("b64dec", |text: &Str| base::decode64(text).unwrap_or_else(String::into_bytes)),
    function!("b32dec", |text: &Str| base::decode32(text).unwrap_or_else(String::into_bytes)),
];

/// As `%v` prints a value, except that bytes are text.
pub(super) fn to_string(state: &RenderState<'_>, value: &Value) -> CallResult<Str> {
    match value {
        Value::Bytes(bytes) => Ok(Str::clone(bytes)),
        _ => fmt::to_string(state, value),
    }
}

/// A `[]string` of a list's items, or of a single value, without nils. A `[]string` is returned without a copy.
pub(super) fn to_strings(state: &RenderState<'_>, value: &Value) -> CallResult<List> {
    let convert = |item| {
        state.budget.check_memory()?;
        state.budget.spend(1)?;
        to_string(state, item)
    };
    let items = match value {
        Value::List(list) if *list.go_type() == types::STRING_LIST => return Ok(list.clone()),
        Value::List(_) | Value::Bytes(_) => super::lists::list_of(state, value)?,
        _ => vec![value.clone()].into(),
    };
    let items = items.items();
    Ok(List::strings(present(&items).map(convert).collect::<CallResult<Vec<_>>>()?))
}

fn present(values: &[Value]) -> impl Iterator<Item = &Value> {
    values.iter().filter(|value| !value.is_nil())
}

fn each_spaced(
    state: &RenderState<'_>,
    values: &[Value],
    write: impl Fn(&mut Vec<u8>, &Value) -> CallResult<()>,
) -> CallResult<Str> {
    state.build(|out| {
        for (index, value) in present(values).enumerate() {
            if index > 0 {
                out.push(b' ');
            }
            write(out, value)?;
            state.budget.check_text(out.len())?;
        }
        Ok(())
    })
}

fn join(state: &RenderState<'_>, separator: &[u8], list: &Value) -> CallResult<Str> {
    let list = to_strings(state, list)?;
    state.budget.spend(list.len())?;
    state.build(|out| {
        for (index, item) in list.items().iter().filter_map(Value::as_string).enumerate() {
            if index > 0 {
                out.extend_from_slice(separator);
            }
            out.extend_from_slice(item);
            state.budget.check_text(out.len())?;
        }
        Ok(())
    })
}

/// The first `length` bytes or, for a negative length, the last.
fn truncate(text: &[u8], length: i64) -> &[u8] {
    let kept = usize::try_from(length.unsigned_abs()).unwrap_or(usize::MAX).min(text.len());
    if length < 0 { &text[text.len() - kept..] } else { &text[..kept] }
}

fn substring(text: &[u8], start: i64, end: i64) -> CallResult<&[u8]> {
    let part = match (usize::try_from(start), usize::try_from(end)) {
        (Err(_), end) => end.ok().and_then(|end| text.get(..end)),
        (Ok(start), end) => text.get(start..end.unwrap_or(usize::MAX).min(text.len())),
    };
    part.ok_or_else(|| format!("slice bounds out of range [{start}:{end}] with length {}", text.len()).into())
}

fn replace(state: &RenderState<'_>, text: &Str, old: &[u8], new: &[u8]) -> CallResult<Str> {
    let count = strings::count(text, old);
    if count == 0 {
        return Ok(text.clone());
    }
    state.budget.spend(count)?;
    state.budget.check_text(count.saturating_mul(new.len()))?;
    Ok(strings::replace(text, old, new).into())
}

fn indent(state: &RenderState<'_>, prefix: &[u8], width: i64, text: &[u8]) -> CallResult<Str> {
    let width = non_negative(width)?;
    let lines = memchr::memchr_iter(b'\n', text).count() + 1;
    let length = lines.saturating_mul(width).saturating_add(prefix.len() + text.len());
    state.budget.check_text(length)?;
    state.budget.spend(lines)?;
    Ok(Str::filled(length, b' ', |out| {
        out[..prefix.len()].copy_from_slice(prefix);
        let mut read = 0;
        let mut written = prefix.len();
        for end in memchr::memchr_iter(b'\n', text).map(|newline| newline + 1).chain([text.len()]) {
            written += width;
            out[written..written + end - read].copy_from_slice(&text[read..end]);
            written += end - read;
            read = end;
        }
    }))
}

/// At most `limit` pieces, or all of them if it is negative.
fn split<'a>(
    state: &RenderState<'_>,
    text: &'a [u8],
    separator: &'a [u8],
    limit: i64,
) -> CallResult<impl Iterator<Item = &'a [u8]>> {
    /// The bytes that a piece takes as an entry of a map, which is more than it takes as an item of a list.
    const PIECE_BYTES: usize = 80;
    let pieces = || strings::split(text, separator, usize::try_from(limit).unwrap_or(usize::MAX));
    state.budget.reserve(pieces().count().saturating_mul(PIECE_BYTES))?;
    Ok(pieces())
}

/// A map with the keys `_0`, `_1` and so on.
fn numbered<'a>(pieces: impl Iterator<Item = &'a [u8]>) -> Map {
    let entries = pieces.enumerate().map(|(index, piece)| (format!("_{index}").into(), piece.into()));
    Map::typed(&types::STRING_MAP, entries.collect())
}
