//! What templates see besides their values: `.Capabilities`, `.Chart` and `.Files`.

mod capabilities;
mod files;
mod metadata;

pub use capabilities::Capabilities;
pub(crate) use files::files;
pub(crate) use metadata::chart;
use windlass_template::{Encoded, Object, Type, Value};

/// A Go struct, or a pointer to one.
#[derive(Debug)]
struct Struct {
    go_type: &'static Type,
    fields: Vec<Field>,
}

#[derive(Clone, Debug)]
struct Field {
    name: &'static str,
    json_name: Option<&'static str>,
    value: Value,
}

impl Field {
    /// A field that has the same name in JSON. A private field is left out of JSON.
    fn plain(name: &'static str, value: impl Into<Value>) -> Self {
        Self { name, json_name: name.starts_with(char::is_uppercase).then_some(name), value: value.into() }
    }

    fn renamed(name: &'static str, json_name: &'static str, value: impl Into<Value>) -> Self {
        Self { name, json_name: Some(json_name), value: value.into() }
    }

    /// A field that JSON leaves out when it is empty.
    fn optional(name: &'static str, json_name: &'static str, value: impl Into<Value>) -> Self {
        let value = value.into();
        Self { name, json_name: value.is_truthy().then_some(json_name), value }
    }
}

impl Struct {
    fn value(go_type: &'static Type, fields: impl Into<Vec<Field>>) -> Value {
        Value::object(Self { go_type, fields: fields.into() })
    }
}

impl Object for Struct {
    fn go_type(&self) -> &'static Type {
        self.go_type
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        self.fields.iter().map(|field| (field.name, field.value.clone())).collect()
    }

    fn field(&self, name: &str) -> Option<Value> {
        self.fields.iter().find(|field| field.name == name).map(|field| field.value.clone())
    }

    fn encoded(&self) -> Encoded {
        Encoded::Fields(
            self.fields.iter().filter_map(|field| Some((field.json_name?, field.value.clone()))).collect(),
        )
    }
}

/// A method's string argument.
fn text_argument(arguments: &[Value]) -> &[u8] {
    arguments.first().and_then(Value::as_string).map_or(&[], |text| text)
}
