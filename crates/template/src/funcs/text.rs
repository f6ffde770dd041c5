//! Cutting, joining, quoting and encoding strings.

use foldhash::HashSet;

use super::{Function, Outcome, non_negative};
use crate::exec::Host;
use crate::go::{base, fmt, quote, strings, unicode};
use crate::{List, Map, Str, Value, types};

pub(super) static FUNCTIONS: &[Function] = &[
    function!("hello", || "Hello!"),
    function!("toString", |host: &Host, value: &Value| to_string(host, value)?),
    function!("toStrings", |host: &Host, value: &Value| to_strings(host, value)?),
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
    function!("repeat", |host: &Host, count: i64, text: &Str| {
        let count = non_negative(count)?;
        host.budget.check_text(text.len().saturating_mul(count))?;
        text.repeat(count)
    }),
    function!("replace", |host: &Host, old: &Str, new: &Str, text: &Str| replace(host, text, old, new)?),
    function!("indent", |host: &Host, width: i64, text: &Str| indent(host, b"", width, text)?),
    function!("nindent", |host: &Host, width: i64, text: &Str| indent(host, b"\n", width, text)?),
    function!("cat", |host: &Host, values: &[Value]| fmt::collect(host, |out| out.spaced(present(values)))?),
    function!("quote", |host: &Host, values: &[Value]| {
        each_spaced(host, values, |out, value| {
            quote::write_quoted(out, &to_string(host, value)?, b'"', false);
            Ok(())
        })?
    }),
    function!("squote", |host: &Host, values: &[Value]| {
        each_spaced(host, values, |out, value| {
            out.extend([b"'", &*fmt::to_string(host, value)?, b"'"].concat());
            Ok(())
        })?
    }),
    function!("join", |host: &Host, separator: &Str, list: &Value| join(host, separator, list)?),
    function!("splitList", |host: &Host, separator: &Str, text: &Str| {
        List::strings(split(host, text, separator, -1)?)
    }),
    function!("split", |host: &Host, separator: &Str, text: &Str| {
        numbered(split(host, text, separator, -1)?)
    }),
    function!("splitn", |host: &Host, separator: &Str, limit: i64, text: &Str| {
        numbered(split(host, text, separator, limit)?)
    }),
    function!("b64enc", |text: &Str| base::BASE64.encode(text)),
    function!("b32enc", |text: &Str| base::BASE32.encode(text)),
    function!("b64dec", |text: &Str| base::decode64(text).unwrap_or_else(String::into_bytes)),
    function!("b32dec", |text: &Str| base::decode32(text).unwrap_or_else(String::into_bytes)),
];

/// As `%v` prints a value, except that bytes are text.
pub(super) fn to_string(host: &Host<'_>, value: &Value) -> Outcome<Str> {
    match value {
        Value::Bytes(bytes) => Ok(Str::clone(bytes)),
        _ => fmt::to_string(host, value),
    }
}

/// A `[]string` of a list's items, or of a lone value, without nils. One that already is one is not copied.
pub(super) fn to_strings(host: &Host<'_>, value: &Value) -> Outcome<List> {
    let convert = |item| {
        host.budget.check_memory()?;
        host.budget.spend(1)?;
        to_string(host, item)
    };
    let items = match value {
        Value::List(list) if *list.go_type() == types::STRING_LIST => return Ok(list.clone()),
        Value::List(_) | Value::Bytes(_) => super::lists::list_of(host, value)?,
        _ => vec![value.clone()].into(),
    };
    let items = items.items();
    Ok(List::strings(present(&items).map(convert).collect::<Outcome<Vec<_>>>()?))
}

fn present(values: &[Value]) -> impl Iterator<Item = &Value> {
    values.iter().filter(|value| !value.is_nil())
}

fn each_spaced(
    host: &Host<'_>,
    values: &[Value],
    write: impl Fn(&mut Vec<u8>, &Value) -> Outcome<()>,
) -> Outcome<Str> {
    host.build(|out| {
        for (index, value) in present(values).enumerate() {
            if index > 0 {
                out.push(b' ');
            }
            write(out, value)?;
            host.budget.check_text(out.len())?;
        }
        Ok(())
    })
}

fn join(host: &Host<'_>, separator: &[u8], list: &Value) -> Outcome<Str> {
    let list = to_strings(host, list)?;
    host.budget.spend(list.len())?;
    host.build(|out| {
        for (index, item) in list.items().iter().filter_map(Value::as_string).enumerate() {
            if index > 0 {
                out.extend_from_slice(separator);
            }
            out.extend_from_slice(item);
            host.budget.check_text(out.len())?;
        }
        Ok(())
    })
}

/// The first `length` bytes or, for a negative length, the last.
fn truncate(text: &[u8], length: i64) -> &[u8] {
    let kept = usize::try_from(length.unsigned_abs()).unwrap_or(usize::MAX).min(text.len());
    if length < 0 { &text[text.len() - kept..] } else { &text[..kept] }
}

fn substring(text: &[u8], start: i64, end: i64) -> Outcome<&[u8]> {
    let part = match (usize::try_from(start), usize::try_from(end)) {
        (Err(_), end) => end.ok().and_then(|end| text.get(..end)),
        (Ok(start), end) => text.get(start..end.unwrap_or(usize::MAX).min(text.len())),
    };
    part.ok_or_else(|| format!("slice bounds out of range [{start}:{end}] with length {}", text.len()).into())
}

fn replace(host: &Host<'_>, text: &Str, old: &[u8], new: &[u8]) -> Outcome<Str> {
    let count = strings::count(text, old);
    if count == 0 {
        return Ok(text.clone());
    }
    host.budget.spend(count)?;
    host.budget.check_text(count.saturating_mul(new.len()))?;
    Ok(strings::replace(text, old, new).into())
}

fn indent(host: &Host<'_>, prefix: &[u8], width: i64, text: &[u8]) -> Outcome<Str> {
    let width = non_negative(width)?;
    let lines = memchr::memchr_iter(b'\n', text).count() + 1;
    let length = lines.saturating_mul(width).saturating_add(prefix.len() + text.len());
    host.budget.check_text(length)?;
    host.budget.spend(lines)?;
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
    host: &Host<'_>,
    text: &'a [u8],
    separator: &'a [u8],
    limit: i64,
) -> Outcome<impl Iterator<Item = &'a [u8]>> {
    /// What a piece takes as an entry of a map, the larger of its two uses.
    const PIECE_BYTES: usize = 80;
    let pieces = || strings::split(text, separator, usize::try_from(limit).unwrap_or(usize::MAX));
    host.budget.reserve(pieces().count().saturating_mul(PIECE_BYTES))?;
    Ok(pieces())
}

/// A map with the keys `_0`, `_1` and so on.
fn numbered<'a>(pieces: impl Iterator<Item = &'a [u8]>) -> Map {
    let entries = pieces.enumerate().map(|(index, piece)| (format!("_{index}").into(), piece.into()));
    Map::typed(&types::STRING_MAP, entries.collect())
}
