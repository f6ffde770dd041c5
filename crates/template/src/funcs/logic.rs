//! Defaults, emptiness and types.

use super::Function;
use crate::{Str, Value};

pub(super) static FUNCTIONS: &[Function] = &[
    function!("default", |fallback: &Value, given: &[Value]| {
        given.first().filter(|value| value.is_truthy()).unwrap_or(fallback).clone()
    }),
    function!("empty", |value: &Value| !value.is_truthy()),
    function!("coalesce", |values: &[Value]| {
        values.iter().find(|value| value.is_truthy()).cloned().unwrap_or_default()
    }),
    function!("all", |values: &[Value]| values.iter().all(Value::is_truthy)),
    function!("any", |values: &[Value]| values.iter().any(Value::is_truthy)),
    function!("ternary", |yes: &Value, no: &Value, condition: bool| if condition { yes } else { no }.clone()),
    function!("typeOf", |value: &Value| value.go_type().name),
    function!("typeIs", |name: &Str, value: &Value| *name == value.go_type().name),
    function!("typeIsLike", |name: &Str, value: &Value| {
        let actual = value.go_type().name;
        *name == actual || actual.strip_prefix('*').is_some_and(|target| *name == target)
    }),
    function!("kindOf", |value: &Value| value.go_type().kind.name()),
    function!("kindIs", |name: &Str, value: &Value| *name == value.go_type().kind.name()),
];
