//! Values that are neither plain data nor containers, and the methods of named types.

use std::any::Any;
use std::fmt::Debug;

use super::{Kind, Type, Value};

/// An immutable Go struct, pointer to a struct, or named number. Its methods are those of its [`Type`].
pub trait Object: Any + Debug {
    /// The Go type.
    fn go_type(&self) -> &'static Type;

    /// The fields under their Go names, in declaration order. Templates reach those that start with a capital.
    fn fields(&self) -> Vec<(&'static str, Value)>;

    /// One field. Worth overriding where `fields` is costly.
    fn field(&self, name: &str) -> Option<Value> {
        self.fields().into_iter().find_map(|(field, value)| (field == name).then_some(value))
    }

    /// What `encoding/json` makes of it, and so `toYaml` too.
    fn encoded(&self) -> Encoded {
        Encoded::Fields(self.fields())
    }

    /// The number behind a named type such as `time.Month`, or `Nil` for a nil pointer.
    fn underlying(&self) -> Option<Value> {
        None
    }
}

/// An object as JSON.
#[derive(Debug)]
pub enum Encoded {
    /// A JSON object with these members, in this order.
    Fields(Vec<(&'static str, Value)>),
    /// What a custom marshaller gives, such as the text of a time.
    Value(Value),
}

impl Encoded {
    /// Something that Go refuses to encode, as it does NaN.
    pub(crate) fn unsupported() -> Self {
        Self::Value(f64::NAN.into())
    }
}

/// A method of a named type. One called `String` without parameters is also how the type prints.
#[derive(Debug)]
pub struct Method {
    /// The Go name.
    pub name: &'static str,
    /// The parameters. Arguments have been checked against them before `call` runs.
    pub params: &'static [Param],
    /// Takes the receiver and the arguments.
    pub call: fn(&Value, &[Value]) -> Result<Value, String>,
}

/// The Go type of a parameter, which decides what a template may pass.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Param {
    /// `interface{}`.
    Any,
    /// `bool`.
    Bool,
    /// `int`.
    Int,
    /// `float64`.
    Float,
    /// `string`.
    String,
    /// `map[string]interface{}`, or a named type over it.
    Map,
    /// Exactly this type.
    Typed(&'static Type),
}

/// A `complex128`, which only a literal such as `1+2i` makes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Complex(pub(crate) f64, pub(crate) f64);

impl Object for Complex {
    fn go_type(&self) -> &'static Type {
        static COMPLEX: Type = Type::new("complex128", Kind::Complex128);
        &COMPLEX
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        vec![("real", self.0.into()), ("imaginary", self.1.into())]
    }

    fn encoded(&self) -> Encoded {
        Encoded::unsupported()
    }

    fn underlying(&self) -> Option<Value> {
        Some(self.0.hypot(self.1).into())
    }
}
