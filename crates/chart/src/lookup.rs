//! `lookup`, the only function through which a template can read anything outside its chart.

use std::cell::Cell;

use serde_json::Value as Json;
use windlass_template::{Map, Value};

/// Answers the template function `lookup` from a cluster. It is called on the thread that renders.
pub trait Lookup {
    /// The named object or, for an empty name, the list of them. `None` stands for not found; any
    /// other failure, such as a refusal, fails the render.
    fn lookup(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Json>, String>;
}

/// Adapts the caller's [`Lookup`], if there is one, to the template engine's values.
pub(crate) struct LookupAdapter<'a> {
    pub cluster: Option<&'a dyn Lookup>,
    /// Whether a template called `lookup` although there is no cluster.
    pub skipped: Cell<bool>,
}

impl windlass_template::Lookup for LookupAdapter<'_> {
    fn lookup(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>, String> {
        let Some(cluster) = self.cluster else {
            self.skipped.set(true);
            return Ok(None);
        };
        Ok(cluster.lookup(api_version, kind, namespace, name)?.as_ref().map(convert))
    }
}

/// Whole numbers in Kubernetes objects become integers, whereas those in values files are floats.
fn convert(json: &Json) -> Value {
    match json {
        Json::Null => Value::Nil,
        Json::Bool(truth) => (*truth).into(),
        Json::Number(number) => number
            .as_i64()
            .map(Value::Int64)
            .or_else(|| number.as_f64().map(Value::Float))
            .unwrap_or_default(),
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => Value::List(items.iter().map(convert).collect()),
        Json::Object(entries) => {
            entries.iter().map(|(key, value)| (&**key, convert(value))).collect::<Map>().into()
        }
    }
}
