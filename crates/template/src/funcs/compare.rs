//! Go's comparison functions, and deep equality.

use std::rc::Rc;

use super::{CallResult, Function};
use crate::error::UnlocatedError;
use crate::exec::RenderState;
use crate::{Kind, Value};

pub(super) static FUNCTIONS: &[Function] = &[
    function!("eq", |state: &RenderState, first: &Value, others: &[Value]| equals_any(state, first, others)?),
    function!("ne", |state: &RenderState, a: &Value, b: &Value| !equal(state, a, b)?),
    function!("lt", |a: &Value, b: &Value| less(a, b)?),
    function!("le", |state: &RenderState, a: &Value, b: &Value| less(a, b)? || equal(state, a, b)?),
    function!("gt", |state: &RenderState, a: &Value, b: &Value| !(less(a, b)? || equal(state, a, b)?)),
    function!("ge", |a: &Value, b: &Value| !less(a, b)?),
    function!("deepEqual", |state: &RenderState, a: &Value, b: &Value| deep_equal(state, a, b)?),
];

fn equals_any(state: &RenderState<'_>, first: &Value, others: &[Value]) -> CallResult<bool> {
    if others.is_empty() {
        return Err("missing argument for comparison".into());
    }
    any(others, |other| equal(state, first, other))
}

/// Whether any item passes a test that may fail.
pub(super) fn any<T>(
    items: impl IntoIterator<Item = T>,
    mut test: impl FnMut(T) -> CallResult<bool>,
) -> CallResult<bool> {
    for item in items {
        if test(item)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn equal(state: &RenderState<'_>, a: &Value, b: &Value) -> CallResult<bool> {
    match (a, b) {
        (Value::String(_), Value::String(_))
        | (Value::Bool(_), Value::Bool(_))
        | (Value::Float(_), Value::Float(_)) => Ok(a == b),
        (Value::Nil, other) | (other, Value::Nil) => Ok(is_nil_of_any_type(other)),
        _ if let (Some(a), Some(b)) = (a.as_integer(), b.as_integer()) => Ok(a == b),
        _ if a.go_type().kind != b.go_type().kind => Err(incompatible(a, b)),
        _ if is_nil_of_any_type(a) || is_nil_of_any_type(b) => {
            Ok(is_nil_of_any_type(a) == is_nil_of_any_type(b))
        }
        (Value::Object(x), Value::Object(y)) if x.go_type().kind == Kind::Pointer => Ok(Rc::ptr_eq(x, y)),
        (Value::Object(_), Value::Object(_)) => deep_equal(state, a, b),
        _ => Err(format!("non-comparable type {}", b.go_type().name).into()),
    }
}

fn is_nil_of_any_type(value: &Value) -> bool {
    match value {
        Value::List(list) => list.is_nil(),
        Value::Map(map) => map.is_nil(),
        Value::Object(object) => object.underlying().is_some_and(|value| value.is_nil()),
        _ => value.is_nil(),
    }
}

fn less(a: &Value, b: &Value) -> CallResult<bool> {
    let is_ordered =
        |value: &Value| matches!(value, Value::String(_) | Value::Float(_)) || value.as_integer().is_some();
    match (a, b) {
        (Value::String(a), Value::String(b)) => Ok(a < b),
        (Value::Float(a), Value::Float(b)) => Ok(a < b),
        _ if let (Some(a), Some(b)) = (a.as_integer(), b.as_integer()) => Ok(a < b),
        _ => Err(match [a, b].into_iter().find(|value| !is_ordered(value)) {
            Some(value) => {
                UnlocatedError::about(value, format!("invalid type for comparison: {}", value.go_type().name))
            }
            None => incompatible(a, b),
        }),
    }
}

#[cold]
fn incompatible(a: &Value, b: &Value) -> UnlocatedError {
    let mixes_numbers = |a: &Value, b: &Value| matches!(a, Value::Float(_)) && b.as_integer().is_some();
    let hint = if mixes_numbers(a, b) || mixes_numbers(b, a) {
        " (numbers in values files are floats: convert with `int`)"
    } else {
        ""
    };
    format!("incompatible types for comparison: {} and {}{hint}", a.go_type().name, b.go_type().name).into()
}

/// `reflect.DeepEqual`, within the render's limits.
pub(super) fn deep_equal(state: &RenderState<'_>, a: &Value, b: &Value) -> CallResult<bool> {
    state.budget.spend(1)?;
    match (a, b) {
        (Value::List(x), Value::List(y)) => {
            let alike = x.go_type() == y.go_type() && x.is_nil() == y.is_nil() && x.len() == y.len();
            if !alike || x.is_same(y) {
                return Ok(alike);
            }
            let x = x.items();
            let y = y.items();
            state.budget.descend(|| Ok(!any(x.iter().zip(y.iter()), |(a, b)| Ok(!deep_equal(state, a, b)?))?))
        }
        (Value::Map(x), Value::Map(y)) => {
            let alike = x.go_type() == y.go_type() && x.is_nil() == y.is_nil() && x.len() == y.len();
            if !alike || x.is_same(y) {
                return Ok(alike);
            }
            let x = x.entries();
            let y = y.entries();
            let pairs = x.iter().zip(y.iter());
            state.budget.descend(|| {
                Ok(!any(pairs, |((key, a), (other_key, b))| {
                    state.budget.charge_bytes(key.len());
                    Ok(key != other_key || !deep_equal(state, a, b)?)
                })?)
            })
        }
        (Value::Object(x), Value::Object(y)) if x.go_type() == y.go_type() && x.underlying().is_none() => {
            let x = x.fields();
            let y = y.fields();
            let differs = |((_, a), (_, b)): (&(_, Value), &(_, Value))| Ok(!deep_equal(state, a, b)?);
            Ok(x.len() == y.len() && !any(x.iter().zip(&y), differs)?)
        }
        (Value::String(x), Value::String(y)) => {
            state.budget.charge_bytes(x.len().min(y.len()));
            Ok(x == y)
        }
        _ => Ok(a == b),
    }
}
