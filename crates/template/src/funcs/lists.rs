//! Lists. Most take a slice of any type and give a `[]interface{}`.

use foldhash::HashSet;

use super::compare::{any, deep_equal};
use super::numbers::to_int;
use super::{CallResult, Function, text};
use crate::error::UnlocatedError;
use crate::exec::RenderState;
use crate::{Kind, List, Type, Value, types};

static LIST_OF_LISTS: Type = Type::new("[][]interface {}", Kind::Slice).of(&types::LIST);

pub(super) static FUNCTIONS: &[Function] = &[
    function!("list" | "tuple", |items: &[Value]| items.to_vec()),
    function!("first" | "mustFirst", |state: &RenderState, list: &Value| {
        list_of(state, list)?.get(0).unwrap_or_default()
    }),
    function!("last" | "mustLast", |state: &RenderState, list: &Value| {
        list_of(state, list)?.items().last().cloned().unwrap_or_default()
    }),
    function!("rest" | "mustRest", |state: &RenderState, list: &Value| {
        list_or_nil(list_of(state, list)?.items().split_first().map(|(_, rest)| rest.to_vec()))
    }),
    function!("initial" | "mustInitial", |state: &RenderState, list: &Value| {
        list_or_nil(list_of(state, list)?.items().split_last().map(|(_, initial)| initial.to_vec()))
    }),
    function!(
        "append" | "mustAppend" | "push" | "mustPush",
        |state: &RenderState, list: &Value, item: &Value| {
            [&list_of(state, list)?.items(), std::slice::from_ref(item)].concat()
        }
    ),
    function!("prepend" | "mustPrepend", |state: &RenderState, list: &Value, item: &Value| {
        [std::slice::from_ref(item), &list_of(state, list)?.items()].concat()
    }),
    function!("concat", |state: &RenderState, lists: &[Value]| concat(state, lists)?),
    function!("reverse" | "mustReverse", |state: &RenderState, list: &Value| {
        list_of(state, list)?.items().iter().rev().cloned().collect::<List>()
    }),
    function!("compact" | "mustCompact", |state: &RenderState, list: &Value| {
        filter(state, list, |item, _| Ok(item.is_truthy()))?
    }),
    function!("without" | "mustWithout", |state: &RenderState, list: &Value, unwanted: &[Value]| {
        filter(state, list, |item, _| Ok(!contains(state, unwanted, item)?))?
    }),
    function!("uniq" | "mustUniq", |state: &RenderState, list: &Value| unique(state, list)?),
    function!("has" | "mustHas", |state: &RenderState, item: &Value, list: &Value| {
        !list.is_nil() && contains(state, &list_of(state, list)?.items(), item)?
    }),
    function!("slice" | "mustSlice", |state: &RenderState, list: &Value, bounds: &[Value]| {
        slice(state, list, bounds)?
    }),
    function!("chunk" | "mustChunk", |state: &RenderState, size: i64, list: &Value| chunk(
        state, size, list
    )?),
    function!("sortAlpha", |state: &RenderState, list: &Value| sort(state, list)?),
];

/// The value, which must be a slice, as a list.
pub(super) fn list_of(state: &RenderState<'_>, value: &Value) -> CallResult<List> {
    match value {
        Value::List(list) => Ok(list.clone()),
        Value::Bytes(bytes) => {
            state.budget.reserve_items(bytes.len())?;
            state.budget.spend(bytes.len())?;
            Ok(bytes.iter().copied().map(Value::Uint8).collect())
        }
        _ => Err(UnlocatedError::about(value, format!("expected a list; got {}", value.go_type().name))),
    }
}

fn list_or_nil(items: Option<Vec<Value>>) -> List {
    items.map_or_else(|| List::nil(&types::LIST), List::from)
}

fn concat(state: &RenderState<'_>, lists: &[Value]) -> CallResult<List> {
    let mut items = Vec::new();
    for list in lists {
        let list = list_of(state, list)?;
        state.budget.reserve_items(items.len() + list.len())?;
        items.extend_from_slice(&list.items());
    }
    Ok(list_or_nil(Some(items).filter(|items| !items.is_empty())))
}

fn contains(state: &RenderState<'_>, items: &[Value], wanted: &Value) -> CallResult<bool> {
    any(items, |item| deep_equal(state, wanted, item))
}

/// The items that pass a test, which also sees those kept so far.
fn filter(
    state: &RenderState<'_>,
    list: &Value,
    mut keep: impl FnMut(&Value, &[Value]) -> CallResult<bool>,
) -> CallResult<List> {
    let list = list_of(state, list)?;
    state.budget.spend(list.len())?;
    let mut kept = Vec::new();
    for item in list.items().iter() {
        if keep(item, &kept)? {
            kept.push(item.clone());
        }
    }
    Ok(kept.into())
}

fn unique(state: &RenderState<'_>, list: &Value) -> CallResult<List> {
    let mut strings = HashSet::default();
    filter(state, list, |item, kept| match item {
        Value::String(string) => {
            state.budget.charge_bytes(string.len());
            state.budget.spend(1).map(|()| strings.insert(string.clone()))
        }
        _ => Ok(!contains(state, kept, item)?),
    })
}

fn slice(state: &RenderState<'_>, value: &Value, bounds: &[Value]) -> CallResult {
    let list = list_of(state, value)?;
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

fn chunk(state: &RenderState<'_>, size: i64, list: &Value) -> CallResult<List> {
    /// A chunk takes as much memory as this many items, besides its own.
    const OVERHEAD: usize = 4;
    let list = list_of(state, list)?;
    let size =
        usize::try_from(size).ok().filter(|&size| size > 0).ok_or("the size of a chunk must be positive")?;
    state.budget.reserve_items(list.len() + list.len() / size * OVERHEAD)?;
    let chunks = list.items().chunks(size).map(|chunk| chunk.to_vec().into()).collect();
    Ok(List::typed(&LIST_OF_LISTS, chunks))
}

fn sort(state: &RenderState<'_>, value: &Value) -> CallResult<List> {
    if value.go_type().kind != Kind::Slice {
        return Ok(List::strings([text::to_string(state, value)?]));
    }
    let list = text::to_strings(state, value)?;
    let words: usize =
        list.items().iter().filter_map(Value::as_string).map(|text| 1 + text.len() / 256).sum();
    state.budget.spend(words.saturating_mul(list.len().max(2).ilog2() as usize))?;
    list.sort_strings();
    Ok(list)
}
