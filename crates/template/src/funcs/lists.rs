//! Lists. Most take a slice of any type and give a `[]interface{}`.

use foldhash::HashSet;

use super::compare::{any, deep_equal};
use super::numbers::to_int;
use super::{Function, Outcome, text};
use crate::error::Fault;
use crate::exec::Host;
use crate::{Kind, List, Type, Value, types};

static LIST_OF_LISTS: Type = Type::new("[][]interface {}", Kind::Slice).of(&types::LIST);

pub(super) static FUNCTIONS: &[Function] = &[
    function!("list" | "tuple", |items: &[Value]| items.to_vec()),
    function!("first" | "mustFirst", |host: &Host, list: &Value| {
        list_of(host, list)?.get(0).unwrap_or_default()
    }),
    function!("last" | "mustLast", |host: &Host, list: &Value| {
        list_of(host, list)?.items().last().cloned().unwrap_or_default()
    }),
    function!("rest" | "mustRest", |host: &Host, list: &Value| {
        list_or_nil(list_of(host, list)?.items().split_first().map(|(_, rest)| rest.to_vec()))
    }),
    function!("initial" | "mustInitial", |host: &Host, list: &Value| {
        list_or_nil(list_of(host, list)?.items().split_last().map(|(_, initial)| initial.to_vec()))
    }),
    function!("append" | "mustAppend" | "push" | "mustPush", |host: &Host, list: &Value, item: &Value| {
        [&list_of(host, list)?.items(), std::slice::from_ref(item)].concat()
    }),
    function!("prepend" | "mustPrepend", |host: &Host, list: &Value, item: &Value| {
        [std::slice::from_ref(item), &list_of(host, list)?.items()].concat()
    }),
    function!("concat", |host: &Host, lists: &[Value]| concat(host, lists)?),
    function!("reverse" | "mustReverse", |host: &Host, list: &Value| {
        list_of(host, list)?.items().iter().rev().cloned().collect::<List>()
    }),
    function!("compact" | "mustCompact", |host: &Host, list: &Value| {
        filter(host, list, |item, _| Ok(item.is_truthy()))?
    }),
    function!("without" | "mustWithout", |host: &Host, list: &Value, unwanted: &[Value]| {
        filter(host, list, |item, _| Ok(!contains(host, unwanted, item)?))?
    }),
    function!("uniq" | "mustUniq", |host: &Host, list: &Value| unique(host, list)?),
    function!("has" | "mustHas", |host: &Host, item: &Value, list: &Value| {
        !list.is_nil() && contains(host, &list_of(host, list)?.items(), item)?
    }),
    function!("slice" | "mustSlice", |host: &Host, list: &Value, bounds: &[Value]| {
        slice(host, list, bounds)?
    }),
    function!("chunk" | "mustChunk", |host: &Host, size: i64, list: &Value| chunk(host, size, list)?),
    function!("sortAlpha", |host: &Host, list: &Value| sort(host, list)?),
];

/// The value, which must be a slice, as a list.
pub(super) fn list_of(host: &Host<'_>, value: &Value) -> Outcome<List> {
    match value {
        Value::List(list) => Ok(list.clone()),
        Value::Bytes(bytes) => {
            host.budget.reserve_items(bytes.len())?;
            host.budget.spend(bytes.len())?;
            Ok(bytes.iter().copied().map(Value::Uint8).collect())
        }
        _ => Err(Fault::about(value, format!("expected a list; got {}", value.go_type().name))),
    }
}

fn list_or_nil(items: Option<Vec<Value>>) -> List {
    items.map_or_else(|| List::nil(&types::LIST), List::from)
}

fn concat(host: &Host<'_>, lists: &[Value]) -> Outcome<List> {
    let mut items = Vec::new();
    for list in lists {
        let list = list_of(host, list)?;
        host.budget.reserve_items(items.len() + list.len())?;
        items.extend_from_slice(&list.items());
    }
    Ok(list_or_nil(Some(items).filter(|items| !items.is_empty())))
}

fn contains(host: &Host<'_>, items: &[Value], wanted: &Value) -> Outcome<bool> {
    any(items, |item| deep_equal(host, wanted, item))
}

/// The items that pass a test, which also sees those kept so far.
fn filter(
    host: &Host<'_>,
    list: &Value,
    mut keep: impl FnMut(&Value, &[Value]) -> Outcome<bool>,
) -> Outcome<List> {
    let list = list_of(host, list)?;
    host.budget.spend(list.len())?;
    let mut kept = Vec::new();
    for item in list.items().iter() {
        if keep(item, &kept)? {
            kept.push(item.clone());
        }
    }
    Ok(kept.into())
}

fn unique(host: &Host<'_>, list: &Value) -> Outcome<List> {
    let mut strings = HashSet::default();
    filter(host, list, |item, kept| match item {
        Value::String(string) => {
            host.budget.charge_bytes(string.len());
            host.budget.spend(1).map(|()| strings.insert(string.clone()))
        }
        _ => Ok(!contains(host, kept, item)?),
    })
}

fn slice(host: &Host<'_>, value: &Value, bounds: &[Value]) -> Outcome {
    let list = list_of(host, value)?;
    if list.is_empty() {
        return Ok(Value::Nil);
    }
    let bound =
        |index: usize, default| bounds.get(index).map_or(Ok(default), |bound| usize::try_from(to_int(bound)));
    let range = bound(0, 0).ok().zip(bound(1, list.len()).ok()).map(|(start, end)| start..end);
    let part = range.and_then(|range| match value {
        Value::Bytes(bytes) => bytes.get(range).map(Value::bytes),
        _ => list.part(range).map(Value::List),
    });
    part.ok_or_else(|| format!("slice index out of bounds for a list of {}", list.len()).into())
}

fn chunk(host: &Host<'_>, size: i64, list: &Value) -> Outcome<List> {
    /// A chunk takes as much memory as this many items, besides its own.
    const OVERHEAD: usize = 4;
    let list = list_of(host, list)?;
    let size =
        usize::try_from(size).ok().filter(|&size| size > 0).ok_or("the size of a chunk must be positive")?;
    host.budget.reserve_items(list.len() + list.len() / size * OVERHEAD)?;
    let chunks = list.items().chunks(size).map(|chunk| chunk.to_vec().into()).collect();
    Ok(List::typed(&LIST_OF_LISTS, chunks))
}

fn sort(host: &Host<'_>, value: &Value) -> Outcome<List> {
    if value.go_type().kind != Kind::Slice {
        return Ok(List::strings([text::to_string(host, value)?]));
    }
    let list = text::to_strings(host, value)?;
    let words: usize =
        list.items().iter().filter_map(Value::as_string).map(|text| 1 + text.len() / 256).sum();
    host.budget.spend(words.saturating_mul(list.len().max(2).ilog2() as usize))?;
    list.sort_strings();
    Ok(list)
}
