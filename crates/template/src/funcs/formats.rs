//! YAML, JSON and TOML. Helm's plain forms hide a failure in their result; the `must` forms fail the render.

use std::fmt::Display;

use super::{Function, Outcome};
use crate::error::Fault;
use crate::exec::Host;
use crate::{ErrorKind, List, Map, Str, Type, Value, json, toml, types, yaml};

/// The deepest value that is written out.
const MAX_DEPTH: usize = 1000;
/// The most stack that a writer takes for a level.
const STACK_PER_LEVEL: usize = 4096;

pub(super) static FUNCTIONS: &[Function] = &[
    function!("toYaml", |host: &Host, value: &Value| {
        encode(host, value, || Ok(chomped(&yaml::to_string(value).unwrap_or_default())))?
    }),
    function!("mustToYaml", |host: &Host, value: &Value| {
        encode(host, value, || Ok(chomped(&must(yaml::to_string(value))?)))?
    })
    .since_helm4(),
    function!("toYamlPretty", |host: &Host, value: &Value| {
        encode(host, value, || Ok(chomped(&yaml::to_pretty(value))))?
    }),
    function!("toJson", |host: &Host, value: &Value| {
        encode(host, value, || Ok(json::to_string(value).unwrap_or_default()))?
    }),
    function!("mustToJson", |host: &Host, value: &Value| {
        encode(host, value, || must(json::to_string(value)))?
    }),
    function!("toPrettyJson", |host: &Host, value: &Value| {
        encode(host, value, || Ok(json::to_pretty(value).unwrap_or_default()))?
    }),
    function!("mustToPrettyJson", |host: &Host, value: &Value| {
        encode(host, value, || must(json::to_pretty(value)))?
    }),
    function!("toRawJson" | "mustToRawJson", |host: &Host, value: &Value| {
        encode(host, value, || must(json::to_raw(value)))?
    }),
    function!("toToml", |host: &Host, value: &Value| {
        encode(host, value, || match toml::to_string(value, host.dialect) {
            Err(error) if error != toml::Error::Nil => Ok(error.to_string().into_bytes()),
            written => must(written),
        })?
    }),
    function!("mustToToml", |host: &Host, value: &Value| {
        encode(host, value, || must(toml::to_string(value, host.dialect)))?
    })
    .since_helm4(),
    function!("fromYaml", |host: &Host, text: &Str| {
        map_or_error(decode(host, text, |text| from_yaml(text, &types::MAP, Map::new().into()))?)
    }),
    function!("fromYamlArray", |host: &Host, text: &Str| {
        list_or_error(decode(host, text, |text| from_yaml(text, &types::LIST, Vec::<Value>::new().into()))?)
    }),
    function!("fromJson", |host: &Host, text: &Str| {
        map_or_error(decode(host, text, |text| from_json(text, &types::MAP, Map::nil(&types::MAP).into()))?)
    }),
    function!("fromJsonArray", |host: &Host, text: &Str| {
        list_or_error(decode(host, text, |text| {
            from_json(text, &types::LIST, List::nil(&types::LIST).into())
        })?)
    }),
    function!("mustFromJson", |host: &Host, text: &Str| must(decode(host, text, json::from_slice)?)?),
    function!("fromToml", |host: &Host, text: &Str| {
        map_or_error(decode(host, text, toml::from_slice)?.map_err(|error| error.to_string()))
    }),
];

fn must<T>(outcome: Result<T, impl Display>) -> Outcome<T> {
    outcome.map_err(|error| error.to_string().into())
}

fn chomped(text: &str) -> Str {
    text.strip_suffix('\n').unwrap_or(text).into()
}

/// Runs a writer, which knows no limits, once the value is known to be within them.
pub(crate) fn encode<T>(host: &Host<'_>, value: &Value, write: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    let mut extent = Extent::default();
    extent.measure(host, value, 0)?;
    host.budget.spend(extent.bytes / 2)?;
    host.budget.stack(extent.depth * STACK_PER_LEVEL).run(write)
}

/// Roughly how large a value is when written out.
#[derive(Default)]
struct Extent {
    bytes: usize,
    depth: usize,
}

impl Extent {
    fn measure(&mut self, host: &Host<'_>, value: &Value, depth: usize) -> Outcome<()> {
        if depth > MAX_DEPTH {
            let message = format!(
                "the value nests deeper than the limit of {MAX_DEPTH} levels: does a map contain itself?"
            );
            return Err(Fault::new(ErrorKind::Limit, message));
        }
        self.depth = self.depth.max(depth);
        self.bytes += 4 + depth;
        host.budget.check_text(self.bytes)?;
        match value {
            Value::String(text) => self.text(text, depth),
            Value::Bytes(bytes) => self.text(bytes, depth),
            Value::List(list) => {
                host.budget.descend(|| {
                    list.items().iter().try_for_each(|item| self.measure(host, item, depth + 1))
                })?;
            }
            Value::Map(map) => host.budget.descend(|| {
                map.entries().iter().try_for_each(|(key, item)| {
                    self.text(key, depth);
                    self.measure(host, item, depth + 1)
                })
            })?,
            Value::Object(object) => {
                object.fields().iter().try_for_each(|(_, field)| self.measure(host, field, depth + 1))?;
            }
            _ => {}
        }
        host.budget.check_text(self.bytes)
    }

    fn text(&mut self, text: &[u8], depth: usize) {
        /// From this depth the indentation of a string's lines can far outweigh the string.
        const DEEP: usize = 12;
        let breaks = if depth < DEEP { 0 } else { memchr::memchr2_iter(b'\n', b' ', text).count() };
        self.bytes += text.len() + breaks * depth;
    }
}

/// Runs a reader, if there is room for the most that the text could become.
fn decode<T>(host: &Host<'_>, text: &[u8], read: impl FnOnce(&[u8]) -> T) -> Outcome<T> {
    const MAP_BYTES: usize = 700;
    const ITEM_BYTES: usize = 100;
    let maps = memchr::memchr3_iter(b':', b'{', b'=', text).count();
    let items = memchr::memchr3_iter(b',', b'[', b'\n', text).count();
    host.budget.reserve(maps * MAP_BYTES + items * ITEM_BYTES)?;
    host.budget.spend(text.len())?;
    Ok(host.budget.stack(yaml::MAX_DEPTH * STACK_PER_LEVEL).run(|| read(text)))
}

fn from_yaml(text: &[u8], wanted: &Type, null: Value) -> Result<Value, String> {
    let value = yaml::from_slice(text).map_err(|error| error.go_message())?;
    of_type(value, wanted, null)
        .map_err(|cause| format!("error unmarshaling JSON: while decoding JSON: {cause}"))
}

fn from_json(text: &[u8], wanted: &Type, null: Value) -> Result<Value, String> {
    of_type(json::from_slice(text).map_err(|error| error.to_string())?, wanted, null)
}

fn of_type(value: Value, wanted: &Type, null: Value) -> Result<Value, String> {
    let found = match value {
        Value::Nil => return Ok(null),
        _ if value.go_type() == wanted => return Ok(value),
        Value::Map(_) => "object",
        Value::List(_) => "array",
        Value::String(_) => "string",
        Value::Bool(_) => "bool",
        _ => "number",
    };
    Err(format!("json: cannot unmarshal {found} into Go value of type {}", wanted.name))
}

fn map_or_error(outcome: Result<Value, String>) -> Value {
    outcome.unwrap_or_else(|error| Map::from_iter([("Error", error)]).into())
}

fn list_or_error(outcome: Result<Value, String>) -> Value {
    outcome.unwrap_or_else(|error| vec![Value::from(error)].into())
}
