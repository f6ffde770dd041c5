//! What `text/template` itself defines, comparisons aside.

use super::{Action, CallResult, Function, Role};
use crate::error::UnlocatedError;
use crate::exec::RenderState;
use crate::go::fmt::{self, Printer};
use crate::go::{unicode, url};
use crate::{Param, Str, Value};

const ONE_OR_MORE: &[Role] = &[Role::Fixed(Param::Any), Role::Rest(Param::Any)];

pub(super) static FUNCTIONS: &[Function] = &[
    Function::new(&["and"], ONE_OR_MORE, Action::ShortCircuit { stop_at: false }),
    Function::new(&["or"], ONE_OR_MORE, Action::ShortCircuit { stop_at: true }),
    function!("not", |value: &Value| !value.is_truthy()),
    function!("len", |value: &Value| length(value)?),
    function!("index", |state: &RenderState, item: &Value, keys: &[Value]| index(state, item, keys)?),
    function!("call", |callee: &Value, _given: &[Value]| not_callable(callee)?),
    function!("print", |state: &RenderState, values: &[Value]| fmt::collect(state, |out| out.print(values))?),
    function!("println", |state: &RenderState, values: &[Value]| fmt::collect(state, |out| out
        .println(values))?),
    function!("printf", |state: &RenderState, format: &Str, values: &[Value]| {
        fmt::collect(state, |out| out.printf(format, values))?
    }),
    function!("html", |state: &RenderState, values: &[Value]| escape_html(&joined(state, values)?)),
    function!("js", |state: &RenderState, values: &[Value]| escape_js(&joined(state, values)?)),
    function!("urlquery", |state: &RenderState, values: &[Value]| {
        url::Part::QueryValue.escape(&joined(state, values)?)
    }),
];

fn length(value: &Value) -> CallResult {
    Ok(Value::count(match value {
        Value::String(string) => string.len(),
        Value::Bytes(bytes) => bytes.len(),
        Value::List(list) => list.len(),
        Value::Map(map) => map.len(),
        Value::Nil => return Err(UnlocatedError::about(value, "len of nil pointer")),
        _ => return Err(format!("len of type {}", value.go_type().name).into()),
    }))
}

fn index(state: &RenderState<'_>, item: &Value, keys: &[Value]) -> CallResult {
    if item.is_nil() {
        return Err(UnlocatedError::about(item, "index of untyped nil"));
    }
    keys.iter().try_fold(item.clone(), |item, key| match (&item, key) {
        (Value::Map(map), Value::String(key)) => Ok(state.entry(map, key)),
        (Value::Map(_), _) => Err(UnlocatedError::about(
            key,
            format!("value has type {}; should be string", key.go_type().name),
        )),
        (Value::List(list), _) => element(key, |at| list.get(at)),
        (Value::String(string), _) => element(key, |at| string.get(at).copied().map(Value::Uint8)),
        (Value::Bytes(bytes), _) => element(key, |at| bytes.get(at).copied().map(Value::Uint8)),
        (Value::Nil, _) => Err("index of nil pointer".into()),
        _ => Err(format!("can't index item of type {}", item.go_type().name).into()),
    })
}

fn element(key: &Value, get: impl FnOnce(usize) -> Option<Value>) -> CallResult {
    let Some(position) = key.as_integer() else {
        return Err(format!("cannot index slice/array with type {}", key.go_type().name).into());
    };
    usize::try_from(position)
        .ok()
        .and_then(get)
        .ok_or_else(|| format!("index out of range: {position}").into())
}

/// No value that a chart can reach is a function.
fn not_callable(callee: &Value) -> CallResult {
    Err(format!("non-function of type {}", callee.go_type().name).into())
}

/// The operands of an escaping function, as `print` joins them but with nil spelled as an action spells it.
fn joined(state: &RenderState<'_>, values: &[Value]) -> CallResult<Str> {
    let spelled = |value: &Value| if value.is_nil() { "<no value>".into() } else { value.clone() };
    let values: Vec<_> = values.iter().map(spelled).collect();
    fmt::collect(state, |out: &mut Printer<'_>| out.print(&values))
}

fn escape_html(text: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(text.len());
    for byte in text {
        out.extend_from_slice(match byte {
            0 => "\u{fffd}".as_bytes(),
            b'"' => b"&#34;",
            b'\'' => b"&#39;",
            b'&' => b"&amp;",
            b'<' => b"&lt;",
            b'>' => b"&gt;",
            _ => std::slice::from_ref(byte),
        });
    }
    out
}

fn escape_js(text: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(text.len());
    for (c, bytes) in unicode::spelled(text) {
        if matches!(c, '\\' | '\'' | '"') {
            out.extend([b'\\', bytes[0]]);
        } else if matches!(c, '<' | '>' | '&' | '=') || c != '\x7f' && !unicode::is_printable(c) {
            out.extend(format!("\\u{:04X}", u32::from(c)).bytes());
        } else {
            out.extend_from_slice(bytes);
        }
    }
    out
}
